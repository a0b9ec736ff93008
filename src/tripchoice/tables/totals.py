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
    gaps = [np.asarray(column.is_null()) for column in values.columns if 0 < column.null_count <= 1 + len(column) / 4]
    suspects = np.flatnonzero(np.any(gaps, axis=0))
    labelled = np.zeros(len(cells), bool)
    for column in map(flat, cells.take(suspects).columns):
        if pa.types.is_string(column.type):
            labelled[suspects] |= np.asarray(pc.match_substring_regex(column, _LABEL).fill_null(False))
    return [row for gap in gaps if labelled[gap].all() for row in np.flatnonzero(gap).tolist()]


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
