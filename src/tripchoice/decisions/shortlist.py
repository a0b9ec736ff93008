"""Which offers of each session to show. `best_assortment` and the server both come here."""

import numpy as np

from tripchoice.choice.columns import raw
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.decisions.structure import Nests, class_shares, class_utilities
from tripchoice.decisions.subset_search import SubsetSearch, first_places
from tripchoice.decisions.subsets import Booking, Retention, Scoring
from tripchoice.errors import UnanswerableError
from tripchoice.models.base import ChoiceModel
from tripchoice.models.catalogue import is_ours
from tripchoice.models.conversion.appeal import flight_keys
from tripchoice.models.logit.nest_base import GraphLogit

USUAL_DISSIMILARITY = 0.7
"""Assumed of near-duplicates where the model has learnt nothing of them. Real nests have about this."""
MOST_DRAWS = 4
"""Of a mixed logit. They only say where the travellers of a hidden offer go."""
NEEDS_NO_PURCHASE = (
    "This model's travellers must book something, so it would show nothing but the most valuable offer. Train on "
    "unbooked searches too, state a conversion rate, or say which row of every session is the outside option."
)
_NEARLY_ONE = 1 - 1e-12


def ready_for_shortlist(model: ChoiceModel, sets: ChoiceSets) -> ChoiceSets:
    """As `model.sets_from`, but without the cost of the outside utilities unless shortlists will be scored."""
    if is_ours(type(model)):
        return model._prepared(model.checked_sets(sets)).undisplayed()
    return model.sets_from(sets).undisplayed()


def outside_rows(model: ChoiceModel, sets: ChoiceSets) -> np.ndarray:
    """A mask of the rows for booking nothing, in a table that has them: those with a price of 0, in every session."""
    price = role_column(sets, "price")
    if price is not None and model.conversion_ is None:
        is_free = raw(sets.features[price]) == 0
        if sets.groups.max(is_free).all():
            return is_free
    return np.zeros(sets.n_offers, dtype=bool)


def assumes_sharing(model: ChoiceModel, sets: ChoiceSets) -> bool:
    """Whether the layout shows near-duplicates, while the model takes each for a new reason to book."""
    has_appeal = model.conversion_ is not None and model.conversion_.appeal is not None
    has_learnt = has_appeal or isinstance(model, GraphLogit) or not is_ours(type(model))
    return not has_learnt and bool(sets.layout.carrier and sets.layout.departure)


def takes_dissimilarity(model: ChoiceModel, sets: ChoiceSets, outside: np.ndarray) -> bool:
    """Whether near-duplicates are told by their carrier and departure."""
    has_own_form = isinstance(model, GraphLogit) or _is_scored(model, outside)
    return not has_own_form and flight_keys(sets) is not None


def _is_scored(model: ChoiceModel, outside: np.ndarray) -> bool:
    """Whether only scoring can tell who books: the family is a user's, and its own utilities decide that."""
    if is_ours(type(model)):
        return False
    return bool(outside.any()) if model.conversion_ is None else model.conversion_.appeal is None


def shortlist(
    model: ChoiceModel,
    sets: ChoiceSets,
    probabilities: np.ndarray,
    size: int,
    values: np.ndarray | None,
    outside: np.ndarray,
    dissimilarity: float | None = None,
) -> np.ndarray:
    """A mask of the offers to show.

    Args:
        model: a fitted one.
        sets: possible offers, from `ready_for_shortlist`.
        probabilities: the model's, when all are shown.
        size: the most offers to show in a session.
        values: what a booking of each offer earns. None counts bookings.
        outside: a mask of the rows that stay whatever is shown, take no place and earn nothing.
        dissimilarity: of near-duplicates, in place of the model's or the usual one.

    Raises:
        UnanswerableError: there are values, but no way for a traveller to book nothing.
    """
    free = ~outside
    if values is not None and model.conversion_ is None and not sets.groups.max(outside).all():
        raise UnanswerableError(NEEDS_NO_PURCHASE)
    earnings = free * (1.0 if values is None else values)
    if _is_scored(model, outside):
        search = SubsetSearch(Scoring(model, sets, earnings), size, free)
        return search.most_valuable(earnings, probabilities, in_haste=False)
    counted = None if values is None and free.all() else earnings
    retention = _retention(model, sets, probabilities, counted, dissimilarity)
    search = SubsetSearch(retention, size, free)
    demand = _added_demand(retention, probabilities, probabilities * earnings)
    if values is not None:
        return search.most_valuable(earnings, demand, in_haste=True)
    shown = search.best_from(first_places(sets.groups, demand, free, size))
    # One more offer never loses a booking, so the list is full even where it adds next to nothing.
    return first_places(sets.groups, shown + probabilities / 2, free, size)


def _retention(
    model: ChoiceModel,
    sets: ChoiceSets,
    probabilities: np.ndarray,
    values: np.ndarray | None,
    dissimilarity: float | None,
) -> Retention:
    groups = sets.groups
    utilities = class_utilities(model, sets, MOST_DRAWS, probabilities)
    if isinstance(model, GraphLogit):
        nests = as_chosen = Nests.of_model(model, sets)
    else:
        # The model's own shares stand. The nests only say what is lost when an offer goes.
        nests = Nests.of_keys(groups, flight_keys(sets), dissimilarity or _sharing(model, sets))
        as_chosen = nests.with_parameters(np.ones(1))
    shares = [choice.shares for choice in as_chosen.choose(utilities).layers]
    booking = None
    if model.conversion_ is not None:
        chances = groups.sum(probabilities).clip(max=_NEARLY_ONE)
        booking = Booking(chances / (1 - chances), model.conversion_.dissimilarity)
    mix = class_shares(model, sets, len(utilities))
    return Retention(groups, nests, shares, mix, values, booking)


def _sharing(model: ChoiceModel, sets: ChoiceSets) -> float:
    """The dissimilarity of near-duplicates, for a model without nests of its own."""
    if model.conversion_ is not None and model.conversion_.appeal is not None:
        return model.conversion_.appeal.dissimilarity_
    return USUAL_DISSIMILARITY if assumes_sharing(model, sets) else 1.0


def _added_demand(retention: Retention, probabilities: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """What each offer adds to its nest's demand, after those with more merit."""
    nests = retention.nests
    if not nests.tree.layers:
        return probabilities
    innermost = nests.layers[0].children
    order = innermost.argsort(-nests.to_leaves(merit))
    chances = nests.to_leaves(probabilities)[order]
    whole = innermost.spread(innermost.sum(chances))
    part = np.divide(chances, whole, out=np.zeros(len(whole)), where=whole > 0)
    earlier = part.cumsum() - part
    earlier = (earlier - innermost.spread(earlier[innermost.starts])).clip(0)
    power = innermost.spread(retention.powers[0])
    added = np.empty(len(order))
    added[order] = whole * ((earlier + part) ** power - earlier**power)
    return nests.to_offers(added)
