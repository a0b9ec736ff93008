"""How far each input has moved from the training data, as an effect size in which sessions weigh the same."""

from typing import Any

import numpy as np

from tripchoice.choice.columns import Category
from tripchoice.choice.profile import level_keys
from tripchoice.choice.sets import ChoiceSets
from tripchoice.lifecycle.faults import blanks, profiled_columns, session_shares

LEAST_EFFECT = 0.1
"""For a normal column, a shift of a quarter of a standard deviation."""
_Z = 3.5


def input_drift(profile: dict[str, Any], sets: ChoiceSets) -> dict[str, dict[str, Any]]:
    """For each column its `effect`: the largest share of the data that has moved, from 0 to 1.

    It has `drifted` if the effect passes LEAST_EFFECT by more than chance allows. A share, averaged over n
    independent people, has a standard error of at most 0.5 / sqrt(n), however alike the offers of a session are.
    """
    inverse_sizes = 1 / (sets.people.max() + 1) + 1 / min(profile["sampled"], profile["people"])
    offer_weight = sets.groups.spread(1 / sets.groups.sizes)
    report = {}
    for name, before, column in profiled_columns(profile, sets):
        blank = blanks(column)
        weight = (offer_weight if name in sets.features else np.ones(len(sets)))[~blank]
        weight /= weight.sum() or 1
        missing = session_shares(sets, blank).mean()
        row: dict[str, Any] = {"distance": 0.0, "missing": missing, "missing_before": before["missing"]}
        if len(weight) and isinstance(column, Category) and len(before.get("levels", ())):
            row |= _categories(before, column[~blank], weight)
        elif len(weight) and not isinstance(column, Category) and "edges" in before:
            row |= _numbers(before, column[~blank], weight)
        # The distance rests on the filled part alone, and among many categories chance alone makes some.
        filled = max(min(1 - missing, 1 - before["missing"]), 1e-9)
        chance = row.pop("spread", 0) * np.sqrt(inverse_sizes / filled)
        effects = [(row.pop("distance") - chance, filled), (abs(missing - before["missing"]), 1)]
        effects.append((row.get("unseen", 0) - before.get("rare", 0), filled))
        drifted = any(size > LEAST_EFFECT + _Z * 0.5 * np.sqrt(inverse_sizes / share) for size, share in effects)
        row = {"effect": max(size for size, _ in effects), "drifted": drifted} | row
        report[name] = {
            key: round(float(value), 4) if isinstance(value, float) else value for key, value in row.items()
        }
    return report


def _numbers(before: dict[str, Any], values: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
    """Kolmogorov's distance at the training data's quantiles, and the shift of the mean in its standard deviations."""
    edges = before["edges"]
    place = np.searchsorted(edges, values)
    cell = 2 * place + (edges.take(place, mode="clip") == values)  # below the first edge, on it, below the second...
    below = np.bincount(cell, weight, 2 * len(edges) + 1).cumsum()[:-1].reshape(-1, 2).T
    shift = (weight @ values - before["mean"]) / before["deviation"] if before["deviation"] else None
    return {"distance": np.abs(below - before["below"]).max(), "shift": shift}


def _categories(before: dict[str, Any], column: Category, weight: np.ndarray) -> dict[str, Any]:
    """The total variation distance, and the share of levels that training did not have.

    For shares p, chance alone gives a distance near `spread` / sqrt(n), with spread = sum sqrt(p (1 - p) / 2 pi).
    """
    shares = np.bincount(column.codes, weight, len(column.levels))
    known = dict(zip(before["levels"].tolist(), before["shares"], strict=True))
    earlier = np.array([known.get(key, np.nan) for key in level_keys(column.levels).tolist()])
    unseen = np.flatnonzero(np.isnan(earlier) & (shares > 0))
    middle = (shares + np.nan_to_num(earlier)) / 2
    return {
        "distance": max(1 - np.minimum(shares, np.nan_to_num(earlier)).sum() - before["rare"], 0.0),
        "spread": np.sqrt((middle * (1 - middle)).clip(0) / (2 * np.pi)).sum(),
        "unseen": float(shares[unseen].sum()),
        "unseen_examples": [column.levels[level] for level in unseen[np.argsort(-shares[unseen], kind="stable")[:5]]],
    }
