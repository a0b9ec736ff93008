"""What the logits share: their design, their bounds, and their table of estimates."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, NonNegativeFloat, PositiveInt, model_validator

from tripchoice.choice.operations import Trait
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, suggest
from tripchoice.models.base import ChoiceModel
from tripchoice.models.conversion.conversion import DISSIMILARITY, PREFIX, log_expit
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.estimator import Optimum
from tripchoice.models.logit.likelihood import Bounds, Limits
from tripchoice.models.planning import usual_depth
from tripchoice.models.settings import Between, ModelSettings

_FEWEST_CLUSTERS = 10  # with fewer people, clustered errors are too noisy to test by


class Observations(NamedTuple):
    """What the independent terms of a likelihood stand for."""

    copies: np.ndarray | None
    people: np.ndarray | None
    """For each term, its person's number, where a person can have several."""
    sampled: bool
    """Whether they have unequal sampling weights."""

    @classmethod
    def of_sessions(cls, sets: ChoiceSets) -> "Observations":
        """For a likelihood with a term for each session."""
        weight = sets.sampling_weight
        people = None if sets.panel is None else sets.people
        return cls(sets.copies, people, not np.allclose(weight, weight[0], atol=0))


class LogitSettings(ModelSettings):
    ridge: NonNegativeFloat | Literal["auto"] | None = None
    """The L2 penalty on standardised coefficients.

    Unset: `auto` under an engineered layout, and else, or with a formula, 0.
    """
    fixed: dict[str, FiniteFloat] = Field(default_factory=dict)
    """Values for parameters that are not to be estimated, by their names in `summary()`."""
    bounds: dict[str, tuple[float | None, float | None]] = Field(default_factory=dict)
    """The lowest and highest value of parameters, by their names in `summary()`. None is no limit."""
    monotone_price: bool = True
    """Hold the terms that the recipe derives from price and duration to the signs that make more of either worse."""
    max_iterations: PositiveInt = 100

    @property
    def limits(self) -> Limits:
        """`bounds` and `fixed` together."""
        bounds = {
            name: (-math.inf if lower is None else lower, math.inf if upper is None else upper)
            for name, (lower, upper) in self.bounds.items()
        }
        return bounds | {name: (value, value) for name, value in self.fixed.items()}

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        for name, (lower, upper) in self.limits.items():
            if not (lower <= upper and lower < math.inf and upper > -math.inf):
                raise ValueError(
                    f"the bounds of '{name}' leave it no value: give the lowest, then the highest"
                )
        return self


