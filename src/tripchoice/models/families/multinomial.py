"""The multinomial logit."""

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.catalogue import register
from tripchoice.models.logit.base import Logit, LogitSettings, Observations
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas


class MultinomialSettings(LogitSettings):
    interactions: bool = False
    """Let tastes vary with the context."""


@register("mnl")
class MultinomialLogit(Logit):
    """P(k) = exp(b'x_k) / sum_j exp(b'x_j), by maximum likelihood. Settings: see `MultinomialSettings`."""

    settings: MultinomialSettings

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        self.design_, ridge = self._plan(sets)
        if self.settings.interactions:
            monotone = bool(self.signs_ and ridge)  # ramps overlap, which only a penalty can settle
            self.design_ = self.design_.with_interactions(sets, monotone=monotone)
            if monotone:
                self.signs_ = {
                    column.name: column.trend for column in self.design_.parameters if column.trend
                }
        names = self.design_.names
        with single_threaded_blas():
            problem = Problem(sets, self.design_, ridge, self._limits(names))
            optimum = problem.fit_multinomial(self.settings.max_iterations)
            self.coefficients_ = problem.widen(optimum.parameters)
            observed = Observations.of_sessions(sets)
            self._record(
                names, self.coefficients_, problem.jacobian, optimum, observed, problem.separated
            )

    def utility_gradients(self, sets: ChoiceSets) -> np.ndarray:
        """How utilities move with the estimates.

        Args:
            sets: from `sets_from`.

        Returns:
            A row per estimate and a column per offer.
        """
        return self.design_.matrix(self._prepared(sets))

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self.design_.utilities(sets, self.coefficients_)
