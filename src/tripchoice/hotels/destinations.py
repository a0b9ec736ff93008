"""Expedia's destinations.csv: latent descriptions of each destination, drawn from hotel reviews."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from tripchoice.choice.columns import as_numbers
from tripchoice.errors import InputError, naming_file
from tripchoice.hotels.events import MISSING
from tripchoice.hotels.layout import DESTINATION
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable
from tripchoice.tables import read_table, table_columns

_COMPONENTS, _COMPONENTS_FOR_KINDS, _MOST_KINDS = 3, 16, 64


@saveable("hotel_destinations")
class Destinations(Stored):
    """Each destination's first principal components, and its kind by k-means."""

    def fit(self, frame: pd.DataFrame) -> "Destinations":
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA
        from sklearn.impute import SimpleImputer

        names = [name for name in frame if name != DESTINATION and frame[name].notna().any()]
        if DESTINATION not in frame or not names or len(frame) < 2:
            raise InputError(
                f"Destinations need '{DESTINATION}', columns of numbers (d1, d2...), and several rows."
            )
        frame = frame.drop_duplicates().sort_values(DESTINATION)
        ids = as_numbers(frame[DESTINATION], DESTINATION)
        if np.isnan(ids).any():
            raise InputError(f"A row has no '{DESTINATION}'. Fill it in, or remove that row.")
        twice = ids[1:][ids[1:] == ids[:-1]]
        if twice.size:
            raise InputError(
                f"Destination {twice[0]:.0f} has two descriptions. Keep one row for each."
            )
        values = SimpleImputer().fit_transform(
            np.column_stack([as_numbers(frame[name], name) for name in names])
        )
        scores = PCA(min(_COMPONENTS_FOR_KINDS, *values.shape), random_state=0).fit_transform(
            values
        )
        self.ids_ = ids.astype(np.int64)
        self.components_ = scores[:, :_COMPONENTS].astype(np.float32)
        kinds = KMeans(min(_MOST_KINDS, int(np.sqrt(len(ids)))), random_state=0).fit_predict(scores)
        self.kinds_ = kinds.astype(np.int8)
        return self

    def components(self, ids: np.ndarray) -> np.ndarray:
        """The mean, 0, for a destination that is not described."""
        places = locate(self.ids_, ids)
        return np.where(places[:, None] < 0, 0, self.components_[places])

    def kinds(self, ids: np.ndarray) -> np.ndarray:
        places = locate(self.ids_, ids)
        return np.where(places < 0, MISSING, self.kinds_[places])


def read_destinations(path: str | Path, *, encoding: str | None = None) -> Destinations:
    """Read descriptions of destinations: the columns d1, d2..., or all where none is named so.

    Args:
        path: A file, folder or glob in the layout of destinations.csv.
        encoding: That of text files that are not in Unicode, such as `cp1252`.

    Returns:
        What a hotel model's `fit` takes as `destinations`.

    Raises:
        InputError: A row has no id, a value is no number, or a destination has two descriptions.
    """
    others = [
        name
        for name in table_columns(path, [DESTINATION], encoding=encoding)
        if name != DESTINATION
    ]
    others = [name for name in others if re.fullmatch(r"[dD]\d+", name)] or others
    frame = read_table(
        path, [DESTINATION, *others], numbers=[DESTINATION, *others], encoding=encoding
    )
    with naming_file(path):
        return Destinations().fit(frame)


def locate(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's place in the sorted `known`, or -1."""
    if not len(known):
        return np.full(len(values), MISSING)
    places = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[places] == values, places, MISSING)
