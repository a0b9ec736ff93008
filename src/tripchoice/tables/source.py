"""What every format offers: a header, and its rows as Arrow batches, in pieces that can be read independently."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.tables.files import reading
from tripchoice.tables.values import blank_to_null, flat

Piece = tuple[int, int] | None
"""A range in the format's own unit, or None for the whole file."""
Row = tuple[int, list[str | None] | str]
"""A row's number, and its cells or else why it has none."""


@dataclass
class Batch:
    table: pa.Table
    rows: np.ndarray
    """The number of each row within the piece, from 1. Add `Source.rows_above` and the earlier pieces' `end`."""
    end: int
    """The rows of the piece so far, with the empty and the broken ones."""
    broken: list[tuple[int, str]] = field(default_factory=list)
    """Rows that could not be split into columns, and why. The reason quotes nothing from the row."""

    def without_empty_rows(self, columns: Sequence[str] = ()) -> "Batch":
        """Without the rows that are blank in these columns, or by default in all."""
        empty = pa.scalar(True)
        for column in self.table.select(columns or self.table.column_names).columns:
            blank = column.is_null()
            if pa.types.is_string(column.type):
                no_text = pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column))
                blank = pc.or_kleene(blank, no_text)
            empty = pc.and_(empty, blank)
            if not pc.any(empty).as_py():
                return self
        keep = ~np.asarray(empty)
        return replace(self, table=self.table.filter(keep), rows=self.rows[keep])


class Source(ABC):
    """One file. It holds no open handle, so it can be sent to another process."""

    path: Path
    header: list[str]
    spelt: list[str]
    """The header as the file spells it."""
    rows_above = 0
    """Rows above the first data row, so that row numbers are the ones that an editor shows."""
    separator: str | None = None
    """Of delimited text."""
    typed: Collection[str] = ()
    """The columns whose type the format stores. The others are text."""
    opaque: Collection[str] = ()
    """Columns that are read only to tell rows apart. Bytes that are not in the encoding come as escapes there."""
    partition: Mapping[str, str | None] = {}
    """The columns that come from the names of the file's folders."""

    def pieces(self, size: int) -> list[Piece]:
        """Pieces of about `size` bytes, where the format can be cut."""
        return [None]

    def as_given(self, batch: Batch, name: str) -> pa.Array | pa.ChunkedArray:
        """A column's cells as the file has them, with null for blank text."""
        return batch.table[name] if name in self.typed else blank_to_null(flat(batch.table[name]))

    @abstractmethod
    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        """The named columns of the rows that are not empty. There is at least one batch."""


class Partitioned(Source):
    """A file with a column of text for each of its `name=value` folders."""

    def __init__(self, file: Source, values: dict[str, str | None]) -> None:
        vars(self).update(vars(file))
        self.file = file
        self.partition = values
        self.header = [*file.header, *values]
        self.spelt = [*file.spelt, *values]

    def pieces(self, size: int) -> list[Piece]:
        return self.file.pieces(size)

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        self.file.opaque = self.opaque
        stored = [name for name in columns if name not in self.partition]
        for batch in self.file.batches(stored or self.file.header[:1], piece):
            cells = {name: batch.table[name] for name in stored}
            for name, value in self.partition.items():
                cells[name] = pa.repeat(pa.scalar(value, pa.string()), len(batch.rows))
            yield replace(batch, table=pa.table(cells).select(columns))


class RowSource(Source):
    """A format that Python reads a row at a time."""

    batch_rows: int | None = 1 << 15

    @abstractmethod
    def rows(self, columns: Sequence[str]) -> Iterator[Row]:
        """The text of the named columns in each row."""

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        rows = self.rows(columns)
        with reading(self.path):
            yield _text_batch(columns, list(islice(rows, self.batch_rows)))
            while part := list(islice(rows, self.batch_rows)):
                yield _text_batch(columns, part)


def _text_batch(columns: Sequence[str], rows: list[Row]) -> Batch:
    broken = [(number, cells) for number, cells in rows if isinstance(cells, str)]
    whole = [row for row in rows if isinstance(row[1], list)]
    arrays = {
        name: pa.array([cells[place] for _, cells in whole], pa.string())
        for place, name in enumerate(columns)
    }
    numbers = np.array([number for number, _ in whole], np.int64)
    return Batch(pa.table(arrays), numbers, rows[-1][0] if rows else 0, broken).without_empty_rows()
