"""Newton's method with step halving, for a log-likelihood with an optional ridge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tripchoice.errors import FitError


class Point(NamedTuple):
    """A log-likelihood and its derivatives at some parameters."""

    value: float
    scores: np.ndarray
    """(parameters, observations): each observation's share of the gradient."""
    information: np.ndarray
    """Minus the Hessian."""


class Optimum(NamedTuple):
    parameters: np.ndarray
    point: Point
    objective: float
    """The log-likelihood less the penalty."""
    last_step: np.ndarray
    converged: bool = False


def invert(information: np.ndarray) -> np.ndarray:
    """The inverse, with eigenvalues made positive: a step goes uphill even where the likelihood is not concave."""
    scale = np.sqrt(np.abs(information.diagonal()))
    scale[scale == 0] = 1
    scales = np.outer(scale, scale)
    values, vectors = np.linalg.eigh(information / scales)
    return (vectors / np.maximum(np.abs(values), 1e-12)) @ vectors.T / scales


def maximise(
    evaluate: Callable[[np.ndarray], Point],
    start: np.ndarray,
    penalty: np.ndarray,
    max_iterations: int = 100,
    tolerance: float = 1e-6,
    reach: np.ndarray | None = None,
) -> Optimum:
    """Maximise value - parameters' penalty parameters / 2, until a step gains less than `tolerance`.

    `reach` is the furthest that each parameter may move in one step.
    """

    def visit(parameters: np.ndarray, step: np.ndarray) -> Optimum:
        with np.errstate(all="ignore"):
            point = evaluate(parameters)
        objective = point.value - parameters @ penalty @ parameters / 2
        return Optimum(parameters, point, objective if np.isfinite(point.information).all() else np.nan, step)

    best = visit(start, np.zeros_like(start))
    if not np.isfinite(best.objective):
        raise FitError("The likelihood is not finite. Check the features for extreme values.")
    for _ in range(max_iterations):
        gradient = best.point.scores.sum(axis=1)
        slope = gradient - penalty @ best.parameters
        step = invert(best.point.information + penalty) @ slope
        overreach = 1 if reach is None else np.max(np.abs(step) / reach, initial=1)
        if (gain := slope @ step / 2) < tolerance:
            # So small a step needs no check, and the derivatives stay as they are to several digits.
            step /= overreach
            value = best.point.value + gradient @ step - step @ best.point.information @ step / 2
            return Optimum(best.parameters + step, best.point._replace(value=value), best.objective + gain, step, True)
        trials = (visit(best.parameters + step / overreach / 2**halvings, step) for halvings in range(30))
        floor = best.objective - 1e-13 * abs(best.objective)  # allows for the rounding of a long sum
        if (better := next((trial for trial in trials if trial.objective >= floor), None)) is None:
            break
        best = better
    return best
