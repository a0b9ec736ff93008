"""Users' tables as data frames."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from tripchoice.errors import InputError
from tripchoice.tables.files import find_files
from tripchoice.tables.formats import open_source
from tripchoice.tables.habits import FileHabits
from tripchoice.tables.header import locate
from tripchoice.tables.inference import Kind, convert, kind_of, widest
from tripchoice.tables.source import Batch

if TYPE_CHECKING:
    import pandas as pd


class BadRow(NamedTuple):
    path: Path
    row: int
    reason: str
    column: str | None = None
    """The column whose value could not be parsed. None if the row could not be split."""


Listener = Callable[[BadRow], object] | None


GIVEN = "\x1f"


def cells_as_given(frame: "pd.DataFrame") -> pa.Table:
    """The file's own cells for the rows of a frame that was read `as_given`, under the header as it is spelt."""
    names = [name for name in frame if name.startswith(GIVEN)]
    return pa.table([pa.array(frame[name]) for name in names], [name.split(GIVEN)[2] for name in names])


def table_columns(path: str | Path, wanted: Collection[str] = (), *, encoding: str | None = None) -> list[str]:
    """The names of the first file's columns. Those that match a `wanted` name are spelled like it."""
    return list(_File(find_files(path)[0], None, wanted, (), encoding).names)


def read_table(
    path: str | Path,
    columns: Sequence[str] | None = None,
    *,
    optional: Collection[str] = (),
    text: Collection[str] = (),
    numbers: Collection[str] = (),
    times: Collection[str] = (),
    on_bad_row: Listener = None,
    on_bad_value: Listener = None,
    row_numbers: str | None = None,
    file_names: str | None = None,
    as_given: bool = False,
    encoding: str | None = None,
) -> "pd.DataFrame":
    """Read a file, a folder or a glob.

    `columns` must be there and `optional` ones are read if they are; with no `columns`, all are read. Names match
    whatever their case and padding. `text` stays text, `numbers` and `times` (UTC, without a zone) are parsed, and
    the rest is inferred. A row with too few or too many fields, or with a value that cannot be parsed, is an error,
    unless `on_bad_row` is given: then the row is passed to it and left out. With `on_bad_value`, a bad value is
    passed there instead, and its row stays with that value missing. `row_numbers` names a column to add, which counts
    rows from 0 across the files, with the bad ones and without the empty ones.
    """
    request = _Request(
        path,
        columns,
        optional,
        text,
        numbers,
        times,
        on_bad_row,
        on_bad_value,
        row_numbers,
        file_names,
        as_given,
        encoding,
    )
    batches = [(file, batch) for file in request.files for batch in file.batches(file.names)]
    kinds = request.settle(batches)
    frame = _to_frame(request.join([request.typed(file, batch, kinds) for file, batch in batches]), numbers)
    for name in numbers if not all(file.source.typed for file in request.files) else ():
        if name in frame and frame[name].dtype == float and (frame[name].abs() < 2**53).all():
            whole = frame[name].astype(np.int64)
            frame[name] = whole if (whole == frame[name]).all() else frame[name]
    return frame


def iter_table(
    path: str | Path,
    columns: Sequence[str] | None = None,
    *,
    optional: Collection[str] = (),
    text: Collection[str] = (),
    numbers: Collection[str] = (),
    times: Collection[str] = (),
    on_bad_row: Listener = None,
    on_bad_value: Listener = None,
    row_numbers: str | None = None,
    file_names: str | None = None,
    as_given: bool = False,
    encoding: str | None = None,
    batch_rows: int = 500_000,
) -> Iterator["pd.DataFrame"]:
    """`read_table` in bounded memory: frames of `batch_rows` rows, then the rest. There is at least one frame.

    A column has one type throughout, so `numbers` of a text file are floats, and columns whose type is left to
    inference cost a first pass over a text file.
    """
    request = _Request(
        path,
        columns,
        optional,
        text,
        numbers,
        times,
        on_bad_row,
        on_bad_value,
        row_numbers,
        file_names,
        as_given,
        encoding,
    )
    loose = [(file, [name for name in file.names if name not in request.asked]) for file in request.files]
    kinds = request.settle(
        (file, batch) for file, names in loose if names and not file.source.typed for batch in file.batches(names)
    )
    held: list[pa.Table] = []
    started = False
    for file in request.files:
        for batch in file.batches(file.names):
            held.append(request.typed(file, batch, kinds))
            while sum(map(len, held)) >= batch_rows:
                table = request.join(held)
                held, started = [table[batch_rows:]], True
                yield _to_frame(table[:batch_rows], numbers)
    if sum(map(len, held)) or not started:
        yield _to_frame(request.join(held), numbers)


