"""Alternatives that are known by a number, as in 1 for the train and 2 for the car. The number is no amount."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tripchoice.choice.columns import Category, Column, as_category
from tripchoice.choice.sets import ChoiceSets

_NAMES = ("alternative", "alternative_id", "alt", "alt_id", "altid", "id_alt", "altnum", "mode")
_MOST_NAMES = 20


def numbered_alternatives(sets: ChoiceSets) -> list[str]:
    """The numeric features that have a usual name for the alternative, and no value twice in a session."""
    found = []
    for name, column in sets.features.items():
        if (
            name.lower() not in _NAMES
            or isinstance(column, Category)
            or name in sets.layout.numeric_roles
        ):
            continue
        is_whole = (column == np.round(column)).all()
        if is_whole and sets.groups.lower_and_tied(column)[1].max() == 1:
            found.append(name)
    return found


def naming_column(sets: ChoiceSets) -> str | None:
    """The category that names the alternatives, if there is one: it has few levels, and none twice in a session."""
    few = [
        (name, column)
        for name, column in sets.features.items()
        if isinstance(column, Category)
        and sets.groups.sizes.max() <= len(column.levels) <= _MOST_NAMES
    ]
    return min(
        (name for name, column in few if sets.groups.lower_and_tied(column.codes)[1].max() == 1),
        default=None,
    )


def has_named_alternatives(sets: ChoiceSets) -> bool:
    """Whether some category names the alternatives."""
    return naming_column(sets) is not None


def with_categories(sets: ChoiceSets, names: Iterable[str]) -> ChoiceSets:
    """The sets with those of these features that hold numbers turned into categories."""
    changed: dict[str, Column] = {
        name: as_category(sets.features[name])
        for name in names
        if isinstance(sets.features.get(name), np.ndarray)
    }
    if not changed:
        return sets
    layout = sets.layout.model_copy(update={"categorical": (*sets.layout.categorical, *changed)})
    return replace(sets, layout=layout, features=sets.features | changed)
