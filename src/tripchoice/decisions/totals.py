"""Expected bookings and earnings before and after a decision, with an interval for their change."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text, number, with_interval
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import draw_sessions, sums_by
from tripchoice.analysis.study import Study
from tripchoice.choice.sets import ChoiceSets
from tripchoice.decisions.structure import TINY

_OFFERS_FOR_ERRORS = 30_000
_FORM_ERROR = 0.15
"""The standard error, as a share, of the log of any change in bookings, which the model's form adds to its estimates'.

Models of different forms on real tables mostly differ by more than this.
"""
_FORM_ERROR_OF_HIDING = 0.5
"""The same for hiding offers, which no log of whole lists has ever shown."""


class Side(NamedTuple):
    """What one state of the offers earns."""

    expected: np.ndarray
    """(measures, offers)."""
    totals: np.ndarray
    """(measures, cells)."""
    checked_totals: np.ndarray
    """By the model whose errors are known."""
    loadings: np.ndarray
    """(measures, errors, cells). The last error is that of the model's form."""


class Accounts:
    """Adds up what the offers of a study's sessions earn.

    A sample of the sessions gives the errors of a change. `changing` is a mask of those that can change, if not all.
    """

    def __init__(self, study: Study, changing: np.ndarray | None = None) -> None:
        self.today = sets = study.sets
        self.model, self.uncertainty = study.model, study.uncertainty or study.benchmark
        offers = _OFFERS_FOR_ERRORS
        if self.uncertainty is not None:
            offers = self.uncertainty.affordable(offers)
        changing = np.ones(len(sets), dtype=bool) if changing is None else changing
        drawn = draw_sessions(sets, max(1, int(offers / sets.groups.sizes.mean())), changing)
        self.sampled_ids = sets.ids[drawn]
        self.scale = sets.weight[changing].sum() / sets.weight[drawn].sum()
        self.probabilities = self.model.probabilities(sets)

    def side(self, sets: ChoiceSets, amounts: np.ndarray, cells: np.ndarray | None = None) -> Side:
        """The totals of one state of the offers.

        Args:
            sets: the offers, with their sessions' ids.
            amounts: (measures, offers): what one booking of each adds.
            cells: for each offer, which total it adds to, if there are several.
        """
        cells = np.zeros(sets.n_offers, dtype=np.int64) if cells is None else cells
        count, uncertainty = int(cells.max()) + 1, self.uncertainty
        amounts = amounts * sets.groups.spread(sets.weight)
        probabilities = self.probabilities if sets is self.today else self.model.probabilities(sets)
        expected = amounts * probabilities
        totals = checked = sums_by(cells, expected)
        if uncertainty is None:
            return Side(expected, totals, checked, np.zeros((len(amounts), 0, count)))
        if uncertainty.model is not self.model:
            checked = sums_by(cells, amounts * uncertainty.model.probabilities(sets))
        stands_for = self.scale * pd.Index(sets.ids).isin(self.sampled_ids)
        loadings = uncertainty.of_totals_by_sample(sets, stands_for, amounts, cells, count)
        # Where every parameter was stated, so was the form.
        doubt = self._doubt(sets, probabilities) if loadings.any() else 0
        of_form = sums_by(cells, expected * doubt)[:, None]
        return Side(expected, totals, checked, np.concatenate([loadings, of_form], axis=1))

    def _doubt(self, sets: ChoiceSets, probabilities: np.ndarray) -> np.ndarray:
        """For each offer, the error of the log of the change in bookings that the model was asked to foresee."""
        today, groups = self.today, sets.groups
        before, after = self.probabilities, probabilities
        hides_offers = sets.n_offers < today.n_offers
        if hides_offers:  # the question is how many of a session's travellers stay
            before = today.groups.sum(before)[pd.Index(today.ids).get_indexer(sets.ids)]
            before, after = groups.spread(before), groups.spread(groups.sum(after))
        response = np.abs(np.log((after + TINY) / (before + TINY)))
        if self.model.conversion_ is None:  # what one offer wins, the others lose
            response -= groups.spread(groups.sum(response * probabilities))
        return response * (_FORM_ERROR_OF_HIDING if hides_offers else _FORM_ERROR)


def change_table(before: Side, after: Side, measures: Sequence[str]) -> pd.DataFrame:
    """A row per measure, for all cells together: `before`, `after`, `change`, and its interval `low` to `high`."""
    return _changes(before, after, lambda values: values.sum(axis=-1)).set_axis(
        pd.Index(measures, name="measure")
    )


def change_table_by_cell(before: Side, after: Side, measure: int) -> pd.DataFrame:
    """The same columns, with a row per cell for one measure."""
    return _changes(before, after, lambda values: values[measure].T)


def _changes(
    before: Side, after: Side, as_rows: Callable[[np.ndarray], np.ndarray]
) -> pd.DataFrame:
    old, new = as_rows(before.totals), as_rows(after.totals)
    checked = as_rows(after.checked_totals - before.checked_totals)
    errors = np.linalg.norm(as_rows(after.loadings - before.loadings), axis=1)
    rows = [
        (was, becomes, *Estimate.normal(centre, error).around(becomes - was)[:3])
        for was, becomes, centre, error in zip(old, new, checked, errors, strict=True)
    ]
    return pd.DataFrame(rows, columns=["before", "after", "change", "low", "high"])


def change_in(table: pd.DataFrame, measure: str) -> Estimate:
    """One row's change, from a `change_table`."""
    return Estimate(*table.loc[measure, ["change", "low", "high"]].astype(float))


def change_text(table: pd.DataFrame, **more: list[str]) -> str:
    """A table with the columns of `change_table`, and any more, for reading."""
    is_large = table.before.abs() >= 100
    rows = []
    for row, large in zip(table.itertuples(), is_large, strict=True):
        spec = "z,.0f" if large else "z.3g"
        share = number(row.change / abs(row.before), "+z.1%") if row.before else ""
        change = with_interval(row.change, row.low, row.high, f"+{spec}")
        rows.append([number(row.before, spec), number(row.after, spec), change, share])
    return as_text(
        pd.DataFrame(rows, table.index, ["before", "after", "change", "in %"]).assign(**more)
    )