class _File:
    def __init__(
        self,
        path: Path,
        read: Sequence[str] | None,
        wanted: Collection[str],
        required: Collection[str],
        encoding: str | None,
    ):
        self.source = open_source(path, wanted, encoding)
        found = locate(path, self.source.header, wanted, required)
        asked = {own: name for name, own in found.items()}
        self.names = {asked.get(own, own): own for own in self.source.header if own}
        """The file's own name of each column to read."""
        if read is not None:
            self.names = {name: found[name] for name in read if name in found}
        self.habits = FileHabits(self.source)

    def batches(self, names: Iterable[str]) -> Iterator[Batch]:
        return self.source.batches(list(dict.fromkeys(self.names[name] for name in names)))


@dataclass
class _Request:
    path: str | Path
    columns: Sequence[str] | None
    optional: Collection[str]
    text: Collection[str]
    numbers: Collection[str]
    times: Collection[str]
    on_bad_row: Listener
    on_bad_value: Listener
    row_numbers: str | None
    file_names: str | None
    as_given: bool
    encoding: str | None
    rows_seen: int = 0

    def __post_init__(self) -> None:
        groups = ((Kind.NUMBER, self.numbers), (Kind.TIME, self.times), (Kind.TEXT, self.text))
        self.asked = {name: kind for kind, names in groups for name in names}
        read = None if self.columns is None else [*self.columns, *self.optional]
        wanted = dict.fromkeys([*self.optional, *self.asked] if read is None else read)
        required = [name for name in self.columns or () if name not in self.optional]
        self.files = [_File(path, read, wanted, required, self.encoding) for path in find_files(self.path)]
        for file in self.files:
            if self.as_given:
                for own, spelt in zip(file.source.header, file.source.spelt, strict=True):
                    if own:
                        file.names[f"{GIVEN}{own}{GIVEN}{spelt}"] = own
            file.habits.times = [own for name, own in file.names.items() if name in self.times]
            file.habits.numbers = [own for name, own in file.names.items() if name not in (*self.text, *self.times)]

    def settle(self, batches: Iterable[tuple[_File, Batch]]) -> dict[str, Kind]:
        """The narrowest kind that fits all the values of each column."""
        kinds: dict[str, Kind] = {}
        for file, batch in batches:
            for name, own in () if file.source.typed else file.names.items():
                if (
                    name not in self.asked
                    and not name.startswith(GIVEN)
                    and own in batch.table.column_names
                    and kinds.get(name) is not Kind.TEXT
                ):
                    kinds[name] = widest(kinds.get(name, Kind.EMPTY), kind_of(batch.table[own], own, file.habits))
        return kinds | self.asked

    def typed(self, file: _File, batch: Batch, kinds: dict[str, Kind]) -> pa.Table:
        path, above = file.source.path, file.source.rows_above
        faults, arrays = {row: BadRow(path, row + above, reason) for row, reason in batch.broken}, {}
        if not file.source.typed and batch.ends_with_totals():
            faults[int(batch.rows[-1])] = BadRow(path, int(batch.rows[-1]) + above, "this is a row of totals")
        for name, own in file.names.items():
            arrays[name] = cells = batch.table[own]
            if not name.startswith(GIVEN) and (name in self.asked or not file.source.typed):
                arrays[name], bad = convert(cells, kinds[name], own, file.habits)
                places = np.flatnonzero(bad).tolist() if bad is not None else []
                for place in places[: None if self.on_bad_row or self.on_bad_value else 1]:
                    row, shown = int(batch.rows[place]), str(cells[place].as_py())[:40]
                    fault = BadRow(path, row + above, f"{shown!r} in column '{own}' is not {kinds[name].value}", name)
                    if self.on_bad_value:
                        self.on_bad_value(fault)
                    else:
                        faults.setdefault(row, fault)
        for _, fault in sorted(faults.items()):
            if not self.on_bad_row:
                raise InputError(f"{path}, row {fault.row}: {fault.reason}. Correct or remove that row.")
            self.on_bad_row(fault)
        if self.row_numbers:
            skipped = np.searchsorted([row for row, _ in batch.broken], batch.rows)
            arrays[self.row_numbers] = self.rows_seen + np.arange(len(batch.rows)) + skipped
            self.rows_seen += len(batch.rows) + len(batch.broken)
        if self.file_names:
            arrays[self.file_names] = pa.repeat(str(path), len(batch.rows)).dictionary_encode()
        table = pa.table(arrays)
        return table.filter(~np.isin(batch.rows, list(faults))) if faults else table

    def join(self, tables: list[pa.Table]) -> pa.Table:
        try:
            return pa.concat_tables(
                [table for table in tables if len(table)] or tables[:1], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise InputError(f"{self.path}: the files' columns differ in type ({error}). Save them alike.") from None


def _to_frame(table: pa.Table, numbers: Collection[str]) -> "pd.DataFrame":
    import pandas as pd

    frame = table.to_pandas(split_blocks=False, ignore_metadata=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith(GIVEN):
            frame[name] = pd.arrays.ArrowExtensionArray(column)
        elif column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            # As floats, long ids would lose digits.
            exact = pd.BooleanDtype() if pa.types.is_boolean(column.type) else pd.Int64Dtype()
            frame[name] = column.cast(pa.float64(), safe=False) if name in numbers else exact.__from_arrow__(column)
    return frame
