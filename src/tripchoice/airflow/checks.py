"""What can be known about a run's data within seconds, before anything is copied or trained."""

import warnings
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from tripchoice.errors import InputError, naming_file
from tripchoice.hotels.params import HotelParams
from tripchoice.params import Params, SplitSettings

if TYPE_CHECKING:
    from tripchoice.choice.sets import Layout

_READ_WHOLE_BELOW = 5_000_000
"""In bytes. Of larger data, every file's header and the first rows are checked."""
_FIRST_ROWS = 10_000


def check_flights(params: Params, paths: Mapping[str, Path]) -> None:
    """Refuse data that the itinerary pipeline would refuse later.

    Args:
        params: The run's settings.
        paths: The user's files or folders, by their keys in `source`.

    Raises:
        InputError: The dates, the layout or the columns are wrong.
    """
    limits = params.split
    if limits.since and limits.until and limits.since > limits.until:
        raise InputError(
            f"Since ({limits.since}) is after Until ({limits.until}). Swap them, or leave one blank."
        )
    with warnings.catch_warnings(action="ignore"):  # the stages give them
        if params.source.kind == "sessions":
            _check_sessions(params, paths["sessions"])
        elif params.source.kind == "logs":
            from tripchoice.flights.logs.extract import plan_extraction

            plan_extraction(paths["searches"], paths["bookings"], params.extract)
        else:
            first = params.simulator.start
            _check_period(limits, first, first + timedelta(params.simulator.days - 1))


def check_hotels(params: HotelParams, paths: Mapping[str, Path]) -> None:
    """As `check_flights`, for the hotel pipeline."""
    if params.source.kind == "events":
        from tripchoice.hotels.layout import CLUSTER, REQUIRED
        from tripchoice.tables import iter_table

        columns = [*REQUIRED, CLUSTER]
        next(
            iter_table(
                paths["events"], columns, text=columns, on_bad_row=lambda _: None, batch_rows=1
            )
        )


def _check_sessions(params: Params, path: Path) -> None:
    import numpy as np

    from tripchoice.choice.files import read_sets
    from tripchoice.choice.splits import split
    from tripchoice.tables.files import find_files

    layout = params.source.session_layout("The layout")
    if not layout.choice:
        raise InputError(
            "The layout does not say which offer was chosen. Name that column as `choice`."
        )
    limits = params.split
    if (limits.since or limits.until) and not layout.time:
        raise InputError(
            "Since and Until need the time of each search. Name it as `time` in the layout, or clear them."
        )
    _check_first_rows(path, layout, needs_time=bool(limits.since or limits.until))
    if sum(file.stat().st_size for file in find_files(path)) >= _READ_WHOLE_BELOW:
        return
    sets = read_sets(path, layout)
    if sets.time is not None and not np.isnat(sets.time).all():
        days = sets.time.astype("datetime64[D]")
        _check_period(limits, np.nanmin(days).item(), np.nanmax(days).item())
    with naming_file(path):
        split(sets.observed(), limits.test_share, limits.fold)


def _check_first_rows(path: Path, layout: "Layout", needs_time: bool) -> None:
    """And every file's header."""
    from tripchoice.choice.files import column_types
    from tripchoice.tables import iter_table

    named = [
        *layout.required_columns,
        layout.choice,
        layout.instrument,
        layout.time if needs_time else None,
    ]
    needed = list(dict.fromkeys(filter(None, named)))
    types = column_types(layout)
    typed = [*types["numbers"], *types["times"]]
    # Inferring a type would read all of the data.
    types["text"] = [name for name in needed if name not in typed]
    optional = [name for name in typed if name not in needed]
    try:
        next(
            iter_table(
                path,
                needed,
                optional=optional,
                encoding=layout.encoding,
                batch_rows=_FIRST_ROWS,
                **types,
            )
        )
    except InputError as error:
        if "has no column" not in str(error):
            raise
        raise InputError(f"{error} Layout of the sessions says which column is which.") from None


def _check_period(limits: SplitSettings, first: date, last: date) -> None:
    if (limits.since and limits.since > last) or (limits.until and limits.until < first):
        raise InputError(
            f"No search lies between Since and Until. The searches run from {first} to {last}."
        )
