"""What extraction and matching ask of DuckDB or Spark."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tripchoice.flights.logs.files import Task
from tripchoice.tables.batches import in_batches
from tripchoice.tables.files import arrow_file

SCRATCH = "engine-scratch"
ROW_GROUP = 1 << 17
PLACE = ["task_number", "row_in_task"]
Finish = Callable[[pa.Table], pa.Table]
"""Turns rows into the rows to write. It gets whole groups: all the rows that share their first column."""


class Engine(Protocol):
    scratch: Path
    """For working files. It lies beside the output, as /tmp is often small and executors cannot see it."""

    def extract(self, tasks: Sequence[Task], fault: str, kept: Path, rejected: Path) -> None:
        """Read the tasks' rows, judge each by the SQL expression `fault`, and fill in the tasks' tallies.

        Rows without a fault go to Parquet files in `kept`. Of the others, only place and fault go to `rejected`.
        """

    def read(self, name: str, files: Sequence[Path], optional: pa.Schema | None = None) -> None:
        """Make Parquet files a view. The `optional` columns are null in the files that lack them."""

    def constant(self, name: str, table: pa.Table) -> None:
        """Make a small table a view."""

    def view(self, name: str, sql: str) -> None: ...

    def keep(self, name: str, sql: str) -> None:
        """Run a query once, and make its result a view."""

    def columns(self, name: str) -> list[str]: ...

    def summary(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows of a query that gives few, such as counts."""

    def write(self, sql: str, order: str, path: Path, finish: Finish | None = None) -> None:
        """Write a query's rows in this order to one Parquet file, which has the same bytes on either engine."""


def parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Dictionaries pay for themselves only on text, and statistics only on dates, by which a store skips days."""
    text = [field.name for field in schema if pa.types.is_string(field.type)]
    dates = [field.name for field in schema if pa.types.is_date(field.type)]
    return pq.ParquetWriter(
        path, schema, store_schema=False, use_dictionary=text, write_statistics=dates
    )


def parquet_tables(path: Path) -> Iterator[pa.Table]:
    """A file's rows, a batch at a time."""
    with pq.ParquetFile(arrow_file(path)) as file:
        yield from map(pa.table, file.iter_batches())


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    """The bytes depend on the rows alone, not on how they were batched."""
    schema = pa.schema([(field.name, field.type) for field in schema])
    path.parent.mkdir(parents=True, exist_ok=True)
    with parquet_writer(path, schema) as writer:
        for group in in_batches((table.cast(schema) for table in tables), ROW_GROUP):
            if len(group):
                writer.write_table(group.combine_chunks())


def whole_groups(batches: Iterable[pa.RecordBatch], rows: int = 1 << 16) -> Iterator[pa.Table]:
    """Tables of about `rows` rows that never part the rows which share their first column."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= rows:
            table = pa.Table.from_batches(held)
            groups = table.column(0)
            cut = pc.index(groups, groups[-1]).as_py()
            held = table[cut:].to_batches()
            if cut:
                yield table[:cut]
    if sum(map(len, held)):
        yield pa.Table.from_batches(held)


def without_last_column(rows: pa.Table) -> pa.Table:
    """A `Finish` for a column that only serves to order the rows."""
    return rows.remove_column(rows.num_columns - 1)
