"""Made-up flights that could be flown: their times, stops, stay and fares agree with one another and with the route."""

from datetime import datetime
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from tripchoice.choice.sets import Layout
from tripchoice.flights.airports import kilometres, places, positions
from tripchoice.models.base import ChoiceModel
from tripchoice.serving.typical import Typical

_DAY = 1_440
_ON_THE_GROUND, _KILOMETRES_A_MINUTE = 40, 13.5
_SHORTEST_ROUTE = 300  # kilometres
_CONNECTION_MINUTES = (80, 200)
_FARE_SPREAD = 0.12
_CONNECTION_DISCOUNT = 0.85
_SATURDAY = 5


def routes(model: ChoiceModel, typical: Typical) -> list[tuple[str, ...]]:
    """The values of the market columns to make searches for: the model's own markets, or else its busiest places."""
    columns = model.layout_.market
    own = [tuple(market.split("-")) for market in getattr(model, "markets_", [])]
    own = [market for market in own if len(market) == len(columns)]
    if len(columns) != 2:
        return own
    airports = places() if model.layout_.departure else ()
    origins, destinations = (typical.levels(name, airports)[:3] for name in columns)
    pairs = [
        (origin, destination)
        for origin, destination in product(origins, destinations)
        if origin != destination
    ]
    pairs = [pair for pair in pairs if not (airports and _distance(*pair) < _SHORTEST_ROUTE)]
    return list(dict.fromkeys([*own, *pairs]))


def flights(
    layout: Layout,
    typical: Typical,
    route: tuple[str, ...],
    offers: int,
    random: np.random.Generator,
) -> dict[str, Any]:
    """The columns of a search that depend on one another, for a layout that has a departure and a duration."""
    assert layout.duration and layout.departure
    to_duration = layout.hour_length / 60
    to_clock = layout.day_length / _DAY
    directions = 2 if layout.stay and not typical.is_mostly_blank(layout.stay) else 1
    is_on_the_map = len(route) == 2 and all(code in places() for code in route)
    if is_on_the_map:
        nonstop = _ON_THE_GROUND + _distance(*route) / _KILOMETRES_A_MINUTE
    else:
        nonstop = (
            float(typical.quantiles(layout.duration, random.uniform(0.1, 0.5)))
            / to_duration
            / directions
        )

    def clock(column: str) -> np.ndarray:
        return (
            _to_five(typical.quantiles(column, random.uniform(0.03, 0.97, offers)) / to_clock)
            % _DAY
        )

    changes = (np.arange(offers) >= 0.6 * offers) * bool(layout.stops)
    one_way = _to_five(
        nonstop
        + random.uniform(0, 15, offers)
        + changes * random.uniform(*_CONNECTION_MINUTES, offers)
    )
    leaves = clock(layout.departure)
    lands = leaves + one_way + (_clock_change(*route) if is_on_the_map else 0)
    columns: dict[str | None, Any] = {
        layout.duration: np.round(directions * one_way * to_duration, 2),
        layout.stops: directions * (changes + layout.stops_are_flights),
        layout.departure: np.round(leaves * to_clock, 2),
        layout.arrival: np.round(lands % _DAY * to_clock, 2),
        layout.stay: None,
        layout.return_departure: None,
    }
    nights = 0
    if layout.stay and directions == 2:
        usual = float(typical.quantiles(layout.stay, random.uniform(0.3, 0.8)))
        nights = max(round(usual / _DAY), int(lands.max() // _DAY) + 1)
        returns = clock(layout.return_departure or layout.departure)
        columns[layout.stay] = nights * _DAY + returns - lands
        columns[layout.return_departure] = np.round(returns * to_clock, 2)
    if layout.price:  # a trip that is long among those of training is as dear among them
        fare = typical.quantiles(
            layout.price, typical.share_below(layout.duration, directions * nonstop * to_duration)
        )
        fares = fare * _CONNECTION_DISCOUNT**changes * random.lognormal(0, _FARE_SPREAD, offers)
        columns[layout.price] = typical.rounded(layout.price, fares)
    if is_on_the_map:
        columns |= _facts_of_our_sessions(route, nights, int(random.integers(7)))
    return {name: values for name, values in columns.items() if name}


def _facts_of_our_sessions(
    route: tuple[str, ...], nights: int, weekday: int
) -> dict[str | None, Any]:
    """The context that matching derives from the route and the dates."""
    origin, destination = (places()[code] for code in route)
    return {
        "continental": int(origin.continent == destination.continent),
        "domestic": int(origin.country == destination.country),
        "trip_weekday": str(weekday),
        "stays_saturday": int((_SATURDAY - weekday) % 7 < nights),
    }


def _distance(origin: str, destination: str) -> float:
    return float(kilometres(positions([origin]), positions([destination]))[0])


def _clock_change(origin: str, destination: str) -> float:
    """In minutes, on a day in winter."""
    noon = datetime(2026, 1, 15, 12)
    there, here = (
        noon.replace(tzinfo=ZoneInfo(places()[code].zone)) for code in (destination, origin)
    )
    return (here - there).total_seconds() / 60


def _to_five(minutes: np.ndarray) -> np.ndarray:
    return 5 * np.ceil(minutes / 5)
