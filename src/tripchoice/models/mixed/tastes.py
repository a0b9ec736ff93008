"""Turns a mixed logit's parameters and standard normal draws into each traveller's coefficients."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tripchoice.config import Settings
from tripchoice.saveable import saveable

Distribution = Literal["normal", "lognormal", "-lognormal", "uniform", "triangular"]
LOGNORMAL_SIGNS = {"lognormal": 1, "-lognormal": -1}
_BOUNDED = ("uniform", "triangular")
_LARGEST_LOG = 30.0  # keeps products of tastes within single precision
_TINY = 1e-15


class RandomTaste(Settings):
    """One taste that differs between travellers."""

    column: int
    """Of the design."""
    distribution: Distribution
    correlated: bool = False
    shifts: list[int] = []  # noqa: RUF012
    """The columns of the context's design that move its mean."""


@saveable("tastes")
class Tastes(Settings):
    """The parameters are a centre for each column of the design, the spreads, and then the shifts.

    The spreads are the entries of the Cholesky factor of the random tastes' covariance. The centre, spreads and shifts
    of a lognormal taste are those of its log.
    """

    n_columns: int
    random: list[RandomTaste]
    price: int | None = None
    """In willingness-to-pay space, the price's column. Every other taste is then in money."""

    @cached_property
    def varying(self) -> np.ndarray:
        """The columns whose coefficients are drawn, the random tastes' first."""
        random = [taste.column for taste in self.random]
        if self.price is None:
            return np.array(random)
        return np.append(random, np.delete(np.arange(self.n_columns), random)).astype(int)

    @cached_property
    def fixed(self) -> np.ndarray:
        """The other columns."""
        return np.delete(np.arange(self.n_columns), self.varying)

    @cached_property
    def spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and column of each spread in the factor: its diagonal, and then the entries below."""
        is_correlated = np.array([taste.correlated for taste in self.random])
        rows, columns = np.nonzero(np.tril(np.outer(is_correlated, is_correlated), -1))
        diagonal = np.arange(len(self.random))
        return np.append(diagonal, rows), np.append(diagonal, columns)

    @cached_property
    def shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """The taste and the column of context of each shift."""
        pairs = [(k, column) for k, taste in enumerate(self.random) for column in taste.shifts]
        tastes, columns = np.array(pairs, dtype=int).reshape(-1, 2).T
        return tastes, columns

    @cached_property
    def of_spreads(self) -> slice:
        """Where the spreads are among the parameters."""
        return slice(self.n_columns, self.n_columns + len(self.spreads[0]))

    @cached_property
    def of_deviations(self) -> slice:
        """Where the factor's diagonal is among the parameters."""
        return slice(self.n_columns, self.n_columns + len(self.random))

    @cached_property
    def of_shifts(self) -> slice:
        """Where the shifts are among the parameters."""
        return slice(self.of_spreads.stop, self.of_spreads.stop + len(self.shifts[0]))

    @cached_property
    def moved(self) -> np.ndarray:
        """For each parameter that acts through the draws, the place in `varying` of the taste that it moves."""
        return np.concatenate([np.arange(len(self.varying)), self.spreads[0], self.shifts[0]])

    @cached_property
    def places(self) -> np.ndarray:
        """Puts values for the `fixed` columns, followed by those in the order of `moved`, in the parameters' order."""
        others = np.arange(self.n_columns, self.of_shifts.stop)
        return np.argsort(np.concatenate([self.fixed, self.varying, others]))

    @cached_property
    def lognormal(self) -> dict[int, int]:
        """The sign of each lognormal taste."""
        kinds = enumerate(taste.distribution for taste in self.random)
        return {k: LOGNORMAL_SIGNS[kind] for k, kind in kinds if kind in LOGNORMAL_SIGNS}

    @cached_property
    def bounded(self) -> list[int]:
        """The uniform and triangular tastes."""
        return [k for k, taste in enumerate(self.random) if taste.distribution in _BOUNDED]

    @property
    def bends_only_lognormals(self) -> bool:
        """Whether every other coefficient is linear in the parameters."""
        return self.price is None and not any(self.random[k].correlated for k in self.bounded)

    def factor(self, parameters: np.ndarray) -> np.ndarray:
        """The Cholesky factor. No row is all 0, so that each has a direction."""
        factor = np.zeros((len(self.random), len(self.random)), parameters.dtype)
        factor[self.spreads] = parameters[self.of_spreads]
        np.fill_diagonal(factor, np.where(factor.diagonal() == 0, _TINY, factor.diagonal()))
        return factor

    def centres(self, parameters: np.ndarray, context: np.ndarray) -> np.ndarray:
        """(people, varying columns), from their (people, columns of context)."""
        shifts = np.zeros((context.shape[1], len(self.varying)), parameters.dtype)
        shifts.T[self.shifts] = parameters[self.of_shifts]
        return parameters[self.varying] + context @ shifts

    def means(self, parameters: np.ndarray, context: np.ndarray) -> np.ndarray:
        """(people, columns): the coefficients of someone who has the mean of each taste."""
        tastes = self.centres(parameters, context)
        variances = (self.factor(parameters) ** 2).sum(axis=1)
        for k, sign in self.lognormal.items():
            tastes[:, k] = sign * np.exp(np.minimum(tastes[:, k] + variances[k] / 2, _LARGEST_LOG))
        means = np.tile(parameters[: self.n_columns], (len(context), 1))
        means[:, self.varying] = self.as_coefficients(tastes)
        return means

    @cached_property
    def _price_place(self) -> int:
        return self.varying.tolist().index(self.price)

    def as_coefficients(self, tastes: np.ndarray) -> np.ndarray:
        """Tastes, along the second axis, as coefficients. A taste in money is worth that much less price."""
        if self.price is None:
            return tastes
        of_price = tastes[:, self._price_place]
        coefficients = tastes * -of_price[:, None]
        coefficients[:, self._price_place] = of_price
        return coefficients

    def to_taste_gradient(self, gradient: np.ndarray, tastes: np.ndarray) -> np.ndarray:
        """From one in the coefficients. Both end in the axes (people, varying columns, draws)."""
        if self.price is None:
            return gradient
        price = self._price_place
        through_others = np.delete(gradient * tastes, price, axis=-2).sum(axis=-2)
        of_tastes = gradient * -tastes[:, [price]]
        of_tastes[..., price, :] = gradient[..., price, :] - through_others
        return of_tastes


