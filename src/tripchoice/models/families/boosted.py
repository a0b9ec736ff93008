"""Boosted trees on the softmax within each session, starting from a logit."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.choice.alternatives import naming_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.within import Groups
from tripchoice.config import Share
from tripchoice.models.base import validation_folds
from tripchoice.models.calibration import choice_unit, fit_weights
from tripchoice.models.catalogue import register
from tripchoice.models.early_stopping import EarlyStopped
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.likelihood import Bounds
from tripchoice.models.planning import usual_depth
from tripchoice.models.sampling import FEWEST_RIVALS
from tripchoice.models.settings import Between, ModelSettings
from tripchoice.models.table_design import TableDesign
from tripchoice.models.trees.base import TreeModel
from tripchoice.models.trees.softmax import Sessions, SoftmaxBooster, boost_until_no_gain
from tripchoice.models.trees.start import BlendedLogit

_SESSIONS_FOR_LOGIT = 12_000
_ALL_OFFERS_BELOW = 100_000
_RIVALS_SAMPLED = 10
_MOST_ROWS = 4_200_000  # that the trees are grown on
_SESSIONS_FOR_VALIDATION = 30_000
_SESSIONS_FOR_LONG_STEPS = 200_000
_CROSS_VALIDATE_NAMED_BELOW = 150_000  # offers: one fold weighs the logit and the trees too roughly
_CHANCE_OF_TREND = 0.4  # against that of another term, to be tried at a split
_PULL_TO_EVEN = 3.0  # the precision of the prior that the logit and the trees keep their weights


class BoostedSettings(ModelSettings):
    max_trees: PositiveInt = 1000
    learning_rate: PositiveFloat | None = None
    """Unset: set by the table's size and by whether its alternatives have names, as are the others that are None."""
    max_depth: PositiveInt | None = None
    min_child_weight: NonNegativeFloat = 3
    l2: NonNegativeFloat = 20
    feature_share: Share | None = None
    offer_share: Share | None = None
    """The share of offers that each tree learns from."""
    start_share: Share | None = None
    """How much of the logit's utility the trees set out from. Below 1, validation data then weighs the two."""
    patience: PositiveInt | None = None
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
    weights_: Sequence[float] = (1.0, 1.0)
    """Of the logit and of the trees."""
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
        return _MOST_ROWS * max(1, per_session / (1 + FEWEST_RIVALS))

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        sample = thin(sets, _SESSIONS_FOR_LOGIT)
        label = naming_column(sample)
        design = self._plan_designs(sets, sample, label)
        plan = self._plan(sets, label, len(design.parameters))
        folds = _folds(sets, validation, is_named=label is not None)
        boosters = []
        for train, held in folds:
            booster = self._start_boosting(train, design, plan)
            start = plan["start_share"] * self.start_.utilities(held)
            watched = Sessions(held.groups, start, held.weighted_choices)
            booster.watch(self._features(held), watched)
            boosters.append(booster)
        self.n_trees_, utilities = boost_until_no_gain(
            boosters, self.settings.max_trees, plan["patience"]
        )
        if plan["start_share"] < 1:
            parts = [
                (held, np.array([booster.held.start, scores - booster.held.start]))
                for (_, held), booster, scores in zip(folds, boosters, utilities, strict=True)
            ]
            weights = _weigh(parts)
            self.weights_ = [plan["start_share"] * weights[0], weights[1]]
            utilities = [weights @ scores for _, scores in parts]
        self._calibrate(
            [(held, scores) for (_, held), scores in zip(folds, utilities, strict=True)]
        )
        if len(folds) > 1:
            booster = self._start_boosting(sets, design, plan)
        self._keep(booster.grow_to(self.n_trees_))

    def _plan_designs(
        self, sets: ChoiceSets, sample: ChoiceSets, label: str | None
    ) -> LinearDesign:
        """Set the trees' `design_`, and give the logit's."""
        terms = self.terms(sets, "rivals", sample)
        design = LinearDesign.for_offers(sample, terms, shrunk=True)
        if label and usual_depth(sample) == "given":
            terms = self.terms(sets, "given", sample)  # rivals' columns say more than ranks do
        self.design_ = TableDesign.fit(sample, self._with_rivals(sample, terms, label))
        return design.by_alternative(sample, label) if label and not self.formula else design

    def _plan(self, sets: ChoiceSets, label: str | None, parameters: int) -> dict[str, Any]:
        """The settings, with the usual values for those that are unset.

        Each named alternative has a utility of its own to learn, which takes deeper trees. And since monotone trees
        can only add to a dislike, they set out from a part of the logit, which leaves them room to bend it. So they
        do where the table is too wide for its sessions, and the logit is mostly noise.
        """
        is_named = label is not None
        plenty = len(sets) >= 4_000
        is_loose = is_named or len(sets) < 2 * parameters
        # Trees on very many sessions are costly, and sure enough of themselves to take longer steps.
        pace = float(np.clip(len(sets) / _SESSIONS_FOR_LONG_STEPS, 1, 2))
        is_quick = plenty and not (is_named and sets.n_offers < _CROSS_VALIDATE_NAMED_BELOW)
        usual = {
            "learning_rate": pace * (0.12 if is_quick else 0.06 if is_named else 0.05),
            "max_depth": 7 if is_named else 4 + plenty,
            "feature_share": 0.25 if is_named else 0.4,
            "offer_share": 0.7 if is_loose else 1,
            "start_share": 0.35 if is_named else 0.5 if is_loose else 1,
            "patience": 40 if is_named else 15,
            "label": label,
        }
        return usual | {name: value for name, value in self.settings if value is not None}

    def _start_boosting(
        self, sets: ChoiceSets, design: LinearDesign, plan: dict[str, Any]
    ) -> SoftmaxBooster:
        """Fit `start_`, and set a booster up to correct it on a sample of the offers."""
        sample = thin(sets, _SESSIONS_FOR_LOGIT)
        self.start_ = BlendedLogit().fit(sample, design, monotone=self.settings.monotone_price)
        start = self.start_.utilities(sets)
        chance = _sampling_chance(sets, start)
        drawn = np.random.default_rng(self.settings.seed).random(sets.n_offers) < chance
        kept = drawn | (sets.choices > 0)
        sessions = Sessions(
            groups=Groups.from_sizes(sets.groups.sum(kept)),
            start=plan["start_share"] * start[kept] - np.log(chance[kept]),
            chosen=sets.weighted_choices[kept] / choice_unit([sets]),
        )
        data = self._training_matrix(self._features(sets, kept))
        if plan["label"]:
            data.set_info(feature_weights=self._chances_of_terms(plan["label"]))
        return SoftmaxBooster(data, sessions, self._parameters(plan))

    def _chances_of_terms(self, label: str) -> np.ndarray:
        """Every split may ask which alternative it is. Terms of price and duration are many, and drawn less often."""
        chances = np.array([_CHANCE_OF_TREND if term.trend else 1.0 for term in self.design_.terms])
        chances[np.array(self.design_.names) == label] = 1_000
        return chances

    def _parameters(self, plan: dict[str, Any]) -> dict[str, object]:
        settings = self.settings
        trends = tuple(term.trend * settings.monotone_price for term in self.design_.terms)
        return self._shared_parameters(self.settings.seed) | {
            "learning_rate": plan["learning_rate"],
            "max_depth": plan["max_depth"],
            "min_child_weight": settings.min_child_weight,
            "reg_lambda": settings.l2,
            "colsample_bynode": plan["feature_share"],
            "subsample": plan["offer_share"],
            "monotone_constraints": trends,
        }

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        of_logit, of_trees = self.weights_
        return self._scaled(
            of_logit * self.start_.utilities(sets) + of_trees * self._tree_output(sets)
        )


