"""Whether a traveller books at all. docs/simulator.md gives the formula that these numbers go into."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from tripchoice.flights.simulator.appraisal import (
    Appraisal,
    least,
    look_up,
    price_terms,
    time_terms,
    true_class_shares,
)
from tripchoice.flights.simulator.demand import WALKED, draw_trips, stack
from tripchoice.flights.simulator.describing import describe
from tripchoice.flights.simulator.offers import (
    EUROS_PER_SHOCK,
    MEAN_SHOCKS,
    show_offers,
    usual_markup,
)
from tripchoice.flights.simulator.seasons import seasons_of
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.tastes import TASTES, Tastes
from tripchoice.flights.simulator.world import stream, world_of

# Log odds of booking per unit of the offers' worth. A rival flight is a closer substitute than
# staying at home, so these are well below 1.
RESPONSE = {"business": 0.5, "leisure": 0.3, "everyone": 0.35}
# With this, business travellers make about 40% of the trips and 55% of the bookings.
EAGERNESS = {"business": -0.6, "leisure": 0.0, "everyone": 0.0}
# Some only look, some plan and some are ready to buy: their shares, and their log odds.
INTENTS = ((0.5, -1.5), (0.35, 0.0), (0.15, 1.5))
PER_LOG_DAY_AHEAD = -0.25
OFFICE_SPREAD = 0.3
# The travellers on whom the level of conversion is set: 40 on a day of each week of 2026.
_REFERENCE_DAYS = range(20454, 20454 + 364, 7)
_REFERENCE_TRIPS = 40
# The settings that the level depends on. Other draws from one world meet the same travellers.
_LEVEL_SETTINGS = {
    "world_seed",
    "markets",
    "offices",
    "largest_office_share",
    "travellers",
    "demand_pricing",
    "position_effect",
    "browsing",
    "walk_away",
}


def booking_chances(offers: Appraisal, name: str) -> np.ndarray:
    """For each session, the chance that a traveller of this class books one of its offers."""
    usual = SimulatorSettings(**offers.settings.model_dump(include=_LEVEL_SETTINGS))
    return _over_intents(_level(usual) + _log_odds(offers, name))


def _over_intents(log_odds: np.ndarray) -> np.ndarray:
    chances = [share * np.exp(-np.logaddexp(0, -log_odds - shift)) for share, shift in INTENTS]
    return np.sum(chances, axis=0)


def _log_odds(offers: Appraisal, name: str) -> np.ndarray:
    world = world_of(offers.settings)
    tastes = TASTES[offers.settings.travellers][name]
    searches = offers.sessions.iloc[_first_rows(offers.session)]
    by_office = stream("office conversion", world.seed).normal(size=len(world.office_names))
    office = look_up(searches["office"], world.office_names, by_office)
    days_ahead = searches["days_to_trip"].to_numpy(float)
    context = OFFICE_SPREAD * office + PER_LOG_DAY_AHEAD * np.log1p(days_ahead)
    return EAGERNESS[name] + context + RESPONSE[name] * _worth(offers, tastes, searches)


def _worth(offers: Appraisal, tastes: Tastes, searches: pd.DataFrame) -> np.ndarray:
    """How much better the offers are than the trip expected. It rises with any offer or discount.

    Comparisons between offers sway which one is booked, and not whether any is.
    """
    on_its_own = replace(
        tastes, premium=0, cheapest_of_carrier=0, avoidable_connection=0, crowding=0, log_stay=0
    )
    euros, hours = _expected_trip(searches, offers.settings)
    expected = offers.price_and_time_utility(
        tastes, price_terms(euros[offers.session]), time_terms(hours[offers.session])
    )
    advantage = offers.utility(on_its_own) - expected
    # Offers on one first flight are near-duplicates, so together they add less than their number.
    dissimilarity = 1 + tastes.crowding
    of_flight = dissimilarity * _log_sum(advantage / dissimilarity, offers.flight)
    return _log_sum(of_flight, offers.session[_first_rows(offers.flight)])


def _expected_trip(
    searches: pd.DataFrame, settings: SimulatorSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The fare that seems fair for each search, and the hours of travel. No offer changes them."""
    world = world_of(settings)
    seasons = seasons_of(world)
    market = seasons.market_of(searches)
    one_way = searches["return_departure_minute"].isna().to_numpy()
    days_ahead = searches["days_to_trip"].to_numpy(int)
    searched_at = pd.to_datetime(searches["searched_at"], utc=True)
    search_day = (searched_at - pd.Timestamp(0, tz="UTC")).dt.days.to_numpy()

    def usual(by_journey: np.ndarray) -> np.ndarray:
        outbound, inbound = np.median(by_journey, axis=2)[market].T
        return outbound + ~one_way * inbound

    markup = usual_markup(days_ahead, one_way) + seasons.demand(market, search_day + days_ahead)
    surcharge = EUROS_PER_SHOCK * MEAN_SHOCKS * settings.demand_pricing
    return usual(world.fare) * np.exp(markup) + surcharge, usual(world.minutes) / 60


@lru_cache(maxsize=8)
def _level(settings: SimulatorSettings) -> float:
    """The constant in the log odds at which `browsing` travellers walk away for each who books."""
    world = world_of(settings)
    rng = stream("reference travellers", world.seed)
    fates = np.full(_REFERENCE_TRIPS, WALKED)
    days = [draw_trips(settings, world, rng, day, fates) for day in _REFERENCE_DAYS]
    searches = pd.DataFrame(stack(days)).reset_index(names="search_id")
    sessions = describe(show_offers(searches, settings, world), settings, world)
    offers = Appraisal(sessions, settings)
    shares = true_class_shares(sessions.iloc[_first_rows(offers.session)], settings)
    log_odds = np.column_stack([_log_odds(offers, name) for name in shares])

    low, high = -30.0, 30.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        conversion = np.sum(shares.to_numpy() * _over_intents(middle + log_odds)) / len(shares)
        if conversion < 1 / (1 + settings.browsing):
            low = middle
        else:
            high = middle
    return low


def _log_sum(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    highest = -least(-values, group)
    total = np.bincount(group, np.exp(values - highest))
    return highest[_first_rows(group)] + np.log(total)


def _first_rows(group: np.ndarray) -> np.ndarray:
    """Of groups that are numbered in the order in which they first appear."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))
