"""Weighted counts of each cluster, by any combination of columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from tripchoice.choice.within import Groups
from tripchoice.hotels.events import Events, narrow
from tripchoice.hotels.layout import BOOKED, CLUSTER
from tripchoice.models.parallel import in_threads
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

# An event is packed into 64 bits as key, cluster and weight, so that one plain sort does the counting.
_BITS = 10
MOST_CLUSTERS = 1 << _BITS
_FIELD_MASK = MOST_CLUSTERS - 1
_KEY_MASK = np.uint64((1 << (64 - 2 * _BITS)) - 1)
_RADIX = np.uint64(1_000_003)
_UNIT = 840  # weights are whole numbers of 1 / _UNIT, so that subtracting a fold leaves no trace of its labels
_ROWS_PER_SORT = 4_000_000


@saveable("hotel_rates")
class Rates(Stored):
    """For each named table, the sorted cells (key, cluster) that occur, and their total weight."""

    def fit(
        self,
        events: Events,
        weights: np.ndarray,
        tables: Mapping[str, Sequence[str]],
        clusters: int,
    ) -> "Rates":
        """`weights` are from 0 to 1."""
        self.tables_ = {name: list(columns) for name, columns in tables.items()}
        self.n_clusters_ = clusters
        low_bits = np.round(weights * _UNIT).clip(1).astype(np.uint32)
        low_bits |= events[CLUSTER].astype(np.uint32) << _BITS

        def count(name: str) -> tuple[np.ndarray, np.ndarray]:
            parts = []
            for start in range(0, max(len(events), 1), _ROWS_PER_SORT):
                rows = slice(start, start + _ROWS_PER_SORT)
                packed = (
                    self._keys(name, events.take(rows)) << np.uint64(2 * _BITS) | low_bits[rows]
                )
                packed.sort()
                parts.append(_sum_runs(packed >> np.uint64(_BITS), packed.view(int) & _FIELD_MASK))
            cells, counts = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(cells, kind="stable")
            cells, counts = _sum_runs(cells[order], counts[order])
            return cells, narrow(counts)

        counted = dict(zip(tables, in_threads(count, list(tables)), strict=True))
        self.cells_ = {name: cells for name, (cells, _) in counted.items()}
        self.counts_ = {name: counts for name, (_, counts) in counted.items()}
        return self

    def without(self, events: Events, weights: np.ndarray) -> "Rates":
        """The rates as they would be without some of the events that were counted."""
        rest = Rates().fit(events, weights, self.tables_, self.n_clusters_)
        for name, cells in self.cells_.items():
            counts = self.counts_[name].copy()
            counts[np.searchsorted(cells, rest.cells_[name])] -= rest.counts_[name]
            rest.cells_[name], rest.counts_[name] = cells[counts > 0], counts[counts > 0]
        return rest

    def of(self, name: str, searches: Events) -> np.ndarray:
        """(searches, clusters) weights of the events that share each search's key."""
        keys = self._keys(name, searches)
        if len(keys) == 1:
            return self._rows(name, keys)
        distinct, inverse = np.unique(keys, return_inverse=True)
        return self._rows(name, distinct)[inverse]

    def table(self, name: str) -> np.ndarray:
        """(keys, clusters) weights of a whole table."""
        return self._rows(name, np.unique(self.cells_[name] >> np.uint64(_BITS)))

    def _rows(self, name: str, keys: np.ndarray) -> np.ndarray:
        cells = self.cells_[name]
        first, last = (
            cells.searchsorted((keys + np.uint64(step)) << np.uint64(_BITS)) for step in (0, 1)
        )
        rows, places = ranges(first, last)
        dense = np.zeros((len(keys), self.n_clusters_), dtype=np.float32)
        dense[rows, cells[places].view(int) & _FIELD_MASK] = self.counts_[name][places] / _UNIT
        return dense

    def _keys(self, name: str, events: Events) -> np.ndarray:
        """Distinct for any two columns of ids below a million. Beyond that, a 44-bit hash."""
        keys = np.zeros(len(events), dtype=np.uint64)
        for column in self.tables_[name]:
            keys *= _RADIX
            keys += events[column].astype(np.uint64)
        return keys & _KEY_MASK


def event_weights(events: Events, click_weight: float) -> np.ndarray:
    return np.where(events[BOOKED] > 0, np.float32(1), np.float32(click_weight))


def smooth(counts: np.ndarray, prior: np.ndarray | float, strength: float) -> np.ndarray:
    """Shares pulled toward a prior: (counts + strength * prior) / (total + strength)."""
    return (counts + strength * prior) / (counts.sum(axis=1, keepdims=True) + strength)


def ranges(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every place in the ranges from `first` up to `last`: the number of its range, and the place."""
    sizes = last - first
    rows = np.arange(len(sizes)).repeat(sizes)
    return rows, np.arange(len(rows)) + (last - sizes.cumsum()).repeat(sizes)


def _sum_runs(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    runs = Groups.from_runs(keys)
    return keys[runs.starts], runs.sum(values)
