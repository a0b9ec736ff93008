"""What a decision reads from the user's table besides the model's columns: costs, values, seats and conditions."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from tripchoice.analysis.editing import offers_where
from tripchoice.analysis.scenario import Change
from tripchoice.choice.columns import Category, as_numbers, raw
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, suggest
from tripchoice.models.base import Table

Where = Mapping[str, Any]
"""As in a scenario: a value, a list of values or a range for each column."""


def meeting(sets: ChoiceSets, table: Table, where: Where, argument: str) -> np.ndarray:
    """A mask of the offers that meet all the conditions which an argument gave."""
    conditions = Change.parse({"where": where, "remove": True}, argument).where
    try:
        return offers_where(sets, conditions, table)
    except InputError as error:
        raise InputError(f"{argument}: {error}") from None


def numbers_of(sets: ChoiceSets, table: Table, given: str | float, argument: str) -> np.ndarray:
    """A number for each offer, from any column of the table or else the same for all. Blanks are NaN."""
    if isinstance(given, Real) and np.isfinite(given):
        return np.full(sets.n_offers, float(given))
    if not isinstance(given, str):
        raise InputError(f"{argument} must be the name of a column, or one number for all offers.")
    columns = {} if isinstance(table, ChoiceSets) else table
    known = [*sets.features, *columns.keys()]
    name = role_column(sets, "price") if given == "price" and given not in known else given
    if name is None or name not in known:
        raise InputError(f"{argument}: there is no column '{given}'. {suggest(given, known)}")
    if name in columns:
        return as_numbers(columns[name], name)[sets.rows]
    column = sets.features[name]
    return as_numbers(column.labels(), name) if isinstance(column, Category) else column


def money_of(sets: ChoiceSets, table: Table, given: str | float, argument: str) -> np.ndarray:
    """As `numbers_of`. A column is in the currency of its row's price, and is converted as that was."""
    amounts = numbers_of(sets, table, given, argument)
    price = role_column(sets, "price")
    if not (sets.layout.rates and price and isinstance(given, str)):
        return amounts
    quoted = numbers_of(sets, table, price, argument)
    rates = np.divide(raw(sets.features[price]), quoted, out=np.ones(len(quoted)), where=quoted > 0)
    return amounts * rates


def by_row(
    table: Table, rows: int, sets: ChoiceSets, values: np.ndarray, default: float | bool
) -> np.ndarray:
    """The values of some of a table's offers, with the default on its other rows."""
    places = sets.rows
    if isinstance(table, ChoiceSets):  # which may be a part of a larger table
        places = np.searchsorted(np.sort(table.rows), places)
    result = np.full(rows, default)
    result[places] = values
    return result
