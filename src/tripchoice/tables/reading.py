"""Users' tables as data frames."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from tripchoice import scratch
from tripchoice.errors import InputError
from tripchoice.remote import as_path
from tripchoice.tables.batches import in_batches
from tripchoice.tables.files import find_files, partition_values
from tripchoice.tables.formats import open_source
from tripchoice.tables.habits import FileHabits
from tripchoice.tables.header import locate, name_key
from tripchoice.tables.inference import Kind, convert, kind_of, widest
from tripchoice.tables.large import frame_on_disk, tables_on_disk
from tripchoice.tables.source import Batch
from tripchoice.tables.totals import TOTALS, ends_with_sums, labelled_totals

if TYPE_CHECKING:
    import pandas as pd

GIVEN = "\x1f"
"""Starts the label of a column of cells as given, and stands before its spelling."""


class BadRow(NamedTuple):
    """A row that cannot be read, by the number that an editor shows for it."""

    path: Path
    row: int
    reason: str
    column: str | None = None
    """The column whose value could not be parsed. None if the row could not be split, or holds totals."""


Listener = Callable[[BadRow], object] | None


def table_columns(
    path: str | Path, wanted: Collection[str] = (), *, encoding: str | None = None
) -> list[str]:
    """Read only a table's header.

    Args:
        path: A file, a folder or a glob.
        wanted: Names that help to find the header. A column that matches one is spelled like it.
        encoding: That of text files that are not in Unicode.

    Returns:
        The names of the first file's columns.

    Raises:
        InputError: The file cannot be read.
    """
    return list(
        _File(find_files(path)[0], _Request(path, optional=wanted, encoding=encoding)).names
    )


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
    encoding: str | None = None,
    spill: bool = False,
) -> "pd.DataFrame":
    """Read a table. Column names match whatever their case and padding.

    Args:
        path: A file, a folder or a glob.
        columns: The columns that must be there. By default all are read.
        optional: Columns that are read if they are there.
        text: Columns that stay text. A column given no type has it inferred.
        numbers: Columns to parse as numbers.
        times: Columns to parse as times, which come in UTC without a zone.
        on_bad_row: Is given each row that has too few or too many fields, totals, or a value that cannot be parsed.
            The row is then left out, and is no error.
        on_bad_value: Is given each value that cannot be parsed. Its row stays, with that value missing.
        row_numbers: The name of a column to add, which counts rows from 0 across the files, with the bad ones and
            without the empty ones.
        file_names: The name of a column to add, with the path of each row's file.
        encoding: That of text files that are not in Unicode, such as `cp1252`.
        spill: Whether a table of millions of rows may stay in temporary files. Its columns are then read-only, and
            those of `text` are categorical.

    Returns:
        The rows of all the files, in the order of their names.

    Raises:
        InputError: A file cannot be read, lacks a column, has a bad row, or has an ambiguous date or number.
    """
    request = _Request(
        path, columns, optional, text, numbers, times,
        on_bad_row, on_bad_value, row_numbers, file_names, encoding,
    )  # fmt: skip
    files = request.open()
    batches = _all_batches(files, spill)
    if batches is None:
        tables = tables_on_disk(request.tables(4 * scratch.ROWS_AT_ONCE), coded=text)
        return frame_on_disk(tables, partial(request.whole_frame, files))
    kinds = request.settle(batches)
    return request.whole_frame(files, [request.typed(*pair, kinds) for pair in batches])


def _all_batches(files: list["_File"], spill: bool) -> list[tuple["_File", Batch]] | None:
    """None as soon as it is clear that the table belongs on disk."""
    batches = []
    rows = 0
    for file in files:
        for batch in file.batches():
            batches.append((file, batch))
            rows += len(batch.rows)
            if spill and scratch.is_large(rows):
                return None
    return batches


def iter_table(
    path: str | Path,
    columns: Sequence[str] | None = None,
    *,
    batch_rows: int = 500_000,
    **options: Any,
) -> Iterator["pd.DataFrame"]:
    """Read a table in bounded memory.

    A column has one type throughout, so `numbers` of a text file are floats, and columns whose type is left to
    inference cost a first pass over a text file.

    Args:
        path: A file, a folder or a glob.
        columns: The columns that must be there. By default all are read.
        batch_rows: How many rows a frame has.
        options: The other arguments of `read_table`.

    Yields:
        Frames of `batch_rows` rows, then the rest. There is at least one frame.

    Raises:
        InputError: As `read_table` does.
    """
    request = _Request(path, columns, **options)
    yield from map(request.to_frame, request.tables(batch_rows))


def iter_as_given(
    path: str | Path, columns: Sequence[str], *, batch_rows: int, **options: Any
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Read a table in bounded memory, and keep its cells as the file has them.

    Args:
        path: A file, a folder or a glob.
        columns: The columns to parse.
        batch_rows: How many rows a batch has.
        options: The other arguments of `read_table`.

    Yields:
        Two Arrow tables for each batch: the parsed columns, and all the cells under the file's header.

    Raises:
        InputError: As `read_table` does.
    """
    request = _Request(path, columns, as_given=True, **options)
    for table in request.tables(batch_rows):
        labels = list(request.labels.values())
        given = table.select(labels).rename_columns([label.split(GIVEN)[2] for label in labels])
        yield table.drop_columns(labels), given


