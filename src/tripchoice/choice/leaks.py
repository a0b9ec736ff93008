"""Leaks: columns that were filled in after the choice, such as the amount paid, and so give it away.

Such a column marks the chosen offer: it is filled only there, or blank only there, or has one value everywhere else,
or is always highest or lowest there.
"""

from collections.abc import Collection

import numpy as np

from tripchoice.choice.columns import Column, raw
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError

_SCREENED_SESSIONS = 300
_LEAST_MARKED_SHARE = 0.05  # of the choices; a rarer mark may just be a small and popular level
_MOST_RIVALS_MARKED = 0.25  # for each chosen offer that is marked: clicks come to about 0.1
_MOST_SCREENED_RIVALS_MARKED = 0.75  # nearly every value of a continuous column is unusual
_LOG_CHANCE = np.log(1e-9)


def refuse_leaks(sets: ChoiceSets, unused: Collection[str] = ()) -> None:
    """Refuse sessions, each with a choice, in which a feature other than those `unused` gives the choice away.

    Raises:
        InputError: naming the column.
    """
    columns: dict[str, Column] = dict(sets.features)
    if sets.position is not None:
        columns[str(sets.layout.position)] = sets.position
    # Travellers may well take the cheapest or the shortest offer every time.
    blanks_only = (role_column(sets, "price"), role_column(sets, "duration"))
    names = [name for name in columns if name not in (*sets.layout.known_before_choice, *unused)]
    chosen, rivals = _pairs(sets)
    if not names or not len(chosen):
        return
    of_chosen = _comparable(np.array([raw(columns[name])[chosen] for name in names]))
    of_rivals = _comparable(np.array([raw(columns[name])[rivals] for name in names]))
    usual = np.sort(of_rivals, axis=1)[:, [len(rivals) // 2]]
    unusual = _stands_out(of_chosen != usual, of_rivals != usual)
    blank = _stands_out(np.isinf(of_chosen), np.isinf(of_rivals))
    highest, lowest = np.all(of_chosen > of_rivals, axis=1), np.all(of_chosen < of_rivals, axis=1)
    for at in np.flatnonzero(unusual | blank | highest | lowest):
        name = names[at]
        values = _comparable(raw(columns[name]))
        if blank[at] and _gives_away(sets, np.isinf(values)):
            raise _leak(name, "is blank")
        is_mostly_blank = np.isinf(usual[at, 0])
        if (
            unusual[at]
            and (is_mostly_blank or name not in blanks_only)
            and _gives_away(sets, values != usual[at])
        ):
            raise _leak(name, "is filled" if is_mostly_blank else "departs from its usual value")
        if (highest[at] or lowest[at]) and name not in blanks_only:
            extreme = sets.groups.max(values) if highest[at] else sets.groups.min(values)
            if _gives_away(sets, values == sets.groups.spread(extreme)):
                raise _leak(name, "is highest" if highest[at] else "is lowest")


def _pairs(sets: ChoiceSets) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a chosen offer and of a rejected one, from each of a few sessions: enough to clear most columns."""
    sessions = np.arange(0, len(sets), max(1, len(sets) // _SCREENED_SESSIONS))
    rows, groups = sets.groups.rows_of(sessions)
    is_chosen = sets.choices[rows] > 0
    shuffled = rows[groups.argsort(is_chosen + np.random.default_rng(0).random(len(rows)))]
    rivals, chosen = shuffled[groups.starts], shuffled[groups.offsets[1:] - 1]
    contested = sets.choices[rivals] == 0
    return chosen[contested], rivals[contested]


def _comparable(values: np.ndarray) -> np.ndarray:
    """With blanks as infinity, which unlike NaN equals itself."""
    return np.where(np.isnan(values), np.inf, values)


def _stands_out(chosen_marked: np.ndarray, rival_marked: np.ndarray) -> np.ndarray:
    """For each column, whether the chosen offer often has the mark, its rival seldom, and never the rival alone."""
    contradicted = (rival_marked & ~chosen_marked).any(axis=1)
    is_common = rival_marked.mean(axis=1) > _MOST_SCREENED_RIVALS_MARKED
    return ~contradicted & ~is_common & (chosen_marked.mean(axis=1) >= _LEAST_MARKED_SHARE / 2)


def _gives_away(sets: ChoiceSets, marked: np.ndarray) -> bool:
    """Whether, beyond chance, a session with a marked offer always chooses one, and few others are marked."""
    is_chosen = sets.choices > 0
    marks = sets.groups.sum(marked)
    hits = sets.groups.sum(marked & is_chosen)
    has_mark = marks > 0
    if (hits[has_mark] == 0).any() or has_mark.mean() < _LEAST_MARKED_SHARE:
        return False
    if (marks - hits).sum() > _MOST_RIVALS_MARKED * hits.sum():
        return False
    # With passenger counts most offers are chosen, and so a marked one is likely to be among them.
    chance_of_hit = 1 - (1 - marks / sets.groups.sizes) ** sets.groups.sum(is_chosen)
    return bool(np.log(chance_of_hit[has_mark]).sum() < _LOG_CHANCE)


def _leak(name: str, mark: str) -> InputError:
    return InputError(
        f"Column '{name}' leaks the choice: it {mark} on chosen offers and hardly ever on others, so a model would "
        "learn nothing else, and fail where the choice is still to be made. Leave it out. If it really is known "
        "before the traveller chooses, list it under `known_before_choice`."
    )
