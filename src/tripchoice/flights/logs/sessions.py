"""The offers of matched searches as whole sessions."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.logs.layouts import COLUMNS
from tripchoice.flights.logs.offers import describe, dictionary_codes
from tripchoice.tables.values import flat


def session_table(shown: pa.Table, rates: Mapping[str, float], currency: str) -> pa.Table:
    """Whole sessions from their offers, which stand together in any order. An offer logged twice appears once."""
    session, _ = dictionary_codes(shown["session_id"])
    offer, ids = dictionary_codes(shown["offer_id"])
    natural = pc.sort_indices(
        pa.table([pc.binary_length(ids), ids], ["length", "id"]), [("length", "ascending"), ("id", "ascending")]
    )
    key = session * len(ids) + np.argsort(natural.to_numpy())[offer]
    if not (np.diff(key) > 0).all():
        _, order = np.unique(key, return_index=True)
        if len(order) < len(key):  # copies may differ, and which one stays must not depend on their order
            keyed = shown.append_column(" key", pa.array(key))
            order = pc.sort_indices(keyed, [(name, "ascending") for name in [" key", *shown.column_names]]).to_numpy()
            order = order[np.unique(key[order], return_index=True)[1]]
        shown, session = shown.take(order), session[order]
    offers = {name: flat(shown[name]) for name in shown.column_names}
    kept = {name: offers[name] for name in offers if name not in (*COLUMNS["searches"], "session_id", "chosen")}
    table = pa.table(describe(offers, session, rates, currency) | kept)
    return table.add_column(3, "chosen", offers["chosen"].cast(pa.int8()))


def whole_sessions(batches: Iterable[pa.RecordBatch], rows: int = 1 << 16) -> Iterator[pa.Table]:
    """Tables of about `rows` rows that never split a session."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= rows:
            table = pa.Table.from_batches(held)
            cut = pc.index(table["session_id"], table["session_id"][-1]).as_py()
            held = table[cut:].to_batches()
            if cut:
                yield table[:cut]
    if sum(map(len, held)):
        yield pa.Table.from_batches(held)
