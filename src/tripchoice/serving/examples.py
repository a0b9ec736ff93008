"""Searches to try a model on, made up from what it knows of its columns. None is a row of its training data."""

from itertools import product
from typing import Any

import numpy as np

from tripchoice.choice.roles import role_column
from tripchoice.models.base import ChoiceModel
from tripchoice.serving.example_flights import flights, routes
from tripchoice.serving.rows import RowFormat
from tripchoice.serving.typical import Typical

_SEARCHES, _MOST_OFFERS = 5, 8
_CARRIERS = 4
_SPREAD = 0.15
_ROLES = ("carrier", "departure", "arrival", "return_departure", "duration", "stops", "stay")


def example_searches(model: ChoiceModel, form: RowFormat) -> dict[str, Any]:
    """The searches, and what the page needs to know of their columns."""
    layout, typical = form.layout, Typical(model)
    markets = routes(model, typical)[:_SEARCHES]
    searches = []
    for number, market in enumerate(markets or [()] * _SEARCHES):
        offers = _made_up(model, form, typical, market, number)
        searches.append(
            {"title": " to ".join(market) or f"Example {number + 1}", "body": {"offers": offers}}
        )
    price = role_column(form.sets([form.read(offers)]), "price")
    columns = [
        name for name in layout.offer_columns if name in offers[0] and name not in layout.context
    ]
    return {
        "source": "These searches are made up, from the usual values of each column in training.",
        "searches": searches,
        "columns": columns,
        "context": [name for name in layout.context if name not in layout.market or not markets],
        "roles": {getattr(layout, role): role for role in _ROLES if getattr(layout, role)},
        "label": _label(form),
        "price": price,
        "editable": [price] if price else [name for name in columns if name in form.numeric],
        "day_length": layout.day_length,
        "hour_length": layout.hour_length,
    }


def made_up_search(model: ChoiceModel, form: RowFormat, seed: int) -> list[dict[str, Any]]:
    """The offers of one search, in no particular market."""
    return _made_up(model, form, Typical(model), (), seed)


def _label(form: RowFormat) -> str | None:
    """The column that names an offer: its carrier, or else its first category."""
    categories = [
        name
        for name in form.layout.offer_columns
        if name in form.text and name not in form.layout.context
    ]
    return form.layout.carrier or next(iter(categories), None)


def _made_up(
    model: ChoiceModel, form: RowFormat, typical: Typical, market: tuple[str, ...], seed: int
) -> list[dict[str, Any]]:
    layout, random = form.layout, np.random.default_rng(seed)
    count = min(typical.profile.get("largest_session", _MOST_OFFERS), _MOST_OFFERS)
    has_timetable = bool(layout.departure and layout.duration)
    columns = _drawn_alone(form, typical, count, random, has_timetable=has_timetable)
    if has_timetable:
        trips = flights(layout, typical, market, count, random)
        columns |= {name: values for name, values in trips.items() if name in columns}
    if layout.carrier:
        columns[layout.carrier] = random.choice(
            typical.levels(layout.carrier)[:_CARRIERS] or ["A", "B", "C"], count
        )
    if layout.currency and layout.priced_in:
        columns[layout.currency] = layout.priced_in
    columns |= dict(zip(layout.market, market, strict=False))

    listed = {name: np.broadcast_to(values, count).tolist() for name, values in columns.items()}
    offers = [{name: values[at] for name, values in listed.items()} for at in range(count)]
    if not has_timetable:
        offers = _as_alternatives(offers, form, typical, random)
    for absence in model.absences_:
        for offer in offers:
            if absence.label and offer.get(absence.label) in absence.levels:
                offer[absence.column] = None
    return [{name: _plain(value) for name, value in offer.items()} for offer in offers]


def _drawn_alone(
    form: RowFormat,
    typical: Typical,
    count: int,
    random: np.random.Generator,
    *,
    has_timetable: bool,
) -> dict[str, Any]:
    """Each column on its own: a value for each offer, or one for the whole search."""
    layout = form.layout
    columns: dict[str, Any] = {}
    for name in [*form.text, *form.numeric]:
        if name == layout.instrument:
            continue
        varies = name in layout.offer_columns and name not in layout.context
        if name in form.text:
            columns[name] = _categories(typical.levels(name), count, random, varies=varies)
        elif not varies:
            columns[name] = typical.quantiles(name, random.uniform(0.1, 0.9))
        elif has_timetable:  # at random, a nonstop could have two airlines
            columns[name] = typical.quantiles(name, 0.5)
        else:
            columns[name] = typical.quantiles(
                name, (random.permutation(count) + random.random()) / count
            )
    return columns


def _as_alternatives(
    offers: list[dict[str, Any]], form: RowFormat, typical: Typical, random: np.random.Generator
) -> list[dict[str, Any]]:
    """Where offers are alternatives such as modes, each comes once, with values near those usual for it."""
    alternatives = typical.profile.get("alternatives")
    if not alternatives or len({offer[alternatives["column"]] for offer in offers}) < 2:
        return offers
    offers = list({offer[alternatives["column"]]: offer for offer in offers}.values())
    for offer, name in product(offers, form.numeric):
        median = typical.median_of(offer, name)
        if median is not None and name in offer and name not in form.layout.context:
            factor = 1 if typical.is_count(name) else random.lognormal(0, _SPREAD)
            offer[name] = float(typical.rounded(name, np.array(median * factor)))
    return offers


def _categories(levels: list[str], count: int, random: np.random.Generator, *, varies: bool) -> Any:
    """A blank where the model knows no common level."""
    if not levels:
        return None
    if varies:
        return random.permutation(np.resize(levels[:count], count))
    return random.choice(levels[:count])


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
