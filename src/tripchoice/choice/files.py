"""Choice tables on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tripchoice.choice.choices import read_choices
from tripchoice.choice.identity import keep_files_apart
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.errors import naming_file
from tripchoice.tables import read_table

FILE = " file"  # no header keeps its padding, so no column of the user's has this name


def read_sessions(
    path: str | Path, layout: Layout, also: Sequence[str] = (), *, spill: bool = True
) -> pd.DataFrame:
    """The columns that the layout names, and those of `also` that there are, of a file, folder or glob.

    Where each file numbers its own sessions, their ids start with the file's number. With `spill`, a large table
    stays in temporary files, where it cannot be edited.

    Raises:
        InputError: the table cannot be read, or lacks a column.
    """
    required = layout.required_columns
    optional = [
        column for column in dict.fromkeys([*layout.columns, *also]) if column not in required
    ]
    frame = read_table(
        path,
        required,
        optional=optional,
        file_names=FILE,
        encoding=layout.encoding,
        spill=spill,
        **column_types(layout),
    )
    files = frame.pop(FILE)
    if files.nunique() <= 1:
        return frame
    with naming_file(path):
        choice = layout.choice
        chosen = read_choices(frame[choice], choice) if choice and choice in frame else None
        return keep_files_apart(frame, layout, files, chosen)


def read_sets(path: str | Path, layout: Layout) -> ChoiceSets:
    """Choice sets from a table on disk.

    Args:
        path: a file, a folder or a glob.
        layout: which column means what, as `find_layout` or a model's `layout_` gives it.

    Returns:
        The sessions, in order of first appearance.

    Raises:
        InputError: the table cannot be read, lacks a column, or holds what its layout does not allow.
    """
    frame = read_sessions(path, layout)
    with naming_file(path):
        return layout.sets(frame)


def column_types(layout: Layout) -> dict[str, Any]:
    """How the table reader should type the layout's columns."""
    amounts = [layout.weight, layout.search_weight, layout.copies, layout.position]
    return {
        "text": list(filter(None, [layout.session, layout.panel, *layout.text_columns])),
        "numbers": list(filter(None, [*layout.numeric_roles, *amounts])),
        "times": list(filter(None, [layout.time, layout.date_column])),
    }
