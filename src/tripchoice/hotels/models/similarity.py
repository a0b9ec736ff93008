"""Weighted user similarity: the most similar events at the same destination vote for their clusters."""

from abc import abstractmethod
from itertools import pairwise

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from tripchoice.choice.within import Groups
from tripchoice.config import Settings
from tripchoice.hotels.destinations import Destinations, locate
from tripchoice.hotels.events import MISSING, Events, narrow, scramble
from tripchoice.hotels.layout import CLUSTER, DESTINATION
from tripchoice.hotels.models.base import HeldOut, HotelModel, calibration_rows, targets
from tripchoice.hotels.models.popularity import PLACES, PopularitySettings, popularity
from tripchoice.hotels.preparation import FEATURES, as_values, imputed, most_frequent
from tripchoice.hotels.rates import Rates, event_weights
from tripchoice.models.catalogue import register

_CALIBRATION_BOOKINGS = 1_000
_SORT_ALL_BELOW = 1_000
_PAIRS_AT_ONCE = 2_000_000
_PAIRS_IN_CACHE = 40_000


class SimilaritySettings(Settings):
    neighbours: PositiveInt = 50
    tau: PositiveFloat = 50


class Similarity(HotelModel):
    """Score(c) = the sum of exp(-i^2 / 2 tau^2) over the ranks i = 1..50 of the neighbours whose cluster is c.

    Among equally similar events the later one ranks first. Clusters with no vote follow in order of popularity.
    Events are held by destination: `blocks_` has the features, as a (features, events) matrix for each width.
    """

    settings: SimilaritySettings

    def _fit(self, events: Events, destinations: Destinations | None) -> HeldOut | None:
        self.modes_, held = most_frequent(events), calibration_rows(events)
        weights = event_weights(events, PopularitySettings().click_weight)
        rates = Rates().fit(events, weights, PLACES, len(self.clusters_))
        order, result = _by_destination_latest_first(events), None
        if held.any():
            spared = events.take(held)
            bookings = targets(spared).sample(_CALIBRATION_BOOKINGS)
            self.rates_ = rates.without(spared, weights[held])
            needed = ~held & np.isin(events[DESTINATION], bookings[DESTINATION])
            self._index(events, order[needed[order]])
            result = HeldOut(self._scores(bookings), bookings[CLUSTER])
        self.rates_ = rates
        self._index(events, order)
        return result

    def _index(self, events: Events, order: np.ndarray) -> None:
        places = events[DESTINATION][order]
        runs = Groups.from_runs(places)
        self.places_, self.offsets_ = places[runs.starts], runs.offsets
        self.votes_ = events[CLUSTER][order]
        columns = dict(zip(FEATURES, imputed(events, self.modes_), strict=True))
        del columns[DESTINATION]
        # The highest value of an unsigned type stays free, for a search's value that no event has.
        types = {
            name: np.min_scalar_type(int(column.max()) + 1) for name, column in columns.items()
        }
        self.names_ = [
            [name for name in types if types[name] == kind] for kind in sorted(set(types.values()))
        ]
        self.blocks_ = [
            np.empty((len(names), len(order)), types[names[0]]) for names in self.names_
        ]
        for names, block in zip(self.names_, self.blocks_, strict=True):
            for name, row in zip(names, block, strict=True):
                row[:] = columns.pop(name)[order]

    def neighbours(self, searches: Events) -> np.ndarray:
        """(searches, neighbours) places in `votes_`, most similar first, and -1 where the destination has no more."""
        count = self.settings.neighbours
        found = np.full((len(searches), count), MISSING)
        place = locate(self.places_, searches[DESTINATION])
        order = np.argsort(place, kind="stable")
        place, queries = place[order], self._queries(searches.take(order))
        for first, last in pairwise(Groups.from_runs(place).offsets.tolist()):
            at = place[first]
            if at >= 0:
                start, stop = self.offsets_[at : at + 2].tolist()
                known = self._known(slice(start, stop), self.places_[at])
                for rows in _slices(first, last, _PAIRS_AT_ONCE // (stop - start)):
                    best = highest(
                        self._similarities([query[:, rows] for query in queries], known), count
                    )
                    found[order[rows], : best.shape[1]] = best + start
        return found

    def _scores(self, searches: Events) -> np.ndarray:
        found = self.neighbours(searches)
        rows, ranks = np.nonzero(found >= 0)
        weights = np.exp(
            -(np.arange(1, found.shape[1] + 1) ** 2) / (2 * self.settings.tau**2)
        ).clip(1e-300)
        fallback = popularity(self.rates_, searches, PopularitySettings().smoothing)
        cells = rows * fallback.shape[1] + self.votes_[found[rows, ranks]]
        votes = np.bincount(cells, weights[ranks], fallback.size).reshape(fallback.shape)
        return np.log(np.where(votes > 0, votes, weights[-1] * np.sqrt(fallback)))

    @abstractmethod
    def _queries(self, searches: Events) -> list[np.ndarray]:
        """The searches as (features, searches) matrices."""

    @abstractmethod
    def _known(self, rows: slice, destination: int) -> list[np.ndarray]:
        """One destination's events as (features, events) matrices."""

    @abstractmethod
    def _similarities(self, queries: list[np.ndarray], known: list[np.ndarray]) -> np.ndarray:
        """(searches, events) values that rise with similarity."""


@register("jaccard")
class Jaccard(Similarity):
    """Rows as sets of (feature, value). With m of F features shared, J = m / (2 F - m), so m alone gives the order."""

    study_result = (0.1685, 0.1656)

    def _queries(self, searches: Events) -> list[np.ndarray]:
        columns = dict(zip(FEATURES, imputed(searches, self.modes_), strict=True))
        wide = [
            np.array([columns[name] for name in names], dtype=np.uint64) for names in self.names_
        ]
        return [
            np.minimum(values, np.iinfo(block.dtype).max).astype(block.dtype)
            for values, block in zip(wide, self.blocks_, strict=True)
        ]

    def _known(self, rows: slice, destination: int) -> list[np.ndarray]:
        return [block[:, rows] for block in self.blocks_]

    def _similarities(self, queries: list[np.ndarray], known: list[np.ndarray]) -> np.ndarray:
        searches, events = queries[0].shape[1], known[0].shape[1]
        shared = np.zeros((searches, events), dtype=np.uint8)
        for columns in _slices(0, events, _PAIRS_IN_CACHE // 2):
            for rows in _slices(0, searches, _PAIRS_IN_CACHE // (columns.stop - columns.start)):
                for query, block in zip(queries, known, strict=True):
                    same = query[:, rows, None] == block[:, None, columns]
                    shared[rows, columns] += np.add.reduce(
                        same.view(np.uint8), axis=0, dtype=np.uint8
                    )
        return shared


@register("cosine")
class Cosine(Similarity):
    """The cosine of the angle between rows, with ids taken as numbers, as the study has it."""

    study_result = (0.1557, 0.1499)

    def _queries(self, searches: Events) -> list[np.ndarray]:
        return [_directions(imputed(searches, self.modes_))]

    def _known(self, rows: slice, destination: int) -> list[np.ndarray]:
        columns = {DESTINATION: np.full(rows.stop - rows.start, max(destination, 0))}
        for names, block in zip(self.names_, self.blocks_, strict=True):
            columns |= dict(zip(names, block[:, rows], strict=True))
        return [_directions([columns[name] for name in FEATURES])]

    def _similarities(self, queries: list[np.ndarray], known: list[np.ndarray]) -> np.ndarray:
        """Rounded, so that equal rows tie whatever order the products were summed in."""
        return np.rint(queries[0].T @ known[0] * 1e12).astype(np.int64)


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` highest whole numbers, highest first. Among equals the first column wins."""
    rows, columns = values.shape
    if columns < max(_SORT_ALL_BELOW, 8 * count):
        return np.argsort(~values, axis=1, kind="stable")[:, :count]
    # The maxima of disjoint parts are distinct cells, so the count-th of them is a floor for the count-th of all.
    parts = max(4 * count, min(columns // 16, 2_048))
    maxima = values[:, : columns - columns % parts].reshape(rows, -1, parts).max(axis=1)
    floor = np.sort(maxima, axis=1, kind="stable")[:, -count, None]
    cells = np.flatnonzero(values >= floor)
    row = narrow(cells // columns)
    ranked = cells[np.lexsort([~values.ravel()[cells], row])]
    return ranked[np.searchsorted(row, np.arange(rows))[:, None] + np.arange(count)] % columns


def _by_destination_latest_first(events: Events) -> np.ndarray:
    """Events of the same second are ordered by a hash, so that the file's order does not matter."""
    place = np.searchsorted(np.unique(events[DESTINATION]), events[DESTINATION]).view(np.uint64)
    spare = np.uint64(32 - max(1, int(place.max()).bit_length()))
    keys = (place << np.uint64(32) | (~(events["time"] + np.int64(1)).astype(np.uint32))) << spare
    keys |= scramble(events.fingerprints(), events[CLUSTER]) >> (np.uint64(64) - spare)
    return np.argsort(keys)


def _directions(columns: list[np.ndarray]) -> np.ndarray:
    values = as_values(np.column_stack(columns))
    return (values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)).T


def _slices(start: int, stop: int, size: int) -> list[slice]:
    return [
        slice(first, min(first + max(size, 1), stop)) for first in range(start, stop, max(size, 1))
    ]
