"""The columns of a log with their types, whatever their spelling in the file or the request."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.airports import utc_to_local, zone_numbers
from tripchoice.tables.times import SECOND, TIME, parse_times
from tripchoice.tables.values import Habits, parse_numbers, parse_text, text_bytes

TYPES = {"number": pa.float64(), "instant": TIME, "clock": TIME} | dict.fromkeys(["id", "code", "text"], pa.string())
MINUTE = pa.scalar(60 * SECOND)
AIRPORT_OF = {
    "outbound_departure": "origin",
    "outbound_arrival": "destination",
    "inbound_departure": "destination",
    "inbound_arrival": "origin",
}


def typed_columns(
    cells: dict[str, pa.Array], kinds: dict[str, str], habits: Habits, zone: str = "UTC"
) -> tuple[dict[str, pa.Array], pa.Array]:
    """Every column of `kinds`, and for each row what could not be parsed, if anything. No value is quoted."""
    count = len(next(iter(cells.values())))
    columns: dict[str, pa.Array] = {}
    fault = pa.nulls(count, pa.string())
    for name, kind in kinds.items():
        bad = None
        if name not in cells:
            column = pa.nulls(count, TYPES[kind])
        elif kind == "number":
            column, bad = parse_numbers(cells[name], name, habits)
            column = column.cast(pa.float64(), safe=False)
            column = pc.if_else(pc.is_nan(column), None, column) if pc.is_nan(column).true_count else column
        elif kind == "instant":
            column, bad = _instants(cells[name], name, habits, zone)
        elif kind == "clock":
            column, bad = parse_times(cells[name], name, habits, partial(_clock, airports=columns[AIRPORT_OF[name]]))
            column = pc.multiply(pc.divide(column.view(pa.int64()), MINUTE), MINUTE).view(TIME)
        else:
            column = parse_text(cells[name])
            spelled = b"" if kind == "text" else text_bytes(column)
            if b"." in spelled:  # a whole number that passed through a float
                column = pc.replace_substring_regex(column, r"^(\d+)\.0+$", r"\1")
            if kind == "code" and not (spelled.isascii() and spelled == spelled.upper()):
                column = pc.utf8_upper(pc.utf8_normalize(column, "NFKC"))
        columns[name] = column
        if bad is not None and bad.true_count:
            expected = "a number" if kind == "number" else "a date or time"
            fault = pc.coalesce(fault, pc.if_else(bad, f"{name} is not {expected}", None))
    return columns, fault


def _instants(cells: pa.Array, name: str, habits: Habits, zone: str) -> tuple[pa.Array, pa.Array | None]:
    if zone == "UTC":
        return parse_times(cells, name, habits)
    local, bad = parse_times(cells, name, habits, lambda utc: pc.local_timestamp(utc.cast(pa.timestamp("us", zone))))
    return pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest").cast(TIME), bad


def _clock(utc: pa.Array, airports: pa.Array) -> pa.Array:
    """A flight time that came with an offset, as the airport's clock shows it."""
    coded = airports.fill_null("").dictionary_encode()
    zones = zone_numbers(coded.dictionary.to_pylist())[coded.indices.to_numpy()]
    seconds = utc_to_local(utc.cast(pa.int64()).fill_null(0).to_numpy() // SECOND, np.maximum(zones, 0))
    return pa.array(seconds * SECOND, TIME, mask=np.asarray(utc.is_null()) | (zones < 0))
