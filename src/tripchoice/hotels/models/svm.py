"""One-against-all support vector machines, with a k-fold sweep over their settings."""

import logging
from abc import abstractmethod
from itertools import product
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from tripchoice.hotels.events import Events
from tripchoice.hotels.models.base import SHOWN
from tripchoice.hotels.models.classifiers import Classifier
from tripchoice.hotels.settings import StudySettings
from tripchoice.models.catalogue import register

log = logging.getLogger(__name__)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Value = TypeVar("Value")
Grid = Annotated[tuple[Value, ...], BeforeValidator(_listed), Field(min_length=1)]
"""One value, or several for the k-fold sweep to choose from."""


class LinearSvmSettings(StudySettings):
    rows: PositiveInt = 20_000
    C: Grid[PositiveFloat] = (0.01, 1)
    folds: int = Field(default=3, ge=2)
    sweep_rows: PositiveInt = 2_000


class RbfSvmSettings(LinearSvmSettings):
    C: Grid[PositiveFloat] = (0.1, 1)
    gamma: Grid[PositiveFloat] = (0.01, 0.05, 0.25)
    landmarks: PositiveInt = 100
    """The rank of Nystroem's approximation. With as many landmarks as rows, the kernel is exact."""


class PolynomialSvmSettings(RbfSvmSettings):
    C: Grid[PositiveFloat] = (0.01, 0.1)
    gamma: Grid[PositiveFloat] = (0.02, 0.08)
    degree: Grid[PositiveInt] = (2, 3, 4)


@register("svm-linear")
class LinearSvm(Classifier):
    """For each cluster, a margin against all the others, by the squared hinge loss.

    `sweep_` lists each combination of settings that was tried, with its scores. `chosen_` has the best MAP@5.
    """

    study_result = (0.0348, 0.0321)
    settings: LinearSvmSettings
    swept: ClassVar[tuple[str, ...]] = ("C",)

    def _learn(self, points: np.ndarray, clusters: np.ndarray, events: Events) -> None:
        grid = [getattr(self.settings, name) for name in self.swept]
        trials = [dict(zip(self.swept, values, strict=True)) for values in product(*grid)]
        few = np.argsort(events.fingerprints(), kind="stable")[: self.settings.sweep_rows]
        folds = events.folds(self.settings.folds, self.settings.seed + 1)[few]
        self.sweep_ = (
            self._sweep(trials, points[few], clusters[few], folds) if len(trials) > 1 else []
        )
        best = max(self.sweep_, key=lambda row: row["map_5"], default=trials[0])
        self.chosen_ = {name: best[name] for name in self.swept}
        log.info("Fitting %s with %s", self.family, self.chosen_)
        self._keep(self._machine(self.chosen_, len(points)).fit(points, clusters))

    def _sweep(
        self,
        trials: list[dict[str, Any]],
        points: np.ndarray,
        clusters: np.ndarray,
        folds: np.ndarray,
    ) -> list[dict[str, Any]]:
        """Folds keep users whole. A cluster that a fold's training lacks counts as a miss."""
        held = [
            folds == fold
            for fold in np.unique(folds)
            if len(np.unique(clusters[folds != fold])) >= SHOWN
        ]
        log.info("Sweeping %d settings of %s over %d folds", len(trials), self.family, len(held))

        def score(trial: dict[str, Any]) -> dict[str, Any]:
            hits = []
            for rows in held:
                machine = self._machine(trial, int((~rows).sum())).fit(
                    points[~rows], clusters[~rows]
                )
                best = np.argsort(-machine.decision_function(points[rows]), axis=1)[:, :SHOWN]
                hits.append(machine.classes_[best] == clusters[rows, None])
            at_place = np.concatenate(hits).mean(axis=0)
            return trial | {"top_1": at_place[0], "map_5": at_place @ (1 / np.arange(1, SHOWN + 1))}

        # Not in threads, which would share liblinear's generator.
        return [score(trial) for trial in trials if held]

    def _machine(self, trial: dict[str, Any], rows: int) -> Any:
        from sklearn.svm import LinearSVC

        return LinearSVC(C=trial["C"], dual=False, tol=1e-2)


class KernelSvm(LinearSvm):
    """A linear machine on Nystroem's map, so that a margin is a weighted sum of kernels with the landmarks."""

    settings: RbfSvmSettings
    kernel: ClassVar[str]

    def _machine(self, trial: dict[str, Any], rows: int) -> Any:
        from sklearn.kernel_approximation import Nystroem
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC

        shape = {name: value for name, value in trial.items() if name != "C"}
        landmarks = min(rows, self.settings.landmarks)
        mapping = Nystroem(
            self.kernel, n_components=landmarks, random_state=self.settings.seed, **shape
        )
        # With this many columns, the dual problem is several times quicker to solve.
        return make_pipeline(
            mapping, LinearSVC(C=trial["C"], dual=True, tol=0.3, random_state=self.settings.seed)
        )

    def _keep(self, machine: Any) -> None:
        mapping, linear = machine
        self.landmarks_ = mapping.components_
        self.coefficients_ = (linear.coef_ @ mapping.normalization_).T
        self.intercepts_ = linear.intercept_

    def _decide(self, points: np.ndarray) -> np.ndarray:
        return super()._decide(self._kernel(points))

    @abstractmethod
    def _kernel(self, points: np.ndarray) -> np.ndarray:
        """(points, landmarks) values of the kernel."""


@register("svm-poly")
class PolynomialSvm(KernelSvm):
    """K(x, y) = (gamma x . y + 1) ^ degree."""

    study_result = (0.06197, 0.05945)
    settings: PolynomialSvmSettings
    swept = ("degree", "gamma", "C")
    kernel = "poly"

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        return (self.chosen_["gamma"] * points @ self.landmarks_.T + 1) ** self.chosen_["degree"]


@register("svm-rbf")
class RbfSvm(KernelSvm):
    """K(x, y) = exp(-gamma |x - y|^2)."""

    study_result = (0.0734, 0.0698)
    swept = ("gamma", "C")
    kernel = "rbf"

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        squares = (points**2).sum(axis=1)[:, None] + (self.landmarks_**2).sum(axis=1)
        return np.exp(-self.chosen_["gamma"] * (squares - 2 * points @ self.landmarks_.T))
