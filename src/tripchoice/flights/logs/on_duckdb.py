"""The default engine: DuckDB in this process, within a memory limit."""

import glob
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from tripchoice.errors import TripchoiceError
from tripchoice.flights.logs.engine import PLACE, ROW_GROUP, Finish, write_parquet
from tripchoice.flights.logs.files import Task
from tripchoice.flights.logs.queries import DUCKDB_MACROS
from tripchoice.flights.logs.sessions import whole_sessions
from tripchoice.flights.logs.settings import EngineSettings

MB_PER_THREAD = 200
Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def duckdb_engine(settings: EngineSettings, scratch: Path) -> Iterator["DuckDbEngine"]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, settings.memory_mb // MB_PER_THREAD)
    limits = {"memory_limit": f"{settings.memory_mb}MB", "temp_directory": str(scratch / "spill")}
    try:
        with _connect(threads=threads, preserve_insertion_order=False, **limits) as connection:
            yield DuckDbEngine(connection, threads)
    except duckdb.OutOfMemoryException:
        raise TripchoiceError(f"DuckDB needs more than {settings.memory_mb} MB here. Raise `memory_mb`.") from None
    except duckdb.IOException as error:
        raise TripchoiceError(f"{error}. Check the folder's files and its free space.") from None


def _connect(**config: Any) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    connection = duckdb.connect(config=offline | config)
    connection.execute(f"{DUCKDB_MACROS} SET enable_progress_bar = false; SET enable_external_file_cache = false")
    return connection


class DuckDbEngine:
    def __init__(self, connection: duckdb.DuckDBPyConnection, threads: int) -> None:
        self.connection, self.threads = connection, threads
        self.kept = 0

    def extract(self, tasks: Sequence[Task], sql: str, kept: Path, rejected: Path) -> None:
        """Each thread has a database of its own, so a task's file never depends on timing."""
        own = threading.local()

        def run(task: Task) -> None:
            own.connection = getattr(own, "connection", None) or _connect(threads=1)
            with ExitStack() as files:
                writers: dict[Path, pq.ParquetWriter] = {}

                def write(rows: pa.Table, folder: Path) -> None:
                    if folder not in writers:
                        path = folder / f"part-{task.number:06d}.parquet"
                        writers[folder] = files.enter_context(
                            pq.ParquetWriter(path, rows.schema, write_statistics=False)
                        )
                    writers[folder].write_table(rows)

                for raw in chain(task.rows(), [task.file.schema.empty_table()]):
                    if not len(raw) and kept in writers:
                        continue
                    rows = own.connection.register("raw", raw).sql(sql).to_arrow_table()
                    if rows["fault"].null_count < len(rows):
                        write(rows.select(PLACE).filter(rows["fault"].is_valid()), rejected)
                        rows = rows.filter(rows["fault"].is_null())
                    write(rows.drop_columns(PLACE), kept)

        for _ in tqdm(self._map(run, tasks), "Extracting", len(tasks), leave=False, disable=None, unit="part", delay=1):
            pass

    def _map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order, on all threads, and never far ahead of the consumer."""
        with ThreadPoolExecutor(self.threads) as pool:
            running: deque[Future[Result]] = deque()
            try:
                for item in items:
                    running.append(pool.submit(work, item))
                    if len(running) > self.threads:
                        yield running.popleft().result()
                while running:
                    yield running.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    def read(self, name: str, files: Sequence[Path]) -> None:
        literal = [glob.escape(str(file)) for file in files]
        self.connection.read_parquet(literal, hive_partitioning=False).create_view(name)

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
        reader = self.connection.sql(f"SELECT * FROM ({sql}) ORDER BY {order}").to_arrow_reader(ROW_GROUP)
        if finish:
            write_parquet(self._map(finish, whole_sessions(reader)), finish(reader.schema.empty_table()).schema, path)
        else:
            write_parquet(map(pa.table, reader), reader.schema, path)
