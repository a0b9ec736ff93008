"""Parquet, JSON and workbooks, and the choice among formats."""

import datetime as dt
import io
import json
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tripchoice.errors import InputError
from tripchoice.tables.delimited import HEAD_BYTES, Delimited
from tripchoice.tables.encoding import encoding_of
from tripchoice.tables.files import FORMATS, extension_of, open_bytes, reading
from tripchoice.tables.header import HEADER_ROWS, column_names, find_header, name_key
from tripchoice.tables.source import Batch, Piece, Source, text_batch

BATCH_ROWS = 1 << 17
JSON_BYTES = 1 << 28
WORKBOOK_BYTES = 1 << 27


def open_source(path: Path, wanted: Collection[str] = (), encoding: str | None = None) -> Source:
    """The file's reader. The `wanted` names help to find the header."""
    kinds: dict[str, Any] = {"csv": Delimited, "parquet": Parquet, "json": Json, "jsonl": Json, "workbook": Workbook}
    with reading(path):
        return kinds[FORMATS.get(extension_of(path), "csv")](path, wanted, encoding)


class Parquet(Source):
    typed = True

    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path = path
        self.stored = pq.read_schema(path).names
        self.spelt = self.stored
        self.header = ["" if name.startswith("__index_level_") else name for name in column_names(self.stored)]

    def pieces(self, size: int) -> list[Piece]:
        groups = pq.read_metadata(self.path).num_row_groups
        step = max(1, groups * size // (8 * self.path.stat().st_size))  # Parquet is about 8 times smaller than CSV
        return [(first, min(first + step, groups)) for first in range(0, groups, step)] or [None]

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        stored, end = [self.stored[self.header.index(name)] for name in columns], 0
        with reading(self.path), pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, piece and range(*piece), stored):
                rows = np.arange(end + 1, (end := end + len(batch)) + 1)
                yield Batch(pa.table(batch.select(stored).columns, list(columns)), rows, end)
            if not end:
                yield Batch(
                    pa.table(file.schema_arrow.empty_table().select(stored).columns, list(columns)), np.arange(0), 0
                )


def json_documents(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Each line of JSON Lines with its number, or the one value of a JSON file. A broken line gives None."""
    with reading(path):
        with open_bytes(path) as file:
            head = file.read(HEAD_BYTES)
        encoding = (encoding or encoding_of(head, path)).replace("utf_8", "utf_8_sig")
        is_array = head.decode(encoding, "replace").split(maxsplit=1)[:1] == ["["]
        with io.TextIOWrapper(open_bytes(path), encoding, errors="replace") as text:
            lines: Any = text
            if FORMATS.get(extension_of(path)) == "json" or is_array:
                whole = text.read(JSON_BYTES + 1)
                if len(whole) > JSON_BYTES:
                    raise InputError(f"{path} is over {JSON_BYTES >> 20} MB. Save it as JSON Lines (.jsonl).")
                if (document := _parse_json(whole)) is not None:
                    yield 1, document
                    return
                lines = whole.split("\n")
                if _parse_json(lines[0]) is None:
                    raise InputError(f"{path} is not valid JSON or JSON Lines. Check that the file is whole.")
            yield from ((number, _parse_json(line)) for number, line in enumerate(lines, 1) if line.strip())


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


class Json(Source):
    """JSON Lines, or an array of objects. A row may leave out the keys that it has no value for."""

    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding
        names: dict[str, str] = {}
        unseen = {name_key(name) for name in wanted}
        for number, record in self._records():
            for name in record if isinstance(record, dict) else ():
                names.setdefault(_json_key(name), name.strip())
            if wanted and number > 1000 and unseen <= names.keys():
                break
        if not names:
            raise InputError(f"{path} has no JSON objects. Write one object per row.")
        self.header = list(names.values())
        self.spelt = self.header

    def _records(self) -> Iterator[tuple[int, Any]]:
        for number, document in json_documents(self.path, self.encoding):
            yield from enumerate(document, number) if isinstance(document, list) else [(number, document)]

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        keys, number = [name_key(name) for name in columns], 0
        cells: list[list[str | None]] = []
        rows: list[int] = []
        broken: list[tuple[int, str]] = []
        for number, record in self._records():
            if isinstance(record, dict):
                values = {_json_key(name): value for name, value in record.items()}
                cells.append([cell_text(values.get(key)) for key in keys])
                rows.append(number)
            else:
                broken.append((number, "the row is not a JSON object"))
            if len(rows) + len(broken) >= BATCH_ROWS // 4:
                yield text_batch(columns, cells, rows, number, broken)
                cells, rows, broken = [], [], []
        yield text_batch(columns, cells, rows, number, broken)


_json_key = lru_cache(4096)(name_key)


class Workbook(Source):
    """The sheet that has the wanted columns, or else the first with a table."""

    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        self.path = path
        if path.stat().st_size > WORKBOOK_BYTES:
            raise InputError(f"{path} is over {WORKBOOK_BYTES >> 20} MB. Save it as CSV or Parquet.")
        try:
            with CalamineWorkbook.from_path(path) as book:
                loaded = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
                sheets = [sheet.to_python(skip_empty_area=False) for sheet in loaded]
        except CalamineError as error:
            raise InputError(f"{path} cannot be read as a workbook: {error}. Save it again, or as CSV.") from None
        heads = [[[cell_text(cell) or "" for cell in row] for row in sheet[:HEADER_ROWS]] for sheet in sheets]
        found = [find_header(head, wanted) for head in heads]
        best = max(range(len(sheets)), key=lambda sheet: (found[sheet][1][0], found[sheet][1][1] > 1))
        if not heads[best]:
            raise InputError(f"{path} is empty. Export it again, with a header row.")
        self.rows_above = found[best][0] + 1
        self.spelt = heads[best][found[best][0]]
        self.header = column_names(self.spelt)
        self.cells = sheets[best][self.rows_above :]

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        places = [self.header.index(name) for name in columns]
        cells = [[cell_text(row[place]) for place in places] for row in self.cells]
        yield text_batch(columns, cells, range(1, len(cells) + 1), len(cells))


def cell_text(value: Any) -> str | None:
    """A typed cell as a clean CSV file would spell it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    if isinstance(value, dt.datetime):  # a workbook's fractions of a day miss the second by a little
        return (value + dt.timedelta(milliseconds=500)).isoformat(" ", "seconds")
    return json.dumps(value) if isinstance(value, bool | list | dict) else str(value)
