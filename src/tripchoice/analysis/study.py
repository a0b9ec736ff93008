"""A model together with the sessions that it is asked about."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np

from tripchoice.analysis.offers import bookings, price_column, priced_sets
from tripchoice.analysis.support import frozen_column_reason
from tripchoice.analysis.uncertainty import Parametric, Uncertainty
from tripchoice.choice.columns import Category
from tripchoice.choice.profile import level_keys
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.errors import DataWarning, FitWarning, TripchoiceError
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.families.multinomial import MultinomialLogit

FEWEST_BOOKINGS = 20
NEEDS_CHOICES = "This family has no errors of its own, so its answers need sessions with known choices to check them."
_SESSIONS_FOR_BENCHMARK = 10_000


class Study:
    """`sets` are the booked sessions of one currency, without impossible offers, each weighing its bookings."""

    def __init__(self, model: ChoiceModel, table: Table, currency: str | None = None) -> None:
        self.model, self.table = model, table
        given, self.currency = priced_sets(model, table, currency)
        is_booked = bookings(given) > 0
        self.unbooked = int(np.count_nonzero(~is_booked))
        self._given = given.take(is_booked) if self.unbooked else given
        self.has_choices = given.chosen is not None and bool(given.chosen.any())
        prepared = model.sets_from(self._given).undisplayed()
        self.sets = replace(prepared, weight=bookings(prepared), chosen=None)
        self.price = price_column(self.sets)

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
            memo[key] = self.benchmark_on(np.ones(len(self.sets), dtype=bool))
        return memo[key]

    def benchmark_on(self, sessions: np.ndarray) -> Uncertainty | None:
        """As `benchmark`, for some of the sessions. None where they have no choices, or give no logit."""
        if not self.has_choices:
            return None
        sample = thin(self._given.take(sessions), _SESSIONS_FOR_BENCHMARK)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            warnings.simplefilter("ignore", DataWarning)
            try:
                logit = MultinomialLogit(formula=self.model.formula).fit(sample)
            except TripchoiceError:
                return None
        return Uncertainty(logit, logit, self.sets)

    def observed(self, group: Category) -> np.ndarray:
        """The bookings that the table has for each group of offers, before sampling weights."""
        given = self._given
        copies = np.ones(len(given)) if given.copies is None else given.copies
        chosen = (
            given.choices
            if self.has_choices
            else given.groups.softmax(self.model.utilities(self.sets))
        )
        return np.bincount(group.codes, chosen * given.groups.spread(copies), len(group.levels))

    def scarce_levels(self, column: str) -> dict[str, str]:
        """The levels of a feature that were booked too seldom to say anything of, each with a sentence."""
        values = self.sets.features.get(column)
        if not isinstance(values, Category):
            return {}
        summary = getattr(self.model, "profile_", {}).get("features", {}).get(column, {})
        if "bookings" in summary:
            learnt = dict(
                zip(summary["levels"].tolist(), summary["bookings"].tolist(), strict=True)
            )
            counts = [learnt.get(key, 0) for key in level_keys(values.levels).tolist()]
            where = "in the model's training data"
        else:
            counts = self.observed(values).tolist()
            where = "in these sessions"
        return {
            level: f"{column} {level or '(missing)'} has too few bookings {where} to tell: {count:.0f}."
            for level, count in zip(values.levels, counts, strict=True)
            if round(count) < FEWEST_BOOKINGS
        }
