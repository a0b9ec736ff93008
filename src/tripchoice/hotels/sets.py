"""A booking as a choice set: one session, with an offer for each cluster. Metrics, drift and promotion read these."""

from typing import Any

import numpy as np

from tripchoice.choice.columns import Category, Column, as_category
from tripchoice.choice.profile import profile
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.choice.within import Groups
from tripchoice.hotels.events import MISSING, Events, as_times
from tripchoice.hotels.layout import CLUSTER, COUNTRY, DESTINATION, MARKET, REQUIRED, USER

_CATEGORIES = (
    "site_name",
    "user_location_country",
    "channel",
    "srch_destination_type_id",
    COUNTRY,
    MARKET,
)
_AMOUNTS = (
    "is_mobile",
    "is_package",
    "srch_adults_cnt",
    "srch_children_cnt",
    "srch_rm_cnt",
    "nights",
    "distance_band",
)
_WATCHED = (*_CATEGORIES, DESTINATION, *_AMOUNTS)
"""The columns whose drift counts. Users and dates always change."""

LAYOUT = Layout.model_construct(
    session="booking",
    choice="booked",
    features=(CLUSTER,),
    context=_WATCHED,
    panel=USER,
    time="date_time",
    market=(MARKET,),
)


def choice_sets(events: Events, clusters: np.ndarray) -> ChoiceSets:
    """A session for each event. A last offer, -1, stands for any cluster that is not among `clusters`."""
    offers, count = np.append(clusters, MISSING), len(events)
    chosen = None
    if CLUSTER in events.columns:
        chosen = events[CLUSTER][:, None] == offers
        chosen[:, -1] = ~chosen.any(axis=1)
    context = {name: _as_column(name, column) for name, column in events.searches().columns.items()}
    return ChoiceSets(
        layout=LAYOUT,
        groups=Groups(np.arange(count + 1) * len(offers)),
        features={CLUSTER: np.tile(offers.astype(np.float64), count)},
        rows=np.arange(count * len(offers)),
        chosen=None if chosen is None else chosen.ravel().astype(np.float64),
        position=None,
        ids=np.arange(count),
        context=context,
        weight=np.ones(count),
        panel=events.people(),
        time=as_times(events["time"], "s").astype("datetime64[us]"),
        market=as_category(events[MARKET]),
    )


def searches_of(sets: ChoiceSets) -> Events:
    """The inverse of `choice_sets`, without the choices."""
    return Events({name: _as_codes(column) for name, column in sets.context.items()})


def training_profile(
    events: Events, bookings: Events, clusters: np.ndarray, people: int
) -> dict[str, Any]:
    """What the drift check compares new bookings with."""
    summary = profile(choice_sets(bookings, clusters), sessions=people)
    latest = int(events["time"].max())
    return summary | {
        "features": {},
        "context": {name: summary["context"][name] for name in _WATCHED},
        "busiest_places": _busiest_places(bookings),
        "latest": None if latest < 0 else str(np.datetime64(latest, "s")),
    }


def _busiest_places(bookings: Events) -> list[list[int]]:
    """The destination, market and country of the places booked most, for the served page's examples."""
    places, counts = np.unique(
        np.column_stack([bookings[name] for name in REQUIRED]), axis=0, return_counts=True
    )
    places = places[np.argsort(-counts, kind="stable")]
    return places[(places >= 0).all(axis=1)][:5].tolist()


def _as_column(name: str, codes: np.ndarray) -> Column:
    values = np.where(codes < 0, np.nan, codes.astype(np.float64))
    return as_category(values) if name in (*_CATEGORIES, DESTINATION) else values


def _as_codes(column: Column) -> np.ndarray:
    if isinstance(column, Category):
        return np.array([int(level or MISSING) for level in column.levels])[column.codes]
    return np.fmax(column, MISSING).astype(np.int64)
