"""Pieces of sentences that the reports share."""

import re
from collections.abc import Iterable

from tripchoice.analysis.cells import with_interval
from tripchoice.analysis.intervals import Estimate
from tripchoice.choice.sets import Layout

INTERVALS = "Black lines and brackets are 95% intervals."
_ROLES = {
    "price": "price",
    "duration": "travel time",
    "stops": "connections",
    "stay": "length of stay",
    "departure": "time of departure",
    "arrival": "time of arrival",
    "return_departure": "time of return",
}


def listed(names: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def likely(estimate: Estimate, spec: str = "") -> str:
    """As in " (11 to 16)", or nothing where there is no interval."""
    value, low, high, _ = estimate
    return f" {with_interval(value, low, high, spec).aside}".rstrip()


def counted(count: int, noun: str) -> str:
    """As in "1 session" and "1,200 sessions"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_words(kind: type) -> str:
    """A class's name as in "random forest"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind.__name__).lower()


def column_in_words(column: str, layout: Layout) -> str:
    """By its role, if it has one."""
    return next(
        (words for role, words in _ROLES.items() if getattr(layout, role) == column), column
    )
