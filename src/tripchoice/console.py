"""How commands and stages talk to a terminal, and how they stop. Progress and errors go to standard error."""

import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tripchoice.errors import TripchoiceError
from tripchoice.remote.faults import without_secrets

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def user_messages() -> Iterator[None]:
    """Show progress and warnings as plain lines, and end on one message, not a traceback, when input is bad."""
    log = logging.getLogger("tripchoice")
    log.setLevel(logging.INFO)
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    try:
        with _stopping_cleanly(), warnings.catch_warnings():
            warn_once = cache(lambda text: log.warning("Warning: %s", text))
            warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
            yield
    except TripchoiceError as error:
        sys.exit(f"Error: {without_secrets(str(error))}")
    except MemoryError:
        sys.exit(
            "Error: There is not enough memory for this job. Give it fewer sessions or columns, or more memory."
        )
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        sys.exit(f"Error: {sentence_for(error)}")
    finally:
        log.removeHandler(handler)


def sentence_for(error: TripchoiceError | OSError) -> str:
    """An error as the user reads it."""
    if isinstance(error, TripchoiceError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. Check the path, its permissions and the free space."


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """On a signal to stop, unwind so that drafts are removed, and then end by that signal.

    The signal decides the status, because libraries turn the interrupt into errors and exits of their own.
    A second signal ends the process at once.
    """
    received: list[int] = []

    def stop(number: int, _frame: Any) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        raise KeyboardInterrupt

    earlier = {}
    if threading.current_thread() is threading.main_thread():
        heeded = [
            number for number in _STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN
        ]
        earlier = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        if received:
            sys.stdout.flush()
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])
        for number, handler in earlier.items():
            signal.signal(number, handler)
