"""An effect on utility for every level of some categories, shrunk as far as the evidence says.

The exponential of an effect has a gamma prior with mean 1, whose shape is its `strength`. At the optimum an effect is
log((strength + choices) / (strength + the choices expected without it)): a smoothed rate that allows for the offers'
other features and for the rivals that they met.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tripchoice.choice.sets import ChoiceSets

FOLDS = 5
_SPREADS = np.geomspace(0.03, 3, 25)  # of effects, among which the evidence chooses
_LEAST_EVIDENCE = 1.5  # in log-likelihood: chance alone gives more about 4 times in 100
_RIDGE = 10.0


class Levels(NamedTuple):
    """A category, or a pair of them."""

    codes: np.ndarray
    """Each offer's level."""
    keys: np.ndarray
    """A hash of each level's name."""

    def sums(self, per_offer: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, per_offer, len(self.keys))


class Fit(NamedTuple):
    coefficients: np.ndarray
    effects: dict[str, np.ndarray]
    """For each category, a value per level."""


class EffectsLogit:
    """Utility = offset + b'x + the effects of an offer's levels.

    Args:
        sets: the sessions. Those without a choice count for nothing.
        ids: the categories, by name.
        offset: a utility per offer.
    """

    def __init__(self, sets: ChoiceSets, ids: Mapping[str, Levels], offset: np.ndarray) -> None:
        self.sets, self.ids, self.offset = sets, ids, offset

    def shares(self, effects: Mapping[str, np.ndarray], more: np.ndarray | float = 0) -> np.ndarray:
        """Each offer's probability, with `more` utility."""
        utilities = self.offset + more
        for name, values in effects.items():
            utilities += values[self.ids[name].codes]
        return self.sets.groups.softmax(utilities)

    def fit(
        self,
        strengths: Mapping[str, float],
        x: np.ndarray | None = None,
        counted: np.ndarray | bool = True,
    ) -> Fit:
        """The posterior mode.

        Args:
            strengths: of the priors, for the categories that are to have effects.
            x: (terms, offers), in standard units, to estimate together with the effects.
            counted: a mask of the sessions to learn from.
        """
        from scipy.optimize import minimize  # slow to import

        groups = self.sets.groups
        weight = groups.spread(self.sets.choice_weight * counted)
        chosen = self.sets.weighted_choices * (weight > 0)
        picked = np.flatnonzero(chosen)
        x = np.empty((0, groups.n_rows)) if x is None else x
        # The search runs in coordinates in which the curvature is about 1.
        at_start = weight * self.shares({})
        whitening = np.linalg.inv(
            np.linalg.cholesky((x * at_start) @ x.T + _RIDGE * np.eye(len(x)))
        )
        units = {
            name: (strength + self.ids[name].sums(chosen + at_start) / 2) ** -0.5
            for name, strength in strengths.items()
        }
        ends = np.cumsum([len(x), *map(len, units.values())])

        def unpack(point: np.ndarray) -> Fit:
            first, *others = np.split(point, ends[:-1])
            effects = {name: own * units[name] for name, own in zip(units, others, strict=True)}
            return Fit(first @ whitening, effects)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients, effects = unpack(point)
            shares = self.shares(effects, coefficients @ x)
            excess = weight * shares - chosen
            value = _RIDGE / 2 * coefficients @ coefficients
            value -= chosen[picked] @ np.log(shares[picked] + 1e-300)
            slopes = [whitening @ (x @ excess + _RIDGE * coefficients)]
            for name, values in effects.items():
                value += strengths[name] * (np.expm1(values) - values).sum()
                slope = self.ids[name].sums(excess) + strengths[name] * np.expm1(values)
                slopes.append(slope * units[name])
            return value, np.concatenate(slopes)

        if not ends[-1]:
            return unpack(np.empty(0))
        options = {"maxiter": 60, "ftol": 1e-6, "maxcor": 6}
        best = minimize(loss, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", options=options)
        return unpack(best.x)

    def strengths(self, effects: Mapping[str, np.ndarray]) -> dict[str, float]:
        """The strength with the most evidence for each category, but for those whose levels differ by chance alone."""
        from scipy.special import gammaln

        sets, shares = self.sets, self.shares(effects)
        expected = sets.groups.spread(sets.choice_weight) * shares
        # Choices vary less than the Poisson counts that the prior suits, and weighted ones more.
        variance = expected * (1 - shares) * sets.groups.spread(sets.sampling_weight)
        dispersion = max(variance.sum() / expected.sum(), 1e-3)
        strengths = {}
        for name, levels in self.ids.items():
            seen = levels.sums(sets.weighted_choices) / dispersion
            due = levels.sums(expected) * np.exp(-effects.get(name, 0)) / dispersion
            evidence = [
                (gammaln(shape + seen) - gammaln(shape) - seen * np.log(shape + due)).sum()
                + (due - shape * np.log1p(due / shape)).sum()
                for shape in _SPREADS**-2
            ]
            if max(evidence) > _LEAST_EVIDENCE:
                strengths[name] = float(_SPREADS[np.argmax(evidence)] ** -2)
        return strengths


class Slopes:
    """How much more than others each level of a context column likes a feature: one Newton step from 0.

    Args:
        logit: has the sessions.
        shares: each offer's probability if all levels were alike.
        feature: a value per offer.
    """

    def __init__(self, logit: EffectsLogit, shares: np.ndarray, feature: np.ndarray) -> None:
        sets, groups = logit.sets, logit.sets.groups
        centred = feature - groups.spread(groups.sum(shares * feature))
        self.starts = groups.starts
        self.score = groups.sum(sets.weighted_choices * centred)
        self.information = sets.choice_weight * groups.sum(shares * centred**2)
        self.dispersion = np.average(sets.sampling_weight, weights=self.information + 1e-12)

    def _sums(self, levels: Levels, counted: np.ndarray | bool) -> list[np.ndarray]:
        of_sessions = Levels(levels.codes[self.starts], levels.keys)
        return [
            of_sessions.sums(part * counted / self.dispersion)
            for part in (self.score, self.information)
        ]

    def precision(self, levels: Levels) -> float | None:
        """That of the normal prior with the most evidence, or None if the levels differ by chance alone."""
        score, information = self._sums(levels, True)
        evidence = [
            (score**2 / (information + precision) - np.log1p(information / precision)).sum() / 2
            for precision in _SPREADS**-2
        ]
        best = float(_SPREADS[np.argmax(evidence)] ** -2)
        return best if max(evidence) > _LEAST_EVIDENCE else None

    def fit(
        self, levels: Levels, precision: float, counted: np.ndarray | bool = True
    ) -> np.ndarray:
        """A slope for each level, from the sessions of a mask."""
        score, information = self._sums(levels, counted)
        return score / (information + precision)
