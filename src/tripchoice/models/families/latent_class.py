"""The latent class logit."""

import warnings
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.errors import TwinClassesWarning, examples
from tripchoice.models.base import Table, validation_folds
from tripchoice.models.catalogue import register
from tripchoice.models.logit.base import Logit, LogitSettings, Observations
from tripchoice.models.logit.class_count import fewest_classes, try_class_counts, twin_classes
from tripchoice.models.logit.class_parameters import class_bounds, to_own_units
from tripchoice.models.logit.class_search import ClassSearch, most_classes
from tripchoice.models.logit.estimator import Optimum
from tripchoice.models.logit.likelihood import Bounds
from tripchoice.models.logit.mixture import log_membership, membership_matrix
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.settings import Between
from tripchoice.models.softmax import log_softmax, log_sum_exp

_SESSIONS_FOR_SELECTION = 30_000


class LatentClassSettings(LogitSettings):
    n_classes: PositiveInt | Literal["auto"] = "auto"
    max_classes: PositiveInt = 4
    """The most that `auto` tries. It also stops short of 800 tastes in all."""
    n_starts: PositiveInt | None = None
    """Unset: random starts go on until the best optimum has been reached twice."""
    seed: NonNegativeInt = 0


@register("lcm")
class LatentClassLogit(Logit):
    """P(k) = sum_q P(q | context) P(k | b_q). Settings: see `LatentClassSettings`.

    Classes are numbered from the largest. In a panel, a person keeps one class while their context is the same.
    In `fixed` and `bounds`, `price` means every class's coefficient, and `class2:price` that of one class.
    """

    settings: LatentClassSettings
    search_space: ClassVar = {
        "n_classes": Between(1, 6),
        "features": ["given", "relative", "rivals"],
    }

    @property
    def needs_context(self) -> bool:
        return True

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        settings = self.settings
        self.selection_: list[dict[str, float]] = []
        self.design_, ridge = self._plan(sets)
        with single_threaded_blas():
            search = ClassSearch(
                Problem(sets, self.design_, ridge, self._all_limits),
                starts=settings.n_starts,
                seed=settings.seed,
                max_iterations=settings.max_iterations,
                curves=settings.features == "curves",
            )
            classes = settings.n_classes
            self._limits(
                [
                    *self.design_.names,
                    *([] if classes == "auto" else search.parameters.names(classes)),
                ]
            )
            if classes == "auto":
                classes, search = self._choose_classes(search, validation)
            optimum = search.finish(search.explore(classes))
            tastes, self.membership_ = search.whole.unpack(optimum.parameters)
            self.n_classes_, self.context_design_ = classes, search.context
            self.coefficients_ = search.problem.widen(tastes)
            self.class_shares_ = search.whole.class_shares(optimum.parameters)
            names, jacobian = search.parameters.names(classes), search.parameters.jacobian(classes)
            self._record(
                names, jacobian @ optimum.parameters, jacobian, optimum, _observations(search)
            )
            if settings.n_classes != "auto":
                _warn_of_twins(tastes, optimum)

    def _choose_classes(
        self, search: ClassSearch, validation: ChoiceSets | None
    ) -> tuple[int, ClassSearch]:
        """The number of classes, and the search to go on with."""
        folds = [
            (search.on(thin(train, _SESSIONS_FOR_SELECTION)), held)
            for train, held in validation_folds(search.problem.sets, validation, folds=3, share=0.2)
        ]
        trials = try_class_counts(folds, min(self.settings.max_classes, most_classes(self.design_)))
        self.selection_ = [
            {"classes": trial.classes, "nll": trial.nll, "top_1": trial.top_1} for trial in trials
        ]
        return fewest_classes(trials), folds[0][0] if len(folds) == 1 else search

    def coefficient_bounds(self) -> Bounds:
        return class_bounds(self.design_.names, self._all_limits, self.n_classes_)

    def _has_only_a_sign(self, name: str) -> bool:
        return name not in self.settings.limits and super()._has_only_a_sign(name.partition(":")[2])

    def class_probabilities(self, table: Table) -> pd.DataFrame:
        """How likely each session is to be of each class, from its context alone.

        Args:
            table: ChoiceSets, or a table with the columns that the model was trained on.

        Returns:
            A row per session and a column per class.

        Raises:
            InputError: the table is unlike the one that the model learnt from.
        """
        sets = self.sets_from(table)
        columns = [f"class{q + 1}" for q in range(self.n_classes_)]
        return pd.DataFrame(self.class_shares(sets).T, index=sets.ids, columns=columns)

    def class_shares(self, sets: ChoiceSets) -> np.ndarray:
        """As `class_probabilities`, for sessions that have been checked.

        Args:
            sets: from `sets_from`.

        Returns:
            A row per class and a column per session.
        """
        return np.exp(self._log_membership(sets))

    def with_estimates(self, estimates: np.ndarray) -> Self:
        changed = super().with_estimates(estimates)
        in_own_units = estimates[self.coefficients_.size :].reshape(-1, self.membership_.shape[1])
        standardised = np.linalg.solve(to_own_units(self.context_design_), in_own_units.T).T
        changed.membership_ = np.vstack([self.membership_[0], standardised])
        return changed

    def utility_gradients(self, sets: ChoiceSets) -> np.ndarray:
        """How utilities move with the estimates.

        Args:
            sets: from `sets_from`.

        Returns:
            A row per estimate and a column per offer.
        """
        groups, x = sets.groups, self.design_.matrix(self._prepared(sets))
        within_class = groups.log_softmax(self.coefficients_ @ x)
        prior = groups.spread(self._log_membership(sets))
        posterior = np.exp(log_softmax(within_class + prior))
        of_tastes = [
            share * (x - groups.spread(groups.sum(x * np.exp(within))))
            for share, within in zip(posterior, within_class, strict=True)
        ]
        standardised = membership_matrix(self.context_design_, sets)
        context = groups.spread(np.linalg.solve(to_own_units(self.context_design_).T, standardised))
        return np.vstack(
            [*of_tastes, *(surprise * context for surprise in (posterior - np.exp(prior))[1:])]
        )

    def _log_membership(self, sets: ChoiceSets) -> np.ndarray:
        return log_membership(self.membership_, self.context_design_, sets)

    def _inclusive_values(self, sets: ChoiceSets) -> np.ndarray:
        _, by_class = sets.groups.normalise(self.design_.utilities(sets, self.coefficients_))
        return (self.class_shares(sets) * by_class).sum(axis=0)

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        within_class = sets.groups.log_softmax(self.design_.utilities(sets, self.coefficients_))
        joint = within_class + sets.groups.spread(self._log_membership(sets))
        return log_sum_exp(joint)


def _warn_of_twins(tastes: np.ndarray, optimum: Optimum) -> None:
    twins = twin_classes(tastes, optimum.covariance()[: tastes.size, : tastes.size])
    if twins:
        pairs = examples((f"{one} and {other}" for one, other in twins), limit=6)
        warnings.warn(
            f"Classes {pairs} are twins: the data cannot tell their tastes apart, so their shares and differences "
            "mean little. Set fewer classes, or n_classes=auto.",
            TwinClassesWarning,
            stacklevel=4,
        )


def _observations(search: ClassSearch) -> Observations:
    """The likelihood has a term for each member of a class."""
    sets, first = search.problem.sets, search.whole.first_sessions
    sessions = Observations.of_sessions(sets)
    if sets.panel is None:
        return sessions._replace(copies=search.whole.copies)
    has_several_contexts = len(first) > sets.people.max() + 1
    return Observations(
        None, sets.people[first] if has_several_contexts else None, sessions.sampled
    )
