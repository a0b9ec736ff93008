"""Rows of totals, which spreadsheets and reports add to a table."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.tables.values import flat

TOTALS = "this is a row of totals"
_LABEL = (
    r"(?i)^\s*((grand |sub[- ]?)?(totals?|sum)|total (g[eé]n[eé]ral|for .*)|.+ total|summe|gesamt\w*|totaal|totale"
    r"|итого|合計)[\s:]*$"
)


def labelled_totals(cells: pa.Table, values: pa.Table) -> list[int]:
    """The rows with a word such as Total among their `cells`, and with a gap where all other rows have `values`."""
    totals: list[int] = []
    for column in values.columns:
        if 0 < column.null_count <= 1 + len(column) / 4:
            gaps = np.flatnonzero(np.asarray(column.is_null()))
            # The first gap nearly always shows that these are ordinary blanks.
            if _are_labelled(cells.slice(gaps[0], 1)) and _are_labelled(cells.take(gaps)):
                totals += gaps.tolist()
    return totals


def _are_labelled(rows: pa.Table) -> bool:
    """Whether each row has a word such as Total in some cell."""
    texts = [column for column in map(flat, rows.columns) if pa.types.is_string(column.type)]
    if not texts:
        return False
    labelled = pc.match_substring_regex(pa.concat_arrays(texts), _LABEL).fill_null(False)
    return bool(np.asarray(labelled).reshape(len(texts), -1).any(axis=0).all())


def ends_with_sums(values: pa.Table, sums: Counter[str]) -> bool:
    """Whether the last row adds up the file's other rows. `sums` carries each column's sum from batch to batch.

    One column may do so by chance, so it takes two, or one and a blank cell.
    """
    adding_up = 0
    for name, column in zip(values.column_names, values.columns, strict=True):
        if len(column) and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            sums[name] += pc.sum(column, min_count=0).as_py()
            last = column[-1].as_py() or 0
            if last > 0 and abs(sums[name] - 2 * last) < 1e-5 * last:
                adding_up += last > 2 * (pc.max(column[:-1]).as_py() or last)
    return adding_up > 1 or (
        adding_up == 1 and any(not column[-1].is_valid for column in values.columns)
    )
