"""Who chose what in each session of a whole table. It is taken as the table is read, so no later split changes it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.columns import (
    Category,
    Column,
    as_array,
    as_category,
    label_of,
    raw,
)
from tripchoice.choice.keys import combined, level_keys
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, examples

STRANGER = 0
"""The digest of a blank id."""
_HASH_OF_BLANK = level_keys([""])[0]


def digests(hashes: np.ndarray) -> np.ndarray:
    """Hashes of labels, with 0 for a blank one. Saved models hold these, so they must never change."""
    return np.where(hashes == _HASH_OF_BLANK, np.uint64(STRANGER), hashes)


def id_digests(values: Any) -> np.ndarray:
    """A digest of each id. `7`, `7.0` and `"7"` are one id, and letter case counts."""
    codes, distinct = pd.factorize(as_array(values), use_na_sentinel=False)
    return digests(level_keys([label_of(value) for value in distinct.tolist()]))[codes]


def level_digests(column: Column) -> np.ndarray:
    """32 bits for each value of a category, whatever its spelling."""
    category = as_category(column)
    return digests(category.level_hashes()[category.codes]).astype(np.uint32)


@dataclass(frozen=True, eq=False)
class Record:
    """A value for each session of a table."""

    who: dict[str, np.ndarray]
    """For each history column that the table has, digests of its ids."""
    session: np.ndarray
    """Digests of the ids, by which a model knows a session that it has seen."""
    time: np.ndarray | None
    order: np.ndarray
    """Each session's place by its time, or else in the table. Those with a blank time come last."""
    has_choice: np.ndarray
    picks: dict[str, Column]
    """The chosen offer's value of each column."""
    leans: dict[str, np.ndarray]
    """The share of offers with a lower value than the chosen one, less that with a higher. NaN if all are equal."""
    timelines: dict[Any, Any] = field(default_factory=dict, init=False)
    """What has been worked out from it, for each memory that it has been joined with."""

    def signal(self, kind: str, column: str) -> np.ndarray:
        """What each choice says of a column: its `level`, its `lean`, or a wave of a time of day, as `cos 1440`.

        It is blank where that is unknown.
        """
        picked = self.picks.get(column)
        size = len(self.session)
        if kind == "level":
            return np.zeros(size, np.uint32) if picked is None else level_digests(picked)
        if picked is None or isinstance(picked, Category):
            return np.full(size, np.nan, np.float32)
        if kind == "lean":
            return self.leans[column]
        wave, day = kind.split()
        angle = 2 * np.pi * picked / int(day)
        return (np.cos(angle) if wave == "cos" else np.sin(angle)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Past:
    """Some sessions' view of the record of their whole table."""

    record: Record
    at: np.ndarray
    """The place of each of these sessions in the record."""
    memory: Any = None
    """The `Memory` of the model that they are prepared for."""

    def __getitem__(self, sessions: np.ndarray | slice) -> "Past":
        return replace(self, at=self.at[sessions])


def take_record(
    table: Any,
    choosers: Sequence[str],
    keys: Sequence[str],
    *,
    groups: Groups,
    rows: np.ndarray,
    ids: np.ndarray,
    time: np.ndarray | None,
    features: Mapping[str, Column],
    chosen: np.ndarray | None,
) -> Past:
    """The past of all the sessions of a table.

    Args:
        table: a frame, or a mapping of column names to values.
        choosers: the history columns.
        keys: the columns that together name a session.
        groups: the sessions.
        rows: the table's row of each offer.
        ids: of the sessions.
        time: of the sessions.
        features: of the offers.
        chosen: how often each offer was chosen, if that is known.

    Raises:
        InputError: a history column differs within a session.
    """
    session = np.zeros(len(groups), np.uint64)
    for name in keys:
        if name in table:
            firsts = as_array(table[name]).take(rows[groups.starts])
            session = combined(session, id_digests(firsts))
    who = {}
    for name in choosers:
        if name in table:
            who[name] = _one_for_each_session(id_digests(table[name])[rows], name, groups, ids)
        else:
            message = f"The table has no column '{name}', so nothing earlier is known of anyone"
            warnings.warn(f"{message}. Add it, to use their history.", DataWarning, stacklevel=5)
    has_choice = np.zeros(len(groups), bool) if chosen is None else groups.max(chosen) > 0
    picks, leans = {}, {}
    if chosen is not None and has_choice.any():
        is_top = chosen == groups.spread(groups.max(chosen))
        for name, column in features.items():
            picks[name] = picked = _pick(column, is_top, groups)
            if not isinstance(picked, Category):
                leans[name] = _lean(raw(column), picked, groups)
    order = _order(rows, ids, time)
    record = Record(who, session, time, order, has_choice, picks, leans)
    return Past(record, np.arange(len(groups)))


def _one_for_each_session(
    who: np.ndarray, name: str, groups: Groups, ids: np.ndarray
) -> np.ndarray:
    """An id on any row of a session names it."""
    largest = groups.max(who)
    differs = groups.max((who != STRANGER) & (who != groups.spread(largest)))
    if differs.any():
        raise InputError(
            f"Column '{name}' differs within session {examples(ids[differs])}, but `history` names who is choosing. "
            "If session ids restart with each person, name the person as `panel` too."
        )
    return largest


def _pick(column: Column, is_top: np.ndarray, groups: Groups) -> Column:
    """The value of the offer that was chosen most. Of several, the largest, which no row order changes."""
    if isinstance(column, Category):
        return column.with_codes(groups.max(np.where(is_top, column.codes, 0)))
    return groups.max(np.where(is_top, column, np.nan))


def _lean(values: np.ndarray, picked: np.ndarray, groups: Groups) -> np.ndarray:
    """Ranks need no unit, so that a choice among cheap trips says as much as one among dear ones."""
    spread = groups.spread(picked)
    lower, higher = (
        np.add.reduceat(side, groups.starts, dtype=np.int32)
        for side in (values < spread, values > spread)
    )
    return np.where(lower + higher > 0, (lower - higher) / groups.sizes, np.nan).astype(np.float32)


def _order(rows: np.ndarray, ids: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """Where rows are shuffled, the table has no order of sessions, and numbered ids are the better guess."""
    places = np.arange(len(ids))
    if time is not None:
        by_time = np.unique(time, return_inverse=True)[1]
        return np.where(np.isnat(time), len(ids) + places, by_time)
    are_numbers = ids.dtype.kind in "iuf"
    if (rows[1:] > rows[:-1]).all() or (are_numbers and (ids[1:] > ids[:-1]).all()):
        return places
    basis = "their ids" if are_numbers else "their first rows"
    warnings.warn(
        f"The rows of sessions lie apart, so `history` takes sessions in the order of {basis}. "
        "If they happened in another order, name a `time`.",
        DataWarning,
        stacklevel=6,
    )
    return ids.argsort().argsort() if are_numbers else places
