"""The chance of a block of people's choices at each of their draws, and its derivatives.

Every offer is measured against the chosen one, whose utility is then 0. Arrays are in single precision unless the
design needs more, and what is summed over people is summed in double.
"""

from functools import cached_property

import numpy as np

from tripchoice.models.mixed.people import PeopleBlock
from tripchoice.models.mixed.tastes import DrawnTastes

_ABSENT = -1e4  # the utility of padding


class Simulation:
    """One block, at some of its draws.

    Args:
        block: the people.
        x: (people, choices, rivals, columns): against the chosen offer, with the fixed columns first.
        drawn: their tastes.
        log_importance: (people, draws), or 0 for draws from the population.
    """

    def __init__(
        self,
        block: PeopleBlock,
        x: np.ndarray,
        drawn: DrawnTastes,
        log_importance: np.ndarray | float,
    ) -> None:
        self.block, self.x, self.drawn, self.tastes = block, x, drawn, drawn.tastes
        self.n_fixed = len(self.tastes.fixed)
        self._rows = x.reshape(len(x), -1, x.shape[-1])
        self._repeats = block.repeats.astype(x.dtype)
        self._odds, self._total, log_total = self._exponentiate()
        log_chances = -(self._repeats[:, None] @ log_total)[:, 0]
        self._log_terms = log_chances + log_importance

    def _utilities(self) -> np.ndarray:
        """(people, choices, rivals, draws), in one product: the fixed columns' sum has a coefficient of 1."""
        people, _, draws = self.drawn.coefficients.shape
        is_padding = self.block.rivals == self.block.chosen[..., None]
        fixed = self._rows[..., : self.n_fixed] @ self.drawn.parameters[self.tastes.fixed]
        fixed[is_padding.reshape(people, -1)] = _ABSENT
        columns = np.concatenate([self._rows[..., self.n_fixed :], fixed[..., None]], axis=2)
        ones = np.ones((people, 1, draws), self.x.dtype)
        coefficients = np.concatenate([self.drawn.coefficients, ones], axis=1)
        return (columns @ coefficients).reshape(*self.x.shape[:3], draws)

    def _exponentiate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each rival's odds, each choice's total, and the log of the total, which is minus that of its chance."""
        odds = self._utilities()
        np.exp(odds, out=odds)
        total = odds.sum(axis=2)
        total += 1
        if np.isfinite(total.max()):
            return odds, total, np.log(total)
        # Guarding against overflow takes three more passes, so it is done only where there was some.
        odds = self._utilities()
        peak = odds.max(axis=2, initial=0)
        odds -= peak[:, :, None]
        np.exp(odds, out=odds)
        total = odds.sum(axis=2) + np.exp(-peak)
        return odds, total, np.log(total) + peak

    def log_sum(self) -> np.ndarray:
        """For each person, the log of the sum over these draws of the chance of their choices."""
        peak = self._log_terms.max(axis=1, keepdims=True)
        total = np.exp(self._log_terms - peak).sum(axis=1, dtype=np.float64)
        return peak[:, 0] + np.log(total)

    def weigh(self, log_sum: np.ndarray) -> None:
        """Give each draw its posterior weight, from the `log_sum` of all the person's draws."""
        self.posterior = np.exp(self._log_terms - log_sum[:, None].astype(self.x.dtype))

    @cached_property
    def _expected(self) -> np.ndarray:
        """(people, rows, draws): how often each rival would have been chosen. It takes the place of the odds."""
        self._odds *= (self._repeats[..., None] / self._total)[:, :, None]
        return self._odds.reshape(*self._rows.shape[:2], -1)

    @cached_property
    def _coefficient_scores(self) -> np.ndarray:
        """(people, varying columns, draws)."""
        return -self._rows[..., self.n_fixed :].swapaxes(1, 2) @ self._expected

    @cached_property
    def _derivatives(self) -> np.ndarray:
        return self.drawn.derivatives()

    @cached_property
    def _taste_scores(self) -> np.ndarray:
        return self.tastes.to_taste_gradient(self._coefficient_scores, self.drawn.values)

    @property
    def centre_scores(self) -> np.ndarray:
        """(people, random tastes, draws): the gradient of each draw's log-likelihood in those tastes' centres."""
        random = slice(len(self.tastes.random))
        return self._taste_scores[:, random] * self._derivatives[:, random]

    def scores(self) -> np.ndarray:
        """(people, parameters): these draws' part in the gradient of each person's log-likelihood."""
        tastes = self.tastes
        expected = self._expected @ self.posterior[..., None]
        of_fixed = -(expected.swapaxes(1, 2) @ self._rows[..., : self.n_fixed])[:, 0]
        weighted = self._taste_scores * self.posterior[:, None]
        of_drawn = np.vecdot(self._derivatives, weighted[:, tastes.moved])
        return np.concatenate([of_fixed, of_drawn], axis=1)[:, tastes.places]

    def information(self, weight: np.ndarray) -> np.ndarray:
        """These draws' part in minus the Hessian, but for the outer product of each person's scores.

        It is the posterior mean of each draw's own information, less that of the square of its score.
        """
        weights = self.posterior * weight[:, None].astype(self.x.dtype)
        information = self._mean_squares(weights) - self._squared_means(weights)
        return information[np.ix_(self.tastes.places, self.tastes.places)]

    def _mean_squares(self, weights: np.ndarray) -> np.ndarray:
        """The sum of E[d d'], where d is the gradient of an offer's utility, less the bend of the lognormals."""
        moved, derivatives = self.tastes.moved, self._derivatives
        fixed, varying = np.split(self._rows, [self.n_fixed], axis=2)
        weighted = derivatives * weights[:, None]
        with_fixed = fixed * (self._expected @ weights[..., None])
        with_drawn = varying[..., moved] * (self._expected @ weighted.swapaxes(1, 2))
        both = np.concatenate([with_fixed, with_drawn], axis=2)
        top = np.tensordot(fixed, both, ([0, 1], [0, 1]))

        corner = np.zeros((len(moved), len(moved)))
        for k in range(varying.shape[2]):
            products = (varying * varying[..., [k]]).swapaxes(1, 2) @ self._expected
            if k in self.tastes.lognormal:
                products[:, k] -= self._coefficient_scores[:, k] / self.drawn.values[:, k]
            others = derivatives * products[:, moved]
            corner[moved == k] = (weighted[:, moved == k] @ others.swapaxes(1, 2)).sum(axis=0)
        return np.block([[top], [top[:, self.n_fixed :].T, corner]])

    def _squared_means(self, weights: np.ndarray) -> np.ndarray:
        """The sum of E[d] E[d]' over each choice, and of the square of its total over a person's choices."""
        columns = np.append(np.arange(self.n_fixed), self.n_fixed + self.tastes.moved)
        expected = self._expected.reshape(self._odds.shape)
        means = self.x[..., columns].swapaxes(2, 3) @ expected
        root = np.sqrt(weights)[:, None]
        means[:, :, : self.n_fixed] *= root[:, None]
        means[:, :, self.n_fixed :] *= (self._derivatives * root)[:, None]
        squares = means @ means.swapaxes(2, 3)
        # A choice that was made several times has been counted that often in both factors.
        once = 1 / np.where(self._repeats > 0, self._repeats, 1)
        if means.shape[1] == 1:
            return np.tensordot(once + 1, squares)
        totals = means.sum(axis=1)
        return np.tensordot(once, squares) + (totals @ totals.swapaxes(1, 2)).sum(axis=0)
