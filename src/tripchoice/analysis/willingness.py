"""Willingness to pay: the rise in an offer's price that would cancel a change to it."""

import logging
import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tripchoice.analysis.attributes import Attribute, attributes, price_cut
from tripchoice.analysis.cells import number
from tripchoice.analysis.intervals import Estimate, Z, fieller
from tripchoice.analysis.offers import ALL, draw_sessions, explained_columns
from tripchoice.analysis.probe import Effect, Probe
from tripchoice.analysis.segments import largest_segments, segments_by
from tripchoice.analysis.study import FEWEST_BOOKINGS, Study
from tripchoice.analysis.support import duration_unit_reason
from tripchoice.analysis.uncertainty import Uncertainty
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import DataWarning, InputError
from tripchoice.models.base import ChoiceModel, Table

log = logging.getLogger(__name__)

SESSIONS = 1_000
LIKES_PRICE = "The model does not find that a higher price puts travellers off."
UNBOUNDED = "The effect of price is too uncertain to put a value on anything."
NOT_BORNE_OUT = "The model's value is not borne out by a logit fitted on these sessions."
_COLUMNS = ["feature", "attribute", "class", "market", "group", "value", "low", "high", "reason"]
_SESSIONS_PER_MARKET = 60
_SESSIONS_PER_SEGMENT = 200
_FEWEST_SESSIONS = 10


class _Place(NamedTuple):
    """The sessions that a row of the result is about."""

    market: str
    group: str
    sessions: np.ndarray
    """A mask of the study's sessions."""
    probed: np.ndarray
    """A mask of those that are probed."""


_Key = tuple[str, str, str, str]
"""An attribute, a class, a market and a group."""


def willingness_to_pay(
    model: ChoiceModel,
    table: Table,
    *,
    by: str | None = None,
    markets: int = 10,
    levels: int = 8,
    sessions: int = SESSIONS,
    currency: str | None = None,
) -> pd.DataFrame:
    """What travellers would pay for each change to an offer, such as an hour saved.

    A value is the mean utility of the change over the mean utility of one unit of currency less, for the offers that
    travellers choose. In a plain logit that is the ratio of two coefficients.

    Args:
        model: of any family.
        table: sessions like those that it learnt from. Trees and networks need their choices for an interval.
        by: a column with one value for each session, such as the trip's purpose. It adds the column `group`.
        markets: how many of the largest markets get rows of their own.
        levels: how many of the commonest levels of each category are valued.
        sessions: the most sessions to read the overall values from.
        currency: the one to answer in, where sessions have several.

    Returns:
        A row per `attribute`, `class` and `market`, with its `value` and a 95% interval from `low` to `high`.
        Where the data cannot support a figure, those three are NaN and `reason` says why. For a mixed logit, the
        classes `10th percentile`, `median` and `90th percentile` show how the value differs between travellers.

    Raises:
        InputError: the model has no price, no session has two offers, or `by` differs between a session's offers.
    """
    study = Study(model, table, currency)
    if study.sets.groups.sizes.max() < 2:
        raise InputError("Willingness to pay needs sessions with at least two offers.")
    return values_of(study, by=by, markets=markets, levels=levels, sessions=sessions)


def values_of(
    study: Study,
    *,
    by: str | None = None,
    markets: int,
    levels: int,
    sessions: int = SESSIONS,
    features: Sequence[str | None] | None = None,
) -> pd.DataFrame:
    """As `willingness_to_pay`, for all features or those named."""
    study = study.among_bookings
    places = _places(study, by, markets, sessions)
    probed = np.logical_or.reduce([place.probed for place in places])
    columns = [name for name in explained_columns(study.model) if name != study.price]
    columns = [name for name in columns if features is None or name in features]
    rows = []
    if probed.any():
        log.info("Willingness to pay, on %s sessions", f"{probed.sum():,}")
        valuer = _Valuer(study, probed, columns, levels)
        estimates = valuer.value(study.model, study.uncertainty, places)
        if study.uncertainty is None:
            estimates = _with_borrowed_intervals(valuer, estimates, places)
        elif by is not None and ignores(study.model, by):
            estimates = _unless_segments_differ(valuer, estimates, places, by)
        changes = {attribute.name: attribute for attribute in valuer.attributes}
        for (name, of_class, market, group), estimate in estimates.items():
            checked = valuer.checked(changes[name], estimate)
            rows.append((changes[name].feature, name, of_class, market, group, *checked))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(
        dict.fromkeys(["value", "low", "high"], float)
    )
    table.insert(_COLUMNS.index("reason"), "currency", study.currency)
    return table.drop(columns="group") if by is None else table


