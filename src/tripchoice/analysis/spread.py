"""How a mixed logit's tastes, and so willingness to pay, differ between travellers."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tripchoice.analysis.intervals import Estimate, Z
from tripchoice.analysis.uncertainty import Uncertainty
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.families.mixed import MixedLogit

PERCENTILES = {"10th percentile": 0.1, "median": 0.5, "90th percentile": 0.9}
SOME_LIKE_PRICE = (
    "The model has {:.0%} of travellers like a higher price, so their willingness to pay has no distribution. "
    "Make the taste for price -lognormal, or leave it out of `random`."
)
_MOST_WHO_LIKE_PRICE = 0.01
_NEIGHBOURS = 0.03  # the share of travellers on each side of a percentile who show how it moves


class _Departures(NamedTuple):
    """From the mean coefficients, for the columns that vary."""

    values: np.ndarray
    """(columns, sessions or travellers)."""
    loadings: np.ndarray


class TasteSpread:
    """A mixed logit's travellers, in some sessions."""

    def __init__(self, uncertainty: Uncertainty, sets: ChoiceSets) -> None:
        assert isinstance(uncertainty.logit, MixedLogit)
        self.uncertainty, self.logit = uncertainty, uncertainty.logit
        self._searches = sets.first_offers()
        self.columns = self.logit.tastes_.varying
        self._mean_loadings = uncertainty.loadings(lambda logit: logit.coefficients_)
        self.of_sessions = self._departures(MixedLogit.mean_coefficients)
        """What each session's context does to the mean tastes."""

    def _departures(self, read: Callable[..., np.ndarray]) -> _Departures:
        def from_mean(logit: MixedLogit) -> np.ndarray:
            coefficients = read(logit, self._searches)[self.columns]
            return coefficients - logit.coefficients_[self.columns, None]

        return _Departures(from_mean(self.logit), self.uncertainty.loadings(from_mean))  # type: ignore[arg-type]

    @cached_property
    def _of_travellers(self) -> _Departures:
        return self._departures(MixedLogit.population)

    def percentiles(
        self, gain: np.ndarray, saving: np.ndarray, weight: np.ndarray
    ) -> dict[str, Estimate]:
        """Of the travellers' willingness to pay for the typical change.

        Args:
            gain: the mean change in each column of the design.
            saving: the same for one unit of currency less.
            weight: of each session.
        """
        departures = self._of_travellers
        count = departures.values.shape[1]
        weight = weight[np.arange(count) * len(weight) // count]
        weight = weight / weight.sum()
        gains, savings = (
            self.logit.coefficients_ @ change + change[self.columns] @ departures.values
            for change in (gain, saving)
        )
        like_price = weight[savings <= 0].sum()
        if like_price > _MOST_WHO_LIKE_PRICE:
            return dict.fromkeys(PERCENTILES, Estimate.withheld(SOME_LIKE_PRICE.format(like_price)))

        values = gains / savings
        order = np.argsort(values)
        order = order[(weight[order] > 0) & (savings[order] > 0)]
        below = (weight[order].cumsum() - weight[order] / 2) / weight[order].sum()
        has_one_sign = values[order[0]] * values[order[-1]] > 0
        estimates = {}
        for name, share in PERCENTILES.items():
            near = order[np.abs(below - share) <= _NEIGHBOURS + weight.max()]
            # (columns, travellers): how each one's value moves with their coefficients
            slopes = (gain[:, None] - saving[:, None] * values[near]) / savings[near]
            slopes *= weight[near] / weight[near].sum()
            loadings = self._mean_loadings @ slopes.sum(axis=1)
            loadings += np.tensordot(departures.loadings[..., near], slopes[self.columns])
            value = float(np.interp(share, below, values[order]))
            estimates[name] = _with_interval(value, float(np.linalg.norm(loadings)), has_one_sign)
        return estimates


def _with_interval(value: float, error: float, has_one_sign: bool) -> Estimate:
    """A value that cannot cross 0 errs by a factor, not by an amount."""
    if not has_one_sign:
        return Estimate.normal(value, error)
    factor = math.exp(min(Z * error / abs(value), 700))
    low, high = sorted([value / factor, value * factor])
    return Estimate(value, low, high)
