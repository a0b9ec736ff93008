"""Parquet, JSON and workbooks, and the choice among formats."""

import datetime as dt
import io
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tripchoice.errors import InputError
from tripchoice.tables.delimited import Delimited
from tripchoice.tables.files import (
    FORMATS,
    arrow_file,
    encoding_of,
    extension_of,
    open_bytes,
    partition_values,
    reading,
)
from tripchoice.tables.header import HEADER_ROWS, column_names, find_header, name_key
from tripchoice.tables.source import Batch, Partitioned, Piece, Row, RowSource, Source

BATCH_ROWS = 1 << 17
JSON_BYTES = 1 << 28
WORKBOOK_BYTES = 1 << 27


def open_source(path: Path, wanted: Collection[str] = (), encoding: str | None = None) -> Source:
    """The file's reader, with the columns of its partition. The `wanted` names help to find the header."""
    with reading(path):
        source = _READERS[FORMATS.get(extension_of(path), "csv")](path, wanted, encoding)
        "".join(source.header).encode()  # fails on bytes that were not decoded
        stored = {name_key(name) for name in source.header}
        values = {
            name: value
            for name, value in partition_values(path).items()
            if name_key(name) not in stored
        }
    return Partitioned(source, values) if values else source


class Parquet(Source):
    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path = path
        self.spelt = pq.read_schema(arrow_file(path)).names
        self.header = [
            "" if name.startswith("__index_level_") else name for name in column_names(self.spelt)
        ]
        self.typed = self.header

    def pieces(self, size: int) -> list[Piece]:
        groups = pq.read_metadata(arrow_file(self.path)).num_row_groups
        # Parquet is about 8 times smaller than CSV.
        step = max(1, groups * size // (8 * self.path.stat().st_size))
        return [(first, min(first + step, groups)) for first in range(0, groups, step)] or [None]

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        stored = [self.spelt[self.header.index(name)] for name in columns]
        end = 0
        with reading(self.path), pq.ParquetFile(arrow_file(self.path), pre_buffer=False) as file:
            parts = file.iter_batches(BATCH_ROWS, piece and range(*piece), stored)
            for part in chain([next(parts, file.schema_arrow.empty_table())], parts):
                rows = end + 1 + np.arange(len(part))
                end += len(part)
                yield Batch(pa.table(part.select(stored).columns, list(columns)), rows, end)


def json_documents(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Each line of JSON Lines with its number, or the one value of a JSON file. A broken line gives None.

    Bytes that are not in the encoding raise UnicodeError only where their value is put in a table.
    """
    with (
        reading(path),
        io.TextIOWrapper(open_bytes(path), encoding_of(path, encoding), "surrogateescape") as text,
    ):
        first = text.readline(JSON_BYTES + 1)
        lines: Iterable[str] = chain([first], text)
        if FORMATS.get(extension_of(path)) == "json" or first[:80].split()[:1] == ["["]:
            whole = first + text.read(JSON_BYTES + 1 - len(first))
            if len(whole) > JSON_BYTES:
                raise InputError(
                    f"{path} is over {JSON_BYTES >> 20} MB. Save it as JSON Lines (.jsonl)."
                )
            document = _parse_json(whole)
            if document is not None:
                yield 1, document
                return
            if _parse_json(first) is None:
                raise InputError(
                    f"{path} is not valid JSON or JSON Lines. Check that the file is whole."
                )
            lines = whole.split("\n")
        yield from (
            (number, _parse_json(line)) for number, line in enumerate(lines, 1) if line.strip()
        )


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


class Json(RowSource):
    """JSON Lines, or an array of objects. A row may leave out the keys that it has no value for."""

    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding
        names: dict[str, str] = {}
        unseen = {name_key(name) for name in wanted}
        for number, record in self._records():
            for name in record if isinstance(record, dict) else ():
                names.setdefault(name_key(name), name)
            if wanted and number > 1000 and unseen <= names.keys():
                break
        if not names:
            raise InputError(f"{path} has no JSON objects. Write one object per row.")
        self.spelt = list(names.values())
        self.header = column_names(self.spelt)

    def _records(self) -> Iterator[tuple[int, Any]]:
        for number, document in json_documents(self.path, self.encoding):
            yield from (
                enumerate(document, number) if isinstance(document, list) else [(number, document)]
            )

    def rows(self, columns: Sequence[str]) -> Iterator[Row]:
        keys = [name_key(name) for name in columns]
        opaque = [place for place, name in enumerate(columns) if name in self.opaque]
        for number, record in self._records():
            if not isinstance(record, dict):
                yield number, "the row is not a JSON object"
                continue
            values = {name_key(name): value for name, value in record.items()}
            cells = [cell_text(values.get(key)) for key in keys]
            for place in opaque:
                cells[place] = (cells[place] or "").encode(errors="backslashreplace").decode()
            yield number, cells


class Workbook(RowSource):
    """The sheet that has the wanted columns, or else the first with a table."""

    batch_rows = None  # it is all in memory anyway

    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        self.path = path
        if path.stat().st_size > WORKBOOK_BYTES:
            raise InputError(
                f"{path} is over {WORKBOOK_BYTES >> 20} MB. Save it as CSV or Parquet."
            )
        try:
            with CalamineWorkbook.from_object(arrow_file(path)) as book:
                loaded = [
                    book.get_sheet_by_name(name, load_merged_cells=False)
                    for name in book.sheet_names
                ]
                sheets = [sheet.to_python(skip_empty_area=False) for sheet in loaded]
        except CalamineError as error:
            raise InputError(
                f"{path} cannot be read as a workbook: {error}. Save it again, or as CSV."
            ) from None
        heads = [
            [[cell_text(cell) or "" for cell in row] for row in sheet[:HEADER_ROWS]]
            for sheet in sheets
        ]
        places, scores = zip(*(find_header(head, wanted) for head in heads), strict=True)
        merits = [(names, words > 1) for names, words in scores]
        best = merits.index(max(merits))
        if not heads[best]:
            raise InputError(f"{path} is empty. Export it again, with a header row.")
        self.rows_above = places[best] + 1
        self.spelt = heads[best][places[best]]
        self.header = column_names(self.spelt)
        self.cells = sheets[best][self.rows_above :]

    def rows(self, columns: Sequence[str]) -> Iterator[Row]:
        places = [self.header.index(name) for name in columns]
        for number, row in enumerate(self.cells, 1):
            yield number, [cell_text(row[place]) for place in places]


_READERS: dict[str, Callable[[Path, Collection[str], str | None], Source]] = {
    "csv": Delimited,
    "parquet": Parquet,
    "json": Json,
    "jsonl": Json,
    "workbook": Workbook,
}


def cell_text(value: Any) -> str | None:
    """A typed cell as a clean CSV file would spell it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    # A workbook's fractions of a day miss the second by a little.
    if isinstance(value, dt.datetime):
        return (value + dt.timedelta(milliseconds=500)).isoformat(" ", "seconds")
    return json.dumps(value) if isinstance(value, bool | list | dict) else str(value)
