"""The chance of a booking: all offers are one nest, which competes with booking nothing.

P(booking) = expit(dissimilarity * I - outside), where I is the inclusive value of a session's offers. The outside
utility comes from the context, the market and the dates.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from tripchoice.choice.columns import raw
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.conversion.appeal import Appeal
from tripchoice.models.conversion.groups import MARKET, DemandGroups, of_groups
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

PREFIX = "booking:"
"""Of the names of its parameters."""
DISSIMILARITY = f"{PREFIX}dissimilarity"
CONSTANT = f"{PREFIX}constant"
OUTSIDE = "outside utility"
INCLUSIVE = "inclusive value"
"""With `OUTSIDE`, the keys of `ChoiceSets.held`."""
LEAST_DISSIMILARITY = 0.01

InclusiveValues = Callable[[ChoiceSets], np.ndarray]

# What is left of the dissimilarity where fares are also a sign of demand.
_LEAST_RESPONSE = 0.1
_MARKET_ERRORS = 4


def expit(log_odds: np.ndarray) -> np.ndarray:
    """The probabilities that have these log-odds."""
    return np.exp(log_expit(log_odds))


def log_expit(log_odds: np.ndarray) -> np.ndarray:
    """The logs of the probabilities that have these log-odds."""
    return -np.logaddexp(0, -log_odds)


@saveable("conversion")
class Conversion(Stored):
    """What a model knows of booking nothing. Its estimates are the dissimilarity, the constant and the context's."""

    estimates_: np.ndarray
    errors_: Mapping[str, np.ndarray] = {}
    """The standard errors of the estimates, of one or several kinds."""
    error_kind_: str = "robust_std_error"
    notes_: Mapping[str, str] = {}
    """Why a parameter has no standard error."""
    context_: LinearDesign = LinearDesign(parts=[])
    appeal_: Appeal | None = None
    is_stated_: bool = False
    """Whether the user gave it, in place of unbooked searches."""
    stated_elasticity_: float | None = None
    rate_: float = np.nan
    """The share of the training searches that were booked, or the one that was stated."""
    n_parameters_: int = 0
    level_variance_: float = 0.0
    """Of the log-odds of all searches together."""
    design_effect_: float = 1.0
    """How many times the variance of the dissimilarity exceeds what the Hessian implies, under sampling weights."""
    with_tastes_: np.ndarray | None = None
    """After a joint fit, the covariance of the dissimilarity with each of the logit's estimates."""
    groups_: Sequence[DemandGroups] = ()
    usual_: np.ndarray = np.zeros((1, 1))
    """For each of `measures`, the weights of the constant and the context that predict it."""
    new_market_slope_: float = 0.0
    """In a market that is not known, what the log-odds gain from the level of its offers as a sign of demand."""
    first_stage_: np.ndarray | None = None
    """With an instrument: the weights of `explanations` that predict a session's inclusive value."""
    residual_slope_: float = 0.0
    f_statistic_: float = np.nan
    price_: float = np.nan
    """With an instrument: the one price at which the quality of all offers is measured."""

    @classmethod
    def stated(cls, dissimilarity: float, constant: float) -> Self:
        """One that has no errors, and takes nothing from the context."""
        conversion = cls()
        conversion.estimates_ = np.array([dissimilarity, constant], dtype=np.float64)
        conversion.is_stated_ = True
        conversion.notes_ = dict.fromkeys([DISSIMILARITY, CONSTANT], "stated")
        return conversion

    @property
    def dissimilarity(self) -> float:
        """At 1, booking nothing competes as one more offer would. Near 0, the offers hardly decide who books."""
        return float(self.estimates_[0])

    @property
    def dissimilarity_variance(self) -> float:
        """0 where it was fixed or stated."""
        return float(np.nan_to_num(self.errors_.get(self.error_kind_, [0.0])[0]) ** 2)

    @property
    def is_on_floor(self) -> bool:
        """Whether the data would take the dissimilarity below the least allowed, which is then no estimate."""
        return self.dissimilarity_variance > 0 and self.dissimilarity <= LEAST_DISSIMILARITY

    @property
    def appeal(self) -> Appeal | None:
        """The logit that gives the inclusive values, unless the model's own utilities do."""
        return self.appeal_

    @property
    def names(self) -> list[str]:
        """Of the estimates."""
        return [DISSIMILARITY, CONSTANT, *(PREFIX + name for name in self.context_.names)]

    @property
    def reads_dates(self) -> bool:
        """Whether the date of the search or of travel has an effect."""
        return any(groups.reads_dates for groups in self.groups_)

    @property
    def basis(self) -> str:
        """What its response to fares rests on, in a sentence."""
        if self.stated_elasticity_ is not None:
            return f"The market elasticity of {self.stated_elasticity_:g} was stated, and counts as exact."
        if DISSIMILARITY in self.notes_:
            return f"How many would book nothing rests on a dissimilarity of {self.dissimilarity:g}, which is assumed."
        within = ", ".join(groups.label for groups in self.groups_ if len(groups.shared_) == 1)
        controls = [f"controls for {within}"] if within else []
        if self.first_stage_ is not None:
            controls.append(f"the instrument (F = {self.f_statistic_:,.0f})")
        if not controls:
            return "Who books nothing is learnt from all searches alike, with no control for markets or dates."
        return f"Who books nothing is learnt with {' and with '.join(controls)}."

    def describe(self) -> str:
        """The rate, the dissimilarity and what they rest on, as `train` prints them."""
        error = np.sqrt(self.dissimilarity_variance)
        dissimilarity = f"{self.dissimilarity:.3g}" + (
            f" (standard error {error:.2g})" if error else ""
        )
        return f"Conversion: {self.rate_:.2%}, dissimilarity: {dissimilarity}. {self.basis}"

    def summary(self, kinds: Sequence[str] = ("std_error",)) -> pd.DataFrame:
        """A row per parameter.

        Args:
            kinds: of standard error. After a fit in two steps they are all robust, and clustered in a panel.

        Returns:
            The column `estimate`, and one for each kind.
        """
        usual = self.errors_.get(self.error_kind_, np.nan)
        errors = {kind: self.errors_.get(kind, usual) for kind in kinds}
        index = pd.Index(self.names, name="parameter")
        table = pd.DataFrame({"estimate": self.estimates_, **errors}, index)
        # Under a stated rate, the other parameters only undo the usual level of the offers.
        return table.head(1) if self.is_stated_ and self.stated_elasticity_ else table

    def context_columns(self, sets: ChoiceSets) -> np.ndarray:
        """The constant and the context, with a column per session."""
        constant = np.ones((1, len(sets)))
        if not self.context_.parts:
            return constant
        return np.vstack([constant, self.context_.matrix(sets.first_offers())])

    def measures(
        self, sets: ChoiceSets, inclusive: np.ndarray, read: InclusiveValues
    ) -> np.ndarray:
        """The inclusive values and, with an instrument, what else explains them: the offers' quality, and its mean."""
        if np.isnan(self.price_):
            return inclusive[None]
        alike = {str(role_column(sets, "price")): np.full(sets.n_offers, self.price_)}
        if RESIDUAL in sets.features:
            alike[RESIDUAL] = np.zeros(sets.n_offers)
        quality = read(replace(sets, features=sets.features | alike))
        instrument = sets.features.get(str(sets.layout.instrument), np.full(sets.n_offers, np.nan))
        return np.array([inclusive, quality, sets.groups.mean(raw(instrument))])

    def outside_utilities(
        self, sets: ChoiceSets, inclusive: np.ndarray, read: InclusiveValues
    ) -> np.ndarray:
        """The utility of booking nothing in each session.

        Args:
            sets: the offers as they are, which can be a sign of demand.
            inclusive: their inclusive values.
            read: the model's function for the inclusive values of other offers.

        Returns:
            A value per session.
        """
        context = self.context_columns(sets)
        log_odds = self.estimates_[1:] @ context
        if not self.groups_ and self.first_stage_ is None:
            return -log_odds
        unusual = self.measures(sets, inclusive, read) - self.usual_ @ context
        is_new = np.zeros(len(sets), dtype=bool)
        for groups in self.groups_:
            places = groups.find(sets)
            log_odds += of_groups(groups.effects_, places)
            unusual -= of_groups(groups.usual_, places)
            if groups.shared_ == [MARKET]:
                is_new = places < 0
        log_odds += self._kept_negative(self.new_market_slope_) * unusual[0] * is_new
        if self.first_stage_ is not None:
            residual = np.nan_to_num(
                unusual[0] - self.first_stage_ @ explanations(context, unusual)
            )
            log_odds += self._kept_negative(self.residual_slope_) * residual * ~is_new
        return -log_odds

    def _kept_negative(self, slope: float) -> float:
        """Dear offers may be a sign of demand, but never so much that a higher fare predicts more bookings."""
        return max(slope, (_LEAST_RESPONSE - 1) * self.dissimilarity)

    def level_loadings(self, sets: ChoiceSets) -> np.ndarray:
        """How each session's log-odds, at its offers as they are, move with some independent standard errors.

        One error is shared by all sessions. The markets share the others, each with random signs, so that their errors
        add up as independent ones do.
        """
        rows = [np.full(len(sets), np.sqrt(self.level_variance_))]
        for groups in self.groups_:
            if groups.shared_ == [MARKET] and sets.market is not None:
                error = np.sqrt(groups.variances_[groups.find(sets)] / _MARKET_ERRORS)
                keys = pd.util.hash_array(np.array(sets.market.levels, dtype=object))
                for bit in np.arange(_MARKET_ERRORS, dtype=np.uint64):
                    signs = np.where((keys >> bit) % 2, 1, -1)
                    rows.append(error * signs[sets.market.codes])
        return np.array(rows)


def explanations(context: np.ndarray, unusual: np.ndarray) -> np.ndarray:
    """The regressors of the first stage: the context, the quality of the offers, and last the instrument."""
    return np.vstack([context, unusual[1:]])
