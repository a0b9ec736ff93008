"""A scenario's changes, applied to choice sets."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tripchoice.analysis.offers import column_of, price_column, retimed, some_offers, with_features
from tripchoice.analysis.scenario import Change, Range
from tripchoice.choice.absences import Absence
from tripchoice.choice.columns import Category, Column, level_key, raw
from tripchoice.choice.possible import only_offers
from tripchoice.choice.roles import RESIDUAL
from tripchoice.choice.schema import NUMERIC_ROLES
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, suggest
from tripchoice.models.base import Table
from tripchoice.models.conversion.groups import is_return_trip

_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Edit(NamedTuple):
    """What one change did."""

    sets: ChoiceSets
    """The offers after it. Sessions left with none are dropped."""
    found: np.ndarray
    """A mask of the offers before it that `where` met."""
    columns: list[str]
    """The features that it gave new values."""
    summary: str


def offers_where(
    sets: ChoiceSets, where: Mapping[str, list[str] | Range], table: Table
) -> np.ndarray:
    """A mask of the offers that meet a change's `where`, which may name the columns of `table` too.

    Raises:
        InputError: there is no such column or value, or no offer meets all the conditions.
    """
    found = np.ones(sets.n_offers, dtype=bool)
    for name, condition in where.items():
        column = _resolve(sets, name)
        values = _stops(sets) if _means_stops(sets, name) else column_of(sets, column, table)
        found &= _matches(sets, column, values, condition)
    if not found.any():
        raise InputError(
            "no offer meets all of `where`. Loosen it, or use sessions that have such offers."
        )
    return found


def apply_change(
    sets: ChoiceSets, change: Change, table: Table, absences: Sequence[Absence]
) -> Edit:
    """One change of a scenario. `table` has the columns that `where` may name besides those of the sets."""
    found = offers_where(sets, change.where, table)
    sessions = f"{sets.groups.max(found).sum():,} sessions"
    extent = f"{found.sum():,} offers in {sessions}"
    columns = [_resolve(sets, name) for name in change.add or change.set or ()]
    if change.remove:
        return Edit(only_offers(sets, ~found), found, [], f"removes {extent}")
    if change.add is not None:
        return Edit(_add(sets, found, change.add), found, columns, f"adds an offer to {sessions}")
    sets = _assign(sets, found, change.set or {})
    if change.retime_minutes is not None:
        if not sets.layout.departure:
            raise InputError(
                "retime_minutes needs `departure` in the model's layout. Use `set` on a column."
            )
        sets = with_features(sets, retimed(sets, found * change.retime_minutes))
        columns.append(str(sets.layout.departure))
    if change.price_percent is not None or change.price_amount is not None:
        column = price_column(sets)
        price = raw(sets.features[column])
        if any(absence.column == column for absence in absences):
            found = found & (price != 0)  # booking nothing has no fare to change
        percent, amount = change.price_percent or 0, change.price_amount or 0
        new = price * (1 + found * percent / 100) + found * amount
        below = (new < 0) & (price >= 0)
        if below.any():
            raise InputError(f"{below.sum():,} prices would fall below 0. Cut them by less.")
        sets = with_features(sets, {column: new})
        columns.append(column)
    return Edit(sets, found, columns, f"changes {extent}")


def _resolve(sets: ChoiceSets, name: str) -> str:
    """A role stands for its column, unless a column has that very name."""
    if name in sets.features or name in sets.context or name not in (*NUMERIC_ROLES, "carrier"):
        return name
    return price_column(sets) if name == "price" else getattr(sets.layout, name) or name


def _clocks(sets: ChoiceSets) -> list[str | None]:
    return [sets.layout.departure, sets.layout.arrival, sets.layout.return_departure]


def _number(sets: ChoiceSets, name: str, text: str) -> float:
    if name in _clocks(sets):
        clock = _CLOCK.fullmatch(text)
        if not clock:
            raise InputError(f"'{name}' is a time of day, but got '{text}'. Write it like 07:30.")
        return (int(clock[1]) * 60 + int(clock[2])) * sets.layout.day_length / 1_440
    value = float(pd.to_numeric(_WORDS.get(text.lower(), text), errors="coerce"))
    if not np.isfinite(value):
        raise InputError(f"'{name}' holds numbers, but got '{text}'. Write it like 199.5.")
    return value


def _means_stops(sets: ChoiceSets, name: str) -> bool:
    """Whether a scenario speaks of stops where the table counts flights."""
    return name == "stops" != sets.layout.stops and sets.layout.stops_are_flights


def _stops(sets: ChoiceSets) -> np.ndarray:
    """The flights, less the first of each direction."""
    return raw(sets.features[str(sets.layout.stops)]) - 1 - is_return_trip(sets)


def _matches(
    sets: ChoiceSets, name: str, values: Column, condition: list[str] | Range
) -> np.ndarray:
    column = raw(values)
    if isinstance(values, Category):
        if not isinstance(condition, Range):
            known = set(map(level_key, values.levels))
            for value in condition:
                if level_key(value) not in known:
                    raise InputError(
                        f"no offer has {name} '{value}'. {suggest(value, values.levels)}"
                    )
            return values.recode(condition) >= 0
        column = pd.to_numeric(values.levels, errors="coerce").astype(np.float64)[values.codes]
    if name in _clocks(sets):  # to the minute, as they are written
        day = sets.layout.day_length
        column = np.floor(column * 1_440 / day + 1e-6) * day / 1_440
    if not isinstance(condition, Range):
        return np.isin(column, [_number(sets, name, value) for value in condition])
    low = -np.inf if condition.min is None else _number(sets, name, condition.min)
    high = np.inf if condition.max is None else _number(sets, name, condition.max)
    overnight = name in _clocks(sets) and low > high
    return (column >= low) | (column <= high) if overnight else (column >= low) & (column <= high)


def _assign(sets: ChoiceSets, found: np.ndarray, values: Mapping[str, str]) -> ChoiceSets:
    """A new departure moves the arrival and the stay along, so it comes first and other values can overrule those."""
    flights_besides = (
        1 + is_return_trip(sets) if any(_means_stops(sets, name) for name in values) else 0
    )
    layout, values = sets.layout, {_resolve(sets, name): text for name, text in values.items()}
    for name, text in sorted(values.items(), key=lambda item: item[0] != layout.departure):
        if name not in sets.features or name == layout.instrument:
            raise InputError(
                f"'{name}' is not a feature of the model's offers. {suggest(name, layout.offer_columns)}"
            )
        column = sets.features[name]
        if isinstance(column, Category):
            if text not in column.levels:
                message = f"No offer in the table has {name} '{text}'. If the model never saw it, it counts as average."
                warnings.warn(message, DataWarning, stacklevel=5)
            codes = np.where(found, len(column.levels), column.codes)
            sets = with_features(sets, {name: Category.from_labels(codes, [*column.levels, text])})
            continue
        number = _number(sets, name, text) + (flights_besides if name == layout.stops else 0)
        new = np.where(found, number, column)
        moved = (
            retimed(sets, np.nan_to_num(new - column) * 1_440 / layout.day_length)
            if name == layout.departure
            else {}
        )
        sets = with_features(sets, moved | {name: new})
    return sets


def _add(sets: ChoiceSets, found: np.ndarray, values: Mapping[str, str]) -> ChoiceSets:
    price = np.nan_to_num(raw(sets.features[price_column(sets)]), nan=np.finfo(float).max)
    times = np.ones(sets.n_offers, dtype=np.int64)
    cheapest = sets.groups.argsort(np.where(found, price, np.inf))[sets.groups.starts]
    times[cheapest[found[cheapest]]] = 2
    rows = np.arange(sets.n_offers).repeat(times)
    larger = some_offers(sets, rows, Groups.from_sizes(sets.groups.sum(times)))
    is_copy = np.diff(rows, prepend=-1) == 0
    if RESIDUAL in larger.features:  # a new offer has no more unseen appeal than the average one
        values = {RESIDUAL: "0", **values}
    return _assign(larger, is_copy, values)
