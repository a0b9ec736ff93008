"""Operations within each session, on flat arrays without padding."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from tripchoice import scratch

_CELLS_PER_RECTANGLE = 400_000  # pairs of offers compared at once: stays in cache
_SHORT = 6  # rows in a group: `reduceat` then spends most of its time on starting each
_MANY = 200  # groups
_SAFE_EXPONENT = 30.0  # even in single precision


def has_missing(values: np.ndarray) -> bool:
    """`argmax` stops at the first NaN, and makes no array as `isnan` would."""
    return values.size > 0 and math.isnan(values.item(values.argmax()))


class Groups:
    """Runs of adjacent rows: group g holds rows offsets[g] to offsets[g + 1]. Operations act on the last axis."""

    def __init__(self, offsets: np.ndarray) -> None:
        self.offsets = offsets
        self.starts = offsets[:-1]
        self.sizes = offsets[1:] - offsets[:-1]
        self.n_rows = int(offsets[-1])
        count = len(self.sizes)
        self._are_short = count > _MANY and self.n_rows < _SHORT * count

    @classmethod
    def from_sizes(cls, sizes: np.ndarray) -> "Groups":
        offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
        np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
        return cls(offsets)

    @classmethod
    def from_runs(cls, keys: np.ndarray) -> "Groups":
        """A group for each run of equal keys."""
        begins = np.ones(len(keys) + 1, dtype=bool)
        begins[1:-1] = keys[1:] != keys[:-1]
        return cls(begins.nonzero()[0])

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def index(self) -> np.ndarray:
        """The group of each row."""
        return scratch.spilled(np.arange(len(self)).repeat(self.sizes))

    @cached_property
    def _are_equal(self) -> bool:
        return bool(self.sizes.min() == self.sizes.max())

    def spread(self, per_group: np.ndarray) -> np.ndarray:
        if self._are_short:
            return per_group.take(self.index, axis=-1)
        return per_group.repeat(self.sizes, axis=-1)

    def sum(self, values: np.ndarray) -> np.ndarray:
        if not (self._are_short and values.dtype == np.float64 and values.size):
            return np.add.reduceat(values, self.starts, axis=-1)
        if self._are_equal:
            sums = values.reshape(-1, self.sizes[0]) @ np.ones(self.sizes[0])
        else:
            rows = values.reshape(-1, self.n_rows)
            sums = np.array([np.bincount(self.index, row, len(self)) for row in rows])
        return sums.reshape(*values.shape[:-1], len(self))

    def min(self, values: np.ndarray) -> np.ndarray:
        """Ignores missing values, as do `max` and `mean`."""
        return np.fmin.reduceat(values, self.starts, axis=-1)

    def max(self, values: np.ndarray) -> np.ndarray:
        return np.fmax.reduceat(values, self.starts, axis=-1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f" and not has_missing(values):
            return self.sum(values) / self.sizes.astype(values.dtype)
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return self.sum(np.where(known, values, 0)) / self.sum(known.astype(values.dtype))

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Each value less its group's mean."""
        return values - self.spread(self.mean(values))

    def varies(self, values: np.ndarray) -> np.ndarray:
        """For each group, whether its known values differ."""
        return self.min(values) < self.max(values)

    def normalise(self, utilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The softmax of each row, and the log of the sum of exponentials of each group."""
        peak: np.ndarray | float = 0.0
        if np.abs(utilities).max(initial=0) < _SAFE_EXPONENT:
            shares = np.exp(utilities)
        else:
            peak = self.max(utilities)
            shares = np.exp(utilities - self.spread(peak))
        total = self.sum(shares)
        shares /= self.spread(total)
        return shares, peak + np.log(total)

    def softmax(self, utilities: np.ndarray) -> np.ndarray:
        return self.normalise(utilities)[0]

    def log_softmax(self, utilities: np.ndarray) -> np.ndarray:
        below_best = utilities - self.spread(self.max(utilities))
        return below_best - self.spread(np.log(self.sum(np.exp(below_best))))

    def rows_of(self, groups: np.ndarray) -> tuple[np.ndarray, "Groups"]:
        """The rows of some groups, in the order asked for, and how those rows are grouped."""
        taken = Groups.from_sizes(self.sizes[groups])
        rows = np.arange(taken.n_rows)
        rows += taken.spread(self.starts[groups] - taken.starts)
        return scratch.spilled(rows), taken

    def spans(self, rows: int) -> list[tuple[int, int]]:
        """Ranges of whole groups with about `rows` rows each."""
        cuts = np.searchsorted(self.offsets, np.arange(0, self.n_rows, rows))
        return list(pairwise(np.unique(np.append(cuts, len(self))).tolist()))

    @cached_property
    def is_large(self) -> bool:
        """Whether the rows are too many to work on at once, and can be cut into `pieces`."""
        return scratch.is_large(self.n_rows) and len(self.pieces()) > 1

    def pieces(self) -> list[tuple[int, int]]:
        """The spans in which large groups are worked on."""
        return self.spans(scratch.ROWS_AT_ONCE)

    def span(self, start: int, stop: int) -> tuple[slice, "Groups"]:
        """The rows of a range of groups, and how those rows are grouped."""
        offsets = self.offsets[start : stop + 1]
        return slice(offsets[0], offsets[-1]), Groups(offsets - offsets[0])

    def by_pieces(self, work: Callable[..., np.ndarray], *per_row: np.ndarray) -> np.ndarray:
        """`work(groups, *per_row)`, which must treat each group on its own. For large groups the result is on disk."""
        if not self.is_large:
            return work(self, *per_row)
        pieces = (self.span(*piece) for piece in self.pieces())
        return scratch.joined_on_disk(
            work(groups, *(values[rows] for values in per_row)) for rows, groups in pieces
        )

    @cached_property
    def _by_size(self) -> list[np.ndarray]:
        if len(self) == 1:
            return [np.arange(self.n_rows)[None]]
        order = np.argsort(self.sizes, kind="stable")
        runs = pairwise(Groups.from_runs(self.sizes[order]).offsets)
        return [self.starts[order[a:b], None] + np.arange(self.sizes[order[a]]) for a, b in runs]

    def rectangles(self) -> Iterator[np.ndarray]:
        """Row numbers as (groups, size) matrices of equally large groups, few enough to compare all pairs."""
        for rows in self._by_size:
            step = max(1, _CELLS_PER_RECTANGLE // rows.shape[1] ** 2)
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def argsort(self, values: np.ndarray) -> np.ndarray:
        """The rows in rising order of `values` within each group: stable, missing values last."""
        if len(self.sizes) == 1:
            return values.argsort(kind="stable")
        order = np.empty(self.n_rows, dtype=np.int64)
        for rows in self._by_size:
            order[rows] = rows[:, :1] + values[rows].argsort(axis=1, kind="stable")
        return order

    def split_by(self, values: np.ndarray) -> tuple[np.ndarray, "Groups"]:
        """An order of the rows, and the finer groups in that order which share a group and a value."""
        order = self.argsort(values)
        return order, self.runs(values[order])

    def runs(self, values: np.ndarray) -> "Groups":
        """The finer groups of adjacent rows that share a group and a value."""
        begins = np.empty(self.n_rows + 1, dtype=bool)
        begins[1:-1] = values[1:] != values[:-1]
        begins[self.offsets] = True
        return Groups(begins.nonzero()[0])

    def distinct(self, values: np.ndarray) -> np.ndarray:
        """One row for each value that a group has, in rising order of the values within each group."""
        order, alike = self.split_by(values)
        return order[alike.starts]

    def lower(self, values: np.ndarray) -> np.ndarray:
        """For each row with a value: how many in its group are lower."""
        if len(self.sizes) == 1:
            return np.sort(values).searchsorted(values)
        return self.lower_and_tied(values)[0]

    def lower_and_tied(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row: how many in its group are lower, and how many are equal, itself included."""
        if self.is_large:
            both = self.by_pieces(
                lambda *piece: np.column_stack(Groups.lower_and_tied(*piece)), values
            )
            return both[:, 0], both[:, 1]
        order, ties = self.split_by(values)
        lower, equal = np.empty_like(order), np.empty_like(order)
        lower[order] = ties.spread(ties.starts) - self.spread(self.starts)
        equal[order] = ties.spread(ties.sizes)
        return lower, equal

    def places(self, scores: np.ndarray) -> np.ndarray:
        """1 for the highest score of each group, 2 for the next. Ties keep their order."""
        places = np.empty(self.n_rows, dtype=np.int64)
        places[self.argsort(-scores)] = np.arange(1, self.n_rows + 1) - self.spread(self.starts)
        return places
