"""A lock between machines, made of conditional writes.

Its folder has a file for each turn, and only one writer can create the next. A turn ends when its holder empties the
file, or when a waiter has seen no heartbeat in it for `LEASE_SECONDS` of the waiter's own clock.
"""

import logging
import os
import random
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock

from tripchoice.errors import StorageError
from tripchoice.remote.url import Url

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
_BEATS_PER_LEASE = 6
_LONGEST_PAUSE = 1.0


class Lease:
    """A context that one thread of one process is in at a time. That thread may enter it again."""

    def __init__(self, folder: Url) -> None:
        self.folder = folder
        self._threads = threading.RLock()
        self._entries: list[ExitStack] = []
        self._turn = 0

    def __enter__(self) -> Self:
        with ExitStack() as entry:
            entry.enter_context(self._threads)
            if not self._entries:
                self._acquire()
                entry.callback(self._release)
            self._entries.append(entry.pop_all())
        return self

    def __exit__(self, *_: Any) -> None:
        self._entries.pop().close()

    def confirm(self) -> None:
        """Call it just before a change: a holder that was paused or cut off may have lost its turn."""
        if self._turns()[-1] != self._turn:
            raise StorageError(
                f"{self.folder}: another writer took over while this one was out of touch. Nothing was changed. "
                "Try again."
            )

    def _file(self, turn: int) -> Url:
        return self.folder / str(turn)

    def _turns(self) -> list[int]:
        turns = [int(file.name) for file in self.folder.files() if file.name.isdecimal()]
        return sorted(turns) or [0]

    def _acquire(self) -> None:
        while not self._claim(self._wait_for_end() + 1):
            time.sleep(random.random() / 10)
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="lease", daemon=True)
        self._heart.start()

    def _release(self) -> None:
        self._released.set()
        self._heart.join()
        with suppress(StorageError):  # then it runs out
            self._file(self._turn).write_bytes(b"")

    def _wait_for_end(self) -> int:
        """The latest turn, once it is over."""
        seen, since, pause = None, 0.0, 0.02
        while turn := self._turns()[-1]:
            try:
                beat = self._file(turn).read_bytes()
            except FileNotFoundError:  # the next holder has cleared it away
                continue
            if (turn, beat) != seen:
                seen, since = (turn, beat), time.monotonic()
            if not beat or time.monotonic() - since > LEASE_SECONDS:
                break
            if pause < _LONGEST_PAUSE <= 2 * pause:
                log.info("Waiting for another writer, who holds %s", self.folder)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return turn

    def _claim(self, turn: int) -> bool:
        if not self._create(turn):
            return False
        if self._create(turn):
            self._file(turn).unlink()
            raise StorageError(
                f"{self.folder}: this store ignores conditional writes, so two writers could undo each other's "
                "work. Upgrade it, or use a folder."
            )
        *earlier, latest = self._turns()
        if latest != turn:  # a slow writer has made a turn that was over and cleared away
            return False
        for over in earlier:
            self._file(over).unlink()
        self._turn = turn
        return True

    def _create(self, turn: int) -> bool:
        mark = os.urandom(16)
        try:
            self._file(turn).write_bytes(mark, if_tag="")
        except FileExistsError:  # perhaps from a first try whose answer was lost
            with suppress(FileNotFoundError):
                return self._file(turn).read_bytes() == mark
            return False
        return True

    def _beat(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _BEATS_PER_LEASE):
            with suppress(StorageError):  # `confirm` tells whether that mattered
                self._file(self._turn).write_bytes(os.urandom(16))


Lock = BaseFileLock | Lease


def lock_at(place: Path) -> Lock:
    """The lock of that name, in a folder or at a URL."""
    return Lease(place) if isinstance(place, Url) else FileLock(place)


def confirm(lock: Lock) -> None:
    """Raise a StorageError if the lock has been lost, which a file's cannot be."""
    if isinstance(lock, Lease):
        lock.confirm()
