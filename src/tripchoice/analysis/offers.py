"""What the analyses share: the price and carrier of offers, samples of sessions, and offers with a column changed."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category, Column, as_category, raw
from tripchoice.choice.currency import currencies_in
from tripchoice.choice.possible import without_impossible
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, suggest
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.parallel import ROWS_PER_CHUNK

ALL = "(all)"
_PRICE_PLACES = ["1st cheapest", "2nd cheapest", "3rd cheapest", "4th cheapest", "dearer"]


def explained_columns(model: ChoiceModel) -> list[str]:
    """The features that reach the utility. An instrument does so only through the residual of the price."""
    layout = model.layout_
    ignored = {str(layout.instrument), *layout.label_columns}
    if model.formula:
        ignored = set(layout.offer_columns) - model.used_columns
    columns = [name for name in layout.offer_columns if name not in ignored]
    return [*columns, RESIDUAL] if model.first_stage_ else columns


def price_column(sets: ChoiceSets) -> str:
    column = role_column(sets, "price")
    if column is None:
        raise InputError(
            "This needs to know which feature is the price. Train with --price, or `price` in the layout."
        )
    return column


def markets_of(sets: ChoiceSets) -> Category:
    """Each session's market. Where the layout names none, all are in one."""
    return Category(np.zeros(len(sets), np.int32), [ALL]) if sets.market is None else sets.market


def price_caveat(model: ChoiceModel) -> str:
    """What the model's effects of price rest on."""
    stage = model.first_stage_
    if stage is not None:
        caveat = (
            f"Price effects are corrected by a control function (first-stage F = {stage.f_statistic:,.0f}). They are "
            f"causal if '{stage.instrument}' moves fares and has no other bearing on the choice."
        )
    else:
        lack = "the model has no instrument for price"
        if model.layout_.instrument and model.conversion_ is not None:
            lack = "the instrument does not differ between the offers of a search"
        caveat = (
            f"Price effects are associations: {lack}. Where fares rise with demand, "
            "travellers seem less sensitive to price than they are."
        )
    return caveat if model.conversion_ is None else f"{caveat} {model.conversion_.basis}"


def grouping(
    sets: ChoiceSets, by: str | None = None, table: Table | None = None
) -> tuple[str, Category]:
    """A name and a group for each offer: by any column, or else the carrier, a category, or the place by price."""
    categories = [name for name, column in sets.features.items() if isinstance(column, Category)]
    name = by or sets.layout.carrier or next(iter(categories), None)
    if name:
        return name, as_category(column_of(sets, name, table))
    price = role_column(sets, "price")
    if price is None:
        return "offers", Category(np.zeros(sets.n_offers, dtype=np.int32), [ALL])
    cheaper = sets.groups.lower_and_tied(raw(sets.features[price]))[0]
    return "offer", Category(cheaper.clip(max=len(_PRICE_PLACES) - 1), _PRICE_PLACES)


def column_of(sets: ChoiceSets, name: str, table: Table | None = None) -> Column:
    """For each offer: a feature, a context column, its market, or any other column of the table it came from."""
    others = {} if table is None or isinstance(table, ChoiceSets) else table
    if name in sets.features:
        return sets.features[name]
    if name in sets.context:
        return sets.context[name][sets.groups.index]
    if name == "market" and sets.market is not None:
        return sets.market[sets.groups.index]
    if name in others:
        return as_category(others[name])[sets.rows]
    raise InputError(
        f"There is no column '{name}'. {suggest(name, [*sets.features, *sets.context, *others.keys()])}"
    )


def with_features(sets: ChoiceSets, changed: Mapping[str, Column]) -> ChoiceSets:
    """The same offers with other values. Nothing derived is carried over, so all of it is computed anew."""
    return replace(sets, features=sets.features | dict(changed))


def like(column: Column, values: np.ndarray) -> Column:
    """Other numbers, or other codes into the same levels."""
    return column.with_codes(values) if isinstance(column, Category) else values


def repriced(sets: ChoiceSets, multiples: np.ndarray | float) -> ChoiceSets:
    """The offers with multiples of their fares."""
    column = price_column(sets)
    return with_features(sets, {column: raw(sets.features[column]) * multiples})


def some_offers(sets: ChoiceSets, rows: np.ndarray, groups: Groups) -> ChoiceSets:
    """Sessions made of these rows. Each group of them is from one session, which may come many times."""
    return sets._select(sets.groups.index[rows[groups.starts]], rows, groups)


def chunks(sets: ChoiceSets, offers: int = ROWS_PER_CHUNK) -> Iterator[tuple[ChoiceSets, slice]]:
    """Ranges of sessions with about so many offers, and their rows. By default, few enough for a design's matrix."""
    for start, stop in sets.groups.spans(offers):
        yield sets.span(start, stop), slice(sets.offsets[start], sets.offsets[stop])


def sums_by(cells: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """Sums along the last axis, for each number in `cells`, and for at least `count` numbers."""
    sums = [np.bincount(cells, values[place], count) for place in np.ndindex(values.shape[:-1])]
    return np.reshape(sums, (*values.shape[:-1], cells.max(initial=count - 1) + 1))


def retimed(sets: ChoiceSets, minutes: np.ndarray) -> dict[str, Column]:
    """The columns that change when outbound flights move: they leave and land later, and the stay is shorter."""
    layout, day = sets.layout, sets.layout.day_length
    clocks = [name for name in (layout.departure, layout.arrival) if name]
    changed: dict[str, Column] = {
        name: (raw(sets.features[name]) + minutes * day / 1_440) % day for name in clocks
    }
    return changed | (
        {layout.stay: raw(sets.features[layout.stay]) - minutes} if layout.stay else {}
    )


def bookings(sets: ChoiceSets) -> np.ndarray:
    """How many bookings each session stands for: its weight times its choices. If none has a choice, each has one."""
    return sets.choice_weight if sets.chosen is not None and sets.chosen.any() else sets.weight


def draw_sessions(sets: ChoiceSets, most: int, among: np.ndarray | None = None) -> np.ndarray:
    """A mask of at most `most` sessions, drawn by their ids, so that the order of rows changes nothing."""
    candidates = np.arange(len(sets)) if among is None else np.flatnonzero(among)
    if len(candidates) > most:
        candidates = candidates[
            np.argsort(pd.util.hash_array(sets.ids[candidates]), kind="stable")[:most]
        ]
    drawn = np.zeros(len(sets), dtype=bool)
    drawn[candidates] = True
    return drawn


def priced_sets(
    model: ChoiceModel, table: Table, currency: str | None = None
) -> tuple[ChoiceSets, str]:
    """The possible offers in one currency, since amounts in several cannot be added, and that currency.

    It is the one named, or else the model's, or else the commonest.
    """
    model.require_fitted()
    sets = table if isinstance(table, ChoiceSets) else model.layout_.sets(table)
    if not len(sets):
        raise InputError("The table has no sessions.")
    present = currencies_in(sets.currency)
    if currency and present and currency.upper() not in present:
        raise InputError(f"No session is priced in '{currency}'. {suggest(currency, present)}")
    usual = model.currency if model.currency in present or not present else present[0]
    currency = (currency or usual or "").upper()
    if sets.currency is not None and len(present) > 1:
        kept = sets.currency.recode([currency, ""]) >= 0
        message = f"{(~kept).sum():,} of {len(sets):,} sessions are priced in another currency than {currency}"
        warnings.warn(f"{message} and are left out.", DataWarning, stacklevel=3)
        sets = sets.take(kept)
    return without_impossible(sets, model.offer_rules), currency
