import json
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient
from support import ENVIRONMENT

from tripchoice import Segmented, find_layout, make_model
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.hotels import SimulatorSettings as HotelSettings
from tripchoice.hotels import make_hotel_model, simulate_events
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings


@pytest.fixture(scope="session")
def flight_sessions():
    return simulate_sessions(SimulatorSettings(sessions=150, markets=6, days=3))


@pytest.fixture(scope="session")
def served_models(flight_sessions, tmp_path_factory):
    """Saved models by name."""
    folder, sets = tmp_path_factory.mktemp("served"), find_layout("flights").sets(flight_sessions)
    models = {
        "mnl": Segmented(model="mnl").fit(sets),
        "shortest": make_model("shortest").fit(sets),
        "hotels": make_hotel_model("popularity").fit(simulate_events(HotelSettings(rows=1000))),
    }
    for name, model in models.items():
        model.save(folder / name)
    return {name: folder / name for name in models}


@pytest.fixture(scope="session")
def as_rows():
    return lambda frame: json.loads(
        frame.to_json(orient="records", date_format="iso", double_precision=15)
    )


@pytest.fixture
def offers(flight_sessions, as_rows):
    """One search of 50 offers, with no session_id."""
    search = next(rows for _, rows in flight_sessions.groupby("session_id") if len(rows) == 50)
    return as_rows(search.drop(columns=["session_id", "chosen", "true_probability"]))


@pytest.fixture(scope="session")
def client_of():
    return lambda model, **settings: TestClient(create_app(model, ServingSettings(**settings)))


@pytest.fixture(scope="session")
def client(client_of, served_models):
    with client_of(served_models["mnl"]) as client:
        yield client


@pytest.fixture(scope="session")
def running():
    """`tripchoice serve` in a process of its own. Its log is in `client.log` once it has stopped."""

    @contextmanager
    def run_server(model, *options, **environment):
        command = ["tripchoice", "serve", str(model), "--port", "0", *options]
        process = subprocess.Popen(
            command,
            env=ENVIRONMENT | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        try:
            log = ""
            while "Listening on" not in (line := process.stdout.readline()):
                assert line, log
                log += line
            with httpx.Client(base_url=line.split()[-1], timeout=120, trust_env=False) as client:
                client.pid = process.pid
                yield client
        finally:
            process.terminate()
            log += process.communicate(timeout=60)[0]
        client.log = log

    return run_server


@pytest.fixture(scope="session")
def server(running, served_models):
    with running(served_models["mnl"]) as client:
        yield client
    assert "Traceback" not in client.log
