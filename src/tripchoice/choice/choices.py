"""The choice column: how often each offer was chosen, and the other codings that must not pass for that."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tripchoice.choice.columns import (
    Category,
    Column,
    as_array,
    as_category,
    as_numbers,
    refuse_rows,
)
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, examples

_WORDS = {
    "true": "1",
    "t": "1",
    "yes": "1",
    "y": "1",
    "false": "0",
    "f": "0",
    "no": "0",
    "n": "0",
    "": "nan",
}
_CURE = "Mark the chosen offer with 1 and the others with 0"
_ROUNDING = 1e-5
_FEWEST_SESSIONS = 5  # in fewer, real counts can look like any coding
_MOST = 0.9


def read_choices(values: Any, name: str) -> np.ndarray:
    """A column of numbers, booleans or words such as `yes` as numbers, with NaN for blanks.

    Raises:
        InputError: a value is negative, or is some other text.
    """
    values = as_array(values)
    if values.dtype.kind not in "iufb":
        words = as_category(values)
        spelt = [_WORDS.get(word.lower(), word) for word in words.levels]
        values = np.array(spelt, dtype=object)[words.codes]
    try:
        counts = as_numbers(values, name)
    except InputError as error:
        raise InputError(
            f"{error} The choice is no label or code. {_CURE}, or give counts."
        ) from None
    refuse_rows(counts < 0, values, name, "but a choice is 0, 1, true, false or a count")
    return counts


def checked_choices(
    counts: np.ndarray, name: str, groups: Groups, ids: np.ndarray, features: Mapping[str, Column]
) -> np.ndarray:
    """The choices with blanks as 0, once it is clear that they are counts.

    Args:
        counts: as `read_choices` gives them, with the offers of each session together.
        name: of the column.
        groups: the sessions.
        ids: of the sessions.
        features: of the offers.

    Raises:
        InputError: the column holds codes, ranks or the number of the chosen alternative.
    """
    blank = np.isnan(counts)
    if blank.any():
        counts = np.where(blank, 0.0, counts)
    several = groups.sum(counts) > 1 + _ROUNDING
    coding = _other_coding(counts, groups, features, blank) if several.any() else None
    if coding:
        raise InputError(
            f"Column '{name}' {coding}, which would be taken for counts of bookings. {_CURE}."
        )
    if blank.any():
        warnings.warn(
            f"{blank.sum():,} blanks in '{name}' count as not chosen.", DataWarning, stacklevel=5
        )
    if several.any() and counts.max() == 1:
        message = (
            f"{several.sum():,} sessions have several chosen offers, and each counts as one choice"
        )
        warnings.warn(f"{message}: {examples(ids[several])}.", DataWarning, stacklevel=5)
    return counts


def _other_coding(
    counts: np.ndarray, groups: Groups, features: Mapping[str, Column], blank: np.ndarray
) -> str | None:
    """What the column holds in most sessions, if that is not a count."""
    lowest, highest = groups.min(counts), groups.max(counts)
    telling = (groups.sizes > 1) & (highest > 0)
    if telling.sum() < _FEWEST_SESSIONS:
        return None

    def mostly(holds: np.ndarray) -> bool:
        return bool(holds[telling].mean() >= _MOST)

    if mostly(lowest == highest):
        return "is the same on every row of a session, like the number of the chosen alternative"
    values = np.unique(counts[~blank])
    if len(values) == 2 and values[0] > 0 and blank.mean() < 1 - _MOST:
        return f"is coded {values[0]:g} and {values[1]:g}"
    offers_chosen = groups.sum(counts > 0)
    if highest.max() == 1 and mostly(offers_chosen == groups.sizes - 1):
        return "is 1 for all the offers of a session but one"
    if mostly(groups.by_pieces(_are_ranks, counts)) and np.mean(offers_chosen[telling] > 1) > 0.5:
        return "holds ranks"
    if offers_chosen.max() > 1 or len(values[values > 0]) < 2:
        return None
    chosen = np.flatnonzero(counts)
    for feature, column in features.items():
        if _repeats(counts[chosen], column[chosen]):
            return f"repeats '{feature}' on the chosen rows"
    if (counts[chosen] == chosen - groups.starts[groups.index[chosen]] + 1).all():
        return "holds the place of the chosen row in its session"
    return None


def _are_ranks(groups: Groups, counts: np.ndarray) -> np.ndarray:
    """For each session, whether its values above 0 are 1, 2, 3 and so on, once each."""
    lower, _ = groups.lower_and_tied(-counts)
    rank = groups.spread(groups.sum(counts > 0)) - lower
    return groups.min((counts == 0) | (counts == rank))


def _repeats(counts: np.ndarray, column: Column) -> bool:
    """Whether the counts of the chosen rows equal a feature of theirs, or give each of its levels a number."""
    if not isinstance(column, Category):
        return bool((column == counts).all())
    pairs = np.unique([counts, column.codes], axis=1).shape[1]
    is_one_to_one = pairs == len(np.unique(counts)) == len(np.unique(column.codes))
    return is_one_to_one and len(counts) >= _FEWEST_SESSIONS * pairs
