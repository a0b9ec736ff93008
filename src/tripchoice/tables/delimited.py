"""CSV and its kin. The dialect is settled from the first rows, and Arrow does the parsing."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tripchoice.errors import InputError
from tripchoice.tables.encoding import as_text, encoding_of, open_utf8
from tripchoice.tables.files import codec_of, open_bytes, reading
from tripchoice.tables.header import HEADER_ROWS, column_names, find_header
from tripchoice.tables.source import BATCH_ROWS, Batch, Piece, Source

SEPARATORS = ",;\t^|"
HEAD_BYTES = 1 << 17
BLOCK_BYTES = 1 << 20  # the longest row. Small blocks stay in the cache, and Arrow reads 32 of them ahead.


class Delimited(Source):
    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self.path = path
        with open_bytes(path) as file:
            head = file.read(HEAD_BYTES)
        self.encoding = encoding_of(head, path)
        with open_utf8(path, self.encoding) as file:
            lines = file.read(HEAD_BYTES).splitlines(keepends=True)[: 4 * HEADER_ROWS]
        text = [line.decode(errors="replace") for line in lines]
        self.separator = max(SEPARATORS, key=lambda separator: _fit(_split(text, separator)[0], wanted))
        rows, ends = _split(text, self.separator)
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{path} is empty. Export it again, with a header row.")
        place, _ = find_header(rows, wanted)
        self.rows_above = place + 1
        self.start = sum(map(len, lines[: ends[place]]))
        self.header = column_names(rows[place])
        below = [row for row in rows[place + 1 :] if any(row)][:HEADER_ROWS]
        if _usual_width(below) == len(self.header) + 1:  # a separator after each row, or R's row names before it
            trailing = sum(not row[-1].strip() for row in below) > 0.9 * len(below)
            self.header.insert(len(self.header) if trailing else 0, "")
        elif _usual_width(below) == len(self.header) - 1 and not self.header[-1]:
            self.header.pop()

    def pieces(self, size: int) -> list[Piece]:
        if codec_of(self.path) or self.encoding != "utf_8":
            return [None]
        length, cuts = self.path.stat().st_size, [self.start]
        with self.path.open("rb") as file:
            for near in range(self.start + size, length - size // 4, size):
                file.seek(near)
                lines = file.read(HEAD_BYTES).split(b"\n")[:-1][:HEADER_ROWS]
                whole = next((place for place in range(1, len(lines)) if self._is_whole_row(lines[place])), None)
                if whole and (cut := near + sum(map(len, lines[:whole])) + whole) > cuts[-1]:
                    cuts.append(cut)
        return list(pairwise([*cuts, length]))

    def _is_whole_row(self, line: bytes) -> bool:
        """False for a line that starts inside a quoted field, where the file must not be cut."""
        rows, _ = _split([line.decode(errors="replace")], self.separator)
        return line.count(b'"') % 2 == 0 and _usual_width(rows) == len(self.header)

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        odd: list[tuple[int, str]] = []

        def note(row: arrow_csv.InvalidRow) -> str:
            blank = not row.text.strip(f' \t"\x1a{self.separator}')
            fault = f"the row has {row.actual_columns} fields where the header has {row.expected_columns}"
            odd.append((row.number, "" if blank else fault))
            return "skip"

        end = 0
        for table in self._tables(columns, piece, note):
            # Arrow parses ahead, so `odd` may already hold rows of later batches.
            skipped = np.array([number for number, _ in odd[:]], dtype=np.int64)
            rows = np.arange(end + 1, end + 1 + len(table) + len(skipped))
            rows = np.delete(rows, skipped[skipped <= rows[-1]] - end - 1)[: len(table)] if len(rows) else rows
            passed = int(np.searchsorted(skipped, rows[-1])) if len(rows) else 0
            end = int(rows[-1]) if len(rows) else end
            yield Batch(table, rows, end, [row for row in odd[:passed] if row[1]]).without_empty_rows()
            del odd[:passed]
        nothing = pa.table({name: pa.array([], pa.string()) for name in columns})
        yield Batch(nothing, np.empty(0, np.int64), end + len(odd), [row for row in odd if row[1]])

    def _tables(self, columns: Sequence[str], piece: Piece, on_odd_row: object) -> Iterator[pa.Table]:
        places = [str(self.header.index(name)) for name in columns]
        names = [str(place) for place in range(len(self.header))]
        with reading(self.path), open_utf8(self.path, self.encoding) as file:
            if piece:
                stream = pa.OSFile(str(self.path)).get_stream(piece[0], piece[1] - piece[0])
            else:
                file.read(self.start)
                stream = file
            try:
                reader = arrow_csv.open_csv(
                    stream,
                    arrow_csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=False),
                    arrow_csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_odd_row,
                    ),
                    arrow_csv.ConvertOptions(include_columns=places, column_types=dict.fromkeys(places, pa.binary())),
                )
            except pa.ArrowInvalid as error:
                if "Empty CSV file" not in str(error):
                    raise
                return
            held: list[pa.RecordBatch] = []
            for batch in chain(reader, [None]):
                held += [] if batch is None else [batch]
                if held and (batch is None or sum(map(len, held)) >= BATCH_ROWS or len(held) >= 32):
                    yield pa.table([as_text(cells) for cells in pa.concat_batches(held).columns], list(columns))
                    held = []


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
