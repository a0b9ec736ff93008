import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from log_support import assert_same
from support import run

from tripchoice.errors import DataWarning, InputError
from tripchoice.flights.logs import MatchSettings, ingest_day, match_files
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs
from tripchoice.simulated import is_simulated
from tripchoice.tables import read_table

DAYS = ["2026-03-02", "2026-03-03", "2026-03-04"]
RATES = MatchSettings(rates={"USD": 0.9, "GBP": 1.2})
pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")


@pytest.fixture(scope="module")
def deliveries(crowded, tmp_path_factory):
    """A file for each day, with every tenth booking row and some offers a day late."""
    folder = tmp_path_factory.mktemp("deliveries")
    for table, time, late in (("searches", "searched_at", 97), ("bookings", "booked_at", 10)):
        rows = read_table(crowded[table], text=["search_id", "offer_id"], times=[time])
        arrives = (
            rows[time].dt.normalize() + pd.to_timedelta((rows.index % late == 0) * 1, "D")
        ).clip(upper=DAYS[-1])
        (folder / table).mkdir()
        for day in DAYS:
            rows[arrives == day].to_csv(folder / table / f"{day}.csv", index=False)
    match_files(folder / "searches", folder / "bookings", folder / "whole", match=RATES)
    return folder


def ingest(deliveries, store, day):
    return ingest_day(
        deliveries / "searches/{day}.csv",
        deliveries / "bookings/{day}.csv",
        store,
        day,
        match=RATES,
    )


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1, 2)])
def test_any_order_of_days_equals_a_run_from_nothing(deliveries, tmp_path, order):
    for number in order:
        ingest(deliveries, tmp_path, DAYS[number])
    assert_same(tmp_path, deliveries / "whole")


def test_days_may_run_at_once(deliveries, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda day: ingest(deliveries, tmp_path, day), DAYS))
    assert_same(tmp_path, deliveries / "whole")


def test_a_late_cancellation_corrects_its_day_without_opening_old_searches(desk):
    store = desk.folder / "store"
    desk.write()
    assert ingest_day(desk.searches, desk.bookings, store, "2026-03-05")["matched"] == 1
    for part in store.glob("logs/2026-03-05/searches/*"):
        part.write_text("not to be read")
    later = {"search_id": "S2", "searched_at": "2026-03-20 09:00"}
    desk.write(
        [later],
        [
            {"booked_at": "2026-03-20 09:05", "booking_id": "B2"},
            {"booked_at": "2026-03-20 11:00", "passengers": -1},
        ],
    )
    done = run(
        "tripchoice",
        "ingest",
        desk.searches,
        desk.bookings,
        "--store",
        store,
        "--day",
        "2026-03-20",
    )
    assert "corrected 1 bookings" in done.stderr
    assert read_table(store / "sessions")["session_id"].tolist() == ["B2"]
    assert read_table(store / "unmatched").to_numpy().tolist() == [["B1", "cancelled"]]


def test_a_rival_on_the_next_day_changes_a_match(desk):
    """B1 has no price and takes the later search, until B2 proves that search to be someone else's."""
    store = desk.folder / "store"
    offers = [
        {"searched_at": "2026-03-05 23:40"},
        {"search_id": "S2", "searched_at": "2026-03-05 23:45", "price": 530},
    ]
    first, second = (
        {"booked_at": "2026-03-05 23:50", "price": ""},
        {"booking_id": "B2", "booked_at": "2026-03-06 00:30", "price": 530},
    )
    desk.write(offers, [first])
    ingest_day(desk.searches, desk.bookings, store, "2026-03-05")
    assert read_table(store / "sessions")["search_id"].tolist() == ["S2"]
    desk.write([{"search_id": "S3", "searched_at": "2026-03-06 12:00"}], [second])
    ingest_day(desk.searches, desk.bookings, store, "2026-03-06")
    assert read_table(store / "sessions")["search_id"].tolist() == ["S1", "S2"]

    desk.write(
        [{"search_id": "S3", "searched_at": "2026-03-06 12:00"}],
        [second | {"booking_id": "B3", "office": "X"}],
    )
    ingest_day(desk.searches, desk.bookings, store, "2026-03-06")  # the day again, now without B2
    assert read_table(store / "sessions")[["session_id", "search_id"]].to_numpy().tolist() == [
        ["B1", "S2"]
    ]


