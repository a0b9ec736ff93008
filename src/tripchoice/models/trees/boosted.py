"""Boosted trees on the softmax within each session, starting from a logit."""

import logging
import warnings

import numpy as np
import xgboost
from tqdm import tqdm

from tripchoice.choice.metrics import nll
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.within import Groups
from tripchoice.errors import FitWarning
from tripchoice.models.base import validation_folds
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.settings import BoostedSettings
from tripchoice.models.table_design import TableDesign
from tripchoice.models.trees.base import TreeModel

log = logging.getLogger(__name__)

_SESSIONS_FOR_LOGIT = 12_000
_ALL_OFFERS_BELOW = 100_000
_RIVALS_SAMPLED = 10


class BoostedTrees(TreeModel):
    """Utility = a shrunk logit's + the sum of trees, each fitted to the gradient of the choice likelihood.

    With `monotone_price`, the logit and the trees may use each term derived from the price in one direction only,
    so that raising an offer's price never raises its probability. Settings: see `BoostedSettings`.
    """

    settings_type = BoostedSettings

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        sample = thin(sets, _SESSIONS_FOR_LOGIT)
        self.design_ = TableDesign.fit(sample, self.settings.features)
        self.logit_design_ = LinearDesign.for_offers(sample, self.settings.features, shrunk=True)
        if sample is sets:  # with plenty of sessions the trees find the interactions themselves
            self.logit_design_ = self.logit_design_.with_interactions(sets, of_price=not self.settings.monotone_price)
        runs = [_Run(self, train, held) for train, held in validation_folds(sets, validation)]
        self.n_trees_ = self._boost_until_no_gain(runs)
        log.info("Boosting: %d trees are best on validation data", self.n_trees_)
        final = runs[0] if len(runs) == 1 else _Run(self, sets, None)
        while final.booster.num_boosted_rounds() < self.n_trees_:
            final.add_tree()
        self.logit_coefficients_ = final.coefficients
        self._keep(final.booster[: self.n_trees_])

    def _boost_until_no_gain(self, runs: list["_Run"]) -> int:
        losses: list[float] = []
        for _ in tqdm(range(self.settings.max_trees), desc="Boosting", disable=None, leave=False):
            for run in runs:
                run.add_tree()
            losses.append(sum(run.validation_loss() for run in runs))
            if len(losses) - np.argmin(losses) > self.settings.patience:
                break
        return int(np.argmin(losses)) + 1

    def _fit_logit(self, sets: ChoiceSets) -> np.ndarray:
        with single_threaded_blas(), warnings.catch_warnings(action="ignore", category=FitWarning):
            problem = Problem(sets, self.logit_design_, "auto")
            problem.tolerance *= 1e4
            coefficients = problem.fit_multinomial(max_iterations=30, rough=True).parameters
            trend = np.array([p.term.trend * (not p.is_indicator) for p in problem.parameters])
            if self.settings.monotone_price:
                coefficients = problem.with_signs(coefficients, trend)
        return problem.widen(coefficients)

    def _parameters(self, sessions: int) -> dict[str, object]:
        settings, plenty = self.settings, sessions >= 4_000
        trends = tuple(term.trend * settings.monotone_price for term in self.design_.terms)
        return self._shared_parameters() | {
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
        return self.logit_design_.utilities(sets, self.logit_coefficients_) + self._tree_output(sets)


class _Run:
    """One booster in training, with its validation sessions."""

    def __init__(self, model: BoostedTrees, train: ChoiceSets, held: ChoiceSets | None) -> None:
        self.coefficients = model._fit_logit(thin(train, _SESSIONS_FOR_LOGIT))
        start = model.logit_design_.utilities_in_chunks(train, self.coefficients)
        chance = _sampling_chance(train, start)
        kept = (np.random.default_rng(model.settings.seed).random(train.n_offers) < chance) | (train.choices > 0)
        self.groups = Groups.from_sizes(train.groups.sum(kept.astype(np.int64)))
        self.start = (start - np.log(chance))[kept]
        self.chosen = (train.weighted_choices / train.mass.mean())[kept]
        self.mass = self.groups.spread(self.groups.sum(self.chosen))
        self.data = model._training_matrix(model._features(train, kept))
        watched = [self.data]
        if held is not None:
            self.held, self.held_start = held, model.logit_design_.utilities_in_chunks(held, self.coefficients)
            self.held_data = model._training_matrix(model._features(held), ref=self.data)
            watched.append(self.held_data)
        self.booster = xgboost.Booster(model._parameters(len(train)), watched)

    def add_tree(self) -> None:
        self.booster.update(self.data, self.booster.num_boosted_rounds(), fobj=self._gradients)

    def _gradients(self, margin: np.ndarray, _: xgboost.DMatrix) -> tuple[np.ndarray, np.ndarray]:
        shares = self.groups.softmax(self.start + margin)
        expected = self.mass * shares
        return expected - self.chosen, expected * (1 - shares) + 1e-9

    def validation_loss(self) -> float:
        margin = self.booster.predict(self.held_data, output_margin=True, validate_features=False)
        return nll(self.held, self.held_start + margin) * self.held.mass.sum()


def _sampling_chance(sets: ChoiceSets, utilities: np.ndarray) -> np.ndarray:
    """The chance that training keeps each offer that was not chosen: likely rivals nearly always, others seldom.

    Subtracting its log from the utilities keeps the likelihood consistent (McFadden, 1978), given one choice a session.
    """
    if sets.n_offers < _ALL_OFFERS_BELOW or np.count_nonzero(sets.choices) > len(sets) * 1.02:
        return np.ones(sets.n_offers)
    return np.clip(_RIVALS_SAMPLED * sets.groups.softmax(0.6 * utilities), 0.02, 1)
