"""The study's preparation: imputation, length of stay, downsampling and principal components."""

import numpy as np

from tripchoice.errors import InputError
from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.events import MISSING, Events, miles
from tripchoice.hotels.layout import CLUSTER, CODES, DESTINATION, USER
from tripchoice.hotels.settings import StudySettings
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

FEATURES = (*(name for name in CODES if name != USER), "distance_band", "nights")
"""The study's seventeen columns, and the length of stay."""
_ROWS_FOR_MODES = 200_000


@saveable("hotel_preparation")
class Preparation(Stored):
    """Fills blanks, standardises, adds the destination's description where there is one, and projects by PCA."""

    settings: StudySettings

    def fit(self, events: Events, destinations: Destinations | None = None) -> "Preparation":
        from sklearn.decomposition import PCA
        from sklearn.preprocessing import StandardScaler

        self.modes_, self.destinations_ = most_frequent(events), destinations
        values = self._values(events)
        if not np.ptp(values, axis=0).any():
            raise InputError(
                "All the searches are alike, so there is nothing to tell the clusters apart by."
            )
        scaler = StandardScaler().fit(values)
        pca = PCA(svd_solver="covariance_eigh").fit(scaler.transform(values))
        self.mean_, self.axes_ = scaler.mean_, (pca.components_ / scaler.scale_).T
        self.energy_ = pca.explained_variance_ratio_.cumsum()
        """The share of the variance in the first 1, 2, ... components."""
        return self

    def transform(self, events: Events) -> np.ndarray:
        return (self._values(events) - self.mean_) @ self.axes_[:, : self.settings.components]

    def _values(self, events: Events) -> np.ndarray:
        values = as_values(np.column_stack(imputed(events, self.modes_)))
        if self.destinations_ is None:
            return values
        return np.hstack([values, self.destinations_.components(events[DESTINATION])])


def most_frequent(events: Events) -> list[int]:
    """Each feature's most frequent value, or 0 if it has none."""
    from sklearn.impute import SimpleImputer

    if len(events) > _ROWS_FOR_MODES:
        events = events.take(events.fingerprints() % np.uint64(len(events) // _ROWS_FOR_MODES) == 0)
    imputer = SimpleImputer(
        missing_values=MISSING, strategy="most_frequent", keep_empty_features=True
    )
    imputer.fit(np.column_stack([events[name] for name in FEATURES]).astype(float))
    return imputer.statistics_.astype(int).tolist()


def imputed(events: Events, modes: list[int]) -> list[np.ndarray]:
    """The FEATURES, with blanks filled."""
    return [
        np.where(events[name] < 0, np.min_scalar_type(-1 - mode).type(mode), events[name])
        for name, mode in zip(FEATURES, modes, strict=True)
    ]


def as_values(codes: np.ndarray) -> np.ndarray:
    """(rows, FEATURES) floats, with the distance in miles."""
    values, distance = codes.astype(np.float64), FEATURES.index("distance_band")
    values[:, distance] = miles(values[:, distance])
    return values


def downsample(events: Events, rows: int, seed: int = 0) -> Events:
    """At most `rows` events, in which each cluster has its share of all events to within one row."""
    from sklearn.utils import resample

    order = np.argsort(events.fingerprints() + events[CLUSTER].astype(np.uint64))
    if rows < len(events):
        order = resample(
            order, replace=False, n_samples=rows, stratify=events[CLUSTER][order], random_state=seed
        )
    return events.take(order)
