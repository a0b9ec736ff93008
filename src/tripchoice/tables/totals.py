"""Rows of totals, which spreadsheets and reports add to a table."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.tables.values import blank_to_null, flat

TOTALS = "this is a row of totals"
_LABEL = (
    r"(?i)^\s*((grand |sub[- ]?)?(totals?|sum)|total (g[eé]n[eé]ral|for .*)|.+ total|summe|gesamt\w*|totaal|totale"
    r"|итого|合計)[\s:]*$"
)


def labelled_totals(cells: pa.Table) -> list[int]:
    """The rows that start with a word such as Total, and leave blank a column which no other row does."""
    texts = [blank_to_null(flat(column)) for column in cells.columns if column.type in (pa.string(), pa.large_string())]
    labelled = np.zeros(len(cells), bool)
    for starts in filter(None, [texts[:1], texts[1:]]):  # the first column may be an index
        labelled |= np.asarray(pc.match_substring_regex(pc.coalesce(*starts), _LABEL).fill_null(False))
    if labelled.all() or not labelled.any():
        return []
    gaps = np.column_stack([column.is_null(nan_is_null=True) for column in [*texts, *cells.columns]])
    always_filled = ~gaps[~labelled].any(axis=0)
    return np.flatnonzero(labelled & gaps[:, always_filled].any(axis=1)).tolist()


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
    return adding_up > 1 or (adding_up == 1 and any(not column[-1].is_valid for column in values.columns))
