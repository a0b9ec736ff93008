"""Whether a design fits in this machine's memory, which is known before any of it is made."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import TooLargeError

WIDE = 500
"""A design of more columns has to be in memory: building it afresh on each pass would take too long."""
_ALWAYS_FITS = 2**28  # bytes
_USABLE_SHARE = 0.5
_SCORES_KEPT = 4  # arrays with a number for each parameter and session
_SQUARES_KEPT = 16  # arrays with a number for each pair of parameters
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """In bytes: the least of the machine's memory, the container's and the limits of `ulimit`."""
    limits = [math.inf]
    with suppress(AttributeError, ImportError):  # Windows has neither
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits += [
            resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
        ]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def fits(size: int, share: float) -> bool:
    """Whether so many bytes take less than this share of the memory."""
    return size < _ALWAYS_FITS or size < share * memory_limit()


def require_room(columns: Sequence[str], sets: ChoiceSets, copies: int = 1) -> None:
    """Refuse a logit whose columns would have to be in memory, and would take more than half of it.

    Args:
        columns: for each column, the name of what it is made from.
        sets: the training data.
        copies: how many numbers are kept for each column and offer.

    Raises:
        TooLargeError: it names the user's column that most of them come from.
    """
    width = len(columns)
    needed = 8 * width * (copies * sets.n_offers + _SCORES_KEPT * len(sets) + _SQUARES_KEPT * width)
    if fits(needed, _USABLE_SHARE):
        return
    widest, count = Counter(columns).most_common(1)[0]
    raise TooLargeError(
        f"{width:,} parameters on {sets.n_offers:,} offers need about {needed / 2**30:,.1f} GB of memory, which is "
        f"over half of the {memory_limit() / 2**30:,.1f} GB here. {count:,} of them are for '{widest}'. Leave that "
        "out, group its values, or give fewer sessions."
    )
