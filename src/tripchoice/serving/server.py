"""The process around the app."""

import gc
import logging
import socket
import sys
import warnings
from pathlib import Path

import uvicorn

from tripchoice.errors import DataWarning, InputError
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings

log = logging.getLogger(__name__)


def serve(model: str | Path, settings: ServingSettings) -> None:
    """Answer requests until interrupted. Those in progress are finished first."""
    # They describe request bodies, which are never logged.
    warnings.simplefilter("ignore", DataWarning)
    app = create_app(model, settings)
    listener = _listen(settings.host, settings.port)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info("Listening on http://%s:%d", host, listener.getsockname()[1])
    # A full collection over every imported module would stall requests for tens of milliseconds.
    gc.collect()
    gc.freeze()
    # At the usual 700, collecting is most of the time that parsing a large body takes.
    gc.set_threshold(20_000)
    # The event loop waits this long for a busy thread, many times in each request.
    sys.setswitchinterval(0.0002)
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,  # longer than a load balancer's usual minute, so that it is the one to hang up
        timeout_graceful_shutdown=20,
    )
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
