"""Threads across blocks of sessions. NumPy releases the interpreter lock, and BLAS keeps to one thread meanwhile."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from tripchoice.choice.sets import ChoiceSets

Item = TypeVar("Item")
Result = TypeVar("Result")

ROWS_PER_CHUNK = 60_000
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def single_threaded_blas() -> Any:
    """A context for work on small matrices, where BLAS's own threads only get in the way."""
    return _controller().limit(limits=1, user_api="blas")


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on every item, in order."""
    if len(items) < 2 or THREADS == 1:
        return [work(item) for item in items]
    with single_threaded_blas(), ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def in_chunks(work: Callable[[ChoiceSets], Result], sets: ChoiceSets, *, threads: bool = True) -> list[Result]:
    """`work` on ranges of sessions, so that derived features never take much memory at once."""
    if sets.n_offers <= ROWS_PER_CHUNK:
        return [work(sets)]
    spans = sets.groups.spans(ROWS_PER_CHUNK)
    if threads:
        return in_threads(lambda span: work(sets.span(*span)), spans)
    return [work(sets.span(*span)) for span in spans]
