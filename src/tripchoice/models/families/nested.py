"""The nested logit, with one dissimilarity parameter shared by all nests."""

from functools import partial
from typing import Self

import numpy as np

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.operations import derive
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.errors import InputError, suggest
from tripchoice.models.catalogue import register
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.base import Logit, LogitSettings, Observations
from tripchoice.models.logit.blocks import Block
from tripchoice.models.logit.estimator import Estimator
from tripchoice.models.logit.likelihood import Bounds, Likelihood, Point
from tripchoice.models.logit.newton import diagonal_blocks
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import in_threads, single_threaded_blas

_DAY_PARTS = np.array([5, 10, 15, 19]) / 24  # night, morning, midday, afternoon, evening (which joins night)
_DISSIMILARITY_BOUNDS = {"dissimilarity": (0.01, 1.0)}


class NestedSettings(LogitSettings):
    nest: str | None = None
    """`carrier`, `time_of_day`, `stops` or a feature's name. Unset: the carrier, or else the first category."""


@register("nested")
class NestedLogit(Logit):
    """P(k) = P(k | m) P(m), with P(k | m) a softmax of b'x / L within nest m, and P(m) a softmax of L I_m.

    I_m = log sum exp(b'x / L) over the nest. L is `dissimilarity_`: at 1 this is the multinomial logit, and
    below 1 the offers of a nest compete mostly with one another. Settings: see `NestedSettings`.
    """

    settings: NestedSettings

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        self.design_, ridge = self._plan(sets)
        self.nest_column_, self.day_length_ = self._find_nest(sets)
        names = [*self.design_.names, *_DISSIMILARITY_BOUNDS]
        with single_threaded_blas():
            problem = Problem(sets, self.design_, ridge, self._limits(names))
            start = np.append(problem.fit_multinomial(self.settings.max_iterations).parameters, 1)
            likelihood = self._likelihood(problem)
            estimator = Estimator(
                likelihood, np.pad(problem.penalty, (0, 1)), problem.tolerance, self.settings.max_iterations
            )
            optimum = estimator.maximise(start)
            coefficients, (self.dissimilarity_,) = np.split(optimum.parameters, [len(problem.free)])
            self.coefficients_ = problem.widen(coefficients) * (self.dissimilarity_ if likelihood.is_scaled else 1)
            jacobian = diagonal_blocks(problem.jacobian, np.eye(1))
            if likelihood.is_scaled:
                jacobian = jacobian @ _jacobian(coefficients, self.dissimilarity_)
            estimates = np.append(self.coefficients_, self.dissimilarity_)
            self._record(names, estimates, jacobian, optimum, Observations.of_sessions(sets), problem.separated)

    def _likelihood(self, problem: Problem) -> "_NestedLikelihood":
        blocks = in_threads(partial(_NestedBlock, self._labels(problem.sets)), problem.blocks)
        limits = {**_DISSIMILARITY_BOUNDS, **problem.limits}
        if not any(block.identifies for block in blocks):
            limits |= {"dissimilarity": (1, 1)}
            diagnosis.warn(
                f"The dissimilarity of nests by '{self.nest_column_}' is held at 1, as in a multinomial logit: "
                "no session has several nests, one of them with several offers. Set another nest."
            )
        bounds = Bounds.named([*problem.names, *_DISSIMILARITY_BOUNDS], limits)
        is_scaled = np.isin(problem.bounds, [-np.inf, 0, np.inf]).all()
        return _NestedLikelihood(blocks, bool(is_scaled)).within(
            bounds, np.append(5 / problem.spread.clip(1e-300), 0.4)
        )

    def with_estimates(self, estimates: np.ndarray) -> Self:
        changed = super().with_estimates(estimates)
        changed.dissimilarity_ = estimates[-1]
        return changed

    def _find_nest(self, sets: ChoiceSets) -> tuple[str, int]:
        layout, nest = sets.layout, self.settings.nest
        roles = {"carrier": layout.carrier, "time_of_day": layout.departure, "stops": layout.stops}
        if nest is None:
            return layout.carrier or _likeliest_grouping(sets), 0
        column = nest if nest in sets.features else roles.get(nest)
        if column is None:
            known = [*(role for role, name in roles.items() if name), *sets.features]
            raise InputError(f"The offers cannot be nested by '{nest}'. {suggest(nest, known)}")
        return column, layout.day_length if column == layout.departure else 0

    def _labels(self, sets: ChoiceSets) -> np.ndarray:
        if self.day_length_:
            return np.digitize(derive(sets, "day_share", self.nest_column_, self.day_length_), _DAY_PARTS) % 4
        return raw(sets.features[self.nest_column_])

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        scaled = self.design_.utilities(sets, self.coefficients_ / self.dissimilarity_)
        order, nests = sets.groups.split_by(self._labels(sets))
        scaled[order] += (self.dissimilarity_ - 1) * nests.spread(nests.normalise(scaled[order])[1])
        return scaled


