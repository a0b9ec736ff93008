"""The daily cycle in a company's own Airflow: PostgreSQL, a path prefix, a wrapped command and a DVC remote."""

import json
import shlex
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from airflow_support import ExistingAirflow, deliver_week, postgres, small_workspace, wait_for

from tripchoice import evaluate, find_layout, make_model
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.lifecycle.registry import Registry
from tripchoice.tables import read_table

TRAIN, MONITOR, INGEST = "flights_train", "flights_monitor", "flights_ingest"
WRAPPER = """tripchoice "$@"; status=$?; echo "Connection to worker closed."; exit $status"""


class Shelf(ThreadingHTTPServer):
    """An HTTP remote for DVC, which is down until it is told otherwise."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ShelfRequest)
        self.up, self.files = False, {}


class ShelfRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200 if self.path in self.server.files else 404)

    do_HEAD = do_GET

    def do_POST(self):
        content = b""
        for size in iter(lambda: int(self.rfile.readline(), 16), 0):  # DVC sends files in chunks
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        if self.server.up:
            self.server.files[self.path] = content
        self.answer(200)

    def answer(self, status):
        self.send_response(status if self.server.up else 503)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def shelf():
    with Shelf() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, shelf):
    folder = small_workspace(
        tmp_path_factory.mktemp("production"), source={"kind": "logs"}, segment={"enabled": False}
    )
    with (folder / ".dvc" / "config").open("a") as config:
        config.write(f"['remote \"shelf\"']\n    url = http://127.0.0.1:{shelf.server_port}\n")
    return folder


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, workspace):
    with postgres() as database:
        existing = ExistingAirflow(
            tmp_path_factory.mktemp("airflow"),
            workspace,
            AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=database,
            TRIPCHOICE_COMMAND=shlex.join(["sh", "-c", WRAPPER, "sh"]),
            TRIPCHOICE_APPROVAL="1",
            TRIPCHOICE_REMOTE="shelf",
        )
        existing.prepare()
        with existing.serving(["scheduler", "--skip-serve-logs"]):
            yield existing.as_user("admin")


def refuse_a_run(airflow, name):
    airflow.finish(TRAIN, airflow.trigger(TRAIN, name, modles=["mnl"]), "failed")


def test_an_unknown_key_is_refused_once_and_the_tab_says_so(airflow):
    refuse_a_run(airflow, "mistyped")
    assert airflow.tasks(TRAIN, "mistyped")["start"]["try_number"] == 1
    assert "Did you mean 'models'?" in airflow.page_text(f"runs/{TRAIN}/mistyped/report")


def test_a_check_of_a_wrong_path_fails_once_and_is_in_the_history(airflow):
    airflow.finish(MONITOR, airflow.trigger(MONITOR, "wrong", sessions="absent.csv"), "failed")
    assert airflow.tasks(MONITOR, "wrong")["check"]["try_number"] == 1
    assert "Check failed absent.csv: no such file" in airflow.page_text()


def test_drift_retrains_through_a_kill_a_remotes_outage_and_a_change_of_the_live_model(
    airflow, workspace, shelf
):
    registry = Registry(workspace / "registry" / "flights")
    earlier = find_layout("flights").sets(
        simulate_sessions(SimulatorSettings(days=7, sessions=1000, markets=8))
    )
    for family in ("cheapest", "mnl"):
        make_model(family).fit(earlier).save(workspace / "earlier.model")
        registry.promote(registry.add(workspace / "earlier.model", lineage={"simulated": True}))

    deliver_week(workspace, 1, 1200, price_sensitivity=0.2)
    airflow.call("PATCH", INGEST, {"is_paused": False})
    (run,) = wait_for(
        lambda: [name for name in airflow.runs(TRAIN) if name.startswith("drift__")], pause=1
    )
    assert "Drifting" in airflow.page_text()
    wait_for(lambda: kill_stage("features"), pause=0.1)

    def question():
        if airflow.tasks(TRAIN, run)["approval"]["state"] == "awaiting_input":
            return airflow.call(
                "GET", f"{TRAIN}/dagRuns/{run}/taskInstances/approval/-1/hitlDetails"
            )["subject"]
        assert airflow.runs(TRAIN)[run] != "failed", airflow.page_text()
        return ""

    assert wait_for(question, pause=1) == "Make version 3 (mnl) live in place of version 2?"
    wait_for(lambda: "The DVC remote 'shelf' did not take the run" in airflow.page_text(), pause=1)
    assert (len(registry.versions()), registry.live(), shelf.files) == (3, 2, {})
    shelf.up = True

    button = airflow.client.post(
        f"/tripchoice/{TRAIN}/rollback?live=2", headers={"X-Requested-With": "tripchoice"}
    )
    assert button.is_success, button.text
    wait_for(lambda: "in place of version 1?" in question(), pause=1)
    registry.promote(2)
    refuse_a_run(airflow, "any_run_that_ends")
    wait_for(lambda: "in place of version 2?" in question(), pause=1)

    answer = {"chosen_options": ["Approve"], "params_input": {}}
    airflow.call("PATCH", f"{TRAIN}/dagRuns/{run}/taskInstances/approval/-1/hitlDetails", answer)
    assert airflow.finish(TRAIN, run)["train_cheapest"] == "skipped"
    tasks = airflow.tasks(TRAIN, run)
    assert tasks["features"]["try_number"] == 2 <= tasks["push"]["try_number"]
    assert (registry.live(), registry.history()[-1]["by"]) == (3, "admin")
    assert registry.model_path().read_bytes() in shelf.files.values()

    (check,) = [json.loads(path.read_text()) for path in workspace.glob("drift/flights/*.json")]
    assert run == f"drift__{check['run']}"
    latest = read_table(workspace / "store" / "sessions").query("searched_at >= '2026-03-14'")
    assert (
        evaluate(registry.load(3), latest)["nll"] < evaluate(registry.load(2), latest)["nll"] - 0.05
    )


def kill_stage(name):
    """Kill the stage's process if it is running, as a lack of memory would. Only this test's descendants count."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.cmdline()[-1:] == [f"tripchoice.stages.{name}"]:
                process.kill()
                return True
    return False
