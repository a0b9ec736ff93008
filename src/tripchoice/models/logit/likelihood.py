"""What the estimator needs of a model: a log-likelihood, its scores, its bounds and perhaps its Hessian."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from tripchoice import scratch

Limits = Mapping[str, tuple[float, float]]
"""The lowest and highest value of some parameters, by name."""

_DIFFERENCE = 0.01  # standard errors: far enough to rise above the rounding of single precision


class Point(NamedTuple):
    """A log-likelihood and its derivatives at some parameters."""

    value: float
    scores: np.ndarray
    """(parameters, observations): each independent observation's weighted share of the gradient."""
    information: np.ndarray
    """Minus the Hessian or, for a likelihood that has none, the outer product of the scores."""

    @classmethod
    def joined(cls, points: Iterable["Point"], *, on_disk: bool = False) -> "Point":
        """The point of all the observations that several points cover. Its scores can be kept `on_disk`."""
        value: float = 0.0
        information: Any = 0.0

        def scores() -> Iterator[np.ndarray]:
            nonlocal value, information
            for point in points:
                value += point.value
                information += point.information
                yield point.scores

        if on_disk:
            every = scratch.joined_on_disk(part.T for part in scores()).T
        else:
            every = np.concatenate([*scores()], axis=1)
        return cls(float(value), every, information)


class Bounds(NamedTuple):
    """The lowest and highest value of each parameter, or of all. One whose bounds are equal is fixed."""

    lower: Any = -np.inf
    upper: Any = np.inf

    @classmethod
    def named(cls, names: Sequence[str], limits: Limits) -> "Bounds":
        """The bounds of the parameters with these names. One that `limits` leaves out has none."""
        pairs = np.array([limits.get(name, cls()) for name in names], dtype=np.float64)
        return cls(*pairs.reshape(-1, 2).T)

    @classmethod
    def of_signs(cls, signs: np.ndarray) -> "Bounds":
        """The bounds that keep each parameter to a sign. A sign of 0 allows either."""
        return cls(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))

    def clip(self, parameters: np.ndarray) -> np.ndarray:
        """The nearest parameters within the bounds."""
        return np.minimum(np.maximum(parameters, self.lower), self.upper)

    def reached_by(self, parameters: np.ndarray) -> np.ndarray:
        """Whether each parameter is fixed or on a bound."""
        return (parameters <= self.lower) | (parameters >= self.upper)


class Likelihood:
    """A log-likelihood. A subclass writes `point`, and `value_and_gradient` if that can be had more cheaply."""

    bounds = Bounds()
    max_step: np.ndarray | float = np.inf
    """The furthest that each parameter may move in one step."""
    has_hessian = True
    """If not, the estimator takes BHHH and then BFGS steps, and asks for `information` only at the top."""
    hessian_is_costly = False
    """Whether a `point` costs several gradients, so that BFGS steps should follow each Newton step."""

    def point(self, parameters: np.ndarray) -> Point:
        """The value, the scores and the information."""
        raise NotImplementedError

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the sum of the scores."""
        point = self.point(parameters)
        return point.value, point.scores.sum(axis=-1)

    def information(self, parameters: np.ndarray, point: Point) -> np.ndarray:
        """Minus the Hessian at a `point` that lacks it, by differences of the gradient within the bounds."""
        gradient = point.scores.sum(axis=1)
        steps = np.minimum(
            _DIFFERENCE / np.sqrt(point.information.diagonal().clip(1e-300)), self.max_step
        )
        steps = np.where(parameters + steps > self.bounds.upper, -steps, steps)
        rows = np.zeros_like(point.information)
        for index in np.flatnonzero(~self.bounds.reached_by(parameters)):
            moved = parameters + steps * (np.arange(len(steps)) == index)
            rows[index] = (gradient - self.value_and_gradient(moved)[1]) / steps[index]
        np.fill_diagonal(
            rows, np.where(rows.any(axis=1), rows.diagonal(), point.information.diagonal())
        )
        return (rows + rows.T) / 2

    def within(self, bounds: Bounds, max_step: np.ndarray | float = np.inf) -> Self:
        """The same likelihood, sharing its data, with these bounds and limits on a step."""
        bounded = copy(self)
        bounded.bounds, bounded.max_step = bounds, max_step
        return bounded
