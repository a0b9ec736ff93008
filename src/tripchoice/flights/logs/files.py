"""A log's files, checked against their layout and cut into tasks that threads or executors read on their own."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.errors import InputError, examples, warn_of_data
from tripchoice.flights.logs.amadeus import Responses, holds_responses
from tripchoice.flights.logs.gate import offer_faults
from tripchoice.flights.logs.layouts import (
    AMADEUS,
    ESSENTIAL,
    EXTRAS,
    MIDT,
    RARE,
    STANDARD,
    USER,
    USER_MARK,
    LogLayout,
    Table,
    find_layout,
)
from tripchoice.flights.logs.passengers import digests, passenger_columns, passenger_marks
from tripchoice.flights.logs.routes import split_routes
from tripchoice.flights.logs.typed import TYPES, typed_columns
from tripchoice.tables.formats import open_source
from tripchoice.tables.habits import FileHabits
from tripchoice.tables.header import locate
from tripchoice.tables.source import Batch, Piece, Source
from tripchoice.tables.values import flat, parse_text
from tripchoice.threads import read_ahead

DISPENSABLE = {
    "searches": {"currency"},
    "bookings": {"price", "currency", "outbound_flights", "inbound_flights"},
}
"""Matching is weaker without these, but not wrong."""
PIECE_BYTES = (16 << 20, 128 << 20)
"""The least and the most that one task reads. It does not depend on the cores, so neither do the outputs."""
OFFER_COLUMNS = {"offer_id", "outbound_flights", "outbound_arrival", "price"}
LOCAL_TIME = r"\d:\d\d(:\d\d([.,]\d+)?)?\s*([AaPp][Mm])?$"
"""The end of a time that has no offset."""


class LogFile:
    """One file of a log. `name` is its path within the log, and `number` its place among the log's files."""

    def __init__(
        self,
        path: Path,
        table: Table,
        layout: LogLayout,
        date_order: str | None,
        encoding: str | None,
        name: str,
        number: int,
    ) -> None:
        self.table = table
        self.layout = layout
        self.number = number
        self.kinds = layout.kinds(table)
        sources = layout.sources(table)
        rare = (
            RARE[table] - (set() if layout is MIDT else layout.columns.keys()) - layout.keep.keys()
        )
        wanted = list(dict.fromkeys(own for names in sources.values() for own in names))
        usual = [own for name, names in sources.items() if name not in rare for own in names]
        if layout.row_per == "response":
            self.source: Source = Responses(path, name, layout.encoding or encoding)
        else:
            self.source = open_source(path, usual, layout.encoding or encoding)
        found = locate(path, self.source.header, wanted, ())
        self.sources = {
            name: [found[own] for own in names]
            for name, names in sources.items()
            if {*names} <= {*found}
        }
        self.user_columns: list[str] = []
        self.marks_users = False
        self.used = list(dict.fromkeys(own for names in self.sources.values() for own in names))
        absent = {
            name: names for name, names in sources.items() if name not in {*rare, *self.sources}
        }
        self._check_columns(absent, wanted)
        self.passenger_columns = self._passenger_columns()
        self.source.opaque = [own for own in self.passenger_columns if own not in self.used]
        self.habits = FileHabits(
            self.source,
            numbers=self._sources_of("number"),
            times=self._sources_of("instant", "clock"),
            mark=layout.decimal_mark,
            date_order=layout.date_order or date_order,
            number_cure="Set `decimal_mark` in the layout.",
            date_cure="Set the date order to day-first, month-first or year-first (--date-order, or `date_order`).",
        )

    def _sources_of(self, *kinds: str) -> list[str]:
        sources = (names for name, names in self.sources.items() if self.kinds[name] in kinds)
        return list(dict.fromkeys(own for names in sources for own in names))

    def _passenger_columns(self) -> list[str]:
        named = self.layout.passenger_columns
        if named is not None:
            return list(locate(self.source.path, self.source.header, named, named).values())
        return passenger_columns(self.source.header, self.used) if self.table == "bookings" else []

    def find_users(self) -> None:
        """Look for the columns that say who searched. They are only missed if the layout names them."""
        named = self.layout.columns.get(USER, USER) or ()
        wanted = (named,) if isinstance(named, str) else named
        required = wanted if USER in self.layout.columns else ()
        self.user_columns = list(
            locate(self.source.path, self.source.header, wanted, required).values()
        )

    def extras(self) -> set[str]:
        """The rare columns of the searches that this file fills."""
        given = {*self.sources, *self.layout.values}
        if self.layout.route_column:
            given |= {"inbound_origin", "inbound_destination"}
        return given & EXTRAS.keys()

    def _check_columns(self, absent: dict[str, tuple[str, ...]], wanted: list[str]) -> None:
        path, table = self.source.path, self.table
        if table == "searches" and not OFFER_COLUMNS & self.sources.keys():
            raise InputError(
                f"{path} has no offers: no column holds an offer's id, flights or price. Requests alone do not say "
                "what the traveller was shown, so no choice set can be built from them. Export a row per offer "
                "shown or, if the file has offers under other names, map them in a layout (--search-layout)."
            )
        # With no column to spare, an absent one cannot be there under another name.
        all_used = not any(own and own not in self.used for own in self.source.header)
        spared = set(DISPENSABLE[table])
        if all_used:
            spared |= {name for name in absent if name.startswith(("inbound", "passengers"))}
        needed = [
            names
            for name, names in absent.items()
            if name not in spared or self.layout.columns.get(name)
        ]
        missing = list(dict.fromkeys(own for names in needed for own in names))
        if missing:
            try:
                locate(path, self.source.header, wanted, missing)
            except InputError as error:
                option = "--search-layout" if table == "searches" else "--booking-layout"
                cure = f"A layout ({option}) maps a file's columns to those of the {table}."
                if {"origin", "destination"} <= absent.keys() and not self.layout.route_column:
                    cure += " Its `route_column` splits a column that holds both origin and destination."
                raise InputError(f"{error} {cure}") from None
        if absent:
            cure = "If it is there under another name, map it in a layout."
            warn_of_data(f"{path} has no column {examples(absent, 6)}. {cure}")

    @property
    def schema(self) -> pa.Schema:
        """Of the rows that the extraction's SQL sees."""
        types = {name: TYPES[kind] for name, kind in self.kinds.items()}
        types |= {"task_number": pa.int32(), "row_in_task": pa.int64(), "unread": pa.string()}
        if self.table == "bookings":
            types |= {"one_direction": pa.bool_(), "passenger": pa.int64()}
        elif not self.layout.requires("searches", "searched_at"):
            types["file"] = pa.int32()
        if self.marks_users:
            types[USER_MARK] = pa.int64()
        return pa.schema(types)

    def typed(self, batch: Batch, task: int) -> pa.Table:
        """The batch in our columns. `unread` says why a row could not be split or parsed."""
        count = len(batch.table)
        cells = {
            name: _joined([batch.table[own] for own in names])
            for name, names in self.sources.items()
        }
        defaults = (
            {"passengers": 1} if self.table == "bookings" and "passengers" not in cells else {}
        )
        cells |= {
            name: pa.repeat(str(value), count)
            for name, value in (defaults | self.layout.values).items()
        }
        routes = split_routes(cells["origin"]) if self.layout.route_column else {}
        cells = routes | cells | {end: routes[end] for end in ("origin", "destination") if routes}
        columns, unread = typed_columns(cells, self.kinds, self.habits, self.layout.time_zone)
        if routes:
            unread = pc.coalesce(routes["fault"], unread, _lacks_way_back(routes, columns))

        if self.table == "bookings":
            columns["one_direction"] = pa.repeat(self.layout.row_per == "direction", count)
            personal = batch.table.select(self.passenger_columns)
            columns["passenger"] = passenger_marks(
                columns["booking_id"], columns["booked_at"], personal
            )
        else:
            unread = pc.coalesce(unread, offer_faults(columns))
        if self.marks_users:
            columns[USER_MARK] = _user_marks(batch.table.select(self.user_columns), count)
        if "file" in self.schema.names:
            columns["file"] = pc.if_else(
                columns["searched_at"].is_null(), pa.scalar(self.number, pa.int32()), None
            )
        columns["task_number"] = pa.repeat(pa.scalar(task, pa.int32()), count)
        table = pa.table(
            columns | {"row_in_task": batch.rows, "unread": unread}, schema=self.schema
        )
        if not batch.broken:
            return table
        broken = [
            {"task_number": task, "row_in_task": row, "unread": why} for row, why in batch.broken
        ]
        return pa.concat_tables([table, pa.Table.from_pylist(broken, self.schema)])

    def is_clean(self, rows: pa.Table) -> bool:
        """Whether these typed rows are searches in which the SQL for faults can find nothing."""
        if self.table != "searches" or rows["unread"].null_count < len(rows):
            return False
        return not any(rows[name].null_count for name in needed_of_searches(self.layout))

    def has_local_times(self, batch: Batch) -> bool:
        """Whether some of the first times of search or booking have no offset, and so may be on any clock."""
        sources = self.sources.get("searched_at" if self.table == "searches" else "booked_at")
        if not sources:
            return False
        times = batch.table[sources[-1]][:1000]
        if pa.types.is_timestamp(times.type):
            return times.type.tz is None
        return pc.match_substring_regex(parse_text(times), LOCAL_TIME).true_count > 0


