"""The logit that boosting starts from."""

import warnings
from typing import Self

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import FitWarning
from tripchoice.models.calibration import fit_weights
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.class_search import ClassSearch, most_classes
from tripchoice.models.logit.mixture import log_membership
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import in_chunks, single_threaded_blas
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable


@saveable("blended_logit")
class BlendedLogit(Stored):
    """Utility = sum_q P(q | context) b_q'x: a shrunk logit whose tastes slide between those of two latent classes.

    Trees are slow to learn that many tastes move together with the context. Unlike a mixture of the classes'
    probabilities, a blend of their tastes stays monotone in price when trees are added to it. A design with
    products already lets tastes vary, and gets one class.
    """

    def fit(self, sets: ChoiceSets, design: LinearDesign, *, monotone: bool) -> Self:
        """With `monotone`, no class gains from a higher price or a longer trip."""
        with single_threaded_blas(), warnings.catch_warnings(action="ignore", category=FitWarning):
            problem = Problem(sets, design, "auto")
            search = ClassSearch(problem, starts=1)
            can_slide = search.context.parameters and not design.products
            classes = min(2, most_classes(design)) if can_slide else 1
            signs = np.array([monotone * parameter.trend for parameter in problem.parameters])
            tastes, self.membership_ = search.whole.unpack(
                search.with_signs(search.explore(classes), signs)
            )
            tastes = problem.widen(tastes)
            self.design_, self.context_design_ = design, search.context
            # A blend is surer of itself than a mixture, so each class's tastes are tempered by the other's.
            scores = (self._shares(sets)[:, None] * design.utilities(sets, tastes)).reshape(
                classes**2, -1
            )
            weights = fit_weights(
                [(sets, scores)], prior=np.eye(classes).ravel(), penalty=20 * np.eye(classes**2)
            )
            self.tastes_ = weights.parameters.reshape(classes, classes).clip(0) @ tastes
        return self

    def _shares(self, sets: ChoiceSets) -> np.ndarray:
        return sets.groups.spread(
            np.exp(log_membership(self.membership_, self.context_design_, sets))
        )

    def utilities(self, sets: ChoiceSets) -> np.ndarray:
        def blend(chunk: ChoiceSets) -> np.ndarray:
            return (self._shares(chunk) * self.design_.utilities(chunk, self.tastes_)).sum(axis=0)

        return np.concatenate(in_chunks(blend, sets))