KILL = """
import os, pathlib, sys
from tripchoice.flights.logs import MatchSettings, ingest_day
replace, moved = pathlib.Path.replace, []
def replace_then_die(self, target):
    moved.append(sys.argv[1] in str(self))
    if sum(moved) == 3:
        os._exit(9)
    return replace(self, target)
pathlib.Path.replace = replace_then_die
ingest_day(*sys.argv[2:], match=MatchSettings(rates={"USD": 0.9, "GBP": 1.2}))
"""


@pytest.mark.parametrize("during", [".incoming", ".committed"])
def test_a_killed_run_does_no_harm(deliveries, tmp_path, during):
    ingest(deliveries, tmp_path, DAYS[0])
    paths = [deliveries / "searches/{day}.csv", deliveries / "bookings/{day}.csv", tmp_path]
    assert (
        subprocess.run(
            [sys.executable, "-c", KILL, during, *paths, DAYS[1]], check=False
        ).returncode
        == 9
    )
    assert read_table(tmp_path / "sessions").groupby("session_id")["chosen"].sum().eq(1).all()
    ingest(deliveries, tmp_path, DAYS[2])
    if during == ".incoming":
        ingest(deliveries, tmp_path, DAYS[1])
    assert_same(tmp_path, deliveries / "whole")


def test_other_settings_a_newer_format_and_a_strange_folder_are_refused(desk):
    store = desk.write().folder / "store"
    ingest_day(desk.searches, desk.bookings, store, "2026-03-05")
    with pytest.raises(InputError, match="window_hours = 24"):
        ingest_day(
            desk.searches, desk.bookings, store, "2026-03-06", match=MatchSettings(window_hours=2)
        )
    (store / "store.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="format 3"):
        ingest_day(desk.searches, desk.bookings, store, "2026-03-06")
    with pytest.raises(InputError, match="not a day"):
        ingest_day(desk.searches, desk.bookings, store, "../x")
    shutil.copytree(store / "sessions", desk.folder / "mine" / "sessions")
    with pytest.raises(InputError, match="not a store"):
        ingest_day(desk.searches, desk.bookings, desk.folder / "mine", "2026-03-06")


def test_a_day_may_lack_one_of_its_logs_but_not_by_a_mistyped_path(desk):
    store = desk.folder / "store"
    paths = [desk.folder / "searches-{day}.csv", desk.folder / "bookings-{day}.csv"]
    desk.write([{"searched_at": "2026-03-05 23:55"}], [{"booked_at": "2026-03-06 00:05"}])
    desk.searches.rename(desk.folder / "searches-2026-03-05.csv")
    desk.bookings.rename(desk.folder / "bookings-2026-03-06.csv")
    with pytest.warns(DataWarning, match="2026-03-05 has no bookings"):
        assert ingest_day(*paths, store, "2026-03-05")["bookings"] == 0
    with pytest.warns(DataWarning, match="2026-03-06 has no searches"):
        assert ingest_day(*paths, store, "2026-03-06")["matched"] == 1

    with pytest.raises(InputError, match=r"serches-2026-03-06\.csv: no such file"):
        ingest_day(desk.folder / "serches-{day}.csv", paths[1], store, "2026-03-06")
    with pytest.raises(InputError, match="no such file"):
        ingest_day(*paths, store, "2026-03-07")
    (desk.folder / "searches-2026-03-05.csv").rename(desk.folder / "searches-2026-03-04.csv")
    shutil.copy(desk.folder / "bookings-2026-03-06.csv", desk.folder / "bookings-2026-03-05.csv")
    with pytest.raises(InputError, match="would be lost"):
        ingest_day(*paths, store, "2026-03-05")


def test_every_simulated_day_can_be_ingested(tmp_path):
    logs = simulate_logs(
        tmp_path / "daily", SimulatorSettings(sessions=25, days=1, seed=4), by_day=True
    )
    days = sorted(file.stem for file in logs["bookings"].iterdir())
    assert len(days) > 1
    for day in days:
        ingest_day(
            logs["searches"] / f"{day}.csv.gz",
            logs["bookings"] / f"{day}.csv",
            tmp_path / "store",
            day,
        )
    match_files(logs["searches"], logs["bookings"], tmp_path / "whole")
    assert_same(tmp_path / "store", tmp_path / "whole")
    assert is_simulated(tmp_path / "store" / "sessions")
