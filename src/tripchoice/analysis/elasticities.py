"""Price elasticities for any family, by repricing offers and scoring them again.

Trees and ranks move in steps, so their slope at a point says nothing. These are arc elasticities:
(P(up) - P(down)) / (2 * step * P), for prices moved up and down by the share `step`.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import (
    ALL,
    draw_sessions,
    grouping,
    repriced,
)
from tripchoice.analysis.segments import largest_segments, segments_by
from tripchoice.analysis.study import FEWEST_BOOKINGS, NEEDS_CHOICES, Study
from tripchoice.analysis.uncertainty import Uncertainty
from tripchoice.choice.columns import Category, raw
from tripchoice.choice.possible import without_impossible
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel, Table

STEP = 0.05
MOST = 8
DEARER_WINS = "The model does not find that higher prices cost {} bookings."
DISAGREES = (
    "The model's response to the prices of {} is not borne out by a logit fitted on these sessions."
)
ALL_MUST_BOOK = (
    "The model's travellers all book. Train on unbooked searches too, with no_purchase, or state `conversion_rate` "
    "and `market_elasticity`."
)
_RIVAL_LOSES = "The model has {} lose bookings when {} is dearer, which makes no sense."
_COLUMNS = ["group", "prices_of", "bookings_of", "value", "low", "high", "reason"]
_OFFERS_FOR_VALUES = 100_000
_OFFERS_FOR_ERRORS = 25_000
_OFFERS_FOR_SIGNS = 5_000
_FEWEST_SESSIONS_FOR_ERRORS = 200
_LARGEST_GAP = 0.05  # between the own elasticities of a model and its benchmark, as a share
_ROUNDING = 1e-6


def elasticities(
    model: ChoiceModel, table: Table, *, by: str | None = None, step: float = STEP, most: int = MOST
) -> pd.DataFrame:
    """The % change in each column's bookings when all the prices of a row rise by 1%.

    Args:
        model: of any family.
        table: sessions like those that it learnt from.
        by: as for `elasticity_table`.
        step: the share by which prices move each way.
        most: how many of the most booked carriers to cover.

    Returns:
        A matrix with own effects on the diagonal, or one for each segment. A figure that the data cannot support is
        NaN, and `attrs["reasons"]` lists why. `elasticity_table` has the intervals.

    Raises:
        InputError: the model has no price, or there is no column `by`.
    """
    pairs = elasticity_table(model, table, by=by, step=step, most=most)
    rows = [column for column in ("group", "prices_of") if column in pairs]
    matrix = pairs.pivot(index=rows, columns="bookings_of", values="value")
    matrix = matrix.reindex(
        pairs.set_index(rows).index.unique(), columns=pairs.bookings_of.unique()
    )
    matrix = matrix.rename_axis(
        index=[*rows[:-1], f"prices of {pairs.attrs['grouped_by']}"], columns=None
    )
    matrix.attrs = {"reasons": [reason for reason in pairs.reason.unique() if reason]}
    return matrix


def elasticity_table(
    model: ChoiceModel, table: Table, *, by: str | None = None, step: float = STEP, most: int = MOST
) -> pd.DataFrame:
    """Elasticities with their 95% intervals.

    Args:
        model: of any family.
        table: sessions like those that it learnt from. Trees and networks need their choices.
        by: a column to group offers by, in place of the carrier. One that has a single value for each session, such
            as the trip's purpose, splits the travellers instead, and adds the column `group`.
        step: the share by which prices move each way.
        most: how many of the most booked carriers to cover.

    Returns:
        A row for each pair of `prices_of` and `bookings_of`, with `value`, `low` and `high`. Where the data cannot
        support a figure, those three are NaN and `reason` says why.

    Raises:
        InputError: the model has no price, or there is no column `by`.
    """
    return elasticities_of(Study(model, table), by=by, step=step, most=most)


def market_elasticity(model: ChoiceModel, table: Table, *, step: float = STEP) -> Estimate:
    """The % change in all bookings when every fare rises by 1%.

    Args:
        model: of any family, with `conversion_`.
        table: sessions like those that it learnt from.
        step: the share by which prices move each way.

    Returns:
        The `value`, with a 95% interval from `low` to `high` if the model has errors. Where the model cannot say,
        those are NaN and `reason` says why.

    Raises:
        InputError: the model has no price.
    """
    study, conversion = Study(model, table), model.conversion_
    if conversion is None or study.obstacle:
        return Estimate.withheld(study.obstacle or ALL_MUST_BOOK)
    sets = study.sets
    every_offer = Category(np.zeros(sets.n_offers, dtype=np.int32), [ALL])
    every_session = np.ones(len(sets), dtype=bool)
    sample = _Sample(sets, every_offer, every_session, _OFFERS_FOR_VALUES)
    value = float(sample.elasticities(model, 0, step)[0])
    if not value < 0:
        return Estimate.withheld(DEARER_WINS.format("the market"))
    uncertainty = study.uncertainty or study.benchmark
    if uncertainty is None or conversion.stated_elasticity_ is not None:
        return Estimate(value)
    offers = uncertainty.affordable(_OFFERS_FOR_ERRORS)
    error = _Sample(sets, every_offer, every_session, offers).errors(uncertainty, 0, step)[0]
    return Estimate.normal(value, float(error)).with_sign(-1)


def dearer_wins_reason(study: Study, sellers: set[str]) -> str:
    """Whether one of the largest of these carriers would win bookings by raising its own prices alone."""
    name, carriers = grouping(study.sets)
    suspects = sellers - set(study.scarce_levels(name))
    sample = _Sample(study.sets, carriers, np.ones(len(study.sets), dtype=bool), _OFFERS_FOR_SIGNS)
    for code in np.argsort(-study.observed(carriers), kind="stable")[:MOST]:
        label = carriers.levels[code]
        if label in suspects and sample.elasticities(study.model, code, STEP)[code] > _ROUNDING:
            return DEARER_WINS.format(label)
    return ""


def elasticities_of(
    study: Study,
    *,
    by: str | None = None,
    step: float = STEP,
    most: int = MOST,
    first: int | None = None,
) -> pd.DataFrame:
    """As `elasticity_table`, for the prices of all those carriers, or of the `first` few."""
    segments = segments_by(study.sets, by, study.table)
    name, carriers = grouping(study.sets, by if segments is None else None, study.table)
    booked = study.observed(carriers)
    offered = np.flatnonzero(carriers.counts())
    shown = offered[np.argsort(-booked[offered], kind="stable")][:most]
    # Places in the order of price keep that order.
    if name not in study.sets.features and by is None:
        shown.sort()
    prices = np.abs(np.nan_to_num(raw(study.sets.features[study.price])))
    has_prices = np.bincount(carriers.codes, prices, len(booked)) > 0
    parts = {ALL: np.ones(len(study.sets), dtype=bool)} | (
        {} if segments is None else largest_segments(segments)
    )
    rows = []
    for group, sessions in parts.items():
        matrix = _Matrix(study, name, carriers, sessions, step)
        for code in shown if first is None else shown[has_prices[shown]][:first]:
            estimates = matrix.row(code, has_prices[code])
            rows += [
                (group, carriers.levels[code], carriers.levels[to], *estimates[to]) for to in shown
            ]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(
        dict.fromkeys(["value", "low", "high"], float)
    )
    table = table.drop(columns="group") if segments is None else table
    table.attrs["grouped_by"] = name
    return table


class _Matrix:
    """The elasticities of all travellers, or of one segment."""

    def __init__(
        self, study: Study, name: str, carriers: Category, sessions: np.ndarray, step: float
    ) -> None:
        self.study, self.levels, self.step = study, carriers.levels, step
        self.scarce = study.scarce_levels(name)
        self.is_too_small = not sessions.all() and sessions.sum() < FEWEST_BOOKINGS
        self.uncertainty = study.uncertainty
        if self.uncertainty is None and not self.is_too_small:
            self.uncertainty = study.benchmark if sessions.all() else study.benchmark_on(sessions)
        self.sample = _Sample(study.sets, carriers, sessions, _OFFERS_FOR_VALUES)
        if self.uncertainty is not None:
            offers = self.uncertainty.affordable(_OFFERS_FOR_ERRORS)
            self.smaller = _Sample(study.sets, carriers, sessions, offers)

    def row(self, code: int, has_prices: bool) -> list[Estimate]:
        """How every carrier's bookings respond to the prices of one."""
        label = self.levels[code]
        reasons = [
            self.study.obstacle,
            "This group has too few sessions to tell." if self.is_too_small else "",
            self.scarce.get(label, ""),
            "" if has_prices else f"{label} has no price.",
            NEEDS_CHOICES if self.uncertainty is None else "",
        ]
        if any(reasons):
            return [Estimate.withheld(next(filter(None, reasons)))] * len(self.levels)
        estimates, reason = self._estimates(code)
        if reason:
            return [Estimate.withheld(reason)] * len(self.levels)
        return [self._checked(estimate, code, to) for to, estimate in enumerate(estimates)]

    def _estimates(self, code: int) -> tuple[list[Estimate], str]:
        assert self.uncertainty is not None
        label = self.levels[code]
        values = self.sample.elasticities(self.study.model, code, self.step)
        if np.isnan(values[code]):
            return [], f"{label} is not offered in these sessions."
        if values[code] > -_ROUNDING:
            return [], DEARER_WINS.format(label)
        errors = self.smaller.errors(self.uncertainty, code, self.step)
        if self.uncertainty is self.study.uncertainty:
            return list(map(Estimate.normal, values, errors)), ""
        benchmarks = self.sample.elasticities(self.uncertainty.model, code, self.step)
        if not abs(values[code] - benchmarks[code]) <= _LARGEST_GAP * abs(benchmarks[code]):
            return [], DISAGREES.format(label)
        return list(map(Estimate.around, map(Estimate.normal, benchmarks, errors), values)), ""

    def _checked(self, estimate: Estimate, code: int, to: int) -> Estimate:
        label = self.levels[to]
        if label in self.scarce:
            return Estimate.withheld(self.scarce[label])
        if np.isnan(estimate.value):
            return Estimate.withheld(f"{label} is not offered in these sessions.")
        if to != code and estimate.value < -_ROUNDING:
            return Estimate.withheld(_RIVAL_LOSES.format(label, self.levels[code]))
        if to == code:
            return estimate.with_sign(-1)
        return estimate._replace(value=max(estimate.value, 0.0)).with_sign(1)


