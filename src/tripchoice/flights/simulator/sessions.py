"""The simulated travellers as matched sessions, with no files in between."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tripchoice.flights.simulator.demand import BOOKED, MOST_OFFERS, Columns, daily_searches
from tripchoice.flights.simulator.geography import CARRIER_CODES, DAY, UNITS_PER_EURO
from tripchoice.flights.simulator.offers import batches, show_offers
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.truth import true_probabilities
from tripchoice.flights.simulator.world import World, world_of


def simulate_sessions(settings: SimulatorSettings | None = None) -> pd.DataFrame:
    """Simulate booked searches: what a perfect matcher would make of `simulate_logs` with these settings.

    Args:
        settings: What to simulate.

    Returns:
        A row per offer in the `flights` layout, plus `true_probability`.
    """
    return pd.concat(session_batches(settings or SimulatorSettings()), ignore_index=True)


def session_batches(settings: SimulatorSettings) -> Iterator[pd.DataFrame]:
    world = world_of(settings)
    for searches in batches(day[day["fate"] == BOOKED] for day in daily_searches(settings, world)):
        yield choose(searches, show_offers(searches, settings, world), settings, world)


def choose(
    searches: pd.DataFrame, offers: Columns, settings: SimulatorSettings, world: World
) -> pd.DataFrame:
    """Describe the offers as sessions, and let each traveller pick one."""
    sessions = _describe(offers, settings, world)
    probability = true_probabilities(sessions, settings)
    search, slot = offers["search"], offers["offer_id"] - 1
    padded = np.zeros((len(searches), MOST_OFFERS))
    padded[search, slot] = probability
    passed = padded.cumsum(axis=1)
    pick = (passed < searches["choice_draw"].to_numpy()[:, None] * passed[:, -1:]).sum(axis=1)
    sessions.insert(3, "chosen", (slot == pick[search]).astype(np.int8))
    return sessions.assign(true_probability=probability)


def labels(
    names: np.ndarray | Sequence[str], codes: np.ndarray, blank: np.ndarray | None = None
) -> pd.Series:
    """A text column, built without a Python string for each row."""
    return pa.array(names, pa.large_string()).take(pa.array(codes, mask=blank)).to_pandas()


def instants(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((seconds * 1_000_000).view("datetime64[us]"), tz="UTC")


def _describe(offers: Columns, settings: SimulatorSettings, world: World) -> pd.DataFrame:
    market, returns = offers["market"], ~offers["one_way"]
    outbound, inbound = (market, 0, offers["outbound"]), (market, 1, offers["inbound"])
    weekday = (offers["trip_day"] + 3) % 7  # Monday is 0
    first, second = world.flight_carrier[..., 0], world.flight_carrier[..., 1]
    carriers = (1 << first[outbound] | 1 << second[outbound]) | returns * (
        1 << first[inbound] | 1 << second[inbound]
    )
    first_sunday = offers["trip_day"] + 1 + (5 - weekday) % 7
    search_id = pd.Series(offers["search_id"])
    columns = {
        "session_id": search_id,
        "search_id": search_id,
        "offer_id": offers["offer_id"],
        "searched_at": instants(offers["searched_at"]),
        "origin": labels(world.origin_label, market),
        "destination": labels(world.destination_label, market),
        "office": labels(world.office_names, offers["office"]),
        "days_to_trip": offers["trip_day"] - offers["searched_at"] // DAY,
        "trip_weekday": weekday,
        "stays_saturday": returns & (offers["trip_day"] + offers["stay_days"] >= first_sunday),
        "continental": world.continental[market],
        "domestic": world.domestic[market],
        "airline": labels(CARRIER_CODES, first[outbound]),
        "price": offers["price"],
        "stay_minutes": np.where(
            returns, (offers["inbound_departure"] - offers["outbound_arrival"]) / 60, np.nan
        ),
        "trip_minutes": offers["trip_minutes"],
        "connections": world.stops[outbound] + returns * world.stops[inbound],
        "airline_count": np.bitwise_count(carriers).astype(int),
        "departure_minute": world.departure[outbound],
        "arrival_minute": offers["outbound_arrival"] % DAY // 60,
        "return_departure_minute": np.where(returns, world.departure[inbound], np.nan),
        "position": offers["offer_id"] * (1.0 if settings.position_effect else np.nan),
        "currency": labels(list(UNITS_PER_EURO), offers["currency"]),
    }
    hidden = {name: offers[name] for name in ("cost_shifter", "demand_shock") if name in offers}
    return pd.DataFrame(columns | hidden, copy=False)
