"""Which searches the bookings are known for. A search is pending until its whole window lies within their log."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from tripchoice.errors import InputError
from tripchoice.flights.airports import DAY
from tripchoice.flights.logs.engine import Engine
from tripchoice.flights.logs.weights import WEIGHTS


def offers_by_day(engine: Engine, if_undated: str) -> dict[str, int]:
    """The rows of the view `searches` on each UTC day. Unlike searches, they add up over deliveries.

    Raises:
        InputError: With the message `if_undated`, a row has no time.
    """
    day = "CAST(searched_at AS DATE)"
    counts = dict(engine.summary(f"SELECT {day}, count(*) FROM searches GROUP BY {day}"))
    if None in counts:
        raise InputError(if_undated)
    return {str(day): counts[day] for day in sorted(counts)}


def pending_from(
    engine: Engine, trips: str, offers: Mapping[str, int], wait: int
) -> dict[str, int | None]:
    """When searches begin to be pending.

    Args:
        engine: It has the view `trips`.
        trips: The name of a view with every booking of the logs.
        offers: As `offers_by_day` gives them.
        wait: The seconds after a search for which the bookings must be known.

    Returns:
        For each day of searches, the moment in seconds since 1970, or None if none is pending.
    """
    booked_at = "unix_seconds(to_timestamp_ltz(booked_at))"
    known_until = f"{booked_at} + CASE WHEN timed_booking THEN 0 ELSE {DAY} END"
    rows = engine.summary(f"SELECT day, count(*), max({known_until}) FROM {trips} GROUP BY day")
    sales = Counter({str(day): count for day, count, _ in rows})
    end = max((until for _, _, until in rows), default=0)

    # A day without sales is one whose file is missing, unless it had few searches.
    offers_with_sales = sum(count for day, count in offers.items() if sales[day])
    sales_per_offer = sum(sales[day] for day in offers) / max(offers_with_sales, 1)
    missing = [
        _start(day)
        for day, count in offers.items()
        if not sales[day] and count * sales_per_offer > WEIGHTS["missed_bookings"]
    ]

    def of_day(start: int) -> int | None:
        unknown_from = min([end, *(gap for gap in missing if gap >= start)])
        first = max(unknown_from - wait, start)
        return first if first < start + DAY else None

    return {day: of_day(_start(day)) for day in offers}


def _start(day: str) -> int:
    return int(datetime.fromisoformat(f"{day}T00:00Z").timestamp())
