"""What a logged offer must be like. Extraction, `rank` and the server all ask here. No reason quotes a value."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.choice.limits import LONGEST_JOURNEY_MINUTES
from tripchoice.choice.within import Groups
from tripchoice.flights.airports import DAY
from tripchoice.flights.logs.journeys import PLACE_OF, End, Journey, Trips, is_filled
from tripchoice.flights.zones import local_to_utc
from tripchoice.tables.times import SECOND

FASTEST_KM_PER_HOUR = 2_000
"""Well above any airliner in a tailwind, so that only a wrong clock or airport can exceed it."""
_SLOWEST_KM_PER_HOUR = 650  # of a jet against the strongest headwinds
_SPARE_MINUTES = 180  # for taxiing, a detour, or a stop on the way that the log does not show
_LONG_HAUL_KM = 3_000
_LONGEST_DESIGNATOR = (
    8  # characters; a length is far quicker to test than a search for the separator
)
_WIDEST_ZONE_GAP_MINUTES = 26 * 60
_DEAREST = 1e15
_MOST_STOPS = 100
_MINUTE = 60 * SECOND
_CHANGE_THE_TIMES = ("inbound_origin", "inbound_destination", "stated_minutes")
_MANY_OFFERS = 1_000  # fewer are quicker to check one by one than by route
_STEADY_DAYS = 28  # no zone changes its clocks and back again sooner
_CLOCK_CHANGES_MINUTES = (
    180  # the most that changes at both ends can add to a duration, or take from it
)

Check = tuple[np.ndarray | pa.Array, str]
"""Where something is wrong, and what."""


def offer_faults(offers: Mapping[str, pa.Array], trips: Trips | None = None) -> pa.Array:
    """Why each offer is rejected.

    Args:
        offers: The columns of a search log, as `typed_columns` gives them.
        trips: Of these offers, if the caller needs them anyway.

    Returns:
        Each offer's first fault, or null.
    """
    return first_reasons(
        chain(_incomplete(offers), _impossible(offers, trips)), len(offers["origin"])
    )


def incomplete_offers(offers: Mapping[str, pa.Array]) -> pa.Array:
    """The part of `offer_faults` that is about an offer's form: what it lacks, and codes that are none."""
    return first_reasons(_incomplete(offers), len(offers["origin"]))


def first_reasons(checks: Iterable[Check], count: int) -> pa.Array:
    """For each of `count` offers, the reason of the first check that it fails, or null."""
    reasons = pa.nulls(count, pa.string())
    for faulty, reason in checks:
        if np.count_nonzero(faulty) if isinstance(faulty, np.ndarray) else faulty.true_count:
            reasons = pc.coalesce(reasons, pc.if_else(faulty, reason, None))
    return reasons


def _incomplete(offers: Mapping[str, pa.Array]) -> Iterator[Check]:
    for name in ("origin", "destination", "outbound_departure", "outbound_arrival"):
        if offers[name].null_count:
            yield offers[name].is_null(), f"{name} is missing"
    for name in ("origin", "destination", "inbound_origin", "inbound_destination", "currency"):
        if is_filled(offers, name):
            yield (
                pc.not_equal(pc.binary_length(offers[name]), 3),
                f"{name} is not a three-letter code",
            )
    leaves_again = offers["inbound_departure"].is_valid()
    lands_again = offers["inbound_arrival"].is_valid()
    returns = pc.or_(lands_again, offers["inbound_flights"].is_valid())
    yield pc.and_not(returns, leaves_again), "inbound_departure is missing"
    yield pc.and_not(leaves_again, lands_again), "inbound_arrival is missing"


def _impossible(offers: Mapping[str, pa.Array], trips: Trips | None) -> Iterator[Check]:
    price = offers["price"].to_numpy(zero_copy_only=False)
    if (price <= 0).any():
        yield from _impossible_prices(price)
    yield price > _DEAREST, "price is infinite"
    if is_filled(offers, "technical_stops"):
        yield pc.less(offers["technical_stops"], 0), "technical_stops is negative"
        yield (
            pc.greater(offers["technical_stops"], _MOST_STOPS),
            f"technical_stops is over {_MOST_STOPS}",
        )
    doubtful = None if trips else _doubtful_rows(offers)
    if doubtful is None:
        yield from _impossible_times(trips or Trips(offers), _returns_nonstop(offers))
    elif len(doubtful):
        names = {
            "origin",
            "destination",
            "inbound_flights",
            "technical_stops",
            *PLACE_OF,
        } & offers.keys()
        few = {name: offers[name].take(doubtful) for name in names}
        for faulty, reason in _impossible_times(Trips(few), _returns_nonstop(few)):
            if faulty.any():
                yield np.bincount(doubtful, faulty, len(price)) > 0, reason


def _impossible_prices(price: np.ndarray) -> Iterator[Check]:
    """The rules of training. They pass every price above 0, and are slow to import."""
    from tripchoice.choice.possible import rules_of
    from tripchoice.flights.layouts import LAYOUTS

    timed = {"price": price, "trip_minutes": np.ones(len(price))}
    for rule in rules_of(LAYOUTS["flights"], waived=()):
        if rule.column == "price":
            yield rule.broken_by(timed), rule.reason


def _returns_nonstop(offers: Mapping[str, pa.Array]) -> np.ndarray:
    """Which offers return by one flight, from an airport that the log leaves unsaid."""
    nonstop = pc.invert(pc.match_substring(offers["inbound_flights"], "/"))
    if is_filled(offers, "technical_stops"):
        nonstop = pc.and_(nonstop, pc.equal(offers["technical_stops"].fill_null(0), 0))
    if is_filled(offers, "inbound_origin"):
        nonstop = pc.and_(nonstop, offers["inbound_origin"].is_null())
    return np.asarray(nonstop.fill_null(False))


