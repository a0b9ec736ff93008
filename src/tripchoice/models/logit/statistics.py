"""How well logits fit: in words, and in tests between them."""

import math
from typing import NamedTuple

import numpy as np

from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.base import Logit
from tripchoice.models.logit.newton import invert

_ROUNDING = 0.01  # of the statistic


class LikelihoodRatio(NamedTuple):
    """The result of `likelihood_ratio_test`."""

    statistic: float
    degrees: int
    p_value: float

    def __str__(self) -> str:
        return f"Likelihood ratio {self.statistic:.3f}, degrees of freedom {self.degrees}, p = {self.p_value:.3g}"


def as_logit(model: ChoiceModel) -> Logit:
    """The model itself, once it is clear that it is a fitted logit.

    Raises:
        InputError: it is of another family.
    """
    if not isinstance(model, Logit):
        cure = (
            "Give its `pooled_`."
            if hasattr(model, "pooled_")
            else "Compare it on held-out data, with `evaluate`."
        )
        raise InputError(
            f"{type(model).__name__} is not a logit, so it has no estimates or likelihood. {cure}"
        )
    model.require_fitted()
    return model


def describe_fit(logit: Logit) -> str:
    """The estimates, why any has no error, and the fit statistics, as `train` prints them."""
    fit = logit.statistics()
    lines = [
        logit.summary().to_string(float_format="{:.6g}".format),
        f"z and p_value use {logit.error_kind_}.",
        *(f"{name}: {note}" for name, note in logit.notes_.items()),
        f"Sessions: {fit.n_sessions:,.0f}, choices: {fit.n_choices:,.0f}, parameters: {fit.n_parameters:,.0f}",
        f"Log-likelihood: {fit.log_likelihood:.4f}",
        f"Null log-likelihood: {fit.null_log_likelihood:.4f}",
        f"Rho-squared: {fit.rho_squared:.4f}, adjusted: {fit.adjusted_rho_squared:.4f}",
        f"AIC: {fit.aic:.1f}, BIC: {fit.bic:.1f}",
    ]
    if "n_draws" in fit:
        lines.append(f"Draws: {fit.n_draws:,.0f}, simulation error: {fit.simulation_error:.2g}")
    return "\n".join(lines)


def likelihood_ratio_test(restricted: ChoiceModel, full: ChoiceModel) -> LikelihoodRatio:
    """Whether a logit fits better than a special case of it does, by more than its extra parameters explain.

    Under sampling weights the statistic is divided by their design effect (Rao and Scott, 1984).

    Args:
        restricted: the special case.
        full: the model with more parameters, fitted on the same sessions.

    Returns:
        The `statistic`, its `degrees` of freedom, and the `p_value` from the chi-square distribution.

    Raises:
        InputError: the models are not logits, were fitted on different sessions, or are not a special case and more.
    """
    from scipy.special import chdtrc  # slow to import

    restricted, full = as_logit(restricted), as_logit(full)
    fewer, more = restricted.statistics(), full.statistics()
    if not all(
        math.isclose(fewer[key], more[key]) for key in ("n_sessions", "null_log_likelihood")
    ):
        raise InputError(
            "The models were not fitted on the same sessions. Fit both again on one table."
        )
    degrees = int(more.n_parameters - fewer.n_parameters)
    if degrees <= 0:
        raise InputError(
            f"The restricted model has {fewer.n_parameters:.0f} parameters and the full one {more.n_parameters:.0f}. "
            "Give the one with fewer first or, if neither is a special case of the other, compare their BIC."
        )
    statistic = 2 * (more.log_likelihood - fewer.log_likelihood)
    if restricted.is_penalised_ or full.is_penalised_:
        diagnosis.warn(
            "A ridge or clicks keep the likelihood from its top, so the test is only approximate. Set ridge=0, and "
            "name no `clicks`."
        )
    elif statistic < -_ROUNDING:
        raise InputError(
            "The full model fits worse, so the other is no special case of it. Compare their BIC."
        )
    statistic = max(float(statistic), 0.0) / _design_effect(restricted, full)
    return LikelihoodRatio(statistic, degrees, float(chdtrc(degrees, statistic)))


def _design_effect(restricted: Logit, full: Logit) -> float:
    """How many times the variance of the tested parameters exceeds what the Hessian implies."""
    if full.hessian_covariance_ is None:
        return 1.0
    estimated = [name not in full.notes_ for name in full.parameter_names_]
    shared = set(restricted.parameter_names_).difference(restricted.notes_)
    tested = np.flatnonzero(estimated & ~np.isin(full.parameter_names_, [*shared]))
    if not len(tested):
        return 1.0 if full.conversion_ is None else full.conversion_.design_effect_
    block = np.ix_(tested, tested)
    return float(np.trace(invert(full.hessian_covariance_[block]) @ full.covariance[block])) / len(
        tested
    )
