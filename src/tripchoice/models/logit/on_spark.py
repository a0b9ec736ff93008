"""The blocks of a logit on Spark's executors, which make them, keep them and do every pass over them.

The sessions are checked and the design is planned on the driver, and the blocks are cut and summed as on one machine.
So the estimates are the same.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.blocks import Block, Part, RebuiltBlocks
from tripchoice.spark.executors import Spread
from tripchoice.threads import Result

_CELLS_PER_JOB = 25_000_000  # of results, which pass through the driver's memory

_placed: ContextVar[tuple[object, Any]] = ContextVar("placed", default=(None, None))


@contextmanager
def placed_on(spark: Any, model: object) -> Iterator[None]:
    """Within it, this model fits on Spark. The small models that it fits on the way do not."""
    token = _placed.set((model, spark))
    try:
        yield
    finally:
        _placed.reset(token)


def spark_of(model: object) -> Any:
    """The SparkSession that the model is placed on, or None."""
    placed, spark = _placed.get()
    return spark if placed is model else None


@dataclass(frozen=True)
class OnExecutors:
    """Blocks of any kind, in jobs of a bounded size, each under the number of its first block."""

    jobs: dict[int, Spread]

    @classmethod
    def of(
        cls,
        spark: Any,
        sets: ChoiceSets,
        spans: Sequence[tuple[int, int]],
        width: int,
        builder: Callable[[tuple[int, int]], Callable[[], Any]],
    ) -> "OnExecutors":
        """`builder` gives, for a span of sessions, a function that holds only what its block is made from."""
        # Every part of such sets refers to all their sessions, which is too much to send with each.
        is_built_here = sets.past is not None or sets.clicked is not None
        sizes = [*accumulate(width * (width + stop - start) for start, stop in spans)]
        jobs = {}
        for _, job in groupby(range(len(spans)), lambda number: sizes[number] // _CELLS_PER_JOB):
            numbers = [*job]
            builders = (builder(spans[number]) for number in numbers)
            sent = Spread.of(spark, (build() if is_built_here else build for build in builders))
            jobs[numbers[0]] = sent.kept_as(lambda item: item if is_built_here else item())
        return cls(jobs)

    def map(self, work: Callable[[Any], Result]) -> Iterator[Result]:
        """`work` on each block, in order."""
        for job in self.jobs.values():
            yield from job.map(work)


@dataclass(frozen=True)
class SparkBlocks(RebuiltBlocks):
    """The multinomial logit's blocks."""

    on_executors: OnExecutors = field(kw_only=True)

    @classmethod
    def sent_to(cls, spark: Any, sets: ChoiceSets, design: LinearDesign) -> "SparkBlocks":
        plan = RebuiltBlocks.of(sets, design)

        def builder(span: tuple[int, int]) -> Callable[[], Block]:
            return partial(_only_block, Part.covering(sets, [span]), design, plan.kept)

        kept = OnExecutors.of(spark, sets, plan.spans, plan.width, builder)
        return cls(sets, design, plan.builds, plan.kept, on_executors=kept)

    def every(self, step: int) -> "SparkBlocks":
        jobs = {
            first: job.every(step, offset=first) for first, job in self.on_executors.jobs.items()
        }
        return replace(super().every(step), on_executors=OnExecutors(jobs))

    def map(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        return self.on_executors.map(work)

    def narrowed(self, kept: np.ndarray) -> "SparkBlocks":
        jobs = {
            first: job.kept_as(partial(Block.narrowed, kept=kept))
            for first, job in self.on_executors.jobs.items()
        }
        return replace(self, kept=self.kept[kept], on_executors=OnExecutors(jobs))


def _only_block(part: Part, design: LinearDesign, kept: np.ndarray) -> Block:
    (block,) = part.built(design, kept)
    return block