def ignores(model: ChoiceModel, column: str) -> bool:
    """Whether the model gives travellers the same tastes whatever their value of a column."""
    if model.pooled is not model and column in ("market", *model.layout_.market):
        return False
    return not (model.needs_context and column in model.layout_.context)


def price_effect_reason(study: Study) -> str:
    """Whether the model's travellers like higher prices or, by its own errors, may do so. Else nothing."""
    probed = draw_sessions(study.sets, _SESSIONS_PER_SEGMENT, among=study.sets.groups.sizes > 1)
    if not probed.any():
        return ""
    sample = study.sets.take(probed).canonical()
    probe = Probe(study.model, sample, study.uncertainty)
    saving = probe.effect(price_cut(sample, study.sets))
    if not saving.applies.any():
        return ""
    worth, loadings = probe.mean(saving, sample.weight)
    if not worth > 0:
        return LIKES_PRICE
    return UNBOUNDED if worth <= Z * np.linalg.norm(loadings) else ""


def _places(study: Study, by: str | None, markets: int, sessions: int) -> list[_Place]:
    """Each has a sample of its own, so that asking for markets or segments changes no other figure."""
    sets = study.sets
    has_choice = sets.groups.sizes > 1

    def place(market: str, group: str, inside: np.ndarray, most: int) -> _Place:
        return _Place(market, group, inside, draw_sessions(sets, most, among=inside & has_choice))

    places = [place(ALL, ALL, np.ones(len(sets), dtype=bool), sessions)]
    if sets.market is not None:
        sizes = sets.market_sizes().head(markets)
        for market in sizes.index[sizes >= _FEWEST_SESSIONS]:
            inside = sets.markets.recode([market]) == 0
            places.append(
                place(
                    market, ALL, inside, max(_SESSIONS_PER_MARKET, places[0].probed[inside].sum())
                )
            )
    if by is not None:
        segments = segments_by(sets, by, study.table)
        if segments is None:
            raise InputError(
                f"'{by}' differs between the offers of a session. Split by a column of the context."
            )
        for group, inside in largest_segments(segments).items():
            places.append(
                place(
                    ALL, group, inside, max(_SESSIONS_PER_SEGMENT, places[0].probed[inside].sum())
                )
            )
    return places


class _Valuer:
    """Values the same changes on the same sessions by any model."""

    def __init__(self, study: Study, probed: np.ndarray, columns: list[str], levels: int) -> None:
        self.study = study
        self._order = np.flatnonzero(probed)[np.argsort(study.sets.ids[probed], kind="stable")]
        self.sample: ChoiceSets = study.sets.take(probed).canonical()
        self.attributes = list(attributes(self.sample, study.sets, columns, levels))
        self._scarce = {name: study.scarce_levels(name) for name in columns}
        self._wrong_unit = duration_unit_reason(study.sets)
        if self._wrong_unit:
            warnings.warn(self._wrong_unit, DataWarning, stacklevel=4)

    def value(
        self, model: ChoiceModel, uncertainty: Uncertainty | None, places: list[_Place]
    ) -> dict[_Key, Estimate]:
        """Unchecked ratios, with intervals where the model has its own."""
        probe = Probe(model, self.sample, uncertainty)
        saving = probe.effect(price_cut(self.sample, self.study.sets))
        estimates = {}
        for attribute in self.attributes:
            effect = probe.effect(attribute)
            for place in places:
                inside = place.probed[self._order]
                weight = self.sample.weight * (inside & effect.applies & saving.applies)
                if not inside.any() or not attribute.is_offered_in(
                    self.sample.groups.spread(inside)
                ):
                    continue
                for of_class, name in [(None, ALL), *enumerate(probe.classes)]:
                    key = attribute.name, name, place.market, place.group
                    if place.group != ALL and place.sessions.sum() < FEWEST_BOOKINGS:
                        estimates[key] = Estimate.withheld(
                            "This group has too few sessions to tell."
                        )
                    elif weight.any():
                        estimates[key] = _ratio(probe, effect, saving, weight, of_class)
                mean = estimates.get((attribute.name, ALL, ALL, place.group))
                if place.market == ALL and mean is not None:
                    for name, estimate in _percentiles(probe, effect, saving, weight, mean).items():
                        estimates[attribute.name, name, ALL, place.group] = estimate
        return estimates

    def checked(self, attribute: Attribute, estimate: Estimate) -> Estimate:
        """The estimate, unless the data cannot support it."""
        reasons = [
            self.study.obstacle,
            self._wrong_unit if attribute.feature == self.sample.layout.duration else "",
            _id_reason(self.study.model, attribute.feature) if attribute.levels else "",
            *(self._scarce[attribute.feature].get(level, "") for level in attribute.levels),
            estimate.reason,
            UNBOUNDED if math.isinf(estimate.high) else "",
            attribute.wrong_sign(estimate.value),
        ]
        reason = next(filter(None, reasons), "")
        return Estimate.withheld(reason) if reason else estimate.with_sign(attribute.sign)


