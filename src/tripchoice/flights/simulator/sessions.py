"""The simulated travellers as matched sessions, with no files in between."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tripchoice.flights.simulator.demand import (
    BOOKED,
    MOST_OFFERS,
    WALKED,
    Columns,
    daily_searches,
    draw_bookers,
)
from tripchoice.flights.simulator.describing import describe
from tripchoice.flights.simulator.offers import batches, show_offers
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.shoppers import draw_shoppers
from tripchoice.flights.simulator.truth import true_probabilities
from tripchoice.flights.simulator.world import World, world_of


def simulate_sessions(settings: SimulatorSettings | None = None) -> pd.DataFrame:
    """Simulate sessions: what a perfect matcher would make of `simulate_logs` with these settings.

    Args:
        settings: What to simulate.

    Returns:
        A row per offer in the `flights` layout, plus `true_probability`. With `walk_away` there is
        a session for every shopping trip, and nothing is chosen in those that were not booked.
    """
    settings = settings or SimulatorSettings()
    world = world_of(settings)
    days = (day[day["fate"].isin([BOOKED, WALKED])] for day in searches_by_day(settings, world))
    parts = [
        choose(searches, show_offers(searches, settings, world), settings, world)
        for searches in batches(days)
    ]
    return pd.concat(parts, ignore_index=True)


def searches_by_day(settings: SimulatorSettings, world: World) -> Iterator[pd.DataFrame]:
    return daily_searches(settings, world, draw_shoppers if settings.walk_away else draw_bookers)


def choose(
    searches: pd.DataFrame, offers: Columns, settings: SimulatorSettings, world: World
) -> pd.DataFrame:
    """Describe the offers as sessions, and let each traveller who books pick one."""
    sessions = describe(offers, settings, world)
    probability = true_probabilities(sessions, settings)
    search, slot = offers["search"], offers["offer_id"] - 1
    padded = np.zeros((len(searches), MOST_OFFERS))
    padded[search, slot] = probability
    passed = padded.cumsum(axis=1)
    pick = (passed < searches["choice_draw"].to_numpy()[:, None] * passed[:, -1:]).sum(axis=1)
    pick[searches["fate"].to_numpy() == WALKED] = -1
    sessions.insert(3, "chosen", (slot == pick[search]).astype(np.int8))
    return sessions.assign(true_probability=probability)
