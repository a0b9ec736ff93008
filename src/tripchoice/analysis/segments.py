"""Segments of travellers: sessions grouped by a column that has one value in each."""

from itertools import pairwise

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import number
from tripchoice.analysis.offers import column_of
from tripchoice.choice.columns import Category, as_category, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import Table

_MOST_NUMBERS = 8
_MOST_SEGMENTS = 20


def segments_by(sets: ChoiceSets, column: str | None, table: Table) -> Category | None:
    """Each session's segment, or None if the column differs between offers. Many numbers make four bands.

    Raises:
        InputError: there is no such column.
    """
    if column is None:
        return None
    values = sets.context.get(column)
    if values is None:
        of_offers = column_of(sets, column, table)
        if sets.groups.varies(raw(of_offers)).any():
            return None
        values = of_offers[sets.groups.starts]
    if not isinstance(values, Category):
        return _banded(values)
    numbers = pd.to_numeric(pd.Series(values.levels), errors="coerce")
    is_declared = column in sets.context or column in sets.layout.text_columns
    if (
        is_declared
        or numbers.count() <= _MOST_NUMBERS
        or numbers.isna().sum() > ("" in values.levels)
    ):
        return values
    return _banded(numbers.to_numpy(np.float64)[values.codes])


def largest_segments(segments: Category) -> dict[str, np.ndarray]:
    """The sessions of each, in the order of the levels."""
    counts = segments.counts()
    largest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SEGMENTS])
    return {
        segments.levels[code] or "(missing)": segments.codes == code
        for code in largest
        if counts[code]
    }


def _banded(values: np.ndarray) -> Category:
    known = values[~np.isnan(values)]
    if len(np.unique(known)) <= _MOST_NUMBERS:
        return as_category(values)
    tops = np.unique(np.quantile(known, [0.25, 0.5, 0.75, 1], method="inverted_cdf"))
    labels = [
        f"{number(known[known > below].min(), ',.6g')} to {number(top, ',.6g')}"
        for below, top in pairwise([-np.inf, *tops])
    ]
    return Category(np.searchsorted(tops, values).astype(np.int32), [*labels, ""])
