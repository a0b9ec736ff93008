"""Numbers that an alternative does not have, such as the price of booking nothing.

A number that is merely unknown is like those of the session's other offers. One that does not exist is 0, and must
not follow the others when they change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tripchoice.choice.columns import Category, as_category, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import has_missing
from tripchoice.config import Settings
from tripchoice.saveable import saveable

_FEWEST_SESSIONS = 10
_NEARLY_ALL = 0.95
_MOST_ALTERNATIVES = 60
_ROWS_AT_ONCE = 20_000


@saveable("absence")
class Absence(Settings):
    """The rows on which a blank in `column` means 0."""

    column: str
    label: str | None = None
    """The feature that names the alternatives. Unset: all blanks mean 0."""
    levels: list[str] = []  # noqa: RUF012
    flag: str | None = None
    """A feature to add that marks these rows, where no other does."""

    def rows(self, sets: ChoiceSets) -> np.ndarray:
        blank = np.isnan(raw(sets.features[self.column]))
        if self.label is None or not blank.any():
            return blank
        return blank & (as_category(sets.features[self.label]).recode(self.levels) >= 0)


def find_absences(sets: ChoiceSets) -> list[Absence]:
    """The columns that are always blank for one alternative, or else for exactly one offer in nearly every session."""
    with_gaps = [name for name in sets.features if _has_gaps(sets, name)]
    by_label = _by_label(sets, with_gaps) if with_gaps else {}
    absences = []
    flagged: list[np.ndarray] = []
    for name in with_gaps:
        blank = np.isnan(raw(sets.features[name]))
        if name in by_label:
            absences.append(by_label[name])
        elif np.mean(sets.groups.sum(blank) == 1) >= _NEARLY_ALL:
            is_new = not any(np.array_equal(blank, earlier) for earlier in flagged)
            absences.append(Absence(column=name, flag=f"{name} (missing)" if is_new else None))
            flagged.append(blank)
    return absences


def _has_gaps(sets: ChoiceSets, name: str) -> bool:
    """Whether a number is blank for some of the offers, and not all, in enough sessions."""
    column = sets.features[name]
    if isinstance(column, Category) or name == sets.layout.instrument or not has_missing(column):
        return False
    blanks = sets.groups.sum(np.isnan(column))
    return bool(np.count_nonzero((blanks > 0) & (blanks < sets.groups.sizes)) >= _FEWEST_SESSIONS)


def _by_label(sets: ChoiceSets, names: list[str]) -> dict[str, Absence]:
    """For each of these numbers, the first feature that names alternatives for which it is always blank.

    An alternative is a level that a session has once at most. A carrier that hides its fares is none.
    """
    found: dict[str, Absence] = {}
    for label, column in sets.features.items():
        if not isinstance(column, Category) and not _is_indicator(column):
            continue
        labels = as_category(column)
        candidates = _may_be_alternatives(labels.counts(), len(sets))
        for name in set(names).difference(found):
            levels = [
                labels.levels[code]
                for code in _always_blank(raw(sets.features[name]), labels.codes, candidates)
                if sets.groups.sum(labels.codes == code).max() == 1
            ]
            if levels:
                found[name] = Absence(column=name, label=label, levels=levels)
    return found


def _may_be_alternatives(counts: np.ndarray, sessions: int) -> np.ndarray:
    """Among thousands of hotels, one that hides its price is not free. A level that most sessions have is no id."""
    are_few = np.count_nonzero(counts) <= _MOST_ALTERNATIVES
    return (counts >= _FEWEST_SESSIONS) & (are_few | (counts >= sessions / 2))


def _always_blank(values: np.ndarray, codes: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The codes of the candidate levels that never have a value. The first rows usually rule all of them out."""
    left = candidates.copy()
    for start in range(0, len(values), _ROWS_AT_ONCE):
        if not left.any():
            break
        rows = slice(start, start + _ROWS_AT_ONCE)
        left[codes[rows][~np.isnan(values[rows])]] = False
    return np.flatnonzero(left)


def _is_indicator(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def fill_absences(sets: ChoiceSets, absences: Sequence[Absence]) -> ChoiceSets:
    """The sets with 0 for the numbers that do not exist. Sets that have been filled come back unchanged."""
    changed = {}
    for absence in absences:
        rows = absence.rows(sets)
        if rows.any():
            changed[absence.column] = np.where(rows, 0.0, raw(sets.features[absence.column]))
        if absence.flag and absence.flag not in sets.features:
            changed[absence.flag] = rows.astype(np.float64)
    return replace(sets, features=sets.features | changed) if changed else sets
