"""`map` across Spark's executors, for any Python objects.

Items travel pickled in the cells of a DataFrame, as Spark's own closures do, so no file system need be shared.
"""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from tripchoice.errors import TripchoiceError

_COLUMNS = "number long, item binary"
_SCHEMA = pa.schema({"number": pa.int64(), "item": pa.binary()})
_BYTES_PER_SENDING = 32 << 20


def parallel_tasks(spark: Any) -> int:
    """How many tasks a job is cut into."""
    setting = spark.conf.get("spark.sql.shuffle.partitions")
    return int(setting) if setting.isdecimal() else 200  # some platforms say `auto`


def checkpointed(frame: Any, eager: bool = True) -> Any:
    """The same rows, worked out once and held by the executors."""
    # Spark Connect gives a checkpoint to the thread's active session, and has no public way to set that.
    thread = getattr(type(frame.sparkSession), "_active_session", SimpleNamespace())
    before = getattr(thread, "session", None)
    thread.session = frame.sparkSession
    try:
        return frame.localCheckpoint(eager)
    finally:
        thread.session = before


@dataclass(frozen=True)
class Spread:
    """Numbered items that lie on the executors."""

    frame: Any

    @classmethod
    def of(cls, spark: Any, items: Iterable[Any]) -> "Spread":
        """Send at least one item, a few at a time, and share them out evenly."""
        frames: list[Any] = []
        cells: list[bytes] = []
        count = 0

        def sent() -> Any:
            numbers = np.arange(count - len(cells), count)
            return spark.createDataFrame(pa.table([numbers, cells], schema=_SCHEMA))

        for item in items:
            if sum(map(len, cells)) > _BYTES_PER_SENDING:
                frames.append(checkpointed(sent()))  # which frees the driver of them
                cells = []
            cells.append(_pickled(item))
            count += 1
        tasks = min(count, parallel_tasks(spark))
        task = f"CAST(number * {tasks} DIV {count} AS INT) AS task"
        every = _union([*frames, sent()]).selectExpr("*", task)
        return cls(every.repartitionById(tasks, "task").drop("task"))

    def kept_as(self, make: Callable[[Any], Any]) -> "Spread":
        """What `make` gives for each item, worked out now and held in the executors' memory or on their disks."""
        return Spread(checkpointed(self._applying(make)))

    def every(self, step: int, offset: int = 0) -> "Spread":
        """The items whose number plus `offset` is a multiple of `step`."""
        return replace(self, frame=self.frame.where(f"(number + {offset}) % {step} = 0"))

    def map(self, work: Callable[[Any], Any]) -> Iterator[Any]:
        """`work` on each item, in order. Its warnings and our own errors come as if it had run here."""
        table = self._applying(partial(_outcome, work)).toArrow().sort_by("number")
        for cell in table["item"]:
            result, said = pickle.loads(cell.as_buffer())
            for warning in said:
                warnings.warn(warning, stacklevel=2)
            if isinstance(result, TripchoiceError):
                raise result
            yield result

    def _applying(self, work: Callable[[Any], Any]) -> Any:
        faults = np.geterr()

        def apply(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for number, cell in zip(batch["number"], batch["item"], strict=True):
                    with np.errstate(**faults):
                        result = work(pickle.loads(cell.as_buffer()))
                    yield pa.record_batch([[number], [_pickled(result)]], schema=_SCHEMA)

        return self.frame.mapInArrow(apply, _COLUMNS)


def _outcome(work: Callable[[Any], Any], item: Any) -> tuple[Any, list[Any]]:
    """An error that was raised on an executor would reach the user as a Java traceback."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            result = work(item)
        except TripchoiceError as error:
            result = error
    return result, [warning.message for warning in caught or ()]


def _pickled(value: Any) -> bytes:
    from pyspark import cloudpickle

    return cloudpickle.dumps(value)


def _union(frames: list[Any]) -> Any:
    """By halves, since a plan may be only so deep."""
    half = len(frames) // 2
    return _union(frames[:half]).union(_union(frames[half:])) if half else frames[0]
