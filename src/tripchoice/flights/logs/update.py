"""What a delivery changes in a store. Every table has a file for each day of booking.

A booking's candidates depend on its own rows and on the searches in its window, so only new or changed trips, and
those whose window got new searches, are compared with offers. A cancellation opens no search log at all.
"""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tripchoice.flights.airports import DAY
from tripchoice.flights.logs.engine import write_parquet
from tripchoice.flights.logs.extract import Extracted
from tripchoice.flights.logs.matcher import LONGEST_DATE, SEARCH_SPAN, Matcher

STATE_ORDER = {
    "trips": "booking_id",
    "candidates": "booking_id, search_id",
    "misses": "booking_id",
    "outcomes": "booking_id",
}
MARGIN = f"INTERVAL '{SEARCH_SPAN}' SECOND"
DECISION = "booking_id, day, office, search_id, offer_id, searched_at, reason"


def among(ids: str) -> str:
    return f"EXISTS (SELECT 1 FROM {ids} listed WHERE listed.booking_id = t.booking_id)"


def on(day: date) -> str:
    return f"day = DATE '{day}'"


class Update:
    def __init__(self, matcher: Matcher, store: Path, draft: Path, day: date, delivery: Extracted) -> None:
        self.matcher, self.engine, self.store, self.draft, self.day = matcher, matcher.engine, store, draft, day
        self.deliveries = {folder.name: Extracted.open(folder) for folder in sorted(store.glob("logs/*"))}
        self.versions = [delivery, *filter(None, [self.deliveries.get(str(day))])]
        """This day's delivery, and the one that it replaces."""
        self.deliveries[str(day)] = delivery

    def run(self) -> dict[str, int]:
        """Write each file that changes into the draft."""
        self._renew_trips()
        self._renew_candidates()
        self._renew_outcomes()
        self._renew_sessions()
        changed = f"SELECT {DECISION} FROM outcomes EXCEPT SELECT {DECISION} FROM old_outcomes"
        [(corrected,)] = self.engine.summary(f"SELECT count(*) FROM ({changed}) t WHERE NOT {on(self.day)}")
        return self.matcher.funnel(f"(SELECT * FROM all_outcomes WHERE {on(self.day)})") | {"corrected": corrected}

    def _renew_trips(self) -> None:
        engine = self.engine
        engine.read("delivered", [file for version in self.versions for file in version.files("bookings")])
        engine.read("history", [file for delivery in self.deliveries.values() for file in delivery.files("bookings")])
        engine.keep("bookings", f"SELECT * FROM history t WHERE {among('delivered')}")
        self.matcher.find_trips("new_trips")
        self._patch("trips", "new_trips", "delivered", None)

    def _renew_candidates(self) -> None:
        engine = self.engine
        details = ", ".join(name for name in engine.columns("new_trips") if name != "status")
        engine.keep("changed", f"SELECT {details} FROM new_trips EXCEPT SELECT {details} FROM old_trips")
        searched = {date.fromisoformat(day) for one in self.versions for day in one.manifest["search_days"]}
        reach = f"CAST(earliest - {MARGIN} AS DATE) AS first_day, CAST(latest + {MARGIN} AS DATE) AS last_day"
        overlaps = " OR ".join([*(f"DATE '{day}' BETWEEN first_day AND last_day" for day in sorted(searched)), "false"])
        engine.keep(
            "trips", f"SELECT * FROM (SELECT *, {reach} FROM all_trips) t WHERE {overlaps} OR {among('changed')}"
        )
        self._open_searches(engine.summary("SELECT DISTINCT first_day, last_day FROM trips"))
        self.matcher.find_candidates()

        vanished = f"SELECT booking_id, day FROM old_trips t WHERE {among('changed')} OR NOT {among('new_trips')}"
        engine.keep("compared", f"SELECT booking_id, day FROM trips UNION {vanished}")
        engine.keep("touched", "SELECT booking_id, day FROM compared UNION SELECT booking_id, day FROM new_trips")
        # Bookings that share a search are this close in time, and an outcome depends on the rivals of its rivals.
        apart = (self.matcher.window + LONGEST_DATE) // DAY + 1
        self.near = {
            day + timedelta(step) for day in self._days("touched") for step in range(-2 * apart, 2 * apart + 1)
        }
        self.near.add(self.day)
        for table in ("candidates", "misses"):
            engine.keep(f"new_{table}", f"SELECT * FROM {table}")
            self._patch(table, f"new_{table}", "compared", self.near)

    def _renew_outcomes(self) -> None:
        engine = self.engine
        engine.view("claims", "SELECT * FROM all_candidates UNION ALL SELECT * FROM old_candidates")

        def with_rivals(ids: str) -> str:
            searches = f"SELECT DISTINCT search_id, searched_at FROM claims t WHERE {among(ids)}"
            rivals = f"SELECT booking_id FROM claims JOIN ({searches}) contested USING (search_id, searched_at)"
            return f"SELECT booking_id FROM {ids} UNION {rivals}"

        engine.keep("affected", f"{with_rivals('compared')} UNION SELECT booking_id FROM touched")
        engine.keep("rivals", with_rivals("affected"))
        engine.view("trips", f"SELECT * FROM all_trips t WHERE {among('affected')}")
        engine.view("candidates", f"SELECT * FROM all_candidates t WHERE {among('rivals')}")
        engine.view("misses", "SELECT * FROM all_misses")
        self.matcher.decide()
        for day in self._patch("outcomes", "outcomes", "affected", self.near) | {self.day}:
            paths = {name: self.draft / name / f"{day}.parquet" for name in ("matches", "unmatched", "funnel")}
            self.matcher.write_outcomes(f"(SELECT * FROM all_outcomes WHERE {on(day)})", paths)

    def _renew_sessions(self) -> None:
        engine = self.engine
        old, new = (f"SELECT {DECISION} FROM {name} t WHERE reason IS NULL" for name in ("old_outcomes", "outcomes"))
        engine.keep("unchanged", f"{old} AND NOT {among('compared')} INTERSECT {new}")
        engine.keep("dropped", f"{old} AND NOT {among('unchanged')}")
        engine.keep("added", f"SELECT * FROM outcomes t WHERE reason IS NULL AND NOT {among('unchanged')}")
        adding = self._days("added")
        for day in adding | self._days("dropped") | {self.day}:
            stored, draft = (root / "sessions" / f"{day}.parquet" for root in (self.store, self.draft))
            if stored.exists():
                self._copy_without_dropped(stored, draft, day)
            if day in adding or not stored.exists():
                self._add_sessions(draft, day)

    def _copy_without_dropped(self, stored: Path, draft: Path, day: date) -> None:
        listed = self.draft.parent / "dropped.parquet"
        self.engine.write(f"SELECT booking_id FROM dropped WHERE {on(day)}", "booking_id", listed)
        ids = pq.ParquetFile(listed).read()["booking_id"].combine_chunks()
        with pq.ParquetFile(stored) as file:
            kept = (pa.table(rows.filter(pc.invert(pc.is_in(rows["session_id"], ids)))) for rows in file.iter_batches())
            write_parquet(kept, file.schema_arrow, draft)

    def _add_sessions(self, draft: Path, day: date) -> None:
        span = f"CAST(searched_at - {MARGIN} AS DATE), CAST(searched_at + {MARGIN} AS DATE)"
        self._open_searches(self.engine.summary(f"SELECT DISTINCT {span} FROM added WHERE {on(day)}"))
        matches = f"(SELECT * FROM added WHERE {on(day)})"
        if not draft.exists():
            return self.matcher.write_sessions(matches, draft)
        parts = [draft.rename(self.draft.parent / f"kept-{day}.parquet"), self.draft.parent / f"added-{day}.parquet"]
        self.matcher.write_sessions(matches, parts[1])
        self.engine.read("merged", parts)
        return self.engine.write("SELECT * FROM merged", "searched_at, session_id, length(offer_id), offer_id", draft)

    def _open_searches(self, spans: Iterable[tuple[date, ...]]) -> None:
        """As `searches`, only the deliveries that have searches within these spans of days."""
        days = {str(first + timedelta(step)) for first, last in spans for step in range((last - first).days + 1)}
        needed = [delivery for delivery in self.deliveries.values() if days & {*delivery.manifest["search_days"]}]
        self.engine.read("searches", [file for one in needed or self.versions[:1] for file in one.files("searches")])

    def _patch(self, table: str, new: str, ids: str, days: set[date] | None) -> set[date]:
        """Replace the stored rows of the bookings `ids` by `new`, and return the days that this touches.

        Afterwards `old_TABLE` has the replaced rows, and `all_TABLE` the patched table on `days` (None for all).
        """
        engine, stored = self.engine, f"stored_{table}"
        files = sorted(self.store.glob(f"state/{table}/*.parquet"))
        if files := [file for file in files if days is None or date.fromisoformat(file.stem) in days]:
            engine.read(stored, files)
        else:
            engine.view(stored, f"SELECT * FROM {new} WHERE false")
        engine.keep(f"old_{table}", f"SELECT * FROM {stored} t WHERE {among(ids)}")
        engine.view(f"all_{table}", f"SELECT * FROM {stored} t WHERE NOT {among(ids)} UNION ALL SELECT * FROM {new}")
        touched = self._days(f"old_{table}") | self._days(new)
        for day in touched:
            path = self.draft / "state" / table / f"{day}.parquet"
            engine.write(f"SELECT * FROM all_{table} WHERE {on(day)}", STATE_ORDER[table], path)
        return touched

    def _days(self, name: str) -> set[date]:
        return {day for (day,) in self.engine.summary(f"SELECT DISTINCT day FROM {name}")}
