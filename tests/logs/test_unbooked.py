"""Searches that were never booked: shopping trips, robots, and the conversion that the weights add up to."""

import json

import numpy as np
import pandas as pd
import pytest
from log_support import assert_same
from typer.testing import CliRunner

from tripchoice.cli import app
from tripchoice.errors import DataWarning, InputError
from tripchoice.flights.logs import (
    ExtractSettings,
    LogLayout,
    MatchSettings,
    ingest_day,
    match_files,
)
from tripchoice.flights.logs.shopping import FATES
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions
from tripchoice.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
START = pd.Timestamp("2026-03-05 10:00")
# A booking days later, so that the log is known to go on.
LATER = {"booking_id": "LATER", "booked_at": "2026-03-08 12:00", "office": "ELSEWHERE"}
WORLD = SimulatorSettings(
    sessions=320, days=4, markets=6, offices=4, walk_away=True, browsing=3, travellers="logit"
)


def search(name, minutes=0, later_days=0, **columns):
    """The desk's offer, shown so many minutes after the start, for a trip so many days later."""
    times = {
        "outbound_departure": "2026-04-16 08:30",
        "outbound_arrival": "2026-04-16 10:45",
        "inbound_departure": "2026-04-20 17:00",
        "inbound_arrival": "2026-04-21 10:50",
    }
    moved = {end: pd.Timestamp(time) + pd.Timedelta(days=later_days) for end, time in times.items()}
    searched_at = START + pd.Timedelta(minutes=minutes)
    return {"search_id": name, "searched_at": searched_at} | moved | columns


def shop(desk, searches, bookings=({},), **settings):
    """The searches of each fate, and each session's search with its weight, signed by its outcome."""
    desk.write(searches, [*bookings, LATER]).match(**{"unbooked": 1} | settings)
    counts = json.loads((desk.out / "conversion.json").read_text())
    assert sum(counts[fate] for fate in FATES) == counts["searches"]
    sessions = desk.read("sessions").groupby("session_id")
    signed = sessions.trip_weight.first() * (2 * sessions.chosen.sum() - 1)
    fates = {fate: counts[fate] for fate in FATES if counts[fate]}
    return fates, dict(zip(sessions.search_id.first(), signed, strict=True))


def test_repeats_are_one_trip_whether_or_not_it_is_booked(desk):
    booker = [search("early", -900, price=600), search("sold"), search("check", 30, price=530)]
    walker = [search("first", 0, 9), search("last", 600, 9), search("last", 601, 9, offer_id="2")]
    days_later = search("again", 2100, 9)
    fates, sessions = shop(desk, [*booker, *walker, days_later])
    assert fates == {"booked": 1, "repeats": 3, "walked_away": 2}
    assert sessions == {"sold": 1, "last": -1, "again": -1}
    assert desk.read("sessions").query("search_id == 'last'").chosen.tolist() == [0, 0]


def test_a_user_id_parts_colleagues_joins_other_dates_and_is_never_stored(desk):
    searches = [
        search("other dates", -20, 3, user_id="ann@example.com"),
        search("sold", user_id="ann@example.com"),
        search("colleague", -5, price=700, user_id="bob@example.com"),
    ]
    desk.write(searches, [{}, LATER])
    store = desk.folder / "store"
    ingest_day(desk.searches, desk.bookings, store, "2026-03-05", match=MatchSettings(unbooked=1))
    assert set(read_table(store / "sessions").search_id) == {"sold", "colleague"}
    for file in store.rglob("*.parquet"):
        assert "example.com" not in pd.read_parquet(file).to_csv()

    unread = {"search_layout": {"columns": {"user_id": None}}}
    with pytest.warns(DataWarning, match="3 searches have no user_id"):
        assert shop(desk, searches, extract=unread)[1] == {"sold": 1, "other dates": -1}
    with pytest.raises(InputError, match="no column 'cookie'"):
        shop(desk, searches, extract={"search_layout": {"columns": {"user_id": "cookie"}}})


def test_robots_do_not_pass_for_travellers(desk):
    rng = np.random.default_rng(0)

    def at_random(name, count, **columns):
        minutes, days = rng.integers(0, 800, count), rng.permutation(300)[:count] + 1
        return [search(f"{name}{n}", minutes[n], days[n], **columns) for n in range(count)]

    scraper = [search(f"s{n}", 100 + n / 10, 20 + n, user_id=f"s{n}") for n in range(20)]
    monitor = [search(f"m{n}", 30 * n, 350, user_id=f"m{n}") for n in range(20)]
    tireless = at_random("t", 60, user_id="bot")
    never_sells = at_random("n", 100, office="OFF2")
    guests = [search("sold", user_id="guest"), *at_random("g", 3, user_id="guest")]
    fates, sessions = shop(
        desk, [*scraper, *monitor, *tireless, *never_sells, *guests], robot_searches=3
    )
    assert fates == {"robots": 200, "booked": 1, "walked_away": 3}
    assert set(sessions) == {"sold", "g0", "g1", "g2"}


def test_searches_that_are_only_dated_are_no_sweep(desk):
    dated = [search(f"d{n}", -600, n + 1) for n in range(20)]
    assert shop(desk, [search("sold"), *dated])[0] == {"booked": 1, "walked_away": 20}


