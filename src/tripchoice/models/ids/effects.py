"""Effects as a model keeps them: a number for each level, which becomes a column before terms are derived."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from tripchoice import scratch
from tripchoice.choice.columns import as_category, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term
from tripchoice.models.ids.estimation import Levels
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable


def levels_of(terms: Sequence[Term], sets: ChoiceSets) -> Levels:
    """The levels of one categorical term, or the pairs of levels of two."""
    columns = [as_category(term.values(sets)) for term in terms]
    hashes = [column.level_hashes() for column in columns]
    if len(columns) == 1:
        return Levels(columns[0].codes, hashes[0])
    width = len(hashes[1])
    codes, pairs = pd.factorize(columns[0].codes.astype(np.int64) * width + columns[1].codes)
    return Levels(
        scratch.spilled(codes),
        pd.util.hash_array(hashes[0])[pairs // width] ^ hashes[1][pairs % width],
    )


@saveable("id_effect")
class IdEffect(Stored):
    """One column of effects. A level that training did not see gets 0, the average."""

    column_: str
    terms_: list[Term]
    """The category, or the pair of them. If all are of the context, so is the column."""
    keys_: np.ndarray
    """The hashes of the levels, in rising order."""
    effects_: np.ndarray

    @classmethod
    def of(cls, column: str, terms: list[Term], keys: np.ndarray, effects: np.ndarray) -> Self:
        effect = cls()
        kept = np.flatnonzero(effects)
        kept = kept[np.argsort(keys[kept])]
        effect.column_, effect.terms_ = column, terms
        effect.keys_, effect.effects_ = keys[kept], effects[kept].astype(np.float32)
        return effect

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        """The effects of the levels with these hashes."""
        places = np.searchsorted(self.keys_, keys).clip(max=len(self.keys_) - 1)
        return np.where(self.keys_[places] == keys, self.effects_[places], 0)

    def values(self, sets: ChoiceSets) -> np.ndarray:
        """The effect of each offer's level."""
        codes, keys = levels_of(self.terms_, sets)
        return self.of_keys(keys)[codes]


def with_column(sets: ChoiceSets, name: str, terms: list[Term], values: np.ndarray) -> ChoiceSets:
    """The sets with a value per offer as a feature or, if its terms are all of the context, as context."""
    is_context = all(term.context for term in terms)
    columns = sets.context if is_context else sets.features
    values = values[sets.groups.starts] if is_context else values
    if name in columns and np.array_equal(raw(columns[name]), values):
        return sets  # with the terms that have been derived from it
    if is_context:
        return replace(sets, context=columns | {name: values})
    return replace(sets, features=columns | {name: scratch.spilled(values)})


def with_effects(sets: ChoiceSets, effects: Sequence[IdEffect]) -> ChoiceSets:
    """The sets with a column for each effect. A model that reads no context may be given none."""
    for effect in effects:
        if all(term.sources[0] in sets.context for term in effect.terms_ if term.context):
            sets = with_column(sets, effect.column_, effect.terms_, effect.values(sets))
    return sets
