"""Logs whose times are on a local clock, with no offset to say so."""

import numpy as np
import pandas as pd
import pytest

from tripchoice.errors import InputError
from tripchoice.flights.logs import (
    ExtractSettings,
    MatchSettings,
    ingest_day,
    match_files,
    score_matches,
)
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs
from tripchoice.tables import read_table


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Two weeks in which America goes on summer time."""
    settings = SimulatorSettings(sessions=150, days=14, offices=4, browsing=0.5, seed=2)
    return simulate_logs(tmp_path_factory.mktemp("clocks"), settings, "csv")


def on_clock(logs, folder, table, zone, office=None):
    """The paths of the logs, with one table's times on a local clock: at one office, or at all."""
    column = "booked_at" if table == "bookings" else "searched_at"
    rows = pd.read_csv(logs[table], dtype=str)
    utc = pd.to_datetime(rows[column], utc=True, format="ISO8601")
    local = utc.dt.tz_convert(zone).dt.tz_localize(None).astype(str)
    rows[column] = local if office is None else local.where(rows["office"] == office, rows[column])
    rows.to_csv(folder / "local.csv", index=False)
    paths = logs | {table: folder / "local.csv"}
    return paths["searches"], paths["bookings"]


@pytest.mark.parametrize(
    ("table", "zone", "words"),
    [
        (
            "bookings",
            "America/New_York",
            r"before the searches.*UTC-0[45]:00.*America/\w+.*--booking-layout",
        ),
        ("bookings", "Europe/Paris", r"1 hour after.*UTC\+01:00.*Europe/\w+.*--booking-layout"),
        ("bookings", "Asia/Kolkata", r"UTC\+05:30.*Asia/Kolkata"),
        ("searches", "Asia/Tokyo", r"searched_at.*UTC\+09:00.*Asia/Tokyo.*--search-layout"),
        ("searches", "America/Sao_Paulo", r"searched_at.*UTC-03:00.*--search-layout"),
    ],
)
def test_a_local_clock_stops_the_run_and_its_zone_is_the_cure(logs, tmp_path, table, zone, words):
    paths = on_clock(logs, tmp_path, table, zone)
    with pytest.raises(InputError, match=words):
        match_files(*paths, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    layout = "booking_layout" if table == "bookings" else "search_layout"
    match_files(*paths, tmp_path / "out", ExtractSettings(**{layout: {"time_zone": zone}}))
    assert min(score_matches(tmp_path / "out" / "matches.parquet", logs["truth"])[:2]) > 0.98


@pytest.mark.parametrize("zone", ["America/Chicago", "Asia/Dubai"])
def test_one_office_on_its_own_clock_stops_a_store(logs, tmp_path, zone):
    office = read_table(logs["bookings"])["office"].value_counts().index[-1]
    paths = on_clock(logs, tmp_path, "bookings", zone, office)
    with pytest.raises(InputError, match="different clocks"):
        ingest_day(*paths, tmp_path / "store", "2026-03-02")
    assert not (tmp_path / "store" / "sessions").exists()
    unchecked = MatchSettings(check_clocks=False)
    assert ingest_day(*paths, tmp_path / "store", "2026-03-02", match=unchecked)["bookings"]


RANDOM = np.random.default_rng(0)
DELAYS = {
    "approvals take an hour or two": (RANDOM.lognormal(np.log(75), 0.5, 200), ""),
    "any time in the next day": (RANDOM.uniform(0, 1380, 200), ""),
    "a batch after two hours, in times with offsets": (np.full(50, 125), "Z"),
    "a few, all hours later": (np.full(6, 125), ""),
    "a few, searched only afterwards": (np.full(3, -200), ""),
}


@pytest.mark.parametrize("name", DELAYS)
def test_slow_bookings_and_small_logs_raise_no_alarm(desk, name):
    minutes, offset = DELAYS[name]
    offers, bookings = [], []
    for number, delay in enumerate(minutes):
        searched = pd.Timestamp("2026-01-01 09:01") + pd.Timedelta(days=2 * number)
        booked = searched + pd.Timedelta(seconds=round(60 * delay))
        offers.append({"search_id": number, "searched_at": f"{searched}{offset}"})
        bookings.append({"booking_id": number, "booked_at": f"{booked}{offset}"})
    outcomes = desk.write(offers, bookings).match()
    assert sum(outcome != "no_search" for outcome in outcomes.values()) == (minutes > 0).sum()
