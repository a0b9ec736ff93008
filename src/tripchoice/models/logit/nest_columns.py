"""The columns by which offers are nested."""

from collections.abc import Iterator

import numpy as np

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, suggest


def find_column(sets: ChoiceSets, name: str) -> str:
    """The column that a feature's name, a label's or a role stands for.

    Raises:
        InputError: the offers have no such column.
    """
    layout = sets.layout
    roles = {"carrier": layout.carrier, "time_of_day": layout.departure, "stops": layout.stops}
    column = name if name in sets.features else roles.get(name)
    if column is None:
        known = [*(role for role, given in roles.items() if given), *sets.features]
        raise InputError(
            f"The offers cannot be nested by '{name}'. {suggest(name, known)} "
            "A column that is to get no coefficient is listed under labels."
        )
    return column


def likeliest_groupings(sets: ChoiceSets) -> Iterator[str]:
    """The categories that vary, and then the other features, those with the fewest values first."""
    others = {}
    for name, column in sets.features.items():
        if isinstance(column, Category) and np.count_nonzero(column.counts()) > 1:
            yield name
        else:
            others[name] = column
    counts = {name: len(np.unique(raw(column))) for name, column in others.items()}
    yield from sorted(counts, key=lambda name: (counts[name] < 2, counts[name]))
