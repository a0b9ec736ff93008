"""The logistic regression of booking on a few columns, and on a shrunk effect for each group of searches."""

from collections.abc import Sequence

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.conversion.conversion import expit, log_expit
from tripchoice.models.conversion.groups import of_groups
from tripchoice.models.logit.estimator import Estimator, Optimum
from tripchoice.models.logit.likelihood import Bounds, Likelihood, Point
from tripchoice.models.logit.newton import invert_apart

_SWEEPS = 3
_NEWTON_STEPS = 4
_LEAST_EVIDENCE = 2.0  # standard errors, that groups differ at all
_FEWEST_CLUSTERS = 10


def booking_rate(searches: ChoiceSets) -> tuple[float, float]:
    """The share of searches that were booked, and the sampling variance of its log-odds."""
    booked, searched = searches.choice_weight, searches.search_weight
    rate = float(booked.sum() / searched.sum())
    noise = ((booked - rate * searched) ** 2 / searches.n_copies).sum()
    information = searched.sum() * rate * (1 - rate)
    return rate, float(noise / information**2) if rate < 1 else 0.0


class BookingRegression(Likelihood):
    """The likelihood of who booked.

    Args:
        searches: booked and unbooked sessions.
        columns: (parameters, sessions).
        places: for each way of grouping, the place of each session's group, or -1.
    """

    def __init__(
        self, searches: ChoiceSets, columns: np.ndarray, places: Sequence[np.ndarray]
    ) -> None:
        self.columns, self.places = columns, places
        self.people = None if searches.panel is None else searches.people
        self.copies = searches.n_copies
        self.rate, variance = booking_rate(searches)
        # On this scale the information is the variance of the score, as penalties assume, whatever the sampling.
        information = searches.search_weight.sum() * self.rate * (1 - self.rate)
        self.scale = 1 / (variance * information) if variance > 0 else 1.0
        self.booked = self.scale * searches.choice_weight
        self.searched = self.scale * searches.search_weight

    def point(self, parameters: np.ndarray) -> Point:
        log_odds = parameters @ self.columns + self.offset
        value = self.booked @ log_odds + self.searched @ log_expit(-log_odds)
        surprise, curvature = self._derivatives(log_odds)
        information = (self.columns * curvature) @ self.columns.T
        return Point(float(value), self.columns * surprise, information)

    def _derivatives(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = expit(log_odds)
        return self.booked - self.searched * chance, self.searched * chance * (1 - chance)

    def solve(self, start: np.ndarray, penalty: np.ndarray, bounds: Bounds) -> Optimum:
        """Fit the columns' coefficients and the groups' effects in turn.

        Args:
            start: the first coefficients.
            penalty: the precision of their prior.
            bounds: of the coefficients.

        Returns:
            Their optimum. The groups' part is left in `effects` and `variances`.
        """
        self.bounds = bounds
        # The effects of an earlier solution would hide how much the groups differ.
        self.offset = np.zeros(len(self.booked))
        self.effects = [np.zeros(group.max() + 1) for group in self.places]
        self.variances = [np.zeros(group.max() + 2) for group in self.places]
        """Of each group's effect, and last of an unknown group's."""
        estimator = Estimator(self, penalty)
        optimum = estimator.maximise(start)
        for sweep in range(_SWEEPS if self.places else 0):
            explained = optimum.parameters @ self.columns
            for way in range(len(self.places)):
                if sweep == 0:
                    self.variances[way][-1] = self._variance_between(way, explained)
                self._update_effects(way, explained)
            optimum = estimator.maximise(optimum.parameters)
        return optimum

    def _by_group(self, way: int, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.places[way] + 1, values)[1:]

    def _variance_between(self, way: int, explained: np.ndarray) -> float:
        """From the products of the surprises of two searches of one group, which sampling does not bias."""

        def products(values: np.ndarray) -> float:
            with_itself = self._by_group(way, values**2 / self.copies).sum()
            return float((self._by_group(way, values) ** 2).sum() - with_itself)

        surprise, curvature = self._derivatives(explained + self.offset)
        observed, scale = products(surprise), products(curvature)
        if not (scale > 0 and observed > _LEAST_EVIDENCE * np.sqrt(2 * scale)):
            return 0.0
        return observed / scale

    def _update_effects(self, way: int, explained: np.ndarray) -> None:
        effects, variances = self.effects[way], self.variances[way]
        for _ in range(_NEWTON_STEPS if variances[-1] else 0):
            surprise, curvature = self._derivatives(explained + self.offset)
            variances[:-1] = 1 / (self._by_group(way, curvature) + 1 / variances[-1])
            gradient = self._by_group(way, surprise) - effects / variances[-1]
            step = np.clip(gradient * variances[:-1], -1, 1)
            effects += step
            self.offset += of_groups(step, self.places[way])

    def hessian_covariance(self, optimum: Optimum) -> np.ndarray:
        """A coefficient on a bound is no better known for being there."""
        is_fixed = np.equal(*optimum.bounds)
        return invert_apart(optimum.point.information + optimum.penalty, is_fixed) * ~is_fixed

    def covariance(self, optimum: Optimum) -> np.ndarray:
        """Robust, and clustered in a panel."""
        bread = self.hessian_covariance(optimum)
        scores = optimum.point.scores / np.sqrt(self.copies)
        if self.people is not None and self.people.max() >= _FEWEST_CLUSTERS:
            scores = np.array([np.bincount(self.people, row) for row in optimum.point.scores])
        return bread @ (scores @ scores.T + optimum.penalty) @ bread.T
