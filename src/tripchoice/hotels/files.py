"""Events on disk, read in batches so that memory holds only their compact form."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from tripchoice.choice.files import blaming
from tripchoice.errors import DataWarning, InputError, examples
from tripchoice.hotels.cleaning import clean, describe
from tripchoice.hotels.events import Events
from tripchoice.hotels.layout import CLUSTER, OUTCOMES, REQUIRED, SEARCH_COLUMNS, TIMES
from tripchoice.tables import BadRow, iter_table

log = logging.getLogger(__name__)

_BATCH_ROWS = 250_000
_ROW = "row number"


def read_events(path: str | Path, *, labelled: bool = True) -> Events:
    """A file, folder or glob in the layout of train.csv, or of test.csv if not `labelled`."""
    reader = EventReader(path, labelled=labelled)
    events = Events.join([events for _, events in reader], reader.census)
    if not len(events):
        raise InputError(f"{path} has no rows{f' with a {CLUSTER}' if labelled else ''}. Check the export.")
    return events


class EventReader:
    """Yields each batch's ids and events. Once it has run, `census` has the counts, which are also logged."""

    def __init__(self, path: str | Path, *, labelled: bool) -> None:
        self.path, self.labelled = path, labelled
        self.census: Counter[str] = Counter()
        self._faults: Counter[str | None] = Counter()
        self._first_fault: dict[str | None, BadRow] = {}

    def __iter__(self) -> Iterator[tuple[pd.Series, Events]]:
        names = [*SEARCH_COLUMNS, *(OUTCOMES if self.labelled else ())]
        required = [*REQUIRED, *([CLUSTER] if self.labelled else [])]
        frames = iter_table(
            self.path,
            required,
            optional=[name for name in (names if self.labelled else ["id", *names]) if name not in required],
            text=[] if self.labelled else ["id"],
            numbers=[name for name in names if name not in TIMES],
            times=TIMES,
            on_bad_row=self._note,
            on_bad_value=self._note,
            row_numbers=_ROW,
            batch_rows=_BATCH_ROWS,
        )
        with tqdm(desc="Reading events", unit=" rows", unit_scale=True, disable=None, leave=False) as progress:
            for frame in frames:
                if not self.census and (absent := [name for name in names if name not in frame]):
                    message = f"{self.path} lacks {examples(absent, 8)}. The model does without."
                    warnings.warn(message, DataWarning, stacklevel=2)
                with blaming(self.path):
                    events = clean(frame, labelled=self.labelled)
                self.census.update(events.census)
                progress.update(len(frame))
                yield frame["id" if "id" in frame else _ROW], events
        self._close()

    def _note(self, fault: BadRow) -> None:
        self._faults[fault.column] += 1
        self._first_fault.setdefault(fault.column, fault)

    def _close(self) -> None:
        broken = self._faults[None]
        self.census.update(rows=broken, broken_rows=broken, unreadable_values=self._faults.total() - broken)
        for column, fault in self._first_fault.items():
            place = f"{fault.path}, row {fault.row}: {fault.reason}."
            if self._faults[column] > max(1, self.census["rows"] / 2):
                raise InputError(f"{place} Most rows have this fault. Export the file again, in Expedia's layout.")
            warnings.warn(f"{place} Rows with such a fault: {self._faults[column]:,}.", DataWarning, stacklevel=3)
        log.info("\n  ".join([f"Read {self.census['rows']:,} rows from {self.path}", *describe(self.census)]))
