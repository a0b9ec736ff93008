"""Wide choice tables, with a row per session, as Biogeme reads them."""

from collections.abc import Hashable, Mapping

import pandas as pd

from tripchoice.errors import InputError, examples, suggest


def wide_to_long(
    frame: pd.DataFrame,
    *,
    choice: str,
    alternatives: Mapping[Hashable, Mapping[str, str]],
    available: Mapping[Hashable, str] | None = None,
) -> pd.DataFrame:
    """A row per available alternative, with the new columns `session`, `alternative` and `chosen`.

    `alternatives` maps each value of the `choice` column to {feature: its column}. A feature that an
    alternative lacks is 0. `available` maps alternatives to 0/1 columns. Other columns are repeated.
    """
    available = available or {}
    used = [column for features in alternatives.values() for column in features.values()] + [*available.values()]
    for column in [choice, *used]:
        if column not in frame:
            raise InputError(f"The table has no column '{column}'. {suggest(column, frame.columns)}")
    frame = frame.reset_index(drop=True)
    shared = frame.drop(columns=[choice, *used])
    zeros = {feature: 0.0 for features in alternatives.values() for feature in features}
    parts = []
    for value, features in alternatives.items():
        own = zeros | {feature: frame[column] for feature, column in features.items()}
        part = shared.assign(session=frame.index, alternative=str(value), chosen=frame[choice] == value, **own)
        parts.append(part[frame[available[value]] == 1] if value in available else part)
    long = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    if len(lost := frame.index.difference(long.session[long.chosen])):
        raise InputError(
            f"In row {examples(lost + 1)}, column '{choice}' names no available alternative. Correct or remove the row."
        )
    return long
