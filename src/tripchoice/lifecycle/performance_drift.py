"""A model's NLL against the NLL that it expects of itself: the entropy of its own probabilities.

Where the model is right, the gap between the two averages 0 whatever the offers, so harder searches raise no alarm.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from tripchoice.choice.columns import Category
from tripchoice.choice.metrics import tie_keys
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.lifecycle.sessions import (
    LEAST_SESSIONS,
    clustered_means,
    profile_of,
    session_nll,
    unseen_by,
)
from tripchoice.models.protocol import Model

# In nats a choice. Shrunk models are a little too modest, and a pooled model misjudges single markets.
TOLERANCE, TOLERANCE_BELOW, MARKET_TOLERANCE = 0.02, 0.1, 0.3
_Z, _MARKET_Z = 2.6, 4.0
_LEAST_CHANGE_OF_TASTE = 0.03


def performance_drift(model: Model, sets: ChoiceSets) -> dict[str, Any]:
    """Compare what the model achieves with what it expects.

    The gap has `drifted` when it passes the tolerance by more than chance allows, in these sessions and in those that
    calibrated the model.

    Args:
        model: A fitted model of any kind.
        sets: Sessions that each have a choice.

    Returns:
        The overall figures, and the same for `markets` and `days`. Where something has drifted, `since` is the
        likeliest first day, and `tastes` has the columns on which travellers now choose otherwise.
    """
    scores = _Scores(sets, model.utilities(sets, as_displayed=True))
    family, profile = model.pooled, profile_of(model)
    trained_on = profile["people"]
    widening = np.sqrt(1 + (sets.people.max() + 1) / family.calibrated_on(trained_on))
    # Maximum likelihood with k free parameters on n sessions is too sure of itself by k / n (Akaike).
    free = 0 if model.layout_.engineered else len(getattr(family, "estimates_", ()))
    optimism = free / trained_on + max(family.optimism, 0)

    (overall,) = scores.test(
        np.zeros(len(sets), dtype=np.int64), TOLERANCE + optimism, _Z * widening
    )
    if len(sets) >= LEAST_SESSIONS and _may_be_too_modest(model, sets):
        margin = overall["limit"] - TOLERANCE - optimism + max(-family.optimism, 0)
        overall["drifted"] |= bool(-overall["gap"] > TOLERANCE_BELOW + margin)

    markets = {}
    if sets.market is not None:
        rows = scores.test(sets.market.codes, MARKET_TOLERANCE + optimism, _MARKET_Z * widening)
        ordered = sorted(
            zip(sets.market.levels, rows, strict=False), key=lambda item: -item[1]["sessions"]
        )
        markets = {name: row for name, row in ordered if row["sessions"] >= LEAST_SESSIONS}

    return overall | {
        "markets": markets,
        "days": scores.by_day(),
        "since": _onset(sets, scores.gaps, overall["gap"]) if overall["drifted"] else None,
        "tastes": scores.changed_tastes(profile["features"]) if overall["drifted"] else {},
    }


class _Scores:
    """What each session scored, and what the model's own probabilities say that it should."""

    def __init__(self, sets: ChoiceSets, utilities: np.ndarray) -> None:
        groups = sets.groups
        self.sets = sets
        self.log_probabilities = groups.by_pieces(Groups.log_softmax, utilities)
        self.probabilities = groups.by_pieces(lambda _, logs: np.exp(logs), self.log_probabilities)
        self.nll = session_nll(sets, self.log_probabilities)
        self.expected_nll = -groups.sum(self.probabilities * self.log_probabilities)
        self.gaps = self.nll - self.expected_nll
        self.expected_top_1 = groups.max(self.probabilities)
        first = groups.by_pieces(_is_first, self.log_probabilities)
        self.top_1 = self._share_of_choices(first) / groups.sum(first)

    def test(self, group: np.ndarray, tolerance: float, z: float) -> list[dict[str, Any]]:
        """A row for each group of sessions, which says whether its gap passes the tolerance by `z` errors."""
        gap, error, people = clustered_means(
            self.gaps, self.sets.choice_weight, self.sets.people, group
        )
        limit = tolerance + z * error
        rows = self._rows(group, gap=gap, std_error=error, limit=limit)
        drifted = (people >= LEAST_SESSIONS) & (gap > limit)
        return [row | {"drifted": bool(flag)} for row, flag in zip(rows, drifted, strict=True)]

    def by_day(self) -> dict[str, dict[str, Any]]:
        """A row for each day, with the standard errors that it would have if the model were right."""
        if self.sets.time is None:
            return {}
        days, day = np.unique(self.sets.time.astype("datetime64[D]"), return_inverse=True)
        second_moment = self.sets.groups.sum(self.probabilities * self.log_probabilities**2)
        nll_error = self._error_of_mean(second_moment - self.expected_nll**2, day)
        top_1_error = self._error_of_mean(self.expected_top_1 * (1 - self.expected_top_1), day)
        rows = self._rows(day, nll_error=nll_error, top_1_error=top_1_error)
        return {str(date): row for date, row in zip(days, rows, strict=True) if not np.isnat(date)}

    def changed_tastes(self, columns: Collection[str]) -> dict[str, dict[str, float]]:
        """The share of choices that go to offers below their session's mean, in each column where that has changed."""
        sets = self.sets
        changed = {}
        for name, values in sets.features.items():
            if isinstance(values, Category) or name not in columns:
                continue
            lower = sets.groups.by_pieces(_is_below_mean, values)
            expected = sets.groups.sum(self.probabilities * lower)
            observed = self._share_of_choices(lower)
            change = clustered_means(observed - expected, sets.choice_weight, sets.people)
            if abs(change.mean[0]) > max(_LEAST_CHANGE_OF_TASTE, _MARKET_Z * change.error[0]):
                changed[name] = {
                    "expected": round(float(np.average(expected, weights=sets.choice_weight)), 4),
                    "observed": round(float(np.average(observed, weights=sets.choice_weight)), 4),
                }
        return dict(
            sorted(
                changed.items(), key=lambda item: -abs(item[1]["observed"] - item[1]["expected"])
            )
        )

    def _share_of_choices(self, flags: np.ndarray) -> np.ndarray:
        return self.sets.groups.sum(self.sets.weighted_choices * flags) / self.sets.choice_weight

    def _error_of_mean(self, variance: np.ndarray, group: np.ndarray) -> np.ndarray:
        weight = self.sets.choice_weight
        choices = self.sets.groups.sum(self.sets.choices).clip(1)
        of_sums = np.bincount(group, weight**2 * variance.clip(0) / choices)
        return np.sqrt(of_sums) / np.bincount(group, weight)

    def _rows(self, group: np.ndarray, **others: np.ndarray) -> list[dict[str, Any]]:
        total = np.bincount(group, self.sets.choice_weight).clip(1e-300)
        names = ("nll", "expected_nll", "top_1", "expected_top_1")
        means = {
            name: np.bincount(group, self.sets.choice_weight * getattr(self, name)) / total
            for name in names
        }
        columns = means | others
        return [
            {"sessions": sessions}
            | {name: round(float(values[at]), 4) for name, values in columns.items()}
            for at, sessions in enumerate(np.bincount(group).tolist())
        ]


