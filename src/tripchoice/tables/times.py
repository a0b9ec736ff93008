"""Dates and times as people spell them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.tables.values import PLAIN_NUMBER, Habits, blank_to_null, first_match, flat, tidy, try_cast

TIME = pa.timestamp("us")
INSTANT = pa.timestamp("us", "UTC")
MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_CLOCK = (
    r"(?:[t ,_:]+(?:at )?(?P<hour>\d{1,2})[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)?)? ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
YEAR_FIRST = r"^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _CLOCK
YEAR_LAST = r"^(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4}|\d\d)" + _CLOCK
SPELLINGS = [
    YEAR_FIRST,
    YEAR_LAST,
    r"^(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)" + _CLOCK.replace("]+", "]*", 1),
    _WEEKDAY + r"(?P<day>\d\d?)[-. ]*(?P<month>[a-z]{3})[a-z]*[-., ]*(?P<year>\d{4}|\d\d)" + _CLOCK,
    _WEEKDAY + r"(?P<month>[a-z]{3})[a-z]*[-. ]+(?P<day>\d\d?)[-, ]+(?P<year>\d{4})" + _CLOCK,
]
SECOND = 1_000_000
DAY = 86_400 * SECOND
MISSING = np.iinfo(np.int64).min


def parse_times(
    column: pa.Array, name: str, habits: Habits, to_local: Callable[[pa.Array], pa.Array] | None = None
) -> tuple[pa.Array, pa.Array | None]:
    """Times without a zone, and where the text is no time (None if nowhere).

    A time with an offset is moved to UTC, and from there by `to_local` if given. One without stays as written.
    """
    column = flat(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = column.cast(TIME, safe=False)
        return to_local(times) if to_local and getattr(column.type, "tz", None) else times, None
    cells = blank_to_null(column.cast(pa.string()))
    if (times := try_cast(cells, TIME)) is not None:
        return times, None
    if (times := try_cast(cells, INSTANT)) is not None:
        return to_local(times.cast(TIME)) if to_local else times.cast(TIME), None
    coded = cells.dictionary_encode()
    distinct = tidy(coded.dictionary)
    micros, has_offset = _spelled_times(pc.ascii_lower(distinct), name, habits)
    parsed = pa.array(micros, TIME, mask=micros == MISSING)
    times = parsed.take(coded.indices)
    if to_local and has_offset.any():
        times = pc.if_else(pa.array(has_offset).take(coded.indices), to_local(times), times)
    return times, pc.and_(distinct.is_valid(), parsed.is_null()).take(coded.indices).fill_null(False)


def _spelled_times(cells: pa.Array, name: str, habits: Habits) -> tuple[np.ndarray, np.ndarray]:
    micros, has_offset = np.full(len(cells), MISSING), np.zeros(len(cells), bool)
    left = np.flatnonzero(np.asarray(cells.is_valid()))
    for spelling in SPELLINGS:
        parts = pc.extract_regex(cells.take(left), spelling)
        fits = np.asarray(parts.is_valid())
        if fits.any():
            fields = dict(zip(parts.type.names, parts.filter(fits).flatten(), strict=True))
            if spelling is YEAR_LAST and not habits.day_first(cells[int(left[fits][0])].as_py(), name):
                fields["day"], fields["month"] = fields["month"], fields["day"]
            micros[left[fits]], has_offset[left[fits]] = _assemble(fields)
        left = left[~fits]
    if len(left):
        counts = pc.replace_substring(cells.take(left), ",", ".")
        counts = pc.if_else(pc.match_substring_regex(counts, PLAIN_NUMBER), counts, "0").cast(pa.float64())
        micros[left] = _from_counts(counts.to_numpy())
    return micros, has_offset


def _assemble(fields: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    def number(key: str) -> np.ndarray:
        return blank_to_null(fields[key]).cast(pa.int64()).fill_null(0).to_numpy()

    def equals(key: str, text: str) -> np.ndarray:
        return np.asarray(pc.equal(fields[key], text))

    named = first_match(fields["month"][:1], "[a-z]")
    month = pc.index_in(fields["month"], MONTHS).fill_null(-1).to_numpy() + 1 if named else number("month")
    year, day, hour, minute, second = map(number, ["year", "day", "hour", "minute", "second"])
    year = np.where(year < 100, year + np.where(year < 70, 2000, 1900), year)
    hour = np.where(equals("half", "") | (hour > 12), hour, hour % 12 + 12 * equals("half", "pm"))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    offset = (number("hours") * 60 + number("minutes")) * np.where(equals("sign", "-"), -1, 1)
    fields["fraction"] = pc.utf8_slice_codeunits(pc.ascii_rpad(fields["fraction"], 6, "0"), 0, 6)
    micros = dates.astype(np.int64) * DAY + ((hour * 60 + minute - offset) * 60 + second) * SECOND + number("fraction")
    real = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months) & (abs(offset) <= 14 * 60)
    real &= ((hour < 24) | (hour * 60 + minute + second == 1440)) & (minute < 60) & (second <= 60)
    return np.where(real, micros, MISSING), ~(equals("sign", "") & equals("utc", ""))


def _from_counts(counts: np.ndarray) -> np.ndarray:
    """Spreadsheet serial days, or Unix time in any unit: between 1980 and 2080 their ranges do not overlap."""
    micros = np.full(len(counts), MISSING)
    serial = (counts > 29_221) & (counts < 65_746)
    micros[serial] = np.round((counts[serial] - 25_569) * 86_400).astype(np.int64) * SECOND
    for per_second in (1, 1e3, 1e6, 1e9):
        fits = (counts > 3.2e8 * per_second) & (counts < 3.5e9 * per_second)
        micros[fits] = np.round(counts[fits] * (SECOND / per_second))
    return micros
