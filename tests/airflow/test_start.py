"""What the task `start` takes and refuses, and which failures are worth a retry."""

import errno
import json
import os

import pandas as pd
import pytest
import yaml
from airflow_support import small_workspace
from typer.testing import CliRunner

from tripchoice import InputError
from tripchoice.airflow import checks, project
from tripchoice.airflow.answers import worth_retrying
from tripchoice.airflow.pipelines import Request
from tripchoice.airflow.runs import Run
from tripchoice.cli import app
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions

LAYOUT = {"session": "trip", "choice": "took", "price": "fare", "features": ["mode"]}
OWN = {"sessions": "trips.csv", "layout": "mine"}


def trips():
    rows = [
        (trip, mode, 10 + trip % 7 + mode, int(trip % 3 == mode))
        for trip in range(60)
        for mode in range(3)
    ]
    return pd.DataFrame(rows, columns=["trip", "mode", "fare", "took"])


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = small_workspace(tmp_path_factory.mktemp("start") / "workspace")
    trips().to_csv(folder / "trips.csv", index=False)
    trips().assign(fare="free").to_csv(folder / "words.csv", index=False)
    trips().assign(took=0).to_csv(folder / "unbooked.csv", index=False)
    for path in (folder / "inputs" / "layouts" / "mine.yaml", folder.parent / "elsewhere.yml"):
        path.write_text(yaml.safe_dump(LAYOUT))
    settings = SimulatorSettings(sessions=30, markets=4)
    simulate_sessions(settings).to_parquet(folder / "march.parquet")
    simulate_logs(folder / "logs", settings, "parquet")
    return folder


@pytest.fixture
def workspace(prepared, monkeypatch):
    monkeypatch.chdir(prepared)
    return prepared


def start(run, **request):
    """The answer that the Airflow task gets."""
    result = CliRunner().invoke(app, ["task", "--mark", ">>", "start", run, json.dumps(request)])
    return json.loads(result.stdout.rpartition(">>")[2])


LOGS = {"searches": "logs/searches.parquet", "bookings": "logs/bookings.csv"}
REFUSED = [
    ({"source": {"sessions": "trip.csv"}}, "trip.csv does not exist. Did you mean 'trips.csv'?"),
    ({"source": {"sessions": "days/*.csv"}}, "not a pattern"),
    ({"source": {"kind": "sessions"}}, "inputs/sessions"),
    ({"source": {"kind": "simulator", "sessions": "trips.csv"}}, "two kinds of data"),
    ({"source": {"kind": "ingested"}}, "Run flights_ingest first"),
    ({"source": "trips.csv"}, "must hold keys and values"),
    ({"source": OWN | {"layout": "amadues"}}, "Did you mean 'amadeus'?"),
    ({"source": OWN | {"layout": "inputs/layouts/mien.yaml"}}, "Did you mean 'mine.yaml'?"),
    ({"source": OWN | {"layout": "trips.csv"}}, "is not a layout"),
    ({"source": OWN | {"layout": "{session: trip"}}, "not valid YAML"),
    ({"source": OWN | {"layout": "{sesion: trip, price: fare}"}}, "Did you mean 'session'?"),
    ({"source": OWN | {"layout": "{session: trip, price: fare}"}}, "which offer was chosen"),
    (
        {"source": OWN | {"layout": "{session: trip, choice: took, price: fares}"}},
        "Did you mean 'fare'?",
    ),
    ({"source": {"sessions": "trips.csv"}}, "Layout of the sessions says which column is which"),
    ({"source": OWN | {"sessions": "words.csv"}}, "'free'"),
    ({"source": OWN | {"sessions": "unbooked.csv"}}, "unbooked.csv"),
    ({"source": {"layout": "mine"}}, "would train on simulated data. Fill in Sessions"),
    ({"source": LOGS | {"layout": "mine"}}, "would train on logs"),
    ({"extract": {"booking_layout": "midt"}}, "Fill in Search logs and Bookings"),
    ({"source": LOGS, "extract": {"booking_layout": "mdit"}}, "Did you mean 'midt'?"),
    ({"source": LOGS | {"bookings": "trips.csv"}}, "trips.csv has no column"),
    ({"split": {"since": "2026-03-09", "until": "2026-03-02"}}, "2026-03-09"),
    ({"split": {"since": "2031-01-01"}}, "No search lies between"),
    (
        {"source": {"sessions": "march.parquet"}, "split": {"until": "2020-01-01"}},
        "The searches run from 2026-03",
    ),
    ({"source": OWN, "split": {"since": "2026-03-02"}}, "need the time of each search"),
    ({"split": {"test_shar": 0.3}}, "Did you mean 'test_share'"),
]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        *(({"settings": settings}, message) for settings, message in REFUSED),
        ({"models": ["rf"]}, "has no model 'rf'"),
        ({"remote": "shelf"}, "no DVC remote 'shelf'"),
    ],
)
def test_a_bad_request_is_refused_and_not_retried(workspace, request_, message):
    answer = start("flights/refused", **request_)
    assert message in answer["error"]
    assert not answer["retry"]
    assert not (workspace / "runs" / "flights" / "refused" / "run.json").exists()


