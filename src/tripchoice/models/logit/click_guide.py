"""What clicks say of the tastes that bookings show, as a prior on a logit's coefficients.

The prior is of their proportions alone, so bookings set the scale and the probabilities stay calibrated. Its strength
is the share of the clicks' information under which the bookings are likeliest (a power prior), and may be none.
"""

from typing import NamedTuple

import numpy as np

from tripchoice.choice.operations import Trait
from tripchoice.models.linear_design import Parameter
from tripchoice.models.logit.blocks import Blocks, LogitLikelihood
from tripchoice.models.logit.estimator import Estimator, Guide
from tripchoice.models.logit.shrinkage import evidence_ridge, penalty_groups

TYPICAL_COEFFICIENT = 0.2
_WORTHS = np.geomspace(0.003, 1, 12)
_LEAST_Z = 2.5
_LEAST_EVIDENCE = 0.5  # nats


class ClickGuide(NamedTuple):
    guide: Guide
    worth: float
    """The share of a click's information that counts for bookings."""
    scale: float
    """How much stronger tastes are in bookings than in clicks."""

    def of(self, coefficients: np.ndarray) -> Guide:
        """For a family's parameters, which this matrix maps to the coefficients. A row of zeros sets one free."""
        information, tastes = self.guide
        information = (
            _setting_free(information, np.count_nonzero(coefficients, axis=1) == 0) @ information
        )
        return Guide(
            coefficients.T @ information @ coefficients, np.linalg.pinv(coefficients) @ tastes
        )


class _Quadratic(NamedTuple):
    """The log-likelihood pull'b - b' information b / 2, and the ridge that the evidence gives it."""

    information: np.ndarray
    pull: np.ndarray
    ridge: np.ndarray

    @classmethod
    def of(cls, blocks: Blocks, units: np.ndarray, groups: list[str]) -> "_Quadratic":
        ridge = np.diag((units / TYPICAL_COEFFICIENT) ** 2)
        estimates = np.zeros(len(units))
        for _ in range(2):
            optimum = Estimator(LogitLikelihood(blocks), ridge, 0.01).maximise(estimates)
            estimates, information = optimum.parameters, optimum.point.information
            pull = (information + ridge) @ estimates
            ridge = np.diag(evidence_ridge(information, pull, units, groups, TYPICAL_COEFFICIENT))
        return cls(information, pull, ridge)

    def evidence(self, penalty: np.ndarray) -> float:
        """The log of the marginal likelihood under a normal prior of this precision, plus a constant."""
        precision = self.information + penalty
        fit = self.pull @ np.linalg.solve(precision, self.pull)
        return (fit - np.linalg.slogdet(precision)[1] + np.linalg.slogdet(penalty)[1]) / 2


def _setting_free(information: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """The matrix that takes from an information matrix, or a pull, whatever some parameters could account for."""
    taken = np.zeros_like(information)
    inverse = np.linalg.pinv(information[np.ix_(is_free, is_free)], hermitian=True)
    taken[:, is_free] = information[:, is_free] @ inverse
    return np.eye(len(information)) - taken


def click_guide(
    bookings: Blocks, clicks: Blocks, parameters: list[Parameter], units: np.ndarray
) -> ClickGuide | None:
    """The prior, or None where clicks are noise or follow other tastes.

    Args:
        bookings: blocks whose choices are the bookings.
        clicks: the same columns, with the clicks among the offers that were not booked as choices.
        parameters: what the columns stand for.
        units: the size of a standard unit of each.
    """
    groups = penalty_groups(parameters)
    booked, clicked = (_Quadratic.of(blocks, units, groups) for blocks in (bookings, clicks))
    # The top of a page draws more clicks than bookings, so clicks say nothing of that effect.
    is_position = np.array([parameter.term.has(Trait.POSITION) for parameter in parameters])
    rest = _setting_free(clicked.information, is_position)
    information, pull = rest @ clicked.information, rest @ clicked.pull

    # A score test of whether the offers that bookings favour are clicked more.
    tastes = np.linalg.solve(booked.information + booked.ridge, booked.pull)
    score, variance = tastes @ pull, tastes @ information @ tastes
    if score <= _LEAST_Z * np.sqrt(max(variance, 1e-12)):
        return None
    scale = float(variance / score)

    def guide(worth: float) -> Guide:
        counted = worth * information / scale**2
        return Guide(counted, np.linalg.solve(counted + booked.ridge, worth * pull / scale))

    evidence = [booked.evidence(guide(worth).beside(booked.ridge)) for worth in _WORTHS]
    if max(evidence) <= booked.evidence(booked.ridge) + _LEAST_EVIDENCE:
        return None
    worth = float(_WORTHS[np.argmax(evidence)])
    return ClickGuide(guide(worth), worth, scale)
