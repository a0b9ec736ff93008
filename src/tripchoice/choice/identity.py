"""What makes rows one session: the same id, from the same person, in the same delivery.

Ids are compared exactly, letter case included. They are often reused: surveys number the tasks of each person from 1,
and daily exports number their sessions from 0.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tripchoice import scratch
from tripchoice.choice.columns import as_array, refuse_rows
from tripchoice.choice.schema import Schema
from tripchoice.choice.within import Groups
from tripchoice.errors import InputError, examples

REUSE_CURE = "Name the person as `panel` if ids restart with each person, or else give every session an id of its own."
_MOST_DIGITS = 18  # that a 64-bit integer holds
_FEWEST_JUDGED = 200  # sessions


class Numbered(NamedTuple):
    """Rows numbered by their id."""

    codes: np.ndarray
    """For each row, the place of its id in `ids`."""
    ids: np.ndarray
    """In order of first appearance."""


def number_ids(values: Any, name: str) -> Numbered:
    """Number the rows of a column of ids. Ids that are all whole numbers count as such, however they are stored.

    Raises:
        InputError: an id is blank.
    """
    values = as_array(values)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
        numbers = np.asarray(values)
        if (numbers[1:] >= numbers[:-1]).all():  # the usual case, which needs no hash table
            runs = Groups.from_runs(numbers)
            return Numbered(runs.index, numbers[runs.starts])
    codes, distinct = pd.factorize(values)
    ids = np.asarray(distinct)
    blank = codes < 0
    if ids.dtype.kind not in "iuf":
        labels = [str(label) for label in ids]
        if "" in labels:
            blank |= codes == labels.index("")
        ids = np.array(labels, dtype=object)
        if all(map(_is_plain_integer, labels)):
            ids = ids.astype(np.int64)
    refuse_rows(blank, values, name, "but every row needs an id. Fill it in or remove the row")
    return Numbered(scratch.spilled(codes), ids)


def _is_plain_integer(label: str) -> bool:
    return label.isascii() and label.isdigit() and label == str(int(label[:_MOST_DIGITS]))


def number_sessions(
    table: pd.DataFrame | Mapping[str, Any], layout: Schema
) -> tuple[Numbered, Numbered | None]:
    """Each row's session, and its person where the table has the panel column.

    Where people share a session id, each has a session of their own, called `person/id`.

    Raises:
        InputError: a session id is blank, or a person's is and is needed.
    """
    sessions = number_ids(table[layout.session], layout.session)
    if not layout.panel or layout.panel not in table:
        return sessions, None
    if layout.choice is None and _has_strangers(table[layout.panel], sessions):
        return sessions, None
    people = number_ids(table[layout.panel], layout.panel)
    if not _differs_within(sessions.codes, people.codes).any():
        return sessions, people
    codes, pairs = pd.factorize(people.codes.astype(np.int64) * len(sessions.ids) + sessions.codes)
    person, task = np.divmod(pairs, len(sessions.ids))
    ids = [
        f"{who}/{which}" for who, which in zip(people.ids[person], sessions.ids[task], strict=True)
    ]
    return Numbered(scratch.spilled(codes), np.array(ids, dtype=object)), people


def _has_strangers(panel: Any, sessions: Numbered) -> bool:
    """Whether some people are unnamed, which scoring allows as long as the session ids need no help."""
    values = as_array(panel)
    named = ~np.asarray(pd.isna(values))
    if values.dtype.kind not in "iuf":
        named[named] = np.asarray(values)[named] != ""
    if named.all():
        return False
    people = pd.factorize(values[named])[0]
    return not _differs_within(sessions.codes[named], people).any()


def _differs_within(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each group, numbered from 0, whether its rows have more than one value."""
    some_value = np.zeros(group.max(initial=-1) + 1, dtype=values.dtype)
    some_value[group] = values
    return np.bincount(group[values != some_value[group]], minlength=len(some_value)) > 0


