"""A graph of nests, and the probabilities that it gives.

An offer that is in several nests has a leaf in each. So every graph unfolds into a tree for each session, and an
offer's probability is the sum of its leaves'. A leaf's value is its utility plus the log of its allocation. A nest's
is L log sum exp(value / L) over its children, where L is its dissimilarity.
"""

from typing import NamedTuple

import numpy as np

from tripchoice.choice.within import Groups

FLAT = -1
"""The slot of a nest whose dissimilarity is 1, as the session's own is."""


class Level(NamedTuple):
    """One level of nests."""

    label: np.ndarray
    """For each leaf. Those that share a label, and a nest of the level above, share a nest."""
    slot: np.ndarray | int
    """For each leaf or for all: where its nest's dissimilarity is among the graph's parameters."""


class Graph(NamedTuple):
    """The nests of some sessions. Its parameters are dissimilarities and shares."""

    levels: list[Level]
    """Outermost first."""
    offer: np.ndarray | None = None
    """Of each leaf, in rising order. None: each offer is one leaf."""
    allocation: np.ndarray | None = None
    """(parameters, leaves): a leaf's allocation has the factor s where this is 1, and 1 - s where it is -1."""


class Allocation(NamedTuple):
    """A graph's `allocation`, ready to compute with."""

    slots: np.ndarray
    """Of the parameters that are shares."""
    takes_share: np.ndarray
    """(shares, leaves)."""
    takes_rest: np.ndarray

    @classmethod
    def of(cls, signs: np.ndarray) -> "Allocation":
        """From (parameters, leaves), as a graph has it."""
        slots = np.flatnonzero(signs.any(axis=1))
        return cls(slots, (signs[slots] > 0) * 1.0, (signs[slots] < 0) * 1.0)

    def logs(self, parameters: np.ndarray) -> np.ndarray:
        """The log of each leaf's allocation."""
        shares = parameters[self.slots]
        return np.dot(np.log(shares), self.takes_share) + np.dot(np.log1p(-shares), self.takes_rest)

    def slopes(self, parameters: np.ndarray) -> np.ndarray:
        """(shares, leaves): the derivatives of `logs`."""
        shares = parameters[self.slots, None]
        return self.takes_share * (1 / shares) - self.takes_rest * (1 / (1 - shares))


class Layer(NamedTuple):
    """The nests of one level, or the sessions, as groups of their children."""

    children: Groups
    slot: np.ndarray | int

    def for_children(self, per_nest: np.ndarray | int) -> np.ndarray | int:
        """A value of each nest, or one for all, as that of each child."""
        return self.children.spread(per_nest) if isinstance(per_nest, np.ndarray) else per_nest


class Choice(NamedTuple):
    """The choice among the children of a layer's nests."""

    dissimilarity: np.ndarray
    """Of each nest, or of all."""
    shares: np.ndarray
    log_shares: np.ndarray
    value: np.ndarray
    """Of each nest."""


class Tree:
    """A graph's leaves, in an order in which every nest's children are adjacent."""

    def __init__(self, sessions: Groups, graph: Graph) -> None:
        self.graph, self.n_offers = graph, sessions.sizes
        self.sessions = (
            sessions
            if graph.offer is None
            else Groups(np.searchsorted(graph.offer, sessions.offsets))
        )
        self.order = np.arange(self.sessions.n_rows)
        self.spans = [self.sessions]
        """The leaves of each session, then those of each nest at each level, innermost first."""
        for level in graph.levels:
            within, nests = self.spans[0].split_by(level.label[self.order])
            self.order = self.order[within]
            self.spans.insert(0, nests)
        self.offer = self.order if graph.offer is None else graph.offer[self.order]
        self.allocation = None
        if graph.allocation is not None:
            self.allocation = Allocation.of(graph.allocation.take(self.order, axis=1))
        self.layers: list[Layer] = []
        """Innermost first. The sessions are not among them."""
        for depth, (_, slot) in enumerate(reversed(graph.levels)):
            slot = (
                slot[self.order[self.spans[depth].starts]] if isinstance(slot, np.ndarray) else slot
            )
            self.layers.append(Layer(self.children(depth), slot))

    def children(self, depth: int) -> Groups:
        """The children of the nests that lie this many levels above the innermost."""
        nests = self.spans[depth]
        return (
            Groups(np.searchsorted(self.spans[depth - 1].offsets, nests.offsets))
            if depth
            else nests
        )

    def choices(
        self, utilities: np.ndarray, parameters: np.ndarray, layers: list[Layer]
    ) -> list[Choice]:
        """The choice in each of the layers, from the utilities of the leaves."""
        value = utilities
        if self.allocation is not None:
            value = utilities + self.allocation.logs(parameters)
        dissimilarities = np.append(parameters, 1)
        choices = []
        for layer in layers:
            dissimilarity = dissimilarities[layer.slot]
            scaled = value / layer.for_children(dissimilarity)
            shares, log_sum = layer.children.normalise(scaled)
            value = dissimilarity * log_sum
            choices.append(
                Choice(dissimilarity, shares, scaled - layer.children.spread(log_sum), value)
            )
        return choices

    def utilities(self, utilities: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """From the offers' own utilities, those whose softmax within the session is the graph's probability."""
        choices = self.choices(utilities[self.offer], parameters, self.layers)
        value = choices[-1].value
        for layer, choice in zip(reversed(self.layers), reversed(choices), strict=True):
            value = layer.children.spread(value) + choice.log_shares
        of_leaves = np.empty_like(value)
        of_leaves[self.order] = value
        return (
            of_leaves
            if self.graph.offer is None
            else Groups.from_runs(self.graph.offer).normalise(of_leaves)[1]
        )

    def informative_slots(self) -> set[int]:
        """The dissimilarities that the data can show: of a nest with several children, and with rivals outside it."""
        slots: set[int] = set()
        for layer, nests in zip(self.layers, self.spans, strict=False):
            rivals = self.n_offers if self.allocation is None else self.sessions.sizes
            has_rivals = nests.sizes < rivals[self.sessions.index[nests.starts]]
            informative = has_rivals & (layer.children.sizes > 1)
            slots.update(np.unique(np.broadcast_to(layer.slot, len(nests))[informative]).tolist())
        return slots


def successive_shares(nests: int) -> np.ndarray:
    """An `allocation` in which each nest takes a share of what the earlier ones leave, and the last takes the rest."""
    return np.eye(nests - 1, nests, dtype=np.int8) - np.triu(
        np.ones((nests - 1, nests), dtype=np.int8), 1
    )
