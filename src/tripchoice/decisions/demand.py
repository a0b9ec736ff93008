"""How profit responds to each single fare.

There are three kinds of model. Where an offer's utility depends on its own fare alone, as in most logits, the
derivatives are exact and quick. Where the response is otherwise smooth, each fare is nudged and the model scores it.
Where it moves in steps, as trees and ranks do, a slope at one point says nothing and the best fares would sit on the
edges of steps that no traveller knows of. A smooth stand-in then takes its place.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from tripchoice.analysis.offers import draw_sessions, repriced
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.decisions.fares import Fares
from tripchoice.decisions.stand_in import WIDE_STEP, Curve, smooth_curve
from tripchoice.decisions.structure import (
    TINY,
    Chosen,
    Nests,
    class_shares,
    class_utilities,
    count_classes,
)
from tripchoice.models.base import ChoiceModel
from tripchoice.models.catalogue import is_ours
from tripchoice.models.conversion.conversion import expit
from tripchoice.models.parallel import ROWS_PER_CHUNK

_NUDGE = 1e-5  # of a fare
_NUDGE_FOR_SCORING = 1e-4
_SMALL_STEP = 0.02
_OFFERS_TO_TEST = 3_000
_SAME = 1e-9
_NEARLY_SAME = 0.02
_CELLS_FOR_DRAWS = 4_000_000
_FEWEST_DRAWS = 32


class Response(NamedTuple):
    """For each offer. Derivatives are in the multiple of its fare."""

    probabilities: np.ndarray
    gradient: np.ndarray
    """Of its owner's profit."""
    sensitivity: np.ndarray
    """How fast it loses bookings, before any of them come back from the rest of its nest."""


class Demand(Protocol):
    def probabilities(self, multiples: np.ndarray) -> np.ndarray: ...

    def respond(self, multiples: np.ndarray, margins: np.ndarray) -> Response: ...


class DemandKind(NamedTuple):
    """How to get a model's demand."""

    of: Callable[[Fares], Demand]
    is_exact: bool
    classes: int
    """How many utilities it holds for each offer."""
    has_one_peak: bool
    """Whether today's fares are start enough."""


def demand_kind(model: ChoiceModel, fares: Fares) -> DemandKind:
    """The quickest kind that is right for a model, as tests on a few sessions show."""
    sets = fares.sets
    offers = _OFFERS_TO_TEST / np.sqrt(count_classes(model, sets))
    sessions = max(1, int(offers / sets.groups.sizes.mean()))
    drawn = draw_sessions(sets, sessions, among=sets.groups.max(fares.moves))
    sample, _ = fares.take(np.flatnonzero(drawn))
    # A power of 2 of them is well spread.
    draws = max(_FEWEST_DRAWS, 2 ** int(np.log2(1 + _CELLS_FOR_DRAWS / sets.n_offers)))
    classes = count_classes(model, sets, draws)
    has_users_form = bool(model.formula) or not is_ours(type(model))
    is_exact = _is_separable(model, sample)
    if has_users_form and not is_exact and _is_smooth(model, sample):
        return DemandKind(partial(ScoredDemand, model), True, 1, False)

    def demand_of(part: Fares) -> Demand:
        if is_exact:
            curve = _own_curve(part, lambda sets: class_utilities(model, sets, draws))
        else:
            curve = smooth_curve(model, part, draws)
        return LogitDemand(model, part, curve, classes)

    return DemandKind(
        demand_of, is_exact, classes, classes == 1 and not (is_exact and has_users_form)
    )


def _alternating(fares: Fares) -> np.ndarray:
    """1 and -1 in turn, in the order of each session's fares."""
    return 1 - 2 * (fares.sets.groups.places(fares.today) % 2)


