"""Boosted trees on the softmax within each session, starting from a logit."""

from __future__ import annotations

import logging
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from tqdm import tqdm

from tripchoice.choice.metrics import nll
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.within import Groups
from tripchoice.models.base import validation_folds
from tripchoice.models.catalogue import register
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.settings import Between, ModelSettings, Share
from tripchoice.models.table_design import TableDesign
from tripchoice.models.trees.base import TreeModel
from tripchoice.models.trees.library import xgboost
from tripchoice.models.trees.start import BlendedLogit

log = logging.getLogger(__name__)

_SESSIONS_FOR_LOGIT = 12_000
_ALL_OFFERS_BELOW = 100_000
_RIVALS_SAMPLED = 10
_TREES_BETWEEN_CHECKS = 5


class BoostedSettings(ModelSettings):
    max_trees: PositiveInt = 1000
    learning_rate: PositiveFloat | None = None
    """Unset: set by the number of sessions, as is `max_depth`."""
    max_depth: PositiveInt | None = None
    min_child_weight: NonNegativeFloat = 3
    l2: NonNegativeFloat = 20
    feature_share: Share = 0.4
    patience: PositiveInt = 15
    """Stop after this many trees with no gain on validation data."""
    monotone_price: bool = True
    seed: NonNegativeInt = 0


@register("boosted")
class BoostedTrees(TreeModel):
    """Utility = a shrunk logit's + the sum of trees, each fitted to the gradient of the choice likelihood.

    With `monotone_price`, the logit and the trees may use each term derived from the price in one direction only,
    so that raising an offer's price never raises its probability. Settings: see `BoostedSettings`.
    """

    settings: BoostedSettings
    search_space: ClassVar = {
        "max_depth": Between(2, 8),
        "learning_rate": Between(0.03, 0.3, log=True),
        "min_child_weight": Between(0.3, 30.0, log=True),
        "l2": Between(1.0, 300.0, log=True),
        "feature_share": Between(0.1, 1.0),
    }

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        sample = thin(sets, _SESSIONS_FOR_LOGIT)
        terms = self.terms(sets, "rivals", sample)
        self.design_ = TableDesign.fit(sample, terms)
        design = LinearDesign.for_offers(sample, terms, shrunk=True)
        runs = [_Run(self, design, train, held) for train, held in validation_folds(sets, validation)]
        self.n_trees_ = self._boost_until_no_gain(runs)
        log.info("Boosting: %d trees are best on validation data", self.n_trees_)
        final = runs[0] if len(runs) == 1 else _Run(self, design, sets, None)
        while final.booster.num_boosted_rounds() < self.n_trees_:
            final.add_tree()
        self.start_ = final.logit
        self._keep(final.booster[: self.n_trees_])

    def _boost_until_no_gain(self, runs: list[_Run]) -> int:
        losses: dict[int, float] = {}
        for trees in tqdm(range(1, self.settings.max_trees + 1), desc="Boosting", disable=None, leave=False):
            for run in runs:
                run.add_tree()
            if trees % _TREES_BETWEEN_CHECKS == 0 or trees in (1, self.settings.max_trees):
                losses[trees] = sum(run.validation_loss() for run in runs)
                if trees - min(losses, key=losses.__getitem__) >= self.settings.patience:
                    break
        return min(losses, key=losses.__getitem__)

    def _parameters(self, sessions: int) -> dict[str, object]:
        settings, plenty = self.settings, sessions >= 4_000
        trends = tuple(term.trend * settings.monotone_price for term in self.design_.terms)
        return self._shared_parameters(self.settings.seed) | {
            "base_score": 0,
            "disable_default_eval_metric": True,
            "learning_rate": settings.learning_rate or (0.12 if plenty else 0.05),
            "max_depth": settings.max_depth or (5 if plenty else 4),
            "min_child_weight": settings.min_child_weight,
            "reg_lambda": settings.l2,
            "colsample_bynode": settings.feature_share,
            "monotone_constraints": trends,
        }

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self.start_.utilities(sets) + self._tree_output(sets)


class _Run:
    """One booster in training, with its validation sessions."""

    def __init__(self, model: BoostedTrees, design: LinearDesign, train: ChoiceSets, held: ChoiceSets | None) -> None:
        sample = thin(train, _SESSIONS_FOR_LOGIT)
        self.logit = BlendedLogit().fit(sample, design, monotone=model.settings.monotone_price)
        start = self.logit.utilities(train)
        chance = _sampling_chance(train, start)
        kept = (np.random.default_rng(model.settings.seed).random(train.n_offers) < chance) | (train.choices > 0)
        self.groups = Groups.from_sizes(train.groups.sum(kept.astype(np.int64)))
        self.start = (start - np.log(chance))[kept]
        self.chosen = (train.weighted_choices / train.mass.mean())[kept]
        self.mass = self.groups.spread(self.groups.sum(self.chosen))
        self.data = model._training_matrix(model._features(train, kept))
        self.booster = xgboost.Booster(model._parameters(len(train)), [self.data])
        if held is not None:
            self.held, self.held_features = held, model._features(held)
            self.held_utilities, self.trees_checked = self.logit.utilities(held), 0

    def add_tree(self) -> None:
        self.booster.update(self.data, self.booster.num_boosted_rounds(), fobj=self._gradients)

    def _gradients(self, margin: np.ndarray, _: xgboost.DMatrix) -> tuple[np.ndarray, np.ndarray]:
        shares = self.groups.softmax(self.start + margin)
        expected = self.mass * shares
        return expected - self.chosen, expected * (1 - shares) + 1e-9

    def validation_loss(self) -> float:
        new_trees = self.trees_checked, self.booster.num_boosted_rounds()
        self.held_utilities += self.booster.inplace_predict(
            self.held_features, iteration_range=new_trees, predict_type="margin"
        )
        self.trees_checked = new_trees[1]
        return nll(self.held, self.held_utilities) * self.held.mass.sum()


def _sampling_chance(sets: ChoiceSets, utilities: np.ndarray) -> np.ndarray:
    """The chance that training keeps each offer that was not chosen: likely rivals nearly always, others seldom.

    Subtracting its log from the utilities keeps the likelihood consistent (McFadden, 1978), given one choice a session.
    """
    if sets.n_offers < _ALL_OFFERS_BELOW or np.count_nonzero(sets.choices) > len(sets) * 1.02:
        return np.ones(sets.n_offers)
    return np.clip(_RIVALS_SAMPLED * sets.groups.softmax(0.6 * utilities), 0.02, 1)
