"""The logit likelihood on blocks of sessions small enough to stay in the processor's cache."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.likelihood import Likelihood, Point
from tripchoice.models.parallel import in_threads

_ROWS_PER_BLOCK = 16_000
_ROWS_PER_BUILD = 48_000
_WIDE = 48  # parameters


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
        picked = np.flatnonzero(self.chosen)
        first_picked = np.searchsorted(picked, self.groups.starts)
        self.n_choices = self.groups.sum(self.chosen)
        self.chosen_x = np.add.reduceat(self.x[:, picked] * self.chosen[picked], first_picked, axis=1)

    def likelihood(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each offer's probability and each session's log-likelihood, for one vector of coefficients or several."""
        shares, log_sum = self.groups.normalise(coefficients @ self.x)
        return shares, coefficients @ self.chosen_x - self.n_choices * log_sum

    def gradient(self, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The weighted sum of the sessions' scores, for one vector of shares or several."""
        return weight @ self.chosen_x.T - (shares * self.groups.spread(weight * self.n_choices)) @ self.x.T

    def derivatives(self, shares: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each session's unweighted score, sum(y x) - n E[x], and the information, sum(w n Cov[x])."""
        weighted = self.x * shares
        mean = self.groups.sum(weighted)
        choices = weight * self.n_choices
        if len(self.x) > _WIDE:  # a product with its own transpose is half the work, which then repays a second pass
            root = np.multiply(self.x, np.sqrt(shares * self.groups.spread(choices)), out=weighted)
            squares = root @ root.T
        else:
            if (choices != 1).any():
                weighted *= self.groups.spread(choices)
            squares = weighted @ self.x.T
        return self.chosen_x - self.n_choices * mean, squares - (mean * choices) @ mean.T


def make_blocks(sets: ChoiceSets, design: LinearDesign) -> list[Block]:
    """The design's columns on all sessions, in blocks."""
    # One large allocation gets huge pages from the system, which are far cheaper to touch than many small ones.
    memory = np.empty(len(design.parameters) * sets.n_offers)

    def build(span: tuple[int, int]) -> list[Block]:
        return cut_blocks(sets, design.columns(sets.span(*span)), span, memory)

    return [block for blocks in in_threads(build, sets.groups.spans(_ROWS_PER_BUILD)) for block in blocks]


def cut_blocks(
    sets: ChoiceSets,
    columns: list[np.ndarray] | np.ndarray,
    span: tuple[int, int] | None = None,
    memory: np.ndarray | None = None,
) -> list[Block]:
    """Blocks from columns that cover the sessions in `span`, or else all. `memory` has room for all sessions."""
    first, last = span or (0, len(sets))
    width = len(columns)
    memory = np.empty(width * sets.n_offers) if memory is None else memory
    covered = Groups(sets.offsets[first : last + 1] - sets.offsets[first])
    blocks = []
    for start, stop in covered.spans(_ROWS_PER_BLOCK // (1 + width // _WIDE)):
        offsets = covered.offsets[start : stop + 1]
        groups = Groups(offsets - offsets[0])
        sessions = slice(first + start, first + stop)
        offers = slice(sets.offsets[sessions.start], sets.offsets[sessions.stop])
        x = memory[width * offers.start : width * offers.stop].reshape(width, groups.n_rows)
        for row, column in zip(x, columns, strict=True):
            np.subtract(column[offsets[0] : offsets[-1]], groups.spread(column[offsets[:-1]]), out=row, dtype=float)
        blocks.append(Block(x, groups, sets.choices[offers], sets.weight[sessions], sessions, offers))
    return blocks


class LogitLikelihood(Likelihood):
    """The multinomial logit's, with an observation for each session."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.hessian_is_costly = len(blocks[0].x) > _WIDE

    def point(self, parameters: np.ndarray) -> Point:
        def of_block(block: Block) -> Point:
            shares, values = block.likelihood(parameters)
            scores, information = block.derivatives(shares, block.weight)
            return Point(values @ block.weight, scores * block.weight, information)

        return Point.joined(in_threads(of_block, self.blocks))

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        def of_block(block: Block) -> tuple[float, np.ndarray]:
            shares, values = block.likelihood(parameters)
            return values @ block.weight, block.gradient(shares, block.weight)

        values, gradients = zip(*in_threads(of_block, self.blocks), strict=True)
        return float(sum(values)), reduce(np.add, gradients)
