"""CSV and its kin. The dialect is settled from the first rows, and Arrow does the parsing."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tripchoice.errors import InputError
from tripchoice.tables.files import codec_of, encoding_of, open_bytes, reading
from tripchoice.tables.header import HEADER_ROWS, column_names, find_header
from tripchoice.tables.source import Batch, Piece, Source
from tripchoice.tables.values import first_match

SEPARATORS = ",;\t^|"
UTF_8 = ("utf-8", "utf-8-sig")
BLOCK_BYTES = 12 << 20
CELL_BYTES = 1 << 17
"""How far a quoted cell may run on after a line break."""
UNCLOSED = "\0unclosed"

# In these patterns SEPARATOR stands for the file's separator.
_REST_OF_CELL = (
    rf'(?:[^"]{{0,{CELL_BYTES}}}+"")*+[^"]{{0,{CELL_BYTES}}}+"(?= *(?:[SEPARATOR\r\n]|\Z))'
)
_ROW_END = rf"[\r\n](?=[^\n])(?!{_REST_OF_CELL})"
_QUOTED_CELL = rf'"(?:[^"\r\n]++|"")*+(?:"|{_REST_OF_CELL})'
_UP_TO_UNCLOSED = rf'((?:[^"]++|(?<=[^SEPARATOR\r\n])"|{_QUOTED_CELL})*+)("[^\r\n]*)?'


class Delimited(Source):
    """A quoted cell spans lines only if its closing quote ends the cell.

    That one rule tells a quote that opens by mistake, and tells where a row starts in the middle of a file.
    """

    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding_of(path, encoding)
        with self._open() as file:
            lines = file.read(CELL_BYTES).splitlines(keepends=True)[: 4 * HEADER_ROWS]
        self.separator: str = max(
            SEPARATORS, key=lambda separator: _fit(_split(lines, separator)[0], wanted)
        )
        rows, ends = _split(lines, self.separator)
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{path} is empty. Export it again, with a header row.")
        place, _ = find_header(rows, wanted)
        self.rows_above = place + 1
        self.start = sum(map(len, lines[: ends[place]]))
        self.line_end = lines[0][-1:]
        self.spelt = _fitted_header(rows[place], rows[place + 1 :])
        self.header = column_names(self.spelt)

    def pieces(self, size: int) -> list[Piece]:
        if codec_of(self.path) or self.encoding not in UTF_8:
            return [None]
        return list(self._cut(self.start, self.path.stat().st_size, size))

    def _cut(self, start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
        """A range of whole rows as ranges of about `size` bytes."""
        cuts = {start}
        with self.path.open("rb") as file:
            for near in range(start + size, stop - size // 4, size):
                file.seek(near)
                row = self._first_row_start(file.read(2 * CELL_BYTES))
                if row and near + row < stop:
                    cuts.add(near + row)
        return pairwise([*sorted(cuts), stop])

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        end = 0
        with reading(self.path):
            for block in self._blocks_of(piece) if piece else self._blocks():
                table, odd = self._parse(block, columns)
                if b'"' in block and self._has_open_line(block, len(table) + len(odd)):
                    table, odd = self._parse(self._mark_unclosed_quotes(block), columns)
                rows = np.delete(
                    end + 1 + np.arange(len(table) + len(odd)), [row - 1 for row in odd]
                )
                broken = [(end + row, fault) for row, fault in odd.items() if fault]
                end += len(table) + len(odd)
                yield Batch(table, rows, end, broken).without_empty_rows()

    def _open(self) -> IO[bytes]:
        stream = pa.input_stream(open_bytes(self.path), compression=None)
        return (
            stream
            if self.encoding in UTF_8
            else pa.transcoding_input_stream(stream, self.encoding, "utf-8")
        )

    def _blocks_of(self, piece: tuple[int, int]) -> Iterator[bytes]:
        """A plain file can be cut before it is read, which spares a copy of all of it."""
        with self.path.open("rb") as file:
            file.seek(piece[0])
            for start, stop in self._cut(*piece, BLOCK_BYTES):
                self._refuse_long(stop - start)
                yield file.read(stop - start)

    def _refuse_long(self, stretch: int) -> None:
        if stretch > 4 * BLOCK_BYTES + 2 * CELL_BYTES:
            raise InputError(
                f"{self.path} has a very long stretch with no whole row. Check its quotes."
            )

    def _blocks(self) -> Iterator[bytes]:
        """Whole rows in UTF-8. Arrow's own blocks would not do: one unclosed quote stops its reader."""
        with self._open() as file:
            file.read(self.start)
            parts: list[bytes | memoryview] = []
            for ahead in iter(partial(file.read, BLOCK_BYTES), b""):
                cut = self._first_row_start(ahead[: 2 * CELL_BYTES]) if parts else 0
                if cut:
                    yield b"".join([*parts, memoryview(ahead)[:cut]])
                    parts = []
                self._refuse_long(sum(map(len, parts)))
                parts.append(memoryview(ahead)[cut:] if cut else ahead)
            yield b"".join(parts)

    def _pattern(self, pattern: str) -> re.Pattern[bytes]:
        return re.compile(pattern.replace("SEPARATOR", re.escape(self.separator)).encode())

    def _first_row_start(self, text: bytes) -> int:
        """The place after the first line break that cannot lie inside a quoted cell, or 0."""
        found = self._pattern(_ROW_END).search(text)
        return found.end() if found and found.end() < CELL_BYTES else 0

    def _has_open_line(self, block: bytes, rows: int) -> bool:
        """Whether some line of the block ends inside quotes."""
        last_line = block[block.rfind(self.line_end, 0, -1) + 1 :]
        return block.count(self.line_end, 0, -1) >= rows or last_line.count(b'"') % 2 == 1

    def _mark_unclosed_quotes(self, block: bytes) -> bytes:
        """A quote that opens by mistake would swallow the rows below it. Its own row is made too wide instead."""
        mark = (self.separator * len(self.header) + UNCLOSED).encode()
        return self._pattern(_UP_TO_UNCLOSED).sub(
            lambda found: found[1] + mark if found[2] else found[1], block
        )

    def _parse(self, block: bytes, columns: Sequence[str]) -> tuple[pa.Table, dict[int, str]]:
        """The rows that have the header's width, and what is wrong with each other one ("" if it is only blank)."""
        odd = {}

        def note(row: arrow_csv.InvalidRow) -> str:
            odd[row.number] = _fault_of(row, self.separator)
            return "skip"

        if not block:
            return pa.table({name: pa.array([], pa.string()) for name in columns}), {}
        text = block if block.isascii() else block.decode(errors="backslashreplace").encode()
        names = [str(place) for place in range(len(self.header))]
        wanted = [str(self.header.index(name)) for name in columns]
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=b'"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
            ),
        )
        # Bytes in another encoding do no harm in a column that is not read, such as the passenger's name.
        read = [
            column
            for name, column in zip(columns, table.columns, strict=True)
            if name not in self.opaque
        ]
        if text != block and any(first_match(column, r"\\x[89a-f]") for column in read):
            raise UnicodeError
        return table.rename_columns(list(columns)), odd


