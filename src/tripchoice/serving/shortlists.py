"""`?show=15`: which offers of a request to show."""

import math
from typing import Any

import numpy as np

from tripchoice.choice.columns import raw
from tripchoice.choice.possible import without_impossible
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.decisions.shortlist import outside_rows, ready_for_shortlist, shortlist
from tripchoice.errors import UnanswerableError
from tripchoice.models.base import ChoiceModel
from tripchoice.serving.bodies import Refusal
from tripchoice.serving.ranker import Options
from tripchoice.serving.rows import LARGEST


def mark_shown(
    model: ChoiceModel,
    sets: ChoiceSets | None,
    ranked: list[dict[str, Any]],
    given: list[Any],
    field: str,
    options: Options,
) -> None:
    """Add `shown` to each offer's answer.

    Args:
        model: the live one.
        sets: the offers that could be read.
        ranked: an answer for each offer of the request.
        given: the offers as they were sent.
        field: where in the body they were.
        options: with `show` and perhaps `value`.

    Raises:
        Refusal: a value is missing, or the model cannot maximise it.
    """
    for offer in ranked:
        offer["shown"] = False
    possible = np.flatnonzero(["rejected" not in offer for offer in ranked])
    if sets is None or not len(possible):
        return
    sets = ready_for_shortlist(model, without_impossible(sets, model.offer_rules))
    places = possible[np.argsort(np.argsort(sets.rows))].tolist()
    probabilities = np.array([ranked[place]["probability"] for place in places])
    price = role_column(sets, "price")
    values = None
    if price and options.value in ("price", price):
        values = np.nan_to_num(raw(sets.features[price]))
    elif options.value:
        values = np.array(
            [_value(given[place], options.value, f"{field}[{place}]") for place in places]
        )
    try:
        shown = shortlist(
            model, sets, probabilities, options.show, values, outside_rows(model, sets)
        )
    except UnanswerableError as error:
        raise Refusal("value", str(error)) from None
    for place, is_shown in zip(places, shown.tolist(), strict=True):
        ranked[place]["shown"] = is_shown


def _value(offer: dict[str, Any], name: str, path: str) -> float:
    """Amadeus writes amounts as text."""
    try:
        value = float(offer[name])
    except (KeyError, TypeError, ValueError, OverflowError):
        value = math.nan
    if not abs(value) <= LARGEST:
        raise Refusal(
            f"{path}.{name}", "it must be a number. Give 0 for an offer that earns nothing."
        )
    return value
