"""Expected bookings and revenue before and after a scenario, with intervals for their change."""

import numpy as np
import pandas as pd

from tripchoice.analysis.demand import Demand
from tripchoice.analysis.intervals import Z
from tripchoice.analysis.offers import draw_sessions, markets_of, sums_by
from tripchoice.analysis.study import Study
from tripchoice.analysis.uncertainty import Uncertainty
from tripchoice.choice.columns import raw
from tripchoice.choice.sets import ChoiceSets

MEASURES = ("share", "bookings", "revenue")
SOURCES = ("from_rivals", "newly_made")
"""The two parts of a change in bookings, where travellers can book nothing."""
_OFFERS_FOR_ERRORS = 100_000
_FEWEST_SESSIONS_PER_MARKET = 20


class Sales:
    """Sums for the finest cells of offers, from which every table is added up.

    Args:
        study: the model and its sessions.
        sides: the offers before and after.
        shares: for each side, the probability of each offer.
        labels: for each side, a row per offer and a column for each way of grouping.
        touched: the ids of the sessions that differ between the sides.
    """

    def __init__(
        self,
        study: Study,
        sides: list[ChoiceSets],
        shares: list[np.ndarray],
        labels: list[pd.DataFrame],
        touched: np.ndarray,
    ) -> None:
        self.study, self.sides = study, sides
        both = pd.concat(labels, ignore_index=True)
        numbers = both.groupby(list(both.columns)).ngroup().to_numpy()
        self.cells = both.iloc[np.unique(numbers, return_index=True)[1]].reset_index(drop=True)
        self.numbers = np.split(numbers, [sides[0].n_offers])
        self.sums = self.benchmark_sums = self._sums(shares)
        self.uncertainty = study.uncertainty or study.benchmark
        scale = pd.Series(0.0, sides[0].ids)
        if self.uncertainty is not None:
            scale = _sample_scale(
                sides[0], touched, self.uncertainty.affordable(_OFFERS_FOR_ERRORS)
            )
            self.loadings = self._loadings(self.uncertainty, scale)
            if self.uncertainty is not study.uncertainty:
                self.benchmark_sums = self._sums(
                    [self.uncertainty.model.probabilities(side) for side in sides]
                )
        self.demand = None
        """Where travellers can book nothing, how many do."""
        if study.model.conversion_ is not None:
            self.demand = Demand(
                study.model, sides[0], sides[1], self.uncertainty, scale.to_numpy()
            )
            self._new, self._new_loadings = self.demand.newly_made(
                shares, self.numbers, len(self.cells)
            )

    def _amounts(self, sets: ChoiceSets) -> np.ndarray:
        """The bookings and the revenue that each offer would bring if it were chosen."""
        travellers = sets.groups.spread(sets.weight)
        return np.array(
            [travellers, travellers * np.nan_to_num(raw(sets.features[self.study.price]))]
        )

    def _sums(self, shares: list[np.ndarray]) -> np.ndarray:
        """(sides, bookings and revenue, cells)."""
        return np.array(
            [
                sums_by(numbers, self._amounts(side) * chances, len(self.cells))
                for side, chances, numbers in zip(self.sides, shares, self.numbers, strict=True)
            ]
        )

    def _loadings(self, uncertainty: Uncertainty, scale: pd.Series) -> np.ndarray:
        """(sides, bookings and revenue, errors, cells). Sessions that stay as they are add nothing to a change."""
        loadings = []
        for side, numbers in zip(self.sides, self.numbers, strict=True):
            stands_for = scale.reindex(side.ids).to_numpy()
            loadings.append(
                uncertainty.of_totals_by_sample(
                    side, stands_for, self._amounts(side), numbers, len(self.cells)
                )
            )
        return np.array(loadings)

    def table(self, keys: list[str]) -> pd.DataFrame:
        """A row for each combination of `keys`, largest first. With two keys, shares are within the first."""
        grouped = self.cells.groupby(keys)
        rows, index = grouped.ngroup().to_numpy(), grouped.size().index
        outer = (
            pd.factorize(index.get_level_values(0))[0]
            if len(keys) > 1
            else np.zeros(len(index), dtype=int)
        )
        sums = sums_by(rows, self.sums)
        new = sums_by(rows, self._new) if self.demand else None
        before, after = self._measures(sums, outer, new)
        centres = change = after - before
        half_widths = np.full(before.shape, np.nan)
        if self.uncertainty is not None:
            benchmark_sums = sums_by(rows, self.benchmark_sums)
            centres = np.diff(self._measures(benchmark_sums, outer, new), axis=0)[0]
            loadings = self._change_loadings(benchmark_sums, rows, outer)
            half_widths = Z * np.linalg.norm(loadings, axis=1) + np.abs(change - centres)
        columns: dict[str, np.ndarray] = {}
        for number, measure in enumerate(MEASURES):
            columns |= {f"{measure}_before": before[number], f"{measure}_after": after[number]}
        names = [f"{measure}_change" for measure in MEASURES] + [*SOURCES] * bool(self.demand)
        for number, name in enumerate(names):
            columns[name] = change[number]
            columns[f"{name}_low"] = centres[number] - half_widths[number]
            columns[f"{name}_high"] = centres[number] + half_widths[number]
        order = np.lexsort([-sums[0, 0].round(6), outer, -_totals(sums[0, 0], outer).round(6)])
        return pd.DataFrame(columns, index).iloc[order]

    def _measures(self, sums: np.ndarray, outer: np.ndarray, new: np.ndarray | None) -> np.ndarray:
        """(sides, `MEASURES` and then any `SOURCES`, rows). The sources are 0 before."""
        bookings = sums[:, 0]
        shares = bookings / _divisor(_totals(bookings, outer))
        measures = np.concatenate([shares[:, None], sums], axis=1)
        if new is None:
            return measures
        sources = np.array([bookings[1] - bookings[0] - new, new])
        return np.concatenate([measures, [np.zeros_like(sources), sources]], axis=1)

    def _change_loadings(self, sums: np.ndarray, rows: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """(`MEASURES` and then any `SOURCES`, errors, rows)."""
        loadings = sums_by(rows, self.loadings)
        of_bookings = loadings[:, 0]
        totals = _divisor(_totals(sums[:, 0], outer))[:, None]
        shares = sums[:, :1] / totals
        of_shares = (of_bookings - shares * _totals(of_bookings, outer)) / totals
        changes = [of_shares[1] - of_shares[0], *(loadings[1] - loadings[0])]
        if self.demand is not None and self._new_loadings is not None:
            of_new = sums_by(rows, self._new_loadings)
            changes += [changes[1] - of_new, of_new]
        return np.array(changes)


def _totals(values: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """For each row, the sum over the rows that share its number in `outer`."""
    return sums_by(outer, values)[..., outer]


def _divisor(totals: np.ndarray) -> np.ndarray:
    return np.where(totals > 0, totals, np.inf)


def _sample_scale(sets: ChoiceSets, touched: np.ndarray, offers: int) -> pd.Series:
    """By id, how many touched sessions each one stands for in a sample that has some of every market; or else 0."""
    among = pd.Index(sets.ids).isin(touched)
    drawn = draw_sessions(sets, max(1, int(offers / sets.groups.sizes.mean())), among)
    market = markets_of(sets).codes
    keys = pd.Series(pd.util.hash_array(sets.ids[among]))
    drawn[among] |= keys.groupby(market[among]).rank().to_numpy() <= _FEWEST_SESSIONS_PER_MARKET
    scale = np.bincount(market, among) / np.bincount(market, drawn).clip(1)
    return pd.Series(scale[market] * drawn, sets.ids)