def _fault_of(row: arrow_csv.InvalidRow, separator: str) -> str:
    """Why a row has not the header's width, or "" if it is only blank."""
    if not row.text.strip(f' \t"\x1a{separator}'):
        return ""
    if row.text.endswith(UNCLOSED):
        return "the row has a quote that is not closed"
    return f"the row has {row.actual_columns} fields where the header has {row.expected_columns}"


def _split(lines: Sequence[bytes], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines up to the end of each."""
    text = [line.decode("utf-8-sig", "surrogateescape") for line in lines]
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    found = [(row, reader.line_num) for row in islice(reader, 2 * HEADER_ROWS)]
    return [row for row, _ in found], [end for _, end in found]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _fit(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, bool, int]:
    """How well a separator explains the file: wanted names found, rows as wide as the header, and its words."""
    place, (names, words) = find_header(rows, wanted)
    below = [row for row in rows[place + 1 :] if row]
    width = len(rows[place]) if rows else 0
    even = width > 1 and (not below or abs(_usual_width(below) - width) <= 1)
    return names, even, words


def _fitted_header(header: list[str], below: Sequence[Sequence[str]]) -> list[str]:
    """The header at the width of its rows, which may end with a separator, or start with R's row names."""
    below = [row for row in below if any(row)][:HEADER_ROWS]
    if _usual_width(below) == len(header) + 1:
        trailing = sum(not row[-1].strip() for row in below) > 0.9 * len(below)
        return [*header, ""] if trailing else ["", *header]
    return (
        header[:-1] if _usual_width(below) == len(header) - 1 and not header[-1].strip() else header
    )
