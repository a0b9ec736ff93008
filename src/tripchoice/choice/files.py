"""Choice tables on disk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from tripchoice.choice.layout import Layout
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.tables import read_table


def read_sessions(path: str | Path, layout: Layout, also: Sequence[str] = ()) -> pd.DataFrame:
    """The columns of a file, folder or glob that the layout names, and those of `also` that it has."""
    required = layout.required_columns
    optional = [column for column in dict.fromkeys([*layout.columns, *also]) if column not in required]
    return read_table(path, required, optional=optional, **column_types(layout))


def read_sets(path: str | Path, layout: Layout) -> ChoiceSets:
    """Choice sets from a file, folder or glob."""
    frame = read_sessions(path, layout)
    with blaming(path):
        return layout.sets(frame)


def column_types(layout: Layout) -> dict[str, Any]:
    """How the table reader should type the layout's columns."""
    return {
        "text": list(filter(None, [layout.session, layout.panel, *layout.text_columns])),
        "numbers": list(filter(None, [*layout.numeric_roles, layout.weight, layout.position])),
        "times": list(filter(None, [layout.time])),
    }


@contextmanager
def blaming(path: str | Path) -> Iterator[None]:
    """Name the file in errors about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
