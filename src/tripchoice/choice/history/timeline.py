"""What "earlier" means: each chooser's choices in order, from a table and from what a model remembers.

A session is placed by its time. Without one it keeps the place that the model remembers for it, and any other session
comes in the table's order: before the chooser's next remembered session there, or else after everything.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tripchoice.choice.history.record import STRANGER, Record
from tripchoice.choice.keys import combined
from tripchoice.choice.within import Groups

WINDOW = 200
"""How many of a chooser's latest choices count. Saved models rely on it."""
_FINE = 2.0**20
_AFTER_ALL = np.iinfo(np.int64).max

Events = dict[str, np.ndarray]
"""Choices in the order of chooser and time: `session`, `when` and each signal. `people` and `offsets` index them."""


def signal_name(kind: str, column: str) -> str:
    return f"{kind}:{column}"


@dataclass(frozen=True, eq=False)
class Timeline:
    """The choices of a table's choosers, and for each of its sessions the range of those that came earlier."""

    choices: dict[str, np.ndarray]
    """As in `Events`, with `who`, and `source`: the session of the table, or -1."""
    start: np.ndarray
    stop: np.ndarray
    _indexes: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    def times_chosen(
        self, column: str, levels: np.ndarray, start: np.ndarray, stop: np.ndarray
    ) -> np.ndarray:
        """How many of the choices in each range were of each level. A blank one is never counted."""
        name = signal_name("level", column)
        if name not in self._indexes:
            places = np.arange(len(self.choices[name]), dtype=np.uint64)
            self._indexes[name] = np.sort(_above_places(self.choices[name]) | places)
        index, wanted = self._indexes[name], _above_places(levels)
        first, last = (wanted | end.astype(np.uint64) for end in (start, stop))
        order = first.argsort()  # a long index is searched several times as fast in order
        counts = np.empty(len(order), np.int64)
        counts[order] = index.searchsorted(last[order]) - index.searchsorted(first[order])
        return counts * (levels != 0)

    def sum_and_count(
        self, signal: str, start: np.ndarray, stop: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sum of a signal over each range, and the number of its values that are not blank."""
        if signal not in self._indexes:
            values = np.append(np.nan, self.choices[signal])
            # In whole numbers, or one chooser's choices would change the last digits of the next one's sums.
            whole = np.nan_to_num(values * _FINE).astype(np.int64)
            self._indexes[signal] = np.cumsum([whole, ~np.isnan(values)], axis=1)
        running = self._indexes[signal]
        total, count = running[:, stop] - running[:, start]
        return total / _FINE, count


def _above_places(levels: np.ndarray) -> np.ndarray:
    return levels.astype(np.uint64) << np.uint64(32)


def join(
    record: Record,
    chooser: str,
    signals: Sequence[str],
    remembered: Events | None,
    is_timed: bool,
    everyone: bool = False,
) -> Timeline:
    """Put a table's sessions in order among the remembered choices.

    Args:
        record: of the table.
        chooser: the history column.
        signals: what to keep of each choice, by `signal_name`.
        remembered: a model's, if there is one. Where the table has a choice for the same session, that one counts.
        is_timed: whether the `when` of those is a time. If not, it is only a place.
        everyone: whether to take in the remembered choosers that the table lacks.
    """
    who = record.who.get(chooser, np.full(len(record.session), STRANGER, np.uint64))
    own = {"who": who, "session": record.session, "source": np.arange(len(who))}
    own |= {name: record.signal(*name.split(":", 1)) for name in signals}
    own["when"] = np.full(len(who), _AFTER_ALL)
    if is_timed and record.time is not None:
        own["when"] = np.where(np.isnat(record.time), _AFTER_ALL, record.time.view(np.int64))
    old = {name: values[:0] for name, values in own.items()}
    if remembered:
        old = _of_people(remembered, remembered["people"] if everyone else np.unique(who))
    own["when"] = _recalled_times(own, old)
    is_placed = own["when"] != _AFTER_ALL
    is_choice = record.has_choice & (who != STRANGER)
    is_outdated = np.isin(_identity(old), _identity(own)[is_choice])

    # Doubling the times leaves room for the sessions that come just before a remembered one.
    moment = _next_placed(who, own["when"], record.order)
    moment = np.where(moment == _AFTER_ALL, moment, 2 * moment - ~is_placed)
    both = {name: np.concatenate([own[name], old[name]]) for name in own}
    moment = np.concatenate([moment, 2 * old["when"]])
    turn = np.concatenate([record.order * ~is_placed, np.zeros(len(is_outdated), np.int64)])
    order = np.lexsort([both["session"], turn, moment, both["who"]])
    counts = np.concatenate([is_choice, ~is_outdated])[order]

    new_person = _changes(both["who"][order])
    new_moment = new_person | _changes(moment[order]) | _changes(turn[order])
    before = np.cumsum(counts) - counts
    start, stop = np.empty((2, len(order)), np.int64)
    stop[order] = np.maximum.accumulate(before * new_moment)
    start[order] = np.maximum.accumulate(before * new_person)
    start = np.maximum(start, stop - WINDOW)
    choices = {name: values[order[counts]] for name, values in both.items()}
    return Timeline(choices, start[: len(who)], stop[: len(who)])


def to_remember(timeline: Timeline, sessions: np.ndarray, is_timed: bool) -> Events:
    """The choices that were remembered, and those of some of the table's sessions.

    With times, only each chooser's latest. Without, all: a session that was forgotten would pass for a new one.
    """
    choices = timeline.choices
    kept = np.flatnonzero(np.isin(choices["source"], np.append(sessions, -1)))
    if is_timed:
        people = Groups.from_runs(choices["who"][kept])
        kept = kept[people.spread(people.offsets[1:]) - np.arange(len(kept)) <= WINDOW]
    events = {name: values[kept] for name, values in choices.items() if name != "source"}
    if not is_timed:
        events["when"] = np.arange(len(kept), dtype=np.int32)
    who = events.pop("who")
    people = Groups.from_runs(who)
    return events | {"people": who[people.starts], "offsets": people.offsets}


def _of_people(events: Events, wanted: np.ndarray) -> dict[str, np.ndarray]:
    """The remembered choices of some choosers, in time that does not grow with the number of others."""
    people, offsets = events["people"], events["offsets"]
    first, last = (offsets[people.searchsorted(wanted, side)] for side in ("left", "right"))
    groups = Groups.from_sizes(last - first)
    rows = np.arange(groups.n_rows) + groups.spread(first - groups.starts)
    found = {name: events[name][rows] for name in events.keys() - {"people", "offsets"}}
    found["when"] = found["when"].astype(np.int64)
    return found | {"who": groups.spread(wanted), "source": np.full(len(rows), -1)}


def _recalled_times(own: dict[str, np.ndarray], old: dict[str, np.ndarray]) -> np.ndarray:
    """The table's times, with the remembered one where it has none: the first, if an id was used again."""
    if not len(old["when"]):
        return own["when"]
    known, first = np.unique(combined(old["who"], old["session"]), return_index=True)
    asked = combined(own["who"], own["session"])
    at = known.searchsorted(asked).clip(max=len(known) - 1)
    is_recalled = (known[at] == asked) & (own["when"] == _AFTER_ALL)
    return np.where(is_recalled, old["when"][first[at]], own["when"])


def _identity(sessions: dict[str, np.ndarray]) -> np.ndarray:
    named = combined(sessions["who"], sessions["session"])
    return combined(named, sessions["when"].view(np.uint64))


def _next_placed(who: np.ndarray, when: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`when`, and for a session without one the earliest among its chooser's later sessions in the table."""
    is_placed = when != _AFTER_ALL
    if is_placed.all() or not is_placed.any():
        return when
    backward = np.argsort(-order, kind="stable")
    following = np.empty_like(when)
    following[backward] = pd.Series(when[backward]).groupby(who[backward]).cummin()
    return np.where(is_placed, when, following)


def _changes(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])[: len(values)]