def _longest_nonstop_minutes(start: End, end: End) -> np.ndarray:
    """A return that takes longer leaves from somewhere else. On short routes that cannot be told."""
    kilometres = start.kilometres_to(end)
    return np.where(
        kilometres > _LONG_HAUL_KM,
        kilometres * (60 / _SLOWEST_KM_PER_HOUR) + _SPARE_MINUTES,
        np.inf,
    )


def _impossible_times(trips: Trips, returns_nonstop: np.ndarray) -> Iterator[Check]:
    by_clocks = np.isnan(trips.stated_minutes)
    shortest_trip = np.zeros(len(by_clocks))
    for name, journey in (("outbound", trips.outbound), ("inbound", trips.inbound)):
        minutes, doubt = _minutes_and_doubt(journey)
        shortest = _shortest_minutes(journey.start, journey.end)
        shortest_trip += np.where(journey.is_flown, shortest, 0)
        flown = journey.is_flown
        yield flown & (minutes + doubt <= 0), f"{name}_arrival is not after {name}_departure"
        yield (
            flown & by_clocks & (minutes + doubt < shortest),
            f"{name}_arrival is sooner than any aircraft could land",
        )
        yield (
            flown & (minutes - doubt > LONGEST_JOURNEY_MINUTES),
            f"{name}_arrival is over 7 days after {name}_departure",
        )
    minutes, doubt = _minutes_and_doubt(trips.inbound)
    too_slow = minutes - doubt > _longest_nonstop_minutes(trips.inbound.start, trips.inbound.end)
    yield (
        trips.inbound.is_flown & by_clocks & returns_nonstop & too_slow,
        "inbound_arrival is too late for a nonstop from the destination, so give inbound_origin or technical_stops",
    )
    both_timed = trips.outbound.is_timed & trips.inbound.is_timed
    yield (
        trips.stay_minutes() < np.where(both_timed, 0, -1_440),
        "inbound_departure is before outbound_arrival",
    )
    total = trips.minutes()
    yield by_clocks & (total <= 0), "inbound_arrival leaves no time for the flights"
    too_short = (total <= 0) | (total < shortest_trip)
    yield (
        ~by_clocks & (too_short | (total > 2 * LONGEST_JOURNEY_MINUTES)),
        "stated_minutes is no possible duration",
    )


def _minutes_and_doubt(journey: Journey) -> tuple[np.ndarray, np.ndarray]:
    """A journey's duration, and how far off that can be where a zone or the time of day is unknown."""
    doubt = np.where(journey.is_zoned, 0, _WIDEST_ZONE_GAP_MINUTES) + np.where(
        journey.is_timed, 0, 1_440
    )
    return (journey.landed - journey.left) // 60, doubt


def _shortest_minutes(start: End, end: End) -> np.ndarray:
    return start.kilometres_to(end) * (60 / FASTEST_KM_PER_HOUR)


def _doubtful_rows(offers: Mapping[str, pa.Array]) -> np.ndarray | None:
    """The rows whose times need `_impossible_times`, or None for all of them.

    A log lists a search's offers together. The limits of such a run are worked out once, with a margin for changes
    of the clocks, which spares clean logs nearly all the arithmetic of zones.
    """
    origin, destination = offers["origin"], offers["destination"]
    if len(origin) < _MANY_OFFERS or any(is_filled(offers, name) for name in _CHANGE_THE_TIMES):
        return None
    turns = pc.or_(
        pc.not_equal(origin[1:], origin[:-1]), pc.not_equal(destination[1:], destination[:-1])
    )
    runs = Groups(np.concatenate([[0], np.flatnonzero(turns.fill_null(True)) + 1, [len(origin)]]))
    if len(runs) > len(origin) // 4:
        return None
    home, away = End(origin.take(runs.starts)), End(destination.take(runs.starts))
    leaves, lands, returns, is_back = (_microseconds(offers[name]) for name in PLACE_OF)

    first = np.nan_to_num(runs.min(leaves) / SECOND).astype(np.int64) - DAY
    last = (
        np.nan_to_num(np.fmax(runs.max(lands), runs.max(is_back)) / SECOND).astype(np.int64) + DAY
    )
    home_first, home_last = (time - local_to_utc(time, home.zones) for time in (first, last))
    away_first, away_last = (time - local_to_utc(time, away.zones) for time in (first, last))
    is_steady = (
        (home_first == home_last) & (away_first == away_last) & (last - first < _STEADY_DAYS * DAY)
    )
    doubt = np.where(is_steady, 0, _CLOCK_CHANGES_MINUTES)
    ahead = (away_first - home_first) / 60

    def in_rows(minutes: np.ndarray) -> np.ndarray:
        return runs.spread(minutes * float(_MINUTE))

    shortest = np.maximum(_shortest_minutes(home, away), 1) + 1
    is_doubtful = runs.spread(np.isnan(shortest)) | (returns - lands < in_rows(doubt))
    outbound, inbound = lands - leaves, is_back - returns
    for by_clocks, shift in ((outbound, -ahead), (inbound, ahead)):
        is_doubtful |= by_clocks < in_rows(shortest + doubt - shift)
        is_doubtful |= by_clocks > in_rows(LONGEST_JOURNEY_MINUTES - doubt - shift)
    designators = pc.binary_length(offers["inbound_flights"]).fill_null(0).to_numpy()
    is_slow = inbound > in_rows(_longest_nonstop_minutes(home, away) - doubt - ahead)
    return np.flatnonzero(is_doubtful | (is_slow & (designators <= _LONGEST_DESIGNATOR)))


def _microseconds(times: pa.Array) -> np.ndarray:
    """As floats, so that a missing time is NaN."""
    return times.view(pa.int64()).to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