class Logit(ChoiceModel):
    """A model with utilities that are linear in `design_`, with `coefficients_` in the features' own units."""

    settings: LogitSettings
    search_space: ClassVar = {
        "ridge": Between(0.1, 300.0, log=True),
        "features": ["given", "relative", "rivals"],
    }
    calibrated_by_fit = True
    order_sensitive = False
    scores_in_threads = True
    design_: LinearDesign
    coefficients_: np.ndarray
    parameter_names_: list[str]
    estimates_: np.ndarray
    """The coefficients, then the family's other parameters."""
    covariances_: dict[str, np.ndarray]
    """Of the estimates, for each kind of standard error."""
    log_likelihood_: float
    converged_: bool
    notes_: Mapping[str, str] = {}
    """Why a parameter has no standard error: it is `fixed`, `on its bound` or `not identified`."""
    error_kind_: str = "std_error"
    """The kind of standard error that suits the data, which `z` and `p_value` use."""
    hessian_covariance_: np.ndarray | None = None
    """Under sampling weights, where no standard error comes from the Hessian alone."""
    # Models of format 1 did not keep these.
    n_parameters_: float = math.nan
    n_sessions_: float = math.nan
    n_choices_: float = math.nan
    null_log_likelihood_: float = math.nan
    is_penalised_: bool = False
    signs_: Mapping[str, int] = {}
    """The coefficients that `monotone_price` holds to a sign, and that sign."""

    @property
    def needs_context(self) -> bool:
        in_context = set(self.layout_.context).difference(self.layout_.offer_columns)
        return bool(self.design_.products or self.used_columns & in_context)

    def _is_engineered(self, sets: ChoiceSets) -> bool:
        settings = self.settings
        is_as_written = (
            settings.features is None if settings.formula else isinstance(settings.features, list)
        )
        return sets.layout.engineered and not is_as_written

    def _ridge(self, sets: ChoiceSets) -> float | Literal["auto"]:
        if self.settings.ridge is None:
            return "auto" if self._is_engineered(sets) else 0.0
        return self.settings.ridge

    def _shrinks_ids(self, sets: ChoiceSets) -> bool:
        return bool(self._ridge(sets))

    def _plan(self, sets: ChoiceSets) -> tuple[LinearDesign, float | Literal["auto"]]:
        """The design and the ridge, as set or else as the layout suggests. It also notes the signs and the sample."""
        self._count(sets, sets.choice_weight, sets.groups.sizes)
        settings = self.settings
        engineered, ridge = self._is_engineered(sets), self._ridge(sets)
        self.is_penalised_ = bool(ridge) or sets.clicked is not None
        terms = self.terms(sets, usual_depth(sets) if engineered else "given")
        is_plain = settings.features == "given" or not (settings.features or engineered)
        held = [term for term in terms if term.trend and term.linear]
        if is_plain:  # unless history splits the slope of a column in two
            split = {term.sources[0] for term in held if term.has(Trait.HISTORY)}
            held = [term for term in held if split.intersection(term.sources[:1])]
        if settings.monotone_price and held and not isinstance(settings.features, list):
            self.signs_ = {term.name: term.trend for term in held}
        is_shrunk = ridge == "auto" or (bool(ridge) and engineered)
        return LinearDesign.for_offers(sets, terms, shrunk=is_shrunk), ridge

    @property
    def _all_limits(self) -> Limits:
        """Those of `signs_`, unless the settings give others."""
        of_signs = {
            name: (0, math.inf) if sign > 0 else (-math.inf, 0)
            for name, sign in self.signs_.items()
        }
        return {**of_signs, **self.settings.limits}

    def _limits(self, names: Sequence[str]) -> Limits:
        """All limits, once it is clear that the settings name only these parameters."""
        for name in self.settings.limits:
            if name not in names and not name.startswith(PREFIX):
                raise InputError(
                    f"There is no parameter '{name}' to fix or bound. {suggest(name, names)}"
                )
        return self._all_limits

    def _has_only_a_sign(self, name: str) -> bool:
        """Whether the only limit on a parameter is that of `signs_`."""
        return name in self.signs_ and name not in self.settings.limits

    def _record(
        self,
        names: list[str],
        estimates: np.ndarray,
        jacobian: np.ndarray,
        optimum: Optimum,
        observed: Observations,
        separated: bool = False,
        own_names: list[str] | None = None,
    ) -> None:
        """Keep the estimates, their covariances and their diagnosis, and warn of whatever needs care.

        Args:
            names: of the estimates.
            estimates: as `summary` reports them.
            jacobian: d estimates / d the optimum's parameters.
            optimum: from the estimator.
            observed: what the columns of its scores stand for.
            separated: whether a warning has already said why there is no finite optimum.
            own_names: of the optimum's parameters. Unset, each is named for the last estimate that it moves.
        """
        self.parameter_names_, self.estimates_ = names, estimates
        self.log_likelihood_, self.converged_ = float(optimum.point.value), optimum.converged
        last_moved = (jacobian != 0).cumsum(axis=0).argmax(axis=0)
        own_names = own_names or [names[row] for row in last_moved]
        self.n_parameters_ = int(np.broadcast_to(np.less(*optimum.bounds), len(own_names)).sum())
        # A coefficient that its sign holds at 0 is ordinary, and is no better known for being there.
        as_free = np.array([self._has_only_a_sign(name) for name in own_names])
        lower, upper = optimum.bounds
        optimum = optimum._replace(
            bounds=Bounds(np.where(as_free, -np.inf, lower), np.where(as_free, np.inf, upper))
        )
        covariance = optimum.covariance()
        left_out = {
            names[row]: diagnosis.UNIDENTIFIED for row in np.flatnonzero(~jacobian.any(axis=1))
        }
        self.notes_ = left_out | diagnosis.diagnose(optimum, covariance, own_names, separated)
        bread = jacobian @ covariance
        scores = optimum.point.scores

        def sandwich(independent: np.ndarray) -> np.ndarray:
            # The penalty counts as data, or else a coefficient shrunk to 0 would look precisely known.
            return bread @ (independent @ independent.T + optimum.penalty) @ bread.T

        robust = sandwich(scores if observed.copies is None else scores / np.sqrt(observed.copies))
        # Under sampling weights the Hessian is no longer the variance of the score.
        self.covariances_ = {
            "std_error": robust if observed.sampled else bread @ jacobian.T,
            "robust_std_error": robust,
        }
        if observed.sampled:
            self.error_kind_, self.hessian_covariance_ = "robust_std_error", bread @ jacobian.T
        if observed.people is not None:
            by_person = np.array([np.bincount(observed.people, row) for row in scores])
            self.covariances_["clustered_std_error"] = sandwich(by_person)
            if by_person.shape[1] >= _FEWEST_CLUSTERS:
                self.error_kind_ = "clustered_std_error"

    def _has_absolute_utilities(self) -> bool:
        """Terms of history grow with its length, and a longer stay is the traveller's own wish."""
        parts = [*self.design_.parts, *(part for pair in self.design_.products for part in pair)]
        return all(
            part.term.is_absolute
            and not part.term.has(Trait.HISTORY)
            and self.layout_.stay not in part.term.sources
            for part in parts
        )

    def _count_conversion(self, searches: ChoiceSets) -> None:
        """The fit's figures so far are of the booked sessions, with weights of mean 1 among them."""
        assert self.conversion_ is not None
        log_odds = self.booking_log_odds(searches)
        booked_weight = float(searches.choice_weight.sum()) / self.n_choices_
        self.log_likelihood_ *= booked_weight
        if Observations.of_sessions(searches).sampled:
            known = self.hessian_covariance_
            of_booked = self.covariances_["std_error"] if known is None else known
            self.hessian_covariance_ = of_booked / booked_weight
        self.notes_ = {**self.notes_, **self.conversion_.notes_}
        self.log_likelihood_ += float(searches.choice_weight @ log_expit(log_odds))
        self.log_likelihood_ += float(searches.unbooked_weight @ log_expit(-log_odds))
        self.n_parameters_ += self.conversion_.n_parameters_
        self._count_searches(searches)

    def _count_searches(self, searches: ChoiceSets) -> None:
        """In the null model, booking nothing is as likely as each offer."""
        self._count(searches, searches.search_weight, searches.groups.sizes + 1)

    def _count(self, sets: ChoiceSets, choices: np.ndarray, outcomes: np.ndarray) -> None:
        """Note the size of the sample, from each session's weighted choices and its number of outcomes."""
        self.n_sessions_ = float(sets.n_copies.sum())
        self.n_choices_ = float(choices.sum())
        self.null_log_likelihood_ = float(-choices @ np.log(outcomes))

    @property
    def covariance(self) -> np.ndarray:
        """Of `estimates_`, of the kind that suits the data."""
        if "error_kind_" not in vars(self):  # saved in format 1
            return self.covariances_.get("clustered_std_error", self.covariances_["std_error"])
        return self.covariances_[self.error_kind_]

    def statistics(self) -> pd.Series:
        """The fit on the training data. The null model gives a session's offers equal chances."""
        self.require_fitted()
        log_likelihood, null = self.log_likelihood_, self.null_log_likelihood_
        parameters = self.n_parameters_
        statistics = {
            "log_likelihood": log_likelihood,
            "null_log_likelihood": null,
            "rho_squared": 1 - log_likelihood / null,
            "adjusted_rho_squared": 1 - (log_likelihood - parameters) / null,
            "aic": 2 * parameters - 2 * log_likelihood,
            "bic": math.log(self.n_choices_) * parameters - 2 * log_likelihood,
            "n_parameters": parameters,
            "n_sessions": self.n_sessions_,
            "n_choices": self.n_choices_,
        }
        return pd.Series(statistics, dtype=np.float64)

    def summary(self) -> pd.DataFrame:
        """A row per parameter. `z` and `p_value` use the errors of `error_kind_`. One that is in `notes_` has none."""
        self.require_fitted()
        estimated = np.array([name not in self.notes_ for name in self.parameter_names_])
        columns = {"estimate": self.estimates_}
        for kind, covariance in self.covariances_.items():
            columns[kind] = np.sqrt(
                np.where(estimated & (covariance.diagonal() > 0), covariance.diagonal(), np.nan)
            )
        names, figures = self.parameter_names_, np.column_stack([*columns.values()])
        if self.conversion_ is not None:
            of_booking = self.conversion_.summary(kinds=[*self.covariances_])
            names, figures = [*names, *of_booking.index], np.vstack([figures, of_booking])
        z = figures[:, 0] / figures[:, [*columns].index(self.error_kind_)]
        if self.conversion_ is not None and self.conversion_.is_on_floor:
            z[names.index(DISSIMILARITY)] = np.nan
        p_values = [math.erfc(abs(value) / math.sqrt(2)) for value in z]
        index = pd.Index(names, name="parameter")
        table = np.column_stack([figures, z, p_values])
        return pd.DataFrame(table, index, [*columns, "z", "p_value"], copy=False)

    def coefficient_bounds(self) -> Bounds:
        """The lowest and highest values that `coefficients_` may take."""
        return Bounds.named(self.design_.names, self._all_limits)

    def with_estimates(self, estimates: np.ndarray) -> Self:
        """A shallow copy that scores with other estimates, as an interval by the delta method needs.

        Args:
            estimates: in the order of `estimates_`. They need not keep to the bounds.

        Returns:
            The copy.
        """
        changed = copy(self)
        changed.estimates_ = estimates
        changed.coefficients_ = estimates[: self.coefficients_.size].reshape(
            self.coefficients_.shape
        )
        return changed
