"""The share of searches that are booked, against the share that a model expects."""

from typing import Any

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.lifecycle.sessions import LEAST_SESSIONS, clustered_means
from tripchoice.models.base import ChoiceModel
from tripchoice.models.scoring import conversion_scores

TOLERANCE = 0.1
"""A share of the expected conversion or, where that is above a half, of the rest."""
_Z = 2.6


def conversion_drift(model: ChoiceModel, searches: ChoiceSets) -> dict[str, Any] | None:
    """Compare how many travellers book with how many the model expects of these offers.

    The gap has `drifted` when it passes the tolerance by more than chance allows, in these searches and in those that
    the model learnt from.

    Args:
        model: A fitted choice model.
        searches: Checked sessions, without impossible offers.

    Returns:
        The figures, or None unless the model knows of booking nothing and some of the sessions did.
    """
    if model.conversion_ is None or searches.chosen is None:
        return None
    searches = searches.take(searches.search_weight > 0)
    scores = conversion_scores(model, searches)
    if scores is None:
        return None
    weight = searches.search_weight
    expected = float(np.average(scores.predicted, weights=weight))
    surprise = (scores.observed - scores.predicted).to_numpy()
    (gap,), (error,), (people,) = clustered_means(surprise, weight, searches.people)
    # With few bookings their spread is understated, and with none it is 0.
    least_error = np.sqrt(expected * (1 - expected) / people) * (gap < 0)
    of_training = expected * (1 - expected) * np.sqrt(model.conversion_.level_variance_)
    noise = np.hypot(max(error, least_error), of_training)
    limit = TOLERANCE * min(expected, 1 - expected) + _Z * noise
    figures = {"observed": expected + gap, "expected": expected, "gap": gap, "limit": limit}
    return {
        "searches": len(searches),
        **{name: round(float(value), 6) for name, value in figures.items()},
        "drifted": bool(people >= LEAST_SESSIONS and abs(gap) > limit),
    }


def in_words(conversion: dict[str, Any]) -> str:
    """The result of `conversion_drift` as a sentence."""
    observed, expected = conversion["observed"], conversion["expected"]
    return f"{observed:.2%} of the searches were booked, where the model expected {expected:.2%}."
