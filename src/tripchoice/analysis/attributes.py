"""The changes to an offer that willingness to pay is asked about."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tripchoice.analysis.offers import retimed
from tripchoice.choice.columns import Category, Column, raw
from tripchoice.choice.recipe import RESIDUAL
from tripchoice.choice.sets import ChoiceSets

_STEP = 0.1  # of the session's mean: wide enough to span the steps of trees and ranks
_HOURS = (6, 9, 15, 18, 21)
_NOON = 12
_MOST_WHOLE_STEPS = 10


class Attribute(NamedTuple):
    """Worth (utility `after` - utility `before`) * `scale`. Each holds new values for every offer."""

    feature: str
    name: str
    before: dict[str, Column]
    after: dict[str, Column]
    scale: np.ndarray
    """Missing for the offers that the change does not apply to."""
    offered: np.ndarray | None = None
    """The offers that have this level of a category. It is not valued in markets without one."""


def per_unit(sets: ChoiceSets, column: str, name: str, units: float) -> Attribute:
    """A step around each offer's value that stays within the values seen. Counts move by one."""
    values = raw(sets.features[column])
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if most - least <= _MOST_WHOLE_STEPS and not np.nansum(values % 1):
        low = np.maximum(values - 1, least)
        high = low + 1
    else:
        size = sets.groups.spread(sets.groups.mean(np.abs(values)))
        step = _STEP * np.where(size > 0, size, most - least)
        low, high = np.maximum(values - step, least), np.minimum(values + step, most)
    return Attribute(column, name, {column: low}, {column: high}, units / np.where(high > low, high - low, np.nan))


def attributes(sets: ChoiceSets, columns: list[str], most_levels: int) -> Iterator[Attribute]:
    """For those of the columns that differ between the offers of some session."""
    layout, groups = sets.layout, sets.groups
    wanted = {layout.duration: ("an hour saved", -layout.hour_length), layout.stops: ("a connection avoided", -1)}
    usual = (layout.duration, layout.stops, layout.carrier, layout.departure, layout.return_departure)
    wanted[layout.stay] = ("an hour more of stay", 60)
    for column in sorted(columns, key=lambda name: [name != first for first in usual]):
        values = sets.features[column]
        if column in (RESIDUAL, layout.arrival) or not (groups.min(raw(values)) < groups.max(raw(values))).any():
            continue
        if isinstance(values, Category):
            yield from _levels(column, values, most_levels)
        elif column in (layout.departure, layout.return_departure):
            yield from _times_of_day(sets, column)
        else:
            yield per_unit(sets, column, *wanted.get(column, (f"one more of {column}", 1)))


def _levels(column: str, values: Category, most: int) -> Iterator[Attribute]:
    """The commonest levels, against the very commonest."""
    counts = values.counts()
    usual, *others = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]

    def all_at(code: int) -> dict[str, Column]:
        return {column: Category(np.full_like(values.codes, code), values.levels)}

    reference = all_at(usual)
    for code in others:
        name = f"{column} {values.levels[code] or '(missing)'}, not {values.levels[usual] or '(missing)'}"
        yield Attribute(column, name, reference, all_at(code), np.ones(len(values)), values.codes == code)


def _times_of_day(sets: ChoiceSets, column: str) -> Iterator[Attribute]:
    clock, day, outbound = raw(sets.features[column]), sets.layout.day_length, column == sets.layout.departure

    def all_at(hour: int) -> dict[str, Column]:
        moved = retimed(sets, hour * 60 - clock * 1_440 / day) if outbound else {}
        return moved | {column: np.full(len(clock), hour * day / 24)}

    reference, scale = all_at(_NOON), np.where(np.isnan(clock), np.nan, 1)
    for hour in _HOURS:
        name = f"{'leaving' if outbound else 'returning'} at {hour:02}:00, not {_NOON}:00"
        yield Attribute(column, name, reference, all_at(hour), scale)
