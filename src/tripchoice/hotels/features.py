"""Candidates for a search, and what the trees know of each."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tripchoice.hotels.events import Events, narrow
from tripchoice.hotels.layout import BOOKED, COUNTRY, DESTINATION, MARKET
from tripchoice.hotels.rates import Rates, smooth

TYPE, PACKAGE = "srch_destination_type_id", "is_package"
_TRIP = (PACKAGE, "party", "stay", "notice", "season")
_AREAS = {
    "world": (),
    "continent": ("hotel_continent",),
    "country": (COUNTRY,),
    "country_type": (COUNTRY, TYPE),
    "market": (MARKET,),
    "market_type": (MARKET, TYPE),
    "destination": (MARKET, DESTINATION),
    "destination_package": (MARKET, DESTINATION, PACKAGE),
    "destination_stay": (MARKET, DESTINATION, "stay"),
    "destination_bookings": (MARKET, DESTINATION, BOOKED),
    "market_block": (COUNTRY, "market_block"),
    "destination_block": (COUNTRY, "destination_block"),
    "origin": (COUNTRY, "user_location_region", "reach"),
    "kind": (COUNTRY, "destination_kind"),
}
_IN_MARKET = {
    f"market_{name}": (MARKET, name) for name in (*_TRIP, "user_location_country", "user_location_region", "reach")
}
_IN_WORLD = {
    f"world_{name}": (name,)
    for name in (*_TRIP, "site_name", TYPE, "user_location_country", "reach", "weekend", "channel")
}
TABLES = _AREAS | _IN_MARKET | _IN_WORLD
_SEARCH = (
    "nights",
    "weekend",
    "distance_band",
    "srch_rm_cnt",
    "is_mobile",
    "lead",
    "month",
    PACKAGE,
    "srch_adults_cnt",
    "srch_children_cnt",
    TYPE,
)


class Candidates(NamedTuple):
    popularity: np.ndarray
    """(searches, clusters) log shares."""
    clusters: np.ndarray
    """(searches, candidates)"""
    features: np.ndarray
    """(searches, candidates, features)"""
    names: list[str]


def with_bands(events: Events, destination_kinds: np.ndarray) -> Events:
    """Adds the coarse columns that rates are counted by."""

    def band(name: str, edges: list[int]) -> np.ndarray:
        values = events[name]
        return np.add.reduce([values >= edge for edge in edges], dtype=np.int8)

    return events.with_columns(
        party=np.where(events["srch_children_cnt"] > 0, np.int8(4), band("srch_adults_cnt", [0, 2, 3])),
        stay=band("nights", [0, 2, 4]),
        notice=band("lead", [0, 4, 30]),
        season=events["month"] // 3,
        weekend=(events["weekday"] == 4) | (events["weekday"] == 5),
        reach=band("distance_band", [0, 14, 17, 20]),
        # Neighbouring ids tend to be neighbouring places.
        market_block=events[MARKET] // 16,
        destination_block=narrow(events[DESTINATION] // np.int16(500)),
        destination_kind=destination_kinds,
    )


class Describer:
    """Features from one set of rates: all of them when recommending, and those of other users in training."""

    def __init__(self, rates: Rates, candidates: int) -> None:
        self.rates, self.count = rates, min(candidates, rates.n_clusters_)

    def describe(self, searches: Events, history: dict[str, np.ndarray]) -> Candidates:
        popularity, promise, by_cluster, by_search = self._rates(searches)
        promise += history["own_market_recent"] + history["own_market_bookings"]
        promise *= 1 + np.minimum(history["own_bookings"], 2)
        clusters = np.argsort(-promise, axis=1, kind="stable")[:, : self.count]
        by_cluster |= history
        by_search |= {f"all_{name}": history[name].sum(axis=1) for name in ("own_bookings", "own_market_recent")}
        by_search |= {name: searches[name] for name in _SEARCH}
        cells = clusters + np.arange(len(searches))[:, None] * promise.shape[1]
        columns = {name: values.take(cells) for name, values in by_cluster.items()}
        columns |= {name: values[:, None] for name, values in by_search.items()}
        columns |= {name: values[clusters] for name, values in self._traits.items()}
        features = np.empty((len(columns), *clusters.shape), dtype=np.float32)
        for place, values in enumerate(columns.values()):
            features[place] = values
        return Candidates(np.log(popularity), clusters, features.transpose(1, 2, 0).copy(), list(columns))

    def _rates(self, searches: Events) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]:
        searches = searches.with_columns(**{BOOKED: np.ones(len(searches), np.int8)})  # asks for the bookings' rates
        counts = {name: self.rates.of(name, searches) for name in TABLES}
        here, market = counts["destination"], counts["market"]
        # Destinations of one type divide a market between them, so they say less of each other than other types do.
        alike, unlike = (counts["market_type"] - here).clip(0), (market - counts["market_type"]).clip(0)
        world = smooth(counts["world"], 1 / here.shape[1], 1)
        country = smooth(counts["country"], smooth(counts["continent"], world, 100), 60)
        prior = smooth(counts["country_type"], country, 100)
        in_market = smooth(market, country, 10)
        popularity = smooth(here, smooth(unlike + 0.15 * alike + 0.3 * here, prior, 8), 7)
        market_company = smooth(market @ self._market_company, prior, 1)
        company = smooth(here @ self._destination_company, market_company, 1)
        by_cluster = {
            "popularity": popularity,
            "popularity_to_best": popularity / popularity.max(axis=1, keepdims=True),
            "world": world,
            "country": country,
            "prior": prior,
            "market": in_market,
            "market_company": market_company / prior,
            "destination_company": company / prior,
            "market_block": smooth((counts["market_block"] - market).clip(0), country, 60) / country,
            "destination_block": smooth((counts["destination_block"] - here).clip(0), country, 100) / country,
        }
        by_search = {}
        for name, values in {"here": here, "alike": alike, "unlike": unlike}.items():
            by_cluster |= {f"{name}_count": values, f"{name}_share": smooth(values, 0, 1)}
            by_search[f"{name}_total"] = values.sum(axis=1)
        lifts = [
            (("destination_package", "destination_stay", "destination_bookings"), popularity, 5),
            (("origin", "kind"), country, 60),
            ((*_IN_MARKET, "market_type"), in_market, 15),
            (_IN_WORLD, world, 300),
        ]
        for names, base, strength in lifts:
            by_cluster |= {name: smooth(counts[name], base, strength) / base for name in names}
        for area in ("market", "world"):
            by_cluster[f"{area}_trip"] = np.prod([by_cluster[f"{area}_{name}"] for name in _TRIP], axis=0)
        return popularity, popularity * by_cluster["destination_company"] ** 0.4, by_cluster, by_search

    @cached_property
    def _market_company(self) -> np.ndarray:
        return _company(self.rates.table("market"))

    @cached_property
    def _destination_company(self) -> np.ndarray:
        return _company(self.rates.table("destination"))

    @cached_property
    def _traits(self) -> dict[str, np.ndarray]:
        """Where a cluster lies among the others, so that one split can take in several that are alike."""
        traits = {}
        for name in ("destination", "market", *(f"world_{name}" for name in _TRIP[:4])):
            table = self.rates.table(name)
            values = np.arange(len(table)) if name in _IN_WORLD else np.log1p(table.sum(axis=1))
            traits[f"usual_{name}"] = values @ table / (table.sum(axis=0) + 1e-6)
        return traits


def _company(table: np.ndarray) -> np.ndarray:
    """(clusters, clusters): given an event of one cluster, the shares of the other events in the same place."""
    scaled = table / table.sum(axis=1, keepdims=True).clip(8)
    pairs = scaled.T @ table
    pairs[np.diag_indices_from(pairs)] -= (scaled * table.clip(max=1)).sum(axis=0)
    return smooth(pairs.clip(0), 1 / len(pairs), 2)
