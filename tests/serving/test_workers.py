"""A server of several processes behaves as one."""

import os
import signal
import time
from contextlib import ExitStack
from itertools import groupby

import httpx
import psutil
from serving_support import metric, until
from support import run

from tripchoice.lifecycle.registry import Registry


def open_connections(process):
    return sum(link.status == psutil.CONN_ESTABLISHED for link in process.net_connections("tcp"))


def local_port(client):
    return client.get("/health").extensions["network_stream"].get_extra_info("client_addr")[1]


def test_workers_share_connections_switch_together_and_are_replaced(
    running, served_models, offers, tmp_path
):
    registry = Registry(tmp_path / "registry")
    registry.promote(registry.add(served_models["mnl"]))
    registry.add(served_models["shortest"])
    first, second = (version["digest"] for version in registry.versions())
    (scratch := tmp_path / "tmp").mkdir()
    with (
        running(registry.folder, "--workers", "2", TMPDIR=str(scratch)) as server,
        ExitStack() as stack,
    ):

        def connect():
            client = httpx.Client(base_url=server.base_url, timeout=60, trust_env=False)
            return stack.enter_context(client)

        def model_for(client):
            return client.post("/rank", json={"offers": offers}).raise_for_status().json()["model"]

        clients = [connect() for _ in range(4)]
        answers = [model_for(client) for client in clients]
        supervisor = psutil.Process(server.pid)
        workers = [child for child in supervisor.children() if open_connections(child)]
        assert [open_connections(worker) for worker in workers] == [2, 2]

        # While one worker cannot load the promoted version, the other must not answer with it.
        busy = {link.raddr.port for link in workers[0].net_connections("tcp")}
        other = next(client for client in clients if local_port(client) not in busy)
        workers[0].suspend()
        try:
            registry.promote(2)
            time.sleep(1)
            answers.append(model_for(other))
        finally:
            workers[0].resume()
        assert set(answers) == {first}
        until(lambda: answers.extend(map(model_for, clients)) or answers[-8:] == [second] * 8)
        assert [model for model, _ in groupby(answers)] == [first, second]

        # The replacement serves what the others do, though the live version is now damaged.
        index = registry.folder / "registry.json"
        index.write_text(index.read_text().replace('"live": 2', '"live": 3'))
        until(lambda: other.get("/health").json()["status"] == "stale")
        workers[0].kill()
        until(lambda: other.get("/health").json()["workers"] == 1)
        until(lambda: other.get("/health").json()["workers"] == 2)
        fresh = connect()
        answers.append(model_for(fresh))
        assert answers[-1] == second
        assert open_connections(workers[1]) == 2

        for client in (other, fresh):
            assert metric(client, "tripchoice_requests_total", path="/rank") == len(answers)
            assert metric(client, "tripchoice_rank_seconds_count") == len(answers)
            assert metric(client, "tripchoice_model_switches_total") == 1
            assert metric(client, "tripchoice_model_load_failures_total") == 1
            assert metric(client, "tripchoice_model_info", registry_version="2") == 1
            assert metric(client, "process_cpu_seconds_total", worker="1") > 0

        children = supervisor.children()
        os.kill(server.pid, signal.SIGKILL)
        until(lambda: not any(map(is_at_work, children)))
    assert "Replacing worker" in server.log and "Traceback" not in server.log
    assert not list(scratch.iterdir())


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_bad_model_stops_all_workers_with_one_line(tmp_path):
    (tmp_path / "bad.model").write_text("no model")
    done = run("tripchoice", "serve", tmp_path / "bad.model", "--workers", 2, "--port", 0, ok=False)
    assert done.stderr.count("\n") == 1 and "is damaged" in done.stderr
