"""The random forest, grown by XGBoost in forest mode."""

from __future__ import annotations

import logging
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from tripchoice.choice.alternatives import naming_column
from tripchoice.choice.clicks import with_clicks
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.config import Share
from tripchoice.models.base import validation_folds
from tripchoice.models.calibration import fit_weights
from tripchoice.models.catalogue import register
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.likelihood import Bounds
from tripchoice.models.logit.shrinkage import unit_sizes
from tripchoice.models.settings import Between, ModelSettings
from tripchoice.models.table_design import TableDesign
from tripchoice.models.trees.base import TreeModel
from tripchoice.models.trees.library import xgboost

log = logging.getLogger(__name__)

_ALL_OFFERS_BELOW = 50_000
_REJECTED_PER_CHOSEN = 6
_TYPICAL_CORRECTION = 0.15  # of utility, for a standard unit of a term
_FLOORS = (0.003, 0.01, 0.03, 0.1, 0.3)  # as shares of the mean probability


class ForestSettings(ModelSettings):
    trees: PositiveInt = 100
    max_depth: PositiveInt = 12
    min_leaf: PositiveInt = 20
    """The fewest offers in a leaf."""
    feature_share: Share = 0.25
    """The share of features that a split chooses from."""
    monotone_price: bool = True
    """Let the trees use each term of the price and the duration in one direction only, so that neither ever helps."""
    seed: NonNegativeInt = 0


@register("rf")
class RandomForest(TreeModel):
    """The mean over trees of the share of chosen offers in a leaf, each offer taken as independent.

    Those scores s do not sum to 1 in a session, so they are calibrated on held-out sessions:
    P(k) is proportional to (s_k + floor) ** power. Monotone trees flatten every effect, so with `monotone_price` that
    calibration also has a linear correction, which keeps the same signs. Settings: see `ForestSettings`.
    """

    settings: ForestSettings
    correction_design_: LinearDesign | None = None
    search_space: ClassVar = {
        "max_depth": Between(6, 18),
        "min_leaf": Between(3, 100, log=True),
        "feature_share": Between(0.1, 0.7),
    }

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        sample = thin(sets, 20_000)
        terms = self.terms(sets, "relative", sample)
        terms = self._with_rivals(sample, terms, naming_column(sample))
        self.design_ = TableDesign.fit(sample, terms)
        folds = validation_folds(sets, validation, folds=3)
        log.info("Growing %d trees on %s sessions", self.settings.trees, f"{len(sets):,}")
        boosters = [self._grow(train) for train, _ in folds]
        held_out = [
            (held, booster.inplace_predict(self._features(held)).astype(np.float64).clip(0))
            for booster, (_, held) in zip(boosters, folds, strict=True)
        ]
        fits = {
            floor: fit_weights(
                [(held, np.log(scores + floor)[None]) for held, scores in held_out], np.ones(1)
            )
            for floor in np.array(_FLOORS) * len(sets) / sets.n_offers
        }
        self.floor_ = float(max(fits, key=lambda floor: fits[floor].objective))
        self.power_ = max(float(fits[self.floor_].parameters[0]), 0.01)
        if self.settings.monotone_price and any(term.trend for term in self.design_.terms):
            self._fit_correction(
                LinearDesign.for_offers(sample, self.design_.terms, shrunk=True), held_out
            )
        self._keep(boosters[0] if len(folds) == 1 else self._grow(sets))

    def _fit_correction(
        self, design: LinearDesign, held_out: list[tuple[ChoiceSets, np.ndarray]]
    ) -> None:
        folds = [
            (held, np.vstack([np.log(scores + self.floor_), design.matrix(held)]))
            for held, scores in held_out
        ]
        centred = [held.groups.centred(scores[1:]) for held, scores in folds]
        # A column that is constant within sessions leaves rounding error, which must not escape the penalty.
        units = unit_sizes(design.parameters, np.hstack(centred).std(axis=1).round(9))
        penalty = np.diag(np.append(1, (units / _TYPICAL_CORRECTION) ** 2))
        bounds = Bounds.of_signs(
            np.array([1, *(parameter.trend for parameter in design.parameters)])
        )
        weights = fit_weights(
            folds, np.eye(len(penalty))[0] * self.power_, penalty, bounds
        ).parameters
        self.power_, self.correction_design_, self.correction_ = (
            max(float(weights[0]), 0.01),
            design,
            weights[1:],
        )

    def _grow(self, sets: ChoiceSets) -> xgboost.Booster:
        sets = with_clicks(sets)
        label = sets.choices / sets.groups.spread(sets.groups.sum(sets.choices))
        weight = sets.groups.spread(sets.choice_weight / sets.choice_weight.mean())
        # Chosen offers are the scarce ones. A reweighted sample of the rest gives nearly the same leaves, far sooner.
        wanted = max(_ALL_OFFERS_BELOW, _REJECTED_PER_CHOSEN * int(np.count_nonzero(label)))
        chance = np.where(label > 0, 1, min(1, wanted / sets.n_offers))
        kept = np.random.default_rng(self.settings.seed).random(sets.n_offers) < chance
        data = self._training_matrix(
            self._features(sets, kept), label=label[kept], weight=(weight / chance)[kept]
        )
        parameters = (
            self._shared_parameters(self.settings.seed)
            | {
                "objective": "reg:squarederror",  # so a leaf is the share chosen, and a split's gain is Gini's
                "base_score": float(np.average(label, weights=weight)),
                "num_parallel_tree": self.settings.trees,
                "learning_rate": 1,
                "reg_lambda": 0,
                "subsample": 0.632,
                "colsample_bynode": self.settings.feature_share,
                "max_depth": self.settings.max_depth,
                "min_child_weight": self.settings.min_leaf / chance.min(),
                "monotone_constraints": tuple(
                    term.trend * self.settings.monotone_price for term in self.design_.terms
                ),
            }
        )
        return xgboost.train(parameters, data, num_boost_round=1)

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        utilities = self.power_ * np.log(self._tree_output(sets).clip(0) + self.floor_)
        if self.correction_design_ is None:
            return utilities
        return utilities + self.correction_design_.utilities(sets, self.correction_)
