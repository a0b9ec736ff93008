"""Text and numbers as people spell them. A clean column takes one Arrow cast; the rest goes by distinct value."""

from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.array(["", "NULL", "null", "Null", "\\N"])
NO_VALUE = pa.array(["", "null", "\\n", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "-"])
"""Missing numbers and times. In a text column NA is Namibia."""

PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED = r"^[+-]?(\d*|[1-9]\d{0,2}([G ']\d{2,3})*[G ']\d{3})(D\d*)?([eE][+-]?\d+)?$"
NUMBER_WITH = {
    ".": _GROUPED.replace("G", ",").replace("D", r"\."),
    ",": _GROUPED.replace("G", ".").replace("D", ","),
}


class Habits(Protocol):
    """What a file's other values tell about ambiguous ones. Each method raises when they leave doubt."""

    @property
    def may_group_with_points(self) -> bool: ...

    def mark_of(self, numbers: pa.Array, column: str) -> str: ...

    def order_of(self, dates: pa.Array, column: str) -> str: ...


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One plain array, with 32-bit text offsets."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    textual = pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
    return column.cast(pa.string()) if textual or pa.types.is_null(column.type) else column


def blank_to_null(cells: pa.Array) -> pa.Array:
    lengths = pc.binary_length(cells)
    return cells if pc.min(lengths).as_py() else _null_where(cells, pc.equal(lengths, 0))


def _null_where(cells: pa.Array, missing: pa.Array) -> pa.Array:
    if cells.offset or cells.null_count:
        return pc.if_else(missing, None, cells)
    return pa.Array.from_buffers(
        cells.type, len(cells), [pc.invert(missing).buffers()[1], *cells.buffers()[1:]]
    )


def text_bytes(cells: pa.Array) -> bytes:
    """All of a column's text end to end. One search through it is far quicker than a test of each value."""
    return cells.buffers()[2].to_pybytes() if cells.buffers()[2] else b""


def parse_text(column: pa.Array) -> pa.Array:
    """Text without padding, in one Unicode form. Blank and NULL are missing."""
    cells = flat(column).cast(pa.string())
    data = text_bytes(cells)
    if data and np.frombuffer(data, np.uint8).min() <= ord(" "):
        cells = pc.ascii_trim(cells, " \t\r\n\0")
    if not data.isascii():
        cells = pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFC"))
    if b"\\" in data or (b"U" in data and b"ULL" in data) or (b"u" in data and b"ull" in data):
        return _null_where(cells, pc.is_in(cells, NO_TEXT))
    return blank_to_null(cells)


def tidy(cells: pa.Array) -> pa.Array:
    """Numbers or times as bare ASCII text, with the usual words for missing as nulls."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = replaced(pc.utf8_normalize(cells, "NFKC"), {"\u2212": "-", "\u2019": "'"})
    cells = pc.ascii_trim(cells, " \t\r\n\0")
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), NO_VALUE), None, cells)


def try_cast(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    try:
        cells[:64].cast(to)  # a failing cast is slow, as it writes a message for every bad value
        return cells.cast(to)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def first_match(cells: pa.Array, pattern: str) -> str | None:
    hits = cells.filter(pc.match_substring_regex(cells, pattern))
    return hits[0].as_py() if len(hits) else None


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    """The cells, with nulls for those that do not match."""
    return pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)


def replaced(cells: pa.Array, replacements: dict[str, str]) -> pa.Array:
    for pattern, replacement in replacements.items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def parse_numbers(column: pa.Array, name: str, habits: Habits) -> tuple[pa.Array, pa.Array | None]:
    """Numbers, and where the text is no number (None if nowhere). A typed column keeps its type."""
    column = flat(column)
    if (
        pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
        or pa.types.is_boolean(column.type)
    ):
        return column, None
    cells = blank_to_null(column.cast(pa.string()))
    numbers = try_cast(cells, pa.float64())
    if numbers is not None and not (habits.may_group_with_points and _points_are_in_doubt(cells)):
        return numbers, None
    coded = cells.dictionary_encode()
    distinct = tidy(coded.dictionary)
    bare = bare_numbers(distinct)
    if first_match(bare, EITHER_MARK):
        parsed = _read_with(bare, habits.mark_of(bare, name))
    else:
        parsed = _read_with(bare, ".")
        if parsed.null_count > bare.null_count:
            parsed = pc.coalesce(parsed, _read_with(bare, ","))
    bad = pc.and_(distinct.is_valid(), parsed.is_null())
    return parsed.take(coded.indices), bad.take(coded.indices).fill_null(False)


def bare_numbers(cells: pa.Array) -> pa.Array:
    """Without accountants' negatives and words for 1 and 0, and without a currency sign if the column has only one."""
    signs = [sign for sign in "$€£¥₹" if sign.encode() in text_bytes(cells)]
    if len(signs) == 1:
        cells = pc.ascii_trim_whitespace(
            pc.replace_substring(cells, signs[0], "", max_replacements=1)
        )
    return replaced(
        cells,
        {r"^\((\d.*)\)$|^(\d.*)-$": r"-\1\2", "(?i)^(true|yes)$": "1", "(?i)^(false|no)$": "0"},
    )


def _points_are_in_doubt(cells: pa.Array) -> bool:
    """Whether 1.234 may be over a thousand. The first rows mostly rule that out, with a number such as 12.5."""
    if b"." not in text_bytes(cells) or first_match(cells[:256], r"\.(\d\d?|\d{4,})$|^-?0\."):
        return False
    return first_match(cells, EITHER_MARK) is not None


def _read_with(cells: pa.Array, mark: str) -> pa.Array:
    digits = pc.replace_substring_regex(matching(cells, NUMBER_WITH[mark]), rf"[^\d{mark}eE+-]", "")
    return matching(pc.replace_substring(digits, mark, "."), PLAIN_NUMBER).cast(pa.float64())
