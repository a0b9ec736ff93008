"""The latent class logit."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.metrics import mean_scores, session_scores
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.models.base import Table, with_validation
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.base import Logit
from tripchoice.models.logit.mixture import Mixture, log_shares, membership_matrix
from tripchoice.models.logit.newton import Optimum, invert, maximise
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.settings import LatentClassSettings

log = logging.getLogger(__name__)

_EM_STEPS = 5
_SESSIONS_FOR_STARTS = 5_000
_CLASS_VARIANCE = 0.5  # of a class's taste around the common one, as a share of the common one's own variance
_MEMBERSHIP_RIDGE = {"constant": 0.1, "number": 2.0, "level": 4.0}


class LatentClassLogit(Logit):
    """P(k) = sum_q P(q | context) P(k | b_q). Settings: see `LatentClassSettings`.

    Classes are numbered from the largest. In a panel, a person keeps one class through all sessions.
    """

    settings_type = LatentClassSettings

    @property
    def needs_context(self) -> bool:
        return True

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        self.selection_: list[dict[str, float]] = []
        with single_threaded_blas():
            classes = self.settings.n_classes
            if classes == "auto":
                classes = self._choose_classes(*with_validation(sets, validation, share=0.2))
            search = _Search(self, sets)
            optimum = search.fit(classes)
            self._adopt(search, optimum)
            self._report(search, optimum)

    def _choose_classes(self, train: ChoiceSets, validation: ChoiceSets) -> int:
        search = _Search(self, train)
        held_out = search.mixture_of(validation)
        for classes in range(1, self.settings.max_classes + 1):
            optimum = search.fit(classes, rough=True)
            self._adopt(search, optimum)
            top_1 = mean_scores(session_scores(validation, self._utilities(validation))).top_1
            nll = -held_out.log_likelihood(optimum.parameters) / validation.mass.sum()
            self.selection_.append({"classes": classes, "nll": nll, "top_1": top_1})
            log.info("Latent classes: %d give a validation NLL of %.4f", classes, nll)
        return int(min(self.selection_, key=lambda row: row["nll"])["classes"])

    def _adopt(self, search: "_Search", optimum: Optimum) -> None:
        tastes, self.membership_ = search.mixture.unpack(optimum.parameters)
        self.design_, self.context_design_ = search.problem.design, search.context
        self.coefficients_ = search.problem.widen(tastes)
        self.class_shares_ = search.mixture.class_shares(optimum.parameters)
        self.n_classes_ = len(tastes)

    def _report(self, search: "_Search", optimum: Optimum) -> None:
        """Membership is estimated on standardised context, and reported in the context's own units."""
        from_standard = np.eye(1 + len(search.context.parameters))
        column = 1
        for part in search.context.parts:
            if part.levels is None:
                from_standard[[0, column], column] = -part.fill / part.scale, 1 / part.scale
            column += len(part.parameters)
        classes = np.eye(self.n_classes_)
        tastes = np.kron(classes, search.problem.widen(np.eye(len(search.problem.free))).T)
        jacobian = _diagonal_blocks(tastes, np.kron(classes[1:, 1:], from_standard))
        names = [f"class{q + 1}:{name}" for q in range(self.n_classes_) for name in self.design_.names]
        joining = ["constant", *search.context.names]
        names += [f"class{q + 1}:membership:{name}" for q in range(1, self.n_classes_) for name in joining]
        diagnosis.warn_unless_converged(optimum, [names[row] for row in np.abs(jacobian.T != 0).cumsum(1).argmax(1)])
        self._record(names, jacobian @ optimum.parameters, jacobian, optimum, search.penalty(self.n_classes_))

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


