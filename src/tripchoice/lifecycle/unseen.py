"""Which sessions a model did not learn from."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category, Column
from tripchoice.choice.keys import level_keys
from tripchoice.choice.sets import ChoiceSets
from tripchoice.lifecycle.sessions import unseen_by
from tripchoice.models.protocol import Model


class KnownSessions(NamedTuple):
    """What a registry remembers of a model's data. A model that was added by hand has neither."""

    trained_on: np.ndarray | None = None
    """The `fingerprints` of its training sessions, where those have no times."""
    held_out: np.ndarray | None = None
    """The `identities` of the sessions that its run held out."""


def unseen_sessions(model: Model, sets: ChoiceSets, known: KnownSessions) -> np.ndarray | None:
    """A mask of the sessions that the model surely did not learn from, or None where nothing can tell."""
    unseen = unseen_by(model, sets)
    if unseen is None and known.trained_on is not None:
        unseen = ~np.isin(fingerprints(sets), known.trained_on)
    if unseen is None or unseen.all() or known.held_out is None:
        return unseen
    # A split by person holds out early sessions too, and a survey puts the same offers to many people.
    return unseen | np.isin(identities(sets), known.held_out)


def fingerprints(sets: ChoiceSets) -> np.ndarray:
    """A hash of each session's offers and context, by which it is known again under another id or in another order."""
    offers = _mix(sets.features, np.zeros(sets.n_offers, dtype=np.uint64))
    return _mix(sets.context, sets.groups.sum(offers))


def identities(sets: ChoiceSets) -> np.ndarray:
    """A hash of each session's content and id, which tells apart two sessions that show the same offers."""
    ids = pd.util.hash_array(sets.ids.astype(str).astype(object), categorize=False)
    return pd.util.hash_array(fingerprints(sets) ^ ids)


def _mix(columns: Mapping[str, Column], keys: np.ndarray) -> np.ndarray:
    for _, column in sorted(columns.items()):
        values = level_keys(column.levels)[column.codes] if isinstance(column, Category) else column
        keys = pd.util.hash_array(keys ^ pd.util.hash_array(values))
    return keys
