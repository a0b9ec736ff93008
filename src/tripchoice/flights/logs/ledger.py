"""What makes two rows of the bookings the same booking, and what stands of it.

Record locators are reused, so an id alone says little. The rows of an id are read in order of time, like a ledger:

- Sales by one office of the same departures between the same cities are one trip, and their passengers add up.
- A cancellation takes passengers from the sale that it names or, if it names none, from the latest one yet to fly.
- A trip that takes the place of a cancelled one is an exchange, and belongs to the same booking.
- With a row per direction, so do directions that were sold or changed together, and one that continues them.
- Every other trip is a booking of its own, and so is a cancellation whose sale is not in the logs.

An id with one sale and nothing but its cancellations needs none of this, and is settled in sql/histories.sql.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from tripchoice.flights.airports import DAY
from tripchoice.tables.times import SECOND

SAME_VISIT = 3600
"""Seconds within which a sale and a cancellation are parts of one exchange."""
SAME_JOURNEY = 31 * DAY
"""Seconds within which the cancellations of directions whose sale is not logged are of one booking."""
SCHEDULE_CHANGE = DAY
"""Seconds by which a departure may have moved between its sale and its cancellation."""
MOST_UNFINISHED = 32
"""How many of an id's latest bookings a later sale may belong to. It bounds the work where ids are counters."""


class Act(NamedTuple):
    """A row of the bookings: a sale, or with negative passengers a cancellation. Times are in seconds."""

    booking_id: str
    booked_at: int
    office: str | None
    origin_city: str | None
    destination_city: str | None
    outbound_departure: int | None
    inbound_departure: int | None
    outbound_flights: str | None
    inbound_flights: str | None
    carrier: str | None
    price: float | None
    passengers: float
    one_direction: bool
    row: int

    @property
    def cities(self) -> tuple[str | None, str | None]:
        return self.origin_city, self.destination_city

    @property
    def trip(self) -> tuple[object, ...]:
        return self.office, self.cities, self.outbound_departure, self.inbound_departure

    @property
    def flights(self) -> tuple[str | None, ...]:
        return self.outbound_flights, self.inbound_flights, self.carrier

    @property
    def last_departure(self) -> int:
        return self.inbound_departure or self.outbound_departure or self.booked_at

    def flown_by(self, moment: int) -> bool:
        """Departures are on local clocks and may be bare dates, so a day and a half is allowed."""
        return self.last_departure + 1.5 * DAY < moment


@dataclass
class Sale:
    """The seats of one trip on the same flights at one fare. `first` is a cancellation if no sale was logged."""

    first: Act
    seats: float
    cancellation: Act | None = None


@dataclass
class Trip:
    sales: list[Sale] = field(default_factory=list)

    def post(self, act: Act) -> None:
        """Add a sale, or the cancellation of one that is not in the logs."""
        if act.passengers <= 0:
            self.sales.append(Sale(act, 0, act))
            return
        for sale in self.sales:
            if sale.first.passengers > 0 and (sale.first.flights, sale.first.price) == (
                act.flights,
                act.price,
            ):
                sale.seats += act.passengers
                return
        self.sales.append(Sale(act, act.passengers))

    @property
    def moments(self) -> set[tuple[str | None, int]]:
        """Where and when the trip was sold, and last cancelled."""
        acts = [act for sale in self.sales for act in (sale.first, sale.cancellation) if act]
        return {(act.office, act.booked_at) for act in acts}

    @property
    def stands(self) -> bool:
        return any(sale.seats > 0 for sale in self.sales)

    @property
    def first(self) -> Act:
        return self.sales[0].first

    @property
    def shown(self) -> Act:
        """The row to match by: the earliest sale that stands."""
        return next((sale.first for sale in self.sales if sale.seats > 0), self.first)

    @property
    def last_cancellation(self) -> Act:
        return max(
            filter(None, (sale.cancellation for sale in self.sales)), key=lambda act: act.booked_at
        )


