"""The same SQL on Apache Spark. Executors read the logs and write the tables; no raw row goes to the driver."""

import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark import StorageLevel
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from tripchoice.errors import InputError, TripchoiceError
from tripchoice.flights.logs.engine import PLACE, Finish, whole_groups, write_parquet
from tripchoice.flights.logs.files import Task
from tripchoice.flights.logs.settings import EngineSettings

DIALECT = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.constraintPropagation.enabled": "false",  # its planning time is exponential in our derived columns
    "spark.sql.autoBroadcastJoinThreshold": "-1",  # a broadcast passes through the driver
}
ONE_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "16",
    "spark.driver.memory": "2g",
}


@contextmanager
def spark_engine(settings: EngineSettings, scratch: Path) -> Iterator["SparkEngine"]:
    """On the caller's active session if there is one, whose own settings stay as they are."""
    active = SparkSession.getActiveSession()
    spark = active.newSession() if active else start_spark(settings)
    try:
        for key, value in (DIALECT | settings.spark_options).items():
            if spark.conf.isModifiable(key):
                spark.conf.set(key, value)
        with warnings.catch_warnings():
            # Only Arrow is used here.
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
            yield SparkEngine(spark, scratch)
    except (PySparkException, Py4JJavaError) as error:
        lines = [
            line.strip()
            for line in str(error).splitlines()
            if line.strip() and not line.startswith("\t")
        ]
        raise TripchoiceError(
            f"Spark's job failed: {lines[-1][:400]}. Check that the executors have tripchoice installed, see the "
            "same files as the driver, and have memory and free space."
        ) from error
    finally:
        if not active:
            spark.stop()


def start_spark(settings: EngineSettings) -> SparkSession:
    options: dict[str, Any] = {
        "spark.log.level": "ERROR",
        "spark.ui.showConsoleProgress": sys.stderr.isatty(),
    }
    if settings.spark_master.startswith("local"):
        options |= ONE_MACHINE
        local = {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": _find_spark_home(),
        }
        for name, value in local.items():
            os.environ.setdefault(name, value)
    builder = SparkSession.builder.appName("tripchoice").master(settings.spark_master)
    try:
        return builder.config(map=options | settings.spark_options).getOrCreate()
    except (PySparkRuntimeError, Py4JJavaError) as error:
        cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
        raise TripchoiceError(
            f"Spark did not start on '{settings.spark_master}': {cause}. Check the master URL and that Java 17 or "
            "later is installed."
        ) from None


class SparkEngine:
    def __init__(self, spark: SparkSession, scratch: Path) -> None:
        self.spark, self.scratch = spark, scratch
        self.folders = (scratch / f"spark-{number}" for number in count())

    def extract(self, tasks: Sequence[Task], fault: str, kept: Path, rejected: Path) -> None:
        reports, here = next(self.folders), Path.cwd()
        reports.mkdir()
        shared = self.spark.sparkContext.broadcast(list(tasks))

        def rows(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for task in (
                shared.value[number] for batch in numbers for number in batch["id"].to_pylist()
            ):
                task.file.source.path = here / task.file.source.path
                try:
                    yield from (batch for table in task.rows() for batch in table.to_batches())
                    report: dict[str, Any] = task.tally
                except (
                    InputError
                ) as error:  # raised here, it would reach the user as a Java traceback
                    report = {"error": str(error)}
                (reports / f"{task.number}.json").write_text(json.dumps(report))

        schema = from_arrow_schema(tasks[0].file.schema, prefer_timestamp_ntz=True)
        raw = self.spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(rows, schema)
        judged = raw.selectExpr("*", f"{fault} AS fault").persist(StorageLevel.DISK_ONLY)
        outputs = {
            kept: judged.where("fault IS NULL").drop(*PLACE, "unread", "fault"),
            rejected: judged.where("fault IS NOT NULL").select(*PLACE, "fault"),
        }
        for folder, frame in outputs.items():
            for number, part in enumerate(self._save(frame)):
                part.replace(folder / f"part-{number:06d}.parquet")
        judged.unpersist()
        for task in tasks:
            report = json.loads((reports / f"{task.number}.json").read_text())
            if "error" in report:
                raise InputError(report["error"])
            task.tally = report

    def _save(self, frame: DataFrame) -> list[Path]:
        """The frame's Parquet files, in the order of its partitions."""
        folder = next(self.folders)
        frame.write.parquet(f"file://{folder}")
        parts = list(folder.glob("part-*.parquet"))
        if not parts:
            raise InputError(
                f"Spark's executors do not see {folder.parent}. Write to a file system that they share."
            )
        return sorted(parts, key=lambda part: (int(part.name.split("-")[1]), part.name))

    def read(self, name: str, files: Sequence[Path], optional: pa.Schema | None = None) -> None:
        literal = [re.sub(r"([\\*?\[\]{}])", r"\\\1", f"file://{file.resolve()}") for file in files]
        stored = pq.read_schema(files[0])
        absent = [field for field in optional or () if field.name not in stored.names]
        schema = from_arrow_schema(pa.schema([*stored, *absent]), prefer_timestamp_ntz=True)
        self.spark.read.schema(schema).parquet(*literal).createOrReplaceTempView(name)

    def constant(self, name: str, table: pa.Table) -> None:
        self.spark.createDataFrame(table).hint("broadcast").createOrReplaceTempView(name)

    def view(self, name: str, sql: str) -> None:
        self.spark.sql(sql).createOrReplaceTempView(name)

    def keep(self, name: str, sql: str) -> None:
        self.read(name, self._save(self.spark.sql(sql)))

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
        parts = self._save(frame)

        def join_parts(_: object) -> None:
            tables = (
                pa.table(batch) for part in parts for batch in pq.ParquetFile(part).iter_batches()
            )
            write_parquet(tables, schema, path)

        self.spark.sparkContext.parallelize([0], 1).foreach(join_parts)
