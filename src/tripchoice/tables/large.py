"""Frames that are larger than memory, whose columns lie in temporary files."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tripchoice import scratch
from tripchoice.tables.values import flat
from tripchoice.threads import read_ahead

if TYPE_CHECKING:
    import pandas as pd

_PIECES_PER_WRITE = 8


def tables_on_disk(tables: Iterable[pa.Table], coded: Collection[str]) -> list[pa.Table]:
    """The same tables in a temporary file. The `coded` columns become codes into their distinct values."""
    from tqdm import tqdm  # small tables need not wait for it

    ends = [0]
    progress = tqdm(desc="Reading", unit=" rows", unit_scale=True, disable=None, leave=False)
    with scratch.scratch_file() as file, progress:
        for table in read_ahead(tables):
            columns = {name: _to_store(table[name], name in coded) for name in table.column_names}
            stored = pa.table(columns)
            with pa.ipc.new_stream(file, stored.schema) as writer:
                writer.write_table(stored)
            ends.append(file.tell())
            progress.update(len(table))
        written = pa.py_buffer(scratch.mapped(file))
    return [pa.ipc.open_stream(written[start:end]).read_all() for start, end in pairwise(ends)]


def _to_store(column: pa.ChunkedArray, coded: bool) -> pa.Array | pa.ChunkedArray:
    """Text is stored as pandas holds it, which then needs no copy."""
    if not pa.types.is_string(column.type):
        return column
    return flat(column).dictionary_encode() if coded else column.cast(pa.large_string())


def frame_on_disk(
    tables: list[pa.Table], to_frame: Callable[[list[pa.Table]], "pd.DataFrame"]
) -> "pd.DataFrame":
    """The frame that `to_frame` makes of all the tables, with only one column in memory at a time."""
    import pandas as pd

    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        columns[name] = _spilled(to_frame([_only(table, name) for table in tables])[name])
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _only(table: pa.Table, name: str) -> pa.Table:
    """One column, which is blank for a file that lacks it."""
    return pa.table({name: table[name] if name in table.column_names else pa.nulls(len(table))})


def _spilled(column: "pd.Series") -> Any:
    import pandas as pd

    values = column.array
    if isinstance(values, pd.Categorical):
        codes = scratch.spilled(values.codes)
        return pd.Categorical.from_codes(codes, dtype=values.dtype, validate=False)
    if isinstance(values, pd.arrays.IntegerArray):
        numbers = scratch.spilled(values.to_numpy(np.int64, na_value=0))
        return pd.arrays.IntegerArray(numbers, scratch.spilled(values.isna()))
    if isinstance(column.dtype, np.dtype) and not column.dtype.hasobject:
        return scratch.spilled(column.to_numpy())
    return column


def rows_in_pieces(
    frame: "pd.DataFrame", rows: np.ndarray, coded: Collection[str]
) -> Iterator[pa.Table]:
    """Some rows of a frame, for `write_table`, with the `coded` columns as plain text."""
    step = scratch.ROWS_AT_ONCE * _PIECES_PER_WRITE
    for start in range(0, len(rows), step):
        table = pa.Table.from_pandas(frame.take(rows[start : start + step]), preserve_index=False)
        yield pa.table(
            {
                name: table[name].cast(pa.large_string()) if name in coded else table[name]
                for name in table.column_names
            }
        )