def settle(rows: pa.Table) -> pa.Table:
    """Tell the bookings of each id apart.

    Args:
        rows: Distinct rows of the bookings, with `booking_id` first. Their order makes no difference.

    Returns:
        A row for each trip, or each direction, with the `passengers` first sold, the `number` of its booking among
        those of its id, and whether it is `live`.
    """
    rows = rows.sort_by([(name, "ascending") for name in rows.column_names])
    places, parties, numbers, live = [], [], [], []
    for _, of_one_id in groupby(_acts(rows), key=lambda act: act.booking_id):
        acts = sorted(of_one_id, key=_order_of_events)
        sold = _parties(acts)
        for number, booking in enumerate(_bookings(_trips(acts)), 1):
            for trip in booking:
                shown = trip.shown
                places.append(shown.row)
                parties.append(sold.get((shown.trip, shown.booked_at), shown.passengers))
                numbers.append(number)
                live.append(trip.stands)
    settled = rows.take(pa.array(places, pa.int64())).drop_columns("passengers")
    settled = settled.append_column("passengers", pa.array(parties, pa.float64()))
    settled = settled.append_column("number", pa.array(numbers, pa.int32()))
    return settled.append_column("live", pa.array(live, pa.bool_()))


def _acts(rows: pa.Table) -> Iterator[Act]:
    columns = []
    for name in Act._fields[:-1]:
        if pa.types.is_timestamp(rows[name].type):
            microseconds = rows[name].cast(pa.int64()).to_pylist()
            columns.append([None if time is None else time // SECOND for time in microseconds])
        else:
            columns.append(rows[name].to_pylist())
    return map(Act._make, zip(*columns, range(len(rows)), strict=True))


def _order_of_events(act: Act) -> tuple[float, bool, float]:
    """A cancellation with a bare date follows that day's sales. Children pay less, so the highest fare leads."""
    cancels = act.passengers < 0
    end_of_day = cancels and act.booked_at % DAY == 0
    return act.booked_at + end_of_day * (DAY - 1), cancels, -(act.price or 0)


def _parties(acts: list[Act]) -> dict[object, float]:
    """The passengers of each trip that were sold at each moment."""
    parties: dict[object, float] = defaultdict(float)
    for act in acts:
        if act.passengers > 0:
            parties[act.trip, act.booked_at] += act.passengers
    return parties


def _trips(acts: list[Act]) -> list[Trip]:
    """Post each sale and cancellation, in order of time."""
    trips: list[Trip] = []
    latest: dict[object, Trip] = {}
    for act in acts:
        if act.passengers <= 0 and _cancel(act, (sale for trip in trips for sale in trip.sales)):
            continue
        trip = latest.get(act.trip)
        if trip is None or not (trip.stands or _reissues(act, trip, trips[-1])):
            trip = latest[act.trip] = Trip()
            trips.append(trip)
        trip.post(act)
    return trips


def _reissues(act: Act, cancelled: Trip, last_sold: Trip) -> bool:
    """Whether a trip is sold again straight after its cancellation, with no other chosen in between."""
    follows = cancelled is last_sold or act.one_direction
    return follows and act.booked_at - cancelled.last_cancellation.booked_at <= SAME_VISIT


def _cancel(cancellation: Act, sales: Iterable[Sale]) -> bool:
    """Take the passengers from the sales that fit best, and say whether any fits."""
    fitting = [sale for sale in sales if _may_cancel(cancellation, sale.first)]
    if not fitting:
        return False
    closest = max(_closeness(cancellation, sale.first) for sale in fitting)
    fitting = [sale for sale in fitting if _closeness(cancellation, sale.first) == closest]
    fitting.sort(key=lambda sale: _preference(cancellation, sale), reverse=True)

    # A cancellation that names no direction cancels each of them.
    left: dict[object, float] = {}
    for sale in fitting:
        direction = sale.first.cities if sale.first.one_direction else None
        taken = min(sale.seats, left.setdefault(direction, -cancellation.passengers))
        if taken and sale.first.office == fitting[0].first.office:
            left[direction] -= taken
            sale.seats -= taken
            sale.cancellation = cancellation
    return True


def _may_cancel(cancellation: Act, sale: Act) -> bool:
    if not all(map(_agrees, cancellation.cities, sale.cities)):
        return False
    # Straight after a sale, other flights are the new half of an exchange.
    allowed = 0 if _just_sold(cancellation, sale) else SCHEDULE_CHANGE
    return _moved(cancellation, sale) <= allowed


def _agrees(named: object, sold: object) -> bool:
    return named is None or sold is None or named == sold


def _moved(cancellation: Act, sale: Act) -> int:
    """The most seconds by which a departure that the cancellation names differs from the sale's."""
    moved = 0
    for named, sold in (
        (cancellation.outbound_departure, sale.outbound_departure),
        (cancellation.inbound_departure, sale.inbound_departure),
    ):
        if named is not None and sold is not None:
            bare_date = named % DAY == 0
            moved = max(moved, abs(named - (sold - sold % DAY if bare_date else sold)))
    return moved


def _just_sold(cancellation: Act, sale: Act) -> bool:
    return cancellation.booked_at - sale.booked_at <= SAME_VISIT


def _closeness(cancellation: Act, sale: Act) -> tuple[int | bool, ...]:
    """How well a sale fits what a cancellation names. Seats are only taken from the sales that fit best."""
    return (
        -_moved(cancellation, sale),
        cancellation.outbound_departure is not None and cancellation.trip[1:] == sale.trip[1:],
        all(map(_agrees, cancellation.flights, sale.flights)),
        _agrees(cancellation.office, sale.office),
        not sale.flown_by(cancellation.booked_at),
    )


def _preference(cancellation: Act, sale: Sale) -> tuple[int | bool, ...]:
    """Among the sales that fit alike, the order in which they lose their seats."""
    just_sold = _just_sold(cancellation, sale.first)
    return (
        sale.seats > 0,
        cancellation.price is not None and cancellation.price == sale.first.price,
        not just_sold,
        -sale.first.booked_at if just_sold else sale.first.booked_at,
    )


def _bookings(trips: list[Trip]) -> list[list[Trip]]:
    """The trips of each booking, the earliest booking first."""
    sold_together: dict[object, list[Trip]] = {}
    for trip in sorted(trips, key=_order_of_trips):
        moment = (trip.first.office, trip.first.booked_at, trip.first.passengers > 0)
        sold_together.setdefault(moment if trip.first.one_direction else id(trip), []).append(trip)
    bookings: list[list[Trip]] = []
    unfinished: deque[list[Trip]] = deque(maxlen=MOST_UNFINISHED)
    for sold in sold_together.values():
        booking = next((booking for booking in unfinished if _belongs(sold, booking)), None)
        if booking is None:
            bookings.append(sold)
            if sold[0].first.one_direction or not sold[0].stands:
                unfinished.appendleft(sold)
        else:
            booking += sold
    return sorted(bookings, key=lambda booking: min(trip.first.booked_at for trip in booking))


def _order_of_trips(trip: Trip) -> tuple[int, bool]:
    """The cancelled half of an exchange comes first, even if its sale is not in the logs."""
    unlogged = trip.first.passengers < 0
    return trip.first.booked_at - unlogged * DAY, trip.stands


def _belongs(sold: list[Trip], booking: list[Trip]) -> bool:
    uncancelled = [trip.first for trip in booking if trip.stands]
    cancelled = [trip for trip in booking if not trip.stands]
    exchanged = any(_replaces(new.first, old) for new in sold for old in cancelled)
    if not sold[0].first.one_direction:
        return exchanged and not uncancelled
    if exchanged or _continues(
        [trip.first for trip in sold], uncancelled or [trip.first for trip in booking]
    ):
        return True
    if len(sold) == 1 and any(sold[0].moments & trip.moments for trip in booking):
        return True
    # Directions that were sold before the logs began may be cancelled one after another.
    first, earlier = sold[0].first, booking[-1].first
    unlogged = first.passengers < 0 and earlier.passengers < 0
    return (
        unlogged
        and first.office == earlier.office
        and first.booked_at - earlier.booked_at <= SAME_JOURNEY
    )


def _replaces(new: Act, old: Trip) -> bool:
    cancellation = old.last_cancellation
    if new.office not in (old.first.office, cancellation.office) and old.first.office is not None:
        return False
    wait = new.booked_at - cancellation.booked_at
    if abs(wait) <= SAME_VISIT:
        return True
    return new.cities == old.first.cities and wait >= -DAY and not old.first.flown_by(new.booked_at)


def _continues(new: list[Act], earlier: list[Act]) -> bool:
    """Whether directions that were sold later go on from, or lead to, an office's journey that is still open."""
    new, earlier = (sorted(acts, key=lambda act: act.last_departure) for acts in (new, earlier))
    if new[0].office != earlier[0].office or earlier[-1].flown_by(new[0].booked_at):
        return False
    if earlier[0].origin_city == earlier[-1].destination_city:  # it already ends at home
        return False
    if new[0].last_departure >= earlier[-1].last_departure:
        return new[0].origin_city == earlier[-1].destination_city
    return new[-1].destination_city == earlier[0].origin_city
