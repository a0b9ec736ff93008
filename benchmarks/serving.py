"""Latency of POST /rank for each family, and sustained load across a promotion. Simulated data, loopback only.

    python benchmarks/serving.py --dir /tmp/serving

Models are trained by market, as the pipeline trains them, and kept in --dir for the next run. `--models DIR` takes
them from a pipeline's work/models instead. The client writes prepared bytes to plain sockets, so that it can share
two cores with the server.
"""

import argparse
import json
import re
import selectors
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from tripchoice.flights.layouts import LAYOUTS
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.lifecycle.registry import Registry
from tripchoice.models.catalogue import family_names
from tripchoice.models.training import train_model

OFFERS = 50
CONNECTIONS = 32
LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def trained(folder, name, sessions, seed=0):
    path = folder / f"{name}-{sessions}-{seed}.model"
    if not path.exists():
        print(f"Training {name} on {sessions:,} sessions", file=sys.stderr)
        sets = LAYOUTS["flights"].sets(
            simulate_sessions(SimulatorSettings(sessions=sessions, seed=seed))
        )
        train_model(sets, name, {}, by_market={})[0].save(path)
    return path


def requests(query=""):
    """Whole HTTP requests, each a different search that no model has seen, with every column of sessions.parquet."""
    frame = simulate_sessions(SimulatorSettings(sessions=400, seed=99)).drop(
        columns=["chosen", "true_probability"]
    )
    searches = (offers for _, offers in frame.groupby("session_id") if len(offers) == OFFERS)
    bodies = [
        f'{{"offers":{offers.to_json(orient="records", date_format="iso")}}}' for offers in searches
    ]
    head = f"POST /rank{query} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: "
    return [f"{head}{len(body)}\r\n\r\n{body}".encode() for body in bodies]