@pytest.mark.parametrize(
    ("file", "message"), [("march.parquet", "has no column"), ("words.csv", "'free'")]
)
def test_large_data_is_checked_by_its_first_rows(workspace, monkeypatch, file, message):
    monkeypatch.setattr(checks, "_READ_WHOLE_BELOW", 0)
    assert message in start("flights/large", settings={"source": OWN | {"sessions": file}})["error"]
    assert "result" in start("flights/large", settings={"source": OWN})


def test_hotel_events_need_their_columns(workspace):
    answer = start("hotels/refused", settings={"source": {"events": "../trips.csv"}})
    assert "hotel_cluster" in answer["error"]
    assert not answer["retry"]


@pytest.mark.parametrize(
    "given",
    [
        "mine",
        "mine.yaml",
        "inputs/layouts/mine.yaml",
        "{workspace}/inputs/layouts/mine.yaml ",
        "{workspace}/../elsewhere.yml",
        yaml.safe_dump(LAYOUT),
        json.dumps(LAYOUT),
    ],
)
def test_a_layout_is_taken_by_any_path_or_name_or_written_out(workspace, given):
    run = Run(workspace, "flights", "layout")
    run.start(
        Request(settings={"source": OWN | {"layout": given.replace("{workspace}", str(workspace))}})
    )
    assert run.record()["params"]["source"]["layout"] == LAYOUT


def test_a_log_layout_outside_the_workspace_travels_with_the_run(workspace, tmp_path):
    (tmp_path / "sales.yaml").write_text("date_order: day-first\n")
    run = Run(workspace, "flights", "logs")
    run.start(
        Request(
            settings={"source": LOGS, "extract": {"booking_layout": str(tmp_path / "sales.yaml")}}
        )
    )
    assert run.record()["params"]["extract"]["booking_layout"] == {"date_order": "day-first"}


def test_clearing_a_failed_run_sees_what_was_corrected(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "_READ_WHOLE_BELOW", 0)
    monkeypatch.setattr(checks, "_FIRST_ROWS", 1)
    data = tmp_path / "late.csv"
    request = Request(settings={"source": OWN | {"sessions": str(data)}})
    run = Run(workspace, "flights", "cleared")
    with pytest.raises(InputError, match="does not exist"):
        run.start(request)

    trips().assign(took=0).to_csv(data, index=False)
    run.start(request)
    (run.home / "work" / "matched").mkdir(parents=True)
    with pytest.raises(project.StageFailed) as failure:
        run.stage("features")
    assert not worth_retrying(failure.value)
    assert "inputs/given" not in str(failure.value)

    trips().to_csv(data, index=False)
    run.start(request)
    assert (run.folder / "inputs/given/sessions/late.csv").read_bytes() == data.read_bytes()


@pytest.mark.parametrize(
    ("number", "retry"), [(errno.ESTALE, True), (errno.ENOSPC, True), (errno.EACCES, False)]
)
def test_a_disk_that_is_away_or_full_is_retried_and_a_forbidden_one_is_not(
    workspace, monkeypatch, number, retry
):
    def fail(origin, target):
        raise OSError(number, os.strerror(number), str(origin))

    monkeypatch.setattr(project, "copy", fail)
    answer = start("flights/outage")
    assert (os.strerror(number) in answer["error"], answer["retry"]) == (True, retry)
    assert worth_retrying(project.StageFailed(answer["error"], refused=True)) == retry