def needed_of_searches(layout: LogLayout) -> list[str]:
    """The columns in which a blank rejects a row of the searches."""
    required = [name for name in ("searched_at", "office") if layout.requires("searches", name)]
    return ["search_id", "offer_id", *required]


def _lacks_way_back(routes: dict[str, pa.Array], columns: dict[str, pa.Array]) -> pa.Array:
    """A round trip without its return would pass for a one-way trip. A cancellation need not give it."""
    lacking = pc.and_(routes["inbound_origin"].is_valid(), columns["inbound_departure"].is_null())
    if "passengers" in columns:
        lacking = pc.and_(lacking, pc.greater_equal(columns["passengers"], 0))
    return pc.if_else(lacking, "inbound_departure is missing", None)


def _user_marks(cells: pa.Table, count: int) -> pa.Array:
    """A number for each user, so that no id is stored, as it may be an address."""
    if not cells.num_columns:
        return pa.nulls(count, pa.int64())
    columns, _ = typed_columns({USER: _joined(cells.columns)}, {USER: "id"}, FileHabits(None))
    users = columns[USER].dictionary_encode()
    return digests(users.dictionary, "<i8").take(users.indices)


def _joined(parts: list[pa.ChunkedArray]) -> pa.Array:
    return (
        flat(parts[0])
        if len(parts) == 1
        else pc.binary_join_element_wise(*map(parse_text, parts), " ")
    )


