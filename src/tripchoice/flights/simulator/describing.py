"""Simulated offers as a table in the `flights` layout."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tripchoice.flights.simulator.demand import Columns
from tripchoice.flights.simulator.geography import CARRIER_CODES, DAY, UNITS_PER_EURO
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.world import World


def labels(
    names: np.ndarray | Sequence[str], codes: np.ndarray, blank: np.ndarray | None = None
) -> pd.Series:
    """A text column, built without a Python string for each row."""
    return pa.array(names, pa.large_string()).take(pa.array(codes, mask=blank)).to_pandas()


def describe(offers: Columns, settings: SimulatorSettings, world: World) -> pd.DataFrame:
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
        "searched_at": pd.to_datetime(offers["searched_at"], unit="s", utc=True).as_unit("us"),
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
    if settings.walk_away:
        columns["trip_weight"] = np.ones(len(market))
    hidden = {name: offers[name] for name in ("cost_shifter", "demand_shock") if name in offers}
    return pd.DataFrame(columns | hidden, copy=False)