class Parts:
    """The sessions whose rows lie in several places: in several files, or in stretches of one table.

    `ids` has them all. Where they are very many, the other fields are of a sample.
    """

    def __init__(self, sessions: Numbered, place: np.ndarray) -> None:
        scattered = _differs_within(sessions.codes, place)
        self.ids = sessions.ids[scattered]
        step = 1 + np.count_nonzero(scattered[sessions.codes]) // scratch.MOST_ROWS_IN_MEMORY
        judged = np.zeros_like(scattered)
        judged[np.flatnonzero(scattered)[:: min(step, 1 + len(self.ids) // _FEWEST_JUDGED)]] = True
        self.rows = np.flatnonzero(judged[sessions.codes])
        self.session = pd.factorize(sessions.codes[self.rows])[0]
        self.place = place[self.rows].astype(np.int64)
        self.part, _ = pd.factorize(self.place * len(self.ids) + self.session)
        self.sizes = np.bincount(self.part)
        self.session_of_part = np.zeros(len(self.sizes), dtype=np.int64)
        self.session_of_part[self.part] = self.session

    @classmethod
    def of_stretches(cls, sessions: Numbered) -> "Parts":
        return cls(sessions, Groups.from_runs(sessions.codes).index)

    def are_sessions(
        self, table: Any, layout: Schema, chosen: np.ndarray | None, unlabelled: Sequence[int] = ()
    ) -> bool | None:
        """Whether each part is a session of its own that reuses an id, or None where the table cannot tell.

        Args:
            table: whose context and time are the evidence.
            layout: of the table.
            chosen: for each row of the table, how often it was chosen, if that is known.
            unlabelled: the places that have no choices at all, so that a part's lack of one says nothing.
        """
        if np.median(self.sizes) < 2:  # shuffled rows, or a table in the order of its alternatives
            return False
        if chosen is not None:
            offers_chosen = np.bincount(self.part, chosen[self.rows] > 0)
            parts_with_a_choice = np.bincount(self.session_of_part, offers_chosen > 0)
            unknown_rows = np.bincount(self.session, np.isin(self.place, unlabelled))
            if np.mean((parts_with_a_choice == 1) & (unknown_rows == 0)) > 0.9:
                return False
            if np.mean(parts_with_a_choice > 1) > 0.5 and np.mean(offers_chosen > 1) < 0.1:
                return True
        disagreeing = [
            self._disagree(table[name]) for name in layout.search_columns if name in table
        ]
        evidence = [share for share in disagreeing if share is not None]
        return max(evidence) > 0.5 if evidence else None

    def _disagree(self, column: Any) -> float | None:
        """The share of sessions whose parts differ in a column, or None if the column does not tell searches apart."""
        values = pd.factorize(as_array(column).take(self.rows))[0]
        is_constant = (values == values[0]).all() and len(self.ids) > 1
        if is_constant or _differs_within(self.part, values).any():
            return None
        return float(_differs_within(self.session, values).mean())


def refuse_reused_ids(
    table: Any, layout: Schema, sessions: Numbered, chosen: np.ndarray | None
) -> None:
    """Refuse a table in which one id plainly stands for several sessions.

    Args:
        table: a frame, or a mapping of column names to values.
        layout: of the table.
        sessions: as `number_sessions` gives them.
        chosen: for each row, how often it was chosen, if that is known.

    Raises:
        InputError: the rows of an id lie in stretches that each have their own choice or context, or the chosen rows
            of most ids with several choices describe different searches.
    """
    if (sessions.codes[1:] < sessions.codes[:-1]).any():
        parts = Parts.of_stretches(sessions)
        if parts.are_sessions(table, layout, chosen):
            raise reuse_error(
                layout,
                parts.ids,
                "each comes again later in the table, for another choice or search",
            )
    if chosen is None:
        return
    picked = np.flatnonzero(chosen >= 1)
    several = np.bincount(sessions.codes[picked]) > 1
    if not several.any():
        return
    for name in layout.search_columns:
        if name not in table:
            continue
        values = pd.factorize(as_array(table[name]).take(picked))[0]
        differs = _differs_within(sessions.codes[picked], values)
        if differs.sum() > several.sum() / 2 and chosen.max() == 1:
            ids = sessions.ids[np.flatnonzero(differs)]
            raise reuse_error(
                layout, ids, f"each has several chosen offers, which differ in '{name}'"
            )


def reuse_error(layout: Schema, ids: np.ndarray, evidence: str) -> InputError:
    """The refusal of a table in which `ids` stand for several sessions each, as `evidence` shows."""
    return InputError(
        f"Column '{layout.session}' reuses ids, such as {examples(ids)}: {evidence}. {REUSE_CURE}"
    )


def keep_files_apart(
    frame: pd.DataFrame, layout: Schema, files: pd.Series, chosen: np.ndarray | None
) -> pd.DataFrame:
    """The frame, with ids that start with their file's number, as `2:17`, if each file numbers its own sessions.

    Files that merely share out the rows of the same sessions, as Spark's and partitioned ones may, stay together.

    Args:
        frame: the rows of all the files, one file after the other.
        layout: of the frame.
        files: the file of each row.
        chosen: for each row, how often it was chosen, if that is known.

    Raises:
        InputError: files share ids, and nothing shows whether those are the same sessions.
    """
    file_number = scratch.spilled(pd.factorize(files)[0])
    if not file_number.any():
        return frame
    sessions, _ = number_sessions(frame, layout)
    if (sessions.codes[1:] >= sessions.codes[:-1]).all():
        return frame  # at most, a file goes on where the last one stopped
    parts = Parts(sessions, file_number)
    if not len(parts.ids):
        return frame
    apart = parts.are_sessions(frame, layout, chosen, _files_without_choices(file_number, chosen))
    if apart is None:
        raise InputError(
            f"Several files have the same ids in '{layout.session}', such as {examples(parts.ids)}, and nothing shows "
            "whether they are the same sessions. If they are, join the files into one. If they are not, give the files "
            "one at a time, or give every session an id of its own."
        )
    if not apart:
        return frame
    return frame.assign(**{layout.session: _with_prefix(file_number, frame[layout.session])})


def _files_without_choices(file_number: np.ndarray, chosen: np.ndarray | None) -> list[int]:
    """Those whose choice column is absent or all blank, as that of searches still to be ranked is."""
    if chosen is None:
        return []
    files = Groups.from_runs(file_number)
    return file_number[files.starts][~files.max(~np.isnan(chosen))].tolist()


def _with_prefix(file_number: np.ndarray, ids: pd.Series) -> Any:
    """Ids that are categorical, as those of a large table are, stay so."""
    codes, distinct = pd.factorize(ids)
    codes += file_number * len(distinct)
    codes, pairs = pd.factorize(codes)
    file, own = np.divmod(pairs, len(distinct))
    labels = pd.Index(file + 1).astype(str) + ":" + distinct.astype(str)[own]
    if isinstance(ids.dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(codes, labels)
    return labels[codes]
