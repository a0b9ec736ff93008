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
    absences = []
    flagged: list[np.ndarray] = []
    for name, column in sets.features.items():
        if (
            isinstance(column, Category)
            or name == sets.layout.instrument
            or not has_missing(column)
        ):
            continue
        blank = np.isnan(column)
        blanks = sets.groups.sum(blank)
        if np.count_nonzero((blanks > 0) & (blanks < sets.groups.sizes)) < _FEWEST_SESSIONS:
            continue
        absence = _by_label(sets, name, blank)
        if absence is None and np.mean(blanks == 1) >= _NEARLY_ALL:
            is_new = not any(np.array_equal(blank, earlier) for earlier in flagged)
            absence = Absence(column=name, flag=f"{name} (missing)" if is_new else None)
            flagged.append(blank)
        if absence is not None:
            absences.append(absence)
    return absences


def _by_label(sets: ChoiceSets, name: str, blank: np.ndarray) -> Absence | None:
    """The first feature that names alternatives for which the number is always blank.

    An alternative is a level that a session has once at most. A carrier that hides its fares is none.
    """
    for label, column in sets.features.items():
        if not isinstance(column, Category) and not _is_indicator(column):
            continue
        labels = as_category(column)
        counts = labels.counts()
        blanks = np.bincount(labels.codes[blank], minlength=len(counts))
        always_blank = (blanks == counts) & (counts >= _FEWEST_SESSIONS)
        levels = [
            labels.levels[code]
            for code in np.flatnonzero(always_blank & _may_be_alternatives(counts, len(sets)))
            if sets.groups.sum(labels.codes == code).max() == 1
        ]
        if levels:
            return Absence(column=name, label=label, levels=levels)
    return None


def _may_be_alternatives(counts: np.ndarray, sessions: int) -> np.ndarray:
    """Among thousands of hotels, one that hides its price is not free. A level that most sessions have is no id."""
    return (np.count_nonzero(counts) <= _MOST_ALTERNATIVES) | (counts >= sessions / 2)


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
