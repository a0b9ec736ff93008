"""What every format offers: a header, and its rows as Arrow batches, in pieces that can be read independently."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Piece = tuple[int, int] | None
"""A range in the format's own unit, or None for the whole file."""


@dataclass
class Batch:
    table: pa.Table
    rows: np.ndarray
    """The number of each row within the piece, from 1. Add `Source.rows_above` and the earlier pieces' `end`."""
    end: int
    """The rows of the piece so far, with the empty and the broken ones."""
    broken: list[tuple[int, str]] = field(default_factory=list)
    """Rows that could not be split into columns, and why. The reason quotes nothing from the row."""

    def without_empty_rows(self) -> "Batch":
        empty = pa.scalar(True)
        for column in self.table.columns:
            blank = column.is_null()
            if pa.types.is_string(column.type):
                blank = pc.or_kleene(blank, pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column)))
            empty = pc.and_(empty, blank)
            if not pc.any(empty).as_py():
                return self
        if not self.table.num_columns:
            return self
        keep = pc.invert(empty)
        return Batch(self.table.filter(keep), self.rows[np.asarray(keep)], self.end, self.broken)

    def ends_with_totals(self) -> bool:
        """Whether the last row has gaps and a cell that says Total, as a spreadsheet's totals row does."""
        cells = [str(column[-1].as_py() or "").strip(" :").lower() for column in self.table.columns if len(column)]
        return "" in cells and next(filter(None, cells), "") in ("total", "totals", "grand total", "sum")


class Source(ABC):
    """One file. It holds no open handle, so it can be sent to another process."""

    path: Path
    header: list[str]
    spelt: list[str]
    """The header as the file spells it."""
    rows_above = 0
    """Rows above the first data row, so that row numbers are the ones that an editor shows."""
    separator = ","
    typed = False
    """Whether the format stores each column's type. Other formats give text."""

    def pieces(self, size: int) -> list[Piece]:
        """Pieces of about `size` bytes, where the format can be cut."""
        return [None]

    @abstractmethod
    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        """The named columns of the rows that are not empty. There is at least one batch."""


def text_batch(
    columns: Sequence[str],
    cells: Sequence[Sequence[str | None]],
    rows: Sequence[int],
    end: int,
    broken: Sequence[tuple[int, str]] = (),
) -> Batch:
    """A batch from Python rows."""
    arrays = {name: pa.array([row[place] for row in cells], pa.string()) for place, name in enumerate(columns)}
    return Batch(pa.table(arrays), np.asarray(rows, dtype=np.int64), end, list(broken)).without_empty_rows()
