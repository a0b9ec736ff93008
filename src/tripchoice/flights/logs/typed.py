"""The columns of a log with their types, whatever their spelling in the file or the request."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.logs.designators import read_flights
from tripchoice.flights.logs.gate import first_reasons
from tripchoice.flights.logs.journeys import Columns, End, place_of, seconds_of
from tripchoice.flights.zones import utc_to_local
from tripchoice.tables.times import SECOND, TIME, parse_times
from tripchoice.tables.values import Habits, parse_numbers, parse_text, text_bytes

TYPES = {"number": pa.float64(), "instant": TIME, "clock": TIME} | dict.fromkeys(
    ["id", "code", "text"], pa.string()
)
MINUTE = pa.scalar(60 * SECOND)
FLIGHTS = ("outbound_flights", "inbound_flights")
_EXPECTED = {
    "number": "a number",
    "instant": "a date or time",
    "clock": "a date or time",
    "text": "like AF123/KL45",
}

Parsed = tuple[pa.Array, pa.Array | None]
"""The values, and where a cell could not be parsed (None if nowhere)."""


def typed_columns(
    cells: Columns, kinds: dict[str, str], habits: Habits, zone: str = "UTC"
) -> tuple[Columns, pa.Array]:
    """Parse the cells of some searches or bookings.

    Args:
        cells: Text or typed values, under our column names.
        kinds: The kind of each column that is wanted. One that `cells` lacks comes back as nulls.
        habits: Of the file, for numbers and dates that could be read in two ways.
        zone: Of the times of search and booking that have no offset.

    Returns:
        The columns, and for each row what could not be parsed, or null. No value is quoted.
    """
    count = len(next(iter(cells.values())))
    columns = {name: pa.nulls(count, TYPES[kind]) for name, kind in kinds.items()}
    unparsed: dict[str, pa.Array | None] = {}
    given = [name for name in kinds if name in cells]
    for name in sorted(given, key=lambda name: kinds[name] == "clock"):  # a clock needs its airport
        kind = kinds[name]
        if kind == "number":
            parsed = _numbers(cells[name], name, habits)
        elif kind == "instant":
            parsed = _instants(cells[name], name, habits, zone)
        elif kind == "clock":
            parsed = _clocks(cells[name], name, habits, place_of(columns, name))
        elif name in FLIGHTS:
            parsed = read_flights(parse_text(cells[name]))
        else:
            parsed = _text(cells[name], kind), None
        columns[name], unparsed[name] = parsed

    bad = {name: unparsed[name] for name in given if unparsed[name] is not None}
    if "passengers" in columns:  # a cancellation need not name its flights
        cancels = pc.less(columns["passengers"], 0).fill_null(False)
        bad |= {name: pc.and_not(bad[name], cancels) for name in FLIGHTS if name in bad}
    checks = [(bad[name], f"{name} is not {_EXPECTED[kinds[name]]}") for name in bad]
    return columns, first_reasons(checks, count)


def _numbers(cells: pa.Array, name: str, habits: Habits) -> Parsed:
    numbers, bad = parse_numbers(cells, name, habits)
    numbers = numbers.cast(pa.float64(), safe=False)
    is_nan = pc.is_nan(numbers)
    return pc.if_else(is_nan, None, numbers) if is_nan.true_count else numbers, bad


def _text(cells: pa.Array, kind: str) -> pa.Array:
    text = parse_text(cells)
    if kind == "text":
        return text
    spelled = text_bytes(text)
    if b"." in spelled:  # a whole number that passed through a float
        text = pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")
    if kind == "code" and not (spelled.isascii() and spelled == spelled.upper()):
        text = pc.utf8_upper(pc.utf8_normalize(text, "NFKC"))
    return text


def _instants(cells: pa.Array, name: str, habits: Habits, zone: str) -> Parsed:
    if zone == "UTC":
        return parse_times(cells, name, habits)
    local, bad = parse_times(
        cells, name, habits, lambda utc: pc.local_timestamp(utc.cast(pa.timestamp("us", zone)))
    )
    utc = pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest").cast(TIME)
    midnight = pc.equal(local, pc.floor_temporal(local, unit="day"))
    if name != "booked_at" or not midnight.true_count:
        return utc, bad
    # A booking with only a date must stay at midnight, or it would pass for one with a time of day.
    as_written, _ = parse_times(cells, name, habits)
    return pc.if_else(pc.and_(midnight, pc.equal(local, as_written)), local, utc), bad


def _clocks(cells: pa.Array, name: str, habits: Habits, airports: pa.Array) -> Parsed:
    times, bad = parse_times(cells, name, habits, partial(_on_local_clock, airports=airports))
    whole_minutes = pc.multiply(pc.divide(times.view(pa.int64()), MINUTE), MINUTE)
    return whole_minutes.view(TIME), bad


def _on_local_clock(utc: pa.Array, airports: pa.Array) -> pa.Array:
    """A flight time that came with an offset, as the airport's clock shows it."""
    end = End(airports)
    seconds = utc_to_local(seconds_of(utc), end.zones)
    return pa.array(seconds * SECOND, TIME, mask=np.asarray(utc.is_null()) | ~end.is_known)