def _id_reason(model: ChoiceModel, column: str) -> str:
    """Why two levels of a category cannot be compared, if it has no coefficients of its own."""
    ids = [effect.terms_[0].sources for effect in model.id_effects_ if len(effect.terms_) == 1]
    if (column,) in ids:
        return f"The levels of '{column}' have shrunk effects, with no errors. See `contributions`."
    if model.used_columns and column not in model.used_columns:
        return f"The levels of '{column}' differ by no more than chance."
    return ""


def _ratio(
    probe: Probe, effect: Effect, saving: Effect, weight: np.ndarray, of_class: int | None
) -> Estimate:
    gain, of_gain = probe.mean(effect, weight, of_class)
    per_unit, of_unit = probe.mean(saving, weight, of_class)
    if not per_unit > 0:
        return Estimate.withheld(LIKES_PRICE)
    loadings = np.array([of_gain, of_unit])
    return Estimate(gain / per_unit, *fieller(gain, per_unit, loadings @ loadings.T))


def _percentiles(
    probe: Probe, effect: Effect, saving: Effect, weight: np.ndarray, mean: Estimate
) -> dict[str, Estimate]:
    """Across the travellers of a mixed logit, where their mean has a figure."""
    if probe.spread is None or mean.reason or math.isinf(mean.high):
        return {}
    shares = weight / weight.sum()
    return probe.spread.percentiles(effect.terms @ shares, saving.terms @ shares, weight)


def _by_benchmarks(valuer: _Valuer, places: list[_Place]) -> dict[_Key, Estimate]:
    """What logits fitted on the table say. Each segment has its own, since its tastes may differ."""
    study = valuer.study
    estimates: dict[_Key, Estimate] = {}
    pooled = [place for place in places if place.group == ALL]
    fits = [(study.benchmark, pooled)] if pooled else []
    for place in places:
        if place.group != ALL and place.sessions.sum() >= FEWEST_BOOKINGS:
            fits.append((study.benchmark_on(place.sessions), [place]))
    for benchmark, served in fits:
        if benchmark is not None:
            estimates |= valuer.value(benchmark.model, benchmark, served)
    return estimates


def _with_borrowed_intervals(
    valuer: _Valuer, own: dict[_Key, Estimate], places: list[_Place]
) -> dict[_Key, Estimate]:
    benchmarks = _by_benchmarks(valuer, places)

    def bounded(estimate: Estimate, benchmark: Estimate | None) -> Estimate:
        if estimate.reason or benchmark is None:
            return estimate
        if benchmark.reason:
            return Estimate.withheld(UNBOUNDED)
        if benchmark.contradicts(estimate.value):
            return Estimate.withheld(NOT_BORNE_OUT)
        return benchmark.around(estimate.value)

    return {key: bounded(estimate, benchmarks.get(key)) for key, estimate in own.items()}


def _unless_segments_differ(
    valuer: _Valuer, own: dict[_Key, Estimate], places: list[_Place], by: str
) -> dict[_Key, Estimate]:
    """A model that gives all segments the same tastes cannot speak for one whose own choices say otherwise."""
    estimates = dict(own)
    for key, found in _by_benchmarks(
        valuer, [place for place in places if place.group != ALL]
    ).items():
        if key in own and found.contradicts(own[key].value):
            estimates[key] = Estimate.withheld(
                f"The model gives every {by} the same tastes, but this group's own choices say {number(found.value)} "
                f"({number(found.low)} to {number(found.high)}). Train with '{by}' in a formula, or in the context "
                "with interactions=true."
            )
    return estimates
