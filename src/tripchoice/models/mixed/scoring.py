"""A mixed logit's probabilities for travellers whose choices are unknown: the mean over draws that all share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tripchoice.choice.within import Groups
from tripchoice.models.mixed.tastes import DrawnTastes, Tastes

FEWEST_SCORING_DRAWS = 128
_MOST_SCORING_DRAWS = 2_048
_NEGLIGIBLE_LOSS = 1e-4  # of NLL
_CELLS = 100_000  # offers times draws
_LEAST_PROBABILITY = 1e-300


@dataclass
class Scoring:
    """Some sessions under a mixed logit.

    Args:
        tastes: the model's.
        parameters: of those.
        normals: (random tastes, draws).
        groups: the sessions.
        x: (columns, offers).
        context: (sessions, columns of context).
    """

    tastes: Tastes
    parameters: np.ndarray
    normals: np.ndarray
    groups: Groups
    x: np.ndarray
    context: np.ndarray

    def _rectangles(self) -> Iterator[tuple[np.ndarray, DrawnTastes, np.ndarray]]:
        """For a few sessions of one size at a time: their rows, tastes, and (sessions, offers, draws) of utility."""
        tastes = self.tastes
        fixed = self.parameters[tastes.fixed] @ self.x[tastes.fixed]
        varying = self.x[tastes.varying].T
        for rectangle in self.groups.rectangles():
            step = max(1, _CELLS // (rectangle.shape[1] * self.normals.shape[1]))
            for start in range(0, len(rectangle), step):
                rows = rectangle[start : start + step]
                context = self.context[self.groups.index[rows[:, 0]]]
                if not context.size:  # all have the same tastes
                    context = context[:1]
                drawn = DrawnTastes(tastes, self.parameters, self.normals[None], context)
                utilities = varying[rows] @ drawn.coefficients
                utilities += fixed[rows][..., None]
                yield rows, drawn, utilities

    def utilities_by_draw(self) -> np.ndarray:
        """(draws, offers)."""
        by_offer = np.empty((self.groups.n_rows, self.normals.shape[1]))
        for rows, _, utilities in self._rectangles():
            by_offer[rows] = utilities
        return by_offer.T

    def log_probabilities(self) -> np.ndarray:
        """Of each offer."""
        probabilities = np.empty(self.groups.n_rows)
        for rows, _, utilities in self._rectangles():
            probabilities[rows] = _to_shares(utilities).mean(axis=2)
        return np.log(probabilities.clip(_LEAST_PROBABILITY))

    def inclusive_values(self) -> np.ndarray:
        """Each session's log-sum, averaged over the draws."""
        values = np.empty(len(self.groups))
        for rows, _, utilities in self._rectangles():
            peak = utilities.max(axis=1)
            log_sums = peak + np.log(np.exp(utilities - peak[:, None]).sum(axis=1))
            values[self.groups.index[rows[:, 0]]] = log_sums.mean(axis=1)
        return values

    def enough_draws(self) -> int:
        """The fewest of its draws, as a power of 2, that predict these sessions as well as all of them do."""
        of_all = self.log_probabilities()
        draws = FEWEST_SCORING_DRAWS
        while draws < _MOST_SCORING_DRAWS:
            of_some = replace(self, normals=self.normals[:, :draws]).log_probabilities()
            if np.exp(of_all) @ (of_all - of_some) < _NEGLIGIBLE_LOSS * len(self.groups):
                break
            draws *= 2
        return draws

    def gradients(self) -> np.ndarray:
        """(parameters, offers): those of the log-probabilities."""
        tastes = self.tastes
        gradients = np.empty((self.groups.n_rows, len(self.parameters)))
        for rows, drawn, utilities in self._rectangles():
            shares = _to_shares(utilities)
            posterior = shares / shares.sum(axis=2, keepdims=True).clip(_LEAST_PROBABILITY)
            fixed, varying = (self.x.T[rows][..., part] for part in (tastes.fixed, tastes.varying))
            of_fixed = fixed - posterior @ (shares.swapaxes(1, 2) @ fixed)
            # (offers, sessions, varying columns, draws)
            surprise = varying.swapaxes(0, 1)[..., None] - varying.swapaxes(1, 2) @ shares
            surprise *= posterior.swapaxes(0, 1)[:, :, None]
            of_tastes = tastes.to_taste_gradient(surprise, drawn.values).transpose(2, 1, 0, 3)
            derivatives = drawn.derivatives().swapaxes(1, 2)
            of_drawn = np.empty((*rows.shape, len(tastes.moved)))
            for k, of_taste in enumerate(of_tastes):
                of_drawn[..., tastes.moved == k] = of_taste @ derivatives[..., tastes.moved == k]
            gradients[rows] = np.concatenate([of_fixed, of_drawn], axis=2)
        return gradients.T[tastes.places]


def _to_shares(utilities: np.ndarray) -> np.ndarray:
    """The softmax over each session's offers, in place."""
    utilities -= utilities.max(axis=1, keepdims=True)
    shares = np.exp(utilities, out=utilities)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
