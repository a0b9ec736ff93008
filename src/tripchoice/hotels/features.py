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
    f"market_{name}": (MARKET, name)
    for name in (*_TRIP, "user_location_country", "user_location_region", "reach")
}
_IN_WORLD = {
    f"world_{name}": (name,)
    for name in (*_TRIP, "site_name", TYPE, "user_location_country", "reach", "weekend", "channel")
}
TABLES = _AREAS | _IN_MARKET | _IN_WORLD
_LIFTS = [
    (("destination_package", "destination_stay", "destination_bookings"), "popularity", 5),
    (("origin", "kind"), "country", 60),
    ((*_IN_MARKET, "market_type"), "market", 15),
    (tuple(_IN_WORLD), "world", 300),
]
"""Tables, the shares that they are compared with, and how many events those shares count for."""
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


Columns = dict[str, np.ndarray]


class Candidates(NamedTuple):
    popularity: np.ndarray
    """(searches, clusters) log shares."""
    clusters: np.ndarray
    """(searches, candidates)"""
    features: np.ndarray
    """(searches, candidates, features)"""
    names: list[str]


def with_bands(events: Events, destination_kinds: np.ndarray) -> Events:
    """The events, with the coarse columns that rates are counted by. Saved rates hold these names."""

    def band(name: str, edges: list[int]) -> np.ndarray:
        return np.add.reduce([events[name] >= edge for edge in edges], dtype=np.int8)

    has_children = events["srch_children_cnt"] > 0
    adults = band("srch_adults_cnt", [0, 2, 3])
    return events.with_columns(
        party=np.where(has_children, np.int8(4), adults),
        stay=band("nights", [0, 2, 4]),
        notice=band("lead", [0, 4, 30]),
        season=events["month"] // 3,
        weekend=(events["weekday"] == 4) | (events["weekday"] == 5),
        reach=band("distance_band", [0, 14, 17, 20]),  # how far the user is from the hotel
        # Neighbouring ids tend to be neighbouring places.
        market_block=events[MARKET] // 16,
        destination_block=narrow(events[DESTINATION] // np.int16(500)),
        destination_kind=destination_kinds,
    )


class Describer:
    """Features from one set of rates: all of them when recommending, and those of other users in training.

    Saved trees and networks know a feature by its place, so the order in which they are made must not change.
    """

    def __init__(self, rates: Rates, candidates: int) -> None:
        self.rates = rates
        self.count = min(candidates, rates.n_clusters_)

    def describe(self, searches: Events, history: Columns) -> Candidates:
        """Each search's candidates and their features. `history` is what `History.before` gives."""
        as_bookings = searches.with_columns(**{BOOKED: np.ones(len(searches), np.int8)})
        counts = {name: self.rates.of(name, as_bookings) for name in TABLES}
        nearby = _nearby_counts(counts)

        by_cluster = self._shares(counts, nearby)
        for name, values in nearby.items():
            by_cluster[f"{name}_count"] = values
            by_cluster[f"{name}_share"] = smooth(values, 0, 1)
        by_cluster |= _lifts(counts, by_cluster)
        by_cluster |= history

        by_search = {f"{name}_total": values.sum(axis=1) for name, values in nearby.items()}
        for name in ("own_bookings", "own_market_recent"):
            by_search[f"all_{name}"] = history[name].sum(axis=1)
        for name in _SEARCH:
            by_search[name] = searches[name]

        clusters = self._shortlist(by_cluster)
        first_cells = np.arange(len(searches)) * self.rates.n_clusters_
        cells = first_cells[:, None] + clusters
        columns = {name: values.take(cells) for name, values in by_cluster.items()}
        columns |= {name: values[:, None] for name, values in by_search.items()}
        columns |= {name: values[clusters] for name, values in self._traits.items()}
        features = np.empty((len(columns), *clusters.shape), dtype=np.float32)
        for place, values in enumerate(columns.values()):
            features[place] = values
        return Candidates(
            popularity=np.log(by_cluster["popularity"]),
            clusters=clusters,
            features=features.transpose(1, 2, 0).copy(),
            names=list(columns),
        )

    def _shortlist(self, by_cluster: Columns) -> np.ndarray:
        """The likeliest clusters by a rough score, which favours those that the user has been to."""
        score = by_cluster["popularity"] * by_cluster["destination_cooccurrence"] ** 0.4
        score += by_cluster["own_market_recent"] + by_cluster["own_market_bookings"]
        score *= 1 + np.minimum(by_cluster["own_bookings"], 2)
        return np.argsort(-score, axis=1, kind="stable")[:, : self.count]

    def _shares(self, counts: Columns, nearby: Columns) -> Columns:
        """Each cluster's share of ever smaller areas, each pulled toward the one around it."""
        here = nearby["here"]
        world = smooth(counts["world"], 1 / self.rates.n_clusters_, 1)
        continent = smooth(counts["continent"], world, 100)
        country = smooth(counts["country"], continent, 60)
        prior = smooth(counts["country_type"], country, 100)
        # Destinations of one type divide a market between them, so they say less of each other than other types do.
        around = smooth(nearby["unlike"] + 0.15 * nearby["alike"] + 0.3 * here, prior, 8)
        popularity = smooth(here, around, 7)

        found_in_market = smooth(counts["market"] @ self._market_cooccurrence, prior, 1)
        found_here = smooth(here @ self._destination_cooccurrence, found_in_market, 1)
        next_markets = (counts["market_block"] - counts["market"]).clip(0)
        next_destinations = (counts["destination_block"] - here).clip(0)
        return {
            "popularity": popularity,
            "popularity_to_best": popularity / popularity.max(axis=1, keepdims=True),
            "world": world,
            "country": country,
            "prior": prior,
            "market": smooth(counts["market"], country, 10),
            "market_cooccurrence": found_in_market / prior,
            "destination_cooccurrence": found_here / prior,
            "market_block": smooth(next_markets, country, 60) / country,
            "destination_block": smooth(next_destinations, country, 100) / country,
        }

    @cached_property
    def _market_cooccurrence(self) -> np.ndarray:
        return _cooccurrence(self.rates.table("market"))

    @cached_property
    def _destination_cooccurrence(self) -> np.ndarray:
        return _cooccurrence(self.rates.table("destination"))

    @cached_property
    def _traits(self) -> Columns:
        """Where a cluster lies among the others, so that one split can take in several that are alike."""
        traits = {}
        for name in (
            "destination",
            "market",
            f"world_{PACKAGE}",
            "world_party",
            "world_stay",
            "world_notice",
        ):
            table = self.rates.table(name)
            # A band is told by its number, and a place by its size.
            values = np.arange(len(table)) if name in _IN_WORLD else np.log1p(table.sum(axis=1))
            traits[f"usual_{name}"] = values @ table / (table.sum(axis=0) + 1e-6)
        return traits


def _nearby_counts(counts: Columns) -> Columns:
    """The market's events, at this destination, at others of its type, and at those of other types."""
    return {
        "here": counts["destination"],
        "alike": (counts["market_type"] - counts["destination"]).clip(0),
        "unlike": (counts["market"] - counts["market_type"]).clip(0),
    }


def _lifts(counts: Columns, shares: Columns) -> Columns:
    """How many times likelier each cluster is among searches like this one than in the area as a whole."""
    lifts = {}
    for tables, area, strength in _LIFTS:
        for name in tables:
            lifts[name] = smooth(counts[name], shares[area], strength) / shares[area]
    for area in ("market", "world"):
        lifts[f"{area}_trip"] = np.prod([lifts[f"{area}_{name}"] for name in _TRIP], axis=0)
    return lifts


def _cooccurrence(table: np.ndarray) -> np.ndarray:
    """(clusters, clusters): given an event of one cluster, the shares of the other events in the same place."""
    shares = table / table.sum(axis=1, keepdims=True).clip(8)
    pairs = shares.T @ table
    paired_with_itself = (shares * table.clip(max=1)).sum(axis=0)
    pairs[np.diag_indices_from(pairs)] -= paired_with_itself
    return smooth(pairs.clip(0), 1 / len(pairs), 2)
