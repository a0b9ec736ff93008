"""The travellers' true behaviour, as a function of a table of sessions, which may have been edited."""

import numpy as np
import pandas as pd

from tripchoice.flights.simulator.geography import (
    ALLIANCES,
    CARRIER_CODES,
    HUBS,
    UNITS_PER_EURO,
    places,
)
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.tastes import DEMAND_SHOCK, TASTES, Peak, Tastes
from tripchoice.flights.simulator.world import World, world_of


def true_tastes(settings: SimulatorSettings) -> dict[str, Tastes]:
    """Each class's tastes, before `price_sensitivity` and the differences between markets.

    Args:
        settings: Those of the simulation.

    Returns:
        The tastes, by the name of their class.
    """
    return dict(TASTES[settings.travellers])


def carrier_appeal(settings: SimulatorSettings) -> pd.Series:
    """Each carrier's appeal, which `Tastes.carrier` multiplies.

    Args:
        settings: Those of the simulation.

    Returns:
        A utility for each carrier's code.
    """
    return pd.Series(world_of(settings).carrier_appeal, CARRIER_CODES)


def true_probabilities(sessions: pd.DataFrame, settings: SimulatorSettings) -> np.ndarray:
    """P(offer) = sum over classes of P(class | search) * softmax(utility of that class).

    Args:
        sessions: A table like that of `simulate_sessions`, which may have been edited.
        settings: Those that it was simulated with.

    Returns:
        A probability for each row.
    """
    session = pd.factorize(sessions["session_id"])[0]
    shares, total = true_class_shares(sessions, settings), np.zeros(len(sessions))
    for name, utility in true_utilities(sessions, settings).items():
        odds = np.exp(utility.to_numpy() + _least(-utility.to_numpy(), session))
        total += shares[name].to_numpy() * odds / np.bincount(session, odds)[session]
    return total


def true_class_shares(sessions: pd.DataFrame, settings: SimulatorSettings) -> pd.DataFrame:
    """P(class | search).

    Args:
        sessions: A table like that of `simulate_sessions`, which may have been edited.
        settings: Those that it was simulated with.

    Returns:
        A row for each of `sessions`, and a column per class.
    """
    if settings.travellers == "logit":
        return pd.DataFrame({"everyone": 1.0}, sessions.index)
    lead, saturday = _numbers(sessions, "days_to_trip"), _numbers(sessions, "stays_saturday")
    if settings.travellers == "two_classes":
        score = 1.2 - 0.03 * lead - 1.8 * saturday
    else:
        world = world_of(settings)
        office = _look_up(sessions["office"], world.office_names, world.office_business)
        weekend = _numbers(sessions, "trip_weekday") >= 4
        score = 4.6 - 1.3 * np.log1p(lead) - 2.8 * saturday - 0.9 * weekend + 1.5 * office
    business = 1 / (1 + np.exp(-score))
    return pd.DataFrame({"business": business, "leisure": 1 - business}, sessions.index)


