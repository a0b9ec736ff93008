"""The clusters most booked at the destination."""

import numpy as np
from pydantic import PositiveFloat

from tripchoice.config import Settings, Share
from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.events import Events
from tripchoice.hotels.layout import CLUSTER, COUNTRY, DESTINATION, MARKET
from tripchoice.hotels.models.base import (
    CALIBRATION_BOOKINGS,
    HeldOut,
    HotelModel,
    calibration_rows,
    targets,
)
from tripchoice.hotels.rates import Rates, event_weights, smooth
from tripchoice.models.catalogue import register

PLACES = {
    "world": (),
    "country": (COUNTRY,),
    "market": (MARKET,),
    "destination": (MARKET, DESTINATION),
}


class PopularitySettings(Settings):
    click_weight: Share = 0.15
    """What a click counts for, where a booking counts 1."""
    smoothing: PositiveFloat = 8
    """How many bookings the wider area's rates count for."""


@register("popularity")
class Popularity(HotelModel):
    """Each cluster's share of the destination's bookings and clicks, pulled toward the market's, and so on outward."""

    settings: PopularitySettings

    @property
    def needs_context(self) -> bool:
        return False

    def _fit(self, events: Events, destinations: Destinations | None) -> HeldOut | None:
        weights = event_weights(events, self.settings.click_weight)
        self.rates_ = Rates().fit(events, weights, PLACES, len(self.clusters_))
        held = calibration_rows(events)
        if not held.any():
            return None
        others = self.rates_.without(events.take(held), weights[held])
        bookings = targets(events.take(held)).sample(CALIBRATION_BOOKINGS)
        return HeldOut(
            np.log(popularity(others, bookings, self.settings.smoothing)), bookings[CLUSTER]
        )

    def _scores(self, searches: Events) -> np.ndarray:
        return np.log(popularity(self.rates_, searches, self.settings.smoothing))


def popularity(rates: Rates, searches: Events, smoothing: float) -> np.ndarray:
    """(searches, clusters) shares, from rates counted by PLACES."""
    shares = np.full((1, rates.n_clusters_), 1 / rates.n_clusters_)
    for name in PLACES:
        shares = smooth(rates.of(name, searches), shares, smoothing)
    return shares
