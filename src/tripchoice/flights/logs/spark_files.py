"""How Parquet files pass between Spark's executors and the driver: by a shared file system, or by a URL."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from tripchoice.atomic import atomic_path
from tripchoice.errors import InputError
from tripchoice.flights.logs.engine import write_parquet
from tripchoice.remote import Url
from tripchoice.remote.switch import each
from tripchoice.spark.executors import checkpointed
from tripchoice.tables.files import arrow_file


class SharedFiles:
    """Under a folder that all the machines see, where Spark reads and writes Parquet itself."""

    def __init__(self, spark: Any, folder: Path) -> None:
        self.spark, self.folder = spark, folder
        self._numbers = count()

    def new_place(self) -> Path:
        return self.folder / f"spark-{next(self._numbers)}"

    def save(self, frame: Any) -> list[Path]:
        """The frame's Parquet files, in the order of its partitions. There is at least one."""
        folder = self.new_place()
        frame.write.parquet(f"file://{folder}")
        parts = list(folder.glob("part-*.parquet"))
        if not parts:
            raise InputError(
                f"Spark's executors do not see {self.folder}. Write to a URL, or to a file system that they share."
            )
        return sorted(parts, key=lambda part: (int(part.name.split("-")[1]), part.name))

    def fetch(self, parts: dict[Path, Path]) -> None:
        """Give the driver each saved part under the path that it maps to."""
        for part, path in parts.items():
            part.replace(path)

    def kept(self, frame: Any) -> Any:
        """The same rows, worked out once."""
        parts = self.save(frame)
        return self.load(parts, pq.read_schema(parts[0]))

    def load(self, files: Sequence[Path], schema: pa.Schema) -> Any:
        """The files as a frame. A column that a file lacks is null there."""
        columns = from_arrow_schema(schema, prefer_timestamp_ntz=True)
        if any(isinstance(file, Url) for file in files):
            return self._read_by_arrow([file.resolve() for file in files], columns)
        literal = [re.sub(r"([\\*?\[\]{}])", r"\\\1", f"file://{file.resolve()}") for file in files]
        return self.spark.read.schema(columns).parquet(*literal)

    def _read_by_arrow(self, files: list[Path], columns: Any) -> Any:
        """Spark's own readers would need a connector and credentials of their own for each kind of store."""
        schema = to_arrow_schema(columns, timezone="UTC")

        def rows(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for number in (number for batch in numbers for number in batch["id"].to_pylist()):
                for batch in pq.ParquetFile(arrow_file(files[number])).iter_batches():
                    absent = pa.nulls(len(batch))
                    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                    cells = [stored.get(field.name, absent).cast(field.type) for field in schema]
                    yield pa.record_batch(cells, schema=schema)

        numbers = self.spark.range(len(files), numPartitions=len(files))
        return checkpointed(numbers.mapInArrow(rows, columns), eager=False)


class FilesAtUrl(SharedFiles):
    """Under a URL, which is all that the machines need share."""

    folder: Any

    def __init__(self, spark: Any, folder: Any) -> None:
        super().__init__(spark, folder)
        self._origins: dict[Path, Path] = {}
        self._frames: list[Any] = []
        """Under Spark Connect, a checkpoint is dropped with its last frame."""

    def save(self, frame: Any) -> list[Path]:
        folder: Any = self.new_place()
        schema = to_arrow_schema(frame.schema, timezone="UTC")

        def write(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            task: Any = TaskContext.get()
            with atomic_path(folder / f"part-{task.partitionId():06d}.parquet") as draft:
                write_parquet(map(pa.table, batches), schema, draft)
            return iter(())

        frame.mapInArrow(write, "nothing int").collect()
        if not folder.exists():
            with atomic_path(folder / "part-000000.parquet") as draft:
                write_parquet([], schema, draft)
        return [part for part in folder.files() if part.name.startswith("part-")]

    def fetch(self, parts: dict[Path, Path]) -> None:
        each(lambda part: part.download(parts[part]), parts)
        self._origins |= {path: part for part, path in parts.items()}

    def kept(self, frame: Any) -> Any:
        self._frames.append(checkpointed(frame))
        return self._frames[-1]

    def load(self, files: Sequence[Path], schema: pa.Schema) -> Any:
        places = {file: self._origins.get(file, file) for file in files}
        sent: Any = {
            file: self.new_place() for file, place in places.items() if not isinstance(place, Url)
        }
        each(lambda file: sent[file].upload(file), sent)
        self._frames.append(super().load([*(places | sent).values()], schema))
        return self._frames[-1]

    def clear(self) -> None:
        each(Url.unlink, self.folder.files())
