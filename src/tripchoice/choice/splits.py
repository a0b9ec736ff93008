"""Splits that keep sessions, and the people of a panel, whole."""

import numpy as np
import pandas as pd

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def fold_numbers(sets: ChoiceSets, folds: int) -> np.ndarray:
    """Each session's fold: its place in the order of ids, modulo `folds`. For ids 0, 1, 2... that is id % folds."""
    return sets.people % folds


def held_out(sets: ChoiceSets, share: float, fold: int = 0) -> np.ndarray:
    """A mask of about `share` of the sessions: the latest where there are times, and else one fold of 1 / share.

    For `history`, the order of sessions stands in for missing times, since later choices must not be learnt from.
    In a panel the latest are those of the people who came last, so that nobody is on both sides.
    """
    moments = sets.time if sets.time is not None and not np.isnat(sets.time).any() else None
    if moments is None and sets.past is not None:
        moments = sets.past.record.order[sets.past.at]
    if moments is not None:
        arrival = (
            moments
            if sets.panel is None
            else pd.Series(moments).groupby(sets.people).transform("min")
        )
        cut = np.sort(arrival)[min(int(len(sets) * (1 - share)), len(sets) - 1)]
        late = np.asarray(arrival >= cut)
        if late.mean() <= (1 + share) / 2:  # not so where nearly all sessions bear one date
            return late
    folds = max(2, round(1 / share))
    return fold_numbers(sets, folds) == fold % folds


def split(sets: ChoiceSets, share: float = 0.2, fold: int = 0) -> tuple[ChoiceSets, ChoiceSets]:
    """Sessions to learn from, and held-out ones."""
    held = held_out(sets, share, fold)
    if held.all() or not held.any():
        raise InputError(
            f"{len(sets)} sessions, from {sets.people.max() + 1} people, are too few to hold some out."
        )
    return sets.take(~held), sets.take(held)


def cross_splits(sets: ChoiceSets, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of the sessions to learn from and to hold out, for each fold that has sessions."""
    numbers = fold_numbers(sets, folds)
    if not numbers.any():
        raise InputError(
            "Cross-validation needs the sessions of at least two people. Add more sessions."
        )
    return [(numbers != fold, numbers == fold) for fold in np.unique(numbers)]


def sample_draws(sets: ChoiceSets) -> np.ndarray:
    """A number from 0 to 1 for each session. Those below any share are whole people, spread evenly over the ids."""
    return sets.people * _GOLDEN_RATIO % 1


def thin(sets: ChoiceSets, sessions: int) -> ChoiceSets:
    """About `sessions` sessions, spread evenly over the order of ids."""
    step = round(len(sets) / sessions)
    return sets if step <= 1 else sets.take(fold_numbers(sets, step) == 0)
