"""What a delivery changes in a store. Every table has a file for each day of booking.

A booking's candidates depend on its own rows and on the searches in its window, so only new or changed trips, and
those whose window got new searches, are compared with offers. A cancellation opens no search log at all.
"""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tripchoice.flights.airports import DAY
from tripchoice.flights.logs.engine import parquet_tables, without_last_column, write_parquet
from tripchoice.flights.logs.extract import Extracted, read_logs
from tripchoice.flights.logs.matcher import LONGEST_DATE, OFFER, SEARCH, Matcher
from tripchoice.flights.logs.migration import up_to_date
from tripchoice.tables.files import arrow_file

STATE_ORDER = {
    "trips": "session_id",
    "shares": f"session_id, {SEARCH}, {OFFER}",
    "candidates": f"session_id, {SEARCH}",
    "misses": "session_id",
    "outcomes": "session_id",
}
MARGIN = "INTERVAL '3600' SECOND"
"""How far the other pages of a search may lie from the page that a booking fits."""
DECISION = f"session_id, day, office, {SEARCH}, offer_id, reason"


def among(ids: str, key: str = "session_id") -> str:
    return f"EXISTS (SELECT 1 FROM {ids} listed WHERE listed.{key} = t.{key})"


def on(day: date) -> str:
    return f"day = DATE '{day}'"


def spread(days: Iterable[date], before: int, after: int) -> set[date]:
    """The days, and so many before and after each."""
    return {day + timedelta(step) for day in days for step in range(-before, after + 1)}


