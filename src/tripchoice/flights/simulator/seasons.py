"""Demand and costs by market and date, for travellers who can walk away. Airlines see both, and price accordingly."""

from functools import lru_cache

import numpy as np
import pandas as pd

from tripchoice.errors import InputError
from tripchoice.flights.simulator.world import World, stream

# Standard deviations of the log of what travellers are ready to pay.
MARKET_SPREAD = 0.15
SEASON_SPREAD = 0.12  # by week of travel, in every market at once
EVENT_SPREAD = 0.06  # by week of travel, in one market
WEEKDAY_DEMAND = np.array([0.02, -0.06, -0.06, 0.0, 0.08, -0.03, 0.05])  # from Monday
PASS_THROUGH = 0.8  # the share of that which airlines add to the log of their fares
SHARED_COST_SPREAD = 0.7  # of the instrument's part that all the offers of a market and day share
WEEKS = 52
COST_DAYS = 365


class Seasons:
    """Markets that the logs name alike, such as two airports searched as one city, count as one."""

    def __init__(self, world: World) -> None:
        names = pd.Index(world.origin_label + "-" + world.destination_label)
        self._first_markets = pd.Series(np.arange(world.markets), names)[~names.duplicated()]
        self._named_alike = self._first_markets[names].to_numpy()

        by_market = stream("market demand", world.seed).normal(size=(world.markets, 1))
        by_week = stream("seasons", world.seed).normal(size=WEEKS)
        # Each week shares half of its demand with the next.
        season = (by_week + np.roll(by_week, 1)) / np.sqrt(2)
        events = stream("events", world.seed).normal(size=(world.markets, WEEKS))
        self._demand = MARKET_SPREAD * by_market + SEASON_SPREAD * season + EVENT_SPREAD * events
        costs = stream("shared costs", world.seed).normal(size=(world.markets, COST_DAYS))
        self._costs = SHARED_COST_SPREAD * costs

    def market_of(self, sessions: pd.DataFrame) -> np.ndarray:
        names = sessions["origin"].astype(str) + "-" + sessions["destination"].astype(str)
        found = names.map(self._first_markets)
        if found.isna().any():
            raise InputError(
                f"The simulated world has no market {names[found.isna()].iloc[0]}, so nobody knows "
                "what fare to expect there. Use the settings that these sessions were made with."
            )
        return found.to_numpy(int)

    def demand(self, market: np.ndarray, trip_day: np.ndarray) -> np.ndarray:
        """The log of what travellers are ready to pay, over what they are on an ordinary day."""
        week, weekday = np.divmod(trip_day + 3, 7)
        return self._demand[self._named_alike[market], week % WEEKS] + WEEKDAY_DEMAND[weekday]

    def shared_cost(self, market: np.ndarray, search_day: np.ndarray) -> np.ndarray:
        """Fuel and charges on the day of the search, which move fares and not travellers."""
        return self._costs[self._named_alike[market], search_day % COST_DAYS]


seasons_of = lru_cache(maxsize=2)(Seasons)
