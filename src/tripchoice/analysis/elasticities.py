"""Price elasticities for any family, by repricing offers and scoring them again.

Trees and ranks move in steps, so their slope at a point says nothing. These are arc elasticities:
(P(up) - P(down)) / (2 * step * P), for prices moved up and down by the share `step`.
"""

import numpy as np
import pandas as pd

from tripchoice.analysis.offers import bookings, grouping, price_column, with_features
from tripchoice.choice.columns import raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel, Table


def elasticities(
    model: ChoiceModel, table: Table, *, by: str | None = None, step: float = 0.05, most: int = 8
) -> pd.DataFrame:
    """The % change in each column's bookings when all the prices of a row rise by 1%. Own effects are on the diagonal.

    Rows and columns are the `most` booked carriers, or the values of the column `by`.
    """
    sets = model.sets_from(table)
    name, group = grouping(sets, by, table)
    travellers = sets.groups.spread(bookings(sets))
    booked = np.bincount(group.codes, travellers * sets.groups.softmax(model.utilities(sets)), len(group.levels))
    shown = np.argsort(-booked, kind="stable")[: min(most, np.count_nonzero(booked))]
    matrix = [
        np.bincount(group.codes, travellers * _response(model, sets, group.codes == code, step))[shown] / booked[shown]
        for code in shown
    ]
    labels = [group.levels[code] for code in shown]
    return pd.DataFrame(matrix, pd.Index(labels, name=f"prices of {name}"), labels)


def offer_elasticities(model: ChoiceModel, table: Table, *, step: float = 0.05) -> pd.DataFrame:
    """For each offer, in the table's order, as its price alone rises: its `own` elasticity and its rivals' `cross` one.

    In a plain logit they are b * price * (1 - P) and -b * price * P.
    """
    sets = model.sets_from(table)
    place, change = np.arange(sets.n_offers) - sets.groups.spread(sets.groups.starts), np.zeros(sets.n_offers)
    for repriced in (place == at for at in range(sets.groups.sizes.max(initial=0))):
        change[repriced] = _response(model, sets, repriced, step)[repriced]
    probability = sets.groups.softmax(model.utilities(sets))
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = {"own": change / probability, "cross": -change / (1 - probability)}
    index = table.index if isinstance(table, pd.DataFrame) else None
    return pd.DataFrame({name: sets.in_table_order(values) for name, values in columns.items()}, index)


def _response(model: ChoiceModel, sets: ChoiceSets, repriced: np.ndarray, step: float) -> np.ndarray:
    """d P / d log(price) for every offer. Only the sessions with a repriced offer are scored."""
    if not 0 < step < 1:
        raise InputError(f"step is {step}, but it is a share of the price, such as 0.05.")
    column, touched = price_column(sets), sets.groups.max(repriced)
    part, rows = sets.take(touched), sets.groups.spread(touched)
    up, down = (
        part.groups.softmax(model.utilities(with_features(part, {column: raw(part.features[column]) * factor})))
        for factor in (1 + step * repriced[rows], 1 - step * repriced[rows])
    )
    response = np.zeros(sets.n_offers)
    response[rows] = (up - down) / (2 * step)
    return response
