"""A model for each market, shrunk toward a pooled model of any family."""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.models.base import ChoiceModel, make_model
from tripchoice.models.calibration import fit_weights
from tripchoice.models.ids.learning import Learnt
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.base import Logit
from tripchoice.models.logit.blocks import make_blocks
from tripchoice.models.logit.estimator import Estimator
from tripchoice.models.logit.likelihood import Bounds, Point
from tripchoice.models.logit.market_evidence import FOLDS, markets_differ, prior_precision
from tripchoice.models.logit.markets import MarketLikelihood
from tripchoice.models.logit.shrinkage import unit_sizes
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.planning import plan_terms
from tripchoice.models.sampling import report_sample, sample_by_market
from tripchoice.models.settings import ModelSettings
from tripchoice.saveable import saveable

_TOLERANCE = 0.025  # the last step is then within a quarter of a standard error in every market


class SegmentedSettings(ModelSettings):
    model: str = "mnl"
    settings: dict[str, Any] = Field(default_factory=dict)
    """The settings of the pooled model."""
    min_sessions: PositiveInt = 20
    """Markets with fewer sessions are served by the pooled model."""
    shrinkage: PositiveFloat | Literal["auto"] = "auto"
    """The precision of the prior that pulls a market's standardised coefficients to the pooled ones.

    A number also keeps the deviations without testing them.
    """