def _diagonal_blocks(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    return np.block([[upper, np.zeros((len(upper), lower.shape[1]))], [np.zeros((len(lower), upper.shape[1])), lower]])


class _Search:
    """Finds the best of several starts. Where sessions are many, the starts compete on a sample of them."""

    def __init__(self, model: LatentClassLogit, sets: ChoiceSets) -> None:
        self.settings = model.settings
        self.problem = Problem(sets, *model._plan(sets))
        self.pooled = self.problem.fit_multinomial(self.settings.max_iterations).parameters
        self.context = LinearDesign.for_context(sets, shrunk=bool(self.problem.ridge))
        self.mixture = self.mixture_of(sets)
        sample = thin(sets, _SESSIONS_FOR_STARTS)
        self.sample = self.mixture if sample is sets else self.mixture_of(sample)
        self.idle = self._idle_context()

    def mixture_of(self, sets: ChoiceSets) -> Mixture:
        return Mixture(sets, self.problem.blocks_of(sets), self.context)

    def _idle_context(self) -> list[int]:
        """Membership columns that others determine. A penalty holds them at 0 and costs the likelihood nothing."""
        if self.problem.ridge:
            return []
        found = diagnosis.dependencies(self.mixture.context @ self.mixture.context.T)
        if found:
            names = diagnosis.quoted(["constant", *self.context.names], [*found])
            diagnosis.warn(f"The context {names} is constant or collinear, so it is left out of class membership.")
        return [*found]

    def penalty(self, classes: int) -> np.ndarray:
        """Under a ridge, each class's tastes are pulled toward common ones, and those toward 0."""
        kinds = ["constant", *("level" if p.is_indicator else "number" for p in self.context.parameters)]
        joining = np.array([_MEMBERSHIP_RIDGE[kind] if self.problem.ridge else 0.0 for kind in kinds])
        joining[self.idle] = 1e6
        tastes = np.kron(invert(1 + _CLASS_VARIANCE * np.eye(classes)), self.problem.penalty)
        return _diagonal_blocks(tastes, np.diag(np.tile(joining, classes - 1)))

    def _climb(self, mixture: Mixture, start: np.ndarray, *, exact: bool = True, **limits: Any) -> Optimum:
        classes = len(mixture.unpack(start)[0])
        reach = np.append(np.tile(2 / self.problem.units, classes), np.full((classes - 1) * len(mixture.context), 2))
        limits = {"max_iterations": self.settings.max_iterations, "tolerance": self.problem.tolerance} | limits
        return maximise(partial(mixture.point, exact=exact), start, self.penalty(classes), reach=reach, **limits)

    def _from_random_start(self, classes: int, random: np.random.Generator) -> Optimum:
        noise = random.normal(size=(classes, len(self.pooled)))
        size = np.sqrt(np.mean((self.pooled * self.problem.units) ** 2)) + 0.05
        tastes = self.pooled + (noise - noise.mean(axis=0)) * 0.5 * np.hypot(self.pooled, size / self.problem.units / 2)
        start = np.append(tastes, np.zeros((classes - 1) * len(self.mixture.context)))
        start = self._climb(self.sample, start, exact=False, max_iterations=_EM_STEPS).parameters
        return self._climb(self.sample, start, tolerance=self.problem.tolerance * 1e4)

    def fit(self, classes: int, *, rough: bool = False) -> Optimum:
        random = np.random.default_rng(self.settings.seed)
        starts = [self._from_random_start(classes, random) for _ in range(self.settings.n_starts if classes > 1 else 1)]
        best = max(starts, key=lambda optimum: optimum.objective)
        tolerance = self.problem.tolerance * (1e5 if rough else 1)
        best = self._climb(self.mixture, self._largest_first(best.parameters), tolerance=tolerance)
        ordered = self._largest_first(best.parameters)
        return best if rough or np.array_equal(ordered, best.parameters) else self._climb(self.mixture, ordered)

    def _largest_first(self, parameters: np.ndarray) -> np.ndarray:
        tastes, membership = self.mixture.unpack(parameters)
        order = np.argsort(-self.mixture.class_shares(parameters), kind="stable")
        return np.append(tastes[order], membership[order[1:]] - membership[order[0]])
