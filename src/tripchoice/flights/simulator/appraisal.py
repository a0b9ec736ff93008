"""How travellers see a table of offers: which class they are likely to be, and what each offer is worth."""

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
from tripchoice.flights.simulator.tastes import DEMAND_SHOCK, Peak, Tastes
from tripchoice.flights.simulator.world import World, world_of

Terms = dict[str, np.ndarray]  # by the name of the taste that weighs each


class Appraisal:
    """The attributes of the offers, worked out once for all the classes."""

    def __init__(self, sessions: pd.DataFrame, settings: SimulatorSettings) -> None:
        self.sessions = sessions
        self.settings = settings
        world = world_of(settings)
        session = pd.factorize(sessions["session_id"])[0]
        price = _euros(sessions)
        hours = _numbers(sessions, "trip_minutes") / 60
        connections = _numbers(sessions, "connections")
        self._departure = _numbers(sessions, "departure_minute")
        self._arrival = _numbers(sessions, "arrival_minute")
        self._return = _numbers(sessions, "return_departure_minute")

        carrier = look_up(sessions["airline"], CARRIER_CODES, np.arange(len(HUBS)), -1)
        known = carrier >= 0
        of_carrier = pd.factorize(session * 64 + carrier + 1)[0]
        self.session = session
        self.flight = pd.factorize(of_carrier * 1440 + self._departure.astype(int))[0]
        origin = _airport(sessions["origin"])
        destination = _airport(sessions["destination"])
        country = pd.factorize(places()["country"])[0]
        local_tastes = _market_tastes(world, origin, destination)
        self._market_price, self._market_time, self._market_hour = local_tastes

        self._of_price = price_terms(price) | {
            "premium": np.tanh((price / least(price, session) - 1) / 0.15),
            "cheapest_of_carrier": price <= least(price, of_carrier),
        }
        self._of_time = time_terms(hours)
        self._of_rest = {
            "connection": connections,
            "avoidable_connection": (connections > 0) & (least(connections, session) == 0),
            "extra_airline": _numbers(sessions, "airline_count") - 1,
            "carrier": known * world.carrier_appeal[carrier],
            "low_cost": known & (ALLIANCES[carrier] == 0),
            "home_carrier": known & (origin >= 0) & (country[HUBS[carrier]] == country[origin]),
            "crowding": np.log(np.bincount(self.flight))[self.flight],
            "log_stay": np.log1p(np.nan_to_num(_numbers(sessions, "stay_minutes")).clip(0) / 720),
        }
        position = np.nan_to_num(_numbers(sessions, "position"), nan=1)
        self._common = DEMAND_SHOCK * np.nan_to_num(_numbers(sessions, "demand_shock"))
        self._common -= settings.position_effect * np.log(position)
        self._sensitivity = _price_sensitivity(sessions, settings)

    def utility(self, tastes: Tastes) -> np.ndarray:
        liked_departure = self._departure - 240 * tastes.market_spread * self._market_hour
        liked_hours = (
            _liking(liked_departure, tastes.departure)
            + _liking(self._arrival, tastes.arrival)
            + _liking(self._return, tastes.return_departure)
        )
        scaled = self.price_and_time_utility(tastes, self._of_price, self._of_time)
        return scaled + _weigh(tastes, self._of_rest) + liked_hours + self._common

    def price_and_time_utility(self, tastes: Tastes, of_price: Terms, of_time: Terms) -> np.ndarray:
        price_scale = self._sensitivity * np.exp(tastes.market_spread * self._market_price)
        time_scale = np.exp(tastes.market_spread * self._market_time)
        return price_scale * _weigh(tastes, of_price) + time_scale * _weigh(tastes, of_time)


def price_terms(euros: np.ndarray) -> Terms:
    return {"euro": euros, "log_price": np.log(euros)}


def time_terms(hours: np.ndarray) -> Terms:
    return {"hour": hours, "log_duration": np.log(hours)}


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
        office = look_up(sessions["office"], world.office_names, world.office_business)
        weekend = _numbers(sessions, "trip_weekday") >= 4
        score = 4.6 - 1.3 * np.log1p(lead) - 2.8 * saturday - 0.9 * weekend + 1.5 * office
    business = 1 / (1 + np.exp(-score))
    return pd.DataFrame({"business": business, "leisure": 1 - business}, sessions.index)


def _weigh(tastes: Tastes, terms: Terms) -> np.ndarray:
    return np.asarray(sum(getattr(tastes, name) * values for name, values in terms.items()))


def _euros(sessions: pd.DataFrame) -> np.ndarray:
    price = _numbers(sessions, "price")
    if "currency" not in sessions:
        return price
    rates = np.array([*UNITS_PER_EURO.values()])
    return price / look_up(sessions["currency"], list(UNITS_PER_EURO), rates, 1)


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
    return look_up(place, codes.to_numpy(), codes.index.to_numpy(), -1)


def _market_tastes(world: World, origin: np.ndarray, destination: np.ndarray) -> np.ndarray:
    # The last row and column are for unknown places.
    by_pair = np.zeros((3, len(places()) + 1, len(places()) + 1))
    by_pair[:, world.origin, world.destination] = world.market_tastes.T
    return by_pair[:, origin, destination]


def look_up(
    labels: pd.Series, known: np.ndarray | list[str], values: np.ndarray, default: int = 0
) -> np.ndarray:
    codes, distinct = pd.factorize(labels, use_na_sentinel=False)
    return np.append(values, default)[pd.Index(known).get_indexer(distinct)][codes]


def _numbers(sessions: pd.DataFrame, name: str) -> np.ndarray:
    if name in ("demand_shock", "position") and name not in sessions:
        return np.full(len(sessions), np.nan)
    return sessions[name].to_numpy(float, na_value=np.nan)


def least(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    lowest = np.full(group.max(initial=0) + 1, np.inf)
    np.minimum.at(lowest, group, values)
    return lowest[group]
