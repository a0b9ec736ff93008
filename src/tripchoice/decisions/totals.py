"""Expected bookings and earnings before and after a decision, with an interval for their change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text, number, with_interval
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import draw_sessions
from tripchoice.analysis.study import Study
from tripchoice.choice.sets import ChoiceSets

_OFFERS_FOR_ERRORS = 30_000
_FORM_ERROR = 0.15
"""The standard error, as a share, of the log of any change in bookings, which the model's form adds to its estimates'.

Models of different forms on real tables mostly differ by more than this.
"""
_FORM_ERROR_OF_HIDING = 0.5
"""The same for hiding offers, which no log of whole lists has ever shown."""
_TINY = 1e-300


class Accounts:
    """Adds up what the offers of a study's sessions earn.

    A sample of the sessions gives the errors of a change. `changing` is a mask of those that can change, if not all.
    """

    def __init__(self, study: Study, changing: np.ndarray | None = None) -> None:
        sets = study.sets
        self.model, self.uncertainty = study.model, study.uncertainty or study.benchmark
        offers = _OFFERS_FOR_ERRORS
        if self.uncertainty is not None:
            offers = self.uncertainty.affordable(offers)
        changing = np.ones(len(sets), dtype=bool) if changing is None else changing
        drawn = draw_sessions(sets, max(1, int(offers / sets.groups.sizes.mean())), changing)
        self.sampled_ids = sets.ids[drawn]
        self.scale = sets.weight[changing].sum() / sets.weight[drawn].sum()
        self.today = sets
        self.probabilities = self.model.probabilities(sets)

    def side(
        self, sets: ChoiceSets, amounts: np.ndarray, cells: np.ndarray | None = None
    ) -> "Side":
        """The totals of one state of the offers.

        Args:
            sets: the offers, with their sessions' ids.
            amounts: (measures, offers): what one booking of each adds.
            cells: for each offer, which total it adds to, if there are several.
        """
        cells = np.zeros(sets.n_offers, dtype=np.int64) if cells is None else cells
        weighted = amounts * sets.groups.spread(sets.weight)
        return Side(self, sets, weighted, cells, int(cells.max()) + 1)


@dataclass(frozen=True)
class Side:
    """One state of the offers. Its totals have the shape (measures, cells)."""

    accounts: Accounts
    sets: ChoiceSets
    amounts: np.ndarray
    cells: np.ndarray
    count: int

    @cached_property
    def probabilities(self) -> np.ndarray:
        accounts = self.accounts
        is_today = self.sets is accounts.today
        return accounts.probabilities if is_today else accounts.model.probabilities(self.sets)

    @cached_property
    def expected(self) -> np.ndarray:
        """(measures, offers)."""
        return self.amounts * self.probabilities

    @cached_property
    def totals(self) -> np.ndarray:
        return self._add_up(self.expected)

    @cached_property
    def checked_totals(self) -> np.ndarray:
        """By the model whose errors are known."""
        uncertainty = self.accounts.uncertainty
        if uncertainty is None or uncertainty.model is self.accounts.model:
            return self.totals
        return self._add_up(self.amounts * uncertainty.model.probabilities(self.sets))

    @cached_property
    def loadings(self) -> np.ndarray:
        """(measures, errors, cells). The last error is that of the model's form."""
        uncertainty = self.accounts.uncertainty
        if uncertainty is None:
            return np.zeros((len(self.amounts), 0, self.count))
        drawn = pd.Index(self.sets.ids).isin(self.accounts.sampled_ids)
        rows = self.sets.groups.spread(drawn)
        sample = self.sets.take(drawn)
        loadings = uncertainty.of_totals(
            sample, self.amounts[:, rows], self.cells[rows], self.count
        )
        loadings *= self.accounts.scale
        if not loadings.any():  # every parameter was stated
            return np.pad(loadings, [(0, 0), (0, 1), (0, 0)])
        of_form = self._add_up(self.expected * self._doubt())
        return np.concatenate([loadings, of_form[:, None]], axis=1)

    def _doubt(self) -> np.ndarray:
        """For each offer, the error of the log of the change in bookings that the model was asked to foresee."""
        today, groups = self.accounts.today, self.sets.groups
        before, after = self.accounts.probabilities, self.probabilities
        hides_offers = self.sets.n_offers < today.n_offers
        if hides_offers:  # the question is how many of a session's travellers stay
            before = today.groups.sum(before)[pd.Index(today.ids).get_indexer(self.sets.ids)]
            before, after = groups.spread(before), groups.spread(groups.sum(after))
        response = np.abs(np.log((after + _TINY) / (before + _TINY)))
        if self.accounts.model.conversion_ is None:  # what one offer wins, the others lose
            response -= groups.spread(groups.sum(response * self.probabilities))
        return response * (_FORM_ERROR_OF_HIDING if hides_offers else _FORM_ERROR)

    def _add_up(self, expected: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.cells, row, self.count) for row in expected])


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
