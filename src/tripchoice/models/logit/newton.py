"""Newton's method, and cheaper steps on the way there, for a log-likelihood with an optional ridge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tripchoice.errors import FitError

_MOST_CHEAP_STEPS = 40
_SAFE_GAIN = 1e-3  # a step that promises less is taken unchecked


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


Glance = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""The log-likelihood and its gradient alone, which cost a fraction of a Point."""


def with_eigenvalues(matrix: np.ndarray, change: Callable[[np.ndarray], np.ndarray], power: int = 1) -> np.ndarray:
    """A symmetric matrix, or with power -1 its inverse, with the eigenvalues of its correlation form changed."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    scales = np.outer(scale, scale)
    values, vectors = np.linalg.eigh(matrix / scales)
    return (vectors * change(values) ** power) @ vectors.T * scales**power


def invert(information: np.ndarray) -> np.ndarray:
    """The inverse, with eigenvalues made positive: a step goes uphill even where the likelihood is not concave."""
    return with_eigenvalues(information, lambda values: np.maximum(np.abs(values), 1e-12), power=-1)


def _overreach(step: np.ndarray, reach: np.ndarray | None) -> float:
    return 1 if reach is None else np.max(np.abs(step) / reach, initial=1)


def approach(
    glance: Glance,
    start: np.ndarray,
    inverse: np.ndarray,
    penalty: np.ndarray,
    tolerance: float,
    reach: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """Parameters near the top and their objective, by BFGS from a good guess of the inverse information.

    It is written here because SciPy's takes longer to import than a whole fit does, and cannot limit a step.
    """

    def look(parameters: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        with np.errstate(all="ignore"):
            value, gradient = glance(parameters)
        pull = penalty @ parameters
        return parameters, value - parameters @ pull / 2, gradient - pull

    here, objective, slope = look(start)
    for _ in range(_MOST_CHEAP_STEPS):
        step = inverse @ slope
        if not (gain := slope @ step / 2) > tolerance:
            return (here + step / _overreach(step, reach), objective + gain) if gain < _SAFE_GAIN else (here, objective)
        trials = (look(here + step / _overreach(step, reach) / 3**cuts) for cuts in range(8))
        if (better := next((trial for trial in trials if trial[1] > objective), None)) is None:
            break
        moved, change = better[0] - here, slope - better[2]
        if (bend := moved @ change) > 0:
            expected = inverse @ change
            half = np.outer(moved / bend, moved * (1 + change @ expected / bend) / 2 - expected)
            inverse = inverse + half + half.T
        here, objective, slope = better
    return here, objective


def maximise(
    evaluate: Callable[[np.ndarray], Point],
    start: np.ndarray,
    penalty: np.ndarray,
    max_iterations: int = 100,
    tolerance: float = 1e-6,
    reach: np.ndarray | None = None,
    glance: Glance | None = None,
) -> Optimum:
    """Maximise value - parameters' penalty parameters / 2, until a step gains less than `tolerance`.

    `reach` is the furthest that each parameter may move in one step. With `glance`, cheap steps follow each exact one.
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
        inverse = invert(best.point.information + penalty)
        step = inverse @ slope
        overreach = _overreach(step, reach)
        if (gain := slope @ step / 2) < tolerance:
            # So small a step needs no check, and the derivatives stay as they are to several digits.
            step /= overreach
            value = best.point.value + gradient @ step - step @ best.point.information @ step / 2
            return Optimum(best.parameters + step, best.point._replace(value=value), best.objective + gain, step, True)
        if glance and gain > 1e3 * tolerance:
            nearer, objective = approach(glance, best.parameters, inverse, penalty, tolerance / 10, reach)
            step, overreach = (nearer - best.parameters, 1) if objective > best.objective else (step, overreach)
        trials = (visit(best.parameters + step / overreach / 2**halvings, step) for halvings in range(30))
        floor = best.objective - 1e-13 * abs(best.objective)  # allows for the rounding of a long sum
        if (better := next((trial for trial in trials if trial.objective >= floor), None)) is None:
            break
        best = better
    return best
