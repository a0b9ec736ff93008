"""The live model's accuracy by day against what it should achieve. Places are percentages of the plot."""

import math
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import NamedTuple

from tripchoice_ui.checks import verdict_of
from tripchoice_ui.records import Record

_MOST_DAYS = 90
_Z = 1.96
_LABEL_WIDTH = 8
"""Marks that are closer than this have their labels on different lines."""


class Measure(NamedTuple):
    key: str
    name: str
    meaning: str
    style: str


MEASURES = (
    Measure(
        "top_1",
        "Top-1",
        "How often the offer ranked first was the one chosen. Higher is better.",
        ".0%",
    ),
    Measure(
        "nll",
        "NLL",
        "How much the choices surprised the model. Lower is better. Drift is judged by it.",
        ".2f",
    ),
)


class Point(NamedTuple):
    x: float
    y: float
    expected: float
    low: float
    high: float
    version: int
    outside: bool
    tip: str


class Tick(NamedTuple):
    at: float
    text: str


class Span(NamedTuple):
    kind: str
    x: float
    width: float


class Mark(NamedTuple):
    kind: str
    x: float
    line: int
    text: str


@dataclass
class Chart:
    measure: Measure
    lines: list[list[Point]]
    """One for each stretch in which a version was live."""
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    spans: list[Span]
    marks: list[Mark]


def charts(checks: list[Record], changes: list[Record]) -> list[Chart]:
    """A chart for each measure that the checks have.

    Args:
        checks: The drift history, oldest first.
        changes: The registry's history, oldest first.
    """
    days = _by_day(checks)
    if not days:
        return []
    last = max(_last_day(check) for check in checks if check["sessions"])
    axis = _Days(max(min(days), last - _MOST_DAYS + 1), last)
    spans = _spans(checks, axis)
    marks = _marks(checks, changes, axis)
    found = []
    for measure in MEASURES:
        rows = {day: row for day, row in days.items() if measure.key in row and day >= axis.first}
        if rows:
            lines, y_ticks = _lines(measure, rows, axis)
            found.append(Chart(measure, lines, axis.ticks(), y_ticks, spans, marks))
    return found


class _Days(NamedTuple):
    """The horizontal axis, in ordinals of days."""

    first: int
    last: int

    def place(self, day: float) -> float:
        share = (day - self.first + 0.5) / (self.last - self.first + 1)
        return round(100 * min(max(share, 0), 1), 2)

    def ticks(self) -> list[Tick]:
        step = next(step for step in (1, 2, 7, 14) if (self.last - self.first) / step <= 9)
        days = range(self.first, self.last + 1, step)
        return [Tick(self.place(day), f"{date.fromordinal(day):%d %b}".lstrip("0")) for day in days]


def _ordinal(text: str) -> int:
    return date.fromisoformat(text[:10]).toordinal()


def _last_day(check: Record) -> int:
    """Sessions without times count as those of the day on which they were checked."""
    return _ordinal(check.get("last_day") or check["checked_at"])


def _by_day(checks: list[Record]) -> dict[int, Record]:
    """A day belongs to the version that first checked it, and has that version's fullest figures."""
    days: dict[int, Record] = {}
    for check in checks:
        performance = check.get("performance")
        if not performance:
            continue
        rows = {_ordinal(day): row for day, row in performance.get("days", {}).items()}
        for day, row in (rows or {_last_day(check): _as_one_day(performance)}).items():
            held = days.get(day)
            if held is None or (
                held["version"] == check["version"] and row["sessions"] >= held["sessions"]
            ):
                days[day] = row | {"version": check["version"]}
    return dict(sorted(days.items()))


def _as_one_day(performance: Record) -> Record:
    """For a check that has no figures by day."""
    expected = performance.get("expected_top_1", 0)
    top_1_error = math.sqrt(expected * (1 - expected) / performance["sessions"])
    return performance | {"nll_error": performance["std_error"], "top_1_error": top_1_error}


