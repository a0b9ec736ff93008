"""What a check found, as pairs of bars: the columns, the tastes and the markets, before and now."""

import math
from typing import NamedTuple

from tripchoice_ui.records import Record

_MOST_MARKETS = 12
_LEAST_BLANKS = 0.005


class Pair(NamedTuple):
    label: str
    before: float
    now: float
    moved: bool = False


class Picture(NamedTuple):
    title: str
    caption: str
    pairs: list[Pair]
    moved: bool
    legend: tuple[str, str] = ("In training", "Now")

    @property
    def longest(self) -> float:
        return max((max(pair.before, pair.now) for pair in self.pairs), default=0) or 1


def pictures_of(check: Record) -> list[Picture]:
    """Those that explain the verdict come first."""
    performance = check.get("performance") or {}
    faulty = {fault["column"] for fault in check["data_faults"]}
    inputs = sorted(check.get("inputs", {}).items(), key=lambda item: -item[1]["effect"])
    columns = [_column(name, row, name in faulty) for name, row in inputs]
    return [
        picture
        for picture in (_tastes(performance), _markets(performance), *columns)
        if picture.pairs
    ]


def _tastes(performance: Record) -> Picture:
    pairs = [
        Pair(name, row["expected"], row["observed"])
        for name, row in performance.get("tastes", {}).items()
    ]
    caption = (
        "The share of choices won by offers that are below their session's average in each column."
    )
    return Picture("How travellers choose", caption, pairs, True, ("Expected", "Now"))


def _markets(performance: Record) -> Picture:
    markets = sorted(
        performance.get("markets", {}).items(),
        key=lambda item: (not item[1]["drifted"], -item[1]["gap"]),
    )
    pairs = [
        Pair(name, math.exp(-row["expected_nll"]), math.exp(-row["nll"]), row["drifted"])
        for name, row in markets[:_MOST_MARKETS]
    ]
    caption = (
        "The typical chance that the model gave the chosen offers. The worst markets come first"
    )
    caption += (
        f", and {len(markets) - len(pairs)} more are not shown."
        if len(markets) > len(pairs)
        else "."
    )
    moved = performance.get("drifted", False) or any(pair.moved for pair in pairs)
    return Picture("Markets", caption, pairs, moved, ("Expected", "Now"))


def _column(name: str, row: Record, faulty: bool) -> Picture:
    """Bins share out the filled values, so they are scaled to leave room for the blanks."""
    filled_before = 1 - row["missing_before"]
    filled_now = 1 - row["missing"]
    pairs = [
        Pair(one["label"], one["before"] * filled_before, one["now"] * filled_now)
        for one in row.get("bins", ())
    ]
    if not pairs:
        pairs = [Pair("(filled)", filled_before, filled_now)]
    if max(row["missing_before"], row["missing"]) >= _LEAST_BLANKS:
        pairs.append(Pair("(blank)", row["missing_before"], row["missing"]))
    caption = f"{max(row['effect'], 0):.0%} of its values have moved."
    if "mean" in row:
        caption += f" The mean was {_number(row['mean_before'])} and is {_number(row['mean'])}."
    if row.get("unseen", 0) >= _LEAST_BLANKS:
        caption += f" {row['unseen']:.0%} are new, such as {', '.join(row['unseen_examples'][:3])}."
    return Picture(name, caption, pairs, row["drifted"] or faulty)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
