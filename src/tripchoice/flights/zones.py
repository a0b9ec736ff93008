"""Local clocks and UTC, for arrays in which every row may be in another zone.

Arrow's `assume_timezone` takes one zone at a time, which on a batch of offers is about four times slower than this.
"""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

from tripchoice.flights.airports import DAY, places

_SPAN_BITS = 24  # clock changes are looked up for 194 days at a time
_FEW_ROWS = 2_000  # below this, sorting the rows is quicker than counting over every zone and span


@cache
def zone_names() -> list[str]:
    return sorted({place.zone for place in places().values()})


@cache
def _zone_of_code() -> dict[str | None, int]:
    numbers = {name: number for number, name in enumerate(zone_names())}
    return {code: numbers[place.zone] for code, place in places().items()}


def zone_numbers(codes: Iterable[str | None]) -> np.ndarray:
    """Each place's index in `zone_names()`, or -1 for an unknown one."""
    zones = _zone_of_code()
    return np.array([zones.get(code, -1) for code in codes], np.intp)


def local_to_utc(seconds: np.ndarray, zones: np.ndarray) -> np.ndarray:
    """Unix time from clock time, both in seconds. `zones` index `zone_names()`. A repeated hour is its first pass."""
    return seconds - _offsets(seconds, zones, from_local=True)


def utc_to_local(seconds: np.ndarray, zones: np.ndarray) -> np.ndarray:
    return seconds + _offsets(seconds, zones, from_local=False)


def _offsets(seconds: np.ndarray, zones: np.ndarray, from_local: bool) -> np.ndarray:
    """Each zone's clock changes are laid end to end on one axis, so one search serves all rows."""
    if not len(seconds):
        return np.zeros(0, np.int64)
    keys = (zones.astype(np.int64) << 32) + np.minimum(np.maximum(seconds, 0), 2**32 - 1)
    spans = keys >> _SPAN_BITS
    distinct = (
        np.unique(spans) if len(spans) < _FEW_ROWS else np.flatnonzero(np.bincount(spans) > 0)
    )
    starts, offsets = np.concatenate(
        [_table(span, from_local) for span in distinct.tolist()], axis=1
    )
    return offsets[np.searchsorted(starts, keys, side="right") - 1]


@cache
def _table(span: int, from_local: bool) -> np.ndarray:
    """Two rows: where on the axis each offset of a span starts, and the offset."""
    zone, first = divmod(span << _SPAN_BITS, 2**32)
    starts, offsets = np.array(_changes(zone_names()[zone], first, from_local)).T
    return np.array([(zone << 32) + starts, offsets])


def _changes(zone: str, first: int, from_local: bool) -> list[tuple[int, int]]:
    """The offset at the start of a span, and each change within it."""
    rules = ZoneInfo(zone)

    def offset(second: int) -> int:
        moment = datetime.fromtimestamp(second, UTC)
        shift = (
            moment.replace(tzinfo=rules) if from_local else moment.astimezone(rules)
        ).utcoffset()
        return int(shift.total_seconds()) if shift else 0

    changes = [(first, offset(first))]
    last = first + 2**_SPAN_BITS - 1
    for start in range(first, last, 7 * DAY):
        week = range(start, min(start + 7 * DAY, last) + 1)
        if offset(week[-1]) != changes[-1][1]:
            at = week[bisect_left(week, True, key=lambda second: offset(second) != changes[-1][1])]
            changes.append((at, offset(at)))
    return changes
