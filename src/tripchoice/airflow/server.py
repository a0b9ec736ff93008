"""A one-machine Airflow for a workspace: SQLite, loopback only, and nothing left running afterwards."""

import contextlib
import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from tripchoice.airflow.project import require_workspace
from tripchoice.errors import InputError, TripchoiceError, import_extra
from tripchoice.workspace import TEMPLATE

log = logging.getLogger(__name__)

# `airflow standalone` would also open log servers on every interface.
_COMPONENTS = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"])
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_OWNER = "TRIPCHOICE_AIRFLOW_INSTANCE"


def environment(workspace: Path, home: Path, port: int) -> dict[str, str]:
    """Airflow's settings. The user's own AIRFLOW__ variables count, except for where it listens and keeps its state."""
    tunable = {
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__PARALLELISM": str(min(max(os.cpu_count() or 2, 2), 8)),
        "API__WORKERS": "1",
    }
    fixed = {
        "CORE__DAGS_FOLDER": workspace / "dags",
        "CORE__PLUGINS_FOLDER": workspace / "dags" / "plugins",
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__AUTH_MANAGER": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager",
        "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "password.json",
        "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home / 'airflow.db'}",
        "API__HOST": "127.0.0.1",
        "API__PORT": port,
        "API__BASE_URL": f"http://127.0.0.1:{port}",
        "SCHEDULER__ENABLE_HEALTH_CHECK": "False",
    }
    return {
        **{f"AIRFLOW__{key}": value for key, value in tunable.items()},
        **os.environ,
        **{f"AIRFLOW__{key}": str(value) for key, value in fixed.items()},
        "AIRFLOW_HOME": str(home),
        "AIRFLOW_CONFIG": str(home / "airflow.cfg"),
        "SPT_NOENV": "1",  # else a process that sets its title hides its environment from `_stop_all`
        "TRIPCHOICE_WORKSPACE": str(workspace),
        "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")])),
    }


def serve(workspace: Path, port: int, announce: Callable[[str], None]) -> None:
    """Run until a signal says to stop, or a part of Airflow ends."""
    if find_spec("airflow") is None:  # importing an installed Airflow would write into ~/airflow
        import_extra("airflow", "airflow")
    workspace = require_workspace(workspace)
    home = workspace / ".airflow"
    home.mkdir(mode=0o700, exist_ok=True)
    try:
        lock = FileLock(home / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"Airflow is already running for {workspace}. Use that one, or stop it first."
        ) from None
    _require_free(port)
    _mention_other_dags(workspace)
    _write_password(home / "password.json")
    settings = environment(workspace, home, port) | {_OWNER: str(home)}
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with lock, contextlib.suppress(KeyboardInterrupt):
        try:
            _stop_all(home)  # what a killed start-up left behind
            log.info("Starting Airflow. Its logs are in %s", home)
            for step in (["db", "migrate"], ["dags", "reserialize"]):
                if _launch(step, settings, home).wait():
                    raise TripchoiceError(
                        f"`airflow {' '.join(step)}` failed. See {home / step[0]}.log."
                    )
            parts = {command[0]: _launch(command, settings, home) for command in _COMPONENTS}
            _watch(parts, home, until=lambda: _is_healthy(port))
            announce(f"Airflow is at http://127.0.0.1:{port}")
            announce(
                f"Log in as admin, with the password in {home / 'password.json'}. Ctrl-C stops it."
            )
            _watch(parts, home, until=lambda: False)
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            _stop_all(home)


def _mention_other_dags(workspace: Path) -> None:
    """A workspace keeps the DAGs and the page that it was made with, whatever has been installed since."""
    for installed in TEMPLATE.glob("dags/**/*.py"):
        own = workspace / installed.relative_to(TEMPLATE)
        if not own.is_file() or own.read_bytes() != installed.read_bytes():
            cure = "Unless you changed them yourself, delete that folder and run `tripchoice init` here."
            log.warning(
                "Warning: the DAGs in %s are not this release's. %s", workspace / "dags", cure
            )
            return


def _require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"Port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None


def _write_password(path: Path) -> None:
    """Airflow would make a file that anyone can read, and print the password in its log."""
    path.touch(mode=0o600)
    path.chmod(0o600)
    if not path.read_bytes():
        path.write_text(json.dumps({"admin": secrets.token_urlsafe(18)}) + "\n")


def _launch(command: list[str], settings: dict[str, str], home: Path) -> subprocess.Popen[bytes]:
    with (home / f"{command[0]}.log").open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-m", "airflow", *command],
            env=settings,
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def _watch(
    parts: dict[str, subprocess.Popen[bytes]], home: Path, until: Callable[[], bool]
) -> None:
    while not until():
        for name, process in parts.items():
            if process.poll() is not None:
                raise TripchoiceError(f"Airflow's {name} stopped. See {home / name}.log.")
        time.sleep(0.5)


def _is_healthy(port: int) -> bool:
    try:
        with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
            connection.request("GET", "/api/v2/monitor/health")
            return json.load(connection.getresponse())["scheduler"]["status"] == "healthy"
    except (OSError, ValueError, KeyError):
        return False


def _stop_all(home: Path) -> None:
    """Tasks leave their process group and can outlive their parent, so they are also known by an inherited variable."""
    psutil = import_extra("psutil", "airflow")
    for stop, patience in (("terminate", 8), ("kill", 5)):
        marked = [
            one
            for one in psutil.process_iter(["environ"])
            if (one.info["environ"] or {}).get(_OWNER) == str(home)
        ]
        ours = {*marked, *psutil.Process().children(recursive=True)}
        for process in ours:
            with contextlib.suppress(psutil.NoSuchProcess):
                getattr(process, stop)()
        psutil.wait_procs(ours, timeout=patience)
