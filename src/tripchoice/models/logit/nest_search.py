"""The search for the coefficients and the parameters of a graph of nests."""

from typing import NamedTuple

import numpy as np

from tripchoice.errors import InputError
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.estimator import Estimator, Optimum
from tripchoice.models.logit.likelihood import Bounds, Limits
from tripchoice.models.logit.nest_graph import FLAT
from tripchoice.models.logit.nest_likelihood import NestBlock, NestLikelihood
from tripchoice.models.logit.newton import diagonal_blocks
from tripchoice.models.logit.problem import Problem

_LEAST_DISSIMILARITY = 0.01
_LEAST_SHARE = 1e-6
_MAX_STEP = 0.4
_CROSSED_START = 0.8  # of a dissimilarity: at 1 the allocations have no effect
_SPREAD_OF_NESTS = 0.15  # under a ridge, of the dissimilarities of one level
_PULL_TO_FLAT = 0.2  # under a ridge, the prior's standard deviation around a dissimilarity of 1
_SHARE_RIDGE = 1e-6  # keeps a share that has no effect from wandering


class GraphParameter(NamedTuple):
    """A dissimilarity, or a share in an allocation."""

    name: str
    parent: int = FLAT
    """The slot of the dissimilarity that it may not exceed."""
    level: int | None = None
    """Under a ridge, the dissimilarities of one level are pulled toward one another."""
    share: float | None = None
    """For a share, its first guess."""


class GraphSearch:
    """Keeps each dissimilarity at or below its parent's, as a choice by utility requires, by tying one that is not."""

    def __init__(
        self, problem: Problem, blocks: list[NestBlock], parameters: list[GraphParameter]
    ) -> None:
        self.problem, self.parameters = problem, parameters
        self.first = len(problem.free)
        self.names = [*problem.names, *(parameter.name for parameter in parameters)]
        self.is_share = np.array([parameter.share is not None for parameter in parameters])
        self.tied: list[int] = []
        informative = set().union(*(block.tree.informative_slots() for block in blocks))
        self.idle = [slot for slot in self._by_default() if slot not in informative]

        # Limits on the coefficients other than signs would not be simple bounds in scaled units.
        is_scaled = len(parameters) == 1 and np.isin(problem.bounds, [-np.inf, 0, np.inf]).all()
        likelihood = NestLikelihood(
            blocks, np.arange(len(self.names)), self.first if is_scaled else None
        )
        max_step = np.append(
            5 / problem.spread.clip(1e-300), np.where(self.is_share, _MAX_STEP / 2, _MAX_STEP)
        )
        self.likelihood = likelihood.within(Bounds.named(self.names, self._limits()), max_step)
        for slot in self.idle:
            self._tie(slot)

    def _by_default(self) -> list[int]:
        """The slots of the dissimilarities for which the user has set no limits."""
        slots = np.flatnonzero(~self.is_share).tolist()
        return [slot for slot in slots if self.parameters[slot].name not in self.problem.limits]

    def _limits(self) -> Limits:
        limits = dict(self.problem.limits)
        floors = np.full(len(self.parameters) + 1, _LEAST_DISSIMILARITY)
        for slot, (name, parent, _, share) in reversed(list(enumerate(self.parameters))):
            lower, upper = limits.get(name, (floors[slot] if share is None else 0, 1))
            if share is not None and lower <= 1 and upper >= 0:
                limits[name] = tuple(np.clip([lower, upper], _LEAST_SHARE, 1 - _LEAST_SHARE))
            elif share is None and upper > 0:
                limits[name] = lower if lower > 0 else min(_LEAST_DISSIMILARITY, upper), upper
                floors[parent] = max(floors[parent], min(lower, 1))
            else:
                raise InputError(
                    f"'{name}' must lie {'above 0' if share is None else 'between 0 and 1'}."
                )
        return limits

    def _tie(self, slot: int) -> None:
        """Make a dissimilarity, and those already tied to it, follow its parent's, or else stay at 1."""
        own, parent = self.first + slot, self.parameters[slot].parent
        source, bounds = self.likelihood.source, self.likelihood.bounds
        bounds.lower[own] = bounds.upper[own] = 1
        if parent != FLAT:
            source[source == own] = source[self.first + parent]

    def _penalty(self) -> np.ndarray:
        penalty = np.diag(self.is_share * _SHARE_RIDGE * self.problem.unit_of_likelihood)
        levels = np.array([parameter.level for parameter in self.parameters])
        is_free = np.less(*self.likelihood.bounds)[self.first :]
        for level in {*levels} - {None} if self.problem.ridge else ():
            members = (levels == level) & is_free
            penalty += (
                np.diag(members) - np.outer(members, members) / max(members.sum(), 1)
            ) / _SPREAD_OF_NESTS**2
        # Smaller coefficients suit lower dissimilarities, so a ridge on those alone would invent nests.
        if self.problem.ridge:
            penalty += np.diag(is_free & ~self.is_share) / _PULL_TO_FLAT**2
        return diagonal_blocks(self.problem.penalty, penalty)

    def maximise(self, coefficients: np.ndarray, max_iterations: int) -> Optimum:
        """The optimum, from the multinomial logit's coefficients."""
        dissimilarity = _CROSSED_START if self.is_share.any() else 1
        start = np.append(
            coefficients, [parameter.share or dissimilarity for parameter in self.parameters]
        )
        prior = np.pad(np.where(self.is_share, start[self.first :], 1), (self.first, 0))
        guide = self.problem.guide(np.eye(self.first, len(start)))
        while True:
            estimator = Estimator(
                self.likelihood,
                self._penalty(),
                self.problem.tolerance,
                max_iterations,
                prior,
                guide,
            )
            optimum = estimator.maximise(start)
            start = optimum.parameters
            values = np.append(self.likelihood.estimates(start)[0][self.first :], 1)
            excess = {
                slot: values[slot] - values[self.parameters[slot].parent]
                for slot in self._by_default()
            }
            # One for each parent at a time, since tying it raises the parent.
            ranked = sorted((slot for slot in excess if excess[slot] > 0), key=excess.__getitem__)
            worst = {self.parameters[slot].parent: slot for slot in ranked}
            if not worst:
                return optimum
            for slot in sorted(worst.values()):
                self.tied.append(slot)
                self._tie(slot)

    def notes(self, optimum: Optimum) -> dict[str, str]:
        """Warn of the graph's parameters that are tied or have no effect, and say which is which."""
        names = self.names[self.first :]
        variance = optimum.covariance().diagonal()[self.first :]
        idle_shares = np.flatnonzero(self.is_share & (variance > 0.1 / _SHARE_RIDGE)).tolist()
        if self.idle:
            value = (
                "1"
                if all(self.parameters[slot].parent == FLAT for slot in self.idle)
                else "the level above's"
            )
            diagnosis.warn(
                f"The data cannot identify {diagnosis.quoted(names, self.idle)}, so it is held at {value}: no session "
                "has several offers or nests within such a nest, and others outside it. Set other nests."
            )
        if idle_shares:
            diagnosis.warn(
                f"The data cannot identify {diagnosis.quoted(names, idle_shares)}: an allocation has no effect where "
                "the dissimilarities are 1. Set other nests."
            )
        if self.tied:
            diagnosis.warn(
                f"On a bound: {diagnosis.quoted(names, self.tied)} is held at the dissimilarity of the level above, "
                "which no choice by utility lets it exceed. Try the levels in the other order."
            )
        unidentified = {names[slot]: diagnosis.UNIDENTIFIED for slot in [*self.idle, *idle_shares]}
        return unidentified | {names[slot]: diagnosis.ON_BOUND for slot in self.tied}