def _is_separable(model: ChoiceModel, sample: Fares) -> bool:
    """Whether the model's probabilities follow from utilities that each depend on one fare."""
    signs = _alternating(sample)
    up = class_utilities(model, sample.at(1 + WIDE_STEP))
    down = class_utilities(model, sample.at(1 - WIDE_STEP))
    utilities = np.where(signs > 0, up, down)
    multiples = 1 + WIDE_STEP * signs
    demand = LogitDemand(model, sample, lambda _: (utilities, utilities), len(utilities))
    own = model.probabilities(sample.at(multiples))
    is_reproduced = np.allclose(demand.probabilities(multiples), own, rtol=0, atol=_SAME)
    return is_reproduced and _has_no_steps(lambda step: class_utilities(model, sample.at(1 + step)))


def _is_smooth(model: ChoiceModel, sample: Fares) -> bool:
    signs = _alternating(sample)
    return _has_no_steps(lambda step: model.probabilities(sample.at(1 + step * signs)))


def _has_no_steps(read: Callable[[float], np.ndarray]) -> bool:
    """Whether the slope at a point is about that over a small step."""
    at_point = (read(_NUDGE_FOR_SCORING) - read(-_NUDGE_FOR_SCORING)) / _NUDGE_FOR_SCORING
    over_step = (read(_SMALL_STEP) - read(-_SMALL_STEP)) / _SMALL_STEP
    return bool(np.abs(at_point - over_step).sum() < _NEARLY_SAME * np.abs(over_step).sum())


