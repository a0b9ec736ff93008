"""Weights that turn scores into calibrated utilities: a small logit with the scores as its features."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.logit.blocks import add_points, cut_blocks, logit_point
from tripchoice.models.logit.newton import Optimum, Point, maximise


def fit_weights(
    folds: Sequence[tuple[ChoiceSets, np.ndarray]], prior: np.ndarray, penalty: np.ndarray | None = None
) -> Optimum:
    """From held-out sets and their (scores, offers) matrices. The penalty pulls the weights toward `prior`."""
    parts = [partial(logit_point, cut_blocks(sets, scores), sets.weight) for sets, scores in folds]

    def evaluate(shift: np.ndarray) -> Point:
        return add_points([part(prior + shift) for part in parts])

    optimum = maximise(evaluate, np.zeros_like(prior), np.eye(len(prior)) if penalty is None else penalty)
    return optimum._replace(parameters=prior + optimum.parameters)
