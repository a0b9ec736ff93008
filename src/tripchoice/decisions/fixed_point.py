"""The fares at which no owner gains by moving any one of its own.

With one owner those are its best fares, and with several they are the Bertrand-Nash equilibrium. Each step is that of
Morrow and Skerlos (2011): the gradient of profit over the sensitivity of demand, which stays sound for offers that
hardly anyone books. Every second step is lengthened by the secant of the last two.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tripchoice.decisions.demand import Demand, DemandKind
from tripchoice.decisions.fares import Fares
from tripchoice.decisions.percentages import GRID, highest_peaks
from tripchoice.decisions.structure import TINY
from tripchoice.models.parallel import as_they_come

_MOST_ROUNDS = 100
_ROUNDS_WITH_SECANTS = 30
_DAMPING = 0.97
_TOLERANCES = {True: 1e-8, False: 1e-4}  # of a fare, by whether the demand is exact
_UNSETTLED = 2e-4  # a step that is still longer after all rounds is worth a warning
_LONGEST_STEP = 1.5  # a factor
_LEAST_ELASTICITY = 0.05
_SECANT_RANGE = (-30.0, 0.95)  # beyond 1 the secant leads to the least profit
_FEW_LEFT = 0.25


class Settled(NamedTuple):
    """A value for each offer."""

    multiples: np.ndarray
    probabilities: np.ndarray
    sensitivity: np.ndarray
    is_settled: np.ndarray

    def put(self, rows: np.ndarray, part: "Settled") -> None:
        """Overwrite the values of some offers."""
        for whole, values in zip(self, part, strict=True):
            whole[rows] = values


class FixedPoint:
    """Solves for the fares of some sessions, a few at a time.

    Args:
        kind: of the model's demand.
        fares: those that may move, among their rivals.
        threads: whether the model may score in several threads at once.
    """

    def __init__(self, kind: DemandKind, fares: Fares, *, threads: bool) -> None:
        self.kind, self.fares = kind, fares
        self._each: Callable[..., Iterator[Any]] = as_they_come if threads else map
        self.parts = fares.batches(kind.classes)
        self._demands: dict[int, Demand] = {}

    def solve(
        self, start: np.ndarray | None = None, surcharges: np.ndarray | None = None
    ) -> Settled:
        """The fares, as multiples of today's.

        Args:
            start: multiples near the answer, if some are known.
            surcharges: what to add to each offer's cost. A caller who gives them will solve again, so what was learnt
                of demand is kept.
        """
        size = self.fares.sets.n_offers
        result = Settled(np.ones(size), np.zeros(size), np.zeros(size), np.ones(size, dtype=bool))

        def solve_part(number: int) -> tuple[np.ndarray, Settled]:
            fares, rows = self.fares.take(self.parts[number])
            demand = self._demands.get(number) or self.kind.of(fares)
            if surcharges is not None:
                self._demands[number] = demand
                fares = replace(fares, costs=fares.costs + surcharges[rows])
            if start is None:
                return rows, self._search(demand, fares)
            return rows, self._settle(demand, fares, start[rows])

        solved = self._each(solve_part, range(len(self.parts)))
        for rows, part in tqdm(
            solved, "Fares", len(self.parts), delay=2, disable=None, leave=False
        ):
            result.put(rows, part)
        return result

    def _search(self, demand: Demand, fares: Fares) -> Settled:
        """From today's fares or, for a single owner whose profit may have several peaks, from the two highest."""
        if self.kind.has_one_peak or self.fares.has_rival_owners:
            return self._settle(demand, fares, fares.within_bounds(1.0))
        groups = fares.sets.groups
        grid = fares.within_bounds(np.geomspace(fares.lowest, fares.highest, GRID))
        profits = [fares.profits(trial, demand.probabilities(trial)) for trial in grid]
        first, second = highest_peaks(np.array(profits))
        offers = np.arange(groups.n_rows)
        result = self._settle(demand, fares, grid[groups.spread(first), offers])
        sessions = np.flatnonzero(first != second)
        if len(sessions):
            rest, rows = fares.take(sessions)
            other = self._settle(
                self.kind.of(rest), rest, grid[groups.spread(second), offers][rows]
            )
            held = rest.profits(result.multiples[rows], result.probabilities[rows])
            is_better = rest.profits(other.multiples, other.probabilities) > held
            better = rest.sets.groups.spread(is_better)
            result.put(rows[better], Settled(*(values[better] for values in other)))
        return result

    def _settle(
        self, demand: Demand, fares: Fares, multiples: np.ndarray, done: int = 0
    ) -> Settled:
        groups = fares.sets.groups
        # A session that still moves after many rounds is going round in circles, which ever shorter steps stop.
        for rounds in range(done, _MOST_ROUNDS):
            is_early = rounds < _ROUNDS_WITH_SECANTS
            damping = 1 if is_early else 0.5 * _DAMPING ** (rounds - _ROUNDS_WITH_SECANTS)
            first, result = self._step(demand, fares, multiples)
            longest = groups.max(np.abs(first))
            moving = longest > _TOLERANCES[self.kind.is_exact]
            result = result._replace(is_settled=groups.spread(longest < _UNSETTLED))
            if not moving.any():
                return result
            if groups.sizes[moving].sum() < _FEW_LEFT * groups.n_rows:
                rest, rows = fares.take(np.flatnonzero(moving))
                result.put(rows, self._settle(self.kind.of(rest), rest, multiples[rows], rounds))
                return result
            multiples = multiples + damping * first
            second = self._step(demand, fares, multiples)[0]
            change = second - first
            secant = groups.sum(second * change) / (groups.sum(change**2) + TINY)
            secant = np.where(secant < _SECANT_RANGE[1], secant.clip(_SECANT_RANGE[0]), 0)
            lengths = 1 - groups.spread(secant) if is_early else damping
            multiples = _not_too_far(fares, multiples, lengths * second)
        return result

    def _step(
        self, demand: Demand, fares: Fares, multiples: np.ndarray
    ) -> tuple[np.ndarray, Settled]:
        probabilities, gradient, sensitivity = demand.respond(multiples, fares.margins(multiples))
        sensitivity = np.maximum(sensitivity, _LEAST_ELASTICITY * probabilities / multiples)
        step = gradient * fares.moves / (sensitivity * fares.today + TINY)
        here = Settled(multiples.copy(), probabilities, sensitivity, fares.moves)
        return _not_too_far(fares, multiples, step) - multiples, here


def _not_too_far(fares: Fares, multiples: np.ndarray, step: np.ndarray) -> np.ndarray:
    reached = np.clip(multiples + step, multiples / _LONGEST_STEP, multiples * _LONGEST_STEP)
    return fares.within_bounds(reached)
