"""The columns of search logs and bookings, and layouts that map a user's files to them."""

from pathlib import Path
from typing import Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from tripchoice.config import Settings
from tripchoice.errors import InputError, suggest

Table = Literal["searches", "bookings"]
TABLES: tuple[Table, ...] = ("searches", "bookings")

# A `code` is kept in capitals, an `instant` in UTC, and a `clock` as the minute shown at an airport.
_TRIP = dict.fromkeys(["office", "origin", "destination"], "code")
_JOURNEYS = {
    f"{direction}_{part}": kind
    for direction in ("outbound", "inbound")
    for part, kind in (("flights", "text"), ("departure", "clock"), ("arrival", "clock"))
}
_FARE = {"price": "number", "currency": "code"}
COLUMNS: dict[Table, dict[str, str]] = {
    "searches": {"search_id": "id", "offer_id": "id", "searched_at": "instant"}
    | _TRIP
    | _JOURNEYS
    | _FARE,
    "bookings": {"booking_id": "id", "booked_at": "instant"}
    | _TRIP
    | _JOURNEYS
    | _FARE
    | {"passengers": "number"},
}
EXTRAS = {
    "inbound_origin": "code",
    "inbound_destination": "code",
    "technical_stops": "number",
    "stated_minutes": "number",
}
"""Few search logs have these, so they are only stored for those that do."""
COLUMNS["searches"] |= {"position": "number"} | EXTRAS
COLUMNS["bookings"] |= dict.fromkeys(["carrier", "route", "booking_class", "trip_origin"], "code")
RARE = {
    "searches": {"position", *EXTRAS},
    "bookings": {
        "outbound_arrival",
        "inbound_arrival",
        "carrier",
        "route",
        "booking_class",
        "trip_origin",
    },
}
"""Columns that are used where a file has them, and not missed otherwise."""
ESSENTIAL = {
    "searches": {
        "search_id",
        "offer_id",
        "origin",
        "destination",
        "outbound_departure",
        "outbound_arrival",
    },
    "bookings": {"booking_id", "booked_at", "origin", "destination", "outbound_departure"},
}
"""Columns that no layout can do without."""
USER = "user_id"
"""Who searched. Only unbooked searches need it, and only a digest is stored, as `USER_MARK`."""
USER_MARK = "user_mark"


