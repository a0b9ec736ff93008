"""CSV and its kin. The dialect is settled from the first rows, and Arrow does the parsing."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tripchoice.errors import InputError
from tripchoice.tables.encoding import encoding_of, utf8_chunks
from tripchoice.tables.files import codec_of, open_bytes, reading
from tripchoice.tables.header import HEADER_ROWS, column_names, find_header
from tripchoice.tables.source import Batch, Piece, Source

SEPARATORS = ",;\t^|"
HEAD_BYTES = 1 << 17
BLOCK_BYTES = 8 << 20
STRAY = "\0"
"""Stands in for a row with a stray quote."""


class Delimited(Source):
    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path = path
        with open_bytes(path) as file:
            head = file.read(HEAD_BYTES)
        self.encoding = encoding or encoding_of(head, path)
        lines = next(utf8_chunks(io.BytesIO(head), self.encoding, HEAD_BYTES), b"").splitlines(keepends=True)
        lines = lines[: 4 * HEADER_ROWS]
        text = [line.decode(errors="replace") for line in lines]
        self.separator = max(SEPARATORS, key=lambda separator: _fit(_split(text, separator)[0], wanted))
        rows, ends = _split(text, self.separator)
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{path} is empty. Export it again, with a header row.")
        place, _ = find_header(rows, wanted)
        self.rows_above = place + 1
        self.start = sum(map(len, lines[: ends[place]]))
        self.header = column_names(rows[place])
        self.spelt = rows[place]
        below = [row for row in rows[place + 1 :] if any(row)][:HEADER_ROWS]
        if _usual_width(below) == len(self.header) + 1:  # a separator after each row, or R's row names before it
            trailing = sum(not row[-1].strip() for row in below) > 0.9 * len(below)
            self.header.insert(len(self.header) if trailing else 0, "")
            self.spelt.insert(len(self.spelt) if trailing else 0, "")
        elif _usual_width(below) == len(self.header) - 1 and not self.header[-1]:
            self.header.pop()
            self.spelt.pop()

    def pieces(self, size: int) -> list[Piece]:
        if codec_of(self.path) or self.encoding != "utf_8":
            return [None]
        length, cuts = self.path.stat().st_size, [self.start]
        with self.path.open("rb") as file:
            for near in range(self.start + size, length - size // 4, size):
                file.seek(near)
                if (start := self._first_row_start(file.read(HEAD_BYTES))) and near + start > cuts[-1]:
                    cuts.append(near + start)
        return list(pairwise([*cuts, length]))

    def _first_row_start(self, text: bytes) -> int:
        """Where a whole row starts in bytes from the middle of the file, or 0. A quoted field must not be cut."""
        lines = text.splitlines(keepends=True)[:-1]
        for start, line in zip(accumulate(map(len, lines)), lines[1:], strict=False):
            rows, _ = _split([line.decode(errors="replace")], self.separator)
            if line.count(b'"') % 2 == 0 and _usual_width(rows) == len(self.header):
                return start
        return 0 if b'"' in text or not lines else len(lines[0])

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        end = 0
        with reading(self.path):
            for block in self._blocks(piece):
                table, odd = self._parse(block, columns)
                if b'"' in block and block.count(b"\n") > len(table) + len(odd):
                    table, odd = self._parse(self._without_stray_quotes(block), columns)
                rows = np.delete(np.arange(end + 1, end + 1 + len(table) + len(odd)), [row - 1 for row in odd])
                broken = [(end + row, fault) for row, fault in odd.items() if fault]
                end += len(table) + len(odd)
                yield Batch(table, rows, end, broken).without_empty_rows()

    def _blocks(self, piece: Piece) -> Iterator[bytes]:
        """Whole rows in UTF-8. The last block may be empty."""
        with pa.OSFile(str(self.path)) if piece else open_bytes(self.path) as file:
            stream = file.get_stream(piece[0], piece[1] - piece[0]) if piece else file  # type: ignore[union-attr]
            held, skip = b"", 0 if piece else self.start
            for chunk in utf8_chunks(stream, self.encoding, BLOCK_BYTES):
                if held and (cut := self._first_row_start(chunk[:HEAD_BYTES])):
                    yield held + memoryview(chunk)[:cut]
                    held, skip = b"", cut
                if len(held) > 4 * BLOCK_BYTES:
                    raise InputError(f"{self.path} has a very long stretch with no whole row. Check its separator.")
                held, skip = held + chunk[skip:], 0
            yield held

    def _parse(self, block: bytes, columns: Sequence[str]) -> tuple[pa.Table, dict[int, str]]:
        """The rows that have the header's width, and what is wrong with each other one ("" if it is only blank)."""
        odd = {}

        def note(row: arrow_csv.InvalidRow) -> str:
            blank = not row.text.strip(f' \t"\x1a{self.separator}')
            fault = f"the row has {row.actual_columns} fields where the header has {row.expected_columns}"
            odd[row.number] = "" if blank else "the row has a quote that is not closed" if row.text == STRAY else fault
            return "skip"

        if not block:
            return pa.table({name: pa.array([], pa.string()) for name in columns}), {}
        names = [str(place) for place in range(len(self.header))]
        wanted = [str(self.header.index(name)) for name in columns]
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False, invalid_row_handler=note),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )
        return table.rename_columns(list(columns)), odd

    def _without_stray_quotes(self, block: bytes) -> bytes:
        """A quote that opens by mistake would swallow the rows below it. Its own row is given up instead."""
        lines, separator, gaps = block.split(b"\n"), self.separator.encode(), len(self.header) - 1
        for place, (line, below) in enumerate(pairwise(lines)):
            if line.count(b'"') % 2 and line.count(separator) >= gaps > 2 and below.count(separator) >= gaps:
                lines[place] = STRAY.encode()
        return b"\n".join(lines)


def _split(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines up to the end of each."""
    reader = csv.reader(
        io.StringIO("".join(lines).removeprefix("\ufeff"), newline=""), delimiter=separator, skipinitialspace=True
    )
    try:
        found = [(row, reader.line_num) for row in islice(reader, 2 * HEADER_ROWS)]
    except csv.Error:
        found = []
    return [row for row, _ in found], [end for _, end in found]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _fit(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, bool, int]:
    """How well a separator explains the file: wanted names found, rows as wide as the header, and its words."""
    place, (names, words) = find_header(rows, wanted)
    below = [row for row in rows[place + 1 :] if row]
    even = bool(rows) and len(rows[place]) > 1 and (not below or abs(_usual_width(below) - len(rows[place])) <= 1)
    return names, even, words
