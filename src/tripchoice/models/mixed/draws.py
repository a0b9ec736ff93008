"""The standard normal draws over which a mixed logit averages."""

import math
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from tripchoice.errors import InputError

DrawType = Literal["sobol", "halton"]
_HALTON_DROPPED = 100
_MOST_HALTON_VALUES = 250_000_000
_SOBOL_POINTS = 2**17  # in all: beyond them, people share their sets of draws
_FEWEST_SOBOL_SETS = 16
_LOGISTIC_SCALE = 0.58  # a little wider than a standard normal, with heavier tails
_TRUST_IN_OLD = 2  # effective draws for each taste, when a focus is revised
_EDGE = 2.0**-31


def _power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def quasi_random(kind: DrawType, people: int, tastes: int, draws: int, seed: int) -> np.ndarray:
    """Uniform draws, as (sets, tastes, draws). A person takes the set with their number, modulo the sets.

    Raises:
        InputError: Halton draws, of which every person has their own, would take too much memory.
    """
    from scipy.stats import qmc  # slow to import

    if kind == "halton":
        if people * tastes * draws > _MOST_HALTON_VALUES:
            raise InputError(
                f"{draws:,} Halton draws for each of {people:,} people would take too much memory. "
                "Set fewer draws, or draw_type=sobol, whose memory does not grow with the people."
            )
        sequence = qmc.Halton(tastes, scramble=False).fast_forward(_HALTON_DROPPED)
        points = sequence.random(people * draws, workers=-1).reshape(people, draws, tastes)
    else:
        stride = _power_of_two(draws)
        sets = max(min(_power_of_two(people), _SOBOL_POINTS // stride), _FEWEST_SOBOL_SETS)
        points = qmc.Sobol(tastes, rng=seed).random(sets * stride) + _EDGE
        points = points.reshape(sets, stride, tastes)[:, :draws]
    return points.swapaxes(1, 2)


def to_normal(uniform: np.ndarray, precision: type = np.float64) -> np.ndarray:
    """The standard normal values at these quantiles."""
    from scipy.special import ndtri  # slow to import

    return ndtri(uniform, out=np.empty(uniform.shape, precision), casting="same_kind")


def log_normal_kernel(normals: np.ndarray) -> np.ndarray:
    """(people, draws): the log of the standard normal density of (people, tastes, draws), without its constant."""
    return np.einsum("nkr,nkr->nr", normals, normals) / -2


class Focus(NamedTuple):
    """Where each person's choices show their standard normal draws to lie."""

    mean: np.ndarray
    """(people, tastes)."""
    covariance: np.ndarray

    @classmethod
    def of_prior(cls, people: int, tastes: int) -> Self:
        """Before any choice is seen."""
        return cls(np.zeros((people, tastes)), np.tile(np.eye(tastes), (people, 1, 1)))

    def revised(self, found: "Focus", effective_draws: np.ndarray) -> "Focus":
        """Toward the moments that some draws show. A few draws say where to look, but not how widely."""
        trust = effective_draws / (effective_draws + _TRUST_IN_OLD * self.mean.shape[1])
        change = found.covariance - self.covariance
        return Focus(found.mean, self.covariance + trust[:, None, None] * change)


class Draws:
    """Every person's draws from the population.

    Args:
        uniform: from `quasi_random`.
        precision: the type of float to give them in.
    """

    focus: Focus | None = None

    def __init__(self, uniform: np.ndarray, precision: type) -> None:
        self.uniform, self.precision = uniform, precision
        self.count = uniform.shape[2]

    @cached_property
    def _normals(self) -> np.ndarray:
        return to_normal(self.uniform, self.precision)

    @cached_property
    def logistic(self) -> tuple[np.ndarray, np.ndarray]:
        """Logistic draws at the same quantiles, and the log of their density over the normal's constant."""
        below, above = np.log(self.uniform), np.log1p(-self.uniform)
        draws = _LOGISTIC_SCALE * (below - above)
        constant = math.log(math.sqrt(2 * math.pi) / _LOGISTIC_SCALE)
        log_density = (below + above + constant).sum(axis=1)
        return draws.astype(self.precision, order="C"), log_density.astype(self.precision)

    def of(self, people: np.ndarray, draws: slice) -> tuple[np.ndarray, np.ndarray | float]:
        """Some people's (people, tastes, draws), and the log of each draw's importance weight."""
        return self._normals[people % len(self.uniform), :, draws], 0.0


class FocusedDraws(Draws):
    """Importance samples, drawn where each person's tastes lie.

    Many choices pin a person's tastes down, and nearly all draws from the population would then be wasted.

    Args:
        draws: whose quantiles to use.
        focus: where to draw.
        turn: each gives people other sets. A focus that was fitted to the very draws that it moves would bias them.
    """

    def __init__(self, draws: Draws, focus: Focus, turn: int = 0) -> None:
        super().__init__(draws.uniform, draws.precision)
        self.logistic, self.focus, self._turn = draws.logistic, focus, turn
        self._mean: np.ndarray = focus.mean.astype(self.precision)
        self._root: np.ndarray = np.linalg.cholesky(focus.covariance).astype(self.precision)
        self._log_volume = np.log(self._root.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def of(self, people: np.ndarray, draws: slice) -> tuple[np.ndarray, np.ndarray | float]:
        sets = (people + self._turn) % len(self.uniform)
        standard, log_density = self.logistic
        normals = self._root[people] @ standard[sets, :, draws]
        normals += self._mean[people, :, None]
        log_prior = log_normal_kernel(normals)
        return normals, log_prior - log_density[sets, draws] + self._log_volume[people, None]
