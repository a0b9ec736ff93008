"""Sessions as the unit of evidence: which of them a model has seen, and averages over them."""

from typing import Any, NamedTuple

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.protocol import Model

LEAST_SESSIONS = 30
"""Fewer show no drift and no fault."""


class Means(NamedTuple):
    """One value for each group."""

    mean: np.ndarray
    error: np.ndarray
    people: np.ndarray


def profile_of(model: Model) -> dict[str, Any]:
    if "profile_" not in model.learnt_state():
        raise InputError(
            "This model has no profile of its training data. Use the whole model, not one of its parts."
        )
    return model.profile_


def unseen_by(model: Model, sets: ChoiceSets) -> np.ndarray | None:
    """Which sessions are later than all that the model learnt from, or None where times cannot tell."""
    latest = profile_of(model)["latest"]
    return None if latest is None or sets.time is None else sets.time > np.datetime64(latest)


def session_nll(sets: ChoiceSets, log_probabilities: np.ndarray) -> np.ndarray:
    return -sets.groups.sum(sets.weighted_choices * log_probabilities) / sets.choice_weight


def clustered_means(
    values: np.ndarray, weight: np.ndarray, people: np.ndarray, group: np.ndarray | None = None
) -> Means:
    """Weighted means of a value per session, with standard errors that count each person once.

    error^2 = n / (n - 1) * sum over the n people of (sum of w (x - mean))^2 / (sum of w)^2
    """
    group = np.zeros(len(values), dtype=np.int64) if group is None else group.astype(np.int64)
    total = np.bincount(group, weight).clip(1e-300)
    mean = np.bincount(group, weight * values) / total
    cells, cell = np.unique(people * len(total) + group, return_inverse=True)
    squares = np.bincount(
        cells % len(total), np.bincount(cell, weight * (values - mean[group])) ** 2
    )
    count = np.bincount(cells % len(total))
    return Means(mean, np.sqrt(squares * count / (count - 1).clip(1)) / total, count)
