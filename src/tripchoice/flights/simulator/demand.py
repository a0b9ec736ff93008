"""Who searches for what, and when: a table of searches for each day, without their offers."""

from collections.abc import Callable, Iterator
from datetime import date
from itertools import islice

import numpy as np
import pandas as pd

from tripchoice.flights.simulator.geography import DAY, HOUR, to_utc
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.world import World, stream

# What becomes of a search. An UNLOGGED one is booked, but is missing from the search logs.
# With `walk_away`, a trip's deciding search is BOOKED or WALKED, and its others are BROWSED.
BOOKED, CANCELLED, UNLOGGED, BROWSED, WALKED, ROBOT = range(6)
MOST_OFFERS = 50
POOL_STARTS = 2**20 - 1024
# Shares of the booked searches.
CANCELLED_SHARE, UNLOGGED_SHARE, REPEATED_SHARE, RECHECKED_SHARE, SAME_TRIP_SHARE = (
    0.04,
    0.05,
    0.25,
    0.03,
    0.10,
)

Columns = dict[str, np.ndarray]
DrawDay = Callable[[SimulatorSettings, World, int, int], Columns]


def day_number(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def daily_searches(
    settings: SimulatorSettings, world: World, draw_day: DrawDay
) -> Iterator[pd.DataFrame]:
    """Each UTC day's searches in order of time. A search's id tells its day and nothing of its fate."""
    first = day_number(settings.start)
    counts = np.diff(np.arange(settings.days + 1) * settings.sessions // settings.days)
    drawn = (draw_day(settings, world, first + index, count) for index, count in enumerate(counts))
    around = [next(drawn)]  # searches for the same trip can fall on the day before or after
    for day in range(first, first + settings.days):
        around = [*around[-2:], *islice(drawn, 1)]
        near = stack(around)
        today = np.flatnonzero(near["searched_at"] // DAY == day)
        searches = take(near, today[np.argsort(near["searched_at"][today], kind="stable")])
        searches["search_id"] = day * 10**8 + np.arange(len(today))
        yield pd.DataFrame(searches)


def draw_bookers(settings: SimulatorSettings, world: World, day: int, count: int) -> Columns:
    """A day's searches where so many travellers book, whatever they are shown."""
    booked = draw_trips(
        settings, world, stream("booked", settings.seed, day), day, np.full(count, BOOKED)
    )
    rng = stream("others", settings.seed, day)
    shares = [CANCELLED_SHARE * settings.noise, UNLOGGED_SHARE * settings.noise, settings.browsing]
    fates = np.repeat([CANCELLED, UNLOGGED, BROWSED], rng.poisson(np.multiply(shares, count)))
    parts = [booked, draw_trips(settings, world, rng, day, fates)]
    if settings.noise:
        parts += _echoes(rng, booked)
    return stack(parts)


def draw_trips(
    settings: SimulatorSettings, world: World, rng: np.random.Generator, day: int, fate: np.ndarray
) -> Columns:
    count = len(fate)
    market = rng.choice(world.markets, count, p=world.share)
    others = settings.offices - 1
    is_near_home = rng.random(count) < 0.6
    any_office = (others * rng.random(count) ** 2).astype(int)
    local = np.where(is_near_home, (market - 1) % others, any_office)
    office = np.where(rng.random(count) < settings.largest_office_share, 0, 1 + local)
    office_hours = (rng.normal(14, 4, count) % 24 * HOUR).astype(int)
    searched_at = day * DAY + to_utc(world.office_airport[office], day * DAY + office_hours) % DAY

    far = world.distance[market] > 3500
    short_notice = rng.random(count) < 0.4 + 0.15 * np.tanh(world.office_business[office])
    lead = np.where(short_notice, rng.gamma(1.6, 6, count), rng.gamma(1.6, 28 + 12 * far, count))
    stay = np.where(
        short_notice, rng.gamma(1.8, 1.5 + 1.5 * far, count), rng.gamma(2, 3 + 3 * far, count)
    )
    trip_day = day + np.minimum(2 + lead.astype(int), 300)

    # Most book within minutes, some sleep on it; nobody books after the earliest flight anywhere has left.
    sleeps_on_it = rng.random(count) < 0.07
    delay = np.where(
        sleeps_on_it, rng.uniform(6, 22, count) * HOUR, 45 + rng.lognormal(6, 1, count)
    )
    booked_at = np.minimum(searched_at + delay.astype(int), trip_day * DAY - 8 * HOUR)
    return {
        "fate": fate,
        "market": market,
        "office": office,
        "searched_at": searched_at,
        "booked_at": booked_at,
        "trip_day": trip_day,
        "stay_days": np.clip(stay.astype(int), world.usual_shortest_stay[market], 50),
        "one_way": rng.random(count) < 0.12,
        "offers": np.minimum(rng.integers(1, 69, count), MOST_OFFERS),
        "trip_noise": rng.integers(POOL_STARTS, size=count),
        "search_noise": rng.integers(POOL_STARTS, size=count),
        "choice_draw": rng.random(count),
    }


def _echoes(rng: np.random.Generator, booked: Columns) -> list[Columns]:
    """Unbooked searches for a booked trip at the same office: earlier tries, later checks and other travellers."""
    colleagues = echo(rng, booked, SAME_TRIP_SHARE, "searched_at", -8 * HOUR, 8 * HOUR)
    return [
        echo(rng, booked, REPEATED_SHARE, "searched_at", -HOUR, -20),
        echo(rng, booked, REPEATED_SHARE / 2, "searched_at", -20 * HOUR, -HOUR),
        echo(rng, booked, RECHECKED_SHARE, "booked_at", 30, HOUR),
        colleagues | {"offers": rng.integers(10, MOST_OFFERS + 1, len(colleagues["fate"]))},
    ]


def echo(
    rng: np.random.Generator, trips: Columns, share: float, moment: str, earliest: int, latest: int
) -> Columns:
    """A share of the trips searched once more, so many seconds after one of their moments."""
    again = take(trips, np.flatnonzero(rng.random(len(trips["fate"])) < share))
    count = len(again["fate"])
    return again | {
        "fate": np.full(count, BROWSED),
        "searched_at": again[moment] + rng.integers(earliest, latest, count),
        "search_noise": rng.integers(POOL_STARTS, size=count),
    }


def take(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def stack(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
