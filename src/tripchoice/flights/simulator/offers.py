"""The offers that each search shows. They follow from the search's row alone, whatever else is in the batch."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from tripchoice.flights.simulator.demand import BROWSED, ROBOT, Columns
from tripchoice.flights.simulator.geography import (
    COUNTRY_CURRENCIES,
    DAY,
    UNITS_PER_EURO,
    places,
    to_local,
    to_utc,
)
from tripchoice.flights.simulator.seasons import PASS_THROUGH, seasons_of
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.world import DAILY, JOURNEYS, PRODUCTS, RIVALS, World
from tripchoice.tables.batches import in_batches

BATCH_SEARCHES = 4096
EUROS_PER_SHOCK = 30.0  # what one standard deviation of demand, or of cost, adds to a fare
MEAN_SHOCKS = 4  # so that the shocks seldom take anything off a fare
_RATES = np.array(list(UNITS_PER_EURO.values()))
_CARRIED = ("search_id", "searched_at", "market", "office", "trip_day", "stay_days", "one_way")


def batches(days: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Regroup searches so that small days share a batch and large days stay within memory."""
    return in_batches(days, BATCH_SEARCHES, pd.concat)


def show_offers(searches: pd.DataFrame, settings: SimulatorSettings, world: World) -> Columns:
    """A row per offer, in display order. `search` is the row of `searches`; flight times are local seconds."""
    market, one_way = searches["market"].to_numpy(), searches["one_way"].to_numpy()[:, None]
    trip_noise = sliding_window_view(world.pool, RIVALS + 2 * JOURNEYS + PRODUCTS)[
        searches["trip_noise"].to_numpy()
    ]
    search_noise = sliding_window_view(world.pool, 2 * JOURNEYS)[
        searches["search_noise"].to_numpy()
    ]
    inbound = world.inbound[market]

    def both_ways(by_journey: np.ndarray) -> np.ndarray:
        return by_journey[:, 0, world.outbound] + ~one_way * np.take_along_axis(
            by_journey[:, 1], inbound, axis=1
        )

    fare = both_ways(_journey_fares(searches, world, trip_noise, search_noise))
    minutes = both_ways(world.minutes[market])
    possible = np.where(
        one_way,
        np.arange(PRODUCTS) % DAILY == 0,
        world.shortest_stay[market] <= searches["stay_days"].to_numpy()[:, None],
    )
    # The search engine favours cheap and quick products, and some are sold out.
    merit = np.where(
        possible, np.log(fare) + 0.3 * np.log(minutes) + 0.3 * trip_noise[:, -PRODUCTS:], np.inf
    )
    counts = np.minimum(searches["offers"].to_numpy(), possible.sum(axis=1))
    last_shown = np.take_along_axis(np.sort(merit, axis=1), counts[:, None] - 1, axis=1)
    shown = merit <= last_shown

    hidden = {}
    if settings.walk_away:
        demand = seasons_of(world).demand(market, searches["trip_day"].to_numpy())
        fare = fare * np.exp(PASS_THROUGH * demand)[:, None]
    if settings.demand_pricing:
        hidden["demand_shock"] = _product_noise(searches, world, 1)
        hidden["cost_shifter"] = _product_noise(searches, world, 2)
        if settings.walk_away:
            search_day = searches["searched_at"].to_numpy() // DAY
            shared_cost = seasons_of(world).shared_cost(market, search_day)
            hidden["cost_shifter"] = hidden["cost_shifter"] + shared_cost[:, None]
        fare = np.maximum(fare + EUROS_PER_SHOCK * (MEAN_SHOCKS + sum(hidden.values())), 10)
    browsed = np.isin(searches["fate"].to_numpy(), [BROWSED, ROBOT])[:, None]
    if settings.noise and browsed.any():
        fare = np.where(
            browsed, fare * np.exp(settings.fare_drift * _product_noise(searches, world, 4)), fare
        )
    display = (
        fare * np.exp(0.3 * _product_noise(searches, world, 3))
        if settings.position_effect
        else fare
    )
    order = np.argsort(np.where(shown, display, np.inf), axis=1, kind="stable")
    search, position = np.nonzero(np.arange(PRODUCTS) < counts[:, None])
    product = order[search, position]

    offers = {name: searches[name].to_numpy()[search] for name in _CARRIED}
    offers |= {
        name: values[search, product].astype(float).round(4) for name, values in hidden.items()
    }
    currency = office_currencies(settings, world)[offers["office"]]
    offers |= {
        "search": search,
        "offer_id": position + 1,
        "outbound": world.outbound[product],
        "inbound": inbound[search, product],
        "trip_minutes": minutes[search, product],
        "currency": currency,
        "price": convert(fare[search, product], 0, currency),
    }
    return offers | _flight_times(offers, world)


def office_currencies(settings: SimulatorSettings, world: World) -> np.ndarray:
    """Each office's currency, as a position in UNITS_PER_EURO."""
    codes = list(UNITS_PER_EURO)
    own = places()["country"].map(
        lambda country: codes.index(COUNTRY_CURRENCIES.get(country, "EUR"))
    )
    return own.to_numpy()[world.office_airport] * settings.local_currencies


def convert(price: np.ndarray, source: np.ndarray | int, target: np.ndarray) -> np.ndarray:
    return np.round(price / _RATES[source] * _RATES[target], 2)


def usual_markup(lead: np.ndarray, one_way: np.ndarray) -> np.ndarray:
    """What short notice and a single journey add to the log of every fare."""
    return 0.45 * np.exp(-lead / 12) + 0.15 * one_way


def _journey_fares(
    searches: pd.DataFrame, world: World, trip_noise: np.ndarray, search_noise: np.ndarray
) -> np.ndarray:
    """Fares move in booking classes, so many offers tie; a few classes open or close between two searches."""
    lead = (searches["trip_day"] - searches["searched_at"] // DAY).to_numpy()
    level = usual_markup(lead, searches["one_way"].to_numpy())
    by_carrier = np.repeat(trip_noise[:, None, :RIVALS], DAILY, axis=2)
    seats_sold = trip_noise[:, RIVALS:-PRODUCTS] + 0.2 * search_noise
    booking_class = np.maximum(np.round(seats_sold), 0).reshape(-1, 2, JOURNEYS)
    log_markup = level[:, None, None] + 0.15 * by_carrier + 0.2 * booking_class
    return world.fare[searches["market"].to_numpy()] * np.exp(log_markup)


def _product_noise(searches: pd.DataFrame, world: World, part: int) -> np.ndarray:
    return sliding_window_view(world.pool, PRODUCTS)[
        searches["search_noise"].to_numpy() + part * PRODUCTS
    ]


def _flight_times(offers: Columns, world: World) -> Columns:
    market = offers["market"]
    ends = world.origin[market], world.destination[market]
    times: Columns = {}
    for direction, name in enumerate(["outbound", "inbound"]):
        journey = market, direction, offers[name]
        departure = (
            offers["trip_day"] + direction * offers["stay_days"]
        ) * DAY + 60 * world.departure[journey]
        landing = to_utc(ends[direction], departure) + 60 * world.minutes[journey]
        times |= {
            f"{name}_departure": departure,
            f"{name}_arrival": to_local(ends[1 - direction], landing),
        }
    return times