def _own_curve(fares: Fares, read: Callable[[ChoiceSets], np.ndarray]) -> Curve:
    """Of utilities that each depend on one fare, so that all can be nudged at once."""

    def curve(multiples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        up = read(fares.at(multiples * (1 + _NUDGE)))
        down = read(fares.at(multiples * (1 - _NUDGE)))
        return (up + down) / 2, (up - down) / (2 * _NUDGE * multiples)

    return curve


class LogitDemand:
    """Of classes who choose under nests, and who may book nothing."""

    def __init__(self, model: ChoiceModel, fares: Fares, curve: Curve, classes: int) -> None:
        sets = fares.sets
        self.fares, self.curve, self.groups = fares, curve, sets.groups
        self.nests = Nests.of_model(model, sets)
        self.class_shares = class_shares(model, sets, classes)
        self.conversion = model.conversion_
        self.appeal = appeal = None if self.conversion is None else self.conversion.appeal
        if self.conversion is not None:
            self.outside = model.outside_utilities(sets)
        if appeal is not None:
            self.appeal_nests = Nests.of_keys(
                self.groups, appeal.nests(sets), appeal.dissimilarity_
            )
            self.appeal_curve = _own_curve(fares, lambda sets: appeal.utilities(sets)[None])
        owners = self.nests.to_leaves(fares.owners)
        self._by_owner = [_ByOwner(leaves, owners) for leaves in self.nests.tree.spans]

    def probabilities(self, multiples: np.ndarray) -> np.ndarray:
        utilities, slopes = self.curve(multiples)
        chosen = self.nests.choose(utilities)
        shares = self.groups.spread(self.class_shares) * self.nests.to_offers(chosen.leaves)
        return self._booking(multiples, chosen, shares * slopes)[0] * shares.sum(axis=0)

    def respond(self, multiples: np.ndarray, margins: np.ndarray) -> Response:
        nests = self.nests
        utilities, slopes = self.curve(multiples)
        chosen = nests.choose(utilities)
        mix = self.groups.spread(self.class_shares)
        shares = mix * nests.to_offers(chosen.leaves)
        booked, log_booked_slopes = self._booking(multiples, chosen, shares * slopes)

        # A leaf that gains utility draws from each nest above it, and so from what its owner earns there.
        below = nests.to_leaves(margins)
        earned = chosen.leaves * below
        drawn = np.zeros_like(earned)
        for layer, leaves, by_owner in zip(
            nests.layers, nests.tree.spans, self._by_owner, strict=True
        ):
            of_owner = by_owner.sums(earned)
            above = of_owner / leaves.spread(leaves.sum(chosen.leaves) + TINY)
            drawn += (below - above) / leaves.spread(nests.dissimilarities(layer))
            below = above
        by_utility = nests.to_offers(chosen.leaves * drawn)
        of_owner = nests.to_offers(of_owner) / nests.leaf_counts

        probabilities = booked * shares.sum(axis=0)
        gradient = (mix * (by_utility * slopes + of_owner * log_booked_slopes)).sum(axis=0)
        gradient = probabilities * self.fares.today + booked * gradient
        innermost = nests.tree.spans[0].spread(nests.dissimilarities(nests.layers[0]))
        by_class = slopes * nests.to_offers(chosen.leaves / innermost)
        sensitivity = -booked * (mix * by_class).sum(axis=0)
        return Response(probabilities, gradient, sensitivity)

    def _booking(
        self, multiples: np.ndarray, chosen: Chosen, own_slopes: np.ndarray
    ) -> tuple[np.ndarray | float, np.ndarray | float]:
        """For each offer, its session's chance of a booking, and the slope of the log of that in its fare."""
        if self.conversion is None:
            return 1.0, 0.0
        if self.appeal is None:
            inclusive = (self.class_shares * chosen.log_sums).sum(axis=0)
            slopes = own_slopes.sum(axis=0)
        else:
            utilities, slopes = self.appeal_curve(multiples)
            chosen = self.appeal_nests.choose(utilities)
            inclusive = chosen.log_sums[0]
            slopes = (self.appeal_nests.to_offers(chosen.leaves) * slopes)[0]
        dissimilarity = self.conversion.dissimilarity
        booked = self.groups.spread(expit(dissimilarity * inclusive - self.outside))
        return booked, dissimilarity * (1 - booked) * slopes


class _ByOwner:
    """Sums over the leaves that share a nest and an owner."""

    def __init__(self, nests: Groups, owners: np.ndarray) -> None:
        self.order, self.cells = nests.split_by(owners)
        self.cell = self.cells.index[np.argsort(self.order)]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """On each leaf, that of its own nest and owner."""
        return self.cells.sum(values.take(self.order, axis=-1)).take(self.cell, axis=-1)


class ScoredDemand:
    """Of any smooth model: it scores a copy of the session for each fare that is nudged."""

    def __init__(self, model: ChoiceModel, fares: Fares) -> None:
        self.model, self.fares = model, fares

    def probabilities(self, multiples: np.ndarray) -> np.ndarray:
        return self.model.probabilities(self.fares.at(multiples))

    def respond(self, multiples: np.ndarray, margins: np.ndarray) -> Response:
        fares, groups = self.fares, self.fares.sets.groups
        probabilities = self.probabilities(multiples)
        gradient, sensitivity = probabilities * fares.today, np.zeros(len(multiples))
        moving = np.flatnonzero(fares.moves)
        sizes = groups.sizes[groups.index[moving]]
        for start, stop in Groups.from_sizes(sizes).spans(ROWS_PER_CHUNK):
            offers = moving[start:stop]
            copies = fares.sets.take(groups.index[offers])
            rows = groups.rows_of(groups.index[offers])[0]
            nudged = copies.groups.spread(offers)
            is_nudged = rows == nudged
            up, down = (
                self._log_probabilities(copies, multiples[rows] * (1 + step * is_nudged))
                for step in (_NUDGE_FOR_SCORING, -_NUDGE_FOR_SCORING)
            )
            slopes = (
                probabilities[rows] * (up - down) / (2 * _NUDGE_FOR_SCORING * multiples[nudged])
            )
            is_owners = fares.owners[rows] == fares.owners[nudged]
            gradient[offers] += copies.groups.sum(slopes * margins[rows] * is_owners)
            sensitivity[offers] = -slopes[is_nudged] / (1 - probabilities[offers]).clip(_SMALL_STEP)
        return Response(probabilities, gradient, sensitivity)

    def _log_probabilities(self, sets: ChoiceSets, multiples: np.ndarray) -> np.ndarray:
        return np.log(self.model.probabilities(repriced(sets, multiples)) + TINY)
