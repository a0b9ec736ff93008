"""A column's values in training and now, as shares in the same few bins, from which a picture can be drawn."""

from typing import Any

import numpy as np

from tripchoice.choice.columns import Category
from tripchoice.choice.profile import may_lack_levels, of_levels

_MOST_BINS = 8


def cell_shares(edges: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weight below the first edge, on it, between it and the second, and so on up to above the last."""
    place = np.searchsorted(edges, values)
    cell = 2 * place + (edges.take(place, mode="clip") == values)
    return np.bincount(cell, weight, 2 * len(edges) + 1)


def number_bins(summary: dict[str, Any], now: np.ndarray) -> list[dict[str, Any]]:
    """Ranges of a column of numbers, each with its `label` and its share `before` and `now`.

    Their borders are among the training data's quantiles, so both shares are exact.

    Args:
        summary: The column in the model's profile.
        now: The `cell_shares` of its new values.
    """
    edges = summary["edges"]
    before = np.diff(summary["below"].T.ravel(), prepend=0, append=1)
    names = _number_names(edges)
    # A few exact values, such as a count of stops.
    if len(edges) <= _MOST_BINS and before[1::2].sum() > 0.9:
        ends = np.arange(len(now))
    else:
        # Halfway between equal widths, which show the shape, and equal shares, which show a shift in a skewed column.
        places = (edges - edges[0]) / (np.ptp(edges) or 1) + np.linspace(0, 1, len(edges))
        borders = np.linspace(0, 2, _MOST_BINS - 1)
        nearest = np.unique(np.abs(places[:, None] - borders).argmin(axis=0))
        ends = np.append(2 * nearest + 1, len(now) - 1)
    bins = []
    for first, last in zip([0, *(ends[:-1] + 1).tolist()], ends.tolist(), strict=True):
        cells = slice(first, last + 1)
        bins.append(_bin(_range_name(names, first, last), before[cells].sum(), now[cells].sum()))
    return [one for one in bins if one["before"] or one["now"]]


def category_bins(
    summary: dict[str, Any], column: Category, shares: np.ndarray
) -> list[dict[str, Any]]:
    """The categories whose shares have changed most, and then the rest.

    A profile keeps no text, so a category that has vanished has no name.

    Args:
        summary: The column in the model's profile.
        column: Its new values.
        shares: The share of each of their levels.
    """
    known = of_levels(summary, "shares", column.levels)
    before = np.nan_to_num(known)
    present = np.flatnonzero(shares > 0)
    # A level that a partial summary lacks may be neither new nor gone.
    is_partial = may_lack_levels(summary)
    change = np.nan_to_num(np.abs(shares - (known if is_partial else before)))
    ordered = present[np.argsort(-change[present], kind="stable")]
    shown = ordered[: _MOST_BINS - 2]
    rest = ordered[_MOST_BINS - 2 :]
    gone = 0 if is_partial else 1 - before[present].sum()
    bins = [_bin(column.levels[level], before[level], shares[level]) for level in shown]
    bins.append(_bin(f"({len(rest):,} more)", 1 - before[shown].sum() - gone, shares[rest].sum()))
    bins.append(_bin("(no longer seen)", gone, 0))
    return [one for one in bins if one["before"] or one["now"]]


def _bin(label: str, before: float, now: float) -> dict[str, Any]:
    return {"label": label, "before": round(float(before), 4), "now": round(float(now), 4)}


def _range_name(names: list[str], first: int, last: int) -> str:
    """Of the cells from `first` to `last`. Odd cells are the edges themselves."""
    if first == last and first % 2:
        return names[first // 2]
    if last == 2 * len(names):
        return f"over {names[first // 2 - 1]}"
    if first == 0:
        return f"{'up to' if last % 2 else 'under'} {names[last // 2]}"
    return f"{names[first // 2 - 1]} to {names[last // 2]}"


def _number_names(edges: np.ndarray) -> list[str]:
    """With three digits, or as many more as it takes to tell them apart."""
    for digits in range(3, 18):
        names = [f"{float(f'{edge:.{digits}g}'):,.15g}" for edge in edges]
        if len(set(names)) == len(names):
            break
    return names
