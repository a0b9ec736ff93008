"""Large arrays in temporary files, which NumPy reads as if they were in memory.

The files have no name, so they go when their arrays do, even if the process is killed. They lie in TMPDIR.
"""

import errno
import mmap
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import IO

import numpy as np

from tripchoice.errors import TooLargeError

MOST_ROWS_IN_MEMORY = 2_000_000
ROWS_AT_ONCE = 120_000
_SECONDS_BETWEEN_RELEASES = 0.05
_OPEN_FILES = 10_240  # the most that macOS allows


def is_large(rows: int) -> bool:
    """Whether arrays of so many rows belong on disk."""
    return rows > MOST_ROWS_IN_MEMORY


class _Mappings:
    """Hands the pages of the files back to the system every moment, for as long as there are files.

    The system would otherwise count every page that was ever read as the process's own, and schedulers such as YARN
    stop a job by that count. A page that is needed again comes from the file cache.
    """

    def __init__(self) -> None:
        self._open: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def add(self, mapping: mmap.mmap) -> None:
        with self._lock:
            self._open.add(mapping)
            if hasattr(mmap, "MADV_DONTNEED") and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._release_while_open, daemon=True)
                self._thread.start()

    def _release_while_open(self) -> None:
        while self._release():
            time.sleep(_SECONDS_BETWEEN_RELEASES)

    def _release(self) -> bool:
        with self._lock:
            for mapping in self._open:
                mapping.madvise(mmap.MADV_DONTNEED)
            if not self._open:
                self._thread = None
            return self._thread is not None


_mappings = _Mappings()


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """A temporary file to write, and then to give to `mapped`.

    Raises:
        TooLargeError: its disk is full.
    """
    _allow_many_files()
    try:
        with tempfile.TemporaryFile(prefix="tripchoice-") as file:
            yield file
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise TooLargeError(
            f"A table this large is worked on in temporary files, and {tempfile.gettempdir()} has no more room. "
            "Set TMPDIR to a folder on a larger disk, or give fewer sessions."
        ) from None


def _allow_many_files() -> None:
    """Each array holds a file open, and a wide table has more of them than the usual soft limit of 256 or 1,024."""
    with suppress(ImportError, ValueError):  # on Windows, or under a lower hard limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _OPEN_FILES:
            wanted = min(hard, _OPEN_FILES) if hard > 0 else _OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def mapped(file: IO[bytes]) -> mmap.mmap:
    """The bytes of a scratch file, which outlive its closing."""
    file.flush()
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _mappings.add(mapping)
    return mapping


def joined_on_disk(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Arrays one after another, as a read-only array of the first one's type. Only one is in memory at a time."""
    return each_joined_on_disk({"": part} for part in parts)[""]


def each_joined_on_disk(parts: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """As `joined_on_disk`, for several arrays at once, by their names."""
    remaining = iter(parts)
    first = next(remaining)
    rows = dict.fromkeys(first, 0)
    with ExitStack() as closing:
        files = {name: closing.enter_context(scratch_file()) for name in first}
        for part in chain([first], remaining):
            for name, values in part.items():
                alike = values.astype(first[name].dtype, casting="same_kind", copy=False)
                files[name].write(_as_bytes(alike))
                rows[name] += len(values)
        return {name: _read(file, rows[name], first[name]) for name, file in files.items()}


def _read(file: IO[bytes], rows: int, like: np.ndarray) -> np.ndarray:
    """An empty file cannot be mapped."""
    return np.frombuffer(mapped(file) if file.tell() else b"", like.dtype).reshape(
        rows, *like.shape[1:]
    )


def _as_bytes(values: np.ndarray) -> memoryview:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def spilled(values: np.ndarray) -> np.ndarray:
    """The same numbers, on disk and read-only if they are many."""
    if not is_large(len(values)) or _is_on_disk(values):
        return values
    return joined_on_disk(values[rows] for rows in _pieces(len(values)))


def picked(values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """`values[rows]` for a slice or for row numbers, on disk and read-only if the numbers are many."""
    if isinstance(rows, slice) or not is_large(len(rows)) or rows.dtype == bool:
        return values[rows]
    return joined_on_disk(values[rows[piece]] for piece in _pieces(len(rows)))


def _pieces(rows: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, rows, ROWS_AT_ONCE))


def _is_on_disk(values: np.ndarray) -> bool:
    owner: object = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, memoryview) and isinstance(owner.obj, mmap.mmap)
