"""Small workspaces, and a running Airflow as its REST API and a browser see it."""

import json
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from datetime import date, timedelta

import httpx
import psutil
import yaml
from support import ENVIRONMENT, REPOSITORY

from tripchoice.airflow.pipelines import merge
from tripchoice.workspace import init_workspace

RELEASED_RECORDS = REPOSITORY / "tests" / "fixtures" / "records"
"""The runs, drift history and registry records of a workspace, as release 0.1.0 wrote them on simulated data."""


def small_workspace(folder, **sections):
    init_workspace(folder)
    params = yaml.safe_load((folder / "params.yaml").read_text())
    params = merge(params, {"evaluate": {"bootstrap_draws": 100}} | sections)
    params["models"] = sections.get("models", {"cheapest": {}, "mnl": {}})
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    return folder


def deliver_week(workspace, number, sessions, price_sensitivity=1.0):
    """Put a week of simulated logs where a user would, named by its last day, which is returned."""
    from tripchoice.flights.simulator import SimulatorSettings, simulate_logs

    start = date(2026, 3, 2) + timedelta(weeks=number)
    changes = {"sessions": sessions, "price_sensitivity": price_sensitivity, "markets": 8, "browsing": 0.1}
    paths = simulate_logs(
        workspace / "inputs", SimulatorSettings(start=start, days=7, seed=number, **changes), "parquet"
    )
    for name in ("searches", "bookings"):
        paths[name].rename(workspace / "inputs" / name / f"{start + timedelta(6)}{paths[name].suffix}")
    return str(start + timedelta(6))


def wait_for(condition, pause=0.5, patience=600):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


class Airflow:
    def __init__(self, url, password):
        self.url, self.password = url, password
        token = httpx.post(f"{url}/auth/token", json={"username": "admin", "password": password}, timeout=60)
        headers = {"Authorization": f"Bearer {token.json()['access_token']}"}
        self.client = httpx.Client(base_url=url, headers=headers, timeout=60)

    def call(self, method, path, body=None):
        response = self.client.request(method, f"/api/v2/dags/{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    def trigger(self, dag, run=None, **conf):
        return self.call("POST", f"{dag}/dagRuns", {"dag_run_id": run, "logical_date": None, "conf": conf})[
            "dag_run_id"
        ]

    def runs(self, dag):
        return {run["dag_run_id"]: run["state"] for run in self.call("GET", f"{dag}/dagRuns")["dag_runs"]}

    def tasks(self, dag, run):
        found = self.call("GET", f"{dag}/dagRuns/{run}/taskInstances")["task_instances"]
        return {task["task_id"]: task for task in found}

    def finish(self, dag, run, state="success"):
        """Wait for a run to end in that state, and return the states of its tasks."""
        wait_for(lambda: self.runs(dag)[run] in ("success", "failed"))
        states = {name: task["state"] for name, task in self.tasks(dag, run).items()}
        assert self.runs(dag)[run] == state, states
        return states

    def log(self, dag, run, task):
        return json.dumps(self.call("GET", f"{dag}/dagRuns/{run}/taskInstances/{task}/logs/1"))

    def log_in(self, page):
        page.set_default_timeout(120_000)
        page.goto(self.url)
        page.fill("input[name=username]", "admin")
        page.fill("input[name=password]", self.password)
        page.click("button[type=submit]")
        page.get_by_role("link", name="tripchoice").wait_for()


@contextmanager
def running_airflow(workspace, **variables):
    """Yields the API and the process of `tripchoice airflow`, and stops that as Ctrl-C does."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["tripchoice", "airflow", str(workspace), "--port", str(port)]
    with psutil.Popen(command, env=ENVIRONMENT | variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == f"Airflow is at http://127.0.0.1:{port}\n"
            password = json.loads((workspace / ".airflow" / "password.json").read_text())["admin"]
            airflow = Airflow(f"http://127.0.0.1:{port}", password)
            assert airflow.client.get("/api/v2/importErrors").json()["import_errors"] == []
            yield airflow, process
        finally:
            if process.is_running():
                process.send_signal(signal.SIGINT)
                process.wait(120)