def test_a_crowd_without_user_ids_is_not_one_traveller(desk):
    minutes = np.cumsum([1, 9, 2, 30, 4, 17, 1, 60, 3, 25, 2, 40])
    crowd = [search(f"c{n}", minutes[n], price=700 + 50 * n) for n in range(12)]
    bookings = [
        {"booking_id": n, "booked_at": "2026-03-05 14:00", "price": 700 + 50 * n} for n in (0, 1)
    ]
    with pytest.warns(
        DataWarning, match="12 searches are for trips that their office searches many"
    ):
        fates, _ = shop(desk, crowd, bookings)
    assert fates == {"booked": 2, "walked_away": 10}


def test_unmatched_bookings_are_no_walk_aways_and_still_count(desk):
    def booking(name, later_days, **columns):
        trip = search(name, 0, later_days)
        return (
            {"booking_id": name} | {key: trip[key] for key in trip if "departure" in key} | columns
        )

    twins = [search(f"twin{n}", 0, 2, user_id=n) for n in range(3)]
    searches = [search("sold"), search("unseen", 0, 1), *twins, search("refunded", 0, 3)]
    bookings = [
        {},
        booking("not offered", 1, outbound_departure="2026-04-17 21:00"),
        booking("ambiguous", 2),
        booking("cancelled", 3),
        booking("cancelled", 3, passengers=-1, booked_at="2026-03-05 18:00"),
    ]
    fates, sessions = shop(desk, [*searches, search("left", 0, 4)], bookings, min_confidence=0.99)
    assert fates == {"booked": 1, "in_doubt": 4, "booked_and_cancelled": 1, "walked_away": 1}
    assert sessions == {"sold": 3, "left": -3}


def test_searches_wait_until_their_bookings_are_known(desk):
    last_day = [search("sold late", 4320), search("may yet", 3100, 5)]
    sale = {"booking_id": "B2", "booked_at": "2026-03-08 10:05"}
    fates, sessions = shop(desk, [search("sold"), search("left", 0, 1), *last_day], [{}, sale])
    assert fates == {"booked": 1, "walked_away": 1, "pending": 2}
    assert sessions == {"sold": 1, "left": -1}
    assert len(desk.read("matches")) == 2

    with pytest.raises(InputError, match="No search is followed by 24 hours of bookings"):
        desk.write().match(unbooked=1)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walking")
    paths = simulate_logs(folder, WORLD, "parquet", by_day=True)
    arguments = [paths["searches"], paths["bookings"], "--out", folder / "whole", "--unbooked", 0.5]
    done = CliRunner().invoke(app, ["match", *map(str, arguments)])
    assert "walked_away" in done.stdout
    return folder


def trips_of(sessions):
    by_session = sessions.groupby("session_id")
    return by_session.first().assign(booked=by_session.chosen.sum().round())


def test_matched_logs_have_the_true_conversion(logs):
    counts = json.loads((logs / "whole" / "conversion.json").read_text())
    fates = read_table(logs / "fates.csv", text=["search_id"]).set_index("search_id").fate
    assert counts["searches"] == sum(counts[fate] for fate in FATES) == (fates != "unlogged").sum()
    assert counts["robots"] > 100
    assert counts["sampled"] == pytest.approx(counts["walked_away"] / 2, abs=2)

    found = trips_of(read_table(logs / "whole" / "sessions.parquet"))
    assert (fates[found.search_id[found.booked == 0]] == "walked_away").mean() > 0.99
    true = trips_of(simulate_sessions(WORLD))
    true = true[true.searched_at.dt.tz_localize(None) <= found.searched_at.max()]
    conversion = np.average(found.booked, weights=found.trip_weight)
    assert conversion == pytest.approx(true.booked.mean(), rel=0.02)

    without_ids = ExtractSettings(search_layout=LogLayout(columns={"user_id": None}))
    blind = match_files(
        logs / "searches",
        logs / "bookings",
        logs / "blind",
        without_ids,
        MatchSettings(unbooked=0.1),
    )
    assert blind["robots"] == pytest.approx(counts["robots"], rel=0.1)
    assert 0.8 * counts["walked_away"] < blind["walked_away"] < counts["walked_away"]


def test_a_store_equals_one_run_through_missing_days_and_late_bookings(logs):
    store, settings = logs / "store", MatchSettings(unbooked=0.5)
    days = sorted(file.stem for file in (logs / "bookings").iterdir())
    rest = logs / "rest"
    for table in ("searches", "bookings"):
        (rest / table).mkdir(parents=True)
        for file in (logs / table).iterdir():
            # The cancellations of the last days come as one delivery.
            if file.stem <= days[4]:
                (rest / table / file.name).symlink_to(file)
    late = pd.concat(pd.read_csv(logs / "bookings" / f"{day}.csv") for day in days[4:])
    (rest / "bookings" / f"{days[4]}.csv").unlink()
    late.to_csv(rest / "bookings" / f"{days[4]}.csv", index=False)

    def ingest(day, settings=settings):
        paths = rest / "searches/{day}.parquet", rest / "bookings/{day}.csv"
        ingest_day(*paths, store, day, match=settings)

    delayed = (rest / "bookings" / f"{days[1]}.csv").rename(logs / "delayed.csv")
    for number in (0, 1, 3, 2):
        ingest(days[number])
    waiting = read_table(store / "conversion" / f"{days[1]}.parquet")
    assert waiting.pending.sum() == waiting.searches.sum() > 0
    delayed.rename(rest / "bookings" / f"{days[1]}.csv")
    ingest(days[1])
    ingest(days[4])
    assert_same(store, logs / "whole")

    with pytest.raises(InputError, match=r"filled with unbooked = 0\.5, and this run has 0"):
        ingest(days[0], MatchSettings())
