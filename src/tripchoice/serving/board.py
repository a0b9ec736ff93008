"""What the processes of one server know of each other, in shared memory. Each field has one writer."""

import ctypes
from multiprocessing import sharedctypes
from pathlib import Path


class Seat(ctypes.Structure):
    """One worker's place. The supervisor writes `pid`, and the worker the rest.

    Attributes:
        pid: Its process while it is given connections, and else 0.
        loaded: The newest version that it is ready to serve. A model that is no registry's is 0.
        fault: A checksum of why the live version will not load, or 0.
        closed: How many of the connections that it was given have ended.
    """

    _fields_ = [(name, ctypes.c_int64) for name in ("pid", "loaded", "fault", "closed")]


class _Whole(ctypes.Structure):
    """The supervisor writes these: the version that every worker answers with, and the counts of /metrics."""

    _fields_ = [(name, ctypes.c_int64) for name in ("serving", "switches", "failures")]


class Board:
    """The seats of the workers, the state of the whole server, and a folder for the files that they share."""

    def __init__(self, workers: int, folder: Path) -> None:
        self.seats = sharedctypes.RawArray(Seat, workers)
        self.whole = sharedctypes.RawValue(_Whole)
        self.folder = folder
        self._faults: set[int] = set()

    def at_work(self) -> dict[int, Seat]:
        return {number: seat for number, seat in enumerate(self.seats[:]) if seat.pid}

    def agree(self) -> None:
        """Switch to a version once every worker has loaded it, so that no answer goes back to the old one."""
        seats = self.at_work().values()
        loaded = {seat.loaded for seat in seats}
        if len(loaded) == 1 and self.whole.serving not in loaded:
            self.whole.switches += bool(self.whole.serving)
            self.whole.serving = loaded.pop()
        faults = {seat.fault for seat in seats if seat.fault}
        self.whole.failures += len(faults - self._faults)
        self._faults = faults
