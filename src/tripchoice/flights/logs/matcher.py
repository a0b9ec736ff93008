"""The steps of matching, as queries on an engine. A whole run and a day's update take the same steps.

A booking is known by its `session_id`, as its `booking_id` may be another's too.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tripchoice.flights.airports import DAY, cities
from tripchoice.flights.logs.clocks import CLOCK_SKEW, WIDEST_OFFSET, check_clocks
from tripchoice.flights.logs.engine import Engine, Finish, without_last_column
from tripchoice.flights.logs.layouts import COLUMNS
from tripchoice.flights.logs.ledger import settle
from tripchoice.flights.logs.queries import query
from tripchoice.flights.logs.searches import OFFER_DETAILS, SEARCH_GAP, search_spans
from tripchoice.flights.logs.sessions import session_table
from tripchoice.flights.logs.settings import MatchSettings

REASONS = ("cancelled", "multi_city", "no_search", "other_dates", "not_offered", "ambiguous")
"""Why a booking has no match, in the order of the funnel."""
LONGEST_DATE = DAY + 12 * 3600
"""A booking dated without a time may be dated by an office's clock, up to 12 hours behind UTC."""
BOOKING_DETAILS = (
    "outbound_departure", "inbound_departure", "outbound_flights", "inbound_flights", "price",
    "currency", "office", "origin", "destination", "carrier", "route", "outbound_arrival",
    "inbound_arrival", "booking_class", "trip_origin", "one_direction", "origin_city",
    "destination_city",
)  # fmt: skip
SEARCH = "search_id, search_office, search_file, searched_at"
"""With a booking's cities, these columns name one search. `searched_at` is when it began."""
OFFER = ", ".join(["offer_id", *(f"offer_{name}" for name in OFFER_DETAILS)])
"""Within a search, these columns name one offer."""


