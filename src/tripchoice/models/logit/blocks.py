"""The logit likelihood on blocks of sessions small enough to stay in the processor's cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from tripchoice.choice import room
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.likelihood import Likelihood, Point
from tripchoice.models.parallel import as_they_come, in_threads
from tripchoice.threads import Result

_ROWS_PER_BLOCK = 16_000
_ROWS_PER_BUILD = 48_000
_CELLS_PER_BUILD = 12_000_000
_MOST_CELLS_KEPT = 250_000_000
_SHARE_OF_MEMORY_KEPT = 0.25
_WIDE = 48  # parameters
_MANY_SPARSE = 120  # parameters: with fewer, dense products are as quick
_SPARSE_SHARE = 0.05
_OFFERS_TO_JUDGE = 500

Span: TypeAlias = tuple[int, int]
"""The first of some adjacent sessions, and the one after their last."""
Columns: TypeAlias = list[np.ndarray] | np.ndarray


@dataclass
class Block:
    """Some adjacent sessions."""

    x: np.ndarray
    """(parameters, offers), less each session's first offer: only differences matter, and these lose no digits."""
    groups: Groups
    chosen: np.ndarray
    weight: np.ndarray
    """Of each session."""
    sessions: slice
    offers: slice

    def __post_init__(self) -> None:
        picked = np.flatnonzero(self.chosen > 0)
        first_picked = np.searchsorted(picked, self.groups.starts)
        self.n_choices = self.groups.sum(self.chosen)
        self.chosen_x = np.add.reduceat(
            self.x[:, picked] * self.chosen[picked], first_picked, axis=1
        )

    def likelihood(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each offer's probability and each session's log-likelihood, for one vector of coefficients or several."""
        shares, log_sum = self.groups.normalise(self._utilities(coefficients))
        return shares, coefficients @ self.chosen_x - self.n_choices * log_sum

    def gradient(self, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The weighted sum of the sessions' scores, for one vector of shares or several."""
        return weight @ self.chosen_x.T - self._weighted_sum(
            shares * self.groups.spread(weight * self.n_choices)
        )

    def derivatives(self, shares: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each session's unweighted score, sum(y x) - n E[x], and the information, sum(w n Cov[x])."""
        choices = weight * self.n_choices
        mean, squares = self._moments(shares, choices)
        return self.chosen_x - self.n_choices * mean, squares - (mean * choices) @ mean.T

    def narrowed(self, kept: np.ndarray) -> "Block":
        """With only some of its columns."""
        return replace(self, x=self.x[kept])

    def _utilities(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients @ self.x

    def _weighted_sum(self, per_offer: np.ndarray) -> np.ndarray:
        return per_offer @ self.x.T

    def _moments(self, shares: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each session's E[x], and the sum over sessions of their `choices` times E[x x']."""
        weighted = self.x * shares
        mean = self.groups.sum(weighted)
        # A product with its own transpose is half the work, which then repays a second pass.
        if len(self.x) > _WIDE:
            root = np.multiply(self.x, np.sqrt(shares * self.groups.spread(choices)), out=weighted)
            return mean, root @ root.T
        if (choices != 1).any():
            weighted *= self.groups.spread(choices)
        return mean, weighted @ self.x.T


class SparseBlock(Block):
    """A block of many dummies. Its products skip their zeros."""

    def __post_init__(self) -> None:
        from scipy.sparse import csr_array  # slow to import

        super().__post_init__()
        nonzero = self.x != 0
        self._is_dense = np.count_nonzero(nonzero, axis=1) > _SPARSE_SHARE * self.groups.n_rows
        nonzero[self._is_dense] = False
        places = np.flatnonzero(nonzero)
        self._parameters, self._offers = np.divmod(places, self.groups.n_rows)
        starts = np.searchsorted(self._parameters, np.arange(len(self.x) + 1))
        self._sparse = csr_array((self.x.ravel()[places], self._offers, starts), shape=self.x.shape)
        self._transposed = self._sparse.T.tocsr()
        self._dense = self.x[self._is_dense]

    def _utilities(self, coefficients: np.ndarray) -> np.ndarray:
        return (
            coefficients[..., self._is_dense] @ self._dense + (self._transposed @ coefficients.T).T
        )

    def _weighted_sum(self, per_offer: np.ndarray) -> np.ndarray:
        total = (self._sparse @ per_offer.T).T
        total[..., self._is_dense] = per_offer @ self._dense.T
        return total

    def _moments(self, shares: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sessions, is_dense = len(self.groups), self._is_dense
        cells = self._parameters * sessions + self.groups.index[self._offers]
        mean = np.bincount(cells, self._sparse.data * shares[self._offers], len(self.x) * sessions)
        mean = mean.reshape(-1, sessions).astype(np.float64, copy=False)
        mean[is_dense] = self.groups.sum(self._dense * shares)
        weight = shares * self.groups.spread(choices)
        weighted = self._sparse.copy()
        weighted.data *= weight[self._offers]
        squares = (weighted @ self._transposed).toarray()
        squares[:, is_dense] = self._weighted_sum(self._dense * weight).T
        squares[is_dense] = squares[:, is_dense].T
        return mean, squares


class KeptBlocks(list[Block]):
    """Blocks in memory."""

    are_rebuilt = False

    def every(self, step: int) -> "KeptBlocks":
        """A sample of them."""
        return KeptBlocks(self[::step])

    def map(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        """`work` on each block, in order."""
        return as_they_come(work, self)

    def narrowed(self, kept: np.ndarray) -> "KeptBlocks":
        """With only some of their columns. They change in place, which frees the wider ones."""
        self[:] = self.map(partial(Block.narrowed, kept=kept))
        return self

    @property
    def width(self) -> int:
        return len(self[0].x)

    @property
    def choice_weight(self) -> float:
        return float(sum(block.weight @ block.n_choices for block in self))


def make_blocks(sets: ChoiceSets, design: LinearDesign) -> KeptBlocks:
    """The design's columns on all sessions, in blocks.

    Raises:
        TooLargeError: they would not fit in memory.
    """
    room.require_room(design.sources, sets)
    # One large allocation gets huge pages from the system, which are far cheaper to touch than many small ones.
    width = len(design.parameters)
    memory = np.empty(width * sets.n_offers)

    def build(spans: list[Span]) -> list[Block]:
        part = Part.covering(sets, spans)
        room_for_part = memory[width * part.offers.start : width * part.offers.stop]
        return part.blocks(design.columns(part.sets), room_for_part)

    return KeptBlocks(chain.from_iterable(in_threads(build, _builds(sets, width))))


def _builds(sets: ChoiceSets, width: int) -> list[list[Span]]:
    """The sessions of each block, in runs of blocks whose columns are made at once."""
    builds = []
    for first, last in sets.groups.spans(min(_ROWS_PER_BUILD, _CELLS_PER_BUILD // (width or 1))):
        _, groups = sets.groups.span(first, last)
        builds.append([(first + start, first + stop) for start, stop in _spans(groups, width)])
    return builds


def _spans(groups: Groups, width: int) -> list[Span]:
    """With fewer rows than columns, a block's information would be larger than the block."""
    return groups.spans(max(_ROWS_PER_BLOCK // (1 + width // _WIDE), 2 * width))


def are_too_many_to_keep(sets: ChoiceSets, design: LinearDesign) -> bool:
    """Whether a likelihood should make its blocks afresh on each pass."""
    width = len(design.parameters)
    cells = width * sets.n_offers
    is_too_many = cells > _MOST_CELLS_KEPT or not room.fits(8 * cells, _SHARE_OF_MEMORY_KEPT)
    return is_too_many and width <= room.WIDE


@dataclass(frozen=True)
class RebuiltBlocks:
    """The blocks of `make_blocks`, each made when it is needed and then dropped."""

    sets: ChoiceSets
    design: LinearDesign
    builds: list[list[Span]]
    """The sessions of each block, in runs that are made at once."""
    kept: np.ndarray
    """Which of the design's columns the blocks have."""
    are_rebuilt = True

    @classmethod
    def of(cls, sets: ChoiceSets, design: LinearDesign) -> "RebuiltBlocks":
        width = len(design.parameters)
        return cls(sets, design, _builds(sets, width), np.arange(width))

    @property
    def spans(self) -> list[Span]:
        return [*chain.from_iterable(self.builds)]

    def __len__(self) -> int:
        return len(self.spans)

    def every(self, step: int) -> Self:
        """A sample of them."""
        return replace(self, builds=[[span] for span in self.spans[::step]])

    def map(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        """`work` on each block, in order."""

        def of_build(spans: list[Span]) -> list[Result]:
            blocks = Part.covering(self.sets, spans).built(self.design, self.kept)
            return [work(block) for block in blocks]

        return chain.from_iterable(as_they_come(of_build, self.builds))

    def narrowed(self, kept: np.ndarray) -> "RebuiltBlocks":
        """With only some of their columns."""
        return replace(self, kept=self.kept[kept])

    @property
    def width(self) -> int:
        return len(self.kept)

    @property
    def choice_weight(self) -> float:
        return float(sum(self.sets.choice_weight[start:stop].sum() for start, stop in self.spans))


Blocks: TypeAlias = KeptBlocks | RebuiltBlocks


class Part(NamedTuple):
    """The sessions of some adjacent blocks, and where they lie in the whole."""

    sets: ChoiceSets
    spans: list[Span]
    offers: slice

    @classmethod
    def covering(cls, whole: ChoiceSets, spans: list[Span]) -> "Part":
        first, last = spans[0][0], spans[-1][1]
        offers = slice(whole.offsets[first], whole.offsets[last])
        return cls(whole.span(first, last), spans, offers)

    def built(self, design: LinearDesign, kept: np.ndarray) -> list[Block]:
        """Its blocks, with the `kept` columns of the design."""
        columns = design.columns(self.sets)
        return self.blocks([columns[column] for column in kept])

    def blocks(self, columns: Columns, memory: np.ndarray | None = None) -> list[Block]:
        """Its blocks, from columns that cover it. They are written to `memory`, if that is given."""
        sets, groups = self.sets, self.sets.groups
        shape = len(columns), sets.n_offers
        x = np.empty(shape) if memory is None else memory.reshape(shape)
        for row, column in zip(x, columns, strict=True):
            np.subtract(column, groups.spread(column[groups.starts]), out=row, dtype=float)
        first_session, first_offer = self.spans[0][0], self.offers.start
        blocks = []
        for start, stop in self.spans:
            own = slice(start - first_session, stop - first_session)
            rows, of_block = groups.span(own.start, own.stop)
            offers = slice(first_offer + rows.start, first_offer + rows.stop)
            kind = SparseBlock if _has_many_dummies(x[:, rows]) else Block
            blocks.append(
                kind(
                    x[:, rows],
                    of_block,
                    sets.choices[rows],
                    sets.weight[own],
                    slice(start, stop),
                    offers,
                )
            )
        return blocks


def cut_blocks(sets: ChoiceSets, columns: Columns) -> KeptBlocks:
    """Blocks from columns that cover all the sessions."""
    whole = Part(sets, _spans(sets.groups, len(columns)), slice(0, sets.n_offers))
    return KeptBlocks(whole.blocks(columns))


def _has_many_dummies(x: np.ndarray) -> bool:
    if len(x) < _MANY_SPARSE:
        return False
    density = (x[:, :_OFFERS_TO_JUDGE] != 0).mean(axis=1)
    return bool((density < _SPARSE_SHARE).sum() >= max(_MANY_SPARSE, len(x) / 2))


class LogitLikelihood(Likelihood):
    """The multinomial logit's, with an observation for each session."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.hessian_is_costly = blocks.width > _WIDE
        self._latest: dict[bytes, tuple[float, np.ndarray]] = {}
        """A search under a revised penalty starts where the last one ended."""

    def point(self, parameters: np.ndarray) -> Point:
        def of_block(block: Block) -> Point:
            shares, values = block.likelihood(parameters)
            scores, information = block.derivatives(shares, block.weight)
            return Point(values @ block.weight, scores * block.weight, information)

        return Point.joined(self.blocks.map(of_block), on_disk=self.blocks.are_rebuilt)

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        def of_block(block: Block) -> tuple[float, np.ndarray]:
            shares, values = block.likelihood(parameters)
            return values @ block.weight, block.gradient(shares, block.weight)

        key = parameters.tobytes()
        latest = self._latest
        if key not in latest:
            values, gradients = zip(*self.blocks.map(of_block), strict=True)
            latest = self._latest = {key: (float(sum(values)), reduce(np.add, gradients))}
        return latest[key]
