"""Dates and times as people spell them. ISO 8601 takes one Arrow cast; the rest goes to pandas by distinct value."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.tables.values import Habits, blank_to_null, flat, matching, replaced, tidy, try_cast

TIME = pa.timestamp("us")
INSTANT = pa.timestamp("us", "UTC")
SECOND = 1_000_000

SHORT_DATE = r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
"""A date whose order does not show."""
ORDERS = {
    "day-first": ["%d-%m-%Y", "%d-%m-%y"],
    "month-first": ["%m-%d-%Y", "%m-%d-%y"],
    "year-first": ["%y-%m-%d"],
}
_DATE_FORMATS = ["%Y-%m-%d", "%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y"]
_CLOCK_FORMATS = [
    "ISO8601",
    "%Y-%m-%d %I:%M:%S%p",
    "%Y-%m-%d %I:%M:%S%p%z",
    "%Y-%m-%d %I:%M:%S.%f%p",
]

_MONTH = r"[a-z]{3,9}"
_DATE_AND_CLOCK = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<date>\d{{4}}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d{{6}}|{SHORT_DATE}"
    rf"|\d\d?[-. ]*{_MONTH}[-., ]*(?:\d{{4}}|\d\d)|{_MONTH}[-. ]+\d\d?[-, ]+\d{{4}})"
    r"[t ,_:]*(?:at )?(?P<clock>(?:\d\d?[:.h]?\d\d.*|z|utc|gmt|[+-].*)?)$"
)
_PLAIN_DATE = {
    r"^(\d{4})(\d\d)(\d\d)$": r"\1-\2-\3",
    r"([a-z]{3})[a-z]*": r"-\1-",
    r"\W+": "-",
    "^-": "",
}
_PLAIN_CLOCK = {
    " ": "",
    r"^(\D|$)": r"00:00\1",
    r"^(\d\d?)[:.h]?(\d\d)($|[^\d:.])": r"\1:\2:00\3",
    r"^(\d\d?)[:.h]?(\d\d)[:.]?(\d\d)": r"\1:\2:\3",
    r"[.,](\d{1,6})\d*": r".\1",
    "(z|utc|gmt)$": "+00:00",
    "utc|gmt": "",
    r"^(0?0|1[3-9]|2\d)(:.*)[ap]m": r"\1\2",
}


def parse_times(
    column: pa.Array,
    name: str,
    habits: Habits,
    to_local: Callable[[pa.Array], pa.Array] | None = None,
) -> tuple[pa.Array, pa.Array | None]:
    """Times without a zone, and where the text is no time (None if nowhere).

    A time with an offset is moved to UTC, and from there by `to_local` if given. One without stays as written.
    """
    column = flat(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = column.cast(TIME, safe=False)
        return to_local(times) if to_local and getattr(column.type, "tz", None) else times, None
    cells = blank_to_null(column.cast(pa.string()))
    times = try_cast(cells, TIME)
    if times is not None:
        return times, None
    times = try_cast(cells, INSTANT)
    if times is not None:
        return to_local(times.cast(TIME)) if to_local else times.cast(TIME), None
    # Trying a few cells first spares other spellings a search through all of them.
    if _mixed_iso(cells[:64], None) is not None:
        times = _mixed_iso(cells, to_local)
        if times is not None:
            return times, None
    coded = cells.dictionary_encode()
    distinct = pc.ascii_lower(tidy(coded.dictionary))
    parsed, has_offset = _spelled_times(distinct, name, habits)
    times = parsed.take(coded.indices)
    if to_local and has_offset.true_count:
        times = pc.if_else(has_offset.take(coded.indices), to_local(times), times)
    return times, pc.and_(distinct.is_valid(), parsed.is_null()).take(coded.indices).fill_null(
        False
    )


def read_dates(dates: pa.Array, formats: Sequence[str]) -> np.ndarray:
    """Each date by the first of the formats that fits it, or NaT."""
    return _to_datetime(replaced(dates, _PLAIN_DATE), formats)


def _mixed_iso(cells: pa.Array, to_local: Callable[[pa.Array], pa.Array] | None) -> pa.Array | None:
    """ISO 8601 with an offset on some times only, or None if the cells are anything else."""
    has_offset = pc.match_substring_regex(cells, r":.*[Z+-]")
    as_written = try_cast(pc.if_else(has_offset, None, cells), TIME)
    instants = try_cast(pc.if_else(has_offset, cells, None), INSTANT)
    if as_written is None or instants is None:
        return None
    utc = instants.cast(TIME)
    return pc.coalesce(as_written, to_local(utc) if to_local else utc)


def _spelled_times(cells: pa.Array, name: str, habits: Habits) -> tuple[pa.Array, pa.Array]:
    """The times, and which of them came with an offset. A column has few distinct dates, and few distinct clocks."""
    parts = pc.extract_regex(cells, _DATE_AND_CLOCK).flatten()
    dates, clocks = (part.fill_null("").dictionary_encode() for part in parts)
    short = dates.dictionary.filter(pc.match_substring_regex(dates.dictionary, f"^{SHORT_DATE}$"))
    real = ~np.isnat(read_dates(short, list(chain(*ORDERS.values()))))
    formats = ORDERS[habits.order_of(short.filter(real), name)] if real.any() else []
    days = read_dates(dates.dictionary, formats + _DATE_FORMATS)
    odd = pc.invert(pc.match_substring_regex(clocks.dictionary, r"^\d\d:\d\d(:\d\d)?$"))
    plain_clocks = pc.replace_with_mask(
        clocks.dictionary, odd, replaced(clocks.dictionary.filter(odd), _PLAIN_CLOCK)
    )
    on_first_day = pc.binary_join_element_wise("1970-01-01", plain_clocks, " ")
    on_first_day = pc.replace_substring(on_first_day, "01 24:00", "02 00:00")
    since_midnight = _to_datetime(on_first_day, _CLOCK_FORMATS) - np.datetime64("1970-01-01")
    times = pa.array(days[dates.indices] + since_midnight[clocks.indices], TIME, from_pandas=True)
    has_offset = pc.match_substring_regex(plain_clocks, "[+-]").take(clocks.indices)
    return pc.coalesce(times, _from_counts(cells)) if times.null_count else times, has_offset


def _to_datetime(texts: pa.Array, formats: Sequence[str]) -> np.ndarray:
    import pandas as pd

    times = np.full(len(texts), np.datetime64("NaT", "us"))
    for spelling in formats:
        left = np.isnat(times)
        if left.any():
            parsed = pd.to_datetime(
                texts.filter(left).tolist(), format=spelling, errors="coerce", utc=True
            )
            times[left] = parsed.tz_localize(None).to_numpy()
    return times


def _from_counts(cells: pa.Array) -> pa.Array:
    """Spreadsheet serial days, or Unix time in any unit: between 1980 and 2080 their ranges do not overlap."""
    numbers = matching(pc.replace_substring(cells, ",", "."), r"^[1-9]\d*(\.\d*)?(e\+?\d+)?$")
    counts = np.asarray(numbers.cast(pa.float64()))
    is_serial_day = (counts > 29_221) & (counts < 65_746)
    micros = np.where(is_serial_day, np.round((counts - 25_569) * 86_400) * SECOND, np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        fits = (counts > 3.2e8 * per_second) & (counts < 3.5e9 * per_second)
        micros[fits] = np.round(counts[fits] * (SECOND / per_second))
    return pa.array(micros, from_pandas=True).cast(pa.int64()).cast(TIME)