class _Sample:
    """Some of the sessions, with about so many offers, and the carrier of each."""

    def __init__(
        self, sets: ChoiceSets, carriers: Category, sessions: np.ndarray, offers: int
    ) -> None:
        most = max(_FEWEST_SESSIONS_FOR_ERRORS, int(offers / sets.groups.sizes[sessions].mean()))
        drawn = draw_sessions(sets, most, among=sessions)
        self.sets, self.count = sets.take(drawn), len(carriers.levels)
        self.codes = carriers.codes[sets.groups.spread(drawn)]
        self.travellers = self.sets.groups.spread(self.sets.weight)
        self._booked: dict[int, np.ndarray] = {}
        self._loadings: np.ndarray | None = None

    def booked(self, model: ChoiceModel) -> np.ndarray:
        """Each carrier's expected bookings, or NaN for one that is not offered."""
        if id(model) not in self._booked:
            shares = model.probabilities(self.sets)
            totals = np.bincount(self.codes, self.travellers * shares, self.count)
            self._booked[id(model)] = np.where(totals > 0, totals, np.nan)
        return self._booked[id(model)]

    def elasticities(self, model: ChoiceModel, code: int, step: float) -> np.ndarray:
        response = _response(model, self.sets, self.codes == code, step)
        return np.bincount(self.codes, self.travellers * response, self.count) / self.booked(model)

    def errors(self, uncertainty: Uncertainty, code: int, step: float) -> np.ndarray:
        if self._loadings is None:
            self._loadings = uncertainty.of_totals(
                self.sets, self.travellers[None], self.codes, self.count
            )[0]
        rows, sides = _up_and_down(self.sets, self.codes == code, step)
        amounts, codes = self.travellers[None, rows], self.codes[rows]
        up, down = (uncertainty.of_totals(side, amounts, codes, self.count)[0] for side in sides)
        values = self.elasticities(uncertainty.model, code, step)
        loadings = (up - down) / (2 * step) - values * self._loadings
        return np.linalg.norm(loadings, axis=0) / self.booked(uncertainty.model)


