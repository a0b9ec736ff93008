"""Matching harms no input and no file of the user's, and its outputs change together."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import run

from tripchoice.errors import InputError
from tripchoice.flights.logs import extract_logs, ingest_day, match_files, match_logs
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs
from tripchoice.simulated import is_simulated
from tripchoice.tables import read_table, write_table

RELEASED = Path(__file__).parents[1] / "fixtures" / "logs"


def test_an_input_is_never_replaced(desk):
    desk.write()
    searches = desk.folder / "sessions.parquet"
    write_table(read_table(desk.searches), searches)
    before = searches.read_bytes()
    with pytest.raises(InputError, match="one of the inputs"):
        match_files(searches, desk.bookings, desk.folder)
    assert searches.read_bytes() == before

    (desk.out / "searches").mkdir(parents=True)
    shutil.copy(desk.searches, desk.out / "searches")
    with pytest.raises(InputError, match="one of the inputs"):
        extract_logs(desk.out / "searches", desk.bookings, desk.out)
    with pytest.raises(InputError, match="one of the inputs"):
        ingest_day(
            desk.out / "searches", desk.bookings, desk.out / "searches" / "store", "2026-03-05"
        )


def test_a_store_takes_no_logs_from_among_its_own_files(desk):
    store = desk.write().folder / "store"
    ingest_day(desk.searches, desk.bookings, store, "2026-03-05")
    inside = shutil.copy(desk.searches, store / "logs" / "2026-03-05")
    with pytest.raises(InputError, match="store's own files"):
        ingest_day(inside, desk.bookings, store, "2026-03-05")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (match_files, "rejects.csv"),
        (match_files, "sessions.parquet"),
        (extract_logs, "rejects.csv"),
    ],
)
def test_only_what_we_wrote_is_replaced(desk, write, name):
    desk.write().out.mkdir()
    (desk.out / name).write_text("mine")
    with pytest.raises(InputError, match="not written by this command"):
        write(desk.searches, desk.bookings, desk.out)
    (desk.out / name).rename(desk.out / "notes.txt")
    for _ in range(2):
        write(desk.searches, desk.bookings, desk.out)
    assert (desk.out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("write", "name"), [(match_files, "matched"), (extract_logs, "extracted")])
def test_the_outputs_of_format_1_are_known_as_ours(desk, write, name):
    shutil.copytree(RELEASED / name, desk.out)
    write(desk.write().searches, desk.bookings, desk.out)
    assert (
        len(read_table(desk.out / ("searches" if name == "extracted" else "sessions.parquet"))) == 1
    )


def test_a_failed_run_leaves_the_earlier_outputs_as_they_were(desk):
    desk.write().match()
    with pytest.raises(InputError, match=r"failed-rejects\.csv"):
        desk.write([{"price": "cheap"}]).match()
    assert desk.read("rejects.csv").empty
    assert len(desk.read("failed-rejects.csv")) == 1
    desk.write().match()
    assert not (desk.out / "failed-rejects.csv").exists()


KILL = """
import os, pathlib, sys
from tripchoice.flights.logs import match_files
replace = pathlib.Path.replace
def replace_then_die(self, target):
    replace(self, target)
    if str(target).endswith("out/matches.parquet"):
        os._exit(9)
pathlib.Path.replace = replace_then_die
match_files(*sys.argv[1:])
"""


def test_a_killed_run_leaves_the_outputs_of_one_run(desk):
    desk.write().match()
    desk.write(bookings=[{"booking_id": "B2"}])
    killed = subprocess.run(
        [sys.executable, "-c", KILL, desk.searches, desk.bookings, desk.out], check=False
    )
    assert killed.returncode == 9
    assert (
        desk.read("matches")["session_id"].tolist() == desk.read("sessions")["session_id"].tolist()
    )
    assert desk.match() == {"B2": ("S1", "1")}


def test_the_mark_of_simulated_logs_follows_them(desk):
    folder = desk.folder / "simulated"
    logs = simulate_logs(folder, SimulatorSettings(sessions=5, days=1))
    note = (folder / "SIMULATED.txt").read_text()
    match_files(logs["searches"], logs["bookings"], folder)
    assert (folder / "SIMULATED.txt").read_text() == note

    match_logs(
        extract_logs(logs["searches"], logs["bookings"], desk.folder / "extracted").folder, desk.out
    )
    assert is_simulated(desk.out / "sessions.parquet")
    desk.write().match()
    assert not is_simulated(desk.out / "sessions.parquet")


@pytest.mark.parametrize(
    ("booked_at", "needs_pandas"), [("2026-03-05T10:12:00Z", False), ("5 March 2026 10:12", True)]
)
def test_the_command_imports_pandas_only_for_spellings_that_need_it(desk, booked_at, needs_pandas):
    desk.write(
        bookings=[{"booked_at": booked_at}, {"booked_at": "2026-03-05 10:14", "booking_id": 2}]
    )
    command = ["-m", "tripchoice", "match", desk.searches, desk.bookings, "--out", desk.out]
    done = run("python", "-X", "importtime", *command)
    assert len(desk.read("matches")) == 2
    assert ("pandas.core" in done.stderr) == needs_pandas