@dataclass
class Matcher:
    engine: Engine
    settings: MatchSettings
    manifest: dict[str, Any]

    def __post_init__(self) -> None:
        rates = self.settings.all_rates
        self.engine.constant(
            "cities", pa.table({"code": list(cities()), "city": list(cities().values())})
        )
        self.engine.constant(
            "rates", pa.table({"currency": list(rates), "rate": list(rates.values())})
        )
        self.window = round(self.settings.window_hours * 3600)
        self.same_office = "o.office = t.office"
        if not self.manifest["with_office"]:
            self.same_office = f"coalesce({self.same_office}, true)"

    def find_trips(self, name: str) -> None:
        """Make a view with a row for each booking, from the view `bookings`."""
        columns = ", ".join(["booking_id", "booked_at", *BOOKING_DETAILS])
        self.engine.keep("histories", query("histories", columns=columns))
        tangled = f"SELECT {columns}, passengers FROM histories WHERE NOT plain"
        self._keep_finished("settled", tangled, "booking_id", settle)

        ties = {
            f"{row}_ties": ", ".join(
                f"{row}.{column} NULLS LAST" for column in (*BOOKING_DETAILS, "passengers")
            )
            for row in "jr"
        }
        times = {"window": self.window, "clock_skew": CLOCK_SKEW, "day_length": LONGEST_DATE}
        self.engine.keep(name, query("trips", columns=columns, **ties, **times))

    def find_candidates(self) -> None:
        """Make `shares`, `candidates` and `misses`, from `trips` and `searches`."""
        self.engine.keep("requests", query("requests"))
        self._find_fits()
        fitting = "EXISTS (SELECT 1 FROM fits f WHERE f.search_id = r.search_id)"
        self.find_pages("pages", "requests", fitting)
        self.engine.keep("shares", query("shares", search=SEARCH, offer=OFFER))
        self.engine.keep("candidates", query("candidates", search=SEARCH))
        period = f"{max(self.window, 1)}e0"
        self.engine.keep("misses", query("misses", same_office=self.same_office, period=period))

    def check_clocks(self) -> None:
        """Raise an InputError if the trips and searches just compared are on different clocks."""
        if self.settings.check_clocks:
            check_clocks(self.engine, self.manifest["unzoned"])

    def _find_fits(self) -> None:
        places = (
            "LEFT JOIN cities f ON f.code = o.origin LEFT JOIN cities d ON d.code = o.destination"
        )
        trips = f"JOIN trips t ON {self.same_office}"
        same_minutes = (
            "o.outbound_departure = t.outbound_departure "
            "AND o.inbound_departure IS NOT DISTINCT FROM t.inbound_departure"
        )
        same_dates = (
            "CAST(o.outbound_departure AS DATE) = CAST(t.outbound_departure AS DATE) "
            "AND CAST(o.inbound_departure AS DATE) IS NOT DISTINCT FROM CAST(t.inbound_departure AS DATE)"
        )
        # Few offers leave at a booking's minutes, so only those need their cities looked up. Many leave on its dates.
        joins = {
            "t.timed_flights": f"{trips} AND {same_minutes} {places}",
            "NOT t.timed_flights": f"{places} {trips} AND {same_dates}",
        }
        # Each kind of booking costs a pass over the offers, and most logs have only one kind.
        kinds = [
            kind
            for kind in joins
            if self.engine.summary(f"SELECT 1 FROM trips t WHERE {kind} LIMIT 1")
        ]
        offer = ", ".join(["o.offer_id", *(f"o.{name} AS offer_{name}" for name in OFFER_DETAILS)])
        pairs = [
            query(
                "pairs",
                joins=joins[kind],
                which_trips=kind,
                offer=offer,
                widest_offset=WIDEST_OFFSET,
            )
            for kind in kinds or joins
        ]
        parts = {
            f"{way}_evidence": query(
                "evidence", direction=way, booked=f"{way}_flights", offered=f"offer_{way}_flights"
            )
            for way in ("outbound", "inbound")
        }
        self.engine.keep(
            "fits", query("fits", pairs="\nUNION ALL\n".join(pairs), offer=OFFER, **parts)
        )

    def find_pages(self, name: str, requests: str, which: str) -> None:
        """Make a view of the pages of some searches, if they were not logged at one instant. Most logs have none."""
        staggered = query("staggered", requests=requests, which=which, search_gap=SEARCH_GAP)
        self.engine.keep("staggered", staggered)
        if not self.engine.summary("SELECT 1 FROM staggered LIMIT 1"):
            times = "searched_at, searched_at AS began_at, searched_at AS ended_at"
            none = f"SELECT search_id, office, origin_city, destination_city, {times} FROM {requests} WHERE false"
            self.engine.view(name, none)
            return
        rows = (
            f"SELECT search_id, office, searched_at, offer_id, {', '.join(OFFER_DETAILS)} FROM searches o "
            "WHERE searched_at IS NOT NULL AND EXISTS (SELECT 1 FROM staggered s WHERE s.search_id = o.search_id)"
        )
        self._keep_finished(name, rows, "search_id", search_spans)

    def _keep_finished(self, name: str, sql: str, order: str, finish: Finish) -> None:
        """Make a view of what `finish` makes of a query's rows."""
        path = self.engine.scratch / f"{name}.parquet"
        self.engine.write(sql, order, path, finish)
        self.engine.read(name, [path])

    def decide(self) -> None:
        """Make `outcomes`, from `trips`, `candidates` and `misses`."""
        min_confidence = f"{self.settings.min_confidence:e}"
        self.engine.keep(
            "outcomes", query("outcomes", search=SEARCH, min_confidence=min_confidence)
        )

    def funnel(self, outcomes: str) -> dict[str, int]:
        """The number of bookings, of those lost for each reason, and of those matched."""
        found = dict(
            self.engine.summary(f"SELECT reason, count(*) FROM {outcomes} o GROUP BY reason")
        )
        lost = {reason: found.get(reason, 0) for reason in REASONS}
        return {"bookings": sum(found.values()), **lost, "matched": found.get(None, 0)}

    def write_outcomes(self, outcomes: str, paths: dict[str, Path]) -> None:
        """Write `matches`, `unmatched` and `funnel`. The bookings of one id come in order of their days."""
        lists = {
            "matches": (
                "booking_id, search_id, offer_id, confidence, search_confidence, session_id",
                "reason IS NULL",
            ),
            "unmatched": ("booking_id, reason", "reason IS NOT NULL"),
        }
        for name, (columns, which) in lists.items():
            rows = f"SELECT {columns}, day AS booked_on FROM {outcomes} o WHERE {which}"
            self.engine.write(
                rows, f"booking_id, booked_on, {columns}", paths[name], without_last_column
            )
        counts = ", ".join(
            f"count(CASE WHEN reason = '{reason}' THEN 1 END) AS {reason}" for reason in REASONS
        )
        funnel = f"office, day, count(*) AS bookings, {counts}, count(*) - count(reason) AS matched"
        rows = f"SELECT {funnel} FROM {outcomes} o GROUP BY office, day"
        self.engine.write(rows, "day, office NULLS LAST", paths["funnel"])

    def write_sessions(self, outcomes: str, path: Path, *carried: str) -> None:
        """Write the sessions of the matched among `outcomes`, from `searches` and `shares`.

        The `carried` columns of `outcomes` go into them too.
        """
        kept = self.manifest["kept_columns"]
        logged = set(self.engine.columns("searches")) - {
            "search_id",
            "offer_id",
            "searched_at",
            "office",
        }
        copied = [name for name in COLUMNS["searches"] if name in logged]
        of_offers = [f'o."{name}"' for name in dict.fromkeys([*copied, *kept])]
        columns = ", ".join([*of_offers, *(f"m.{name}" for name in carried)])
        same_offer = " AND ".join(
            f"o.{name} IS NOT DISTINCT FROM s.offer_{name}" for name in OFFER_DETAILS
        )
        rows = query("shown", matches=outcomes, columns=columns, same_offer=same_offer)
        finish = partial(
            session_table,
            rates=self.settings.all_rates,
            currency=self.settings.currency,
            kept=[*kept, *carried],
        )
        self.engine.write(rows, "searched_at, session_id", path, finish)
