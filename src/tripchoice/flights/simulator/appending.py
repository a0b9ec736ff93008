"""Files that grow side by side, as a booking system's do."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

Rows: TypeAlias = pa.Table | pd.DataFrame


@contextmanager
def appender(path: Path, separator: str = ",") -> Iterator[Callable[[Rows], None]]:
    """Append batches to a file. Several are open at once, and each comes out the same to the byte."""
    path.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        sink = (
            stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
            if path.suffix == ".gz"
            else file
        )
        options = pyarrow.csv.WriteOptions(
            delimiter=separator, quoting_style="none", quoting_header="none"
        )
        writer = None

        def append(rows: Rows) -> None:
            nonlocal writer
            table = (
                rows
                if isinstance(rows, pa.Table)
                else pa.Table.from_pandas(rows, preserve_index=False)
            )
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(sink, table.schema)
                if path.suffix == ".parquet"
                else pyarrow.csv.CSVWriter(sink, table.schema, write_options=options)
            )
            writer.write_table(table)

        yield append


@contextmanager
def daily_appender(
    path: Path, extension: str, by_day: bool, separator: str = ","
) -> Iterator[Callable[[int, Rows], None]]:
    """Append the rows of rising day numbers: to one file or, with `by_day`, to a file for each date in a folder."""
    with ExitStack() as stack:
        current: dict[Path, Callable[[Rows], None]] = {}

        def append(day: int, rows: Rows) -> None:
            target = path / f"{np.datetime64(day, 'D')}.{extension}" if by_day else path
            if target not in current:
                stack.close()
                current.clear()
                current[target] = stack.enter_context(appender(target, separator))
            current[target](rows)

        yield append
