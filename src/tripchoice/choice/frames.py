"""Tables of polars, Arrow and other libraries than pandas."""

from collections.abc import Mapping
from typing import Any

import narwhals
import numpy as np
import pandas as pd


def as_pandas(table: Any) -> Any:
    """Another library's table as a DataFrame. Anything else comes back unchanged."""
    is_foreign = hasattr(table, "__arrow_c_stream__") and not isinstance(table, pd.DataFrame)
    return pd.DataFrame.from_arrow(table) if is_foreign else table


def with_columns(table: Any, columns: Mapping[str, np.ndarray]) -> Any:
    """A table of the same kind with more columns. One whose name is taken gets `predicted_` before it."""
    frame = narwhals.from_native(
        pd.DataFrame(table) if isinstance(table, Mapping) else table, eager_only=True
    )
    for name, values in columns.items():
        while name in frame.columns:
            name = f"predicted_{name}"
        frame = frame.with_columns(narwhals.new_series(name, values, backend=frame.implementation))
    return frame.to_native()
