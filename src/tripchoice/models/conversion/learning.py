"""Learns a `Conversion` from booked and unbooked searches, or sets it from figures that the user states."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import DataWarning, FitWarning, InputError, suggest
from tripchoice.models.conversion.conversion import (
    CONSTANT,
    DISSIMILARITY,
    LEAST_DISSIMILARITY,
    Conversion,
    InclusiveValues,
    expit,
    explanations,
)
from tripchoice.models.conversion.groups import (
    MARKET,
    MOST_CONTEXT_LEVELS,
    TRIP,
    DemandGroups,
    groupings,
    of_groups,
)
from tripchoice.models.conversion.regression import BookingRegression
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.estimator import Optimum
from tripchoice.models.logit.likelihood import Bounds, Limits
from tripchoice.models.logit.newton import invert
from tripchoice.models.planning import context_terms
from tripchoice.models.settings import ModelSettings

_FARE_STEP = 0.01
_CONTEXT_PRECISION = 0.25  # of the prior on a standardised coefficient
_CONTROL_PRECISION = 1.0  # a control undoes at most the dissimilarity, which is at most 1
_WEAK_BELOW = 10
_ELASTICITY_ROUNDS = 3
_VAGUE_ERROR = 0.5  # of the dissimilarity, as a share of it
_SAME = 1e-6
_CURE = "Give an instrument or more searches, or state `market_elasticity`."


def learns_from_unbooked(searches: ChoiceSets, settings: ModelSettings, limits: Limits) -> bool:
    """Whether conversion is to be learnt from the searches, once it is clear that the settings suit them.

    Raises:
        InputError: the settings state what the searches show, or too little in place of them.
    """
    is_level_fixed = CONSTANT in limits and limits[CONSTANT][0] == limits[CONSTANT][1]
    if searches.unbooked_weight.any() or (searches.layout.no_purchase and is_level_fixed):
        if settings.conversion_rate is not None:
            raise InputError(
                "The table has unbooked searches, which give the conversion rate. Leave `conversion_rate` out, and "
                "if they are a sample, give each session a `weight`."
            )
        return True
    if limits:
        raise InputError(
            f"'{next(iter(limits))}' needs a table with unbooked searches, read with no_purchase=True."
        )
    if (settings.conversion_rate is None) != (settings.market_elasticity is None):
        raise InputError(
            "A table of bookings alone needs both `conversion_rate` and `market_elasticity`: how many searches are "
            "booked, and the % change in all bookings when every fare rises by 1%."
        )
    if searches.layout.no_purchase and settings.conversion_rate is None:
        message = (
            "Every session was booked, so the model learns nothing of booking nothing. Add unbooked searches, or "
            "state `conversion_rate` and `market_elasticity`."
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    return False


def context_design(searches: ChoiceSets) -> LinearDesign:
    """The context that has coefficients, in its own units: numbers that vary, and categories of few levels."""
    sessions = searches.first_offers()
    terms = []
    for term in context_terms(searches, curves=searches.layout.engineered):
        values = term.values(sessions)
        distinct = len(np.unique(raw(values)))
        if distinct > 1 and (distinct <= MOST_CONTEXT_LEVELS or not isinstance(values, Category)):
            terms.append(term.model_copy(update={"context": False}))
    return LinearDesign.fit(sessions, terms, shrunk=False)


def booking_limits(limits: Limits, names: Sequence[str]) -> Limits:
    """The user's limits on conversion, with the usual ones of the dissimilarity.

    Raises:
        InputError: a limit is on none of `names`, or leaves the dissimilarity no value above 0.
    """
    for name in limits:
        if name not in names:
            raise InputError(
                f"There is no parameter '{name}' to fix or bound. {suggest(name, names)}"
            )
    lowest, highest = limits.get(DISSIMILARITY, (0, 1))
    if highest <= 0:
        raise InputError(f"'{DISSIMILARITY}' must lie above 0.")
    if lowest <= 0:
        lowest = min(LEAST_DISSIMILARITY, highest)
    return {**limits, DISSIMILARITY: (lowest, highest)}


def doubt_about(conversion: Conversion) -> str:
    """Why the data says too little of how the offers decide who books, or else nothing."""
    error = np.sqrt(conversion.dissimilarity_variance)
    if conversion.is_on_floor:
        finding = f"is held at {conversion.dissimilarity:g}, the least allowed"
    elif error > _VAGUE_ERROR * conversion.dissimilarity:
        finding = f"is {conversion.dissimilarity:.2g}, with an error of {error:.2g}"
    else:
        return ""
    return f"The data does not show that worse offers are booked less often: '{DISSIMILARITY}' {finding}. {_CURE}"


def warn_of_doubt(conversion: Conversion) -> None:
    """Give `doubt_about` as a FitWarning, if there is any."""
    doubt = doubt_about(conversion)
    if doubt:
        warnings.warn(doubt, FitWarning, stacklevel=2)


def learn_conversion(
    searches: ChoiceSets,
    read: InclusiveValues,
    *,
    controls: bool,
    limits: Limits,
    elasticity: float | None,
) -> Conversion:
    """The second step of a fit, after the choice among the offers has been learnt.

    Args:
        searches: booked and unbooked sessions.
        read: the function for the inclusive values of some sessions.
        controls: whether to compare searches within markets and dates.
        limits: of its parameters, by name.
        elasticity: of all bookings to all fares, if it is stated. It then sets the dissimilarity.

    Returns:
        The conversion, without its `appeal_`.

    Raises:
        InputError: a limit is on no parameter, or the elasticity cannot be reached.
    """
    learner = _Learner(searches, read, controls and CONSTANT not in limits)
    limits = booking_limits(limits, learner.conversion.names)
    if elasticity is None:
        conversion = learner.fit(limits)
        warn_of_doubt(conversion)
        return conversion
    slopes = _fare_slopes(searches, read)
    chances = np.full(len(searches), learner.regression.rate)
    for _ in range(_ELASTICITY_ROUNDS):
        steepest = _elasticity(chances, slopes, searches.search_weight)
        dissimilarity = _needed_dissimilarity(elasticity, steepest)
        conversion = learner.fit({**limits, DISSIMILARITY: (dissimilarity, dissimilarity)})
        outside = conversion.outside_utilities(searches, learner.inclusive, read)
        chances = expit(dissimilarity * learner.inclusive - outside)
    conversion.stated_elasticity_ = elasticity
    conversion.notes_ = {**conversion.notes_, DISSIMILARITY: "stated"}
    return conversion


class _Learner:
    """The columns of the regression: the inclusive value, the constant, the context, and then the controls."""

    def __init__(self, searches: ChoiceSets, read: InclusiveValues, controls: bool) -> None:
        self.searches = searches
        self.conversion = conversion = Conversion()
        conversion.context_ = context_design(searches)
        conversion.price_ = _price_for_quality(searches)
        has_instrument = not np.isnan(conversion.price_)
        self.inclusive = read(searches)
        measures = conversion.measures(searches, self.inclusive, read)
        # The usual level of a small group is mostly the search's own, which an instrument could not then move.
        ways = groupings(searches, by_market_and_date=not has_instrument)
        ways = ways if controls else [way for way in ways if way == [TRIP]]
        unusual, self.places = _fit_groups(conversion, searches, ways, measures)
        context = conversion.context_columns(searches)
        usual = [
            of_groups(groups.usual_[0], places)
            for groups, places in zip(conversion.groups_, self.places, strict=True)
        ]
        residual = [self._first_stage(context, unusual)] if has_instrument else []
        self.columns = np.vstack([self.inclusive, context, *usual, *residual])
        self.regression = BookingRegression(searches, self.columns, self.places)

    def _first_stage(self, context: np.ndarray, unusual: np.ndarray) -> np.ndarray:
        """The part of each inclusive value that neither the instrument nor the quality of the offers explains."""
        regressors = explanations(context, unusual)
        known = ~np.isnan(regressors).any(axis=0)
        x, y = regressors[:, known], unusual[0, known]
        inverse = invert(x @ x.T)
        weights = inverse @ (x @ y)
        residual = np.nan_to_num(unusual[0] - weights @ regressors)
        variance = residual @ residual / max(known.sum() - len(x), 1)
        f_statistic = float(weights[-1] ** 2 / max(variance * inverse[-1, -1], 1e-300))
        if f_statistic < _WEAK_BELOW:
            message = (
                f"The instrument '{self.searches.layout.instrument}' hardly moves the fares of whole searches "
                f"(F = {f_statistic:.1f}), so their effect on conversion rests on the offers' other features."
            )
            warnings.warn(message, FitWarning, stacklevel=2)
        self.conversion.first_stage_ = weights
        self.conversion.f_statistic_ = f_statistic
        return residual

    def fit(self, limits: Limits) -> Conversion:
        conversion, names = self.conversion, self.conversion.names
        notes = {name: "fixed" for name, (lowest, highest) in limits.items() if lowest == highest}
        if np.ptp(self.inclusive) < _SAME and DISSIMILARITY not in notes:
            warn_of_same_offers()
            limits = {**limits, DISSIMILARITY: (1, 1)}
            notes[DISSIMILARITY] = "not identified"
        controls = [""] * (len(self.columns) - len(names))
        bounds = Bounds.named([*names, *controls], limits)
        start = bounds.clip(np.zeros(len(self.columns)))
        rate = self.regression.rate
        start[1] = np.log(rate / max(1 - rate, _SAME)) - start[0] * self.inclusive.mean()
        optimum = self.regression.solve(start, self._penalty(), bounds)
        errors = np.sqrt(self.regression.covariance(optimum).diagonal()[: len(names)])
        conversion.estimates_ = optimum.parameters[: len(names)]
        conversion.errors_ = {conversion.error_kind_: np.where(errors > 0, errors, np.nan)}
        if DISSIMILARITY not in notes:
            implied = self.regression.hessian_covariance(optimum)[0, 0] * self.regression.scale
            conversion.design_effect_ = float(errors[0] ** 2 / implied)
        conversion.notes_ = notes
        conversion.rate_ = rate
        conversion.n_parameters_ = int(np.less(*bounds).sum())
        if CONSTANT not in notes:
            conversion.level_variance_ = float(1 / optimum.point.information[1, 1])
        self._keep_controls(optimum)
        return conversion

    def _penalty(self) -> np.ndarray:
        """The prior is that the context makes no difference, given offers that are usual for it."""
        parameters = self.conversion.context_.parameters
        context = slice(2, 2 + len(parameters))
        is_indicator = [parameter.is_indicator for parameter in parameters]
        squared_units = np.where(is_indicator, 1, self.columns[context].var(axis=1))
        precision = np.full(len(self.columns), _CONTROL_PRECISION)
        precision[:2] = 0
        precision[context] = _CONTEXT_PRECISION * squared_units
        whole_effects = np.eye(len(precision))
        whole_effects[context, 0] = self.conversion.usual_[0, 1:]
        return whole_effects.T @ np.diag(precision) @ whole_effects

    def _keep_controls(self, optimum: Optimum) -> None:
        conversion, regression = self.conversion, self.regression
        slopes = optimum.parameters[len(conversion.names) :]
        for way, groups in enumerate(conversion.groups_):
            groups.effects_ = slopes[way] * groups.usual_[0] + regression.effects[way]
            groups.variances_ = regression.variances[way]
            if groups.shared_ == [MARKET]:
                conversion.new_market_slope_ = float(slopes[way] * groups.trust_)
        if conversion.first_stage_ is not None:
            conversion.residual_slope_ = float(slopes[-1])


def warn_of_same_offers() -> None:
    """Say that the dissimilarity is assumed."""
    message = (
        f"Every search has equally good offers, so the data cannot identify '{DISSIMILARITY}', and it is held at 1. "
        "State `market_elasticity` if you know it."
    )
    warnings.warn(message, FitWarning, stacklevel=2)


def _price_for_quality(searches: ChoiceSets) -> float:
    """A typical price if the sessions have an instrument, and else NaN."""
    instrument, price = searches.layout.instrument, role_column(searches, "price")
    if not (instrument and price) or np.isnan(raw(searches.features[instrument])).all():
        return np.nan
    return float(np.nanmedian(raw(searches.features[price])))


def _fit_groups(
    conversion: Conversion, sets: ChoiceSets, ways: list[list[str]], measures: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The measures less what is usual for their context and groups, and each session's places."""
    context = conversion.context_columns(sets)
    filled = np.where(np.isnan(measures), np.nanmean(measures, axis=1, keepdims=True), measures)
    conversion.usual_ = np.linalg.lstsq(context.T, filled.T)[0].T
    unusual = measures - conversion.usual_ @ context
    conversion.groups_ = [DemandGroups() for _ in ways]
    every_place = []
    for groups, shared in zip(conversion.groups_, ways, strict=True):
        places = groups.fit(sets, shared, np.nan_to_num(unusual))
        unusual -= of_groups(groups.usual_, places)
        every_place.append(places)
    return unusual, every_place


