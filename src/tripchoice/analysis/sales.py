"""Expected bookings and revenue before and after a scenario, with intervals for their change."""

import numpy as np
import pandas as pd

from tripchoice.analysis.intervals import Z
from tripchoice.analysis.offers import draw_sessions
from tripchoice.analysis.study import Study
from tripchoice.analysis.uncertainty import Uncertainty
from tripchoice.choice.columns import raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel

MEASURES = ("share", "bookings", "revenue")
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
        self.sums = self._sums(shares)
        self.uncertainty = study.uncertainty or study.benchmark
        self.benchmark_sums = self.sums
        if self.uncertainty is not None:
            self.loadings = self._loadings(self.uncertainty, touched)
            if self.uncertainty is not study.uncertainty:
                self.benchmark_sums = self._sums(
                    [probabilities(self.uncertainty.model, side) for side in sides]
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
                [
                    np.bincount(numbers, amount * chance, len(self.cells))
                    for amount in self._amounts(side)
                ]
                for side, chance, numbers in zip(self.sides, shares, self.numbers, strict=True)
            ]
        )

    def _loadings(self, uncertainty: Uncertainty, touched: np.ndarray) -> np.ndarray:
        """(sides, bookings and revenue, errors, cells). Sessions that stay as they are add nothing to a change."""
        scale = _sample_scale(self.sides[0], touched, uncertainty.affordable(_OFFERS_FOR_ERRORS))
        loadings = []
        for side, numbers in zip(self.sides, self.numbers, strict=True):
            stands_for = scale.reindex(side.ids).to_numpy()
            sample = side.take(stands_for > 0)
            amounts = self._amounts(sample) * sample.groups.spread(stands_for[stands_for > 0])
            cells = numbers[side.groups.spread(stands_for > 0)]
            loadings.append(uncertainty.of_totals(sample, amounts, cells, len(self.cells)))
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
        sums = _add_up(self.sums, rows)
        totals = _add_up(sums[:, 0], outer)[:, outer]
        before, after = _with_shares(sums, totals)
        half_widths = np.full(before.shape, np.nan)
        if self.uncertainty is not None:
            loadings = _with_shares(_add_up(self.loadings, rows), totals[:, None])
            half_widths = Z * np.linalg.norm(loadings[1] - loadings[0], axis=1)
        benchmark = _with_shares(_add_up(self.benchmark_sums, rows), totals)
        centres = benchmark[1] - benchmark[0]
        half_widths += np.abs(after - before - centres)
        columns: dict[str, np.ndarray] = {}
        for number, measure in enumerate(MEASURES):
            columns |= {f"{measure}_before": before[number], f"{measure}_after": after[number]}
        for number, measure in enumerate(MEASURES):
            columns[f"{measure}_change"] = after[number] - before[number]
            columns[f"{measure}_change_low"] = centres[number] - half_widths[number]
            columns[f"{measure}_change_high"] = centres[number] + half_widths[number]
        order = np.lexsort([-sums[0, 0].round(6), outer, -totals[0].round(6)])
        return pd.DataFrame(columns, index).iloc[order]


def probabilities(model: ChoiceModel, sets: ChoiceSets) -> np.ndarray:
    """Of each offer, whatever its values."""
    return sets.groups.softmax(model.utilities(sets))


def _add_up(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Sums along the last axis, for each number in `rows`."""
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(rows.max() + 1))
    return np.add.reduceat(values.take(order, axis=-1), starts, axis=-1)


def _with_shares(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    shares = sums[:, 0] / np.where(totals > 0, totals, np.inf)
    return np.concatenate([shares[:, None], sums], axis=1)


def _sample_scale(sets: ChoiceSets, touched: np.ndarray, offers: int) -> pd.Series:
    """By id, how many touched sessions each one stands for in a sample that has some of every market; or else 0."""
    among = pd.Index(sets.ids).isin(touched)
    drawn = draw_sessions(sets, max(1, int(offers / sets.groups.sizes.mean())), among)
    market = np.zeros(len(sets), dtype=int) if sets.market is None else sets.market.codes
    keys = pd.Series(pd.util.hash_array(sets.ids[among]))
    drawn[among] |= keys.groupby(market[among]).rank().to_numpy() <= _FEWEST_SESSIONS_PER_MARKET
    scale = np.bincount(market, among) / np.bincount(market, drawn).clip(1)
    return pd.Series(scale[market] * drawn, sets.ids)