class _File:
    def __init__(self, path: Path, request: "_Request") -> None:
        wanted = [
            *(request.asked if request.columns is None else request.columns),
            *request.optional,
        ]
        required = [name for name in request.columns or () if name not in request.optional]
        self.source = open_source(path, wanted, request.encoding)
        found = locate(path, self.source.header, wanted, required)
        # A folder such as seed=1 in the path that the user gave may be no partition, so it must be asked for.
        outer = dict(
            partition_values(as_path(request.path) / "_").items() & self.source.partition.items()
        )
        self.header = [
            own for own in self.source.header if own not in outer or own in found.values()
        ]
        asked = {own: name for name, own in found.items()}
        every = {asked.get(own, own): own for own in self.header if own}
        self.names = every if request.columns is None else found
        """The file's own name of each column to read."""
        self.untyped = {
            name: own for name, own in self.names.items() if own not in self.source.typed
        }
        self.given: dict[str, str] = {}
        """The file's own name of each column to keep as given."""
        self.sums: Counter[str] = Counter()
        self.habits = FileHabits(
            self.source,
            numbers=[
                own
                for name, own in self.names.items()
                if request.asked.get(name) in (None, Kind.NUMBER)
            ],
            times=[own for name, own in self.names.items() if name in request.times],
        )

    def batches(self) -> Iterator[Batch]:
        """The first column of a text file is read too, since that is where a row of totals has its label."""
        read = [*self.given.values(), *self.names.values()]
        first = [] if self.source.typed and read else self.header[:1]
        self.source.opaque = set(first) - set(read)
        for batch in self.source.batches(list(dict.fromkeys([*first, *read]))):
            yield batch.without_empty_rows(read)