def _likeliest_grouping(sets: ChoiceSets) -> str:
    """The first category that varies, or else the feature with the fewest values."""
    for name, column in sets.features.items():
        if isinstance(column, Category) and len(column.levels) > 1:
            return name
    values = {name: len(np.unique(raw(column))) for name, column in sets.features.items()}
    return min(values, key=lambda name: (values[name] < 2, values[name]))


class _NestedLikelihood(Likelihood):
    """Its parameters are b / L and L, in which it is nearly concave; or b and L, where b has limits other than 0."""

    def __init__(self, blocks: list["_NestedBlock"], is_scaled: bool) -> None:
        self.blocks, self.is_scaled = blocks, is_scaled

    def point(self, parameters: np.ndarray) -> Point:
        coefficients, (dissimilarity,) = np.split(parameters, [-1])
        scaled = coefficients if self.is_scaled else coefficients / dissimilarity
        point = Point.joined(in_threads(lambda block: block.point(scaled, dissimilarity), self.blocks))
        if self.is_scaled:
            return point
        jacobian = np.linalg.inv(_jacobian(scaled, dissimilarity))
        scores = jacobian.T @ point.scores
        # b = L (b / L) bends, which the gradient in b turns into curvature.
        bend = np.outer(np.append(scores.sum(axis=1)[: len(scaled)], 0), np.append(0 * scaled, 1))
        return Point(point.value, scores, jacobian.T @ (point.information + bend + bend.T) @ jacobian)


def _jacobian(scaled: np.ndarray, dissimilarity: float) -> np.ndarray:
    """d (b, L) / d (b / L, L)."""
    return np.column_stack([dissimilarity * np.eye(len(scaled) + 1, len(scaled)), np.append(scaled, 1)])


class _NestedBlock:
    def __init__(self, labels: np.ndarray, block: Block) -> None:
        order, self.nests = block.groups.split_by(labels[block.offers])
        block.x, block.chosen = block.x.take(order, axis=1), block.chosen[order]
        self.block = block
        self.sessions = Groups(np.searchsorted(self.nests.offsets, block.groups.offsets))
        self.nest_choices = self.nests.sum(block.chosen)
        self.identifies = bool(((self.sessions.sizes > 1) & (self.sessions.sizes < block.groups.sizes)).any())

    def point(self, scaled: np.ndarray, dissimilarity: float) -> Point:
        """log L = sum(y g'x) + (L - 1) sum(Y_m I_m) - n log sum exp(L I_m), in g = b / L and L."""
        block, nests, sessions, weight = self.block, self.nests, self.sessions, self.block.weight
        within, inclusive = nests.normalise(scaled @ block.x)
        between, log_sum = sessions.normalise(dissimilarity * inclusive)
        value = scaled @ block.chosen_x + (dissimilarity - 1) * sessions.sum(self.nest_choices * inclusive)

        weighted = block.x * within
        mean = nests.sum(weighted)
        expected = sessions.spread(block.n_choices) * between
        surprise = self.nest_choices - expected
        slope = dissimilarity * surprise - self.nest_choices  # d log L / d I_m
        scores = np.vstack([block.chosen_x + sessions.sum(mean * slope), sessions.sum(surprise * inclusive)])

        nest_weight = sessions.spread(weight)
        moves = np.vstack([dissimilarity * mean, inclusive])  # d (L I_m) / d parameters
        moves -= sessions.spread(sessions.sum(moves * between))
        information = (moves * (expected * nest_weight)) @ moves.T
        weighted *= nests.spread(slope * nest_weight)
        information[:-1, :-1] -= weighted @ block.x.T - (mean * (slope * nest_weight)) @ mean.T
        cross = mean @ (surprise * nest_weight)
        information[:-1, -1] -= cross
        information[-1, :-1] -= cross
        return Point((value - block.n_choices * log_sum) @ weight, scores * weight, information)
