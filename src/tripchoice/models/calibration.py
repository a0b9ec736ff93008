"""Weights that turn scores into calibrated utilities: a small logit with the scores as its features."""

from collections.abc import Iterable, Sequence

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.logit.blocks import KeptBlocks, LogitLikelihood, cut_blocks
from tripchoice.models.logit.estimator import Estimator, Optimum
from tripchoice.models.logit.likelihood import Bounds


def fit_weights(
    folds: Sequence[tuple[ChoiceSets, np.ndarray]],
    prior: np.ndarray,
    penalty: np.ndarray | None = None,
    bounds: Bounds | None = None,
) -> Optimum:
    """From held-out sets and their (scores, offers) matrices. The penalty pulls the weights toward `prior`."""
    blocks = KeptBlocks(block for sets, scores in folds for block in cut_blocks(sets, scores))
    penalty = np.eye(len(prior)) if penalty is None else penalty
    return Estimator(
        LogitLikelihood(blocks).within(bounds or Bounds()), penalty, prior=prior
    ).maximise(prior)


def choice_unit(parts: Iterable[ChoiceSets]) -> float:
    """The weight that counts as one choice against a prior, whatever the scale of the weights and the counts.

    It is a session's, shared among its chosen offers. The passengers of one offer may be one party, and count once.
    """
    weight, choices = 0.0, 0.0
    for sets in parts:
        weight += sets.choice_weight.sum()
        choices += max(len(sets), sets.choices.clip(max=1).sum())
    return weight / choices
