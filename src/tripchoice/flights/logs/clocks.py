"""Seeing that the searches and the bookings are on different clocks.

Most bookings follow their search within minutes. On a clock west of UTC they seem to precede it. On a clock east of
UTC they pile up just after a whole or half hour, with next to none before it.
"""

from collections.abc import Collection
from datetime import datetime, timedelta, timezone
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tripchoice.errors import InputError
from tripchoice.flights.airports import places
from tripchoice.flights.logs.engine import Engine
from tripchoice.flights.logs.queries import query

CLOCK_SKEW = 120
"""Seconds by which the search system's clock may run ahead of the booking system's."""
WIDEST_OFFSET = 15 * 3600
"""Seconds that cover every zone's offset, and a usual delay."""
SLOT = 1800
"""Seconds in each step of the delays' histogram, as zones differ by half hours."""

# Fewer bookings than these could be chance.
FEWEST_EARLY = 5
FEWEST_IN_PILE = 8
EARLY_SHARE = 0.75
"""Of the bookings that fit a search, this many must come before all such searches."""
PILE_SHARE = 0.25
"""This many must lie in one slot. A log that spans a change to summer time has two such slots."""
PILE_EDGE = 5
"""That slot must hold this many times the bookings of the one before. Real delays rise more gently."""

WELL_KNOWN_ZONES = (
    "America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles",
    "America/Sao_Paulo", "Europe/Paris", "Europe/London", "Europe/Athens", "Europe/Moscow",
    "Asia/Dubai", "Asia/Karachi", "Asia/Kolkata", "Asia/Dhaka", "Asia/Bangkok", "Asia/Shanghai",
    "Asia/Tokyo", "Australia/Sydney", "Australia/Brisbane", "Pacific/Auckland", "Pacific/Honolulu",
    "America/Anchorage",
)  # fmt: skip


class Slot(NamedTuple):
    """A row of sql/suspects.sql. The first four fields are the office's, which is blank for the logs as a whole."""

    office: str
    bookings: int
    fitted: int
    early: int
    number: int
    delayed: int
    mean_time: float
    city: str


def check_clocks(engine: Engine, unzoned: Collection[str]) -> None:
    """Stop a run whose logs are on different clocks, as a whole or at one office.

    Args:
        engine: It has the views `trips` and `fits`.
        unzoned: The tables in which some times have no offset.

    Raises:
        InputError: The clocks differ. The message has the likely offset and zone.
    """
    engine.keep("delays", query("delays", clock_skew=CLOCK_SKEW, slot=f"{SLOT}e0"))
    rows = engine.summary(query("suspects", fewest=FEWEST_EARLY, least_share=f"{PILE_SHARE:e}"))
    for _, of_office in groupby(sorted(map(Slot._make, rows)), key=lambda slot: slot.office):
        shift = _shift(list(of_office), may_be_late=bool(unzoned))
        if shift:
            raise InputError(_message(shift, unzoned))


def _shift(slots: list[Slot], may_be_late: bool) -> Slot | None:
    """The slot in which one office's prompt bookings seem to lie, if it is not the first."""
    counts = {slot.number: slot.delayed for slot in slots}

    def rise(slot: Slot) -> int:
        return slot.delayed - counts.get(slot.number - 1, 0)

    def is_pile(slot: Slot) -> bool:
        high = slot.delayed >= max(FEWEST_IN_PILE, PILE_SHARE * slot.fitted)
        steep = slot.delayed >= PILE_EDGE * counts.get(slot.number - 1, 0)
        # No zone is half an hour from UTC, and a delay between times with offsets is real.
        possible = slot.number <= -2 or (
            may_be_late and 2 <= slot.number < WIDEST_OFFSET // SLOT - 1
        )
        return high and steep and possible

    office = slots[0]
    # Where most searches are not logged, the few that fit may all be coincidences.
    if office.early >= max(FEWEST_EARLY, EARLY_SHARE * office.fitted, PILE_SHARE * office.bookings):
        return max((slot for slot in slots if slot.number < 0), key=rise)
    return max(filter(is_pile, slots), key=rise, default=None)


def _message(shift: Slot, unzoned: Collection[str]) -> str:
    offset = timedelta(seconds=shift.number * SLOT)
    hours = abs(offset) / timedelta(hours=1)
    whose = f"The bookings of office {shift.office}" if shift.office else "The bookings"
    way = "before" if shift.number < 0 else "after"
    causes = []
    for table, column, option, its_offset in (
        ("bookings", "booked_at", "--booking-layout", offset),
        ("searches", "searched_at", "--search-layout", -offset),
    ):
        if table in unzoned or not unzoned:
            zone = _likely_zone(its_offset, shift.mean_time, shift.city)
            setting = f"`time_zone: {zone}`" if zone else "`time_zone`"
            causes.append(
                f"If {column} is on a local clock, it is at about {timezone(its_offset)}: "
                f"set {setting} in the layout of the {table} ({option})."
            )
    return (
        f"{whose} come about {hours:g} {'hour' if hours == 1 else 'hours'} {way} the searches that they fit, so the "
        f"two logs are on different clocks. {' '.join(causes)} A time with an offset is read by that offset, so check "
        "those, and give one to every time if offices have different clocks. If the delays are real, set "
        "`check_clocks: false` under `match`."
    )


def _likely_zone(offset: timedelta, moment: float, city: str) -> str | None:
    """A zone that had this offset then: one where the trips begin, or else a well-known one."""
    local = [places()[city].zone] if city in places() else []
    for zone in (*local, *WELL_KNOWN_ZONES):
        if datetime.fromtimestamp(moment, ZoneInfo(zone)).utcoffset() == offset:
            return zone
    return None
