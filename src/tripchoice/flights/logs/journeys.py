"""Where and when the two directions of each offer leave and land."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.airports import DAY, kilometres, positions
from tripchoice.flights.zones import local_to_utc, zone_numbers
from tripchoice.tables.times import SECOND
from tripchoice.tables.values import flat

Columns = dict[str, pa.Array]
PLACE_OF = {
    "outbound_departure": ("origin",),
    "outbound_arrival": ("destination",),
    "inbound_departure": ("inbound_origin", "destination"),
    "inbound_arrival": ("inbound_destination", "origin"),
}
"""The columns that say whose clock a time is on. The first that is filled counts."""


def dictionary_codes(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each row's index among the distinct values, which are in order of first appearance and may include null."""
    coded = flat(column).dictionary_encode(null_encoding="encode")
    return coded.indices.to_numpy().astype(np.intp), coded.dictionary


def seconds_of(times: pa.Array) -> np.ndarray:
    """Seconds since 1970, and 0 for a missing time."""
    microseconds = times.cast(pa.int64())
    return (microseconds.fill_null(0) if times.null_count else microseconds).to_numpy() // SECOND


def place_of(offers: Mapping[str, pa.Array], time: str) -> pa.Array:
    """The airport whose clock shows the column `time`."""
    *own, usual = PLACE_OF[time]
    filled = [offers[name] for name in own if is_filled(offers, name)]
    return pc.coalesce(*filled, offers[usual]) if filled else offers[usual]


def is_filled(offers: Mapping[str, pa.Array], name: str) -> bool:
    """Whether an optional column is there, with a value in some row."""
    return name in offers and offers[name].null_count < len(offers[name])


class End:
    """One end of some offers, such as their origins."""

    def __init__(self, column: pa.Array) -> None:
        self.column = column
        self.index, distinct = dictionary_codes(column)
        self.codes: list[str] = distinct.to_pylist()
        zones = zone_numbers(self.codes)
        self.is_known = (zones >= 0)[self.index]
        self.zones = np.maximum(zones, 0)[self.index]
        """An unknown place is given the first zone, which is on UTC all year."""

    def kilometres_to(self, other: "End") -> np.ndarray:
        """NaN where either place is unknown. Offers come in runs on one route, so each run is measured once."""
        route = self.index * len(other.codes) + other.index
        starts = np.flatnonzero(np.diff(route, prepend=-1))
        distances = kilometres(
            positions(self.codes)[self.index[starts]], positions(other.codes)[other.index[starts]]
        )
        return distances.repeat(np.diff(starts, append=len(route)))


class Journey:
    """One direction of some offers. Times are in seconds, and mean nothing where `is_flown` is false."""

    def __init__(self, departures: pa.Array, arrivals: pa.Array, start: End, end: End) -> None:
        self.start = start
        self.end = end
        self.is_flown = np.asarray(departures.is_valid())
        self.leaves = seconds_of(departures)
        self.lands = seconds_of(arrivals)

    @cached_property
    def left(self) -> np.ndarray:
        """The departure in UTC."""
        return local_to_utc(self.leaves, self.start.zones)

    @cached_property
    def landed(self) -> np.ndarray:
        """The arrival in UTC."""
        return local_to_utc(self.lands, self.end.zones)

    @cached_property
    def is_timed(self) -> np.ndarray:
        """False where both times are midnight, which is how a log with only dates reads."""
        return (self.leaves % DAY != 0) | (self.lands % DAY != 0)

    @property
    def is_zoned(self) -> np.ndarray:
        return self.start.is_known & self.end.is_known


class Trips:
    """Both directions of some offers, from the typed columns of a search log."""

    def __init__(self, offers: Mapping[str, pa.Array]) -> None:
        self.home = End(offers["origin"])
        self.away = End(offers["destination"])
        turns_at = (
            End(place_of(offers, "inbound_departure"))
            if is_filled(offers, "inbound_origin")
            else self.away
        )
        ends_at = (
            End(place_of(offers, "inbound_arrival"))
            if is_filled(offers, "inbound_destination")
            else self.home
        )
        self.outbound = Journey(
            offers["outbound_departure"], offers["outbound_arrival"], self.home, self.away
        )
        self.inbound = Journey(
            offers["inbound_departure"], offers["inbound_arrival"], turns_at, ends_at
        )
        self.stated_minutes = np.full(len(self.home.index), np.nan)
        if is_filled(offers, "stated_minutes"):
            self.stated_minutes = offers["stated_minutes"].to_numpy(zero_copy_only=False)

    def minutes(self) -> np.ndarray:
        """The time under way in both directions: as the log states it, or else by the clocks. NaN if unknown."""
        out, back = self.outbound, self.inbound
        seconds = out.landed - out.left + np.where(back.is_flown, back.landed - back.left, 0)
        # The zones of a round trip cancel out, so it can do without an unknown one.
        round_trip = (
            _same_clock(out.end, back.start) & _same_clock(back.end, out.start) & back.is_timed
        )
        is_known = out.is_timed & np.where(back.is_flown, round_trip, out.is_zoned)
        by_clocks = np.where(is_known, seconds // 60, np.nan)
        return np.where(np.isnan(self.stated_minutes), by_clocks, self.stated_minutes)

    def stay_minutes(self) -> np.ndarray:
        """The time between the two directions. NaN for a one-way trip."""
        out, back = self.outbound, self.inbound
        seconds = np.where(
            out.end.is_known & back.start.is_known, back.left - out.landed, back.leaves - out.lands
        )
        return np.where(back.is_flown, seconds // 60, np.nan)


def _same_clock(one: End, other: End) -> np.ndarray | bool:
    """Whether times at two ends can be compared: both zones are known, or the place is the same."""
    if one is other:
        return True
    return (one.is_known & other.is_known) | np.asarray(
        pc.equal(one.column, other.column).fill_null(False)
    )
