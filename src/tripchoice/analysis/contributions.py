"""Why an offer ranks where it does: Shapley values of the user's own columns, for a model of any family."""

from typing import Any

import numpy as np
import pandas as pd

from tripchoice.analysis.offers import explained_columns, like, with_features
from tripchoice.choice.columns import Category, Column, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.parallel import ROWS_PER_CHUNK

_NEGLIGIBLE = 0.005


def contributions(model: ChoiceModel, table: Table, *, orders: int = 1) -> pd.DataFrame:
    """A row per offer, in the table's order, and a column per feature.

    A row sums to the offer's log-probability less the mean of its session. All offers start alike, with their
    session's typical values, and get their own back one column at a time; a column is credited with the change.
    That is averaged over `orders` orders of the columns and their reverses. One is exact where columns interact
    at most in pairs, and for a plain logit gives b (x - the session's mean x).

    Args:
        model: of any family.
        table: the offers to explain.
        orders: how many orders of the columns to average over.

    Returns:
        The contributions, with the table's index.

    Raises:
        InputError: `orders` is below 1, or the model cannot score the table.
    """
    names, values = _by_column(model, table, orders)
    return pd.DataFrame(values.T, table.index if isinstance(table, pd.DataFrame) else None, names)


def main_reasons(model: ChoiceModel, table: Table, most: int = 3) -> list[list[dict[str, Any]]]:
    """Each offer's largest contributions.

    Args:
        model: of any family.
        table: the offers to explain.
        most: how many to give for an offer.

    Returns:
        For each offer, in the table's order, a list of dictionaries with `feature` and `contribution`.

    Raises:
        InputError: the model cannot score the table.
    """
    names, values = _by_column(model, table, orders=1)
    largest = np.argsort(-np.abs(values), axis=0, kind="stable")[:most]
    amounts = np.take_along_axis(values, largest, axis=0).round(4)
    return [
        [
            {"feature": names[at], "contribution": x}
            for at, x in zip(*offer, strict=True)
            if abs(x) >= _NEGLIGIBLE
        ]
        for offer in zip(largest.T.tolist(), amounts.T.tolist(), strict=True)
    ]


def importance(model: ChoiceModel, table: Table) -> pd.Series:
    """Each feature's mean absolute contribution, largest first."""
    return (
        contributions(model, table)
        .abs()
        .mean()
        .sort_values(ascending=False, kind="stable")
        .rename("importance")
    )


def _by_column(model: ChoiceModel, table: Table, orders: int) -> tuple[list[str], np.ndarray]:
    if orders < 1:
        raise InputError(f"orders is {orders}, but contributions need at least 1.")
    sets = model.with_own_values(model.sets_to_score(table))
    names = explained_columns(model) + [absence.flag for absence in model.absences_ if absence.flag]
    random = np.random.default_rng(0)
    places = [np.arange(len(names)), *(random.permutation(len(names)) for _ in range(orders - 1))]
    both_ways = np.array([*places, *(len(names) - 1 - place for place in places)])
    spans = sets.groups.spans(max(1, ROWS_PER_CHUNK // both_ways.size))
    parts = [_shapley(model, sets.span(*span), names, both_ways) for span in spans]
    values = np.concatenate([np.empty((len(names), 0)), *parts], axis=1)
    return names, values[:, np.argsort(sets.rows)]


def _shapley(
    model: ChoiceModel, sets: ChoiceSets, names: list[str], places: np.ndarray
) -> np.ndarray:
    """`places[order, column]` is the step at which the column is restored. All steps are scored in one call."""
    typical = {name: _typical(sets.features[name], sets.groups) for name in names}
    varies = np.array(
        [not np.array_equal(typical[n], raw(sets.features[n]), equal_nan=True) for n in names]
    )
    # (orders, steps, columns)
    steps = (places[:, None, :] < np.arange(len(names) + 1)[:, None]) & varies
    restored, coalition = np.unique(steps.reshape(-1, len(names)), axis=0, return_inverse=True)
    # The first has nothing restored, so no offer stands out.
    worth = np.zeros((len(restored), sets.n_offers))
    copies = len(restored) - 1
    if copies:
        mixed = {
            name: like(
                sets.features[name],
                np.where(own[:, None], raw(sets.features[name]), typical[name]).ravel(),
            )
            for name, own in zip(names, restored[1:].T, strict=True)
        }
        stacked = with_features(sets.take(np.tile(np.arange(len(sets)), copies)), mixed)
        worth[1:] = model.utilities(stacked).reshape(copies, -1)
        worth -= sets.groups.spread(sets.groups.mean(worth))
    gains = np.diff(worth[coalition.reshape(len(places), -1)], axis=1)
    return np.take_along_axis(gains, places[..., None], axis=1).mean(axis=0)


def _typical(column: Column, groups: Groups) -> np.ndarray:
    """For each offer, its session's commonest category or middle number: values that real offers have."""
    values = raw(column)
    if isinstance(column, Category):
        _, tied = groups.lower_and_tied(values)
        middle = groups.argsort(values - tied * len(column.levels))[groups.starts]
    else:
        known = groups.sum((~np.isnan(values)).astype(np.int64))
        middle = groups.argsort(values)[groups.starts + known // 2]
    return groups.spread(values[middle])
