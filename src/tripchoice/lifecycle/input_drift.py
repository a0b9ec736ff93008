"""How far each input has moved from the training data, as an effect size in which sessions weigh the same."""

from typing import Any

import numpy as np

from tripchoice import scratch
from tripchoice.choice.columns import Category, Column, spilled
from tripchoice.choice.profile import may_lack_levels, of_levels
from tripchoice.choice.sets import ChoiceSets
from tripchoice.lifecycle.distributions import (
    category_bins,
    cell_shares,
    number_bins,
)
from tripchoice.lifecycle.faults import blanks, profiled_columns, session_shares

LEAST_EFFECT = 0.1
"""For a normal column, a shift of a quarter of a standard deviation."""
_Z = 3.5


def input_drift(profile: dict[str, Any], sets: ChoiceSets) -> dict[str, dict[str, Any]]:
    """Measure each column against the training data.

    A share, averaged over n independent people, has a standard error of at most 0.5 / sqrt(n), however alike the offers
    of a session are.

    Args:
        profile: The model's summary of its training data.
        sets: The new sessions.

    Returns:
        For each column its `effect`, which is the largest share of the data that has moved, from 0 to 1; whether it has
        `drifted`, by passing LEAST_EFFECT by more than chance allows; and the `bins` of its filled values.
    """
    inverse_sizes = 1 / (sets.people.max() + 1) + 1 / min(profile["sampled"], profile["people"])
    offer_weight = scratch.spilled(sets.groups.spread(1 / sets.groups.sizes))
    report = {}
    for name, before, column in profiled_columns(profile, sets):
        blank = blanks(column)
        weight = offer_weight if name in sets.features else np.ones(len(sets))
        row = _compare(before, spilled(column[~blank]), weight[~blank])
        row["missing"] = session_shares(sets, blank).mean()
        row["missing_before"] = before["missing"]
        row = _judge(row, before.get("rare", 0), inverse_sizes) | row
        hidden = ["distance", "spread"]
        if may_lack_levels(before):  # a level that the summary lacks need not be new
            hidden += ["unseen", "unseen_examples"]
        report[name] = {key: _rounded(value) for key, value in row.items() if key not in hidden}
    return report


def _judge(row: dict[str, Any], rare: float, inverse_sizes: float) -> dict[str, Any]:
    # The distance rests on the filled part alone, and among many categories chance alone makes some.
    filled = max(1 - max(row["missing"], row["missing_before"]), 1e-9)
    chance = row.get("spread", 0) * np.sqrt(inverse_sizes / filled)
    effects_and_shares = [
        (row["distance"] - chance, filled),
        (row.get("unseen", 0) - rare, filled),
        (abs(row["missing"] - row["missing_before"]), 1),
    ]
    drifted = any(
        effect > LEAST_EFFECT + _Z * 0.5 * np.sqrt(inverse_sizes / share)
        for effect, share in effects_and_shares
    )
    return {"effect": max(effect for effect, _ in effects_and_shares), "drifted": drifted}


def _rounded(value: Any) -> Any:
    return round(float(value), 4) if isinstance(value, float | np.floating) else value


def _compare(before: dict[str, Any], filled: Column, weight: np.ndarray) -> dict[str, Any]:
    if len(weight) and isinstance(filled, Category) and len(before.get("levels", ())):
        return _categories(before, filled, weight / weight.sum())
    if len(weight) and not isinstance(filled, Category) and "edges" in before:
        return _numbers(before, filled, weight / weight.sum())
    return {"distance": 0.0, "bins": []}


def _numbers(before: dict[str, Any], values: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
    """Kolmogorov's distance at the training data's quantiles, and the shift of the mean in its standard deviations."""
    cells = cell_shares(before["edges"], values, weight)
    below = cells.cumsum()[:-1].reshape(-1, 2).T
    mean = weight @ values
    return {
        "distance": np.abs(below - before["below"]).max(),
        "shift": (mean - before["mean"]) / before["deviation"] if before["deviation"] else None,
        "mean_before": before["mean"],
        "mean": mean,
        "bins": number_bins(before, cells),
    }


def _categories(before: dict[str, Any], column: Category, weight: np.ndarray) -> dict[str, Any]:
    """The total variation distance, and the share of levels that training did not have.

    For shares p, chance alone gives a distance near `spread` / sqrt(n), with spread = sum sqrt(p (1 - p) / 2 pi).
    """
    shares = np.bincount(column.codes, weight, len(column.levels))
    earlier = of_levels(before, "shares", column.levels)
    unseen = np.flatnonzero(np.isnan(earlier) & (shares > 0))
    commonest_unseen = unseen[np.argsort(-shares[unseen], kind="stable")[:5]]
    earlier = np.nan_to_num(earlier)
    middle = (shares + earlier) / 2
    return {
        "distance": max(1 - np.minimum(shares, earlier).sum() - before["rare"], 0.0),
        "spread": np.sqrt((middle * (1 - middle)).clip(0) / (2 * np.pi)).sum(),
        "unseen": float(shares[unseen].sum()),
        "unseen_examples": [column.levels[level] for level in commonest_unseen],
        "bins": category_bins(before, column, shares),
    }
