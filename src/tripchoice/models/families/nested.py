"""The nested logit, with one dissimilarity parameter shared by all nests."""

from functools import partial

import numpy as np

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.operations import derive
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.errors import InputError, suggest
from tripchoice.models.catalogue import register
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.base import Logit, LogitSettings, Observations
from tripchoice.models.logit.blocks import Block, add_points
from tripchoice.models.logit.newton import Optimum, Point, maximise
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import in_threads, single_threaded_blas

_DAY_PARTS = np.array([5, 10, 15, 19]) / 24  # night, morning, midday, afternoon, evening (which joins night)
_LEAST_DISSIMILARITY = 0.01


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
        labels = self._labels(sets)
        with single_threaded_blas():
            problem = Problem(sets, self.design_, ridge)
            flat = problem.fit_multinomial(self.settings.max_iterations)
            size = len(problem.free)
            optimum = self._climb(problem, labels, flat)
            if optimum is None:
                optimum, penalty, jacobian, self.dissimilarity_ = flat, problem.penalty, np.eye(size + 1, size), 1.0
            else:
                penalty, self.dissimilarity_ = np.pad(problem.penalty, (0, 1)), float(optimum.parameters[-1])
                jacobian = np.eye(size + 1) * self.dissimilarity_
                jacobian[:, -1] = np.append(optimum.parameters[:-1], 1)
            self.coefficients_ = problem.widen(optimum.parameters[:size] * self.dissimilarity_)
            self._record(
                [*self.design_.names, "dissimilarity"],
                np.append(self.coefficients_, self.dissimilarity_),
                np.vstack([problem.widen(jacobian[:-1].T).T, jacobian[-1]]),
                optimum,
                penalty,
                Observations.of_sessions(sets),
            )

    def _climb(self, problem: Problem, labels: np.ndarray, flat: Optimum) -> Optimum | None:
        """The optimum in (b / L, L), where the likelihood is simplest; None where L has to be held at 1."""
        sets = problem.sets
        blocks = in_threads(partial(_NestedBlock, sets, labels), problem.blocks)
        held = f"The dissimilarity of nests by '{self.nest_column_}' is held at 1, as in a multinomial logit"
        if not any(block.identifies for block in blocks):
            diagnosis.warn(f"{held}: no session has several nests, one of them with several offers. Set another nest.")
            return None

        def evaluate(parameters: np.ndarray) -> Point:
            point = add_points(in_threads(lambda block: block.point(parameters), blocks))
            return point if parameters[-1] >= _LEAST_DISSIMILARITY else point._replace(value=-np.inf)

        start, penalty = np.append(flat.parameters, 1), np.pad(problem.penalty, (0, 1))
        reach = np.append(5 / problem.spread, 0.4)
        optimum = maximise(evaluate, start, penalty, self.settings.max_iterations, problem.tolerance, reach)
        if optimum.parameters[-1] > 1:
            diagnosis.warn(
                f"{held}: the data put it at {optimum.parameters[-1]:.2f}, which no choice by utility gives."
            )
            return None
        diagnosis.warn_unless_converged(optimum, [*problem.names, "dissimilarity"])
        return optimum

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


class _NestedBlock:
    def __init__(self, sets: ChoiceSets, labels: np.ndarray, block: Block) -> None:
        rows = slice(sets.offsets[block.sessions.start], sets.offsets[block.sessions.stop])
        order, self.nests = block.groups.split_by(labels[rows])
        block.x, block.chosen = block.x.take(order, axis=1), block.chosen[order]
        self.block, self.weight = block, sets.weight[block.sessions]
        self.sessions = Groups(np.searchsorted(self.nests.offsets, block.groups.offsets))
        self.nest_choices = self.nests.sum(block.chosen)
        self.identifies = bool(((self.sessions.sizes > 1) & (self.sessions.sizes < block.groups.sizes)).any())

    def point(self, parameters: np.ndarray) -> Point:
        """log L = sum(y g'x) + (L - 1) sum(Y_m I_m) - n log sum exp(L I_m), in g = b / L and L."""
        block, nests, sessions, weight = self.block, self.nests, self.sessions, self.weight
        scaled, dissimilarity = parameters[:-1], parameters[-1]
        within, inclusive = nests.normalise(scaled @ block.x)
        between, log_sum = sessions.normalise(dissimilarity * inclusive)
        value = scaled @ block.chosen_x + (dissimilarity - 1) * sessions.sum(self.nest_choices * inclusive)

        weighted = block.x * within
        mean = nests.sum(weighted)
        expected = sessions.spread(block.total) * between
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
        return Point((value - block.total * log_sum) @ weight, scores * weight, information)
