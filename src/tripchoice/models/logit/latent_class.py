"""The latent class logit."""

import logging

import numpy as np
import pandas as pd

from tripchoice.choice.metrics import mean_scores, session_scores
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.models.base import Table, with_validation
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.base import Logit, Observations
from tripchoice.models.logit.class_search import Candidate, ClassSearch, diagonal_blocks
from tripchoice.models.logit.mixture import log_shares, membership_matrix
from tripchoice.models.logit.newton import Optimum
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.settings import LatentClassSettings

log = logging.getLogger(__name__)

_SESSIONS_FOR_SELECTION = 30_000
_NEGLIGIBLE_NLL = 0.001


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
        choosing = self.settings.n_classes == "auto"
        train, validation = with_validation(sets, validation, share=0.2) if choosing else (sets, sets)
        with single_threaded_blas():
            train = thin(train, _SESSIONS_FOR_SELECTION) if choosing else train
            search = ClassSearch(Problem(sets, *self._plan(sets)), self.settings, train)
            candidate = (
                self._choose_classes(search, validation) if choosing else search.explore(self.settings.n_classes)
            )
            optimum = search.finish(candidate)
            self._adopt(search, optimum.parameters)
            self._report(search, optimum, candidate.penalty)

    def _choose_classes(self, search: ClassSearch, validation: ChoiceSets) -> Candidate:
        """The fewest classes whose validation NLL is within a hair of the best."""
        held_out, candidates = search.mixture_of(validation), []
        for classes in range(1, self.settings.max_classes + 1):
            candidates.append(search.explore(classes))
            self._adopt(search, candidates[-1].parameters)
            top_1 = mean_scores(session_scores(validation, self._utilities(validation))).top_1
            nll = -held_out.log_likelihood(candidates[-1].parameters) / validation.mass.sum()
            self.selection_.append({"classes": classes, "nll": nll, "top_1": top_1})
            log.info("Latent classes: %d give a validation NLL of %.4f", classes, nll)
        losses = np.array([row["nll"] for row in self.selection_])
        return candidates[int(np.argmax(losses <= losses.min() + _NEGLIGIBLE_NLL))]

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
        return sessions._replace(copies=None if sets.copies is None else sets.copies[first])
    has_several_contexts = len(first) > sets.people.max() + 1
    return Observations(None, sets.people[first] if has_several_contexts else None, sessions.sampled)
