"""What the logits share: their design, and their table of estimates."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tripchoice.choice.recipe import Depth
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.newton import Optimum, invert


class Observations(NamedTuple):
    """What the independent terms of a likelihood stand for."""

    copies: np.ndarray | None
    people: np.ndarray | None
    """For each term, its person's number, where a person can have several."""
    sampled: bool
    """Whether they have unequal sampling weights."""

    @classmethod
    def of_sessions(cls, sets: ChoiceSets) -> "Observations":
        weight = sets.sampling_weight
        people = None if sets.panel is None else sets.people
        return cls(sets.copies, people, not np.allclose(weight, weight[0], atol=0))


class Logit(ChoiceModel):
    """A model with utilities that are linear in `design_`, with `coefficients_` in the features' own units."""

    order_sensitive = False
    scores_in_threads = True
    design_: LinearDesign
    coefficients_: np.ndarray

    @property
    def needs_context(self) -> bool:
        return bool(self.design_.products)

    def _plan(self, sets: ChoiceSets) -> tuple[LinearDesign, float | Literal["auto"]]:
        """The design and the ridge, each as set or else as the layout suggests."""
        engineered = sets.layout.engineered
        ridge: Any = self.settings.ridge if self.settings.ridge is not None else "auto" if engineered else 0.0
        depth: Depth = self.settings.features or ("relative" if engineered else "given")
        return LinearDesign.for_offers(sets, depth, shrunk=ridge == "auto" or (bool(ridge) and engineered)), ridge

    def _record(
        self,
        names: list[str],
        estimates: np.ndarray,
        jacobian: np.ndarray,
        optimum: Optimum,
        penalty: np.ndarray,
        observed: Observations,
    ) -> None:
        """Keep the estimates and their covariances. `jacobian` is d estimates / d the optimiser's parameters."""
        self.parameter_names_, self.estimates_ = names, estimates
        self.log_likelihood_, self.converged_ = float(optimum.point.value), optimum.converged
        bread = jacobian @ invert(optimum.point.information + penalty)
        scores = optimum.point.scores

        def sandwich(independent: np.ndarray) -> np.ndarray:
            # The penalty counts as data, or else a coefficient shrunk to 0 would look precisely known.
            return bread @ (independent @ independent.T + penalty) @ bread.T

        robust = sandwich(scores if observed.copies is None else scores / np.sqrt(observed.copies))
        # Under sampling weights the Hessian is no longer the variance of the score.
        self.covariances_ = {
            "std_error": robust if observed.sampled else bread @ jacobian.T,
            "robust_std_error": robust,
        }
        if observed.people is not None:
            by_person = np.array([np.bincount(observed.people, row) for row in scores])
            self.covariances_["clustered_std_error"] = sandwich(by_person)

    def summary(self) -> pd.DataFrame:
        """A row per parameter. `z` and `p_value` use `std_error`; a parameter held fixed has no errors."""
        self.require_fitted()
        table = pd.DataFrame({"estimate": self.estimates_}, index=pd.Index(self.parameter_names_, name="parameter"))
        for kind, covariance in self.covariances_.items():
            table[kind] = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.nan))
        table["z"] = table.estimate / table.std_error
        table["p_value"] = [math.erfc(abs(z) / math.sqrt(2)) for z in table.z]
        return table
