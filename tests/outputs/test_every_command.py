"""No command escapes the guard, and none ends well or leaves a draft when it is stopped."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from choice_data import as_sets, logit_choices
from support import ENVIRONMENT, REPOSITORY
from typer.testing import CliRunner

from tripchoice import MultinomialLogit
from tripchoice.cli import app
from tripchoice.errors import InputError
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs
from tripchoice.hotels.settings import SimulatorSettings as HotelSettings
from tripchoice.hotels.simulator import write_simulation
from tripchoice.workspace import init_workspace

OUTPUT_OPTIONS = {"--out", "--output", "--store", "--report", "--save"}
TRAIN = "train {} --model mnl --layout layout.yaml"
MATCH = "match logs/searches.csv logs/bookings.csv"
HARMFUL = {
    "train": [
        TRAIN.format("offers.csv") + " --out offers.csv",
        TRAIN.format("days") + " --out days/1.csv",
        TRAIN.format("offers.csv") + " --out layout.yaml",
    ],
    "rank": [
        "rank model offers.csv --out offers.csv",
        "rank model offers.csv --out alias.csv",
        "rank model days --out days/ranked.csv",
        "rank model *.csv --out ranked.csv",
        "rank model.json offers.csv --out model.json",
    ],
    "explain": [
        "explain model days --out days/why.csv",
        "explain model.json offers.csv --out model.json",
    ],
    "what-if": [
        "what-if model offers.csv scenario.json --out alias.csv",
        "what-if model offers.csv scenario.json --out scenario.json",
    ],
    "price": [
        "price model offers.csv --out alias.csv",
        "price model.json offers.csv --picture model.json",
    ],
    "shortlist": ["shortlist model days --out days/shown.csv"],
    "estimates": ["estimates model model.json --out model.json"],
    "simulate": [
        "simulate --sessions 9 --out theirs",
        "simulate --sessions 9 --by-day --out theirs",
    ],
    "match": [
        "match data/sessions.parquet logs/bookings.csv --out data",
        MATCH + " --out theirs",
        "match theirs/searches logs/bookings.csv --out theirs/searches/matched",
    ],
    "ingest": [
        "ingest theirs/searches logs/bookings.csv --day 2026-03-02 --store theirs/searches/store"
    ],
    "hotels train": [
        "hotels train hotels/events.csv --out hotels/events.csv",
        "hotels train hotels/events.csv --destinations hotels/destinations.csv --out hotels/destinations.csv",
    ],
    "hotels recommend": [
        "hotels recommend hotel.json hotels/searches.csv --out hotels/searches.csv",
        "hotels recommend hotel.json hotels/search* --out hotels/searched.csv",
        "hotels recommend hotel.json hotels/searches.csv --out hotel.json",
    ],
    "reproduce": ["reproduce run.json --out theirs"],
    "hotels simulate": ["hotels simulate --rows 50 --out theirs"],
}
"""For each command with an output option, calls that would harm a file of the user's."""


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield " ".join([*words, name]), command


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def invoke(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A user's folder, with an input for every command."""
    desk = tmp_path_factory.mktemp("desk")
    for name in ("days", "data", "theirs/searches"):
        (desk / name).mkdir(parents=True)
    frame = logit_choices(200)
    frame.to_csv(desk / "offers.csv", index=False)
    frame.to_csv(desk / "days/1.csv", index=False)
    (desk / "alias.csv").hardlink_to(desk / "offers.csv")
    (desk / "layout.yaml").write_text(
        "{session: session, choice: chosen, features: [price, duration]}"
    )
    (desk / "scenario.json").write_text('{"changes": [{"price_percent": 5}]}')
    for name in ("model", "model.json"):
        MultinomialLogit().fit(as_sets(frame, context=[])).save(desk / name)

    small = SimulatorSettings(sessions=20, days=2, markets=3)
    logs = simulate_logs(desk / "logs", small, "csv")
    simulate_logs(desk / "typed", small, "parquet")["searches"].rename(
        desk / "data/sessions.parquet"
    )
    shutil.copy(logs["searches"], desk / "theirs/searches/real.csv")
    for name in ("bookings.csv", "rejects.csv", "destinations.csv"):
        (desk / "theirs" / name).write_text("the user's own\n")
    init_workspace(desk)
    (desk / "run.json").write_text(
        json.dumps(dict.fromkeys(["pipeline", "code", "data", "files", "metrics"]) | {"format": 1})
    )
    write_simulation(desk / "hotels", HotelSettings(rows=50))
    shutil.copy(REPOSITORY / "tests/fixtures/hotels/popularity.model", desk / "hotel.json")
    return desk


def test_every_command_with_an_output_option_is_tried_below():
    for name, command in commands(typer.main.get_command(app)):
        options = {option for parameter in command.params for option in parameter.opts}
        assert name in HARMFUL or not options & OUTPUT_OPTIONS, (
            f"Guard the output of `{name}`, and list it in HARMFUL."
        )


@pytest.mark.parametrize("line", [line for lines in HARMFUL.values() for line in lines])
def test_a_harmful_output_is_refused_and_nothing_changes(desk, monkeypatch, line):
    monkeypatch.chdir(desk)
    before = contents(desk)
    with pytest.raises(
        InputError, match=r"one of the inputs|was not written by this command|is not empty"
    ):
        invoke(line)
    assert contents(desk) == before


@pytest.mark.parametrize(
    "line",
    ["simulate --sessions 9 --days 2 --markets 2 --by-day", "hotels simulate --rows 50", MATCH],
    ids=["simulate", "hotels", "match"],
)
@pytest.mark.parametrize("recorded", [True, False], ids=["today's", "first release's"])
def test_a_folder_is_written_again_around_the_users_files(
    desk, tmp_path, monkeypatch, line, recorded
):
    monkeypatch.chdir(desk)
    (tmp_path / "notes.csv").write_text("mine")
    assert invoke(f"{line} --out {tmp_path}").exit_code == 0
    first = contents(tmp_path)
    if not recorded:  # the first release wrote the same files, but no record of them
        next(tmp_path.glob(".tripchoice-*")).unlink()
        if line == MATCH:  # nor did it label these
            (tmp_path / "SIMULATED.txt").unlink()
    assert invoke(f"{line} --out {tmp_path}").exit_code == 0
    assert contents(tmp_path) == first


@pytest.mark.parametrize("recorded", [True, False], ids=["today's", "first release's"])
def test_real_destinations_among_simulated_files_are_kept(tmp_path, recorded):
    write_simulation(tmp_path, HotelSettings(rows=50))
    if not recorded:
        next(tmp_path.glob(".tripchoice-*")).unlink()
    (tmp_path / "destinations.csv").write_text("srch_destination_id,d1,d2\n1,-2.1,-2.2\n")
    with pytest.raises(InputError, match=r"destinations\.csv was not written"):
        write_simulation(tmp_path, HotelSettings(rows=50))


def test_logs_are_matched_into_the_folder_that_they_were_simulated_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in [
        "simulate --sessions 9 --days 2 --markets 2",
        "match searches.csv.gz bookings.csv",
    ] * 2:
        assert invoke(f"{line} --out .").exit_code == 0
    assert Path("sessions.parquet").exists() and Path("truth.csv").exists()


def test_every_simulated_day_can_be_ingested(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke("simulate --sessions 40 --days 1 --markets 2 --by-day --out logs")
    days = sorted(file.stem for file in Path("logs/bookings").iterdir())
    assert len(days) > 1
    for day in days:
        line = (
            f"ingest logs/searches/{day}.csv.gz logs/bookings/{day}.csv --store store --day {day}"
        )
        assert invoke(line).exit_code == 0


def stopped(desk, words, stop, ready):
    """Start a command, and send it a signal once `ready(process)` returns."""
    # A test runner in the background ignores Ctrl-C, and its children would too.
    start = "import signal; signal.signal(2, signal.default_int_handler); from tripchoice.cli import main; main()"
    command = [sys.executable, "-c", start, *words]
    with subprocess.Popen(
        command, cwd=desk, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True
    ) as process:
        ready(process)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    return process.returncode


def test_a_network_that_is_stopped_in_training_fails_and_saves_nothing(desk, tmp_path):
    def after_an_epoch(process):
        assert any(line.startswith("Epoch 1 ") for line in process.stderr)

    words = [
        "train",
        "offers.csv",
        "--model",
        "pointer",
        "--layout",
        "layout.yaml",
        "--set",
        "max_epochs=900",
        "--set",
        "patience=900",
    ]
    status = stopped(desk, [*words, "--out", tmp_path / "model"], signal.SIGTERM, after_an_epoch)
    assert status == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_command_that_is_stopped_while_writing_leaves_the_old_output(desk, tmp_path, stop):
    def while_writing(process):
        while not list(tmp_path.glob(".partial-*/draft/*")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)

    simulate_logs(tmp_path, SimulatorSettings(sessions=9, days=1, markets=2))
    before = contents(tmp_path), set(tmp_path.iterdir())
    assert (
        stopped(
            desk,
            ["simulate", "--sessions", "900000", "--days", "300", "--out", tmp_path],
            stop,
            while_writing,
        )
        == -stop
    )
    assert (contents(tmp_path), set(tmp_path.iterdir())) == before


@pytest.mark.parametrize(
    ("stop", "raised"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_lightning_hides_no_signal_from_a_program(monkeypatch, stop, raised):
    from tripchoice.models.base import make_model
    from tripchoice.models.networks.training import Training

    monkeypatch.setattr(Training, "on_train_epoch_end", lambda _: signal.raise_signal(stop))
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(raised) as caught:
            make_model("pointer", max_epochs=2).fit(as_sets(logit_choices(60), context=[]))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert raised is KeyboardInterrupt or caught.value.code == 143
