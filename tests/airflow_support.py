"""Small workspaces, and a running Airflow as its REST API and a browser see it."""

import html
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path

import httpx
import psutil
import yaml
from support import ENVIRONMENT, REPOSITORY, need_postgres

from tripchoice.airflow.pipelines import merge
from tripchoice.workspace import init_workspace

RELEASED_RECORDS = REPOSITORY / "tests" / "fixtures" / "records"
"""The runs, drift history and registry records of a workspace, as release 0.1.0 wrote them on simulated data."""
USERS = {"admin": "admin", "hotelier": "viewer"}
PREPARE = """
from airflow.cli.cli_parser import get_parser
for words in ["db", "migrate"], ["dags", "reserialize"]:
    options = get_parser().parse_args(words)
    options.func(options)
"""
PER_DAG = """
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

class PerDag(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **asked):
        if user.username == "hotelier" and details and details.id not in (None, "hotels_train"):
            return False
        return super().is_authorized_dag(user=user, details=details, **asked)
"""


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
    changes = {
        "sessions": sessions,
        "price_sensitivity": price_sensitivity,
        "markets": 8,
        "browsing": 0.1,
    }
    paths = simulate_logs(
        workspace / "inputs",
        SimulatorSettings(start=start, days=7, seed=number, **changes),
        "parquet",
    )
    for name in ("searches", "bookings"):
        paths[name].rename(
            workspace / "inputs" / name / f"{start + timedelta(6)}{paths[name].suffix}"
        )
    return str(start + timedelta(6))


def wait_for(condition, pause=0.5, patience=600):
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        result = condition()
        if result:
            return result
        time.sleep(pause)
    raise AssertionError("waited in vain")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Airflow:
    """A running Airflow, as one user sees it."""

    def __init__(self, url, password, user="admin"):
        self.url, self.password, self.user = url, password, user
        login = httpx.post(
            f"{url}/auth/token", json={"username": user, "password": password}, timeout=60
        )
        self.token = login.json()["access_token"]
        self.client = httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {self.token}"}, timeout=60
        )

    def call(self, method, path, body=None):
        response = self.client.request(method, f"/api/v2/dags/{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    def trigger(self, dag, run=None, **conf):
        body = {"dag_run_id": run, "logical_date": None, "conf": conf}
        return self.call("POST", f"{dag}/dagRuns", body)["dag_run_id"]

    def runs(self, dag):
        return {
            run["dag_run_id"]: run["state"]
            for run in self.call("GET", f"{dag}/dagRuns")["dag_runs"]
        }

    def tasks(self, dag, run):
        found = self.call("GET", f"{dag}/dagRuns/{run}/taskInstances")["task_instances"]
        return {task["task_id"]: task for task in found}

    def finish(self, dag, run, state="success"):
        """Wait for a run to end in that state, and return the states of its tasks."""
        wait_for(lambda: self.runs(dag)[run] in ("success", "failed"), pause=1)
        states = {name: task["state"] for name, task in self.tasks(dag, run).items()}
        assert self.runs(dag)[run] == state, (states, self.page_text())
        return states

    def page_text(self, path=""):
        """What the tripchoice page says, without its markup."""
        markup = self.client.get(f"/tripchoice/{path}").text
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())

    def lend_login(self, page):
        """Give a browser the cookie that logging in would."""
        page.set_default_timeout(120_000)
        page.context.add_cookies(
            [{"name": "_token", "value": self.token, "url": f"{self.url}/", "sameSite": "Lax"}]
        )

    def open_page(self, page):
        """Open the tripchoice page from the side bar's address, and return its frame."""
        page.goto(f"{self.url}/plugin/tripchoice")
        frame = page.frame_locator("iframe[title=tripchoice]")
        frame.locator("main").wait_for()
        return frame


@contextmanager
def running_airflow(workspace, **variables):
    """Yields the API and the process of `tripchoice airflow`, and stops that as Ctrl-C does."""
    port = free_port()
    command = ["tripchoice", "airflow", str(workspace), "--port", str(port)]
    with psutil.Popen(
        command, env=ENVIRONMENT | variables, stdout=subprocess.PIPE, text=True
    ) as process:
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


class ExistingAirflow:
    """A company's own Airflow, set up as the docs say. It lies under a path prefix, and has the users of USERS."""

    def __init__(self, home, workspace, **variables):
        self.home = home
        shutil.copytree(workspace / "dags", home / "dags")
        shutil.copytree(workspace / "dags" / "plugins", home / "plugins")
        (home / "config").mkdir()
        (home / "config" / "per_dag.py").write_text(PER_DAG)
        self.passwords = {user: secrets.token_hex() for user in USERS}
        (home / "passwords.json").write_text(json.dumps(self.passwords))
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/team/airflow"
        settings = {
            "API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "API__BASE_URL": self.url,
            "API__HOST": "127.0.0.1",
            "API__PORT": port,
            "API__WORKERS": 1,
            "CORE__AUTH_MANAGER": "per_dag.PerDag",
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__LOAD_EXAMPLES": False,
            "CORE__PARALLELISM": 2,
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "passwords.json",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(
                f"{user}:{role}" for user, role in USERS.items()
            ),
        }
        own = {
            "AIRFLOW_HOME": home,
            "TRIPCHOICE_WORKSPACE": workspace,
            "no_proxy": "127.0.0.1",
            **variables,
        }
        own |= {f"AIRFLOW__{key}": value for key, value in settings.items()}
        self.environment = ENVIRONMENT | {key: str(value) for key, value in own.items()}

    def run(self, *command):
        done = subprocess.run(
            command,
            cwd=self.home,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def prepare(self, then=""):
        """Make the database and read the DAGs, in one process as Airflow is slow to start. `then` is more Python."""
        self.run(sys.executable, "-c", PREPARE + then)

    def as_user(self, user):
        return Airflow(self.url, self.passwords[user], user)

    @contextmanager
    def serving(self, *others):
        """Run the API server, and any other commands of Airflow's."""
        with (self.home / "servers.log").open("w") as log:
            options = {"cwd": self.home, "env": self.environment, "stdout": log, "stderr": log}
            servers = [
                psutil.Popen(["airflow", *words], **options) for words in (["api-server"], *others)
            ]
        try:
            wait_for(lambda: self._answers(servers))
            yield self
        finally:
            for server in servers:
                with suppress(psutil.NoSuchProcess):
                    for process in [server, *server.children(recursive=True)]:
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
                server.wait()

    def _answers(self, servers):
        assert all(server.poll() is None for server in servers), (
            self.home / "servers.log"
        ).read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v2/monitor/health", timeout=60).is_success
        return False


@contextmanager
def postgres():
    """Yields the address of a new PostgreSQL on loopback. It will not run as root, or enter root's folders."""
    programs = need_postgres()
    user = "nobody" if os.geteuid() == 0 else None
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [programs / program, "--pgdata=data", *words]
            subprocess.run(
                command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL, timeout=120
            )

        run(
            "initdb",
            "--username=airflow",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-sync",
        )
        run(
            "pg_ctl",
            "start",
            "--log=log",
            "-o",
            f"-h 127.0.0.1 -p {port} -F -c unix_socket_directories=",
        )
        try:
            yield f"postgresql+psycopg://airflow:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