@saveable("segmented")
class Segmented(ChoiceModel):
    """Utility = the pooled model's + d_m'x in market m, where the deviations d_m have a normal prior around 0.

    Over a multinomial logit that is a logit per market, shrunk toward the pooled one. Thin and unseen markets have
    no deviation, and nor has any unless deviations predict held-out sessions better. Settings: see `SegmentedSettings`.
    """

    settings: SegmentedSettings
    order_sensitive = False
    most_offers = math.inf  # the pooled model has its own limit
    market_sample_: dict[str, int] | None = None
    """As `sample_`, for the markets' deviations."""

    @property
    def pooled(self) -> ChoiceModel:
        return self.pooled_

    @property
    def needs_context(self) -> bool:
        return self.pooled_.needs_context

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        sizes = sets.market_sizes()
        self.pooled_ = self._new_pooled().fit(sets, validation)
        if self.pooled_.sample_:
            self.sample_ = self.pooled_.sample_
        self.markets_: list[str] = sizes.index[sizes >= self.settings.min_sessions].tolist()
        self.design_ = self._plan(sets)
        self.deviations_ = np.zeros((len(self.markets_), len(self.design_.parameters)))
        if self.deviations_.size:
            sets = self._within_bounds(sets)
            number = sets.markets.recode(self.markets_)
            place = pd.Series(sets.people).groupby(number).rank(method="dense").to_numpy(np.int64)
            part = number * FOLDS + place % FOLDS  # each market deals its own people into the folds
            order = np.argsort(part, kind="stable")[(number < 0).sum() :]
            grouped = sets if np.array_equal(order, np.arange(len(sets))) else sets.take(order)
            with single_threaded_blas():
                self.deviations_ = self._fit_deviations(grouped, part[order])

    def _within_bounds(self, sets: ChoiceSets) -> ChoiceSets:
        sample = sample_by_market(sets, ChoiceModel.most_offers)
        if sample is not sets:
            self.market_sample_ = report_sample("The model of each market", sample, sets)
        return sample

    def _new_pooled(self) -> ChoiceModel:
        shared = {name: getattr(self.settings, name) for name in ModelSettings.model_fields}
        return make_model(self.settings.model, **shared | self.settings.settings)

    @property
    def _own_settings(self) -> ModelSettings:
        return self._new_pooled().settings

    @property
    def formula(self) -> str | None:
        return self._new_pooled().formula

    def _learn_id_effects(self, searches: ChoiceSets) -> Learnt:
        return self._new_pooled()._learn_id_effects(searches)

    def _plan(self, sets: ChoiceSets) -> LinearDesign:
        if isinstance(self.pooled_, Logit):
            return LinearDesign(parts=self.pooled_.design_.parts)
        sample = thin(sets, 20_000)
        terms = (
            plan_terms(sets, None, self.formula) if self.formula else plan_terms(sample, "relative")
        )
        return LinearDesign.for_offers(sample, terms, shrunk=True)

    def _pooled_utilities(self, sets: ChoiceSets) -> np.ndarray:
        """The pooled utilities, less any misfit that all markets share: flexible models have some on their own data."""
        pooled = self.pooled_.utilities(sets, as_displayed=True)
        if isinstance(self.pooled_, Logit):
            return pooled
        sample = thin(sets, 8_000)
        scores = np.vstack(
            [self.pooled_.utilities(sample, as_displayed=True), self.design_.matrix(sample)]
        )
        # The pooled scale stays: sharpening it to fit sessions that the model has seen would magnify noise.
        penalty = np.diag(np.append(1e12, scores[1:].var(axis=1) + 1e-9))
        weights = fit_weights([(sample, scores)], np.eye(len(scores))[0], penalty).parameters
        return pooled + self.design_.utilities_in_chunks(sets, weights[1:])

    def _fit_deviations(self, sets: ChoiceSets, part: np.ndarray) -> np.ndarray:
        """From sessions in the order of their parts, which are the folds of each market."""
        blocks, pooled, market = (
            make_blocks(sets, self.design_),
            self._pooled_utilities(sets),
            part // FOLDS,
        )
        of_parts = MarketLikelihood(blocks, part, pooled).point(
            self.deviations_.repeat(FOLDS, axis=0)
        )
        scores = of_parts.scores.reshape(-1, FOLDS, *of_parts.scores.shape[1:])
        information = of_parts.information.reshape(-1, FOLDS, *of_parts.information.shape[1:])
        at_zero = Point(of_parts.value, scores.sum(axis=1), information.sum(axis=1))
        variance = at_zero.information.sum(axis=0).diagonal().clip(0) / sets.choice_weight.sum()
        units = unit_sizes(self.design_.parameters, np.sqrt(variance))
        if self.settings.shrinkage == "auto":
            # Many markets show which single tastes vary, so only the levels of a category share a variance.
            groups = [parameter.term.name for parameter in self.design_.parameters]
            if not markets_differ(information, scores, units, groups):
                return self.deviations_
            precision = prior_precision(at_zero.information, at_zero.scores, units, groups)
        else:
            precision = self.settings.shrinkage * units**2
        self.prior_precision_, self.market_mass_ = (
            precision,
            np.bincount(market, sets.choice_weight),
        )
        likelihood = MarketLikelihood(blocks, market, pooled).within(self._deviation_bounds())
        return (
            Estimator(likelihood, np.diag(precision), _TOLERANCE)
            .maximise(self.deviations_, at_zero)
            .parameters
        )

    def _deviation_bounds(self) -> Bounds:
        """Those that keep every market's coefficients, in every class, within the pooled logit's bounds.

        Monotone trees may have no slope at all in places, so a market can only add to their dislike of price and time.
        """
        if not isinstance(self.pooled_, Logit):
            monotone = getattr(self.pooled_.settings, "monotone_price", False)
            signs = np.array([monotone * parameter.trend for parameter in self.design_.parameters])
            return Bounds.of_signs(signs)
        coefficients = np.atleast_2d(self.pooled_.coefficients_)
        lower, upper = (bound - coefficients for bound in self.pooled_.coefficient_bounds())
        size = len(self.design_.parameters)
        return Bounds(lower.max(axis=0)[:size].clip(max=0), upper.min(axis=0)[:size].clip(min=0))

    def market_deviations(self) -> pd.DataFrame:
        """A row per market with its own model: what it adds to each of the pooled model's coefficients."""
        self.require_fitted()
        return pd.DataFrame(
            self.deviations_,
            index=pd.Index(self.markets_, name="market"),
            columns=self.design_.names,
        )

    def session_deviations(self, sets: ChoiceSets) -> np.ndarray:
        """What each session's market adds to the pooled coefficients.

        Args:
            sets: the sessions.

        Returns:
            An array of shape (sessions, parameters), with 0 for a market that has no deviation.

        Raises:
            InputError: the sets name no market.
        """
        market = sets.markets.recode(self.markets_)
        deviations = np.zeros((len(sets), self.deviations_.shape[1]))
        deviations[market >= 0] = self.deviations_[market[market >= 0]]
        return deviations

    def market_utilities(self, sets: ChoiceSets) -> np.ndarray:
        """What the markets' own models add to the pooled utilities.

        Args:
            sets: as `sets_from` gives them.

        Returns:
            A value per offer.
        """
        deviations = self.session_deviations(sets)
        if not np.count_nonzero(deviations):
            return np.zeros(sets.n_offers)
        return np.einsum("kn,kn->n", sets.groups.spread(deviations.T), self.design_.matrix(sets))

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        pooled = self.pooled_._utilities(sets)
        return pooled + self.market_utilities(sets) if self._has_deviations else pooled

    @cached_property
    def _has_deviations(self) -> bool:
        return bool(self.deviations_.any())
