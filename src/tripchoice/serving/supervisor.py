"""Several workers behind one port. This process accepts each connection and hands it to one of them.

Workers that shared the port would leave most kept-alive connections with whichever woke first. Requests never pass
through here. Workers are spawned, since the threads of OpenMP and of fsspec do not survive a fork.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import mkdtemp

from tripchoice.console import sentence_for
from tripchoice.errors import InputError, TripchoiceError, import_extra
from tripchoice.models.plugins import import_plugins
from tripchoice.serving.board import Board
from tripchoice.serving.listener import listen
from tripchoice.serving.settings import GRACE_SECONDS, ServingSettings

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_RETRY_SECONDS = 5
_READY = b"\0"
"""A worker says this once its model is loaded. Anything else is why it could not be."""


def supervise(model: str | Path, settings: ServingSettings, plugins: Sequence[str]) -> None:
    """Run `settings.workers` workers until interrupted, and replace any that dies."""
    if not hasattr(socket, "send_fds"):
        raise InputError("--workers needs Linux or macOS. Run several servers on their own ports.")
    board = Board(settings.workers, Path(mkdtemp(prefix="tripchoice-serve-")))
    workers = [
        _Worker(number, board, (model, settings, plugins)) for number in range(settings.workers)
    ]
    try:
        while len(board.at_work()) < len(workers):
            _tend(workers, board)
            for fault in filter(None, (worker.fault for worker in workers)):
                raise TripchoiceError(fault)
            time.sleep(_TICK_SECONDS)
        with listen(settings.host, settings.port) as listener:
            listener.setblocking(False)
            while True:
                _tend(workers, board)
                _report_faults(workers)
                _accept(listener, [worker for worker in workers if worker.seat.pid])
    finally:
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.reap(GRACE_SECONDS + 5)
        shutil.rmtree(board.folder, ignore_errors=True)


def _tend(workers: list["_Worker"], board: Board) -> None:
    for worker in workers:
        worker.tend()
        board.agree()


def _report_faults(workers: list["_Worker"]) -> None:
    for worker in workers:
        if worker.fault:
            log.warning("Replacing worker %d. %s", worker.number, worker.fault)
            worker.fault = None


def _accept(listener: socket.socket, workers: list["_Worker"]) -> None:
    """Give the next connection to the worker that has fewest open. Without workers, it waits in the backlog."""
    if not wait([listener] if workers else [], _TICK_SECONDS):
        return
    with suppress(BlockingIOError, ConnectionError), listener.accept()[0] as connection:
        for worker in sorted(workers, key=_Worker.load):
            if worker.give(connection):
                return


class _Worker:
    """The supervisor's side of one seat, which one process after another fills."""

    def __init__(self, number: int, board: Board, job: tuple) -> None:
        self.number, self.board, self.job = number, board, job
        self.seat = board.seats[number]
        self.process: multiprocessing.context.SpawnProcess | None = None
        self.fault: str | None = None
        self._said = b""
        self._given = 0
        self._last_given = self._not_before = 0.0

    def tend(self) -> None:
        """Start a process if there is none, note its death, or put it to work once it has the version being served."""
        if self.process is None:
            if time.monotonic() >= self._not_before:
                self._start()
            return
        is_alive = self.process.is_alive()
        with suppress(OSError):
            self._said += self.channel.recv(1 << 16)
        if not is_alive:
            self.fault = self._said.lstrip(_READY).decode(errors="replace") or (
                f"A worker ended with status {self.process.exitcode}. Check that there is memory for all of them."
            )
            self._not_before = time.monotonic() + _RETRY_SECONDS * (self._said != _READY)
            self.dismiss()
            self.reap(0)
        elif self._said == _READY and not self.seat.pid and self._agrees():
            self.seat.pid = self.process.pid

    def _agrees(self) -> bool:
        return self.seat.loaded == self.board.whole.serving or not self.board.at_work()

    def _start(self) -> None:
        self._said, self._given = b"", 0
        self.seat.closed = self.seat.fault = 0
        self.channel, theirs = socket.socketpair()
        self.channel.setblocking(False)
        process = multiprocessing.get_context("spawn").Process(
            target=_work, args=(*self.job, self.board, self.number, theirs)
        )
        with theirs:
            process.start()
        self.process = process

    def load(self) -> tuple[int, float]:
        return self._given - self.seat.closed, self._last_given

    def give(self, connection: socket.socket) -> bool:
        try:
            socket.send_fds(self.channel, [b"c"], [connection.fileno()])
        except OSError:  # it is stopping, or far behind
            return False
        self._given += 1
        self._last_given = time.monotonic()
        return True

    def dismiss(self) -> None:
        if self.process is None:
            return
        self.channel.close()
        if not self.seat.pid:  # it has no requests to finish
            self.process.terminate()
        self.seat.pid = 0

    def reap(self, seconds: float) -> None:
        if self.process is None:
            return
        self.process.join(seconds)
        self.process.kill()
        self.process.join()
        self.process = None


def _work(
    model: str | Path,
    settings: ServingSettings,
    plugins: Sequence[str],
    board: Board,
    number: int,
    channel: socket.socket,
) -> None:
    """The life of a worker's process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too
    supervisor = os.getppid()
    ours = logging.getLogger("tripchoice")
    ours.addHandler(logging.StreamHandler())
    ours.setLevel(logging.ERROR if number else logging.INFO)  # they all have the same news
    try:
        import_plugins(plugins)
        process = import_extra("tripchoice.serving.process", "serve")
        server = process.make_worker(model, settings, board, board.seats[number], channel)
        ours.setLevel(min(ours.level, logging.WARNING))
        channel.sendall(_READY)
        server.run()
    except (TripchoiceError, OSError) as error:
        with suppress(OSError):
            channel.sendall(sentence_for(error).encode(errors="replace"))
    finally:
        if os.getppid() != supervisor:  # it was killed, and could not tidy up
            shutil.rmtree(board.folder, ignore_errors=True)
