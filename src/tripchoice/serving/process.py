"""The process around the app: the whole server, or one of its workers."""

import asyncio
import gc
import os
import socket
import sys
import warnings
from pathlib import Path

import uvicorn
from prometheus_client import values

from tripchoice.errors import DataWarning
from tripchoice.serving.app import app_for
from tripchoice.serving.board import Board, Seat
from tripchoice.serving.listener import listen
from tripchoice.serving.live import LiveModel, SharedModel
from tripchoice.serving.settings import GRACE_SECONDS, ServingSettings


def serve_alone(model: str | Path, settings: ServingSettings) -> None:
    config = _prepare(LiveModel(model, settings))
    uvicorn.Server(config).run([listen(settings.host, settings.port)])


def make_worker(
    model: str | Path, settings: ServingSettings, board: Board, seat: Seat, channel: socket.socket
) -> uvicorn.Server:
    """A server with its model loaded, which will take its connections from `channel`."""
    # Counts are kept in files, so that any worker can add them up and they outlive a worker.
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(board.folder)
    values.ValueClass = values.get_value_class()
    config = _prepare(SharedModel(model, settings, board, seat), board)
    return _Worker(config, seat, channel)


def _prepare(live: LiveModel, board: Board | None = None) -> uvicorn.Config:
    # They describe request bodies, which are never logged.
    warnings.simplefilter("ignore", DataWarning)
    app = app_for(live, board)
    # A full collection over every imported module would stall requests for tens of milliseconds.
    gc.collect()
    gc.freeze()
    # At the usual 700, collecting is most of the time that parsing a large body takes.
    gc.set_threshold(20_000)
    # The event loop waits this long for a busy thread, many times in each request.
    sys.setswitchinterval(0.0002)
    return uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,  # longer than a load balancer's usual minute, so that it is the one to hang up
        timeout_graceful_shutdown=GRACE_SECONDS,
    )


class _Worker(uvicorn.Server):
    """It stops when its channel closes, as that does even if the supervisor is killed."""

    def __init__(self, config: uvicorn.Config, seat: Seat, channel: socket.socket) -> None:
        super().__init__(config)
        self.seat, self.channel = seat, channel
        self._taken = 0
        self._opening: set[asyncio.Task] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self.channel.setblocking(False)
        asyncio.get_running_loop().add_reader(self.channel, self._take_connection)

    async def on_tick(self, counter: int) -> bool:
        self.seat.closed = self._taken - len(self._opening) - len(self.server_state.connections)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().remove_reader(self.channel)
        self.channel.close()
        await super().shutdown()

    def _take_connection(self) -> None:
        try:
            message, descriptors, *_ = socket.recv_fds(self.channel, 1, 1)
        except ConnectionError:
            message, descriptors = b"", []
        self.should_exit |= not message
        self._taken += len(message)
        loop = asyncio.get_running_loop()
        for descriptor in descriptors:
            connection = socket.socket(fileno=descriptor)
            task = loop.create_task(loop.connect_accepted_socket(self._protocol, connection))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)

    def _protocol(self) -> asyncio.Protocol:
        return self.config.http_protocol_class(  # type: ignore[call-arg]
            config=self.config, server_state=self.server_state, app_state=self.lifespan.state
        )