def offer_elasticities(model: ChoiceModel, table: Table, *, step: float = STEP) -> pd.DataFrame:
    """How the chance of each single offer responds as its price alone rises. These are the model's own, unchecked.

    Args:
        model: of any family.
        table: the offers.
        step: the share by which a price moves each way.

    Returns:
        For each offer, in the table's order, its `own` elasticity and its rivals' `cross` one, which are NaN for an
        impossible offer. In a plain logit they are b * price * (1 - P) and -b * price * P.

    Raises:
        InputError: the model has no price.
    """
    every = model.sets_to_score(table)
    sets = model.with_own_values(without_impossible(every, model.offer_rules))
    place = np.arange(sets.n_offers) - sets.groups.spread(sets.groups.starts)
    change = np.zeros(sets.n_offers)
    of_session = np.zeros(sets.n_offers)
    for number in range(sets.groups.sizes.max(initial=0)):
        is_repriced = place == number
        response = _response(model, sets, is_repriced, step)
        change += response * is_repriced
        of_session += sets.groups.spread(sets.groups.sum(response)) * is_repriced
    probability = model.probabilities(sets)
    of_rivals = sets.groups.spread(sets.groups.sum(probability)) - probability
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = {"own": change / probability, "cross": (of_session - change) / of_rivals}
    result = pd.DataFrame(columns, sets.rows).reindex(np.sort(every.rows))
    return (
        result.set_axis(table.index)
        if isinstance(table, pd.DataFrame)
        else result.reset_index(drop=True)
    )


def _up_and_down(
    sets: ChoiceSets, offers: np.ndarray, step: float
) -> tuple[np.ndarray, Iterator[ChoiceSets]]:
    """The rows of the sessions that have one of some offers, and those sessions with them dearer and cheaper."""
    if not 0 < step < 1:
        raise InputError(f"step is {step}, but it is a share of the price, such as 0.05.")
    touched = sets.groups.max(offers)
    part, rows = sets.take(touched), sets.groups.spread(touched)
    return rows, (repriced(part, 1 + change * offers[rows]) for change in (step, -step))


def _response(model: ChoiceModel, sets: ChoiceSets, offers: np.ndarray, step: float) -> np.ndarray:
    """d P / d log(price) for every offer, as the prices in a mask move."""
    rows, sides = _up_and_down(sets, offers, step)
    response = np.zeros(sets.n_offers)
    if rows.any():
        up, down = (model.probabilities(side) for side in sides)
        response[rows] = (up - down) / (2 * step)
    return response
