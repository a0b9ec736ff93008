"""The offers of matched searches as whole sessions."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.logs.offers import describe, dictionary_codes
from tripchoice.flights.logs.searches import OFFER_DETAILS, group_numbers
from tripchoice.tables.values import flat


def session_table(
    shown: pa.Table, rates: Mapping[str, float], currency: str, kept: Sequence[str]
) -> pa.Table:
    """Whole sessions from their offers, which stand together in any order. An offer logged twice appears once."""
    session, _ = dictionary_codes(shown["session_id"])
    offer_id, ids = dictionary_codes(shown["offer_id"])
    by_length = pa.table({"length": pc.binary_length(ids), "id": ids})
    natural_order = pc.sort_indices(by_length, [("length", "ascending"), ("id", "ascending")])
    key = session * len(ids) + np.argsort(natural_order.to_numpy())[offer_id]
    if not (np.diff(key) > 0).all():
        order = _distinct_offers(shown, key)
        shown = shown.take(order)
        session = session[order]
    offers = {name: flat(shown[name]) for name in shown.column_names}
    table = pa.table(
        describe(offers, session, rates, currency) | {name: offers[name] for name in kept}
    )
    return table.add_column(3, "chosen", offers["chosen"])


def _distinct_offers(shown: pa.Table, key: np.ndarray) -> np.ndarray:
    """The rows in the order of `key`, with one for each offer. The order in which they came makes no difference."""
    _, order = np.unique(key, return_index=True)
    if len(order) == len(key):
        return order
    keyed = shown.append_column(" key", pa.array(key))
    sort_keys = [(name, "ascending") for name in (" key", *OFFER_DETAILS)]
    sort_keys.append(("chosen", "descending"))
    sort_keys += [(name, "ascending") for name in shown.column_names]
    order = pc.sort_indices(keyed, sort_keys).to_numpy()
    offer = group_numbers([keyed[name] for name in (" key", *OFFER_DETAILS)], len(key))
    return order[np.diff(offer[order], prepend=-1) != 0]
