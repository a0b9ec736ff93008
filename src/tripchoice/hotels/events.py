"""Searches, clicks and bookings as columns of small whole numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tripchoice.hotels.layout import (
    BOOKED,
    CLUSTER,
    DESTINATION,
    DISTANCE,
    MARKET,
    OUTCOMES,
    SEARCH_COLUMNS,
    USER,
)

MISSING = -1
DAY = 86_400


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """The layout's ids, flags and counts, each in its narrowest type, with -1 for missing.

    In place of the dates and the distance stand `time` (Unix seconds), `check_in` (Unix days), `nights` and
    `distance_band`. The exact distance is not kept, since with the user's city it identifies the hotel.
    """

    columns: dict[str, np.ndarray]
    census: dict[str, int] = field(default_factory=dict)
    """The rows read, and how many each rule for odd rows applied to."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __repr__(self) -> str:
        return f"<Events: {len(self):,} rows>"

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else _DERIVED[name](self)

    @classmethod
    def join(cls, parts: Sequence["Events"], census: Mapping[str, int]) -> "Events":
        """Put events end to end.

        Args:
            parts: they are emptied on the way, so that the data is never held twice.
            census: the counts of what reading them found.

        Returns:
            All their rows, in order.
        """
        names = list(parts[0].columns)
        return cls(
            {name: np.concatenate([part.columns.pop(name) for part in parts]) for name in names},
            dict(census),
        )

    def take(self, rows: np.ndarray | slice) -> "Events":
        """Some of the rows.

        Args:
            rows: positions, a mask or a slice.

        Returns:
            Those rows, with every column.
        """
        rows = np.flatnonzero(rows) if isinstance(rows, np.ndarray) and rows.dtype == bool else rows
        return Events({name: column[rows] for name, column in self.columns.items()})

    def chunks(self, rows: int) -> Iterator["Events"]:
        """The events a part at a time.

        Args:
            rows: how many a part has.

        Returns:
            The parts in order. There is at least one.
        """
        return (
            self.take(slice(start, start + rows)) for start in range(0, max(len(self), 1), rows)
        )

    def with_columns(self, **columns: np.ndarray) -> "Events":
        """Add or replace columns.

        Args:
            columns: a value per row for each name.

        Returns:
            New events. These are unchanged.
        """
        return Events(self.columns | columns)

    def searches(self) -> "Events":
        """Without what the user went on to do."""
        return Events(
            {name: column for name, column in self.columns.items() if name not in OUTCOMES}
        )

    def bookings(self) -> "Events":
        """The rows that are bookings, without the clicks."""
        return self.take(self[BOOKED] > 0)

    def fingerprints(self) -> np.ndarray:
        """A hash of each search. Sorting by it gives an order that is as good as random, whatever the file's was."""
        return scramble(
            *(
                self[name]
                for name in (USER, "time", DESTINATION, MARKET, "check_in", "distance_band")
            )
        )

    def sample(self, rows: int) -> "Events":
        """A sample that the order of the rows does not change.

        Args:
            rows: the most to take.

        Returns:
            The rows with the lowest fingerprints.
        """
        return self.take(np.argsort(self.fingerprints(), kind="stable")[:rows])

    def people(self) -> np.ndarray:
        """The user's id. A row without one is a person of its own, with a negative id."""
        users = self[USER]
        return (
            np.where(users < 0, -1 - (self.fingerprints() >> 2).view(np.int64), users)
            if users.min() < 0
            else users
        )

    def folds(self, count: int, seed: int = 0) -> np.ndarray:
        """Share the rows out into folds, with all of a user's rows in one.

        Args:
            count: how many folds.
            seed: picks another sharing.

        Returns:
            Each row's fold, from 0.
        """
        # A last round unties neighbouring seeds.
        keys = scramble(self.people(), np.array([seed]), np.array([count]))
        return (keys % np.uint64(count)).astype(np.int16)

    def to_frame(self) -> pd.DataFrame:
        """The cleaned rows in the layout that they were read from, with the middle of each distance's band."""
        check_in, nights, band = self["check_in"], self["nights"], self["distance_band"]
        check_out = np.where(nights < 0, MISSING, check_in + nights.astype(np.int32))
        own = {
            "date_time": as_times(self["time"], "s"),
            "srch_ci": as_times(check_in, "D"),
            "srch_co": as_times(check_out, "D"),
            DISTANCE: np.where(band < 0, np.nan, miles(band)),
        }
        names = [
            name
            for name in (*SEARCH_COLUMNS, BOOKED, CLUSTER)
            if name in own or name in self.columns
        ]
        return pd.DataFrame(
            {
                name: own[name]
                if name in own
                else pd.arrays.IntegerArray(self[name], self[name] < 0)
                for name in names
            }
        )


def narrow(values: np.ndarray) -> np.ndarray:
    """Whole numbers from -1, in the smallest signed type that holds them."""
    return values.astype(np.min_scalar_type(-1 - int(values.max(initial=0))))


def as_times(counts: np.ndarray, unit: str) -> np.ndarray:
    return np.where(counts < 0, np.datetime64("NaT", "s"), counts.astype(f"datetime64[{unit}]"))


def distance_band(distance: np.ndarray) -> np.ndarray:
    """Two bands for each doubling of the distance."""
    return np.round(2 * np.log2(1 + distance))


def miles(band: np.ndarray) -> np.ndarray:
    return 2 ** (band / 2) - 1


def scramble(*columns: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row of whole numbers."""
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        keys += column.astype(np.uint64) + np.uint64(2)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def _lead(events: Events) -> np.ndarray:
    days = (events["check_in"] - events["time"].astype(np.int64) // DAY).clip(0)
    return np.where((events["check_in"] < 0) | (events["time"] < 0), MISSING, days).astype(np.int16)


def _month(events: Events) -> np.ndarray:
    days = events["check_in"]
    return np.where(days < 0, MISSING, days % 365.25 // 30.4375).astype(np.int8)


def _weekday(events: Events) -> np.ndarray:
    return np.where(events["check_in"] < 0, MISSING, (events["check_in"] + np.int32(3)) % 7).astype(
        np.int8
    )


_DERIVED = {"lead": _lead, "month": _month, "weekday": _weekday}
"""Days from the search to check-in, and check-in's twelfth of the year and day of the week, from 0."""
