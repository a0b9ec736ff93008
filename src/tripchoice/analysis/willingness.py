"""Willingness to pay: the rise in an offer's price that would cancel a change to it."""

import logging
import math

import numpy as np
import pandas as pd

from tripchoice.analysis.attributes import attributes, per_unit
from tripchoice.analysis.offers import ALL, bookings, draw_sessions, explained_columns, price_column, priced_sets
from tripchoice.analysis.probe import FlexibleTastes, LogitTastes, Probe, deviation_covariance
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel, Table

log = logging.getLogger(__name__)

_Z = 1.959964
_SESSIONS_PER_MARKET = 60
_COLUMNS = ["feature", "attribute", "class", "market", "value", "low", "high", "currency"]


def willingness_to_pay(
    model: ChoiceModel,
    table: Table,
    *,
    markets: int = 10,
    levels: int = 8,
    sessions: int = 2_000,
    currency: str | None = None,
) -> pd.DataFrame:
    """A row per `attribute`, `class` and `market`, with its `value` and a 95% interval from `low` to `high`.

    value = the mean utility of the change / the mean utility of one unit of currency less, over the offers that
    travellers choose. In a plain logit that is the ratio of two coefficients. It is missing where a higher price
    does not put travellers off. The largest `markets` and the commonest `levels` of each category are covered,
    on a sample of about `sessions` sessions.
    """
    every, currency = priced_sets(model, table, currency)
    price = price_column(every)
    sets, weight, largest = _sample(every, sessions, markets)
    log.info("Willingness to pay, on %s sessions", f"{len(sets):,}")
    probe = Probe(model, sets)
    tastes = LogitTastes(probe.logit, sets) if probe.logit else FlexibleTastes(probe)
    saving = probe.effect(per_unit(sets, price, "saving", -1))
    places: dict[str, tuple[np.ndarray, np.ndarray | float]] = {ALL: (np.ones(len(sets), dtype=bool), 0.0)}
    places |= {name: (sets.markets.labels() == name, deviation_covariance(probe, name)) for name in largest}
    rows = []
    for attribute in attributes(sets, [name for name in explained_columns(model) if name != price], levels):
        effect = probe.effect(attribute)
        for market, (inside, of_market) in places.items():
            used = weight * (inside & effect.applies & saving.applies)
            offered = attribute.offered is None or attribute.offered[sets.groups.spread(inside)].any()
            if not (offered and used.any()):
                continue
            terms = np.array([effect.terms @ used, saving.terms @ used]) / used.sum()
            for number, name in [(None, ALL), *enumerate(tastes.classes)]:
                means = [tastes.mean(part, used, number) for part in (effect, saving)]
                (gain, per_saving), centre, gradients = (np.array(part) for part in zip(*means, strict=True))
                covariance = gradients @ tastes.covariance @ gradients.T + terms.dot(of_market) @ terms.T
                low, high = fieller(centre[0], centre[1], covariance)
                value = gain / per_saving if per_saving > 0 else math.nan
                rows.append(
                    (
                        attribute.feature,
                        attribute.name,
                        name,
                        market,
                        value,
                        min(low, value),
                        max(high, value),
                        currency,
                    )
                )
    return pd.DataFrame(rows, columns=_COLUMNS)


def fieller(numerator: float, denominator: float, covariance: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a ratio (Fieller, 1954): unbounded unless the denominator is clearly above 0."""
    if np.isnan(covariance).any():
        return math.nan, math.nan
    estimates = np.array([numerator, denominator])
    (c, b), (_, a) = np.outer(estimates, estimates) - _Z**2 * covariance
    if a <= 0 or denominator <= 0:
        return -math.inf, math.inf
    reach = math.sqrt(max(b * b - a * c, 0))
    return (b - reach) / a, (b + reach) / a


def _sample(sets: ChoiceSets, sessions: int, markets: int) -> tuple[ChoiceSets, np.ndarray, list[str]]:
    """Sessions with a choice to make, their weights, and the markets to report, which get sessions of their own."""
    if not (usable := (sets.groups.sizes > 1) & (sets.weight > 0)).any():
        raise InputError("Willingness to pay needs sessions with at least two offers.")
    sets = sets.take(usable)
    drawn = draw_sessions(sets, sessions)
    kept, chance = drawn.copy(), np.full(len(sets), drawn.mean())
    largest = [] if sets.market is None else sets.market_sizes().index[:markets].tolist()
    for number in range(len(largest)):
        inside = sets.markets.recode(largest) == number
        kept[inside] = draw_sessions(sets.take(inside), max(_SESSIONS_PER_MARKET, drawn[inside].sum()))
        chance[inside] = kept[inside].mean()
    sample = sets.take(kept)
    return sample.canonical(), (bookings(sets) / chance)[kept][np.argsort(sample.ids, kind="stable")], largest
