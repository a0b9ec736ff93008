"""Checks that the data can support an answer. Each gives a sentence where it cannot, and else nothing."""

import numpy as np
import pandas as pd

from tripchoice.analysis.offers import (
    draw_sessions,
    explained_columns,
    grouping,
    markets_of,
    price_column,
)
from tripchoice.choice.columns import Category, raw
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel

_SESSIONS_TO_CHECK = 2_000
_FEWEST_CASES = 20
_FEWEST_VALUES = 10
_NEARLY_ALL = 0.98
_SHORTEST_TRIP = 10  # minutes, for the median trip of a table
_SHORTEST_FLIGHT = 45
_LONGEST_TRIP = 5 * 1_440
_TAIL = 0.01
_MARGIN = np.log(1.25)
_FEWEST_OFFERS_FOR_OWN_RANGE = 200
_MOST_OUTSIDE = 0.5


def frozen_column_reason(model: ChoiceModel, sets: ChoiceSets) -> str:
    """Whether a feature was computed from the price outside the model, so that it would not follow a new price."""
    price = price_column(sets)
    sample = sets.take(draw_sessions(sets, _SESSIONS_TO_CHECK))
    others = {price, RESIDUAL, role_column(sets, "duration")}
    for name in explained_columns(model):
        values = sample.features[name]
        if (
            name in others
            or isinstance(values, Category)
            or not _tracks(sample, values, raw(sample.features[price]))
        ):
            continue
        return (
            f"The column '{name}' is computed from '{price}', and would stay frozen while '{price}' changes. Leave it "
            f"out and train with a formula that derives it, such as '{price}:purpose' or 'sqrt({price})'."
        )
    return ""


def _tracks(sets: ChoiceSets, values: np.ndarray, price: np.ndarray) -> bool:
    """Zeros are left out, since a product with an indicator has them."""
    used = ~np.isnan(values + price) & (values != 0)
    pairs = pd.DataFrame({"session": sets.groups.index, "price": price, "value": values})[used]
    if min(pairs.value.nunique(), pairs.price.nunique()) <= _FEWEST_VALUES:
        return False
    # One function of the price for all sessions.
    if abs(pairs.price.rank().corr(pairs.value.rank())) > 0.9999:
        return True
    # A function that differs by session, as a product with the context or a ratio to the cheapest does.
    pairs = pairs.sort_values(["session", "price", "value"])
    pairs["ratio"] = pairs.value / pairs.price
    steps = pairs.groupby("session").diff().assign(session=pairs.session).dropna()
    steps["agrees"] = np.sign(steps.value) * np.sign(steps.price)
    steps["is_proportional"] = steps.ratio.abs() < 1e-3 * pairs.ratio.abs()[steps.index]
    steps = steps[(steps.price != 0) | (steps.value != 0)]
    by_session = steps.groupby("session")
    is_monotone = (by_session.agrees.mean().abs() == 1)[by_session.size() >= 3]
    return _nearly_always(is_monotone) or _nearly_always(steps.is_proportional)


def _nearly_always(holds: pd.Series) -> bool:
    return len(holds) >= _FEWEST_CASES and holds.mean() >= _NEARLY_ALL


def duration_unit_reason(sets: ChoiceSets) -> str:
    """Whether trips are implausibly short or long in the layout's unit."""
    layout = sets.layout
    if layout.duration is None:
        return ""
    durations = raw(sets.features[layout.duration])
    durations = durations[durations > 0]
    if not len(durations):
        return ""
    usual = float(np.median(durations))
    shortest = _SHORTEST_FLIGHT if layout.carrier and layout.stops else _SHORTEST_TRIP
    if shortest <= usual * 60 / layout.hour_length <= _LONGEST_TRIP:
        return ""
    return (
        f"The usual trip would take {usual:,.4g} {layout.duration_unit}, so '{layout.duration}' must be in another "
        "unit. Train with --duration-unit hours, minutes or seconds, or `duration_unit` in the layout."
    )


def extrapolation_reason(before: ChoiceSets, after: ChoiceSets, booked: np.ndarray) -> str:
    """Whether most of the prices or durations that a scenario makes are unlike those that travellers book today.

    Args:
        before: today's offers.
        after: those of the scenario, whose `rows` lead to the offers that they were made from.
        booked: today's expected bookings of each offer.
    """
    source = pd.Index(before.rows).get_indexer(after.rows)
    carriers = grouping(before)[1].codes
    for column in filter(None, [price_column(before), before.layout.duration]):
        old, new = raw(before.features[column]), raw(after.features[column])
        changed = np.flatnonzero((new != old[source]) & ~np.isnan(new))
        if not len(changed):
            continue
        outside = (new[changed] <= 0) & ~np.any(old <= 0)
        for seen, made in _measures(before, after, source, carriers, column):
            outside |= _beyond(seen, booked, carriers, made[changed], carriers[source[changed]])
        if outside.mean() > _MOST_OUTSIDE:
            return (
                f"The scenario lies outside the data: {outside.mean():.0%} of the values that it gives to '{column}' "
                "are beyond those that travellers are seen to book, so any figure would be a guess. Make a smaller "
                "change, or ask for the guess with --extrapolate."
            )
    return ""


def _measures(
    before: ChoiceSets, after: ChoiceSets, source: np.ndarray, carriers: np.ndarray, column: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The logs of the values against today's in their market, and against the session's offers of other carriers."""
    sides = [raw(sets.features[column]) for sets in (before, after)]
    old, new = (np.log(np.where(values > 0, values, np.nan)) for values in sides)
    market = before.groups.spread(markets_of(before).codes)
    usual = pd.Series(old).groupby(market).transform("median").to_numpy()
    against_rivals = (
        old - _rivals_mean(before, old, carriers),
        new - _rivals_mean(after, new, carriers[source]),
    )
    return [(old - usual, new - usual[source]), against_rivals]


def _rivals_mean(sets: ChoiceSets, values: np.ndarray, carriers: np.ndarray) -> np.ndarray:
    sums = np.array([np.nan_to_num(values), ~np.isnan(values)])
    order, own = sets.groups.split_by(carriers)
    rivals = sets.groups.spread(sets.groups.sum(sums))
    rivals[:, order] -= own.spread(own.sum(sums[:, order]))
    return rivals[0] / np.where(rivals[1] > 0, rivals[1], np.nan)


def _beyond(
    seen: np.ndarray,
    booked: np.ndarray,
    carriers: np.ndarray,
    made: np.ndarray,
    made_by: np.ndarray,
) -> np.ndarray:
    """Which of the values made lie well outside their carrier's range, or all carriers' if it has few offers."""
    known = ~np.isnan(seen) & (booked > 0)
    outside = np.zeros(len(made), dtype=bool)
    if not known.any():
        return outside

    def limits(rows: np.ndarray) -> np.ndarray:
        ends = np.quantile(
            seen[rows], [_TAIL, 1 - _TAIL], weights=booked[rows], method="inverted_cdf"
        )
        return ends + np.array([-_MARGIN, _MARGIN])

    of_all = limits(known)
    for carrier in np.unique(made_by):
        own = known & (carriers == carrier)
        low, high = limits(own) if own.sum() >= _FEWEST_OFFERS_FOR_OWN_RANGE else of_all
        outside |= (made_by == carrier) & ((made < low) | (made > high))
    return outside
