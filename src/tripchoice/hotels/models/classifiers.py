"""The study's classifiers on principal components. scikit-learn fits them; only their arrays are kept."""

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from tripchoice.errors import FitWarning, InputError
from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.events import Events
from tripchoice.hotels.layout import CLUSTER
from tripchoice.hotels.models.base import (
    CALIBRATION_BOOKINGS,
    SHOWN,
    HeldOut,
    HotelModel,
    calibration_rows,
    targets,
)
from tripchoice.hotels.preparation import Preparation, downsample
from tripchoice.hotels.settings import StudySettings
from tripchoice.models.catalogue import register


class Classifier(HotelModel):
    """Learns from a downsample of nine users in ten. The tenth calibrates the probabilities."""

    settings: StudySettings

    def _fit(self, events: Events, destinations: Destinations | None) -> HeldOut | None:
        from sklearn.exceptions import ConvergenceWarning

        settings, held = self.settings, calibration_rows(events)
        sample = downsample(events.take(~held), settings.rows, settings.seed)
        self.classes_ = np.unique(sample[CLUSTER])
        if len(self.classes_) < SHOWN:
            raise InputError(
                f"The downsample of {len(sample):,} rows has too few clusters. Add rows, or raise `rows`."
            )
        self.preparation_ = Preparation(components=settings.components).fit(sample, destinations)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            self._learn(self.preparation_.transform(sample), sample[CLUSTER], sample)
        if any(warning.category is ConvergenceWarning for warning in caught):
            warnings.warn(f"{self.family} stopped before it converged.", FitWarning, stacklevel=3)
        if not held.any():
            return None
        bookings = targets(events.take(held)).sample(CALIBRATION_BOOKINGS)
        return HeldOut(self._scores(bookings), bookings[CLUSTER])

    def _scores(self, searches: Events) -> np.ndarray:
        """Clusters too rare to be in the downsample come last."""
        known = self._decide(self.preparation_.transform(searches))
        scores = np.repeat(known.min(axis=1, keepdims=True) - 0.01, len(self.clusters_), axis=1)
        scores[:, self.classes_] = known
        return scores

    @abstractmethod
    def _learn(self, points: np.ndarray, clusters: np.ndarray, events: Events) -> None:
        """Fit to the principal components of the events."""

    def _decide(self, points: np.ndarray) -> np.ndarray:
        return points @ self.coefficients_ + self.intercepts_

    def _keep(self, machine: Any) -> None:
        self.coefficients_: np.ndarray = machine.coef_.T.astype(np.float32)
        self.intercepts_: np.ndarray = machine.intercept_.astype(np.float32)


@register("naive-bayes")
class NaiveBayes(Classifier):
    """log prior(c) + the sum over components of log Normal(x; mean_c, variance_c)."""

    study_result = (0.0596, 0.0568)

    def _learn(self, points: np.ndarray, clusters: np.ndarray, events: Events) -> None:
        from sklearn.naive_bayes import GaussianNB

        # A cluster with one row has no variance, and its scores would swamp the calibration of all the others.
        bayes = GaussianNB(var_smoothing=0.05).fit(points, clusters)
        self.means_, self.variances_, self.priors_ = bayes.theta_, bayes.var_, bayes.class_prior_

    def _decide(self, points: np.ndarray) -> np.ndarray:
        precision = 1 / self.variances_
        constant = (np.log(2 * np.pi * self.variances_) + self.means_**2 * precision).sum(axis=1)
        return (
            np.log(self.priors_)
            + points @ (self.means_ * precision).T
            - (points**2 @ precision.T + constant) / 2
        )


class SoftmaxSettings(StudySettings):
    C: PositiveFloat = 1
    max_iterations: PositiveInt = 500


@register("softmax")
class Softmax(Classifier):
    """P(c | x) = exp(theta_c . x) / the sum of the same over all clusters."""

    study_result = (0.05489, 0.05154)
    settings: SoftmaxSettings

    def _learn(self, points: np.ndarray, clusters: np.ndarray, events: Events) -> None:
        from sklearn.linear_model import LogisticRegression

        self._keep(
            LogisticRegression(C=self.settings.C, max_iter=self.settings.max_iterations).fit(
                points, clusters
            )
        )
