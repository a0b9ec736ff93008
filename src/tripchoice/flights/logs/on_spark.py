"""The same SQL on Apache Spark. Executors read the logs and write the tables; no raw row goes to the driver."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import StorageLevel
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from tripchoice.atomic import PARTIAL
from tripchoice.errors import InputError, StorageError
from tripchoice.flights.logs.engine import (
    PLACE,
    Finish,
    parquet_tables,
    whole_groups,
    write_parquet,
)
from tripchoice.flights.logs.files import Task
from tripchoice.flights.logs.settings import EngineSettings
from tripchoice.flights.logs.spark_files import FilesAtUrl, SharedFiles
from tripchoice.remote import Url
from tripchoice.remote.switch import each
from tripchoice.spark.settings import SparkSettings, open_spark
from tripchoice.tables.files import arrow_file

DIALECT: dict[str, Any] = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.constraintPropagation.enabled": "false",  # its planning time is exponential in our derived columns
    "spark.sql.autoBroadcastJoinThreshold": "-1",  # a broadcast passes through the driver
}


@contextmanager
def spark_engine(settings: EngineSettings, scratch: Path, out: Path) -> Iterator["SparkEngine"]:
    """The executors' working files lie in `scratch` or, if the output `out` is a URL, under that."""
    chosen = SparkSettings(master=settings.spark_master, options=DIALECT | settings.spark_options)
    with open_spark(chosen) as spark, ExitStack() as stack:
        files = SharedFiles(spark, scratch)
        if isinstance(out, Url):
            files = FilesAtUrl(spark, out / f"{PARTIAL}{os.urandom(8).hex()}")
            stack.callback(files.clear)
        yield SparkEngine(spark, scratch, files)


class SparkEngine:
    def __init__(self, spark: Any, scratch: Path, files: SharedFiles) -> None:
        self.spark, self.scratch, self.files = spark, scratch, files

    def extract(self, tasks: Sequence[Task], fault: str, kept: Path, rejected: Path) -> None:
        reports, here = self.files.new_place(), Path.cwd()
        reports.mkdir()

        def rows(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for task in (tasks[number] for batch in numbers for number in batch["id"].to_pylist()):
                if not isinstance(task.file.source.path, Url):
                    task.file.source.path = here / task.file.source.path
                try:
                    yield from (batch for table in task.rows() for batch in table.to_batches())
                    report: dict[str, Any] = task.tally
                # Raised here, they would reach the user as a Java traceback.
                except (InputError, StorageError) as error:
                    report = {"error": str(error)}
                reports.mkdir(parents=True, exist_ok=True)
                (reports / f"{task.number}.json").write_bytes(json.dumps(report).encode())

        schema = from_arrow_schema(tasks[0].file.schema, prefer_timestamp_ntz=True)
        raw = self.spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(rows, schema)
        judged = raw.selectExpr("*", f"{fault} AS fault").persist(StorageLevel.DISK_ONLY)
        outputs = {
            kept: judged.where("fault IS NULL").drop(*PLACE, "unread", "fault"),
            rejected: judged.where("fault IS NOT NULL").select(*PLACE, "fault"),
        }
        for folder, frame in outputs.items():
            parts = enumerate(self.files.save(frame))
            self.files.fetch({part: folder / f"part-{place:06d}.parquet" for place, part in parts})
        judged.unpersist()
        written = each(lambda task: (reports / f"{task.number}.json").read_bytes(), tasks)
        for task, report in zip(tasks, map(json.loads, written), strict=True):
            if "error" in report:
                raise InputError(report["error"])
            task.tally = report

    def read(self, name: str, files: Sequence[Path], optional: pa.Schema | None = None) -> None:
        stored = pq.read_schema(arrow_file(files[0]))
        absent = [field for field in optional or () if field.name not in stored.names]
        self.files.load(files, pa.schema([*stored, *absent])).createOrReplaceTempView(name)

    def constant(self, name: str, table: pa.Table) -> None:
        self.spark.createDataFrame(table).hint("broadcast").createOrReplaceTempView(name)

    def view(self, name: str, sql: str) -> None:
        self.spark.sql(sql).createOrReplaceTempView(name)

    def keep(self, name: str, sql: str) -> None:
        self.files.kept(self.spark.sql(sql)).createOrReplaceTempView(name)

    def columns(self, name: str) -> list[str]:
        return self.spark.table(name).columns

    def summary(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self.spark.sql(sql).collect()]

    def write(self, sql: str, order: str, path: Path, finish: Finish | None = None) -> None:
        frame = self.spark.sql(f"SELECT * FROM ({sql}) unsorted ORDER BY {order}")
        schema = to_arrow_schema(frame.schema, timezone="UTC")
        if finish:
            schema = finish(schema.empty_table()).schema
            frame = frame.mapInArrow(
                lambda batches: (
                    batch for rows in whole_groups(batches) for batch in finish(rows).to_batches()
                ),
                from_arrow_schema(schema, prefer_timestamp_ntz=True),
            )
        tables = (table for part in self.files.save(frame) for table in parquet_tables(part))
        write_parquet(tables, schema, path)
