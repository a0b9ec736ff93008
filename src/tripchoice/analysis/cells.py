"""Numbers as readers see them, on a page or in a terminal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""
    strong: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.aside}".strip()


def number(value: float, spec: str = "") -> str:
    """By a format spec, or else to about three significant digits. Blank where missing."""
    if math.isnan(value):
        return ""
    if spec:
        return format(value, spec)
    return (
        f"{value:,.0f}"
        if isinstance(value, Integral) or abs(value) >= 100
        else f"{value + 0.0:.3g}"
    )


def with_interval(
    value: float, low: float, high: float, spec: str = "", *, strong: bool = False
) -> Cell:
    """An interval that is missing, or has no width, is left out."""
    ends = (
        f"({number(low, spec)} to {number(high, spec)})"
        if math.isfinite(high - low)
        else "(unbounded)"
    )
    return Cell(number(value, spec), ends if low < high else "", strong)


def interval_grid(
    rows: pd.DataFrame, index: str, columns: str, specs: str | Mapping[str, str] = ""
) -> pd.DataFrame:
    """Rows of `value`, `low` and `high` as a grid of cells, in their order of appearance."""
    grid: dict[str, dict[str, Cell]] = {}
    for row in rows.to_dict("records"):
        spec = specs if isinstance(specs, str) else specs[row[columns]]
        grid.setdefault(row[index], {})[row[columns]] = with_interval(
            row["value"], row["low"], row["high"], spec
        )
    return pd.DataFrame(grid.values(), pd.Index(grid, name=index))


def as_cell(value: Any, spec: str = "") -> Cell:
    if isinstance(value, Cell):
        return value
    if not isinstance(value, Real):
        return Cell(str(value))
    return Cell(number(float(value) if spec else value, spec))  # type: ignore[arg-type]


def as_text(frame: pd.DataFrame, spec: str = "") -> str:
    """A table in aligned columns, with the index on the left."""
    rows = [[str(frame.index.name or ""), *map(str, frame.columns)]]
    rows += [
        [str(label), *(str(as_cell(x, spec)) for x in values)]
        for label, *values in frame.itertuples(name=None)
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for label, *cells in rows
    )
