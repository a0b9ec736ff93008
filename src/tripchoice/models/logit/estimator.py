"""The one maximiser of every likelihood, with bounds and an optional ridge.

It is written here because SciPy's take longer to import than a small fit takes, and none of them both keeps to bounds
and starts from a known Hessian.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tripchoice.errors import FitError
from tripchoice.models.logit.likelihood import Bounds, Likelihood, Point
from tripchoice.models.logit.newton import bfgs_update, invert_apart, newton_target

_BHHH_STEPS = 3
_SAFE_GAIN = 1e-3  # a step that promises less is taken unchecked
_ROUNDING = 1e-13  # of a long sum
_NEWTON_LENGTHS = 0.5 ** np.arange(30)
_BFGS_LENGTHS = (1 / 3) ** np.arange(8)


class Iterate(NamedTuple):
    """Some parameters, and what the estimator knows there."""

    parameters: np.ndarray
    objective: float
    """The log-likelihood less the penalty."""
    gradient: np.ndarray
    """Of the objective. It is 0 for a fixed parameter."""
    point: Any = None
    """The Point, where one was evaluated."""


class Optimum(NamedTuple):
    """Where a maximisation ended."""

    parameters: np.ndarray
    point: Point
    objective: float
    last_step: np.ndarray
    converged: bool
    penalty: np.ndarray
    bounds: Bounds

    @property
    def held(self) -> np.ndarray:
        """Whether each parameter is fixed or on a bound."""
        return self.bounds.reached_by(self.parameters)

    def covariance(self) -> np.ndarray:
        """The inverse of the penalised information, with zeros for the held parameters."""
        return invert_apart(self.point.information + self.penalty, self.held) * ~self.held


class Guide(NamedTuple):
    """What other data says of the proportions between some parameters. Their scale is left to the likelihood."""

    information: np.ndarray
    parameters: np.ndarray

    def beside(self, penalty: np.ndarray) -> np.ndarray:
        """The precision of a prior that is as tight as both, around any multiple of about 1 of these parameters."""
        precision = penalty + self.information
        along = precision @ self.parameters
        return precision - np.outer(along, along) / (1 + along @ self.parameters)


@dataclass(frozen=True)
class Estimator:
    """Maximises a log-likelihood less (parameters - prior)' penalty (parameters - prior) / 2, within its bounds.

    A likelihood of many independent problems may stack their parameters and information along a first axis.
    """

    likelihood: Likelihood
    penalty: np.ndarray
    tolerance: float = 1e-6
    """It stops when a step promises to gain less than this."""
    max_iterations: int = 100
    prior: np.ndarray | float = 0.0
    guide: Guide | None = None
    """It steers the estimates, but the optimum's errors take no credit for it."""

    @cached_property
    def _whole_penalty(self) -> np.ndarray:
        return self.penalty if self.guide is None else self.guide.beside(self.penalty)

    def maximise(self, start: np.ndarray, at_start: Point | None = None) -> Optimum:
        """Find the optimum, and the information there.

        Args:
            start: the first parameters, which are moved within the bounds.
            at_start: the likelihood's point there, if it is known.

        Raises:
            FitError: the likelihood is not finite at the start.
        """
        start = self.likelihood.bounds.clip(start)
        with np.errstate(all="ignore"):
            here = self._with_point(start, at_start)
            if not np.isfinite(here.objective):
                raise FitError(
                    "The likelihood is not finite. Check the features for extreme values."
                )
            if self.likelihood.has_hessian:
                return self._newton(here, self._with_point, self.likelihood.hessian_is_costly)
            rough = replace(self, max_iterations=_BHHH_STEPS)._newton(
                here, self._with_point, bfgs=False
            )
            here = self._iterate(
                rough.parameters, rough.point.value, rough.point.scores.sum(axis=1)
            )
            inverse = self._inverse(here, rough.point.information)
            near = self._bfgs(here, inverse, self.tolerance / 10, 5 * self.max_iterations)
            return self._newton(
                self._with_information(near.parameters), self._with_information, bfgs=True
            )

    def approach(self, start: np.ndarray, information: np.ndarray) -> Iterate:
        """Parameters near the top and their objective, by BFGS steps from a good guess of the information."""
        with np.errstate(all="ignore"):
            here = self._with_gradient(self.likelihood.bounds.clip(start))
            return self._bfgs(here, self._inverse(here, information), self.tolerance)

    def _newton(self, here: Iterate, visit: Callable[[np.ndarray], Iterate], bfgs: bool) -> Optimum:
        """Newton's method. With `bfgs`, cheap steps carry each of its steps further."""
        bounds = self.likelihood.bounds
        step = np.zeros_like(here.parameters)
        for _ in range(self.max_iterations):
            inverse = self._inverse(here, here.point.information)
            target, gain = self._target(here, inverse)
            step = target - here.parameters
            if gain < self.tolerance:
                # So small a step needs no check, and the derivatives stay as they are to several digits.
                fall = (here.point.information @ step[..., None])[..., 0]
                value = here.point.value + np.vdot(here.point.scores.sum(axis=-1) - fall / 2, step)
                point = here.point._replace(value=value)
                return Optimum(
                    target, point, here.objective + gain, step, True, self.penalty, bounds
                )
            if bfgs and gain > 1e3 * self.tolerance:
                nearer = self._bfgs(here, inverse, self.tolerance / 10)
                target = nearer.parameters if nearer.objective > here.objective else target
            better = _backtrack(
                here, target, visit, _NEWTON_LENGTHS, slack=_ROUNDING * abs(here.objective)
            )
            if better is None:
                break
            here = better
        return Optimum(
            here.parameters, here.point, here.objective, step, False, self.penalty, bounds
        )

    def _bfgs(
        self, here: Iterate, inverse: np.ndarray, tolerance: float, max_steps: int = 40
    ) -> Iterate:
        for _ in range(max_steps):
            target, gain = self._target(here, inverse)
            if not gain > tolerance:
                return (
                    here._replace(parameters=target, objective=here.objective + gain)
                    if gain < _SAFE_GAIN
                    else here
                )
            better = _backtrack(here, target, self._with_gradient, _BFGS_LENGTHS)
            if better is None:
                break
            inverse = bfgs_update(
                inverse, better.parameters - here.parameters, here.gradient - better.gradient
            )
            here = better
        return here

    def _inverse(self, here: Iterate, information: np.ndarray) -> np.ndarray:
        """The curvature along a parameter that a bound blocks must not bend the steps of the others."""
        bounds = self.likelihood.bounds
        blocked = np.where(
            here.gradient < 0, here.parameters <= bounds.lower, here.parameters >= bounds.upper
        )
        return invert_apart(information + self._whole_penalty, blocked)

    def _target(self, here: Iterate, inverse: np.ndarray) -> tuple[np.ndarray, float]:
        """Where the next step leads, and what it would gain without `max_step`: in a stack, the most of any."""
        target = newton_target(here.parameters, here.gradient, inverse, self.likelihood.bounds)
        step = target - here.parameters
        gain = (here.gradient * step).sum(axis=-1).max() / 2
        excess = (np.abs(step) / self.likelihood.max_step).max()
        return (here.parameters + step / excess if excess > 1 else target), gain

    def _iterate(
        self, parameters: np.ndarray, value: float, gradient: np.ndarray, point: Any = None
    ) -> Iterate:
        shift = parameters - self.prior
        pull = shift @ self._whole_penalty
        movable = self.likelihood.bounds.lower < self.likelihood.bounds.upper
        return Iterate(
            parameters, value - float(np.vdot(shift, pull)) / 2, (gradient - pull) * movable, point
        )

    def _with_gradient(self, parameters: np.ndarray) -> Iterate:
        return self._iterate(parameters, *self.likelihood.value_and_gradient(parameters))

    def _with_point(self, parameters: np.ndarray, known: Point | None = None) -> Iterate:
        point = known or self.likelihood.point(parameters)
        value = point.value if np.isfinite(point.information).all() else np.nan
        return self._iterate(parameters, value, point.scores.sum(axis=-1), point)

    def _with_information(self, parameters: np.ndarray) -> Iterate:
        point = self.likelihood.point(parameters)
        return self._with_point(
            parameters, point._replace(information=self.likelihood.information(parameters, point))
        )


def _backtrack(
    here: Iterate,
    target: np.ndarray,
    visit: Callable[[np.ndarray], Iterate],
    lengths: np.ndarray,
    slack: float = 0,
) -> Iterate | None:
    """The first of ever shorter steps that gains. A whole step lands exactly on its target, and so on a bound."""
    trials = (visit(target - (1 - length) * (target - here.parameters)) for length in lengths)
    return next((trial for trial in trials if trial.objective > here.objective - slack), None)
