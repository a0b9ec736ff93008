"""The groups of searches that share a level of demand: markets, dates, and the dates of one market.

Fares are high where demand is, so a comparison across such groups makes price look harmless. Each group's usual level
of offers is therefore a control (Mundlak, 1978), which leaves the response to be learnt from the differences within
groups.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.keys import combined
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

MARKET = "market"
MOST_CONTEXT_LEVELS = 12
"""A context category with more levels is a way of grouping, and one with fewer has a coefficient for each."""
TRIP = "kind of trip"
"""One-way or return. Half a trip for half the fare is no bargain."""
_SEARCH_DAY = "search day"
_TRAVEL_DAY = "travel day"
_CONTEXT = "context "
_WEEKS = {"search week": _SEARCH_DAY, "travel week": _TRAVEL_DAY}
_FIRST_MONDAY = 4  # days after the start of 1970
_UNKNOWN = np.uint64(0)


def groupings(sets: ChoiceSets, *, by_market_and_date: bool = True) -> list[list[str]]:
    """The ways in which some sessions can be grouped, broadest first. Each lists what its groups share."""
    has_market = sets.market is not None and np.count_nonzero(sets.market.counts()) > 1
    has_trips = len(np.unique(_keys_of(sets, TRIP))) > 1
    ways = [[TRIP]] if has_trips else []
    if has_market:
        ways += [[MARKET], [MARKET, TRIP]] if has_trips else [[MARKET]]
    for name, column in sets.context.items():
        if isinstance(column, Category) and np.count_nonzero(column.counts()) > MOST_CONTEXT_LEVELS:
            ways.append([_CONTEXT + name])
    dates = [(week, day) for week, day in _WEEKS.items() if len(np.unique(_keys_of(sets, day))) > 1]
    ways += [[period] for periods in reversed(dates) for period in periods]
    if has_market and dates and by_market_and_date:
        ways += [[MARKET, period] for period in dates[-1]]
    return ways


@saveable("demand_groups")
class DemandGroups(Stored):
    """One way of grouping searches, and what was learnt of each group. A group that is not known has zeros."""

    shared_: list[str]
    keys_: np.ndarray
    """A hash of each group, in rising order."""
    usual_: np.ndarray
    """(measures, groups): how far a group's offers usually lie from those of the broader groups."""
    trust_: float
    """The share of one search's departure from the broader groups that is put down to its group."""
    effects_: np.ndarray
    """On the log-odds of a booking."""
    variances_: np.ndarray
    """Of the effects. The last is that of a group that is not known."""

    def fit(self, sets: ChoiceSets, shared: Sequence[str], measures: np.ndarray) -> np.ndarray:
        """Learn the groups' usual levels, shrunk as far as chance explains their differences.

        Args:
            sets: the training sessions.
            shared: one of `groupings`.
            measures: (measures, sessions), less the levels of the broader groups.

        Returns:
            The place of each session's group, as `find` gives it.
        """
        self.shared_ = list(shared)
        keys = self._keys(sets)
        self.keys_ = np.unique(keys[keys != _UNKNOWN])
        places = self.find(sets)
        known = places >= 0
        # Sampling weights depend on the outcome, which a control must not.
        copies = sets.n_copies[known]
        fits = [_shrunk_means(values[known], places[known], copies) for values in measures]
        self.usual_ = np.array([means for means, _ in fits])
        self.trust_ = fits[0][1]
        self.effects_ = np.zeros(len(self.keys_))
        self.variances_ = np.zeros(len(self.keys_) + 1)
        return places

    @property
    def reads_dates(self) -> bool:
        """Whether its groups are of days or weeks."""
        return any(name in (*_WEEKS, *_WEEKS.values()) for name in self.shared_)

    @property
    def label(self) -> str:
        """What its groups share, in words."""
        return " and ".join(name.removeprefix(_CONTEXT) for name in self.shared_)

    def find(self, sets: ChoiceSets) -> np.ndarray:
        """The place of each session's group, or -1."""
        keys = self._keys(sets)
        places = np.searchsorted(self.keys_, keys).clip(max=len(self.keys_) - 1)
        return np.where(self.keys_[places] == keys, places, -1)

    def _keys(self, sets: ChoiceSets) -> np.ndarray:
        first, *others = (_keys_of(sets, name) for name in self.shared_)
        for keys in others:
            is_known = (first != _UNKNOWN) & (keys != _UNKNOWN)
            first = np.where(is_known, combined(first, keys), _UNKNOWN)
        return first


def of_groups(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each session, its group's value along the last axis, or 0 where the group is not known."""
    return values[..., places] * (places >= 0)


def _shrunk_means(
    values: np.ndarray, places: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each group's best linear predictor, and the share of the variance that lies between groups."""
    sizes = np.bincount(places, copies)
    sums = np.bincount(places, copies * values)
    pairs = sizes @ sizes - copies.sum()
    products = sums @ sums - copies @ values**2
    if not (pairs > 0 and products > 0):
        return np.zeros(len(sizes)), 0.0
    # The mean product of two searches of one group is the variance between groups.
    between = products / pairs
    spread = copies @ (values - (sums / sizes)[places]) ** 2
    within = spread / max(copies.sum() - len(sizes), 1)
    return sums / (sizes + within / between), float(between / (between + within))


def _keys_of(sets: ChoiceSets, name: str) -> np.ndarray:
    key = ("demand group", name)
    if key not in sets.memo:
        sets.memo[key] = _read_keys(sets, name)
    return sets.memo[key]


def _read_keys(sets: ChoiceSets, name: str) -> np.ndarray:
    if name == MARKET or name.startswith(_CONTEXT):
        column = sets.market if name == MARKET else sets.context.get(name.removeprefix(_CONTEXT))
        if not isinstance(column, Category):
            return np.full(len(sets), _UNKNOWN)
        return column.level_hashes()[column.codes]
    if name == TRIP:
        return sets.groups.max(is_return_trip(sets)).astype(np.uint64) + np.uint64(1)
    days = _days(sets, _WEEKS.get(name, name))
    periods = (days - _FIRST_MONDAY) // 7 if name in _WEEKS else days
    # A hash, so that no day's key is that of the unknown.
    return np.where(np.isnan(periods), _UNKNOWN, pd.util.hash_array(periods + 0.5))


def is_return_trip(sets: ChoiceSets) -> np.ndarray:
    """Whether each offer has a stay or a return."""
    returns = np.zeros(sets.n_offers, dtype=bool)
    for name in filter(None, [sets.layout.stay, sets.layout.return_departure]):
        returns |= ~np.isnan(raw(sets.features[name]))
    return returns


def _days(sets: ChoiceSets, name: str) -> np.ndarray:
    """Of the search or of travel, counted from 1970, and NaN where the sets do not say."""
    if name == _SEARCH_DAY:
        return _day_numbers(sets.time, len(sets))
    in_context = sets.context.get(str(sets.layout.travel_date))
    if in_context is None:
        return _day_numbers(sets.travel_date, len(sets))
    if isinstance(in_context, Category):
        dates = pd.to_datetime(in_context.levels, utc=True, format="ISO8601", errors="coerce")
        return _day_numbers(dates.to_numpy("datetime64[us]")[in_context.codes], len(sets))
    return _day_numbers(sets.time, len(sets)) + np.floor(in_context)


def _day_numbers(times: np.ndarray | None, sessions: int) -> np.ndarray:
    if times is None:
        return np.full(sessions, np.nan)
    days = times.astype("datetime64[D]").astype(np.float64)
    return np.where(np.isnat(times), np.nan, days)
