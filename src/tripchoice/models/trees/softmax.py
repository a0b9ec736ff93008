"""Boosting on the softmax within each session, for any model that can describe its offers to XGBoost."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from tripchoice.choice.within import Groups
from tripchoice.models.trees.library import xgboost

log = logging.getLogger(__name__)

_TREES_BETWEEN_CHECKS = 5


class Sessions(NamedTuple):
    """Offers as a booster sees them, but for their features."""

    groups: Groups
    start: np.ndarray
    """The utility of each offer before any tree."""
    chosen: np.ndarray
    """The weight of the choices that went to each offer."""


class SoftmaxBooster:
    """Trees in training, each fitted to the gradient of the choice likelihood.

    Args:
        data: the features of the offers in `sessions`.
        sessions: to learn from.
        parameters: XGBoost's.
    """

    def __init__(
        self, data: xgboost.DMatrix, sessions: Sessions, parameters: dict[str, object]
    ) -> None:
        self.data = data
        self.groups = sessions.groups
        self.start = self.groups.log_softmax(sessions.start)  # so that no exponential can overflow
        self.chosen = sessions.chosen
        self.weight = self.groups.sum(self.chosen)
        self.booster = xgboost.Booster(
            parameters | {"base_score": 0, "disable_default_eval_metric": True}, [data]
        )

    def watch(self, features: np.ndarray, sessions: Sessions) -> None:
        """Take these as the validation sessions. `features` is (offers, features)."""
        self.held = sessions
        self.held_features = features
        self.held_utilities = sessions.start.astype(np.float64)
        self.trees_checked = 0

    def grow_to(self, trees: int) -> xgboost.Booster:
        """The first so many trees, which are grown if need be."""
        self._grow(trees)
        return self.booster[:trees]

    def validation_loss(self, trees: int) -> float:
        """Grow to so many trees, bring `held_utilities` up to date, and return their negative log-likelihood."""
        self._grow(trees)
        margins = self.booster.inplace_predict(
            self.held_features, iteration_range=(self.trees_checked, trees), predict_type="margin"
        )
        self.held_utilities = self.held_utilities + margins
        self.trees_checked = trees
        return -float(self.held.chosen @ self.held.groups.log_softmax(self.held_utilities))

    def _grow(self, trees: int) -> None:
        for tree in range(self.booster.num_boosted_rounds(), trees):
            self.booster.update(self.data, tree, fobj=self._gradients)

    def _gradients(self, margins: np.ndarray, _: xgboost.DMatrix) -> tuple[np.ndarray, np.ndarray]:
        shares = np.exp(self.start + margins)
        shares /= self.groups.spread(self.groups.sum(shares))
        expected = self.groups.spread(self.weight) * shares
        return expected - self.chosen, expected * (1 - shares) + 1e-9


def boost_until_no_gain(
    boosters: Sequence[SoftmaxBooster], most: int, patience: int
) -> tuple[int, list[np.ndarray]]:
    """Grow boosters side by side, until `patience` trees bring no gain on the sessions that they watch.

    Returns:
        The best number of trees, and each booster's utilities for its validation sessions with that many.
    """
    best_loss = np.inf
    best_trees = 1
    best_utilities: list[np.ndarray] = []
    checks = sorted({1, *range(_TREES_BETWEEN_CHECKS, most, _TREES_BETWEEN_CHECKS), most})
    for trees in tqdm(
        checks, desc="Boosting", unit_scale=_TREES_BETWEEN_CHECKS, disable=None, leave=False
    ):
        loss = sum(booster.validation_loss(trees) for booster in boosters)
        if loss < best_loss:
            best_loss = loss
            best_trees = trees
            best_utilities = [booster.held_utilities for booster in boosters]
        if trees - best_trees >= patience:
            break
    log.info("Boosting: %d trees are best on validation data", best_trees)
    return best_trees, best_utilities
