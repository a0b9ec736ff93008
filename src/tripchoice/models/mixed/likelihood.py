"""The simulated likelihood of a mixed logit, with its exact derivatives."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import reduce
from typing import Self

import numpy as np

from tripchoice.models.logit.likelihood import Likelihood, Point
from tripchoice.models.mixed.draws import Draws, Focus, FocusedDraws
from tripchoice.models.mixed.people import People, PeopleBlock
from tripchoice.models.mixed.simulation import Simulation
from tripchoice.models.mixed.tastes import DrawnTastes, Tastes
from tripchoice.models.parallel import in_threads

_Reader = Callable[[Simulation], Sequence[np.ndarray]]
_MOST_FOCUSINGS = 12
_FOCUSED = 1.15  # a revision that multiplies the effective draws by less has little left to gain


class MixedLikelihood(Likelihood):
    """It has an observation for each member of `people`.

    Args:
        tastes: the model's.
        people: who chose what.
        x: (offers, columns), with the fixed columns first and then the varying ones.
        context: (members, columns of context).
        draws: every person's.
    """

    hessian_is_costly = True

    def __init__(
        self, tastes: Tastes, people: People, x: np.ndarray, context: np.ndarray, draws: Draws
    ) -> None:
        self.tastes, self.people, self.x = tastes, people, x
        self.context = context.astype(x.dtype)
        self.draws, self.used = draws, range(draws.count)
        self.has_hessian = tastes.bends_only_lognormals

    def with_draws(self, draws: Draws, used: range | None = None) -> Self:
        """The same likelihood, sharing its data, over other draws or some of them."""
        changed = copy(self)
        changed.draws, changed.used = draws, used or range(draws.count)
        return changed

    def serves(self, parameters: np.ndarray) -> bool:
        """Whether its draws let the search get as far as it would, having reached these parameters."""
        return True

    def _normals(
        self, members: np.ndarray, parameters: np.ndarray, draws: range
    ) -> tuple[np.ndarray, np.ndarray | float]:
        return self.draws.of(self.people.person[members], slice(draws.start, draws.stop))

    def _scores(self, simulation: Simulation) -> np.ndarray:
        return simulation.scores()

    def _simulate(self, block: PeopleBlock, parameters: np.ndarray, draws: range) -> Simulation:
        x = self.x.take(block.rivals, axis=0)
        x -= self.x[block.chosen][:, :, None]
        normals, log_importance = self._normals(block.members, parameters, draws)
        context = self.context[block.members]
        drawn = DrawnTastes(self.tastes, parameters.astype(x.dtype), normals, context)
        return Simulation(block, x, drawn, log_importance)

    def _of_block(
        self, block: PeopleBlock, parameters: np.ndarray, read: _Reader | None
    ) -> list[np.ndarray]:
        """Each member's log-likelihood, and then the sums of what is read from each part of the draws."""
        step = block.draws_at_once
        parts = [self.used[start : start + step] for start in range(0, len(self.used), step)]
        log_sum = np.full(len(block.members), -np.inf)
        for part in parts:
            simulation = self._simulate(block, parameters, part)
            log_sum = np.logaddexp(log_sum, simulation.log_sum())
        totals: Sequence[np.ndarray] = []
        for part in reversed(parts if read else []):
            if part is not parts[-1]:  # to keep them all would take too much memory
                simulation = self._simulate(block, parameters, part)
            simulation.weigh(log_sum)
            found = read(simulation) if read else []
            totals = list(map(np.add, totals, found)) if totals else found
        return [log_sum - math.log(len(self.used)), *totals]

    def by_member(self, parameters: np.ndarray, read: _Reader | None = None) -> list[np.ndarray]:
        """Each member's log-likelihood, and whatever else is read with a row for each."""
        return self._gather(self._over_blocks(parameters, read))

    @property
    def _blocks(self) -> list[PeopleBlock]:
        return self.people.blocks(len(self.used), len(self.tastes.places))

    def _over_blocks(self, parameters: np.ndarray, read: _Reader | None) -> list[list[np.ndarray]]:
        with np.errstate(over="ignore"):
            return in_threads(lambda block: self._of_block(block, parameters, read), self._blocks)

    def _gather(self, of_blocks: list[list[np.ndarray]]) -> list[np.ndarray]:
        order = np.argsort(np.concatenate([block.members for block in self._blocks]))
        return [
            np.concatenate(rows, dtype=np.float64)[order] for rows in zip(*of_blocks, strict=True)
        ]

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        values, scores = self.by_member(parameters, lambda simulation: [self._scores(simulation)])
        return float(self.people.weight @ values), self.people.weight @ scores

    def point(self, parameters: np.ndarray) -> Point:
        weight = self.people.weight
        size = len(parameters)

        def read(simulation: Simulation) -> list[np.ndarray]:
            if not self.has_hessian:
                return [self._scores(simulation), np.zeros((size, size))]
            return [
                self._scores(simulation),
                simulation.information(weight[simulation.block.members]),
            ]

        of_blocks = self._over_blocks(parameters, read)
        within = reduce(np.add, (found.pop() for found in of_blocks))
        values, scores = self._gather(of_blocks)
        weighted = scores.T * weight
        information = (within + within.T) / 2 + weighted @ scores
        return Point(float(weight @ values), weighted, information)

    def simulation_error(self, parameters: np.ndarray) -> float:
        """The root mean square error of the value, from how the two halves of each member's draws differ.

        The log of a mean with relative variance v is also too low by v / 2, which adds up over the members.
        """
        middle = len(self.used) // 2
        first, second = (
            self.with_draws(self.draws, half).by_member(parameters)[0]
            for half in (self.used[:middle], self.used[middle:])
        )
        variances = np.tanh((first - second) / 2) ** 2
        weight = self.people.weight
        return math.sqrt(weight**2 @ variances + (weight @ variances / 2) ** 2)

    def focused(self, parameters: np.ndarray) -> "MixedLikelihood":
        """With each person's draws moved to where their choices put their tastes. It needs a panel."""
        size = len(self.people), len(self.tastes.random)
        focus, before = self.draws.focus or Focus.of_prior(*size), 0.0
        for turn in range(1, _MOST_FOCUSINGS + 1):
            trial = self.with_draws(FocusedDraws(self.draws, focus, turn))
            _, mean, squares, concentration = trial.by_member(parameters, _posterior_moments)
            found = Focus(mean, squares - mean[:, :, None] * mean[:, None])
            focus = focus.revised(found, 1 / concentration)
            effective = 1 / concentration.mean()
            if len(self.tastes.random) < effective < _FOCUSED * before:
                break
            before = effective
        return self.with_draws(FocusedDraws(self.draws, focus))


def _posterior_moments(simulation: Simulation) -> list[np.ndarray]:
    """Of the standard normal draws. The last is one over the effective number of draws."""
    normals, posterior = simulation.drawn.normals, simulation.posterior
    weighted = normals * posterior[:, None]
    return [weighted.sum(axis=2), weighted @ normals.swapaxes(1, 2), (posterior**2).sum(axis=1)]
