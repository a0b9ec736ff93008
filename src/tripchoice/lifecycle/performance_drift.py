"""A model's NLL against the NLL that it expects of itself: the entropy of its own probabilities.

Where the model is right, the gap between the two averages 0 whatever the offers, so harder searches raise no alarm.
"""

from typing import Any

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.lifecycle.sessions import clustered_means, profile_of, session_nll, unseen_by

# In nats a choice. Shrunk models are a little too modest, and a pooled model misjudges single markets.
TOLERANCE, TOLERANCE_BELOW, MARKET_TOLERANCE = 0.02, 0.1, 0.3
LEAST_SESSIONS = 30
_Z, _MARKET_Z = 2.6, 4.0
_CALIBRATED_BY_FIT = ("cheapest", "shortest", "mnl", "nested", "lcm")
# Early stopping, with no calibration after it, leaves a model somewhat too sure of itself.
_OVERCONFIDENCE = {"boosted": 0.05, "pointer": 0.05, "attention": 0.05}


def performance_drift(model: Any, sets: ChoiceSets) -> dict[str, Any]:
    """Overall and by market, for sessions that each have a choice.

    The gap has `drifted` when it passes the tolerance by more than chance allows, in these sessions and in those that
    calibrated the model.
    """
    log_probabilities = sets.groups.log_softmax(model.utilities(sets, as_displayed=True))
    observed = session_nll(sets, log_probabilities)
    gaps = observed + sets.groups.sum(np.exp(log_probabilities) * log_probabilities)
    family, trained_on = getattr(model, "pooled_", model), profile_of(model)["people"]
    by_fit = family.name in _CALIBRATED_BY_FIT
    widening = np.sqrt(1 + (sets.people.max() + 1) / _calibrated_on(family.name, trained_on))
    # Maximum likelihood with k free parameters on n sessions is too sure of itself by k / n (Akaike).
    free = 0 if model.layout_.engineered else len(getattr(family, "estimates_", ()))
    optimism = free / trained_on + _OVERCONFIDENCE.get(family.name, 0)

    def rows(group: np.ndarray | None, tolerance: float, z: float) -> list[dict[str, Any]]:
        gap, error, people = clustered_means(gaps, sets.mass, sets.people, group)
        nll = clustered_means(observed, sets.mass, sets.people, group).mean
        limit = tolerance + optimism + z * error * widening
        columns = {"nll": nll, "expected_nll": nll - gap, "gap": gap, "std_error": error, "limit": limit}
        sessions = [len(sets)] if group is None else np.bincount(group).tolist()
        return [
            {"sessions": sessions[at]}
            | {name: round(float(values[at]), 4) for name, values in columns.items()}
            | {"drifted": bool(people[at] >= LEAST_SESSIONS and gap[at] > limit[at])}
            for at in range(len(gap))
        ]

    (overall,) = rows(None, TOLERANCE, _Z)
    # Trees and networks always do better than they expect on their own training data.
    unseen = unseen_by(model, sets)
    if len(sets) >= LEAST_SESSIONS and ((by_fit and family is model) or (unseen is not None and unseen.all())):
        overall["drifted"] |= -overall["gap"] > overall["limit"] - TOLERANCE - optimism + TOLERANCE_BELOW
    markets = {}
    if sets.market is not None:
        named = zip(sets.market.levels, rows(sets.market.codes, MARKET_TOLERANCE, _MARKET_Z), strict=False)
        ordered = sorted(named, key=lambda item: -item[1]["sessions"])
        markets = {name: row for name, row in ordered if row["sessions"] >= LEAST_SESSIONS}
    return overall | {"markets": markets, "since": _onset(sets, gaps, overall["gap"]) if overall["drifted"] else None}


def _calibrated_on(family: str, people: int) -> float:
    """How many people's choices set the model's confidence. Small flexible models are cross-validated."""
    if family in _CALIBRATED_BY_FIT:
        return people
    return min(people / 10, 5_000) if family.startswith("hotels.") else max(people / 10, min(people, 5_000) / 3)


def _onset(sets: ChoiceSets, gaps: np.ndarray, mean: float) -> str | None:
    """The likeliest first day of a change from 0 to a steady gap: it maximises sum(gaps since) / sqrt(their count)."""
    if sets.time is None or np.isnat(sets.time).any():
        return None
    days, day = np.unique(sets.time.astype("datetime64[D]"), return_inverse=True)
    total, count = np.bincount(day, gaps)[::-1].cumsum(), np.bincount(day)[::-1].cumsum()
    return str(days[::-1][np.argmax(np.sign(mean) * total / np.sqrt(count))])
