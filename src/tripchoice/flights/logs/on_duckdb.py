"""The default engine: DuckDB in this process, within a memory limit."""

import glob
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tripchoice.errors import TripchoiceError
from tripchoice.flights.logs.engine import (
    PLACE,
    ROW_GROUP,
    Finish,
    parquet_writer,
    whole_groups,
    write_parquet,
)
from tripchoice.flights.logs.files import Task
from tripchoice.flights.logs.queries import DUCKDB_MACROS
from tripchoice.flights.logs.settings import EngineSettings
from tripchoice.remote.copies import local_copies
from tripchoice.threads import CORES, map_ahead

MB_PER_THREAD = 150
_SQL_TYPES = {
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
}


@contextmanager
def duckdb_engine(settings: EngineSettings, scratch: Path) -> Iterator["DuckDbEngine"]:
    threads = min(CORES, settings.memory_mb // MB_PER_THREAD)
    limits = {"memory_limit": f"{settings.memory_mb}MB", "temp_directory": str(scratch / "spill")}
    try:
        with _connect(threads=threads, preserve_insertion_order=False, **limits) as connection:
            yield DuckDbEngine(connection, threads, scratch)
    except duckdb.OutOfMemoryException:
        raise TripchoiceError(
            f"DuckDB needs more than {settings.memory_mb} MB here. Raise `memory_mb`."
        ) from None
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        raise TripchoiceError(
            f"{str(error).splitlines()[0]}. Check the folder's files and its free space."
        ) from None


def _connect(**config: Any) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    connection = duckdb.connect(config=offline | config)
    connection.execute(
        f"{DUCKDB_MACROS} SET enable_progress_bar = false; SET enable_external_file_cache = false"
    )
    return connection


def _with_progress(finished: Iterable[None], parts: int) -> Iterable[None]:
    if parts == 1:  # a bar would have nothing to show
        return finished
    from tqdm import tqdm

    return tqdm(finished, "Extracting", parts, leave=False, disable=None, unit="part", delay=1)


class DuckDbEngine:
    def __init__(self, connection: duckdb.DuckDBPyConnection, threads: int, scratch: Path) -> None:
        self.connection, self.threads, self.scratch = connection, threads, scratch
        self.kept = 0

    def extract(self, tasks: Sequence[Task], fault: str, kept: Path, rejected: Path) -> None:
        """Each thread has a database of its own, which keeps the rows' order, so only the faults need come back."""
        own, schema = threading.local(), tasks[0].file.schema
        good = pa.schema(field for field in schema if field.name not in (*PLACE, "unread"))
        bad = pa.schema([*map(schema.field, PLACE), ("fault", pa.string())])

        def run(task: Task) -> None:
            name = f"part-{task.number:06d}.parquet"
            with (
                parquet_writer(kept / name, good) as keep,
                parquet_writer(rejected / name, bad) as reject,
            ):
                # A compressed file is one task, but its reading can overlap the rest.
                for rows in task.rows(overlap=len(tasks) < self.threads):
                    if not task.file.is_clean(rows):
                        own.connection = getattr(own, "connection", None) or _connect(threads=1)
                        faults = own.connection.from_arrow(rows).select(fault).to_arrow_table()[0]
                        if faults.null_count < len(rows):
                            judged = rows.select(PLACE).append_column("fault", faults)
                            reject.write_table(judged.filter(faults.is_valid()))
                            rows = rows.filter(faults.is_null())
                    keep.write_table(rows.select(good.names))

        list(_with_progress(map_ahead(run, tasks, self.threads), len(tasks)))
        pa.default_memory_pool().release_unused()

    def read(self, name: str, files: Sequence[Path], optional: pa.Schema | None = None) -> None:
        files = local_copies(files, self.scratch / "copies")  # each is read by several queries
        literal = [glob.escape(str(file)) for file in files]
        # Matching columns by name opens every file for each query, so it is left out where they are all alike.
        samples = {file.parent: file for file in files}.values()
        alike = (
            optional is None or len({tuple(pq.read_schema(file).names) for file in samples}) == 1
        )
        rows = self.connection.read_parquet(
            literal, hive_partitioning=False, union_by_name=not alike
        )
        absent = [field for field in optional or () if field.name not in rows.columns]
        nulls = [f"CAST(NULL AS {_SQL_TYPES[field.type]}) AS {field.name}" for field in absent]
        rows.project(", ".join(["*", *nulls])).create_view(name)

    def constant(self, name: str, table: pa.Table) -> None:
        self.connection.register("given", table)
        self.keep(name, "SELECT * FROM given")

    def view(self, name: str, sql: str) -> None:
        self.connection.execute(f"CREATE OR REPLACE VIEW {name} AS {sql}")

    def keep(self, name: str, sql: str) -> None:
        self.kept += 1
        self.connection.execute(f"CREATE TABLE kept_{self.kept} AS {sql}")
        self.view(name, f"SELECT * FROM kept_{self.kept}")

    def columns(self, name: str) -> list[str]:
        return self.connection.view(name).columns

    def summary(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def write(self, sql: str, order: str, path: Path, finish: Finish | None = None) -> None:
        with self._joins_as_written():
            rows = self.connection.sql(f"SELECT * FROM ({sql}) ORDER BY {order}")
            reader = rows.to_arrow_reader(ROW_GROUP // 4)
            if finish:
                finished = map_ahead(finish, whole_groups(reader), self.threads)
                write_parquet(finished, finish(reader.schema.empty_table()).schema, path)
            else:
                write_parquet(map(pa.table, reader), reader.schema, path)

    @contextmanager
    def _joins_as_written(self) -> Iterator[None]:
        """DuckDB can take a million offers for a few thousand, and then hashes them, which leaves the sort no room."""
        self.connection.execute("SET disabled_optimizers = 'build_side_probe_side'")
        try:
            yield
        finally:
            self.connection.execute("RESET disabled_optimizers")