def true_utilities(sessions: pd.DataFrame, settings: SimulatorSettings) -> pd.DataFrame:
    """The utility of each offer to each class.

    Args:
        sessions: A table like that of `simulate_sessions`, which may have been edited.
        settings: Those that it was simulated with.

    Returns:
        A row for each of `sessions`, and a column per class.
    """
    world = world_of(settings)
    session = pd.factorize(sessions["session_id"])[0]
    price = _numbers(sessions, "price")
    if "currency" in sessions:
        price = price / _look_up(
            sessions["currency"], list(UNITS_PER_EURO), np.array([*UNITS_PER_EURO.values()]), 1
        )
    hours, connections = _numbers(sessions, "trip_minutes") / 60, _numbers(sessions, "connections")
    departure, arrival, back = (
        _numbers(sessions, f"{end}_minute") for end in ("departure", "arrival", "return_departure")
    )

    carrier = _look_up(sessions["airline"], CARRIER_CODES, np.arange(len(HUBS)), -1)
    known = carrier >= 0
    of_carrier = pd.factorize(session * 64 + carrier + 1)[0]
    of_flight = pd.factorize(of_carrier * 1440 + departure.astype(int))[0]
    origin, destination = _airport(sessions["origin"]), _airport(sessions["destination"])
    country = pd.factorize(places()["country"])[0]
    market_price, market_time, market_hour = _market_tastes(world, origin, destination)

    of_price = {
        "euro": price,
        "log_price": np.log(price),
        "premium": np.tanh((price / _least(price, session) - 1) / 0.15),
        "cheapest_of_carrier": price <= _least(price, of_carrier),
    }
    of_time = {"hour": hours, "log_duration": np.log(hours)}
    of_rest = {
        "connection": connections,
        "avoidable_connection": (connections > 0) & (_least(connections, session) == 0),
        "extra_airline": _numbers(sessions, "airline_count") - 1,
        "carrier": known * world.carrier_appeal[carrier],
        "low_cost": known & (ALLIANCES[carrier] == 0),
        "home_carrier": known & (origin >= 0) & (country[HUBS[carrier]] == country[origin]),
        "crowding": np.log(np.bincount(of_flight))[of_flight],
        "log_stay": np.log1p(np.nan_to_num(_numbers(sessions, "stay_minutes")).clip(0) / 720),
    }
    common = DEMAND_SHOCK * np.nan_to_num(_numbers(sessions, "demand_shock"))
    common -= settings.position_effect * np.log(
        np.nan_to_num(_numbers(sessions, "position"), nan=1)
    )
    sensitivity = _price_sensitivity(sessions, settings)

    def utility(tastes: Tastes) -> np.ndarray:
        price_part, time_part, rest = (
            sum(getattr(tastes, name) * values for name, values in terms.items())
            for terms in (of_price, of_time, of_rest)
        )
        spread = tastes.market_spread
        liked_hours = (
            _liking(departure - 240 * spread * market_hour, tastes.departure)
            + _liking(arrival, tastes.arrival)
            + _liking(back, tastes.return_departure)
        )
        scaled = (
            sensitivity * np.exp(spread * market_price) * price_part
            + np.exp(spread * market_time) * time_part
        )
        return scaled + rest + liked_hours + common

    return pd.DataFrame(
        {name: utility(tastes) for name, tastes in true_tastes(settings).items()}, sessions.index
    )


def _price_sensitivity(sessions: pd.DataFrame, settings: SimulatorSettings) -> np.ndarray | float:
    if settings.price_sensitivity_from is None:
        return settings.price_sensitivity
    start = pd.Timestamp(settings.price_sensitivity_from, tz="UTC")
    changed = pd.to_datetime(sessions["searched_at"], utc=True) >= start
    return np.where(changed, settings.price_sensitivity, 1.0)


def _liking(minute: np.ndarray, peaks: tuple[Peak, ...]) -> np.ndarray:
    """Bell curves round the clock, read to the minute. A missing time is neither liked nor disliked."""
    curve = np.zeros(1441)
    for hour, width, height in peaks:
        hours_away = (np.arange(1440) / 60 - hour + 12) % 24 - 12
        curve[:-1] += height * np.exp(-0.5 * (hours_away / width) ** 2)
    return curve[np.where(np.isnan(minute), 1440, np.nan_to_num(minute).astype(int) % 1440)]


def _airport(place: pd.Series) -> np.ndarray:
    codes = pd.concat([places()["code"], places()["city"]]).drop_duplicates()
    return _look_up(place, codes.to_numpy(), codes.index.to_numpy(), -1)


def _market_tastes(world: World, origin: np.ndarray, destination: np.ndarray) -> np.ndarray:
    # The last row and column are for unknown places.
    by_pair = np.zeros((3, len(places()) + 1, len(places()) + 1))
    by_pair[:, world.origin, world.destination] = world.market_tastes.T
    return by_pair[:, origin, destination]


def _look_up(
    labels: pd.Series, known: np.ndarray | list[str], values: np.ndarray, default: int = 0
) -> np.ndarray:
    codes, distinct = pd.factorize(labels, use_na_sentinel=False)
    return np.append(values, default)[pd.Index(known).get_indexer(distinct)][codes]


def _numbers(sessions: pd.DataFrame, name: str) -> np.ndarray:
    if name in ("demand_shock", "position") and name not in sessions:
        return np.full(len(sessions), np.nan)
    return sessions[name].to_numpy(float, na_value=np.nan)


def _least(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    least = np.full(group.max(initial=0) + 1, np.inf)
    np.minimum.at(least, group, values)
    return least[group]
