"""Clicks as choices of their own. The booked offer is left out of them, so that no booking counts twice."""

from dataclasses import dataclass, replace

import numpy as np

from tripchoice.choice.possible import only_offers
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import split, thin
from tripchoice.errors import InputError

_MOST_OFFERS = 300_000


@dataclass(frozen=True, eq=False)
class Clicks:
    """What a fit may learn from besides the bookings."""

    sets: ChoiceSets
    """From `click_sets`."""
    booked_ids: np.ndarray
    """Of the training sessions that have a booking."""
    worth: float = 1.0
    scale: float = 1.0
    """This and `worth` are as in a `ClickGuide`."""


def click_sets(sets: ChoiceSets) -> ChoiceSets | None:
    """The offers that were not booked, with their clicks as the choices. None if no session has any to compare.

    Raises:
        InputError: the layout names a column of clicks that the table lacked, and does not list it as optional.
    """
    name = sets.layout.clicks
    if sets.clicks is None:
        if name and name not in sets.layout.optional:
            raise InputError(
                f"The table has no column '{name}'. Correct `clicks`, or leave it out."
            )
        return None
    groups, is_unbooked = sets.groups, sets.choices == 0
    is_clicked = sets.clicks & is_unbooked
    has_contrast = groups.max(is_clicked) & groups.max(is_unbooked & ~is_clicked)
    telling = np.flatnonzero(has_contrast & (sets.weight > 0))
    if not len(telling):
        return None
    sessions = sets.take(telling)
    sample = thin(sessions, max(1, _MOST_OFFERS * len(sessions) // sessions.n_offers))
    rest = only_offers(sample, sample.choices == 0)
    assert rest.clicks is not None
    weight = rest.weight / np.average(rest.sampling_weight, weights=rest.copies)
    return replace(rest, chosen=rest.clicks.astype(np.float64), weight=weight, held={})


def _click_only(sets: ChoiceSets) -> np.ndarray:
    if sets.clicks is None or not sets.choice_weight.any():
        return np.zeros(len(sets), bool)
    return sets.groups.max(sets.clicks) & (sets.search_weight == 0) & (sets.weight > 0)


def without_click_only(sets: ChoiceSets) -> ChoiceSets:
    """Without the sessions that have clicks and no outcome. They are learnt from as clicks, and so not left out."""
    click_only = _click_only(sets)
    return sets.take(~click_only) if click_only.any() else sets


def split_with_clicks(
    sets: ChoiceSets, share: float = 0.2, fold: int = 0
) -> tuple[ChoiceSets, ChoiceSets]:
    """As `split`, of the `observed` sessions. Those with clicks alone stay if they fall on the training side."""
    observed, click_only = without_click_only(sets).observed(), _click_only(sets)
    if not click_only.any():
        return split(observed, share, fold)
    train, held = split(sets.take(click_only | (sets.search_weight > 0)), share, fold)
    return train, without_click_only(held)


def with_clicks(sets: ChoiceSets) -> ChoiceSets:
    """Training sessions, followed by clicks at their worth. For a family that calibrates itself on bookings after.

    The clicks of booked sessions that are held out of `sets` stay out too.
    """
    clicks: Clicks | None = sets.clicked
    if clicks is None:
        return sets
    held_out = np.setdiff1d(clicks.booked_ids, sets.ids)
    more = clicks.sets.take(~np.isin(clicks.sets.ids, held_out))
    if not len(more):
        return sets
    worth = clicks.worth / max(clicks.scale, 1)
    return sets.followed_by(replace(more, weight=more.weight * worth))


def parted_again(sets: ChoiceSets, pooled: ChoiceSets) -> ChoiceSets:
    """All the training sessions and their clicks, with the columns that were added to what `with_clicks` gave."""
    if sets.clicked is None:
        return pooled
    own, more = pooled.span(0, len(sets)), pooled.span(len(sets), len(pooled))
    clicked = replace(sets.clicked.sets, features=more.features, context=more.context)
    clicks = replace(sets.clicked, sets=clicked)
    return replace(sets, features=own.features, context=own.context, clicked=clicks)
