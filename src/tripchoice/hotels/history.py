"""What each user has clicked and booked before."""

import numpy as np

from tripchoice.choice.within import Groups
from tripchoice.hotels.destinations import locate
from tripchoice.hotels.events import DAY, Events
from tripchoice.hotels.layout import BOOKED, CLUSTER, DESTINATION, MARKET, USER
from tripchoice.hotels.rates import ranges
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

_EVENTS_READ = 100  # of a user's latest, so that a crawler's search costs no more than a person's
_RECENT_DAYS = 60
_TIME_BITS = 32


@saveable("hotel_history")
class History(Stored):
    """The events that have a user and a time, in the order of both."""

    def fit(self, events: Events, clusters: int) -> "History":
        rows = np.flatnonzero((events[USER] >= 0) & (events["time"] >= 0))
        self.users_, self.n_clusters_ = np.unique(events[USER][rows]), clusters
        moments = np.searchsorted(self.users_, events[USER][rows]) << _TIME_BITS
        moments |= events["time"][rows]
        order = np.argsort(moments, kind="stable")
        moments, rows = moments[order], rows[order]
        tied = np.flatnonzero(moments[1:] == moments[:-1])
        if tied.size:  # or the file's order would decide
            tied = np.union1d(tied, tied + 1)
            columns = [events[name][rows[tied]] for name in (BOOKED, CLUSTER, DESTINATION, MARKET)]
            rows[tied] = rows[tied][np.lexsort([*columns, moments[tied]])]
        self.moments_ = moments
        self.events_ = {name: events[name][rows] for name in (BOOKED, CLUSTER, DESTINATION, MARKET)}
        return self

    def before(self, searches: Events, until: np.ndarray) -> dict[str, np.ndarray]:
        """(searches, clusters) counts of the user's events that are strictly earlier than `until`."""
        user = locate(self.users_, searches[USER]).astype(np.int64) << _TIME_BITS
        first = self.moments_.searchsorted(user)
        last = self.moments_.searchsorted(user | until.clip(0))
        rows, places = ranges(np.maximum(first, last - _EVENTS_READ), last)
        past = {name: column[places] for name, column in self.events_.items()}
        cells, shape = rows * self.n_clusters_ + past[CLUSTER], (len(searches), self.n_clusters_)
        booked, in_market = past[BOOKED] > 0, past[MARKET] == searches[MARKET][rows]
        days = (
            np.maximum(searches["time"], until)[rows] - self.moments_[places] % (1 << _TIME_BITS)
        ) / DAY
        weights = {
            "own_bookings": booked,
            "own_clicks": ~booked,
            "own_market_bookings": booked & in_market,
            "own_market_recent": in_market / (1 + days / _RECENT_DAYS),
            "own_destination": past[DESTINATION] == searches[DESTINATION][rows],
        }
        return {
            name: np.bincount(cells, weight, shape[0] * shape[1]).reshape(shape).astype(np.float32)
            for name, weight in weights.items()
        }


def group_sizes(keys: np.ndarray) -> np.ndarray:
    """For each row, how many rows have its key."""
    order = np.argsort(keys)
    runs, sizes = Groups.from_runs(keys[order]), np.empty(len(keys), dtype=np.float32)
    sizes[order] = runs.spread(runs.sizes.astype(np.float32))
    return sizes
