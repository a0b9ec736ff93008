"""Ranking offers as they are logged. `tripchoice rank` and the server both come here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.choice.possible import impossible_offers, ranks_of
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.choice.within import Groups
from tripchoice.errors import CurrencyError
from tripchoice.flights.layouts import LAYOUTS
from tripchoice.flights.logs.amadeus import HALF_A_TRIP
from tripchoice.flights.logs.gate import first_reasons, offer_faults
from tripchoice.flights.logs.journeys import Columns, Trips, dictionary_codes
from tripchoice.flights.logs.layouts import COLUMNS
from tripchoice.flights.logs.offers import features_of, searched_now
from tripchoice.flights.logs.searches import search_numbers
from tripchoice.flights.logs.typed import typed_columns
from tripchoice.models.base import ChoiceModel
from tripchoice.models.scoring import conversion_column
from tripchoice.tables.habits import FileHabits
from tripchoice.tables.values import flat

_OUR_SESSIONS = LAYOUTS["flights"]
_LOGGED_ONLY = ("outbound_flights", "outbound_departure", "outbound_arrival")
_EURO = "EUR"  # what matching converts to unless it is told otherwise
_FEW_OFFERS = 500  # so few are quicker to read from lists than through pandas


@dataclass(frozen=True)
class Screened:
    """Some offers, of which those without a fault are ready to be scored."""

    searches: np.ndarray
    """Each offer's search, numbered from 0."""
    faults: pa.Array
    """Why each offer is rejected, or null."""
    sets: ChoiceSets | None
    """The offers that are not, or None if all are."""


def reads_our_sessions(layout: Layout) -> bool:
    """Whether a model was trained on the columns that matching writes."""
    return layout.duration == _OUR_SESSIONS.duration or set(layout.required_columns) <= set(
        _OUR_SESSIONS.columns
    )


def is_search_log(model: ChoiceModel, columns: Collection[str]) -> bool:
    """Whether rows with these columns are logged offers, from which the model's own columns must be derived."""
    names = set(columns)
    if names.isdisjoint(_LOGGED_ONLY):
        return False
    layout = model.scoring_layout
    return reads_our_sessions(layout) and not names >= set(layout.required_columns) - {
        layout.session
    }


def extra_columns(layout: Layout) -> list[str]:
    """The columns that a model needs and that cannot be derived from an offer, such as those that matching kept."""
    needed = dict.fromkeys(
        [*layout.offer_columns, *layout.context, *layout.market, *layout.history]
    )
    return [name for name in needed if name not in _OUR_SESSIONS.columns]


def converting_layout(
    model: ChoiceModel, rates: Mapping[str, float] | None, currency: str | None = None
) -> Layout:
    """The layout by which a model reads offers, with prices converted into its currency.

    Args:
        model: A fitted model.
        rates: What one unit of each other currency is worth in `currency`.
        currency: By default the model's. A model that does not record one is taken to be in this one, or in EUR
            where only `rates` are given.

    Raises:
        CurrencyError: `currency` is not the model's, and no rate leads from the one to the other.
        InputError: A rate is not above 0.
    """
    layout = model.scoring_layout
    rates = dict(rates or {})
    own = model.currency or currency or (_EURO if rates else None)
    if currency and own and currency != own:
        if own not in rates:
            raise CurrencyError(
                f"The model's prices are in {own}, but the rates convert to {currency}. Leave out --currency, and "
                f"give each rate in {own}."
            )
        rates = {code: worth / rates[own] for code, worth in (rates | {currency: 1.0}).items()}
    column = layout.currency or ("currency" if own or reads_our_sessions(layout) else None)
    return layout.model_copy(update={"currency": column, "priced_in": own}).with_rates(rates)


def rank_offers(
    model: ChoiceModel,
    table: pa.Table,
    *,
    rates: Mapping[str, float] | None = None,
    currency: str | None = None,
) -> pa.Table:
    """Rank the offers of some whole searches of a log.

    Args:
        model: One that was trained on matched sessions.
        table: Rows in our search layout, as text or typed, in any order. A column `unread` rejects rows beforehand.
        rates: What one unit of each other currency is worth in `currency`.
        currency: As for `converting_layout`.

    Returns:
        `probability`, `rank` and `rejected` for each row. A rejected offer has its reason, probability 0, and a rank
        after all the others of its search, which is never 1. If travellers can book nothing, `conversion` follows.

    Raises:
        CurrencyError: A price is in another currency than the model's, and there is no rate.
        InputError: The model needs a column that the table lacks, or the table is unlike its training data.
    """
    layout = converting_layout(model, rates, currency)
    kinds = COLUMNS["searches"]
    cells = {name: flat(table[name]) for name in table.column_names if name in kinds}
    offers, unread = typed_columns(cells, kinds, FileHabits(None))
    if "unread" in table.column_names:
        unread = pc.coalesce(flat(table["unread"]), unread)
    extras = {
        name: table[name].to_numpy() for name in extra_columns(layout) if name in table.column_names
    }
    files = {"file": table["file"]} if "file" in table.column_names else {}
    return rank_screened(
        model, screen(layout, offers, unread, search_numbers(offers | files), extras)
    )


