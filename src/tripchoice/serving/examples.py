"""Searches to try a model on. None is a real one: a saved model holds no rows of its training data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tripchoice.choice.roles import role_column
from tripchoice.flights.layouts import LAYOUTS
from tripchoice.models.base import ChoiceModel
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.storage import Stored
from tripchoice.models.table_design import TableDesign
from tripchoice.serving.rows import RowFormat

_SEARCHES, _OFFERS = 5, 6


def example_searches(model: ChoiceModel, form: RowFormat) -> dict[str, Any]:
    """The searches, and what the page needs to know of their columns."""
    layout = form.layout
    if set(form.required) <= set(LAYOUTS["flights"].columns):
        searches, source = _simulated(model, form), "These searches are simulated."
    else:
        made_up = (made_up_search(model, form, seed) for seed in range(_SEARCHES))
        searches = [{"title": f"Example {at}", "body": {"offers": rows}} for at, rows in enumerate(made_up, 1)]
        source = "These searches are made up, from the range of each column in training."
    price = role_column(form.sets([form.read(searches[0]["body"]["offers"])]), "price")
    columns = [name for name in layout.offer_columns if name in form.required or name == layout.return_departure]
    roles = ("carrier", "departure", "arrival", "return_departure", "duration", "stops", "stay")
    return {
        "source": source,
        "searches": searches,
        "columns": columns,
        "context": [name for name in layout.context if name not in columns],
        "roles": {name: role for role in roles if (name := getattr(layout, role))},
        "editable": [price] if price else [name for name in columns if name in form.numeric],
        "day_length": layout.day_length,
    }


def _simulated(model: ChoiceModel, form: RowFormat) -> list[dict[str, Any]]:
    from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions

    frame = simulate_sessions(SimulatorSettings(sessions=80, days=2, seed=7))
    frame["currency"] = form.layout.priced_in
    learnt = getattr(model, "profile_", {}).get("features", {}).get("price", {})
    if "edges" in learnt:  # the simulator's fares are in euros, and the model's may be in anything
        frame["price"] = (frame["price"] * np.median(learnt["edges"]) / frame["price"].median()).round(2)
    columns = [name for name in (*form.text, *form.numeric, "currency") if name in frame]
    searches: dict[str, list[Any]] = {}
    for _, offers in frame.groupby("session_id"):
        first = offers.iloc[0]
        if 6 <= len(offers) <= 25:
            trip = "one way" if np.isnan(first.stay_minutes) else "return"
            rows = offers[columns].astype(object).where(offers[columns].notna(), None).to_dict("records")
            searches.setdefault(f"{first.origin} to {first.destination}, {trip}", rows)
    return [{"title": title, "body": {"offers": rows}} for title, rows in searches.items()][:_SEARCHES]


def made_up_search(model: ChoiceModel, form: RowFormat, seed: int) -> list[dict[str, Any]]:
    """Each column is drawn on its own, from its quantiles in training or from the levels that the model knows."""
    random, layout = np.random.default_rng(seed), form.layout
    profile = getattr(model, "profile_", {})
    summaries = profile.get("context", {}) | profile.get("features", {})
    levels = {name: known for name, known in _known_levels(model) if known}
    rows: list[dict[str, Any]] = [{} for _ in range(_OFFERS)]
    for name in [*form.text, *form.numeric]:
        if name == getattr(layout, "instrument", None):
            continue
        values: list[Any]
        if name == layout.currency:
            values = [layout.priced_in]
        elif name in form.text:
            values = levels.get(name, ["A", "B", "C"])
        else:
            values = np.round(summaries.get(name, {}).get("edges", [1, 2, 3]), 2).tolist()
        drawn = random.permutation(len(values))
        for at, row in enumerate(rows):
            varies = name in layout.offer_columns and name not in layout.context
            row[name] = values[drawn[at % len(values) if varies else 0]]
    return rows


def _known_levels(part: Any) -> Iterator[tuple[str, list[str]]]:
    if isinstance(part, TableDesign):
        yield from ((name, levels[:20]) for name, levels in part.levels.items())
    elif isinstance(part, LinearDesign):
        for encoded in part.parts:
            yield encoded.term.name, list(filter(None, [encoded.reference, *(encoded.levels or ())]))
    elif isinstance(part, Stored | list):
        for inner in part.learnt_state().values() if isinstance(part, Stored) else part:
            yield from _known_levels(inner)
