"""A day's searches where travellers can walk away: their shopping trips, their repeats, and robots."""

import numpy as np
import pandas as pd

from tripchoice.flights.simulator.demand import (
    BOOKED,
    BROWSED,
    CANCELLED,
    CANCELLED_SHARE,
    MOST_OFFERS,
    POOL_STARTS,
    RECHECKED_SHARE,
    REPEATED_SHARE,
    ROBOT,
    SAME_TRIP_SHARE,
    UNLOGGED,
    UNLOGGED_SHARE,
    WALKED,
    Columns,
    draw_trips,
    echo,
    stack,
    take,
)
from tripchoice.flights.simulator.describing import describe
from tripchoice.flights.simulator.geography import DAY, HOUR
from tripchoice.flights.simulator.offers import batches, show_offers
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.truth import true_probabilities
from tripchoice.flights.simulator.world import World, stream

SWEEP_LENGTHS = (20, 100)  # the departure dates that a scraper asks for in one go
SWEEP_PACES = (2, 30)  # seconds from one to the next
POLL_PACES = (HOUR // 4, HOUR // 2, HOUR)  # of a monitor, which repeats one search all day
SEARCHES_PER_ROBOT = 58  # on average, over both kinds
USERS = 2**40


def draw_shoppers(settings: SimulatorSettings, world: World, day: int, bookings: int) -> Columns:
    """The searches of enough travellers to make about so many bookings."""
    rng = stream("shoppers", settings.seed, day)
    count = int(bookings * (1 + settings.browsing) + rng.random())
    trips = _draw_travellers(settings, world, rng, day, count)
    books = _decide(trips, settings, world, rng)
    trips["fate"] = np.where(books, BOOKED, WALKED)
    if not settings.noise:
        return trips

    rng = stream("other shoppers", settings.seed, day)
    further = rng.poisson(np.multiply([CANCELLED_SHARE, UNLOGGED_SHARE], count))
    others = _new_users(settings, world, rng, day, np.repeat([CANCELLED, UNLOGGED], further))
    others = take(others, np.flatnonzero(_decide(others, settings, world, rng)))
    booked = take(trips, np.flatnonzero(books))
    robots = rng.poisson(settings.robots * count / SEARCHES_PER_ROBOT)
    return stack(
        [
            trips,
            others,
            echo(rng, trips, REPEATED_SHARE, "searched_at", -HOUR, -20),
            echo(rng, trips, REPEATED_SHARE / 2, "searched_at", -20 * HOUR, -HOUR),
            echo(rng, booked, RECHECKED_SHARE, "booked_at", 30, HOUR),
            *(_draw_robot(settings, world, rng, day) for _ in range(robots)),
        ]
    )


def _new_users(
    settings: SimulatorSettings, world: World, rng: np.random.Generator, day: int, fate: np.ndarray
) -> Columns:
    trips = draw_trips(settings, world, rng, day, fate)
    return trips | {"user_id": rng.integers(USERS, size=len(fate))}


def _draw_travellers(
    settings: SimulatorSettings, world: World, rng: np.random.Generator, day: int, count: int
) -> Columns:
    """Some want the same trip as another traveller at their office, and decide for themselves."""
    trips = _new_users(settings, world, rng, day, np.full(count, WALKED))
    pairs = min(rng.binomial(count, SAME_TRIP_SHARE / (1 + SAME_TRIP_SHARE)), count // 2)
    first, second = slice(pairs), slice(pairs, 2 * pairs)
    for name in ("market", "office", "trip_day", "stay_days", "one_way", "trip_noise"):
        trips[name][second] = trips[name][first]
    delay = trips["booked_at"][second] - trips["searched_at"][second]
    searched_at = trips["searched_at"][first] + rng.integers(-8 * HOUR, 8 * HOUR, pairs)
    last_call = trips["trip_day"][second] * DAY - 8 * HOUR
    trips["searched_at"][second] = searched_at
    trips["booked_at"][second] = np.minimum(searched_at + delay, last_call)
    trips["offers"][second] = rng.integers(10, MOST_OFFERS + 1, pairs)
    return trips


def _decide(
    trips: Columns, settings: SimulatorSettings, world: World, rng: np.random.Generator
) -> np.ndarray:
    """Whether each traveller books one of the offers shown."""
    count = len(trips["fate"])
    chance = np.zeros(count)
    for searches in batches([pd.DataFrame(trips | {"search_id": np.arange(count)})]):
        sessions = describe(show_offers(searches, settings, world), settings, world)
        chance += np.bincount(sessions["search_id"], true_probabilities(sessions, settings), count)
    return rng.random(count) < chance


def _draw_robot(
    settings: SimulatorSettings, world: World, rng: np.random.Generator, day: int
) -> Columns:
    """A scraper sweeps a market's dates, or a monitor polls one trip. Half keep no cookie."""
    first = _new_users(settings, world, rng, day, np.array([BROWSED]))
    is_scraper = rng.random() < 0.5
    pace = rng.integers(*SWEEP_PACES) if is_scraper else rng.choice(POLL_PACES)
    count = int(rng.integers(*SWEEP_LENGTHS) if is_scraper else DAY // pace)
    searches = take(first, np.zeros(count, int))
    step = np.arange(count)
    start = day * DAY + rng.integers(DAY if is_scraper else pace)
    searches["fate"] = np.full(count, ROBOT)
    searches["searched_at"] = start + (pace * (step + 0.2 * rng.random(count))).astype(int)
    searches["search_noise"] = rng.integers(POOL_STARTS, size=count)
    if is_scraper:
        searches["trip_day"] = searches["trip_day"] + step
        searches["trip_noise"] = rng.integers(POOL_STARTS, size=count)
    if rng.random() < 0.5:
        searches["user_id"] = rng.integers(USERS, size=count)
    return searches