def _folds(
    sets: ChoiceSets, validation: ChoiceSets | None, is_named: bool
) -> list[tuple[ChoiceSets, ChoiceSets]]:
    is_plenty = len(sets) > 10 * _SESSIONS_FOR_VALIDATION
    share = _SESSIONS_FOR_VALIDATION / len(sets) if is_plenty else None
    if is_named:
        return validation_folds(sets, validation, 3, share, _CROSS_VALIDATE_NAMED_BELOW)
    return validation_folds(sets, validation, share=share)


def _weigh(parts: list[tuple[ChoiceSets, np.ndarray]]) -> np.ndarray:
    """The weights of the logit and the trees on validation sessions. Where travellers are logits, the trees fade."""
    penalty = _PULL_TO_EVEN * choice_unit(sets for sets, _ in parts) * np.eye(2)
    return fit_weights(parts, np.ones(2), penalty, Bounds.of_signs(np.ones(2))).parameters


def _sampling_chance(sets: ChoiceSets, utilities: np.ndarray) -> np.ndarray:
    """The chance that training keeps each offer that was not chosen: likely rivals nearly always, others seldom.

    Subtracting its log from the utilities keeps the likelihood consistent (McFadden, 1978), given one choice a session.
    """
    if sets.n_offers < _ALL_OFFERS_BELOW or not _can_sample_rivals(sets):
        return np.ones(sets.n_offers)
    rivals = _RIVALS_SAMPLED
    if sets.n_offers > _MOST_ROWS:
        rivals = np.clip(_MOST_ROWS / len(sets) - 1, FEWEST_RIVALS, _RIVALS_SAMPLED)
    return np.clip(rivals * sets.groups.softmax(0.6 * utilities), 0.02, 1)


def _can_sample_rivals(sets: ChoiceSets) -> bool:
    return bool(np.count_nonzero(sets.choices) <= np.count_nonzero(sets.choice_weight) * 1.02)
