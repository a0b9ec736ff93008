"""The steps of matching, as queries on an engine. A whole run and a day's update take the same steps."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tripchoice.flights.airports import DAY, cities
from tripchoice.flights.logs.engine import Engine
from tripchoice.flights.logs.queries import plain_flights, query
from tripchoice.flights.logs.sessions import session_table
from tripchoice.flights.logs.settings import MatchSettings

REASONS = ("cancelled", "multi_city", "no_search", "other_dates", "not_offered", "ambiguous")
"""Why a booking has no match, in the order of the funnel."""
CLOCK_SKEW = 120
"""Seconds by which the search system's clock may run ahead of the booking system's."""
LONGEST_DATE = DAY + 12 * 3600
"""A booking dated without a time may be dated by an office's clock, up to 12 hours behind UTC."""
SEARCH_SPAN = 300
"""Seconds by which the offers of one search may differ in their time stamps."""
COINCIDENCE = 3e-6
"""Unlogged bookings of one trip, per hour, for each search that the office makes on that route in a day."""
DETAILS = (
    *("outbound_departure", "inbound_departure", "outbound_flights", "inbound_flights", "price", "currency", "office"),
    *("origin", "destination", "carrier", "route", "outbound_arrival", "inbound_arrival", "passengers"),
)


@dataclass
class Matcher:
    engine: Engine
    settings: MatchSettings
    manifest: dict[str, Any]

    def __post_init__(self) -> None:
        rates = self.settings.all_rates
        self.engine.constant("cities", pa.table({"code": list(cities()), "city": list(cities().values())}))
        self.engine.constant("rates", pa.table({"currency": list(rates), "rate": list(rates.values())}))
        self.window = round(self.settings.window_hours * 3600)

    def find_trips(self, name: str) -> None:
        """From the view `bookings`."""
        parts = {f"{row}_ties": ", ".join(f"{row}.{name} NULLS LAST" for name in DETAILS) for row in "jr"}
        parts |= {name: plain_flights(name) for name in ("outbound_flights", "inbound_flights")}
        self.engine.keep(
            name, query("trips", **parts, window=self.window, clock_skew=CLOCK_SKEW, day_length=LONGEST_DATE)
        )

    def find_candidates(self) -> None:
        """`candidates` and `misses`, from `trips` and `searches`."""
        same_office = "o.office = t.office" if self.manifest["with_office"] else "coalesce(o.office = t.office, true)"
        keys = {
            "t.timed_flights": "o.outbound_departure = t.outbound_departure "
            "AND o.inbound_departure IS NOT DISTINCT FROM t.inbound_departure",
            "NOT t.timed_flights": "CAST(o.outbound_departure AS DATE) = CAST(t.outbound_departure AS DATE) "
            "AND CAST(o.inbound_departure AS DATE) IS NOT DISTINCT FROM CAST(t.inbound_departure AS DATE)",
        }
        # Each kind of booking costs a pass over the offers, and most logs have only one kind.
        kinds = [kind for kind in keys if self.engine.summary(f"SELECT 1 FROM trips t WHERE {kind} LIMIT 1")]
        pairs = [
            query("pairs", same_office=same_office, same_departures=keys[kind], which_trips=kind)
            for kind in kinds or keys
        ]
        self.engine.keep("requests", query("requests"))
        sql = query(
            "fits",
            pairs="\nUNION ALL\n".join(pairs),
            **{f"offer_{way}": plain_flights(f"p.offer_{way}_flights") for way in ("outbound", "inbound")},
            **{f"{way}_evidence": query("evidence", direction=way) for way in ("outbound", "inbound")},
        )
        self.engine.keep("fits", sql)
        self.engine.keep("candidates", query("candidates", coincidence=f"{COINCIDENCE:e}"))
        self.engine.keep("misses", query("misses", same_office=same_office, period=f"{max(self.window, 1)}e0"))

    def decide(self) -> None:
        """`outcomes`, from `trips`, `candidates` and `misses`."""
        self.engine.keep("outcomes", query("outcomes", min_confidence=f"{self.settings.min_confidence:e}"))

    def funnel(self, outcomes: str) -> dict[str, int]:
        """The number of bookings, of those lost for each reason, and of those matched."""
        found = dict(self.engine.summary(f"SELECT reason, count(*) FROM {outcomes} o GROUP BY reason"))
        lost = {reason: found.get(reason, 0) for reason in REASONS}
        return {"bookings": sum(found.values()), **lost, "matched": found.get(None, 0)}

    def write_outcomes(self, outcomes: str, paths: dict[str, Path]) -> None:
        counts = ", ".join(f"count(CASE WHEN reason = '{reason}' THEN 1 END) AS {reason}" for reason in REASONS)
        funnel = f"office, day, count(*) AS bookings, {counts}, count(*) - count(reason) AS matched"
        queries = {
            "matches": f"SELECT booking_id, search_id, offer_id, confidence FROM {outcomes} o WHERE reason IS NULL",
            "unmatched": f"SELECT booking_id, reason FROM {outcomes} o WHERE reason IS NOT NULL",
            "funnel": f"SELECT {funnel} FROM {outcomes} o GROUP BY office, day",
        }
        for name, sql in queries.items():
            self.engine.write(sql, "day, office NULLS LAST" if name == "funnel" else "booking_id", paths[name])

    def write_sessions(self, outcomes: str, path: Path) -> None:
        kept = "".join(f', o."{name}"' for name in self.manifest["kept_columns"])
        finish = partial(session_table, rates=self.settings.all_rates, currency=self.settings.currency)
        self.engine.write(
            query("shown", matches=outcomes, kept=kept, span=SEARCH_SPAN), "searched_at, session_id", path, finish
        )
