"""The rules for odd rows. Each is counted, and only a row without a cluster is ever left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tripchoice.choice.columns import as_numbers
from tripchoice.errors import InputError, suggest
from tripchoice.hotels import checks
from tripchoice.hotels.events import DAY, MISSING, Events, distance_band, narrow
from tripchoice.hotels.layout import (
    BOOKED,
    CLUSTER,
    CODES,
    DISTANCE,
    OUTCOMES,
    REQUIRED,
    SEARCH_COLUMNS,
    TIMES,
    USER,
)
from tripchoice.tables.header import name_key

Table: TypeAlias = Events | pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]

RULES = {
    "broken_rows": "rows that are cut short or have extra fields (left out)",
    "no_cluster": "rows without a hotel cluster (left out)",
    "unreadable_values": "values that are no valid number or date (read as blank)",
    "missing_distance": "rows without a distance",
    "missing_dates": "rows that lack a date",
    "absurd_years": "rows with a date in an absurd year (read as blank)",
    "check_out_before_check_in": "check-outs before check-in (length of stay unknown)",
    "missing_other": "blanks among ids, flags and counts",
    "shared_user": "rows under one user_id that is too common to be a person's (read as blank)",
}
_NAMES = {name_key(name): name for name in (*SEARCH_COLUMNS, *OUTCOMES)}
_MOST_ROWS_OF_A_USER = 200
_LARGEST_SHARE_OF_A_USER = 0.1
_FIRST_DAY, _LAST_DAY = np.array(["1990-01-01", "2100-01-01"], dtype="datetime64[D]").astype(int)
_DAYS_BEFORE, _DAYS_AFTER = 365, 3 * 365  # how far a stay may lie from its search


def as_events(table: Table, *, labelled: bool = False) -> Events:
    """Events from a frame, a mapping of columns, one search as a dict, or a list of those."""
    if isinstance(table, Events):
        if labelled and CLUSTER not in table.columns:
            raise InputError(
                f"These searches have no '{CLUSTER}'. Training and evaluation need it."
            )
        return table
    if isinstance(table, pd.DataFrame):  # names match as they do in a file
        spellings = {own: _NAMES.get(name_key(str(own)), own) for own in table.columns}
        table = table.rename(
            columns={own: name for own, name in spellings.items() if name not in table}
        )
    elif isinstance(table, Sequence):
        names = {name for row in table for name in row} or REQUIRED
        table = {name: [row.get(name) for row in table] for name in names}
    elif isinstance(table, Mapping) and not any(
        isinstance(x, list | np.ndarray | pd.Series) for x in table.values()
    ):
        table = {name: [value] for name, value in table.items()}
    for name in [*REQUIRED, CLUSTER] if labelled else REQUIRED:
        if name not in table:
            raise InputError(f"There is no column '{name}'. {suggest(name, table)}")
    if not labelled:
        return clean(table, labelled=False)
    if BOOKED not in table:
        checks.check_all_are_bookings(table)
    return without_shared_users(clean(table, labelled=True))


def clean(table: pd.DataFrame | Mapping[str, Any], *, labelled: bool) -> Events:
    """An absent column is blank, but without `is_booking` every row is a booking."""
    rows = len(table[REQUIRED[0]])
    census = Counter(dict.fromkeys(RULES, 0) | {"rows": rows})

    def numbers(name: str, whole: bool = True) -> np.ndarray:
        if name not in table:
            return np.full(rows, 1 if name == BOOKED else MISSING)
        # In a column of floats, an infinity is one more value to blank and count.
        column = table[name]
        values = (
            np.asarray(column)
            if getattr(column, "dtype", None) == np.float64
            else as_numbers(column, name)
        )
        checks.check_flag(name, values)
        valid = (values >= 0) & (values < 2**53) & (values == np.floor(values) if whole else True)
        if valid.all():
            return values
        blank = np.isnan(values)
        if whole:
            checks.check_ids(name, values, ~valid & ~blank)
        census["unreadable_values"] += int((~valid & ~blank).sum())
        census["missing_other"] += int(blank.sum()) if name not in (DISTANCE, CLUSTER) else 0
        return np.where(valid, values, MISSING)

    columns = {
        name: narrow(numbers(name)) for name in (*CODES, *([BOOKED, CLUSTER] if labelled else []))
    }
    distance = numbers(DISTANCE, whole=False)
    census["missing_distance"] = int((distance < 0).sum())
    columns["distance_band"] = narrow(
        np.where(distance < 0, MISSING, distance_band(distance.clip(0)))
    )
    seconds = [
        _seconds(table[name], name) if name in table else np.full(rows, np.nan) for name in TIMES
    ]
    events = Events(columns | _dates(seconds[0], seconds[1] // DAY, seconds[2] // DAY, census))
    checks.check_dates(census)
    if labelled:
        unlabelled = events[CLUSTER] < 0
        census["no_cluster"] = int(unlabelled.sum())
        events = events.take(~unlabelled) if unlabelled.any() else events
        checks.check_clusters(events[CLUSTER])
    return Events(events.columns, dict(census))


def without_shared_users(events: Events) -> Events:
    """Blank an id that all guests share. As one person's, their events would count once and fill one fold."""
    users = events[USER]
    sample = users[:: 1 + len(users) // 10_000]
    ids, counts = np.unique(sample[sample >= 0], return_counts=True)
    shared = np.isin(users, ids[counts > _LARGEST_SHARE_OF_A_USER * len(sample)])
    if shared.sum() <= _MOST_ROWS_OF_A_USER:
        return events
    blanked = np.where(shared, users.dtype.type(MISSING), users)
    return Events(
        events.columns | {USER: blanked}, events.census | {"shared_user": int(shared.sum())}
    )


def describe(census: Mapping[str, int]) -> list[str]:
    """A line for each rule that applied."""
    return [f"{census[rule]:,} {text}" for rule, text in RULES.items() if census.get(rule)]


def _dates(
    time: np.ndarray, check_in: np.ndarray, check_out: np.ndarray, census: Counter
) -> dict[str, np.ndarray]:
    census["missing_dates"] = int(np.isnan(time + check_in + check_out).sum())
    absurd = (time < _FIRST_DAY * DAY) | (time >= _LAST_DAY * DAY)
    time = np.where(absurd, np.nan, time)
    first = np.fmax(time / DAY - _DAYS_BEFORE, _FIRST_DAY)
    last = np.fmin(time / DAY + _DAYS_AFTER, _LAST_DAY)
    for days in (check_in, check_out):
        outside = (days < first) | (days > last)
        days[outside] = np.nan
        absurd |= outside
    nights = check_out - check_in
    census["absurd_years"] = int(absurd.sum())
    census["check_out_before_check_in"] = int((nights < 0).sum())
    named = {"time": time, "check_in": check_in, "nights": nights}
    return {name: narrow(np.fmax(values, MISSING)) for name, values in named.items()}


def _seconds(values: Any, name: str) -> np.ndarray:
    """Unix seconds, or NaN. An ISO date that the calendar lacks, such as 2161-10-00, is blank."""
    times = values
    if getattr(values, "dtype", None) is None or not pd.api.types.is_datetime64_dtype(values):
        values = np.asarray(values, dtype=object)
        times = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True).tz_localize(
            None
        )
        for value in values[times.isna() & pd.notna(values)]:
            if value != "" and not (
                isinstance(value, str) and value[:4].isdigit() and value[4:5] == "-"
            ):
                raise InputError(
                    f"Column '{name}' holds {str(value)[:40]!r}. Write dates as 2015-09-03."
                )
    times = np.asarray(times).astype("datetime64[s]")
    return np.where(np.isnat(times), np.nan, times.view(np.int64))
