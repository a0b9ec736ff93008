"""What the logits share: their design, and their table of estimates."""

import math
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.newton import Optimum, invert
from tripchoice.models.settings import Between, ModelSettings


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


class LogitSettings(ModelSettings):
    ridge: NonNegativeFloat | Literal["auto"] | None = None
    """The L2 penalty on standardised coefficients.

    Unset: `auto` under an engineered layout, and else, or with a formula, 0.
    """
    max_iterations: PositiveInt = 100


class Logit(ChoiceModel):
    """A model with utilities that are linear in `design_`, with `coefficients_` in the features' own units."""

    settings: LogitSettings
    search_space: ClassVar = {"ridge": Between(0.1, 300.0, log=True), "features": ["given", "relative", "rivals"]}
    calibrated_by_fit = True
    order_sensitive = False
    scores_in_threads = True
    design_: LinearDesign
    coefficients_: np.ndarray

    @property
    def needs_context(self) -> bool:
        in_context = set(self.layout_.context).difference(self.layout_.offer_columns)
        return bool(self.design_.products or self.used_columns & in_context)

    def _plan(self, sets: ChoiceSets) -> tuple[LinearDesign, float | Literal["auto"]]:
        """The design and the ridge, each as set or else as the layout suggests."""
        settings = self.settings
        is_as_written = settings.features is None if settings.formula else isinstance(settings.features, list)
        engineered = sets.layout.engineered and not is_as_written
        ridge = settings.ridge
        if ridge is None:
            ridge = "auto" if engineered else 0.0
        terms = self.terms(sets, "relative" if engineered else "given")
        return LinearDesign.for_offers(sets, terms, shrunk=ridge == "auto" or (bool(ridge) and engineered)), ridge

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
