"""What a search is worth when only some of its offers are shown.

A mask of shape (trials, offers) says what is shown, so that many shortlists of many sessions are valued at once.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from tripchoice.analysis.offers import some_offers
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.decisions.structure import TINY, Nests
from tripchoice.models.base import ChoiceModel
from tripchoice.models.parallel import ROWS_PER_CHUNK

_ROUNDING = 1e-12
_SWAPS_FOR_ONE_CLASS = 3_200
_SWAPS_BY_SCORING = 1_000


class Subsets(Protocol):
    groups: Groups
    swaps: int
    """How many swaps of a shown offer for a hidden one are affordable in a session, in one round."""

    def worth(self, shown: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(trials, sessions). Where the mask `wanted`, of that shape, is false, it may be anything."""
        ...

    def toggled(self, shown: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The worth, and for each offer the worth if it alone were hidden, or else shown."""
        ...


class Booking(NamedTuple):
    """The chance of any booking."""

    odds: np.ndarray
    """Of each session, with all its offers."""
    dissimilarity: float


class _Nodes(NamedTuple):
    """The children of one layer's nests, and their sums by nest."""

    pull: np.ndarray
    earned: np.ndarray
    total_pull: np.ndarray
    total_earned: np.ndarray


class Retention:
    """By arithmetic on the shares that the offers have when all are shown.

    A nest keeps the part t ** dissimilarity of its appeal, where t is the part of its demand whose offers are still
    there. So the last offer of a nest is worth far more than one of many near-duplicates.

    Args:
        groups: the sessions.
        nests: their graph.
        shares: for each layer, (classes, children): the chance of each within its nest.
        class_shares: (classes, sessions).
        values: what a booking of each offer earns. None counts bookings.
        booking: None where travellers must book. Without values, the appeal that is kept is then the worth.
    """

    def __init__(
        self,
        groups: Groups,
        nests: Nests,
        shares: list[np.ndarray],
        class_shares: np.ndarray,
        values: np.ndarray | None,
        booking: Booking | None,
    ) -> None:
        self.groups, self.nests, self.shares = groups, nests, shares
        self.class_shares, self.booking = class_shares, booking
        self.swaps = _SWAPS_FOR_ONE_CLASS // len(class_shares)
        self.has_values = values is not None
        self.values = nests.to_leaves(np.ones(groups.n_rows) if values is None else values)
        self.powers = [nests.dissimilarities(layer) for layer in nests.layers]

    def worth(self, shown: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        top = self._layers(shown)[-1]
        return self._worth(top.total_pull, top.total_earned, slice(None))

    def toggled(self, shown: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nests = self.nests
        *inner, top = self._layers(shown)
        # Each leaf's change is followed up the tree, with all other leaves as they are.
        child: np.ndarray | slice = slice(None)
        pull = self.shares[0] * ~nests.to_leaves(shown)[:, None]
        earned = pull * self.values
        for depth, nodes in enumerate(inner):
            nest = nests.layers[depth].children.index[child]
            before = nodes.pull[..., child], nodes.earned[..., child]
            total_pull, total_earned = _replaced(nodes, nest, before, (pull, earned))
            pull, earned = self._as_children(depth, nest, total_pull, total_earned)
            child = nest
        before = nests.to_offers(top.pull[..., child]), nests.to_offers(top.earned[..., child])
        after = nests.to_offers(pull), nests.to_offers(earned)
        total_pull, total_earned = _replaced(top, self.groups.index, before, after)
        worth = self._worth(top.total_pull, top.total_earned, slice(None))
        return worth, self._worth(total_pull, total_earned, self.groups.index)

    def _layers(self, shown: np.ndarray) -> list[_Nodes]:
        pull = self.shares[0] * self.nests.to_leaves(shown)[:, None]
        earned = pull * self.values
        layers: list[_Nodes] = []
        for depth, layer in enumerate(self.nests.layers):
            if depth:
                below = layers[-1]
                pull, earned = self._as_children(
                    depth - 1, slice(None), below.total_pull, below.total_earned
                )
            sums = layer.children.sum(pull), layer.children.sum(earned)
            layers.append(_Nodes(pull, earned, *sums))
        return layers

    def _as_children(
        self, depth: int, nest: np.ndarray | slice, pull: np.ndarray, earned: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From the sums within some nests, what those nests add to the ones above them."""
        parent = self.nests.layers[depth + 1].children.index[nest]
        power = self.powers[depth][nest] / self.powers[depth + 1][parent]
        own_pull = self.shares[depth + 1][:, nest] * pull**power
        if not self.has_values:
            return own_pull, own_pull
        return own_pull, own_pull * (earned / (pull + TINY))

    def _worth(
        self, kept: np.ndarray, earned: np.ndarray, session: np.ndarray | slice
    ) -> np.ndarray:
        class_shares = self.class_shares[:, session]
        if self.booking is None and not self.has_values:
            return (class_shares * kept).sum(axis=1)
        kept = kept + TINY
        worth = (class_shares * earned / kept).sum(axis=1)
        if self.booking is None:
            return worth
        lost = (class_shares * np.log(kept)).sum(axis=1)
        odds = self.booking.odds[session] * np.exp(self.booking.dissimilarity * lost)
        return worth * odds / (1 + odds)


def _replaced(
    nodes: _Nodes,
    nest: np.ndarray,
    before: tuple[np.ndarray, np.ndarray],
    after: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of each child's nest, with that child's part replaced."""
    total = nodes.total_pull.take(nest, axis=-1)
    others = total - before[0]
    # A low power would make much of what rounding leaves of an empty nest.
    has_others = others > _ROUNDING * total
    earned_by_others = nodes.total_earned.take(nest, axis=-1) - before[1]
    return others * has_others + after[0], earned_by_others * has_others + after[1]


class Scoring:
    """By having the model score each shortlist, for a family whose form is unknown.

    Args:
        model: a fitted one.
        sets: from its `sets_from`.
        values: what a booking of each offer earns.
    """

    swaps = _SWAPS_BY_SCORING

    def __init__(self, model: ChoiceModel, sets: ChoiceSets, values: np.ndarray) -> None:
        self.model, self.sets, self.values = model, sets, values
        self.groups = sets.groups

    def worth(self, shown: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        worth = np.zeros(wanted.shape)
        lists = np.flatnonzero(wanted)
        worth[wanted] = self._score(shown, lists, np.full(len(lists), -1))
        return worth

    def toggled(self, shown: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        toggled = np.zeros(shown.shape)
        trial, offer = self.groups.spread(wanted).nonzero()
        lists = trial * len(self.groups) + self.groups.index[offer]
        toggled[trial, offer] = self._score(shown, lists, offer)
        return self.worth(shown, wanted), toggled

    def _score(self, shown: np.ndarray, lists: np.ndarray, toggle: np.ndarray) -> np.ndarray:
        """The worth of each of some lists, numbered by trial and session, with an offer toggled or else -1."""
        worth = np.zeros(len(lists))
        for numbers, rows, groups in self._batches(shown, lists, toggle):
            probabilities = self.model.probabilities(some_offers(self.sets, rows, groups))
            worth[numbers] = groups.sum(probabilities * self.values[rows])
        return worth

    def _batches(
        self, shown: np.ndarray, lists: np.ndarray, toggle: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Groups]]:
        """The lists that are not empty, a few at a time: their numbers, their offers, and how those are grouped."""
        members = shown.nonzero()[1]
        every = Groups.from_sizes(self.groups.sum(shown.astype(np.int64)).ravel())
        is_toggled = toggle >= 0
        is_shown = shown[lists // len(self.groups), toggle]
        is_added = is_toggled & ~is_shown
        sizes = every.sizes[lists] + is_added - (is_toggled & is_shown)
        filled = np.flatnonzero(sizes)
        for start, stop in Groups.from_sizes(sizes[filled]).spans(ROWS_PER_CHUNK // 4):
            numbers = filled[start:stop]
            places, groups = every.rows_of(lists[numbers])
            rows, own = members[places], toggle[numbers]
            stays = rows != groups.spread(own)
            ends = groups.offsets[1:][is_added[numbers]]
            rows = np.insert(rows, ends, own[is_added[numbers]])
            yield numbers, rows[np.insert(stays, ends, True)], Groups.from_sizes(sizes[numbers])
