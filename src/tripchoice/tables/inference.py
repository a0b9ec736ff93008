"""What kind of value a column of text holds, and its conversion."""

from enum import Enum

import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.tables.times import parse_times
from tripchoice.tables.values import (
    Habits,
    first_match,
    flat,
    parse_numbers,
    parse_text,
    tidy,
    try_cast,
)


class Kind(Enum):
    EMPTY = "empty"
    BOOLEAN = "true or false"
    INTEGER = "a whole number"
    NUMBER = "a number"
    TIME = "a date or time"
    TEXT = "text"


def kind_of(column: pa.Array, name: str, habits: Habits) -> Kind:
    """Codes that only look like numbers (007, 20 digits, T and F) are text."""
    cells = tidy(flat(column).unique()).drop_null()
    if not len(cells):
        return Kind.EMPTY
    if pc.all(pc.is_in(pc.ascii_lower(cells), pa.array(["true", "false"]))).as_py():
        return Kind.BOOLEAN
    # No letters but those of 1e5 and inf.
    if first_match(cells, r"(?i)^0\d|^-?\d{20,}$|[a-dghj-mo-z]"):
        return Kind.TEXT
    if try_cast(cells, pa.int64()) is not None:
        return Kind.INTEGER
    _, bad = parse_numbers(cells, name, habits)
    if (bad is not None and bad.true_count) or first_match(cells, r"^\d{19}$"):
        return Kind.TEXT
    return Kind.NUMBER


def widest(one: Kind, other: Kind) -> Kind:
    kinds = {one, other} - {Kind.EMPTY} or {Kind.EMPTY}
    if len(kinds) == 1:
        return kinds.pop()
    return Kind.NUMBER if kinds == {Kind.INTEGER, Kind.NUMBER} else Kind.TEXT


def convert(
    column: pa.Array, kind: Kind, name: str, habits: Habits
) -> tuple[pa.Array, pa.Array | None]:
    """The column as `kind`, and where a value is not of that kind (None if nowhere)."""
    if kind is Kind.NUMBER:
        return parse_numbers(column, name, habits)
    if kind is Kind.TIME:
        return parse_times(column, name, habits)
    if kind is Kind.INTEGER:
        whole = try_cast(flat(column), pa.int64())
        return tidy(flat(column)).cast(pa.int64()) if whole is None else whole, None
    if kind is Kind.BOOLEAN:
        return pc.equal(pc.ascii_lower(tidy(flat(column))), "true"), None
    return parse_text(column), None
