"""Draws that move with the parameters, for people whose many choices pin their tastes down.

A change of the population's mean or spread carries ordinary draws away from such a person's tastes. The likelihood then
looks far sharper than it is, so the search crawls and the standard errors come out too small. Here each person's draws
move back by as much as their choices resist the change. Their importance weights keep the likelihood unbiased.
"""

import numpy as np

from tripchoice.models.mixed.draws import Focus, FocusedDraws, log_normal_kernel
from tripchoice.models.mixed.likelihood import MixedLikelihood
from tripchoice.models.mixed.simulation import Simulation

_LEAST_VARIANCE = 1e-6
_FURTHEST = 5.0  # standard deviations
_PINNED = 15.0  # how many times better than the population's spread the choices show a taste


def tracking_if_pinned(likelihood: MixedLikelihood, parameters: np.ndarray) -> MixedLikelihood:
    """The likelihood, which is focused at these parameters, with draws that track them if its people need that."""
    assert likelihood.draws.focus is not None
    narrowest = np.linalg.eigvalsh(likelihood.draws.focus.covariance)[:, 0]
    if np.average(1 / narrowest, weights=likelihood.people.weight) < _PINNED:
        return likelihood
    return TrackingLikelihood(likelihood, parameters)


class TrackingLikelihood(MixedLikelihood):
    """A draw z0 at the anchor becomes the z for which z = z0 + pull (change of centres + change of factor z)."""

    def __init__(self, focused: MixedLikelihood, anchor: np.ndarray) -> None:
        vars(self).update(vars(focused))
        self.has_hessian = False
        self._untracked, self._anchor = focused, anchor
        _, normals, slopes, products = focused.by_member(anchor, _moments_with_slopes)
        self._pull = products - normals[:, :, None] * slopes[:, None]
        """(people, draws' tastes, tastes): the posterior covariance of the draws and the likelihood's slopes."""
        self._floor = self._lowest_deviations()
        self.bounds = self.bounds._replace(lower=self._floor.clip(*self.bounds))

    def _lowest_deviations(self) -> np.ndarray:
        """The movement grows without limit as a pinned taste's spread nears 0, so one anchor only halves it."""
        deviations = self._anchor[self.tastes.of_deviations]
        resistance = -self._pull.diagonal(axis1=1, axis2=2).min(axis=0) * deviations
        floor = np.full(len(self._anchor), -np.inf)
        floor[self.tastes.of_deviations] = np.where(resistance > 0.5, deviations / 2, -np.inf)
        return floor

    def serves(self, parameters: np.ndarray) -> bool:
        return bool((parameters > self._floor).all())

    def _movement(
        self, members: np.ndarray | slice, parameters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each member, the matrix and the offset in z = matrix (z0 + offset)."""
        tastes, change = self.tastes, parameters - self._anchor
        pull, size = self._pull[members], len(tastes.random)
        of_centres = tastes.centres(change, self.context[members])[:, :size, None]
        return np.linalg.inv(np.eye(size) - pull @ tastes.factor(change)), pull @ of_centres

    def _normals(
        self, members: np.ndarray, parameters: np.ndarray, draws: range
    ) -> tuple[np.ndarray, np.ndarray | float]:
        at_anchor, log_importance = super()._normals(members, parameters, draws)
        matrix, offset = (
            part.astype(at_anchor.dtype) for part in self._movement(members, parameters)
        )
        normals = matrix @ (at_anchor + offset)
        log_volume = np.linalg.slogdet(matrix).logabsdet[:, None]
        of_prior = log_normal_kernel(normals) - log_normal_kernel(at_anchor)
        return normals, log_importance + of_prior + log_volume

    def _scores(self, simulation: Simulation) -> np.ndarray:
        """With what the movement of the draws adds."""
        tastes, drawn, members = self.tastes, simulation.drawn, simulation.block.members
        matrix, _ = self._movement(members, drawn.parameters)
        pull = matrix @ self._pull[members]
        in_normals = drawn.to_normals_gradient(simulation.centre_scores) - drawn.normals
        in_centres = pull.swapaxes(1, 2) @ (in_normals * simulation.posterior[:, None])
        of_centres = in_centres.sum(axis=2)
        of_volume = pull.swapaxes(1, 2) * simulation.posterior.sum(axis=1)[:, None, None]
        of_factor = in_centres @ drawn.normals.swapaxes(1, 2) + of_volume

        scores = simulation.scores().astype(np.float64)
        shifted, columns = tastes.shifts
        scores[:, tastes.varying[: len(tastes.random)]] += of_centres
        scores[:, tastes.of_spreads] += of_factor[:, *tastes.spreads]
        scores[:, tastes.of_shifts] += of_centres[:, shifted] * drawn.context[:, columns]
        return scores

    def focused(self, parameters: np.ndarray) -> MixedLikelihood:
        assert self.draws.focus is not None
        mean, covariance = self.draws.focus
        matrix, offset = self._movement(slice(None), parameters)
        mean = (matrix @ (mean[..., None] + offset))[..., 0]
        variances, axes = np.linalg.eigh(matrix @ covariance @ matrix.swapaxes(1, 2))
        # No posterior is much wider than the prior.
        covariance = axes * variances.clip(_LEAST_VARIANCE, 1)[:, None] @ axes.swapaxes(1, 2)
        moved = Focus(mean.clip(-_FURTHEST, _FURTHEST), covariance)
        return self._untracked.with_draws(FocusedDraws(self.draws, moved)).focused(parameters)


def _moments_with_slopes(simulation: Simulation) -> list[np.ndarray]:
    """The posterior means of the draws, of the likelihood's slopes in the centres, and of their products."""
    posterior, slopes = simulation.posterior[:, None], simulation.centre_scores
    weighted = simulation.drawn.normals * posterior
    return [weighted.sum(axis=2), np.vecdot(slopes, posterior), weighted @ slopes.swapaxes(1, 2)]
