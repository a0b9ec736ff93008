"""Layouts as an operator gives them: by name, by path, or written out.

A run gets the layout itself in its params.yaml, so that its record is whole wherever the file lay.
"""

from pathlib import Path
from typing import Any

import yaml

from tripchoice.errors import InputError, suggest
from tripchoice.flights.layouts import LAYOUTS, find_layout
from tripchoice.flights.logs import layouts as log_layouts
from tripchoice.workspace import LAYOUTS as LAYOUT_FOLDER

_SUFFIXES = (".yaml", ".yml")
KINDS = {
    ("source", "layout"): "sessions",
    ("extract", "search_layout"): "logs",
    ("extract", "booking_layout"): "logs",
}
"""Where params.yaml names a layout, and the kind of data that it describes."""
_TABLES: dict[str, log_layouts.Table] = {"search_layout": "searches", "booking_layout": "bookings"}


def resolve(key: str, given: Any, workspace: Path) -> Any:
    """The value of a layout's setting, with no file left to read.

    Args:
        key: `layout`, `search_layout` or `booking_layout`.
        given: The name of a shipped layout; a file's path, or its name in inputs/layouts; or the layout as YAML.
        workspace: Where relative paths start.

    Raises:
        InputError: There is no such layout, or its file is not a valid one.
    """
    table = _TABLES.get(key)
    shipped = ["auto", *log_layouts.SHIPPED[table]] if table else list(LAYOUTS)
    if not isinstance(given, str):
        return given
    given = given.strip()
    if given in shipped:
        return given
    if given.startswith("{") or "\n" in given or ": " in given:
        return _written_out(given)
    path = _find(given, workspace, shipped)
    layout = log_layouts.find_layout(str(path), table) if table else find_layout(path)
    return layout.model_dump(mode="json", exclude_unset=True)


def _written_out(text: str) -> dict[str, Any]:
    cure = "Write a line for each key, such as `session: search_id`."
    try:
        layout = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(
            f"The layout is not valid YAML: {' '.join(str(error).split())}. {cure}"
        ) from None
    if not isinstance(layout, dict):
        raise InputError(f"The layout has no keys. {cure}")
    return layout


def _find(name: str, workspace: Path, shipped: list[str]) -> Path:
    for folder in (workspace, workspace / LAYOUT_FOLDER):
        for suffix in ("", *_SUFFIXES):
            path = folder / Path(name + suffix).expanduser()
            if path.is_file() and path.suffix.lower() in _SUFFIXES:
                return path
    if (workspace / Path(name).expanduser()).is_file():
        raise InputError(
            f"{name} is not a layout. A layout's file is YAML, and its name ends in .yaml."
        )
    files = sorted(
        path.name
        for path in (workspace / LAYOUT_FOLDER).glob("*")
        if path.suffix.lower() in _SUFFIXES
    )
    hint = suggest(Path(name).name, [*shipped, *files])
    raise InputError(
        f"There is no layout '{name}', by name or as a file. {hint} It can also be written out in its field."
    )
