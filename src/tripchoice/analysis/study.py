"""A model together with the sessions that it is asked about."""

import warnings
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from tripchoice.analysis.offers import price_column, priced_sets
from tripchoice.analysis.support import frozen_column_reason
from tripchoice.analysis.uncertainty import Parametric, Uncertainty
from tripchoice.choice.columns import Category
from tripchoice.choice.profile import of_levels
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.errors import DataWarning, TripchoiceError
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.families.multinomial import MultinomialLogit

FEWEST_BOOKINGS = 20
NEEDS_CHOICES = "This family has no errors of its own, so its answers need sessions with known choices to check them."
_SESSIONS_FOR_BENCHMARK = 10_000


class Study:
    """`sets` are the sessions of one currency, without impossible offers.

    For a model whose travellers all book, they are the booked sessions, each weighing its bookings. For one with
    `conversion_` they are all the searches, each weighing its travellers.
    """

    def __init__(self, model: ChoiceModel, table: Table, currency: str | None = None) -> None:
        self.model, self.table = model, table
        given, self.currency = priced_sets(model, table, currency)
        self.has_choices = given.chosen is not None and bool(given.chosen.any())
        weight = self._travellers(given)
        counts = weight > 0
        self.unbooked = int(np.count_nonzero(~counts))
        self._given = given.take(counts) if self.unbooked else given
        prepared = model.sets_from(self._given).undisplayed()
        weight = weight[counts]
        self.stands_for_searches = (
            model.conversion_ is not None and self.has_choices and not given.unbooked_weight.any()
        )
        """Whether the table has only bookings, which are scaled up to the searches that would bring them."""
        if self.stands_for_searches:
            weight = weight / _chances_of_bookings(model, prepared, weight)
        self.sets = replace(prepared, weight=weight, chosen=None)

    @cached_property
    def price(self) -> str:
        """The column of the price. Without one, it is an InputError."""
        return price_column(self.sets)

    def _travellers(self, given: ChoiceSets) -> np.ndarray:
        """How many each session stands for, on the scale on which the table's bookings count once each."""
        if not self.has_choices:
            return given.weight
        if not given.layout.no_purchase:
            return given.choice_weight
        weight = given.choice_weight if self.model.conversion_ is None else given.search_weight
        booked = given.groups.sum(given.choices) * given.n_copies
        return weight * (booked.sum() / given.choice_weight.sum())

    @cached_property
    def among_bookings(self) -> "Study":
        """The study of those who book, whose choices are what shows their tastes."""
        if self.model.conversion_ is None:
            return self
        study = copy(self)
        study.sets = replace(
            self.sets, weight=self.sets.weight * self.model.booking_chances(self.sets)
        )
        return study

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """None for a family without a covariance of its estimates, such as trees and networks."""
        pooled = self.model.pooled
        return (
            Uncertainty(self.model, pooled, self.sets) if isinstance(pooled, Parametric) else None
        )

    @cached_property
    def obstacle(self) -> str:
        """Why no price can be changed in this table, or else nothing. It is also given as a warning."""
        reason = frozen_column_reason(self.model, self.sets)
        if reason:
            warnings.warn(reason, DataWarning, stacklevel=2)
        return reason

    @cached_property
    def benchmark(self) -> Uncertainty | None:
        """Of a logit fitted on these sessions, which checks a model that has no errors of its own."""
        memo = self.table.memo if isinstance(self.table, ChoiceSets) else {}
        key = ("benchmark", self.model.formula, self.currency)
        if key not in memo:  # the models of a comparison share it
            memo[key] = self._fit_logit(np.ones(len(self.sets), dtype=bool))
        return self._of_logit(memo[key])

    def benchmark_on(self, sessions: np.ndarray) -> Uncertainty | None:
        """As `benchmark`, for some of the sessions. None where they have no choices, or give no logit."""
        return self._of_logit(self._fit_logit(sessions))

    def _fit_logit(self, sessions: np.ndarray) -> MultinomialLogit | None:
        if self.has_choices:
            # The user did not ask for this fit, so what it finds odd is no matter for them.
            with (
                suppress(TripchoiceError),
                warnings.catch_warnings(action="ignore", category=UserWarning),
            ):
                sample = thin(self._given.take(sessions).with_choices(), _SESSIONS_FOR_BENCHMARK)
                return MultinomialLogit(formula=self.model.formula).fit(sample)
        return None

    def _of_logit(self, logit: MultinomialLogit | None) -> Uncertainty | None:
        """The logit stands in for the choice among the offers. Who books at all is still for the model to say."""
        conversion = self.model.conversion_
        if logit is None or (conversion is not None and conversion.appeal is None):
            return None
        if conversion is not None:
            logit = logit.sharing(conversion)
        return Uncertainty(logit, logit, self.sets)

    def observed(self, group: Category) -> np.ndarray:
        """The bookings that the table has for each group of offers, before sampling weights."""
        given = self._given
        chosen = given.choices if self.has_choices else self.model.probabilities(self.sets)
        return np.bincount(
            group.codes, chosen * given.groups.spread(given.n_copies), len(group.levels)
        )

    def scarce_levels(self, column: str) -> dict[str, str]:
        """The levels of a feature that were booked too seldom to say anything of, each with a sentence."""
        values = self.sets.features.get(column)
        if not isinstance(values, Category):
            return {}
        summary = getattr(self.model, "profile_", {}).get("features", {}).get(column, {})
        if "bookings" in summary:
            counts = np.nan_to_num(of_levels(summary, "bookings", values.levels))
            where = "in the model's training data"
        else:
            counts = self.observed(values)
            where = "in these sessions"
        return {
            level: f"{column} {level or '(missing)'} has too few bookings {where} to tell: {count:.0f}."
            for level, count in zip(values.levels, counts.tolist(), strict=True)
            if round(count) < FEWEST_BOOKINGS
        }


def _chances_of_bookings(model: ChoiceModel, sets: ChoiceSets, weight: np.ndarray) -> np.ndarray:
    """Each session's chance of a booking. A stated rate and elasticity hold for the mean, so that is used for them."""
    chances = model.booking_chances(sets)
    if model.conversion_ is not None and model.conversion_.is_stated_:
        return np.full(len(sets), np.average(chances, weights=weight))
    return chances
