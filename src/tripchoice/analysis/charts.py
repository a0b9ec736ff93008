"""Bars with their intervals, laid out for a page to draw in HTML, so that their text is as legible as the rest."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tripchoice.analysis.cells import Cell, with_interval
from tripchoice.analysis.intervals import Estimate


class Span(NamedTuple):
    """In percent of the chart's width."""

    start: float
    width: float


class Bar(NamedTuple):
    label: str
    figure: Cell
    reason: str
    """Why there is no figure, if there is none."""
    span: Span | None
    interval: Span | None
    is_negative: bool


class Chart(NamedTuple):
    bars: list[Bar]
    zero: float
    """Where 0 lies, in percent of the width."""


def chart(estimates: Mapping[str, Estimate], spec: str = "", strong: Collection[str] = ()) -> Chart:
    """A bar from 0 for each estimate, all on one scale. `spec` formats numbers, and `strong` names bars to stress."""
    ends = np.array([0.0, *(end for estimate in estimates.values() for end in estimate[:3])])
    ends = ends[np.isfinite(ends)]
    least, extent = ends.min(), np.ptp(ends) or 1.0

    def span(one: float, other: float) -> Span | None:
        if not math.isfinite(one - other):
            return None
        return Span(
            round(100 * (min(one, other) - least) / extent, 1),
            round(100 * abs(one - other) / extent, 1),
        )

    bars = []
    for label, (value, low, high, reason) in estimates.items():
        figure = with_interval(value, low, high, spec, strong=label in strong)
        bars.append(Bar(label, figure, reason, span(0, value), span(low, high), value < 0))
    return Chart(bars, round(-100 * least / extent, 1))
