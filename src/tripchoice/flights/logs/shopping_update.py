"""What a delivery changes in a store that keeps unbooked searches, once its bookings are matched.

Such a store has a file of sessions for each day of search. A day depends on its own searches, on those within a
repeat of them, and on the bookings near it. Offers are opened only for the sessions that a day does not yet hold.
"""

import json
from collections import Counter
from datetime import date
from functools import cached_property
from math import ceil
from pathlib import Path

from tripchoice.atomic import write_json
from tripchoice.flights.airports import DAY
from tripchoice.flights.logs.coverage import pending_from
from tripchoice.flights.logs.shopping import WEIGHT, Shopping
from tripchoice.flights.logs.update import Update, among, on, spread

PENDING = "state/pending.json"


class ShoppingUpdate(Update):
    carried = (WEIGHT,)

    @cached_property
    def shopping(self) -> Shopping:
        return Shopping(self.matcher)

    @cached_property
    def offers(self) -> Counter[str]:
        """The rows of searches that the store will have on each day."""
        total: Counter[str] = Counter()
        for delivery in self.deliveries.values():
            total.update(delivery.manifest["offers_by_day"])
        return total

    def run(self) -> dict[str, int]:
        funnel = super().run()
        self.shopping.report(funnel)
        return funnel | self.shopping.counts(on(self.day))

    def _renew_sessions(self, rebooked: set[date]) -> None:
        self._find_added()
        searched_anew = self._renew_asked()
        pending, moved = self._renew_pending()

        # In days. A search may begin a day before its booking's window, or be dated the day after it.
        repeat = ceil(self.shopping.repeat_gap / DAY)
        lead = ceil(self.matcher.window / DAY) + 1
        claimed = spread(rebooked, lead, 1)
        changed = spread(searched_anew | claimed, repeat, repeat) | moved
        days = self._with_searches(changed) | self.due

        near = spread(days, repeat, repeat)
        booking_days = spread(near, 1, lead)
        self._read_state("asked", spread(booking_days, lead, 1), "new_asked")
        for table in ("trips", "candidates", "outcomes", "shares"):
            self._read_state(table, booking_days, f"old_{table}")
        wanted = {str(day): pending.get(str(day)) for day in sorted(days)}
        self.shopping.find_sample(wanted, " OR ".join(map(on, sorted(near))))
        for day in days:
            self.shopping.write_counts(self.draft / "conversion" / f"{day}.parquet", on(day))
            self._renew_sample(day, afresh=day in searched_anew)

    def _renew_asked(self) -> set[date]:
        """Read again who asked for what, on the days of the delivery and where its pages may pass midnight."""
        days = self._with_searches(spread(self.searched, 1, 1))
        self._open_searches((day, day) for day in spread(days, 1, 1))
        self.shopping.find_asked("new_asked")
        order = "search_key, outbound_date, inbound_date, user_mark"
        for day in days:
            path = self.draft / "state" / "asked" / f"{day}.parquet"
            self.engine.write(f"SELECT * FROM new_asked WHERE {on(day)}", order, path)
        return days

    def _renew_pending(self) -> tuple[dict[str, int | None], set[date]]:
        """When each day's searches begin to be pending, and the days on which that has moved."""
        stored = self.store / PENDING
        before = json.loads(stored.read_bytes()) if stored.exists() else {}
        pending = pending_from(self.engine, "all_trips", self.offers, self.shopping.wait)
        write_json(self.draft / PENDING, dict(sorted(pending.items())))
        moved = {date.fromisoformat(day) for day in pending if pending[day] != before.get(day)}
        return pending, moved

    def _with_searches(self, days: set[date]) -> set[date]:
        """Those of the days that have searches, or had them before."""
        return {
            day
            for day in days
            if str(day) in self.offers or (self.store / "conversion" / f"{day}.parquet").exists()
        }

    def _read_state(self, table: str, days: set[date], like: str) -> None:
        """Make a view of a table on some days, as it will be after this update."""
        files = [self._latest(Path("state", table, f"{day}.parquet")) for day in sorted(days)]
        self._read(table, [file for file in files if file.exists()], like)

    def _latest(self, path: Path) -> Path:
        return self.draft / path if (self.draft / path).exists() else self.store / path

    def _renew_sample(self, day: date, afresh: bool) -> None:
        stored = self.store / "sessions" / f"{day}.parquet"
        draft = self.draft / "sessions" / stored.name
        sample = f"SELECT * FROM sample t WHERE {on(day)}"
        if afresh or not stored.exists():
            self._write_sessions(f"({sample})", draft)
            return
        self.engine.read("held", [stored])
        self.engine.keep(
            "reused", f"SELECT DISTINCT session_id FROM held t WHERE NOT {among('added')}"
        )
        self.engine.keep("dropped", f"SELECT session_id, DATE '{day}' AS day FROM added")
        self._merge(stored, f"({sample} AND NOT {among('reused')})", day)
        # The join leaves out the sessions that are gone, and gives the others their new weights.
        columns = [
            f"s.{WEIGHT}" if name == WEIGHT else f'm."{name}"'
            for name in self.engine.columns("merged")
        ]
        rows = f"SELECT {', '.join(columns)} FROM merged m JOIN ({sample}) s ON s.session_id = m.session_id"
        self._write_merged(rows, draft)