@dataclass
class DrawnTastes:
    """Some people's tastes, at each of their draws.

    Args:
        tastes: the model's.
        parameters: in the precision to work in.
        normals: (people, random tastes, draws), or one set for all the people.
        context: (people, columns of context).
    """

    tastes: Tastes
    parameters: np.ndarray
    normals: np.ndarray
    context: np.ndarray

    def __post_init__(self) -> None:
        tastes = self.tastes
        self._factor = tastes.factor(self.parameters)
        deviations = self._factor @ self.normals
        self._shapes = {k: self._shape(k, deviations[:, k]) for k in tastes.bounded}
        for k, (_, shaped, _) in self._shapes.items():
            deviations[:, k] = np.linalg.norm(self._factor[k]) * shaped
        centres = tastes.centres(self.parameters, self.context)
        self.values = centres[..., None].repeat(self.normals.shape[-1], axis=-1)
        """(people, varying columns, draws)."""
        self.values[:, : len(tastes.random)] += deviations
        for k, sign in tastes.lognormal.items():
            self.values[:, k] = sign * np.exp(self.values[:, k].clip(-_LARGEST_LOG, _LARGEST_LOG))
        self.coefficients = tastes.as_coefficients(self.values)

    def _shape(self, k: int, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A standard normal draw, the bounded one of variance 1 at the same quantile, and the slope between them."""
        from scipy.special import erfc  # slow to import

        normal = deviation / np.linalg.norm(self._factor[k])
        tails = erfc(np.abs(normal) / math.sqrt(2)).clip(_TINY)
        density = np.exp(-(normal**2) / 2) / math.sqrt(2 * math.pi)
        if self.tastes.random[k].distribution == "uniform":
            size, slope = math.sqrt(3) * (1 - tails), math.sqrt(12) * density
        else:
            size, slope = math.sqrt(6) * (1 - np.sqrt(tails)), density * np.sqrt(6 / tails)
        return normal, np.copysign(size, normal), slope

    def to_normals_gradient(self, of_centres: np.ndarray) -> np.ndarray:
        """A gradient in the standard normal draws, from one in the random tastes' centres."""
        of_deviations = of_centres.copy()
        for k, (_, _, slope) in self._shapes.items():
            of_deviations[:, k] *= slope
        return self._factor.T @ of_deviations

    def derivatives(self) -> np.ndarray:
        """(people, parameters as in `moved`, draws): how each moves its taste."""
        tastes = self.tastes
        people, varying, draws = self.values.shape
        rows, columns = tastes.spreads
        derivatives = np.empty((people, len(tastes.moved), draws), self.values.dtype)
        of_centres, of_spreads, of_shifts = np.split(derivatives, [varying, varying + len(rows)], 1)
        of_centres[:] = 1
        of_spreads[:] = self.normals[:, columns]
        of_shifts[:] = self.context[:, tastes.shifts[1], None]
        for k, (normal, shaped, slope) in self._shapes.items():
            direction = self._factor[k, columns[rows == k]] / np.linalg.norm(self._factor[k])
            of_spreads[:, rows == k] *= slope[:, None]
            of_spreads[:, rows == k] += (shaped - normal * slope)[:, None] * direction[:, None]
        for k in tastes.lognormal:
            for parameter in np.flatnonzero(tastes.moved == k):
                derivatives[:, parameter] *= self.values[:, k]
        return derivatives
