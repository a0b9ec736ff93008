"""Searches as shopping trips, booked or not. A whole run and a day's update take the same steps."""

import logging
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import pyarrow as pa

from tripchoice.errors import warn_of_data
from tripchoice.flights.logs.matcher import Matcher
from tripchoice.flights.logs.queries import query

FATES = (
    "pending",
    "robots",
    "repeats",
    "in_doubt",
    "booked_and_cancelled",
    "booked",
    "walked_away",
)
"""Every search has one of these."""
WEIGHT = "trip_weight"
SEARCH_KEY = (
    "md5(concat_ws('|', search_id, search_office, origin_city, destination_city, "
    "CAST(unix_seconds(to_timestamp_ltz(searched_at)) AS STRING)))"
)
"""One name for a search, which both engines spell alike."""
_ROUTE = "day, office, origin_city, destination_city"
_VISIT = (
    f"search_key, search_id, {_ROUTE}, searched_at, ended_at, moment, leaves, comes_back, "
    "user_mark, claim"
)
_CROWDED_SHARE = 0.05  # of the searches; fewer move conversion too little to warn of
_UNEXPLAINED_SHARE = 0.2  # of the bookings; some always come by other channels

log = logging.getLogger(__name__)


class Shopping:
    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self.engine = matcher.engine
        self.settings = matcher.settings
        self.repeat_gap = round((self.settings.repeat_hours or self.settings.window_hours) * 3600)
        self.wait = max(self.repeat_gap, matcher.window)
        """For so many seconds after a search, a booking may still end its trip."""

    def find_asked(self, name: str) -> None:
        """Make a view of who asked for what, from `searches`."""
        self.engine.keep("stamps", query("stamps"))
        self.matcher.find_pages("every_page", "stamps", "true")
        self.engine.keep(name, query("asked", search_key=SEARCH_KEY))

    def find_sample(self, pending_from: Mapping[str, int | None], near: str = "true") -> None:
        """Make `fates` and `sample`, from `asked`, `trips`, `candidates` and `outcomes`.

        Args:
            pending_from: For each day that is wanted, when its searches begin to be pending.
            near: A condition on `day` that holds on those days, and wherever their trips go on.
        """
        engine = self.engine
        days = {
            "day": pa.array(map(date.fromisoformat, pending_from), pa.date32()),
            "pending_from": pa.array(pending_from.values(), pa.int64()),
        }
        engine.constant("wanted_days", pa.table(days))
        same_office = self.matcher.same_office
        engine.keep("doubts", query("doubts", search_key=SEARCH_KEY, same_office=same_office))
        engine.view("visits", query("visits", search_key=SEARCH_KEY, which_days=near))
        engine.keep("patterns", query("patterns", route=_ROUTE, columns=_VISIT))
        robots = query("robots", robot_searches=self.settings.robot_searches)
        engine.keep("fates", query("fates", robots=robots, repeat_gap=self.repeat_gap))
        share = f"{self.settings.unbooked:.17e}"
        engine.keep("sample", query("sample", search_key=SEARCH_KEY, share=share))

        counts = ", ".join(
            f"count(CASE WHEN fate = '{fate}' THEN 1 END) AS {fate}" for fate in FATES
        )
        engine.keep("conversion", query("conversion", counts=counts))

    def counts(self, which: str = "true") -> dict[str, int]:
        """The searches, those of each fate, and the walk-aways that were `sampled`."""
        names = ("searches", *FATES, "sampled")
        sums = ", ".join(f"coalesce(sum({name}), 0)" for name in names)
        [totals] = self.engine.summary(f"SELECT {sums} FROM conversion WHERE {which}")
        return dict(zip(names, map(int, totals), strict=True))

    def write_counts(self, path: Path, which: str = "true") -> None:
        self.engine.write(f"SELECT * FROM conversion WHERE {which}", "day, office NULLS LAST", path)

    def report(self, funnel: Mapping[str, int]) -> None:
        """Say what the conversion is, and warn of what the logs cannot put right."""
        booked = f"sum(CASE WHEN booked THEN {WEIGHT} ELSE 0e0 END)"
        [(trips, bookings)] = self.engine.summary(f"SELECT sum({WEIGHT}), {booked} FROM sample")
        if not trips:
            return
        log.info("%.2f%% of %s shopping trips were booked", 100 * bookings / trips, f"{trips:,.0f}")

        marks = "count(CASE WHEN anonymous THEN 1 END), count(CASE WHEN crowded THEN 1 END)"
        [(searches, anonymous, crowded)] = self.engine.summary(
            f"SELECT count(*), {marks} FROM fates WHERE fate NOT IN ('pending', 'robots')"
        )
        unexplained = funnel["no_search"] + funnel["other_dates"]
        if crowded > _CROWDED_SHARE * searches:
            warn_of_data(
                f"{crowded:,} searches are for trips that their office searches many times a day, "
                "with no user_id to tell repeats from other travellers, so their conversion may be "
                "far off. Log a user_id, or map it in the layout of the searches."
            )
        elif anonymous > searches / 2:
            warn_of_data(
                f"{anonymous:,} searches have no user_id, so travellers at one office who want the "
                "same trip count as one, and conversion comes out too high. If the log says "
                "who searched, map that column to user_id in its layout."
            )
        if unexplained > _UNEXPLAINED_SHARE * funnel["bookings"]:
            warn_of_data(
                f"{unexplained:,} of {funnel['bookings']:,} bookings have no logged search, and do "
                "not count toward conversion. It is too low if they did come from these searches: "
                "check the offices' names in both logs, and `window_hours`."
            )
