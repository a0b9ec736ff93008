"""Ranking on Spark's executors, with any family."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from tripchoice.choice.sets import Layout
from tripchoice.errors import InputError, suggest
from tripchoice.flights.logs.engine import whole_groups
from tripchoice.models.base import ChoiceModel
from tripchoice.models.scoring import ranking_columns
from tripchoice.ranking.blocks import BLOCK_ROWS, Scored
from tripchoice.ranking.cells import free_name
from tripchoice.spark.executors import Spread, parallel_tasks

_MOST_BLOCKS_HELD = 16


def as_saved(model: ChoiceModel) -> ChoiceModel:
    """A copy without the boosters, networks and other things that a model makes when it first scores."""
    with TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return ChoiceModel.load(Path(folder, "model"))


def score_on_spark(
    spark: Any, score: Callable[[pa.Table], pa.Table], pairs: Iterator[Scored]
) -> Iterator[Scored]:
    """A `Scorer` that sends several blocks at a time to the executors."""
    at_once = min(parallel_tasks(spark), _MOST_BLOCKS_HELD)
    while wave := list(islice(pairs, at_once)):
        kept, offers = zip(*wave, strict=True)
        yield from zip(kept, Spread.of(spark, offers).map(score), strict=True)


def rank_spark_frame(
    model: ChoiceModel, frame: Any, *, rates: Mapping[str, float] | None = None
) -> Any:
    """As `rank_table`, for a Spark DataFrame. No row passes through the driver.

    Args:
        model: A fitted choice model of any family.
        frame: A row per offer, with the columns that the model was trained on. It may be of Spark Connect.
        rates: What one unit of each other currency is worth in the model's.

    Returns:
        A DataFrame of the same rows, in no order, plus `probability`, `rank` and perhaps `conversion`.

    Raises:
        InputError: The frame lacks a column.
    """
    from pyspark.sql.types import DoubleType, LongType, StructField, StructType

    model = as_saved(model)
    layout = model.scoring_layout.with_rates(rates or {})
    for name in layout.required_columns:
        if name not in frame.columns:
            raise InputError(f"The table has no column '{name}'. {suggest(name, frame.columns)}")
    added = {"probability": DoubleType(), "rank": LongType()}
    if model.conversion_ is not None:
        added["conversion"] = DoubleType()
    fields = [StructField(free_name(name, frame.columns), kind) for name, kind in added.items()]
    names = [*frame.columns, *(field.name for field in fields)]
    read = [name for name in layout.columns if name in frame.columns]

    def rank(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in whole_groups(batches, BLOCK_ROWS):
            offers = rows.select(read).to_pandas(ignore_metadata=True)
            scores = ranking_columns(model, layout.sets(offers))
            scores["rank"] = scores["rank"].astype("int64")
            yield from pa.table([*rows.columns[2:], *scores.values()], names).to_batches()

    numbered = frame.selectExpr("monotonically_increasing_id() AS ` row`", "*")
    keyed = numbered.selectExpr(f"xxhash64({_scored_together(layout, read)}) AS ` group`", "*")
    grouped = keyed.repartition("` group`").sortWithinPartitions("` group`", "` row`")
    return grouped.mapInArrow(rank, StructType([*frame.schema, *fields]))


def _scored_together(layout: Layout, columns: list[str]) -> str:
    """SQL whose value is equal for the rows of a session, and for a chooser's sessions where their choices count."""
    session = _quoted(layout.session)
    choosers = [name for name in layout.history if {name, layout.earlier_choice} <= set(columns)]
    if not choosers:
        return session
    if len(choosers) > 1:  # two kinds of chooser may link all sessions
        return "0"
    chooser = f"nullif(nullif(trim(CAST({_quoted(choosers[0])} AS STRING)), ''), 'NaN')"
    # An id on any row of a session names it, and a stranger's session needs no other.
    keys = [f"{session}, {_quoted(layout.panel)}"] if layout.panel in columns else []
    borrowed = [f"max({chooser}) OVER (PARTITION BY {key})" for key in [*keys, session]]
    return f"coalesce({chooser}, {', '.join(borrowed)}, CAST({session} AS STRING))"


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