@dataclass
class _Request:
    path: str | Path
    columns: Sequence[str] | None = None
    optional: Collection[str] = ()
    text: Collection[str] = ()
    numbers: Collection[str] = ()
    times: Collection[str] = ()
    on_bad_row: Listener = None
    on_bad_value: Listener = None
    row_numbers: str | None = None
    file_names: str | None = None
    encoding: str | None = None
    as_given: bool = False
    rows_seen: int = 0

    def __post_init__(self) -> None:
        groups = ((Kind.NUMBER, self.numbers), (Kind.TIME, self.times), (Kind.TEXT, self.text))
        self.asked = {name: kind for kind, names in groups for name in names}
        self.labels: dict[str, str] = {}
        """Of the columns as given. The first file that has a column spells it for all."""

    def open(self) -> list[_File]:
        files = [_File(path, self) for path in find_files(self.path)]
        for file in files if self.as_given else ():
            for own in dict.fromkeys(file.header):
                key = f" {own}" if self.labels.get(name_key(own)) in file.given else name_key(own)
                spelt = file.source.spelt[file.source.header.index(own)]
                file.given[self.labels.setdefault(key, f"{GIVEN}{key}{GIVEN}{spelt}")] = own
        return files

    def tables(self, batch_rows: int) -> Iterator[pa.Table]:
        files = self.open()
        kinds = self.settle((file, batch) for file in files for batch in self._to_infer_from(file))
        typed = (self.typed(file, batch, kinds) for file in files for batch in file.batches())
        return in_batches(typed, batch_rows, self.join)

    def _to_infer_from(self, file: _File) -> Iterable[Batch]:
        names = [own for name, own in file.untyped.items() if name not in self.asked]
        return file.source.batches(names) if names else ()

    def settle(self, batches: Iterable[tuple[_File, Batch]]) -> dict[str, Kind]:
        """The narrowest kind that fits all the values of each column."""
        kinds: dict[str, Kind] = {}
        for file, batch in batches:
            for name, own in file.untyped.items():
                if name not in self.asked and kinds.get(name) is not Kind.TEXT:
                    kinds[name] = widest(
                        kinds.get(name, Kind.EMPTY), kind_of(batch.table[own], own, file.habits)
                    )
        return kinds | self.asked

    def typed(self, file: _File, batch: Batch, kinds: dict[str, Kind]) -> pa.Table:
        """The batch's good rows, parsed."""
        rows = batch.rows + file.source.rows_above
        arrays, bad_values = {}, []
        for name, own in file.names.items():
            arrays[name] = cells = batch.table[own]
            if name in self.asked or name in file.untyped:
                arrays[name], bad = convert(cells, kinds[name], own, file.habits)
                places = np.flatnonzero(bad).tolist() if bad is not None else []
                for place in places[: None if self.on_bad_row or self.on_bad_value else 1]:
                    reason = (
                        f"{str(cells[place])[:40]!r} in column '{own}' is not {kinds[name].value}"
                    )
                    bad_values.append(BadRow(file.source.path, int(rows[place]), reason, name))
        values = pa.table(arrays)
        totals = labelled_totals(batch.table, values) + (
            [-1] if ends_with_sums(values, file.sums) else []
        )
        reasons = {row + file.source.rows_above: reason for row, reason in batch.broken}
        reasons |= dict.fromkeys(rows[totals].tolist(), TOTALS)
        left_out = self._report(
            [BadRow(file.source.path, *fault) for fault in reasons.items()], bad_values
        )
        table = pa.table(arrays | self._added_columns(file, batch))
        return table.filter(~np.isin(rows, left_out)) if left_out else table

    def _report(self, bad_rows: list[BadRow], bad_values: list[BadRow]) -> list[int]:
        """Tell the listeners, or raise. Returns the rows to leave out."""
        faults = {fault.row: fault for fault in bad_rows}
        for fault in bad_values:
            if fault.row not in faults and self.on_bad_value:
                self.on_bad_value(fault)
            else:
                faults.setdefault(fault.row, fault)
        for _, fault in sorted(faults.items()):
            if not self.on_bad_row:
                raise InputError(
                    f"{fault.path}, row {fault.row}: {fault.reason}. Correct or remove that row."
                )
            self.on_bad_row(fault)
        return list(faults)

    def _added_columns(self, file: _File, batch: Batch) -> dict[str, pa.Array]:
        count = len(batch.rows)
        added = {label: pa.nulls(count) for label in self.labels.values()}
        for label, own in file.given.items():
            added[label] = file.source.as_given(batch, own)
        if self.row_numbers:
            skipped = np.searchsorted([row for row, _ in batch.broken], batch.rows)
            added[self.row_numbers] = self.rows_seen + np.arange(count) + skipped
            self.rows_seen += count + len(batch.broken)
        if self.file_names:
            added[self.file_names] = pa.DictionaryArray.from_arrays(
                np.zeros(count, np.int32), [str(file.source.path)]
            )
        return added

    def join(self, tables: list[pa.Table]) -> pa.Table:
        filled = [table for table in tables if len(table)]
        try:
            return pa.concat_tables(filled or tables[:1], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"{self.path}: the files' columns differ in type ({error}). Save them alike."
            ) from None

    def whole_frame(self, files: list[_File], tables: list[pa.Table]) -> "pd.DataFrame":
        """Of all the rows. `numbers` that were text are integers if all are whole."""
        frame = self.to_frame(self.join(tables))
        for name in frame.columns.intersection(list(self.numbers)):
            from_text = any(name in file.untyped for file in files)
            if from_text and frame[name].dtype == float and (frame[name].abs() < 2**53).all():
                whole = frame[name].astype(np.int64)
                frame[name] = whole if (whole == frame[name]).all() else frame[name]
        return frame

    def to_frame(self, table: pa.Table) -> "pd.DataFrame":
        import pandas as pd

        frame = table.to_pandas(ignore_metadata=True)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and (
                pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
            ):
                # As floats, long ids would lose digits.
                exact = pd.BooleanDtype() if pa.types.is_boolean(column.type) else pd.Int64Dtype()
                as_float = name in self.numbers
                frame[name] = (
                    column.cast(pa.float64(), safe=False)
                    if as_float
                    else exact.__from_arrow__(column)
                )
        return frame
