"""Where alternatives have names, such as modes or brands: each one's columns, as its rivals see them."""

import numpy as np

from tripchoice.choice.columns import as_category
from tripchoice.choice.operations import Trait, derive, number, operation
from tripchoice.choice.sets import ChoiceSets


@operation()
def is_named(sets: ChoiceSets, label: str, level: str) -> np.ndarray:
    return as_category(sets.features[label]).recode([level]) == 0


@operation(Trait.READS_RIVALS)
def of_rival(sets: ChoiceSets, column: str, label: str, level: str) -> np.ndarray:
    """The value that the alternative of this name has. It is missing for that one itself, and where it is not offered.

    So a rise in an offer's price moves this term for its rivals alone, and in one direction.
    """
    is_rival = derive(sets, "is_named", label, level)
    values = sets.groups.min(np.where(is_rival, number(sets, column), np.nan))
    return np.where(is_rival, np.nan, sets.groups.spread(values)).astype(np.float32)


@operation(Trait.READS_RIVALS)
def above_rival(sets: ChoiceSets, column: str, label: str, level: str) -> np.ndarray:
    """An offer's own value less `of_rival`."""
    return (number(sets, column) - derive(sets, "of_rival", column, label, level)).astype(
        np.float32
    )
