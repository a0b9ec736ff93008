"""The ordered nested logit (Small, 1987), in which offers compete most with those of neighbouring periods."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat

from tripchoice.choice.columns import Category, as_category, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, NotApplicableError, examples
from tripchoice.models.catalogue import register
from tripchoice.models.logit.base import LogitSettings
from tripchoice.models.logit.nest_base import GraphLogit
from tripchoice.models.logit.nest_columns import find_column, likeliest_groupings
from tripchoice.models.logit.nest_graph import FLAT, Graph, Level
from tripchoice.models.logit.nest_search import GraphParameter

_MINUTES_IN_A_DAY = 1_440
_USUAL_PERIOD = 120  # minutes
_MOST_PERIODS = 100


class OrderedNestedSettings(LogitSettings):
    order: str | None = None
    """`time_of_day` or a column's name. Unset: the departure, or else the number that has the fewest values."""
    window: Annotated[int, Field(ge=1, le=24)] = 2
    """How many neighbouring periods make a nest."""
    period: PositiveFloat | None = None
    """The length of a period: minutes for the departure (unset: 120), or else the column's own unit.

    Unset for another column: each of its values is a period.
    """
    levels: tuple[str | int | float, ...] = ()
    """For a column of text, its values in their order."""


@register("ordered-nested")
class OrderedNestedLogit(GraphLogit):
    """A cross-nested logit with a nest for each run of `window` periods, and for the shorter runs at either end.

    An offer is allocated equally to the nests that hold its period. Settings: see `OrderedNestedSettings`.
    """

    settings: OrderedNestedSettings
    order_column_: str
    period_starts_: np.ndarray | None = None
    """Where each value is a period: the points halfway between the values of the training data."""

    def _plan_graph(self, sets: ChoiceSets) -> list[GraphParameter]:
        settings = self.settings
        self.order_column_ = find_column(
            sets, settings.order or sets.layout.departure or _usual_order(sets)
        )
        if settings.period or self.order_column_ == sets.layout.departure:
            return [GraphParameter("dissimilarity")]
        values = np.unique(self._numbers(sets))
        values = np.arange(len(settings.levels)) if settings.levels else values[~np.isnan(values)]
        if len(values) > _MOST_PERIODS:
            raise (InputError if settings.order else NotApplicableError)(
                f"Column '{self.order_column_}' has {len(values):,} values, too many for each to be a period. "
                "Set period to the length of one, or order to another column."
            )
        self.period_starts_ = (values[1:] + values[:-1]) / 2
        return [GraphParameter("dissimilarity")]

    def _numbers(self, sets: ChoiceSets) -> np.ndarray:
        """The column as numbers whose order is that of the periods."""
        column, levels = sets.features[self.order_column_], self.settings.levels
        if not levels and not isinstance(column, Category):
            return column
        category = as_category(column)
        if levels:
            in_order = as_category([*levels]).labels().tolist()
            places = category.with_codes(np.arange(len(category.levels))).recode(in_order)
            numbers = np.where(places < 0, np.nan, places)
        else:
            numbers = pd.to_numeric(pd.Series(category.levels), errors="coerce").to_numpy(
                np.float64
            )
        unordered = np.isnan(numbers) & (category.counts() > 0) & (np.array(category.levels) != "")
        if unordered.any():
            raise InputError(
                f"Column '{self.order_column_}' has {examples(np.array(category.levels)[unordered])}, whose place in "
                "the order is unknown. Set levels to all its values, in their order."
            )
        return numbers[category.codes]

    def _periods(self, sets: ChoiceSets) -> np.ndarray:
        """The number of each offer's period, or NaN."""
        values = self._numbers(sets)
        if self.period_starts_ is not None:
            return np.where(np.isnan(values), np.nan, np.searchsorted(self.period_starts_, values))
        if self.order_column_ == self.layout_.departure:
            values = values * _MINUTES_IN_A_DAY / self.layout_.day_length % _MINUTES_IN_A_DAY
        return np.floor(values / (self.settings.period or _USUAL_PERIOD))

    def _graph(self, sets: ChoiceSets) -> Graph:
        window = self.settings.window
        # Equal allocations add the same to every utility, so they are left out.
        label = (self._periods(sets)[:, None] + np.arange(window)).ravel()
        slot = np.where(np.isnan(label), FLAT, 0) if np.isnan(label).any() else 0
        return Graph([Level(label, slot)], np.arange(sets.n_offers).repeat(window))


def _usual_order(sets: ChoiceSets) -> str:
    numbers = [
        name for name in likeliest_groupings(sets) if not isinstance(sets.features[name], Category)
    ]
    if not numbers:
        raise NotApplicableError(
            "The offers have no departure and no number to be ordered by. Set order."
        )
    return next(
        (name for name in numbers if len(np.unique(raw(sets.features[name]))) > 2), numbers[0]
    )
