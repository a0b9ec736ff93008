"""What stays the same from one draw to the next: markets, their schedules, offices and local tastes.

Arrays lead with the market, and each has its own random stream, so that a larger world holds a smaller one.
"""

from functools import lru_cache
from zlib import crc32

import numpy as np

from tripchoice.flights.simulator.geography import (
    AIRPORTS,
    ALLIANCES,
    HUBS,
    distances,
    place_facts,
    to_local,
)
from tripchoice.flights.simulator.settings import SimulatorSettings

RIVALS = 6  # carriers in a market
DAILY = 4  # journeys that each flies in each direction
JOURNEYS = RIVALS * DAILY
PRODUCTS = JOURNEYS * DAILY  # pairs of an outbound and an inbound journey


def stream(name: str, *seeds: int) -> np.random.Generator:
    """An independent generator for each purpose, so that one setting never reshuffles the rest."""
    return np.random.default_rng([crc32(name.encode()), *seeds])


def world_of(settings: SimulatorSettings) -> "World":
    return _world(settings.world_seed, settings.markets, settings.offices)


class World:
    """Journey arrays are [market, direction, journey], with a last axis for flights; products [market, product]."""

    def __init__(self, seed: int, markets: int, offices: int) -> None:
        self.seed, self.markets = seed, markets
        self._choose_markets()
        self._choose_carriers()
        self._schedule_journeys()
        self._pair_journeys()

        self.office_airport = self.origin[np.arange(offices) % markets]
        self.office_names = np.array([f"OFF{office:03d}" for office in range(offices)])
        self.office_business = self._draw("office business").normal(0, 0.7, offices)
        # Price, time, hour of day.
        self.market_tastes = self._draw("market tastes").normal(size=(markets, 3))
        self.carrier_appeal = self._draw("carrier appeal").normal(0, 0.3, len(HUBS))
        # A search's randomness is a window on this pool, so any search can be rebuilt alone from where it starts.
        self.pool = self._draw("pool").standard_normal(2**20, dtype=np.float32)

    def _draw(self, name: str) -> np.random.Generator:
        return stream(name, self.seed)

    def _choose_markets(self) -> None:
        self.km = distances()
        size = -1.3 * np.log(np.arange(len(AIRPORTS)) + 4)
        pull = size[:, None] + size - 0.9 * np.log(self.km + 300)  # a gravity model
        pull += self._draw("markets").gumbel(size=pull.shape)
        busiest = np.argsort(np.where(self.km > 300, -pull, np.inf), axis=None)[: self.markets]
        self.origin, self.destination = np.unravel_index(busiest, pull.shape)
        self.distance = self.km[self.origin, self.destination]
        traffic = (np.arange(self.markets) + 3.0) ** -1.0
        self.share = traffic / traffic.sum()
        # Some markets are searched by city (PAR), the others by airport (CDG).
        by_city = self._draw("city codes").random(self.markets) < 0.25
        code, city, country, continent = map(place_facts, ["code", "city", "country", "continent"])
        self.origin_label = np.where(by_city, city[self.origin], code[self.origin])
        self.destination_label = np.where(by_city, city[self.destination], code[self.destination])
        self.domestic = country[self.origin] == country[self.destination]
        self.continental = continent[self.origin] == continent[self.destination]

    def _choose_carriers(self) -> None:
        """Carriers based at either end, low-cost ones nearby, and those whose hub is least out of the way."""
        direct = self.distance[:, None]
        to_hub, from_hub = self.km[self.origin][:, HUBS], self.km[self.destination][:, HUBS]
        nearest = np.minimum(to_hub, from_hub)
        low_cost = ALLIANCES == 0
        detour = to_hub + from_hub - direct
        low_cost_fit = np.where((direct < 3000) & (nearest < 1500), -1.0, -np.inf)
        fit = np.where(low_cost, low_cost_fit, -detour / (300 + direct / 8))
        fit += 3 * (nearest < 1) + self._draw("carriers").gumbel(size=fit.shape)
        self.rivals = np.argsort(-fit, axis=1)[:, :RIVALS]
        nonstop = (nearest < 1) | low_cost | (self._draw("nonstop").random(fit.shape) < 0.2)
        self._nonstop = np.take_along_axis(nonstop & (direct < 13_500), self.rivals, axis=1)
        self._flown = np.take_along_axis(direct + detour, self.rivals, axis=1)

    def _schedule_journeys(self) -> None:
        shape = (self.markets, 2, JOURNEYS)
        slot, rival = np.arange(JOURNEYS) % DAILY, np.arange(JOURNEYS) // DAILY
        hour, wait, extra, shared, twin, peak = np.moveaxis(
            self._draw("journeys").random((*shape, 6)), -1, 0
        )
        carrier = np.broadcast_to(self.rivals[:, None, rival], shape)
        nonstop = self._nonstop[:, None, rival]
        self.stops = np.where(nonstop, 0, 1 + (extra < 0.1))
        # Local minute, 06:00 to 23:00.
        self.departure = 5 * ((360 + 255 * (slot + hour)) // 5).astype(int)
        flying = np.where(nonstop, self.distance[:, None, None], self._flown[:, None, rival]) / 13.5
        minutes = (
            flying + 40 * (1 + self.stops) + np.where(nonstop, 15 * wait, self.stops * 45 * 9**wait)
        )
        self.minutes = 5 * (minutes // 5).astype(int)
        self.flight_carrier = np.repeat(carrier[..., None], 3, axis=-1)
        self.flight_carrier[..., 1] = np.where((shared < 0.2) & ~nonstop, partner(carrier), carrier)
        self.flight_number = self._draw("flight numbers").integers(1, 3000, (*shape, 3))

        # Near-duplicates: the first flight of the journey before, with a later connection.
        twins = (slot == 1) & (twin < 0.4) & ~nonstop
        before = np.roll(twins, -1, axis=-1)
        self.departure[twins] = self.departure[before]
        self.flight_number[..., 0][twins] = self.flight_number[..., 0][before]
        self.minutes[twins] = self.minutes[before] + 5 * (8 + 40 * wait[twins]).astype(int)

        level = np.where(ALLIANCES == 0, -0.3, 0) + self._draw("carrier fares").normal(
            0, 0.08, len(HUBS)
        )
        local_level = self._draw("market fares").normal(0, 0.1, (self.markets, 1, RIVALS))[
            ..., rival
        ]
        base = 35 + 0.11 * self.distance[:, None, None] ** 0.86
        log_markup = level[carrier] + local_level + 0.12 * nonstop + 0.06 * (3 * peak).astype(int)
        self.fare = base * np.exp(log_markup)

    def _pair_journeys(self) -> None:
        """Most products return with the same carrier."""
        market, product = np.arange(self.markets)[:, None], np.arange(PRODUCTS)
        self.outbound = product // DAILY
        mixed, other = np.moveaxis(
            self._draw("products").random((self.markets, PRODUCTS, 2)), -1, 0
        )
        rival = np.where(mixed < 0.15, (other * RIVALS).astype(int), self.outbound // DAILY)
        self.inbound = rival * DAILY + product % DAILY

        midwinter = np.full(self.markets, np.datetime64("2026-01-15", "s").astype(int))
        shift = (to_local(self.destination, midwinter) - to_local(self.origin, midwinter)) // 60
        arrival = (self.departure + self.minutes)[:, 0, self.outbound] + shift[:, None]
        # The fewest days between the two departures that leave four hours on the ground.
        self.shortest_stay = np.ceil(
            (arrival + 240 - self.departure[market, 1, self.inbound]) / 1440
        ).astype(int)
        self.usual_shortest_stay = np.maximum(
            np.quantile(self.shortest_stay, 0.3, axis=1, method="higher"), 0
        )


def partner(carrier: np.ndarray) -> np.ndarray:
    """The next carrier of the same alliance, which shares flights and codes."""
    following = np.arange(len(ALLIANCES))
    for alliance in np.unique(ALLIANCES):
        members = np.flatnonzero(alliance == ALLIANCES)
        following[members] = np.roll(members, -1)
    return following[carrier]


_world = lru_cache(maxsize=2)(World)
