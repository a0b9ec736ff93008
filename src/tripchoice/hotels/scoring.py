"""How good a model's five clusters are, on bookings."""

from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.metrics import means_and_intervals, session_scores
from tripchoice.choice.sets import ChoiceSets
from tripchoice.hotels.checks import check_known_clusters, check_known_places
from tripchoice.hotels.cleaning import Table
from tripchoice.hotels.events import Events
from tripchoice.hotels.layout import CLUSTER
from tripchoice.hotels.models.base import SHOWN, HotelModel, bookings_of
from tripchoice.hotels.sets import choice_sets

MEANS = ["map_5", "top_1", "top_5", "nll"]
LABELS = {
    "map_5": "MAP@5",
    "top_1": "Top-1",
    "top_5": "Top-5",
    "nll": "NLL",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
}
_BOOKINGS_AT_ONCE = 20_000
_PLACES = range(1, SHOWN + 1)


def average_precisions(sets: ChoiceSets, utilities: np.ndarray) -> np.ndarray:
    """Each booking's average precision at 5. With one right answer, that is 1 / its place, or 0 past the fifth."""
    return _average_precisions(session_scores(sets, utilities, _PLACES))


def _average_precisions(scores: pd.DataFrame) -> np.ndarray:
    at_place = np.diff(scores[[f"top_{place}" for place in _PLACES]], prepend=0)
    return at_place @ (1 / np.array(_PLACES))


def booking_scores(model: HotelModel, bookings: Events) -> pd.DataFrame:
    """A row per booking with its `weight`, the MEANS and the `first` recommendation."""
    parts = []
    for part in bookings.chunks(_BOOKINGS_AT_ONCE):
        sets = choice_sets(part, model.clusters_)
        utilities = model.utilities(sets)
        scores = session_scores(sets, utilities, _PLACES)
        first = model.clusters_[utilities.reshape(len(part), -1)[:, :-1].argmax(axis=1)]
        scores = scores.assign(map_5=_average_precisions(scores), first=first)
        parts.append(scores[["weight", *MEANS, "first"]])
    return pd.concat(parts, ignore_index=True)


def summarise(scores: pd.DataFrame, bookings: Events) -> dict[str, float]:
    """The MEANS, with the study's measures: the first recommendation's precision and recall, averaged over clusters."""
    from sklearn.metrics import precision_recall_fscore_support

    precision, recall, *_ = precision_recall_fscore_support(
        bookings[CLUSTER], scores["first"], average="macro", zero_division=0
    )
    return scores[MEANS].mean().to_dict() | {
        "macro_precision": float(precision),
        "macro_recall": float(recall),
    }


def evaluate(model: HotelModel, table: Table) -> dict[str, Any]:
    """How well a hotel model predicts a table's bookings.

    Args:
        model: a fitted hotel model.
        table: rows in the layout of train.csv.

    Returns:
        MAP@5, top-1, top-5, NLL, macro precision and macro recall, with 95% `intervals`.

    Raises:
        InputError: the table lacks a column or bookings, or is unlike the training data.
    """
    bookings = bookings_of(table)
    model.require_fitted()
    check_known_places(bookings, model.known_markets_)
    check_known_clusters(bookings, model.clusters_)
    scores = booking_scores(model, bookings)
    return {
        "model": model.family,
        "bookings": len(bookings),
        **summarise(scores, bookings),
        **means_and_intervals(scores, MEANS, bookings.people()),
    }