def _is_first(groups: Groups, log_probabilities: np.ndarray) -> np.ndarray:
    keys = tie_keys(log_probabilities)
    return (keys == groups.spread(groups.max(keys))) * 1.0


def _is_below_mean(groups: Groups, values: np.ndarray) -> np.ndarray:
    mean = groups.spread(groups.mean(values))
    return ((values < mean) & ~np.isclose(values, mean)) * 1.0


def _may_be_too_modest(model: Model, sets: ChoiceSets) -> bool:
    """Trees, networks and models by market always do better than they expect on their own training data."""
    if model.calibrated_by_fit:
        return True
    unseen = unseen_by(model, sets)
    return unseen is not None and bool(unseen.all())


def _onset(sets: ChoiceSets, gaps: np.ndarray, mean: float) -> str | None:
    """The likeliest first day of a change from 0 to a steady gap: it maximises sum(gaps since) / sqrt(their count)."""
    if sets.time is None or np.isnat(sets.time).any():
        return None
    days, day = np.unique(sets.time.astype("datetime64[D]"), return_inverse=True)
    total = np.bincount(day, gaps)[::-1].cumsum()
    count = np.bincount(day)[::-1].cumsum()
    return str(days[::-1][np.argmax(np.sign(mean) * total / np.sqrt(count))])
