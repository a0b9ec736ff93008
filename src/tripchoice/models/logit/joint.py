"""The multinomial logit and its conversion in one likelihood, so that unbooked searches tell of tastes too."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tripchoice.choice.room import require_room
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.conversion.conversion import expit, log_expit
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.blocks import are_too_many_to_keep
from tripchoice.models.logit.estimator import Estimator, Optimum
from tripchoice.models.logit.likelihood import Bounds, Likelihood, Point
from tripchoice.models.logit.on_spark import OnExecutors
from tripchoice.models.parallel import as_they_come

_OFFERS_PER_BLOCK = 16_000


class _Block(NamedTuple):
    groups: Groups
    x: np.ndarray
    """(coefficients, offers), less `first_x`, which keeps sums of squares accurate."""
    first_x: np.ndarray
    """Of each session's first offer."""
    chosen_x: np.ndarray
    """Each session's weighted sum of `x` over its choices."""
    context: np.ndarray
    booked: np.ndarray
    searched: np.ndarray


def _make_block(sets: ChoiceSets, design: LinearDesign, context: np.ndarray) -> _Block:
    x = design.matrix(sets)
    first_x = x[:, sets.groups.starts]
    x -= sets.groups.spread(first_x)
    chosen_x = sets.groups.sum(x * sets.weighted_choices)
    weights = sets.choice_weight, sets.search_weight
    return _Block(sets.groups, x, first_x, chosen_x, context, *weights)


class JointLikelihood(Likelihood):
    """Its parameters are the coefficients, the dissimilarity, and the weights of the constant and the context.

    Args:
        searches: booked and unbooked sessions.
        design: of the offers.
        context: (constant and context, sessions).
        spark: a session on whose executors to keep the blocks.
    """

    def __init__(
        self, searches: ChoiceSets, design: LinearDesign, context: np.ndarray, spark: Any = None
    ) -> None:
        def builder(span: tuple[int, int]) -> Callable[[], _Block]:
            return partial(_make_block, searches.span(*span), design, context[:, slice(*span)])

        def block(span: tuple[int, int]) -> _Block:
            return builder(span)()

        self.size = len(design.parameters)
        self.spans = searches.groups.spans(_OFFERS_PER_BLOCK)
        self.is_rebuilt = bool(spark) or are_too_many_to_keep(searches, design)
        if not self.is_rebuilt:
            require_room(design.sources, searches)
        self.block = block if self.is_rebuilt else cache(block)
        width = self.size + len(context)
        self.on_executors = spark and OnExecutors.of(spark, searches, self.spans, width, builder)

    def point(self, parameters: np.ndarray) -> Point:
        work = partial(self._of, parameters)
        if self.on_executors:
            points = self.on_executors.map(work)
        else:
            points = as_they_come(lambda span: work(self.block(span)), self.spans)
        return Point.joined(points, on_disk=self.is_rebuilt)

    @staticmethod
    def _of(parameters: np.ndarray, block: _Block) -> Point:
        size, groups = len(block.x), block.groups
        tastes, dissimilarity = parameters[:size], parameters[size]
        shares, log_sum = groups.normalise(tastes @ block.x)
        inclusive = log_sum + tastes @ block.first_x
        log_odds = dissimilarity * inclusive + parameters[size + 1 :] @ block.context
        value = (tastes @ block.chosen_x).sum() - block.booked @ log_sum
        value += block.booked @ log_odds + block.searched @ log_expit(-log_odds)

        chance = expit(log_odds)
        surprise = block.booked - block.searched * chance
        mean_x = groups.sum(block.x * shares)
        of_inclusive = mean_x + block.first_x
        of_log_odds = np.vstack([dissimilarity * of_inclusive, inclusive, block.context])
        scores = of_log_odds * surprise
        scores[:size] += block.chosen_x - block.booked * mean_x

        information = (of_log_odds * (block.searched * chance * (1 - chance))) @ of_log_odds.T
        weight = block.booked - dissimilarity * surprise
        information[:size, :size] += (block.x * (shares * groups.spread(weight))) @ block.x.T
        information[:size, :size] -= (mean_x * weight) @ mean_x.T
        information[:size, size] -= of_inclusive @ surprise
        information[size, :size] = information[:size, size]
        return Point(float(value), scores, information)

    def maximise(
        self, names: Sequence[str], bounds: Bounds, max_iterations: int
    ) -> tuple[Optimum, list[int]]:
        """The optimum, and the parameters that the data cannot identify, which are held.

        It starts from the plain logit, whose dissimilarity is 1 and whose likelihood has one peak.
        """
        size = self.size
        plain = Bounds(bounds.lower.copy(), bounds.upper.copy())
        start = bounds.clip(np.eye(len(names))[size])
        plain.lower[size] = plain.upper[size] = start[size]
        neutral = self.point(np.eye(len(names))[size])
        dependent = diagnosis.dependencies(neutral.information, ignored=np.equal(*plain))
        diagnosis.warn_of_dependencies(dependent, names, "its coefficient is held at 0")
        held = list(dependent)
        plain.lower[held] = plain.upper[held] = start[held]
        optimum = self._estimator(plain, max_iterations).maximise(start)
        if bounds.lower[size] == bounds.upper[size]:
            return optimum, held

        # The dissimilarity comes last, so that it is the one to be held if the others determine it.
        order = np.append(np.flatnonzero(np.less(*plain)), size)
        scores = optimum.point.scores[order]
        if len(order) - 1 in diagnosis.dependencies(scores @ scores.T):
            return optimum, [*held, size]
        plain.lower[size], plain.upper[size] = bounds.lower[size], bounds.upper[size]
        estimator = self._estimator(plain, max_iterations)
        optimum = estimator.maximise(optimum.parameters, optimum.point)
        # A dissimilarity of 1 is ordinary, and no better known for being on its bound.
        plain.lower[size], plain.upper[size] = -np.inf, np.inf
        return optimum._replace(bounds=plain), held

    def _estimator(self, bounds: Bounds, max_iterations: int) -> Estimator:
        no_penalty = np.zeros((len(bounds.lower), len(bounds.lower)))
        return Estimator(self.within(bounds), no_penalty, max_iterations=max_iterations)