def _lines(
    measure: Measure, rows: dict[int, Record], axis: _Days
) -> tuple[list[list[Point]], list[Tick]]:
    key, style = measure.key, measure.style
    # A day with a handful of sessions must not set the scale.
    typical = sorted(row["sessions"] for row in rows.values())[len(rows) // 2]
    extremes = []
    for row in rows.values():
        if row["sessions"] >= typical / 5:
            margin = _Z * row[f"{key}_error"]
            extremes += [
                row[key],
                max(row[f"expected_{key}"] - margin, 0),
                row[f"expected_{key}"] + margin,
            ]
    levels = _round_levels(min(extremes), max(extremes))

    def height(value: float) -> float:
        share = (levels[-1] - value) / (levels[-1] - levels[0])
        return round(100 * min(max(share, 0), 1), 2)

    def point(day: int, row: Record) -> Point:
        value, expected = row[key], row[f"expected_{key}"]
        margin = _Z * row[f"{key}_error"]
        tip = f"{date.fromordinal(day)}: {value:{style}}, where version {row['version']} should achieve "
        tip += f"{expected:{style}}. {row['sessions']:,} sessions."
        heights = map(height, (value, expected, expected - margin, expected + margin))
        return Point(axis.place(day), *heights, row["version"], abs(value - expected) > margin, tip)

    points = [point(day, row) for day, row in rows.items()]
    lines = [list(line) for _, line in groupby(points, key=lambda point: point.version)]
    return lines, [Tick(height(level), format(level, style)) for level in levels]


def _round_levels(lowest: float, highest: float) -> list[float]:
    """A few round numbers that enclose the range."""
    steps = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
    step = next((step for step in steps if (highest - lowest) / step <= 4), highest - lowest)
    return [
        step * count for count in range(math.floor(lowest / step), math.floor(highest / step) + 2)
    ]


def _spans(checks: list[Record], axis: _Days) -> list[Span]:
    """The days that drifted, and those with a data fault."""
    kinds = {}
    for check in checks:
        last = _last_day(check)
        if verdict_of(check) == "retrain":
            first = _ordinal(check["since"]) if check.get("since") else last
            kinds |= dict.fromkeys(range(max(first, axis.first), last + 1), "drift")
        elif verdict_of(check) == "data_fault":
            days = [
                _ordinal(day) for fault in check["data_faults"] for day in fault.get("days", ())
            ]
            kinds |= dict.fromkeys(days or [last], "fault")
    spans = []
    for kind, stretch in groupby(range(axis.first, axis.last + 1), key=kinds.get):
        days = list(stretch)
        if kind:
            left = axis.place(days[0] - 0.5)
            spans.append(Span(kind, left, round(axis.place(days[-1] + 0.5) - left, 2)))
    return spans


def _marks(checks: list[Record], changes: list[Record], axis: _Days) -> list[Mark]:
    dated = [(_day_of(change, checks), change) for change in changes]
    earlier = [one for one in dated if one[0] < axis.first]
    shown = earlier[-1:] + sorted(
        (one for one in dated if one[0] >= axis.first), key=lambda one: one[0]
    )
    marks: list[Mark] = []
    for day, change in shown:
        x = axis.place(day)
        taken = {mark.line for mark in marks if x - mark.x < _LABEL_WIDTH}
        line = next((line for line in range(3) if line not in taken), None)
        if line is None:  # where changes crowd, the latest takes the place of the one before it
            line = marks.pop().line
        words = "back to " if change["action"] == "rollback" else ""
        marks.append(Mark(change["action"], x, line, f"{words}v{change['version']}"))
    return marks


def _day_of(change: Record, checks: list[Record]) -> float:
    """Where a change falls among the days of searches, which lag the clock when old logs are replayed."""
    dated = [check for check in checks if check["sessions"]]
    before = [_last_day(check) for check in dated if _precedes(check, change)]
    after = [_last_day(check) for check in dated if not _precedes(check, change)]
    if not before:
        return 0
    today = _ordinal(change["at"])
    return today - 0.5 if after and before[-1] < today <= after[0] else before[-1] + 0.5


def _precedes(check: Record, change: Record) -> bool:
    if check["checked_at"] == change["at"]:
        return check["version"] != change["version"]
    return check["checked_at"] < change["at"]