def state_conversion(
    sets: ChoiceSets, read: InclusiveValues, rate: float, elasticity: float
) -> Conversion:
    """The conversion that has a stated elasticity, and about the stated rate in every market and context.

    Args:
        sets: booked sessions.
        read: the function for the inclusive values of some sessions.
        rate: the share of searches that are booked.
        elasticity: of all bookings to all fares.

    Returns:
        The conversion, without its `appeal_`.

    Raises:
        InputError: there is no price, or the model's travellers mind it too little for the elasticity.
    """
    from scipy.optimize import brentq  # slow to import

    conversion = Conversion.stated(1.0, 0.0)
    conversion.context_ = context_design(sets)
    ways = [way for way in groupings(sets) if {*way} <= {MARKET, TRIP}]
    (unusual,), _ = _fit_groups(conversion, sets, ways, read(sets)[None])
    slopes, weight = _fare_slopes(sets, read), sets.choice_weight

    def level_for(dissimilarity: float) -> float:
        def excess(level: float) -> float:
            return np.average(expit(level + dissimilarity * unusual), weights=weight) - rate

        reach = abs(np.log(rate / (1 - rate))) + np.abs(unusual).max() + 1
        return brentq(excess, -reach, reach)

    def elasticity_at(dissimilarity: float) -> float:
        chances = expit(level_for(dissimilarity) + dissimilarity * unusual)
        return dissimilarity * _elasticity(chances, slopes, weight)

    _needed_dissimilarity(elasticity, elasticity_at(1.0))
    dissimilarity = brentq(lambda value: elasticity - elasticity_at(value), 0.0, 1.0)
    conversion.estimates_ = dissimilarity * np.append(1, -conversion.usual_[0])
    conversion.estimates_[1] += level_for(dissimilarity)
    conversion.rate_ = rate
    conversion.stated_elasticity_ = elasticity
    for groups in conversion.groups_:
        groups.effects_ = -dissimilarity * groups.usual_[0]
        if groups.shared_ == [MARKET]:
            conversion.new_market_slope_ = -dissimilarity * groups.trust_
    return conversion


def _fare_slopes(sets: ChoiceSets, read: InclusiveValues) -> np.ndarray:
    """The derivative of each inclusive value in the log of all fares."""
    price = role_column(sets, "price")
    if price is None:
        raise InputError(
            "A market elasticity needs to know which feature is the price. Give --price, or `price` in the layout."
        )
    fares = raw(sets.features[price])
    up = read(replace(sets, features=sets.features | {price: fares * (1 + _FARE_STEP)}))
    down = read(replace(sets, features=sets.features | {price: fares * (1 - _FARE_STEP)}))
    return (up - down) / (2 * _FARE_STEP)


def _elasticity(chances: np.ndarray, slopes: np.ndarray, weight: np.ndarray) -> float:
    """Of all bookings to all fares, for each unit of the dissimilarity."""
    return float(np.average((1 - chances) * slopes, weights=weight * chances))


def _needed_dissimilarity(elasticity: float, steepest: float) -> float:
    if not steepest <= elasticity:
        raise InputError(
            f"A market elasticity of {elasticity:g} is more than these travellers' dislike of price allows, which is "
            f"{min(steepest, 0):.2f} at most: they would sooner stay at home than take a rival's offer. State a "
            "smaller one, or check the model's price coefficient."
        )
    return elasticity / steepest
