import bz2
from datetime import date
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from support import run

from tripchoice.errors import InputError
from tripchoice.flights.airports import places
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions

SETTINGS = SimulatorSettings(sessions=900, start=date(2026, 3, 26), days=5, browsing=1)
SMALL = SimulatorSettings(sessions=60, days=3)


def read(paths):
    return {
        name: (pd.read_parquet if path.suffix == ".parquet" else pd.read_csv)(path)
        for name, path in paths.items()
    }


def beside_their_offers(logs):
    offers = logs["truth"].dropna().merge(logs["searches"], on=["search_id", "offer_id"])
    return logs["bookings"].merge(offers, on="booking_id", suffixes=("", "_shown"))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return read(simulate_logs(tmp_path_factory.mktemp("logs"), SETTINGS))


def test_the_files_have_the_layout_of_the_independent_logs(logs, real_data):
    for name, file in {
        "searches": "searches.csv.gz",
        "bookings": "bookings.csv",
        "truth": "truth.csv",
    }.items():
        assert list(logs[name]) == list(pd.read_csv(real_data / "logs" / file, nrows=1))


def test_logs_and_sessions_hold_the_same_travellers(logs):
    sessions, keys = simulate_sessions(SETTINGS), ["search_id", "offer_id"]
    pd.testing.assert_frame_equal(logs["probabilities"], sessions[[*keys, "true_probability"]])
    chosen = sessions.loc[sessions.chosen == 1, [*keys, "trip_minutes"]]
    assert logs["truth"].dropna()[list(chosen)].to_numpy().tolist() == chosen.to_numpy().tolist()
    assert sessions[keys].merge(logs["searches"]).price.equals(sessions.price)
    assert logs["searches"].search_id.nunique() > 2 * SETTINGS.sessions

    quiet = simulate_sessions(SETTINGS.model_copy(update={"noise": False, "browsing": 0}))
    assert quiet[["price", "chosen"]].equals(sessions[["price", "chosen"]])


def test_flight_times_are_local_and_durations_true(logs):
    def instant(clock, place):
        return (
            pd.Timestamp(clock)
            .to_pydatetime()
            .replace(tzinfo=ZoneInfo(places()[place].zone))
            .timestamp()
        )

    for offer in logs["truth"].dropna().merge(logs["searches"]).itertuples():
        leaves = instant(offer.outbound_departure, offer.origin)
        seconds = instant(offer.outbound_arrival, offer.destination) - leaves
        if pd.notna(offer.inbound_flights):
            seconds += instant(offer.inbound_arrival, offer.origin) - instant(
                offer.inbound_departure, offer.destination
            )
        assert seconds == 60 * offer.trip_minutes
        assert leaves > pd.Timestamp(offer.searched_at).timestamp()


def test_bookings_have_every_kind_of_noise(logs):
    rows = beside_their_offers(logs)
    booked_at = pd.to_datetime(rows.booked_at, format="ISO8601", utc=True)
    searched_at = pd.to_datetime(rows.searched_at)
    assert (booked_at > searched_at).all()
    unpadded = rows.outbound_flights.str.replace(r" 0*", "", regex=True)
    same_currency = rows.currency == rows.currency_shown
    trip = ["office", "origin", "destination", logs["searches"].outbound_departure.str[:10]]
    left = logs["bookings"].drop_duplicates().groupby("booking_id").passengers.agg(["sum", "min"])
    unmatched = logs["truth"].set_index("booking_id").search_id.isna()[left.index]
    noise = {
        "city codes": rows.origin != rows.origin_shown,
        "padding": rows.outbound_flights.str.contains(" 0"),
        "codeshares": unpadded.notna() & (unpadded != rows.outbound_flights_shown),
        "winter time": rows.booked_at.str.endswith("+01:00") & (rows.office == "OFF000"),
        "summer time": rows.booked_at.str.endswith("+02:00") & (rows.office == "OFF000"),
        "next day": (rows.passengers > 0) & (booked_at.dt.date > searched_at.dt.date),
        "changed fare": same_currency & (abs(rows.price - rows.price_shown) > 0.01),
        "no price": rows.price.isna(),
        "currencies": ~same_currency,
        "one way": rows.inbound_departure.isna(),
        "duplicates": logs["bookings"].duplicated(),
        "repeated searches": logs["searches"].groupby(trip).search_id.nunique() > 1,
        "cancelled": left["sum"] == 0,
        "partly cancelled": (left["sum"] > 0) & (left["min"] < 0) & ~unmatched,
        "never searched": (left["min"] > 0) & unmatched,
    }
    assert [name for name, found in noise.items() if found.sum() < 5] == []
    assert unmatched[left["sum"] == 0].all()


