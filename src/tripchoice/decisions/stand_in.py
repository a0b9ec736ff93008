"""Smooth utilities that stand in for those of a model whose response to a fare moves in steps."""

from collections.abc import Callable

import numpy as np

from tripchoice.choice.within import Groups
from tripchoice.decisions.fares import Fares
from tripchoice.decisions.structure import class_utilities
from tripchoice.models.base import ChoiceModel
from tripchoice.models.logit.base import Logit

WIDE_STEP = 0.15
"""Of the log of a fare. It spans many steps of trees and ranks."""
_LEAST_VARIANCE = 1e-9
_TIE_BREAK = 1e-7

Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From multiples of today's fares to the utilities, of shape (classes, offers), and their slopes in the multiples."""


def smooth_curve(model: ChoiceModel, fares: Fares, draws: int) -> Curve:
    """Utilities that are today's at today's fares, and linear in the fare and its log with the slopes of wide steps."""
    groups = fares.sets.groups

    def read(log_multiples: np.ndarray | float) -> np.ndarray:
        return class_utilities(model, fares.at(np.exp(log_multiples)), draws)

    def slopes_along(direction: np.ndarray | float) -> np.ndarray:
        return (read(WIDE_STEP * direction) - read(-WIDE_STEP * direction)) / (2 * WIDE_STEP)

    today = read(0.0)
    weights = groups.softmax(today)
    slopes = in_fare = np.zeros_like(today)
    if isinstance(model.pooled, Logit):
        # When all fares move together, ranks and ratios stay, and what is left is each offer's own slope.
        slopes = slopes_along(1.0)
        in_fare = _regress(groups, weights, [(fares.today, slopes)]).clip(max=0) * fares.today
    # Fares that move against one another show the rest, as one slope for the session.
    splits = [_by_turns(fares, today[0]), 2.0 * fares.moves - 1]
    unexplained = [(signs, slopes_along(signs) - slopes * signs) for signs in splits]
    in_log = slopes + _regress(groups, weights, unexplained) - in_fare

    def curve(multiples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        change = in_fare * (multiples - 1) + in_log * np.log(multiples)
        return today + change, in_fare + in_log / multiples

    return curve


def _by_turns(fares: Fares, utilities: np.ndarray) -> np.ndarray:
    """1 and -1 in turn, in the order of each session's fares. The order of the rows makes no difference."""
    groups = fares.sets.groups
    order, ties = groups.split_by(fares.today * (1 + _TIE_BREAK * utilities.round(4)))
    places = np.empty(groups.n_rows, dtype=np.int64)
    places[order] = ties.index - groups.spread(ties.index[groups.starts])
    return 1 - 2 * (places % 2)


def _regress(
    groups: Groups, weights: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """On each offer, its session's weighted slope of y on x, over some pairs of x and y."""
    covariance, variance = np.zeros((2, len(weights), len(groups)))
    for x, y in pairs:
        centred = x - groups.spread(groups.sum(weights * x))
        covariance += groups.sum(weights * centred * y)
        variance += groups.sum(weights * centred**2)
    return groups.spread(covariance / (variance + _LEAST_VARIANCE))
