"""What a model remembers of its training data, so that drift can be judged from the model alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category, Column, raw
from tripchoice.choice.fare_range import fare_range
from tripchoice.choice.keys import combined, level_keys
from tripchoice.choice.sets import ChoiceSets

_SAMPLED_SESSIONS = 1_000
_OFFERS_PER_SESSION = 4
_MOST_LEVELS = 5_000
_MOST_ALTERNATIVES = 12
_QUANTILES = np.arange(1, 20) / 20
_fitting = ContextVar("fitting", default=False)


def profile(
    sets: ChoiceSets, validation: ChoiceSets | None = None, sessions: int | None = None
) -> dict[str, Any]:
    """A summary of each column in which sessions weigh the same, and the span of time that was learnt from.

    It holds no id and no text, and row order does not change it. Give `sessions` if `sets` is a sample of that many.
    """
    keys = pd.util.hash_array(sets.ids, categorize=False)
    picked = np.sort(
        np.argpartition(keys, min(_SAMPLED_SESSIONS, len(sets)) - 1)[:_SAMPLED_SESSIONS]
    )
    offers = _sample_offers(sets, picked, keys[picked])
    times = [
        part.time[~np.isnat(part.time)]
        for part in (sets, validation)
        if part and part.time is not None
    ]
    copies = 1 if sets.copies is None else sets.groups.spread(sets.copies)
    booked = None if sets.chosen is None else sets.chosen * copies
    return {
        "people": sessions or (len(sets) if sets.panel is None else int(sets.people.max()) + 1),
        "sampled": len(picked),
        "largest_session": int(sets.groups.sizes.max()),
        "latest": max((str(time.max()) for time in times if len(time)), default=None),
        "features": {
            name: _summary(column, offers, len(sets), booked)
            for name, column in sets.features.items()
        },
        "alternatives": _alternatives(sets, offers),
        "fares": fare_range(sets, offers),
        "context": {
            name: _summary(column, picked, len(sets))
            for name, column in sets.context.items()
            if name not in sets.features
        },
    }


@contextmanager
def outermost_fit() -> Iterator[bool]:
    """Whether this fit is not part of another. The parts of a model need no profile of their own."""
    nested, token = _fitting.get(), _fitting.set(True)
    try:
        yield not nested
    finally:
        _fitting.reset(token)


def of_levels(summary: dict[str, Any], figure: str, levels: Sequence[str]) -> np.ndarray:
    """A category's `shares` or `bookings` in training, for each of some levels. NaN for one that was not there."""
    known = dict(zip(summary["levels"].tolist(), summary[figure].tolist(), strict=True))
    return np.array([known.get(key, np.nan) for key in level_keys(levels).tolist()])


def may_lack_levels(summary: dict[str, Any]) -> bool:
    """Whether a category had so many levels in training that its summary keeps only the commonest."""
    return len(summary.get("levels", ())) == _MOST_LEVELS


def _sample_offers(sets: ChoiceSets, sessions: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Equally many offers from each session, evenly spaced from a random start in an order set by their content."""
    rows, groups = sets.groups.rows_of(sessions)
    content = np.zeros(len(rows), dtype=np.uint64)
    for column in sets.features.values():
        content = combined(content, raw(column).take(rows).astype(np.float32).view(np.uint32))
    places = (np.arange(_OFFERS_PER_SESSION) + (keys % 4096 / 4096)[:, None]) / _OFFERS_PER_SESSION
    picks = groups.starts[:, None] + (places * groups.sizes[:, None]).astype(int)
    return rows[groups.argsort(content)[picks]].ravel()


def _alternatives(sets: ChoiceSets, sample: np.ndarray) -> dict[str, Any] | None:
    """Where a category names the few alternatives, as modes do: each one's median of every numeric feature."""
    for name, column in sets.features.items():
        if not isinstance(column, Category) or name in sets.context or name == sets.layout.carrier:
            continue
        if not sets.groups.sizes.max() <= len(column.levels) <= _MOST_ALTERNATIVES:
            continue
        numbers = {
            key: values[sample]
            for key, values in sets.features.items()
            if not isinstance(values, Category)
        }
        medians = (
            pd.DataFrame(numbers, index=range(len(sample))).groupby(column.codes[sample]).median()
        )
        keys = level_keys([column.levels[code] for code in medians.index])
        order = np.argsort(keys)
        return {
            "column": name,
            "levels": keys[order],
            "medians": {key: medians[key].to_numpy()[order] for key in numbers},
        }
    return None


def _summary(
    column: Column, sample: np.ndarray, sessions: int, booked: np.ndarray | None = None
) -> dict[str, Any]:
    if isinstance(column, Category):
        return _category_summary(column, sample, sessions, booked)
    values = np.sort(column[sample])
    known = values[: np.searchsorted(values, np.nan)]
    summary: dict[str, Any] = {"missing": 1 - len(known) / len(values)}
    if len(known):
        edges = np.unique(known[(_QUANTILES * len(known)).astype(int)])
        below = np.array([np.searchsorted(known, edges, side) for side in ("left", "right")]) / len(
            known
        )
        summary |= {"mean": known.mean(), "deviation": known.std(), "edges": edges, "below": below}
    return summary


def _category_summary(
    column: Category, sample: np.ndarray, sessions: int, booked: np.ndarray | None
) -> dict[str, Any]:
    counts, sampled = (
        column.counts(),
        np.bincount(column.codes[sample], minlength=len(column.levels)),
    )
    known = np.array(column.levels) != ""
    present = np.flatnonzero(known & (counts > 0))
    kept = present[np.argsort(-counts[present], kind="stable")[:_MOST_LEVELS]]
    common = kept[counts[kept] > len(column) / sessions]
    total = max(sampled[known].sum(), 1)
    summary = {
        "missing": sampled[~known].sum() / len(sample),
        "levels": level_keys([column.levels[level] for level in kept]),
        "shares": sampled[kept] / total,
        # Levels that fill at most one session foretell how many new ones to expect (Good and Turing).
        "rare": (sampled[known].sum() - sampled[common].sum()) / total,
    }
    if booked is not None:
        summary["bookings"] = np.bincount(column.codes, booked, len(column.levels))[kept].round(3)
    return summary