def test_without_noise_a_booking_repeats_its_offer(tmp_path):
    logs = read(simulate_logs(tmp_path, SMALL.model_copy(update={"noise": False})))
    rows = beside_their_offers(logs)
    assert len(rows) == len(logs["bookings"]) == SMALL.sessions
    for name in set(logs["bookings"]) & set(logs["searches"]):
        assert rows[name].equals(rows[f"{name}_shown"]), name


def test_midt_bookings_have_the_real_columns_and_a_row_per_direction(tmp_path, real_data):
    paths = simulate_logs(tmp_path, SMALL.model_copy(update={"bookings": "midt", "noise": False}))
    midt = pd.read_csv(paths["bookings"], sep="^")
    with bz2.open(real_data / "formats" / "midt_bookings.csv.bz2", "rt") as real:
        assert list(midt) == [name.strip() for name in real.readline().split("^")]
    offers = pd.read_csv(paths["truth"]).merge(pd.read_csv(paths["searches"]))
    departures = offers.melt("booking_id", ["outbound_departure", "inbound_departure"]).dropna()
    assert sorted(zip(midt.rloc, midt.brd_time, strict=True)) == sorted(
        zip(departures.booking_id, departures.value, strict=True)
    )


def test_daily_files_hold_the_same_rows_each_on_its_day(tmp_path):
    whole, daily = (
        read(simulate_logs(tmp_path / "whole", SMALL)),
        simulate_logs(tmp_path, SMALL, "csv", by_day=True),
    )
    for name, time in {"searches": "searched_at", "bookings": "booked_at"}.items():
        days = {file.stem: pd.read_csv(file, dtype=str) for file in sorted(daily[name].iterdir())}
        for day, rows in days.items():
            assert (
                pd.to_datetime(rows[time], format="ISO8601", utc=True).dt.strftime("%F") == day
            ).all()
        assert pd.concat(days.values())[time].tolist() == whole[name][time].tolist()


@pytest.mark.parametrize("format", ["csv.gz", "parquet"])
def test_the_command_and_the_library_write_the_same_bytes(tmp_path, format):
    (tmp_path / "settings.yaml").write_text("days: 3\nsessions: 5")
    run(
        *f"tripchoice simulate --out a --settings settings.yaml --sessions 60 --format {format}".split(),
        cwd=tmp_path,
    )
    for path in simulate_logs(tmp_path / "b", SMALL, format).values():
        assert path.read_bytes() == (tmp_path / "a" / path.name).read_bytes()
    assert "simulated" in (tmp_path / "a" / "SIMULATED.txt").read_text()


@pytest.mark.parametrize("bookings", ["full", "midt_dates"])
def test_days_without_searches(tmp_path, bookings):
    paths = simulate_logs(
        tmp_path, SimulatorSettings(sessions=1, days=3, bookings=bookings), "parquet"
    )
    assert pd.read_csv(paths["truth"]).search_id.count() == 1


def test_a_users_own_logs_are_never_overwritten(tmp_path):
    (tmp_path / "bookings.csv").write_text("real")
    with pytest.raises(InputError, match="was not written by this command"):
        simulate_logs(tmp_path, SMALL)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["real"]


def test_a_bad_setting_is_named(tmp_path):
    assert (
        "sessions"
        in run("tripchoice", "simulate", "--out", tmp_path, "--sessions", 0, ok=False).stderr
    )