class LogLayout(Settings):
    """Where a file keeps each of our columns. No value of another column is ever kept or shown."""

    columns: dict[str, str | tuple[str, ...] | None] = Field(default_factory=dict)
    """Our name to the file's name, where they differ. A list is joined by spaces; null says there is none."""
    values: dict[str, str | int | float] = Field(default_factory=dict)
    """Our name to a value for every row, such as `currency: EUR`."""
    keep: dict[str, Literal["number", "text"]] = Field(default_factory=dict)
    """More columns of the searches to carry into the sessions, with their types."""
    route_column: str | None = None
    """The file's column that holds both origin and destination, as in `ALAMOW`, `ALA-MOW` or `ALAMOW/MOWALA`."""
    passenger_columns: tuple[str, ...] | None = None
    """The file's columns that tell the passengers of a booking apart. By default, all that are not otherwise read."""
    row_per: Literal["trip", "direction", "response"] = "trip"
    """`direction` is for MIDT-style bookings, and `response` for Amadeus Flight Offers Search responses."""
    time_zone: str = "UTC"
    """The zone of `searched_at` and `booked_at` where they have no offset."""
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    encoding: str | None = None
    """Of text files that are not in UTF-8, such as `cp1251`."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError(f"unknown zone '{zone}'. {suggest(zone, available_timezones())}")
        return zone

    @field_validator("keep")
    @classmethod
    def _plain_names(cls, keep: dict[str, str]) -> dict[str, str]:
        for name in keep:
            if not (name.isascii() and name.isidentifier() and name.islower()):
                raise ValueError(
                    f"'{name}' must be a plain name like cost_index. Map it to yours under `columns`."
                )
            if name in ("file", "chosen", "session_id", "trip_weight", USER_MARK):
                raise ValueError(
                    f"'{name}' is one of our own names. Keep it under another, and map that in `columns`."
                )
        return keep

    def kinds(self, table: Table) -> dict[str, str]:
        """Our columns, and those that the layout keeps.

        Args:
            table: `searches` or `bookings`.

        Returns:
            The kind of value in each, by its name.
        """
        return COLUMNS[table] | self.keep

    def sources(self, table: Table) -> dict[str, tuple[str, ...]]:
        """The file's columns behind each of ours.

        Args:
            table: `searches` or `bookings`.

        Returns:
            The file's names, by our name.
        """
        mapped = {
            name: self.columns.get(name, name)
            for name in self.kinds(table)
            if name not in self.values
        }
        if self.route_column:
            mapped |= dict.fromkeys(["origin", "destination"], self.route_column)
        return {
            name: (own,) if isinstance(own, str) else own for name, own in mapped.items() if own
        }

    def requires(self, table: Table, name: str) -> bool:
        """Whether every row must have a column.

        Args:
            table: `searches` or `bookings`.
            name: Our name for the column.

        Returns:
            True if a row without it is rejected.
        """
        return name in self.values or (name in self.sources(table) and self.row_per != "response")

    def check(self, table: Table, source: object) -> None:
        """Check that the layout suits a table.

        Args:
            table: `searches` or `bookings`.
            source: What an error calls the layout.

        Raises:
            InputError: It names an unknown column, leaves out an essential one, or has a key of the other table.
        """
        known = [*self.kinds(table), *([USER] if table == "searches" else [])]
        for name in (*self.columns, *self.values):
            if name not in known:
                raise InputError(
                    f"{source}: the {table} have no column '{name}'. {suggest(name, known)}"
                )
        lacking = ESSENTIAL[table] - {*self.sources(table), *self.values}
        if lacking:
            raise InputError(
                f"{source}: the {table} cannot do without '{min(lacking)}'. Name its column."
            )
        if self.route_column and {"origin", "destination"} & {*self.columns, *self.values}:
            raise InputError(
                f"{source}: `route_column` gives the origin and the destination. Name them only once."
            )
        misplaced = {
            "searches": {
                "row_per: direction": self.row_per == "direction",
                "passenger_columns": self.passenger_columns is not None,
            },
            "bookings": {"keep": bool(self.keep), "row_per: response": self.row_per == "response"},
        }
        for key, given in misplaced[table].items():
            if given:
                raise InputError(f"{source}: `{key}` does not apply to {table}. Remove it.")


STANDARD = LogLayout()
AMADEUS = LogLayout(row_per="response")
MIDT = LogLayout(
    row_per="direction",
    columns={
        "booking_id": "rloc",
        "booked_at": "act_date",
        "office": "pos_oid",
        "origin": "brd_port",
        "destination": "off_port",
        "outbound_departure": "brd_time",
        "outbound_arrival": "off_time",
        "passengers": "pax",
        "booking_class": "bkg_class",
        "trip_origin": "dep_port",
        **dict.fromkeys(
            ["outbound_flights", "inbound_flights", "inbound_departure", "price", "currency"]
        ),
    },
)
SHIPPED = {
    "searches": {"standard": STANDARD, "amadeus": AMADEUS},
    "bookings": {"standard": STANDARD, "midt": MIDT},
}


def find_layout(name: str | LogLayout, table: Table) -> LogLayout:
    """A layout by its name, or from a YAML file."""
    if isinstance(name, LogLayout):
        name.check(table, f"The layout of the {table}")
        return name
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        layout = LogLayout.from_yaml(name)
        layout.check(table, name)
        return layout
    if name not in SHIPPED[table]:
        raise InputError(
            f"The {table} have no layout '{name}', nor is it a .yaml file. {suggest(name, SHIPPED[table])}"
        )
    return SHIPPED[table][name]
