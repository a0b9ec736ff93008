"""Wide choice tables, with a row per session, as Biogeme reads them."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from tripchoice.choice.choices import read_choices
from tripchoice.choice.columns import as_category
from tripchoice.choice.frames import as_pandas
from tripchoice.errors import InputError, examples, suggest


def wide_to_long(
    frame: Any,
    *,
    choice: str | None = None,
    alternatives: Mapping[Hashable, Mapping[str, str]],
    available: Mapping[Hashable, str] | None = None,
) -> pd.DataFrame:
    """A row per available alternative, from a table with a row per session.

    Args:
        frame: a pandas, polars or Arrow table.
        choice: the column that names the chosen alternative. Leave it out for a table that is only to be scored.
        alternatives: for each value of `choice`, {feature: its column}. A feature that an alternative lacks is 0.
        available: for some alternatives, a column that is 1 or true where they are offered.

    Returns:
        The features, and the new columns `session`, `alternative` and, given a choice, `chosen`. Other columns are
        repeated, with `_wide` after their name if it is one of these.

    Raises:
        InputError: a column is missing, `available` names an unknown alternative, or a row's choice is not one of its
            available alternatives.
    """
    frame = as_pandas(frame).reset_index(drop=True)
    available = available or {}
    for value in available.keys() - alternatives.keys():
        raise InputError(
            f"`available` names {value!r}, which is not in `alternatives`. "
            f"Choose from: {examples(map(repr, alternatives), limit=30)}."
        )
    used = [column for features in alternatives.values() for column in features.values()]
    used += [*available.values(), *filter(None, [choice])]
    for column in used:
        if column not in frame:
            raise InputError(
                f"The table has no column '{column}'. {suggest(column, frame.columns)}"
            )
    zeros = {feature: 0.0 for features in alternatives.values() for feature in features}
    taken = {name: f"{name}_wide" for name in ["session", "alternative", "chosen", *zeros]}
    shared = frame.drop(columns=used).rename(columns=taken)
    names = as_category(list(alternatives)).labels()
    picked = as_category(frame[choice]).recode(list(names)) if choice else None
    parts = []
    for number, (value, features) in enumerate(alternatives.items()):
        part = shared.assign(session=frame.index, alternative=str(value))
        if picked is not None:
            part["chosen"] = picked == number
        part = part.assign(
            **zeros | {feature: frame[column] for feature, column in features.items()}
        )
        if value in available:
            part = part[read_choices(frame[available[value]], available[value]) > 0]
        parts.append(part)
    long = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    lost = frame.index.difference(long.session[long.chosen]) if choice else ()
    if len(lost):
        raise InputError(
            f"In row {examples(row + 1 for row in lost)}, column '{choice}' names no available alternative. "
            "Correct or remove the row."
        )
    return long
