"""Threads across blocks of sessions. NumPy releases the interpreter lock, and BLAS keeps to one thread meanwhile."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from tripchoice.choice.sets import ChoiceSets
from tripchoice.threads import CORES, Item, Result

ROWS_PER_CHUNK = 60_000
_FEWEST_FOR_THREADS = 4
_WORKER = "tripchoice-blocks"


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[object]:
    """A context for work on small matrices, where BLAS's own threads only get in the way."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(CORES, thread_name_prefix=_WORKER)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on every item, in order."""
    return list(as_they_come(work, items))


def as_they_come(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `in_threads`, for results that are too large to keep until all are there."""
    if (
        len(items) < _FEWEST_FOR_THREADS
        or CORES == 1
        or threading.current_thread().name.startswith(_WORKER)
    ):
        yield from map(work, items)
        return
    errors = np.geterr()  # each thread has its own

    def one(item: Item) -> Result:
        with np.errstate(**errors):
            return work(item)

    with single_threaded_blas():
        yield from _pool(os.getpid()).map(one, items)


def in_chunks(
    work: Callable[[ChoiceSets], Result], sets: ChoiceSets, *, threads: bool = True
) -> list[Result]:
    """`work` on ranges of sessions, so that derived features never take much memory at once."""
    if sets.n_offers <= ROWS_PER_CHUNK:
        return [work(sets)]
    spans = sets.groups.spans(ROWS_PER_CHUNK)
    if threads:
        return in_threads(lambda span: work(sets.span(*span)), spans)
    return [work(sets.span(*span)) for span in spans]
