"""What clicks say of the tastes that bookings show, as a prior on a logit's coefficients.

The prior is of their proportions alone, so bookings set the scale and the probabilities stay calibrated. Its strength
is the share of the clicks' information under which the bookings are likeliest (a power prior), and may be none.
"""

from typing import NamedTuple

import numpy as np

from tripchoice.models.logit.blocks import Blocks, LogitLikelihood
from tripchoice.models.logit.estimator import Estimator
from tripchoice.models.logit.shrinkage import evidence_ridge

_TYPICAL_COEFFICIENT = 0.2
_WORTHS = np.geomspace(0.003, 1, 12)
_BEYOND_NOISE = 3.0  # standard deviations of a chi-square


class Guide(NamedTuple):
    penalty: np.ndarray
    worth: float
    """The share of a click's information that counts for bookings."""
    scale: float
    """How much stronger tastes are in bookings than in clicks."""


class _Quadratic(NamedTuple):
    """The log-likelihood pull'b - b' information b / 2, and the ridge that the evidence gives it."""

    information: np.ndarray
    pull: np.ndarray
    ridge: np.ndarray

    @classmethod
    def of(cls, blocks: Blocks, units: np.ndarray, groups: list[str]) -> "_Quadratic":
        ridge = np.diag((units / _TYPICAL_COEFFICIENT) ** 2)
        estimates = np.zeros(len(units))
        for _ in range(2):
            optimum = Estimator(LogitLikelihood(blocks), ridge, 0.01).maximise(estimates)
            estimates, information = optimum.parameters, optimum.point.information
            pull = (information + ridge) @ estimates
            ridge = np.diag(evidence_ridge(information, pull, units, groups, _TYPICAL_COEFFICIENT))
        return cls(information, pull, ridge)

    def evidence(self, penalty: np.ndarray) -> float:
        """The log of the marginal likelihood under a normal prior of this precision, plus a constant."""
        precision = self.information + penalty
        fit = self.pull @ np.linalg.solve(precision, self.pull)
        return (fit - np.linalg.slogdet(precision)[1] + np.linalg.slogdet(penalty)[1]) / 2


def click_guide(
    bookings: Blocks, clicks: Blocks, units: np.ndarray, groups: list[str]
) -> Guide | None:
    """The prior, or None where clicks are noise or follow other tastes.

    Args:
        bookings: blocks whose choices are the bookings.
        clicks: the same columns, with the clicks among the offers that were not booked as choices.
        units: the size of a standard unit of each column.
        groups: the columns of one group share the strength of a ridge.
    """
    clicked = _Quadratic.of(clicks, units, groups)
    covariance = np.linalg.inv(clicked.information + clicked.ridge)
    tastes = covariance @ clicked.pull
    shrunk = covariance @ clicked.information
    by_chance = np.trace(shrunk) + _BEYOND_NOISE * np.sqrt(2 * np.sum(shrunk * shrunk.T))
    if tastes @ clicked.pull <= by_chance:
        return None
    booked = _Quadratic.of(bookings, units, groups)
    scale = float(tastes @ booked.pull / (tastes @ booked.information @ tastes))
    if not scale > 0:
        return None
    along = clicked.information @ tastes
    whole = (clicked.information - np.outer(along, along) / (along @ tastes)) / scale**2
    evidence = [booked.evidence(booked.ridge + worth * whole) for worth in _WORTHS]
    if max(evidence) <= booked.evidence(booked.ridge):
        return None
    worth = float(_WORTHS[np.argmax(evidence)])
    return Guide(worth * whole, worth, scale)
