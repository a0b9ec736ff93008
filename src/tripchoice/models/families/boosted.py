"""Boosted trees on the softmax within each session, starting from a logit."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.within import Groups
from tripchoice.config import Share
from tripchoice.models.base import validation_folds
from tripchoice.models.catalogue import register
from tripchoice.models.early_stopping import EarlyStopped
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.settings import Between, ModelSettings
from tripchoice.models.table_design import TableDesign
from tripchoice.models.trees.base import TreeModel
from tripchoice.models.trees.softmax import Sessions, SoftmaxBooster, boost_until_no_gain
from tripchoice.models.trees.start import BlendedLogit

_SESSIONS_FOR_LOGIT = 12_000
_ALL_OFFERS_BELOW = 100_000
_RIVALS_SAMPLED = 10
_FEWEST_RIVALS = 3
_MOST_ROWS = 4_200_000  # that the trees are grown on
_SESSIONS_FOR_VALIDATION = 30_000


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
class BoostedTrees(TreeModel, EarlyStopped):
    """Utility = a shrunk logit's + the sum of trees, each fitted to the gradient of the choice likelihood.

    With `monotone_price`, the logit and the trees may use each term of the price and the duration in one direction
    only, so that a dearer or longer offer never gains. Settings: see `BoostedSettings`.
    """

    settings: BoostedSettings
    search_space: ClassVar = {
        "max_depth": Between(2, 8),
        "learning_rate": Between(0.03, 0.3, log=True),
        "min_child_weight": Between(0.3, 30.0, log=True),
        "l2": Between(1.0, 300.0, log=True),
        "feature_share": Between(0.1, 1.0),
    }

    def _offer_limit(self, sets: ChoiceSets) -> float:
        """It gives up rivals before it gives up sessions, which say more."""
        per_session = sets.n_offers / len(sets)
        if sets.n_offers <= _MOST_ROWS or not _can_sample_rivals(sets):
            return _MOST_ROWS
        return _MOST_ROWS * max(1, per_session / (1 + _FEWEST_RIVALS))

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        sample = thin(sets, _SESSIONS_FOR_LOGIT)
        terms = self.terms(sets, "rivals", sample)
        self.design_ = TableDesign.fit(sample, terms)
        design = LinearDesign.for_offers(sample, terms, shrunk=True)
        is_plenty = len(sets) > 10 * _SESSIONS_FOR_VALIDATION
        share = _SESSIONS_FOR_VALIDATION / len(sets) if is_plenty else None
        folds = validation_folds(sets, validation, share=share)
        boosters = []
        for train, held in folds:
            booster = self._start_boosting(train, design)
            watched = Sessions(held.groups, self.start_.utilities(held), held.weighted_choices)
            booster.watch(self._features(held), watched)
            boosters.append(booster)
        self.n_trees_, utilities = boost_until_no_gain(
            boosters, self.settings.max_trees, self.settings.patience
        )
        self._calibrate(
            [(held, scores) for (_, held), scores in zip(folds, utilities, strict=True)]
        )
        if len(folds) > 1:
            booster = self._start_boosting(sets, design)
        self._keep(booster.grow_to(self.n_trees_))

    def _start_boosting(self, sets: ChoiceSets, design: LinearDesign) -> SoftmaxBooster:
        """Fit `start_`, and set a booster up to correct it on a sample of the offers."""
        sample = thin(sets, _SESSIONS_FOR_LOGIT)
        self.start_ = BlendedLogit().fit(sample, design, monotone=self.settings.monotone_price)
        start = self.start_.utilities(sets)
        chance = _sampling_chance(sets, start)
        drawn = np.random.default_rng(self.settings.seed).random(sets.n_offers) < chance
        kept = drawn | (sets.choices > 0)
        sessions = Sessions(
            groups=Groups.from_sizes(sets.groups.sum(kept.astype(np.int64))),
            start=(start - np.log(chance))[kept],
            chosen=(sets.weighted_choices / sets.choice_weight.mean())[kept],
        )
        data = self._training_matrix(self._features(sets, kept))
        return SoftmaxBooster(data, sessions, self._parameters(len(sets)))

    def _parameters(self, sessions: int) -> dict[str, object]:
        settings = self.settings
        plenty = sessions >= 4_000
        trends = tuple(term.trend * settings.monotone_price for term in self.design_.terms)
        return self._shared_parameters(self.settings.seed) | {
            "learning_rate": settings.learning_rate or (0.12 if plenty else 0.05),
            "max_depth": settings.max_depth or (5 if plenty else 4),
            "min_child_weight": settings.min_child_weight,
            "reg_lambda": settings.l2,
            "colsample_bynode": settings.feature_share,
            "monotone_constraints": trends,
        }

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self._scaled(self.start_.utilities(sets) + self._tree_output(sets))


def _sampling_chance(sets: ChoiceSets, utilities: np.ndarray) -> np.ndarray:
    """The chance that training keeps each offer that was not chosen: likely rivals nearly always, others seldom.

    Subtracting its log from the utilities keeps the likelihood consistent (McFadden, 1978), given one choice a session.
    """
    if sets.n_offers < _ALL_OFFERS_BELOW or not _can_sample_rivals(sets):
        return np.ones(sets.n_offers)
    rivals = _RIVALS_SAMPLED
    if sets.n_offers > _MOST_ROWS:
        rivals = np.clip(_MOST_ROWS / len(sets) - 1, _FEWEST_RIVALS, _RIVALS_SAMPLED)
    return np.clip(rivals * sets.groups.softmax(0.6 * utilities), 0.02, 1)


def _can_sample_rivals(sets: ChoiceSets) -> bool:
    return np.count_nonzero(sets.choices) <= np.count_nonzero(sets.choice_weight) * 1.02
