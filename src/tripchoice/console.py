"""How commands and stages talk to a terminal: progress and errors go to standard error."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from tripchoice.errors import TripchoiceError


@contextmanager
def user_messages() -> Iterator[None]:
    """Show progress and warnings as plain lines, and end on one message, not a traceback, when input is bad."""
    log = logging.getLogger("tripchoice")
    log.setLevel(logging.INFO)
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warn_once = cache(lambda text: log.warning("Warning: %s", text))
            warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
            yield
    except TripchoiceError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}. Check the path, its permissions and the free space.")
    finally:
        log.removeHandler(handler)