class Update:
    """With `rebuild`, nothing is taken from the store but its logs, as when its other files have an older format."""

    carried: tuple[str, ...] = ()
    """The columns of a match that go into its session."""

    def __init__(
        self,
        matcher: Matcher,
        store: Path,
        draft: Path,
        day: date,
        delivery: Extracted,
        rebuild: bool = False,
    ) -> None:
        self.matcher = matcher
        self.engine = matcher.engine
        self.store = store
        self.draft = draft
        self.day = day
        self.rebuild = rebuild
        self.deliveries = {
            folder.name: Extracted.open(folder) for folder in sorted(store.glob("logs/*"))
        }
        replaced = self.deliveries.pop(str(day), None)
        for name, stored in self.deliveries.items():
            self.deliveries[name] = up_to_date(stored, draft / "logs" / name)
        self.deliveries[str(day)] = delivery
        self.versions = [delivery, *filter(None, [replaced])]
        """The deliveries whose rows are new or gone."""
        self.due = {day}
        """The days whose outputs are written even if none of their bookings has changed."""
        if rebuild:
            self.versions = list(self.deliveries.values())
            self.due |= {date.fromisoformat(file.stem) for file in store.glob("funnel/*.parquet")}
        self.searched = {
            date.fromisoformat(day) for one in self.versions for day in one.manifest["search_days"]
        }
        """The days on which searches are new or gone."""

    def run(self) -> dict[str, int]:
        """Write each file that changes into the draft."""
        self._renew_trips()
        self._renew_candidates()
        rebooked = self._renew_outcomes()
        changed = f"SELECT {DECISION} FROM outcomes EXCEPT SELECT {DECISION} FROM old_outcomes"
        [(corrected,)] = self.engine.summary(
            f"SELECT count(*) FROM ({changed}) t WHERE NOT {on(self.day)}"
        )
        funnel = self.matcher.funnel(f"(SELECT * FROM all_outcomes WHERE {on(self.day)})")
        self._renew_sessions(rebooked)
        return funnel | {"corrected": corrected}

    def _renew_trips(self) -> None:
        """One row may change every booking of its id, so all of an id's rows are settled again."""
        read_logs(self.engine, "delivered", "bookings", self.versions)
        read_logs(self.engine, "history", "bookings", list(self.deliveries.values()))
        self.engine.keep(
            "bookings", f"SELECT * FROM history t WHERE {among('delivered', 'booking_id')}"
        )
        self.matcher.find_trips("new_trips")
        self._patch("trips", "new_trips", among("delivered", "booking_id"), None)

    def _renew_candidates(self) -> None:
        engine = self.engine
        details = ", ".join(name for name in engine.columns("new_trips") if name != "status")
        engine.keep(
            "changed", f"SELECT {details} FROM new_trips EXCEPT SELECT {details} FROM old_trips"
        )
        day_range = f"CAST(earliest - {MARGIN} AS DATE) AS first_day, CAST(latest + {MARGIN} AS DATE) AS last_day"
        overlaps = [f"DATE '{day}' BETWEEN first_day AND last_day" for day in sorted(self.searched)]
        concerned = "true" if self.rebuild else " OR ".join([*overlaps, among("changed")])
        engine.keep(
            "trips", f"SELECT * FROM (SELECT *, {day_range} FROM all_trips) t WHERE {concerned}"
        )
        self._open_searches(engine.summary("SELECT DISTINCT first_day, last_day FROM trips"))
        self.matcher.find_candidates()
        if not self.rebuild:  # a store whose old days fail could never be given them again
            self.matcher.check_clocks()

        vanished = f"SELECT session_id, day FROM old_trips t WHERE {among('changed')} OR NOT {among('new_trips')}"
        engine.keep("compared", f"SELECT session_id, day FROM trips UNION {vanished}")
        engine.keep(
            "touched",
            "SELECT session_id, day FROM compared UNION SELECT session_id, day FROM new_trips",
        )
        # Bookings that share a search are this close in time, and an outcome depends on the rivals of its rivals.
        apart = (self.matcher.window + LONGEST_DATE) // DAY + 1
        self.near = spread(self._days("touched"), 2 * apart, 2 * apart) | self.due
        for table in ("shares", "candidates", "misses"):
            engine.keep(f"new_{table}", f"SELECT * FROM {table}")
            self._patch(table, f"new_{table}", among("compared"), self.near)

    def _renew_outcomes(self) -> set[date]:
        """Returns the days on which bookings were decided again."""
        engine = self.engine
        engine.view("claims", "SELECT * FROM all_candidates UNION ALL SELECT * FROM old_candidates")

        def with_rivals(ids: str) -> str:
            searches = f"SELECT DISTINCT search_id, searched_at FROM claims t WHERE {among(ids)}"
            rivals = f"SELECT session_id FROM claims JOIN ({searches}) contested USING (search_id, searched_at)"
            return f"SELECT session_id FROM {ids} UNION {rivals}"

        engine.keep("affected", f"{with_rivals('compared')} UNION SELECT session_id FROM touched")
        engine.keep("rivals", with_rivals("affected"))
        engine.view("trips", f"SELECT * FROM all_trips t WHERE {among('affected')}")
        engine.view("candidates", f"SELECT * FROM all_candidates t WHERE {among('rivals')}")
        engine.view("misses", "SELECT * FROM all_misses")
        self.matcher.decide()
        rebooked = self._patch("outcomes", "outcomes", among("affected"), self.near)
        for day in rebooked | self.due:
            paths = {
                name: self.draft / name / f"{day}.parquet"
                for name in ("matches", "unmatched", "funnel")
            }
            self.matcher.write_outcomes(f"(SELECT * FROM all_outcomes WHERE {on(day)})", paths)
        return rebooked

    def _find_added(self) -> None:
        """Make `added` and `dropped`: the matches whose sessions must be written, and taken out."""
        engine = self.engine
        old, new = (
            f"SELECT {DECISION} FROM {name} t WHERE reason IS NULL"
            for name in ("old_outcomes", "outcomes")
        )
        engine.keep("unchanged", f"{old} AND NOT {among('compared')} INTERSECT {new}")
        engine.keep("dropped", f"{old} AND NOT {among('unchanged')}")
        engine.keep(
            "added", f"SELECT * FROM outcomes t WHERE reason IS NULL AND NOT {among('unchanged')}"
        )

    def _renew_sessions(self, rebooked: set[date]) -> None:
        self._find_added()
        self.engine.view("shares", "SELECT * FROM all_shares")
        adding = self._days("added")
        for day in adding | self._days("dropped") | self.due:
            stored = self.store / "sessions" / f"{day}.parquet"
            draft = self.draft / "sessions" / stored.name
            added = f"(SELECT * FROM added WHERE {on(day)})"
            if self.rebuild or not stored.exists():
                self._write_sessions(added, draft)
            elif day in adding:
                self._merge(stored, added, day)
                self._write_merged("SELECT * FROM merged", draft)
            else:
                write_parquet(
                    self._without_dropped(stored, day), pq.read_schema(arrow_file(stored)), draft
                )

    def _without_dropped(self, stored: Path, day: date) -> Iterator[pa.Table]:
        dropped = self.engine.summary(f"SELECT session_id FROM dropped WHERE {on(day)}")
        ids = pa.array([session for (session,) in dropped], pa.string())
        for rows in parquet_tables(stored):
            yield rows.filter(pc.invert(pc.is_in(rows["session_id"], ids)))

    def _write_sessions(self, matches: str, path: Path) -> None:
        span = "CAST(searched_at AS DATE), CAST(ended_at AS DATE)"
        self._open_searches(self.engine.summary(f"SELECT DISTINCT {span} FROM {matches} m"))
        self.matcher.write_sessions(matches, path, *self.carried)

    def _merge(self, stored: Path, matches: str, day: date) -> None:
        """Make `merged`: the sessions that stay, and those of `matches`. Numbering the rows keeps each one's order."""
        added = self.draft.parent / f"added-{day}.parquet"
        self._write_sessions(matches, added)
        merged = self.draft.parent / f"merged-{day}.parquet"
        schema = pq.read_schema(added).append(pa.field("row_in_file", pa.int64()))
        rows = chain(self._without_dropped(stored, day), parquet_tables(added))
        write_parquet(_numbered(rows), schema, merged)
        self.engine.read("merged", [merged])

    def _write_merged(self, rows: str, path: Path) -> None:
        self.engine.write(rows, "searched_at, session_id, row_in_file", path, without_last_column)

    def _open_searches(self, spans: Iterable[tuple[date, ...]]) -> None:
        """As `searches`, only the deliveries that have searches within these spans of days."""
        days = {
            str(first + timedelta(step))
            for first, last in spans
            for step in range((last - first).days + 1)
        }
        needed = [
            delivery
            for delivery in self.deliveries.values()
            if days & {*delivery.manifest["search_days"]}
        ]
        read_logs(self.engine, "searches", "searches", needed or [self.deliveries[str(self.day)]])

    def _patch(self, table: str, new: str, replaced: str, days: set[date] | None) -> set[date]:
        """Replace the stored rows that meet the condition `replaced` by `new`, and return the days that this touches.

        Afterwards `old_TABLE` has the replaced rows, and `all_TABLE` the patched table on `days` (None for all).
        """
        engine = self.engine
        stored = f"stored_{table}"
        files = {
            date.fromisoformat(file.stem): file
            for file in sorted(self.store.glob(f"state/{table}/*.parquet"))
        }
        needed = [file for day, file in files.items() if days is None or day in days]
        self._read(stored, [] if self.rebuild else needed, like=new)
        engine.keep(f"old_{table}", f"SELECT * FROM {stored} t WHERE {replaced}")
        engine.view(
            f"all_{table}",
            f"SELECT * FROM {stored} t WHERE NOT {replaced} UNION ALL SELECT * FROM {new}",
        )
        touched = self._days(f"old_{table}") | self._days(new)
        if self.rebuild:
            touched |= files.keys()
        for day in touched:
            path = self.draft / "state" / table / f"{day}.parquet"
            engine.write(f"SELECT * FROM all_{table} WHERE {on(day)}", STATE_ORDER[table], path)
        return touched

    def _read(self, name: str, files: list[Path], like: str) -> None:
        """Make a view of the files or, if there are none, of no rows of the view `like`."""
        if files:
            self.engine.read(name, files)
        else:
            self.engine.view(name, f"SELECT * FROM {like} WHERE false")

    def _days(self, name: str) -> set[date]:
        return {day for (day,) in self.engine.summary(f"SELECT DISTINCT day FROM {name}")}


def _numbered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    first = 0
    for table in tables:
        yield table.append_column("row_in_file", pa.array(np.arange(first, first + len(table))))
        first += len(table)