@dataclass
class Task:
    number: int
    file: LogFile
    piece: Piece
    tally: dict[str, int] = field(
        default_factory=lambda: {"read": 0, "end": 0, "local_times": False}
    )
    """Counted by the reader, so that it can be checked against what the SQL kept and rejected."""

    def rows(self, overlap: bool = False) -> Iterator[pa.Table]:
        """The typed rows. With `overlap`, a further thread unpacks and splits the next ones meanwhile."""
        file = self.file
        columns = list(dict.fromkeys([*file.used, *file.passenger_columns, *file.user_columns]))
        self.tally = {"read": 0, "end": 0, "local_times": False}
        batches = file.source.batches(columns, self.piece)
        for batch in read_ahead(batches) if overlap else batches:
            if not self.tally["read"]:
                self.tally["local_times"] = self.file.has_local_times(batch)
            self.tally["read"] += len(batch.table) + len(batch.broken)
            self.tally["end"] = batch.end
            if len(batch.table) or batch.broken:
                yield self.file.typed(batch, self.number)


@dataclass
class EmptyTask(Task):
    """Stands for a file that was not delivered. `file` is another day's, and gives only the columns."""

    def rows(self, overlap: bool = False) -> Iterator[pa.Table]:
        return iter(())


def plan_tasks(
    paths: list[Path],
    table: Table,
    layout: str | LogLayout,
    date_order: str | None,
    encoding: str | None = None,
) -> list[Task]:
    """Check the header of each of a log's files, which are in name order, and cut the files into tasks.

    Raises:
        InputError: A file lacks a column that the layout needs.
    """
    chosen = (
        _recognise(paths[0], table, encoding) if layout == "auto" else find_layout(layout, table)
    )
    root = _common_folder(paths)
    files = [
        LogFile(
            path, table, chosen, date_order, encoding, path.relative_to(root).as_posix(), number
        )
        for number, path in enumerate(paths)
    ]
    unused = EXTRAS.keys() - {name for file in files for name in file.extras()}
    for file in files:
        file.kinds = {name: kind for name, kind in file.kinds.items() if name not in unused}
    size = min(
        max(sum(path.stat().st_size for path in paths) // 32, PIECE_BYTES[0]), PIECE_BYTES[1]
    )
    pieces = [(file, piece) for file in files for piece in file.source.pieces(size)]
    return [Task(number, file, piece) for number, (file, piece) in enumerate(pieces)]


def mark_users(tasks: list[Task]) -> None:
    """Have the tasks of a search log also read who searched, if any of its files says so."""
    files = list(dict.fromkeys(task.file for task in tasks))
    for file in files:
        file.find_users()
    has_users = any(file.user_columns for file in files)
    for file in files:
        file.marks_users = has_users


def _common_folder(paths: list[Path]) -> Path:
    """The paths are in order, so what the first and the last share, all do."""
    return next(folder for folder in paths[0].parents if folder in paths[-1].parents)


def _recognise(path: Path, table: Table, encoding: str | None) -> LogLayout:
    if table == "searches":
        return AMADEUS if holds_responses(path) else STANDARD
    marks = ["rloc", "brd_port", "brd_time"]
    header = open_source(path, [*marks, *ESSENTIAL[table]], encoding).header
    return MIDT if len(locate(path, header, marks, ())) == len(marks) else STANDARD
