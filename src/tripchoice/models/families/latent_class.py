"""The latent class logit."""

import warnings
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.errors import TwinClassesWarning, examples
from tripchoice.models.base import Table, validation_folds
from tripchoice.models.catalogue import register
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.base import Logit, LogitSettings, Observations
from tripchoice.models.logit.class_count import fewest_classes, try_class_counts, twin_classes
from tripchoice.models.logit.class_search import ClassSearch, diagonal_blocks
from tripchoice.models.logit.mixture import log_shares, membership_matrix
from tripchoice.models.logit.newton import Optimum, invert
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.settings import Between

_SESSIONS_FOR_SELECTION = 30_000


class LatentClassSettings(LogitSettings):
    n_classes: PositiveInt | Literal["auto"] = "auto"
    max_classes: PositiveInt = 4
    """The most that `auto` tries."""
    n_starts: PositiveInt | None = None
    """Unset: random starts go on until the best optimum has been reached twice."""
    seed: NonNegativeInt = 0


@register("lcm")
class LatentClassLogit(Logit):
    """P(k) = sum_q P(q | context) P(k | b_q). Settings: see `LatentClassSettings`.

    Classes are numbered from the largest. In a panel, a person keeps one class while their context is the same.
    """

    settings: LatentClassSettings
    search_space: ClassVar = {"n_classes": Between(1, 6), "features": ["given", "relative", "rivals"]}

    @property
    def needs_context(self) -> bool:
        return True

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        self.selection_: list[dict[str, float]] = []
        classes = self.settings.n_classes
        with single_threaded_blas():
            search = ClassSearch(
                Problem(sets, *self._plan(sets)),
                starts=self.settings.n_starts,
                seed=self.settings.seed,
                max_iterations=self.settings.max_iterations,
                curves=self.settings.features == "curves",
            )
            if classes == "auto":
                classes, search = self._choose_classes(search, validation)
            candidate = search.explore(classes)
            optimum = search.finish(candidate)
            self._adopt(search, optimum.parameters)
            self._report(search, optimum, candidate.penalty)
            if self.settings.n_classes != "auto":
                self._warn_of_twins(search, optimum, candidate.penalty)

    def _choose_classes(self, search: ClassSearch, validation: ChoiceSets | None) -> tuple[int, ClassSearch]:
        """The number of classes, and the search to go on with."""
        folds = [
            (search.on(thin(train, _SESSIONS_FOR_SELECTION)), held)
            for train, held in validation_folds(search.problem.sets, validation, folds=3, share=0.2)
        ]
        trials = try_class_counts(folds, self.settings.max_classes)
        self.selection_ = [{"classes": trial.classes, "nll": trial.nll, "top_1": trial.top_1} for trial in trials]
        return fewest_classes(trials), folds[0][0] if len(folds) == 1 else search

    def _warn_of_twins(self, search: ClassSearch, optimum: Optimum, penalty: np.ndarray) -> None:
        tastes = search.whole.unpack(optimum.parameters)[0]
        covariance = invert(optimum.point.information + penalty)[: tastes.size, : tastes.size]
        twins = twin_classes(tastes, covariance)
        if twins:
            pairs = examples((f"{one} and {other}" for one, other in twins), limit=6)
            warnings.warn(
                f"Classes {pairs} are twins: the data cannot tell their tastes apart, so their shares and differences "
                "mean little. Set fewer classes, or n_classes=auto.",
                TwinClassesWarning,
                stacklevel=4,
            )

    def _adopt(self, search: ClassSearch, parameters: np.ndarray) -> None:
        tastes, self.membership_ = search.whole.unpack(parameters)
        self.design_, self.context_design_ = search.problem.design, search.context
        self.coefficients_ = search.problem.widen(tastes)
        self.class_shares_ = search.whole.class_shares(parameters)
        self.n_classes_ = len(tastes)

    def _report(self, search: ClassSearch, optimum: Optimum, penalty: np.ndarray) -> None:
        """Membership is estimated on standardised context, and reported in the context's own units."""
        from_standard = np.eye(1 + len(search.context.parameters))
        column = 1
        for part in search.context.parts:
            if part.levels is None:
                from_standard[[0, column], column] = -part.fill / part.scale, 1 / part.scale
            column += len(part.parameters)
        classes = np.eye(self.n_classes_)
        tastes = np.kron(classes, search.problem.widen(np.eye(len(search.problem.free))).T)
        jacobian = diagonal_blocks(tastes, np.kron(classes[1:, 1:], from_standard))
        names = [f"class{q + 1}:{name}" for q in range(self.n_classes_) for name in self.design_.names]
        joining = ["constant", *search.context.names]
        names += [f"class{q + 1}:membership:{name}" for q in range(1, self.n_classes_) for name in joining]
        diagnosis.warn_unless_converged(optimum, [names[row] for row in np.abs(jacobian.T != 0).cumsum(1).argmax(1)])
        self._record(names, jacobian @ optimum.parameters, jacobian, optimum, penalty, _observations(search))

    def class_probabilities(self, table: Table) -> pd.DataFrame:
        """A row per session and a column per class, from the context alone."""
        sets = self.sets_from(table)
        columns = [f"class{q + 1}" for q in range(self.n_classes_)]
        return pd.DataFrame(np.exp(self._log_membership(sets)).T, index=sets.ids, columns=columns)

    def _log_membership(self, sets: ChoiceSets) -> np.ndarray:
        return log_shares(self.membership_ @ membership_matrix(self.context_design_, sets))

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        within_class = sets.groups.log_softmax(self.design_.utilities(sets, self.coefficients_))
        joint = within_class + sets.groups.spread(self._log_membership(sets))
        return (joint - log_shares(joint)).mean(axis=0)


def _observations(search: ClassSearch) -> Observations:
    """The likelihood has a term for each member of a class."""
    sets, first = search.problem.sets, search.whole.first_sessions
    sessions = Observations.of_sessions(sets)
    if sets.panel is None:
        return sessions._replace(copies=search.whole.copies)
    has_several_contexts = len(first) > sets.people.max() + 1
    return Observations(None, sets.people[first] if has_several_contexts else None, sessions.sampled)