@contextmanager
def server(model, workers):
    command = [sys.executable, "-m", "tripchoice", "serve", str(model), "--port", "0"]
    command += ["--workers", str(workers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        echo = threading.Thread(target=shutil.copyfileobj, args=(process.stderr, sys.stderr))
        try:
            lines = []
            while "Listening" not in (line := process.stderr.readline()):
                lines.append(line or sys.exit("".join(lines)))
            echo.start()
            yield int(line.rpartition(":")[2]), psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()
            if echo.is_alive():
                echo.join()


def cpu_seconds(process):
    """Of the server and its workers."""
    return sum(sum(one.cpu_times()[:2]) for one in [process, *process.children()])


def megabytes(process):
    return sum(one.memory_info().rss for one in [process, *process.children()]) / 1e6


class Connection:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.received, self.due = b"", 0.0

    def receive(self):
        """The status and body of the answer, once all of it is here."""
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionError("The server hung up.")
        self.received += data
        head, complete, body = self.received.partition(b"\r\n\r\n")
        if not complete or len(body) < int(LENGTH.search(head)[1]):
            return None
        self.received = b""
        return int(head[9:12]), body


def one_by_one(port, process, messages, count):
    """Milliseconds for each request, sent when the one before is answered, and the server's CPU for each."""
    connection, times, warm_up = Connection(port), [], 20
    for number, message in zip(range(count + warm_up), cycle(messages)):
        if number == warm_up:
            cpu = cpu_seconds(process)
        started = time.perf_counter()
        connection.socket.sendall(message)
        while (answer := connection.receive()) is None:
            pass
        times.append(time.perf_counter() - started)
        assert answer[0] == 200 and len(json.loads(answer[1])["offers"]) == OFFERS, answer
    connection.socket.close()
    return 1e3 * np.array(times[warm_up:]), 1e3 * (cpu_seconds(process) - cpu) / count


def latency(paths, count, workers):
    print(
        f"\n{OFFERS} offers, one request at a time, in ms\nfamily       median     p99  server CPU  median with reasons"
    )
    plain, with_reasons = requests(), requests("?reasons=true")
    for name, path in paths.items():
        with server(path, workers) as (port, process):
            times, cpu = one_by_one(port, process, plain, count)
            reasons = np.median(one_by_one(port, process, with_reasons, max(count // 20, 5))[0])
        print(
            f"{name:11}{np.median(times):8.2f}{np.percentile(times, 99):8.2f}{cpu:12.2f}{reasons:21.1f}",
            flush=True,
        )


def steady_load(port, messages, rate, total):
    """Requests fall due at a fixed rate whatever the server does, and each is timed from when it was due."""
    idle, selector = (
        deque(Connection(port) for _ in range(CONNECTIONS)),
        selectors.DefaultSelector(),
    )
    for connection in idle:
        selector.register(connection.socket, selectors.EVENT_READ, connection)
    times, outcomes, sent, started = [], Counter(), 0, time.perf_counter()
    while len(times) < total:
        while idle and sent < total and (due := started + sent / rate) <= time.perf_counter():
            connection = idle.popleft()
            connection.due = due
            connection.socket.sendall(messages[sent % len(messages)])
            sent += 1
        waiting = not idle or sent == total
        ready = selector.select(
            30 if waiting else max(started + sent / rate - time.perf_counter(), 0)
        )
        if waiting and not ready:
            raise TimeoutError("The server has not answered for 30 seconds.")
        for key, _ in ready:
            if answer := key.data.receive():
                times.append(time.perf_counter() - key.data.due)
                whole = answer[0] == 200 and answer[1].count(b'"rank"') == OFFERS
                outcomes[answer[1].split(b'"', 4)[3].decode() if whole else "error"] += 1
                idle.append(key.data)
    return 1e3 * np.array(times), outcomes, time.perf_counter() - started


def load(folder, first, second, rate, seconds, workers):
    shutil.rmtree(folder / "registry", ignore_errors=True)
    registry, messages, memory = Registry(folder / "registry"), requests(), []
    registry.promote(registry.add(first))
    challenger = registry.add(second)
    with server(registry.folder, workers) as (port, process):
        one_by_one(port, process, messages, 100)

        def watch():
            for tenth in range(10):
                memory.append(megabytes(process))
                if tenth == 5:
                    registry.promote(challenger)
                time.sleep(seconds / 10)

        (watcher := threading.Thread(target=watch)).start()
        cpu = cpu_seconds(process)
        times, outcomes, elapsed = steady_load(port, messages, rate, int(rate * seconds))
        cpu = cpu_seconds(process) - cpu
        watcher.join()
        memory.append(megabytes(process))
    print(
        f"\nboosted, {workers} worker(s), {rate:g} requests a second for {seconds:g} s, with a promotion halfway"
    )
    print(
        f"answered    {len(times):,} at {len(times) / elapsed:.1f} a second, {outcomes.pop('error', 0)} errors"
    )
    print("by model   ", ", ".join(f"{version} {count:,}" for version, count in outcomes.items()))
    print(
        f"ms          median {np.median(times):.2f}, p99 {np.percentile(times, 99):.2f}, most {times.max():.1f}"
    )
    print(f"server CPU  {1e3 * cpu / len(times):.2f} ms a request")
    print("memory, MB ", " ".join(f"{size:.0f}" for size in memory))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--dir", type=Path, required=True, help="for scratch files")
    parser.add_argument("--models", type=Path, help="a folder of NAME.model, in place of training")
    parser.add_argument("--sessions", type=int, default=3000, help="to train on")
    parser.add_argument(
        "--families", default=",".join(family_names()), help="empty skips the latency table"
    )
    parser.add_argument("--requests", type=int, default=2000, help="for each family")
    parser.add_argument("--rate", type=float, default=500, help="requests a second")
    parser.add_argument("--seconds", type=float, default=60, help="of load; 0 skips it")
    parser.add_argument("--workers", type=int, default=1, help="processes of the server")
    arguments = parser.parse_args()
    arguments.dir.mkdir(parents=True, exist_ok=True)

    def model(name):
        given = arguments.models
        return (
            given / f"{name}.model" if given else trained(arguments.dir, name, arguments.sessions)
        )

    if arguments.families:
        names = arguments.families.split(",")
        if arguments.models:
            names = [name for name in names if (arguments.models / f"{name}.model").exists()]
        latency({name: model(name) for name in names}, arguments.requests, arguments.workers)
    if arguments.seconds:
        challenger = trained(arguments.dir, "boosted", arguments.sessions, seed=1)
        load(
            arguments.dir,
            model("boosted"),
            challenger,
            arguments.rate,
            arguments.seconds,
            arguments.workers,
        )


if __name__ == "__main__":
    main()
