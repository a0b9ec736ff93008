"""The multinomial logit."""

import math
from typing import Literal

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.catalogue import register
from tripchoice.models.conversion.conversion import CONSTANT, DISSIMILARITY, Conversion
from tripchoice.models.conversion.groups import groupings
from tripchoice.models.conversion.learning import (
    booking_limits,
    context_design,
    warn_of_doubt,
    warn_of_same_offers,
)
from tripchoice.models.conversion.regression import booking_rate
from tripchoice.models.logit.base import Logit, LogitSettings, Observations
from tripchoice.models.logit.blocks import RebuiltBlocks, are_too_many_to_keep
from tripchoice.models.logit.diagnosis import UNIDENTIFIED
from tripchoice.models.logit.joint import JointLikelihood
from tripchoice.models.logit.likelihood import Bounds
from tripchoice.models.logit.on_spark import SparkBlocks, spark_of
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas


class MultinomialSettings(LogitSettings):
    interactions: bool = False
    """Let tastes vary with the context."""


@register("mnl")
class MultinomialLogit(Logit):
    """P(k) = exp(b'x_k) / sum_j exp(b'x_j), by maximum likelihood. Settings: see `MultinomialSettings`."""

    settings: MultinomialSettings
    most_offers = math.inf

    def _plan_design(self, sets: ChoiceSets) -> float | Literal["auto"]:
        """Set `design_`, and give the ridge."""
        self.design_, ridge = self._plan(sets)
        if self.settings.interactions:
            monotone = bool(self.signs_ and ridge)  # ramps overlap, which only a penalty can settle
            self.design_ = self.design_.with_interactions(sets, monotone=monotone)
            if monotone:
                self.signs_ = {
                    column.name: column.trend for column in self.design_.parameters if column.trend
                }
        return ridge

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        ridge = self._plan_design(sets)
        names = self.design_.names
        with single_threaded_blas():
            problem = Problem(sets, self.design_, ridge, self._limits(names), self._blocks(sets))
            optimum = problem.fit_multinomial(self.settings.max_iterations)
            self.coefficients_ = problem.widen(optimum.parameters)
            observed = Observations.of_sessions(sets)
            self._record(
                names, self.coefficients_, problem.jacobian, optimum, observed, problem.separated
            )

    def _blocks(self, sets: ChoiceSets) -> RebuiltBlocks | None:
        """None where they can be kept in memory."""
        spark = spark_of(self)
        if spark:
            return SparkBlocks.sent_to(spark, sets, self.design_)
        is_rebuilt = are_too_many_to_keep(sets, self.design_)
        return RebuiltBlocks.of(sets, self.design_) if is_rebuilt else None

    def _fit_jointly(self, booked: ChoiceSets, searches: ChoiceSets) -> bool:
        """Only where nothing has to be controlled for, since that is done in a second step."""
        limits, layout = self._booking_limits, searches.layout
        controls_demand = self.settings.demand_controls and CONSTANT not in limits
        is_in_doubt = layout.fractions == "doubt" and searches.doubtful().any()
        if layout.instrument or searches.position is not None or is_in_doubt:
            return False
        if controls_demand and groupings(searches):
            return False
        if self._plan_design(booked) or not self._has_absolute_utilities():
            return False
        conversion = Conversion()
        conversion.context_ = context_design(searches)
        names = [*self.design_.names, *conversion.names]
        limits = {**self._limits(names), **booking_limits(limits, conversion.names)}
        with single_threaded_blas():
            context = conversion.context_columns(searches)
            likelihood = JointLikelihood(searches, self.design_, context, spark_of(self))
            optimum, held = likelihood.maximise(
                names, Bounds.named(names, limits), self.settings.max_iterations
            )
            observed = Observations.of_sessions(searches)
            self._record(names, optimum.parameters, np.eye(len(names)), optimum, observed)
        self.notes_ = {**self.notes_, **{names[place]: UNIDENTIFIED for place in held}}
        self._count_searches(searches)
        self._hand_over(conversion, searches)
        return True

    def _hand_over(self, conversion: Conversion, searches: ChoiceSets) -> None:
        """Move the estimates of a joint fit that are not tastes to the conversion."""
        size = len(self.design_.names)
        rows = self.summary().iloc[size:]
        conversion.estimates_ = self.estimates_[size:]
        conversion.errors_ = {kind: rows[kind].to_numpy() for kind in self.covariances_}
        conversion.error_kind_ = self.error_kind_
        conversion.notes_ = {name: self.notes_[name] for name in rows.index if name in self.notes_}
        conversion.with_tastes_ = self.covariance[size, :size] * (DISSIMILARITY not in self.notes_)
        conversion.rate_, variance = booking_rate(searches)
        conversion.level_variance_ = variance * (CONSTANT not in self.settings.fixed)
        self.parameter_names_ = self.parameter_names_[:size]
        self.coefficients_ = self.estimates_ = self.estimates_[:size]
        self.covariances_ = {kind: full[:size, :size] for kind, full in self.covariances_.items()}
        if self.hessian_covariance_ is not None:
            if self.hessian_covariance_[size, size]:
                conversion.design_effect_ = (
                    conversion.dissimilarity_variance / self.hessian_covariance_[size, size]
                )
            self.hessian_covariance_ = self.hessian_covariance_[:size, :size]
        self.conversion_ = conversion
        if self.notes_.get(DISSIMILARITY) == UNIDENTIFIED and searches.groups.sizes.max() > 1:
            warn_of_same_offers()
        warn_of_doubt(conversion)

    def utility_gradients(self, sets: ChoiceSets) -> np.ndarray:
        """How utilities move with the estimates.

        Args:
            sets: from `sets_from`.

        Returns:
            A row per estimate and a column per offer.
        """
        return self.design_.matrix(self._prepared(sets))

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self.design_.utilities(sets, self.coefficients_)