def screen(
    layout: Layout,
    offers: Columns,
    unread: pa.Array,
    searches: np.ndarray,
    extras: Mapping[str, np.ndarray],
) -> Screened:
    """Pass logged offers through the gate, and derive the sessions' columns of those that get through.

    Args:
        layout: From `converting_layout`.
        offers: Typed columns of our search layout.
        unread: Why an offer is rejected already, or null.
        searches: Each offer's search, numbered from 0.
        extras: The values of `extra_columns`.
    """
    trips = Trips(offers)
    faults = pc.coalesce(unread, offer_faults(offers, trips))
    sound = np.asarray(faults.is_null())
    faults = pc.coalesce(faults, _unlike_their_search(layout, offers, searches, sound))
    if not faults.null_count:
        return Screened(searches, faults, None)
    kept: Any = slice(None)
    if faults.null_count < len(faults):
        kept = np.flatnonzero(faults.is_null())
        offers = {name: column.take(kept) for name, column in offers.items()}
        trips = Trips(offers)
    features = features_of(
        offers | {"searched_at": searched_now(offers["searched_at"])}, trips, searches[kept]
    )
    wanted = set(layout.columns)
    table = {name: _for_layout(column) for name, column in features.items() if name in wanted}
    table |= {name: values[kept] for name, values in extras.items()}
    sets = layout.sets(table | {layout.session: searches[kept]})
    # A log's searches are already parted by city, and one Amadeus response may offer airports in nearby cities.
    sets.market_values.clear()
    return Screened(searches, faults, sets)


def _unlike_their_search(
    layout: Layout, offers: Columns, searches: np.ndarray, sound: np.ndarray
) -> pa.Array:
    """Faults that matching can do without, or that show only beside the other offers of a search."""
    checks = []
    if offers["search_id"].null_count < len(searches):
        checks.append((offers["search_id"].is_null(), "search_id is missing"))
    # Or the offer would be a search of its own, and come first in it.
    for name in ("searched_at", "office"):
        if 0 < offers[name].null_count < len(searches):
            ids, _ = dictionary_codes(offers["search_id"])
            checks.append((_lacks_what_others_have(offers[name], ids, sound), f"{name} is missing"))
    if "price" in layout.offer_columns:
        checks.append((offers["price"].is_null(), "price is missing"))
    checks.append(
        (_lacks_what_others_have(offers["inbound_departure"], searches, sound), HALF_A_TRIP)
    )
    return first_reasons(checks, len(searches))


def _lacks_what_others_have(column: pa.Array, groups: np.ndarray, sound: np.ndarray) -> np.ndarray:
    filled = np.asarray(column.is_valid())
    return ~filled & (np.bincount(groups, filled & sound) > 0)[groups]


def _for_layout(column: pa.Array) -> np.ndarray | list[str] | pd.Series:
    if pa.types.is_timestamp(column.type):
        return column.to_numpy(zero_copy_only=False)
    if not pa.types.is_string(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return (
        column.to_pylist() if len(column) < _FEW_OFFERS else column.dictionary_encode().to_pandas()
    )


def rank_screened(model: ChoiceModel, offers: Screened) -> pa.Table:
    """`probability`, `rank` and `rejected` for each offer, as `rank_offers` gives them."""
    log_probabilities = np.full(len(offers.searches), -np.inf)
    faults = offers.faults
    if offers.sets is not None:
        sets = model.checked_sets(offers.sets)
        kept = faults.is_null()
        log_probabilities[np.asarray(kept)] = sets.in_table_order(model.log_probabilities(sets))
        reasons = impossible_offers(sets.features, model.offer_rules)
        if reasons is not None:
            faults = pc.replace_with_mask(
                faults, kept, pa.array(sets.in_table_order(reasons), pa.string())
            )
    order = np.argsort(offers.searches, kind="stable")
    ranks = np.empty(len(order), np.int64)
    ranks[order] = ranks_of(Groups.from_runs(offers.searches[order]), log_probabilities[order])
    probabilities = np.exp(log_probabilities)
    conversion = conversion_column(model, offers.searches, probabilities)
    return pa.table({"probability": probabilities, "rank": ranks, "rejected": faults, **conversion})
