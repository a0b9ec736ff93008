"""The changes to an offer that willingness to pay is asked about.

Each function takes the `sets` to change, and all the sessions `seen`, which settle ranges and the commonest levels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tripchoice.analysis.offers import price_column, retimed
from tripchoice.choice.columns import Category, Column, raw
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets

HOUR = "an hour saved"
CONNECTION = "a connection avoided"
LIKES_DURATION = "The model does not find that a longer trip puts travellers off."
LIKES_CONNECTIONS = "The model does not find that a connection puts travellers off."
_STEP = 0.1  # of the session's mean: wide enough to span the steps of trees and ranks
# Nonstops take nearly equally long, so a small step passes them all and overrates ranks.
_DURATION_STEP = 0.3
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
    levels: tuple[str, ...] = ()
    """For a category, the two levels that are compared."""
    offered: tuple[np.ndarray, ...] = ()
    """The offers that have each of those levels."""
    sign: int = 0
    """That of any sensible value, or 0 if either is."""
    if_wrong_sign: str = ""

    def is_offered_in(self, offers: np.ndarray) -> bool:
        """Whether there is anything to compare among some offers."""
        return all((has_level & offers).any() for has_level in self.offered)

    def wrong_sign(self, value: float) -> str:
        """A sentence if the value makes no sense, and else nothing."""
        return self.if_wrong_sign if value * self.sign <= 0 else ""


def price_cut(sets: ChoiceSets, seen: ChoiceSets) -> Attribute:
    """One unit of currency less, for the offers that are not free."""
    price = price_column(sets)
    cut = _per_unit(sets, seen, price, "a lower price", -1)
    return cut._replace(scale=np.where(raw(sets.features[price]) == 0, np.nan, cut.scale))


def attributes(
    sets: ChoiceSets, seen: ChoiceSets, columns: list[str], most_levels: int
) -> Iterator[Attribute]:
    """For those of the columns that differ between the offers of some session."""
    layout, groups = sets.layout, sets.groups
    usual = (
        layout.duration,
        layout.stops,
        layout.carrier,
        layout.departure,
        layout.return_departure,
    )
    for column in sorted(columns, key=lambda name: [name != first for first in usual]):
        values = sets.features[column]
        if column in (RESIDUAL, layout.arrival) or not groups.varies(raw(values)).any():
            continue
        if isinstance(values, Category):
            yield from _levels(column, values, raw(seen.features[column]), most_levels)
        elif column in (layout.departure, layout.return_departure):
            yield from _times_of_day(sets, column)
        else:
            yield _of_number(sets, seen, column)


def _of_number(sets: ChoiceSets, seen: ChoiceSets, column: str) -> Attribute:
    layout = sets.layout
    if column == layout.duration:
        return _per_unit(sets, seen, column, HOUR, -layout.hour_length, _DURATION_STEP)._replace(
            sign=1, if_wrong_sign=LIKES_DURATION
        )
    if column == layout.stops:
        return _per_unit(sets, seen, column, CONNECTION, -1)._replace(
            sign=1, if_wrong_sign=LIKES_CONNECTIONS
        )
    if column == layout.stay:
        return _per_unit(sets, seen, column, "an hour more of stay", 60)
    values = raw(seen.features[column])
    is_flag = np.isin(values[~np.isnan(values)], (0, 1)).all()
    attribute = _per_unit(
        sets, seen, column, f"{column} 1, not 0" if is_flag else f"{column} higher by 1", 1
    )
    if column == role_column(sets, "duration"):  # known by its name alone, so its unit is not
        return attribute._replace(sign=-1, if_wrong_sign=LIKES_DURATION)
    return attribute


def _per_unit(
    sets: ChoiceSets, seen: ChoiceSets, column: str, name: str, units: float, share: float = _STEP
) -> Attribute:
    """A step around each offer's value that stays within the values seen. Counts move by one."""
    values, every = raw(sets.features[column]), raw(seen.features[column])
    least, most = np.fmin.reduce(every), np.fmax.reduce(every)
    if most - least <= _MOST_WHOLE_STEPS and not np.nansum(every % 1):
        low = np.maximum(values - 1, least)
        high = low + 1
    else:
        size = sets.groups.spread(sets.groups.mean(np.abs(values)))
        step = share * np.where(size > 0, size, most - least)
        low, high = np.maximum(values - step, least), np.minimum(values + step, most)
    return Attribute(
        column,
        name,
        {column: low},
        {column: high},
        units / np.where(high > low, high - low, np.nan),
    )


def _levels(
    column: str, values: Category, codes_seen: np.ndarray, most: int
) -> Iterator[Attribute]:
    """The commonest levels, against the very commonest."""
    counts = np.bincount(codes_seen)
    usual, *others = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]

    def all_at(code: int) -> dict[str, Column]:
        return {column: values.with_codes(np.full_like(values.codes, code))}

    reference = all_at(usual)
    for code in others:
        levels = values.levels[code], values.levels[usual]
        name = f"{column} {levels[0] or '(missing)'}, not {levels[1] or '(missing)'}"
        offered = values.codes == code, values.codes == usual
        yield Attribute(
            column, name, reference, all_at(code), np.ones(len(values)), levels, offered
        )


def _times_of_day(sets: ChoiceSets, column: str) -> Iterator[Attribute]:
    clock, day, outbound = (
        raw(sets.features[column]),
        sets.layout.day_length,
        column == sets.layout.departure,
    )

    def all_at(hour: int) -> dict[str, Column]:
        moved = retimed(sets, hour * 60 - clock * 1_440 / day) if outbound else {}
        return moved | {column: np.full(len(clock), hour * day / 24)}

    reference, scale = all_at(_NOON), np.where(np.isnan(clock), np.nan, 1)
    for hour in _HOURS:
        name = f"{'leaving' if outbound else 'returning'} at {hour:02}:00, not {_NOON}:00"
        yield Attribute(column, name, reference, all_at(hour), scale)
