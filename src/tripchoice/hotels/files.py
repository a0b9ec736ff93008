"""Events on disk, read in batches so that memory holds only their compact form."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from tripchoice.errors import InputError, examples, naming_file, warn_of_data
from tripchoice.hotels.checks import check_all_are_bookings, outcome_columns
from tripchoice.hotels.cleaning import clean, describe, without_shared_users
from tripchoice.hotels.events import Events
from tripchoice.hotels.layout import (
    BOOKED,
    CLUSTER,
    FLAGS,
    OUTCOMES,
    REQUIRED,
    SEARCH_COLUMNS,
    TIMES,
)
from tripchoice.tables import BadRow, iter_table, table_columns
from tripchoice.tables.files import find_files
from tripchoice.tables.totals import TOTALS

log = logging.getLogger(__name__)

_BATCH_ROWS = 250_000
_ROW = "row number"
_MOST_FAULTS = 0.05
"""The share of the rows that may be broken, or have a value that cannot be parsed in one column."""


def read_events(path: str | Path, *, labelled: bool = True, encoding: str | None = None) -> Events:
    """Read clicks and bookings, or searches.

    Args:
        path: A file, folder or glob in the layout of train.csv.
        labelled: False for the layout of test.csv, which has no outcomes.
        encoding: That of text files that are not in Unicode, such as `cp1252`.

    Returns:
        The cleaned events, with a count of each kind of odd row in `census`.

    Raises:
        InputError: The files have no rows, lack a required column, or hold values that the layout does not allow.
    """
    reader = EventReader(path, labelled=labelled, encoding=encoding)
    events = Events.join([events for _, events in reader], reader.census)
    if not len(events):
        raise InputError(
            f"{path} has no rows{f' with a {CLUSTER}' if labelled else ''}. Check the export."
        )
    events = without_shared_users(events) if labelled else events
    for line in describe({"shared_user": events.census["shared_user"]}):
        log.info("  %s", line)
    return events


class EventReader:
    """Yields each batch's ids and events. Once it has run, `census` has the counts, which are also logged."""

    def __init__(self, path: str | Path, *, labelled: bool, encoding: str | None = None) -> None:
        self.path, self.labelled, self.encoding = path, labelled, encoding
        self.census: Counter[str] = Counter()
        self._faults: Counter[str | None] = Counter()
        self._first_fault: dict[str | None, BadRow] = {}

    def __iter__(self) -> Iterator[tuple[pd.Series, Events]]:
        names = [*SEARCH_COLUMNS, *(OUTCOMES if self.labelled else ())]
        required = [*REQUIRED, *([CLUSTER] if self.labelled else [])]
        frames = iter_table(
            self.path,
            required,
            optional=[
                name
                for name in (names if self.labelled else ["id", *names])
                if name not in required
            ],
            text=[] if self.labelled else ["id"],
            numbers=[name for name in names if name not in TIMES],
            times=TIMES,
            on_bad_row=self._note,
            on_bad_value=self._note,
            row_numbers=_ROW,
            batch_rows=_BATCH_ROWS,
            encoding=self.encoding,
        )
        with tqdm(
            desc="Reading events", unit=" rows", unit_scale=True, disable=None, leave=False
        ) as progress:
            for frame in frames:
                if not self.census:
                    self._check_columns(names)
                with naming_file(self.path):
                    events = clean(frame, labelled=self.labelled)
                self.census.update(events.census)
                progress.update(len(frame))
                yield frame["id" if "id" in frame else _ROW], events
        self._close()

    def _check_columns(self, names: list[str]) -> None:
        """Warn of absent columns, and refuse an absent flag of booking that would turn clicks into bookings."""
        headers = {
            file: table_columns(file, [*names, "id"], encoding=self.encoding)
            for file in find_files(self.path)
        }
        decisive = BOOKED if self.labelled else "id"
        without = [file for file, header in headers.items() if decisive not in header]
        if 0 < len(without) < len(headers):
            raise InputError(
                f"{without[0]} has no column '{decisive}', which other files there have. Add it."
            )
        for file in without if self.labelled else ():
            suspects = outcome_columns(headers[file])
            if suspects:
                frames = iter_table(
                    file,
                    [CLUSTER, *suspects],
                    text=suspects,
                    on_bad_row=lambda _: None,
                    encoding=self.encoding,
                )
                with naming_file(file):
                    check_all_are_bookings(next(frames))
        for file, header in headers.items():
            absent = [name for name in names if name not in header]
            if absent:
                warn_of_data(f"{file} lacks {examples(absent, 8)}. The model does without.")
                break

    def _note(self, fault: BadRow) -> None:
        if fault.reason == TOTALS:
            raise InputError(f"{fault.path}, row {fault.row}: {fault.reason}. Remove that row.")
        if fault.column in FLAGS:
            raise InputError(
                f"{fault.path}, row {fault.row}: {fault.reason}. Write 1 for yes and 0 for no."
            )
        self._faults[fault.column] += 1
        self._first_fault.setdefault(fault.column, fault)

    def _close(self) -> None:
        broken = self._faults[None]
        self.census.update(
            rows=broken, broken_rows=broken, unreadable_values=self._faults.total() - broken
        )
        for column, fault in self._first_fault.items():
            message = f"{fault.path}, row {fault.row}: {fault.reason}. Rows with such a fault: {self._faults[column]:,}"
            if self._faults[column] > max(1, _MOST_FAULTS * self.census["rows"]):
                raise InputError(
                    f"{message} of {self.census['rows']:,}. Export the file again, in Expedia's layout."
                )
            warn_of_data(f"{message}.")
        log.info(
            "\n  ".join(
                [f"Read {self.census['rows']:,} rows from {self.path}", *describe(self.census)]
            )
        )
