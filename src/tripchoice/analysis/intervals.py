"""A figure with its 95% interval, or else the reason why there is none."""

import math
from typing import NamedTuple, Self

import numpy as np

Z = 1.959964
_SMALL_GAP = 0.1
_LEEWAY = 1.5  # the other model has errors too


class Estimate(NamedTuple):
    """`value` is NaN exactly where there is a `reason`. `low` and `high` are NaN where there is no interval."""

    value: float
    low: float = math.nan
    high: float = math.nan
    reason: str = ""

    @classmethod
    def withheld(cls, reason: str) -> Self:
        """No figure, for a reason that is a whole sentence."""
        return cls(math.nan, reason=reason)

    @classmethod
    def normal(cls, value: float, error: float) -> Self:
        """From a standard error, which is NaN or 0 where it is unknown."""
        return cls(value, value - Z * error, value + Z * error) if error > 0 else cls(value)

    def with_sign(self, sign: int) -> Self:
        """For a quantity that is known to have this sign: the interval stops at 0. A sign of 0 changes nothing."""
        if self.low < 0 < sign:
            return self._replace(low=0.0)
        return self._replace(high=0.0) if self.high > 0 > sign else self

    def per(self, unit: float) -> Self:
        """The figure in another unit. A negative one turns a fall into a rise."""
        value, *ends = np.array(self[:3]) / unit
        return type(self)(value, min(ends), max(ends), self.reason)

    def contradicts(self, value: float) -> bool:
        """Whether another model's value lies well outside the interval, and too far from this one not to matter."""
        gap = value - self.value
        allowed = _LEEWAY * (self.high - self.value if gap > 0 else self.value - self.low)
        return abs(gap) > allowed and abs(gap) > _SMALL_GAP * abs(self.value)

    def around(self, value: float) -> Self:
        """Another model's value, with this interval widened at both ends by the distance between the two."""
        distance = abs(value - self.value)
        return type(self)(value, self.low - distance, self.high + distance)


def fieller(numerator: float, denominator: float, covariance: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a ratio (Fieller, 1954): unbounded unless the denominator is clearly above 0."""
    if np.isnan(covariance).any():
        return math.nan, math.nan
    estimates = np.array([numerator, denominator])
    (c, b), (_, a) = np.outer(estimates, estimates) - Z**2 * covariance
    if a <= 0 or denominator <= 0:
        return -math.inf, math.inf
    half_width = math.sqrt(max(b * b - a * c, 0))
    return (b - half_width) / a, (b + half_width) / a


def square_root(covariance: np.ndarray) -> np.ndarray:
    """A row for each independent error, such that root.T @ root is the covariance."""
    covariance = np.nan_to_num(covariance)
    scale = np.sqrt(covariance.diagonal().clip(0))
    divisor = np.where(scale > 0, scale, 1)
    variances, directions = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    kept = variances > 1e-14
    return (directions[:, kept] * np.sqrt(variances[kept])).T * scale
