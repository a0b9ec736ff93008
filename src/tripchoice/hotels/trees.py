"""Boosted trees on the softmax over each booking's candidates."""

import logging

import numpy as np
from tqdm import tqdm

from tripchoice.hotels.models.base import log_softmax
from tripchoice.hotels.settings import BoostedSettings
from tripchoice.models.trees.library import xgboost

log = logging.getLogger(__name__)

_BINS = 32


class Bookings:
    """As XGBoost sees them. `start` has the candidates' scores so far, and `hits` the weight at the chosen one."""

    def __init__(self, features: np.ndarray, start: np.ndarray, hits: np.ndarray, like: "Bookings | None") -> None:
        rows = features.reshape(-1, features.shape[-1])
        self.data: xgboost.DMatrix = xgboost.QuantileDMatrix(rows, max_bin=_BINS, ref=like.data if like else None)
        self.start, self.hits, self.weight = log_softmax(start), hits, hits.sum(axis=1, keepdims=True)

    def gradients(self, margins: np.ndarray, _: xgboost.DMatrix) -> tuple[np.ndarray, np.ndarray]:
        shares = np.exp(self.start + margins.reshape(self.start.shape))
        shares /= np.einsum("ij->i", shares)[:, None]
        expected = self.weight * shares
        return (expected - self.hits).ravel(), (expected * (1 - shares) + 1e-9).ravel()

    def loss(self, booster: xgboost.Booster) -> float:
        margins = booster.predict(self.data, output_margin=True, validate_features=False)
        return -float((self.hits * log_softmax(self.start + margins.reshape(self.start.shape))).sum())


def boost(
    train: Bookings, held: Bookings | None, trees: int, settings: BoostedSettings, learning_rate: float
) -> xgboost.Booster:
    """That many trees, or the fewer that are best for `held`."""
    parameters = {
        "base_score": 0,
        "max_bin": _BINS,
        "learning_rate": learning_rate,
        "max_depth": settings.max_depth,
        "min_child_weight": settings.min_child_weight,
        "reg_lambda": settings.l2,
        "colsample_bynode": settings.feature_share,
        "seed": settings.seed,
    }
    booster, losses = xgboost.Booster(parameters, [part.data for part in (train, held) if part]), []
    for tree in tqdm(range(trees), desc="Boosting", disable=None, leave=False):
        booster.update(train.data, tree, fobj=train.gradients)
        if held:
            losses.append(held.loss(booster))
            if len(losses) - np.argmin(losses) > settings.patience:
                break
    if held:
        trees = int(np.argmin(losses)) + 1
        log.info("Boosting: %d trees are best for validation users", trees)
    return booster[:trees]
