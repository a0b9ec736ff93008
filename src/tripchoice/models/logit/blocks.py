"""The logit likelihood on blocks of sessions small enough to stay in the processor's cache."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.newton import Point
from tripchoice.models.parallel import in_threads

_ROWS_PER_BLOCK = 16_000
WIDE = 48  # parameters
_ROWS_PER_BUILD = 48_000


@dataclass
class Block:
    x: np.ndarray
    """(parameters, offers), less each session's first offer: only differences matter, and these lose no digits."""
    groups: Groups
    chosen: np.ndarray
    sessions: slice

    def __post_init__(self) -> None:
        picked = np.flatnonzero(self.chosen)
        self.total = self.groups.sum(self.chosen)
        self.chosen_x = np.add.reduceat(
            self.x[:, picked] * self.chosen[picked], np.searchsorted(picked, self.groups.starts), axis=1
        )

    def likelihood(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each offer's probability and each session's log-likelihood, for one vector of coefficients or several."""
        shares, log_sum = self.groups.normalise(coefficients @ self.x)
        return shares, coefficients @ self.chosen_x - self.total * log_sum

    def gradient(self, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The weighted sum of the sessions' scores, for one vector of shares or several."""
        return weight @ self.chosen_x.T - (shares * self.groups.spread(weight * self.total)) @ self.x.T

    def derivatives(self, shares: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each session's unweighted score, sum(y x) - n E[x], and the information, sum(w n Cov[x])."""
        weighted = self.x * shares
        mean = self.groups.sum(weighted)
        mass = weight * self.total
        if len(self.x) > WIDE:  # a product with its own transpose is half the work, which then repays a second pass
            root = np.multiply(self.x, np.sqrt(shares * self.groups.spread(mass)), out=weighted)
            squares = root @ root.T
        else:
            if (mass != 1).any():
                weighted *= self.groups.spread(mass)
            squares = weighted @ self.x.T
        return self.chosen_x - self.total * mean, squares - (mean * mass) @ mean.T


def make_blocks(sets: ChoiceSets, design: LinearDesign) -> list[Block]:
    # One large allocation gets huge pages from the system, which are far cheaper to touch than many small ones.
    width = len(design.parameters)
    memory = np.empty(width * sets.n_offers)

    def build(span: tuple[int, int]) -> list[Block]:
        part = sets.span(*span)
        return cut_blocks(part, design.columns(part), span[0], memory[width * sets.offsets[span[0]] :])

    return [block for blocks in in_threads(build, sets.groups.spans(_ROWS_PER_BUILD)) for block in blocks]


def cut_blocks(
    sets: ChoiceSets, columns: list[np.ndarray] | np.ndarray, first_session: int = 0, memory: np.ndarray | None = None
) -> list[Block]:
    blocks, width = [], len(columns)
    memory = np.empty(width * sets.n_offers) if memory is None else memory
    for start, stop in sets.groups.spans(_ROWS_PER_BLOCK // (1 + width // WIDE)):
        offsets = sets.offsets[start : stop + 1]
        rows, groups = slice(offsets[0], offsets[-1]), Groups(offsets - offsets[0])
        x = memory[width * rows.start : width * rows.stop].reshape(width, groups.n_rows)
        for row, column in zip(x, columns, strict=True):
            np.subtract(column[rows], groups.spread(column[offsets[:-1]]), out=row, dtype=np.float64)
        blocks.append(Block(x, groups, sets.choices[rows], slice(first_session + start, first_session + stop)))
    return blocks


def logit_point(blocks: list[Block], weight: np.ndarray, coefficients: np.ndarray) -> Point:
    def one(block: Block) -> Point:
        shares, log_likelihood = block.likelihood(coefficients)
        scores, information = block.derivatives(shares, weight[block.sessions])
        return Point(log_likelihood @ weight[block.sessions], scores * weight[block.sessions], information)

    return add_points(in_threads(one, blocks))


def logit_glance(blocks: list[Block], weight: np.ndarray, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
    def one(block: Block) -> tuple[float, np.ndarray]:
        shares, log_likelihood = block.likelihood(coefficients)
        return log_likelihood @ weight[block.sessions], block.gradient(shares, weight[block.sessions])

    values, gradients = zip(*in_threads(one, blocks), strict=True)
    return float(sum(values)), reduce(np.add, gradients)


def add_points(points: list[Point]) -> Point:
    values, scores, informations = zip(*points, strict=True)
    return Point(float(sum(values)), np.concatenate(scores, axis=1), reduce(np.add, informations))
