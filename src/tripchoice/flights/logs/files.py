"""A log's files, checked against their layout and cut into tasks that threads or executors read on their own."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.errors import DataWarning, InputError, examples
from tripchoice.flights.logs.amadeus import Responses, holds_responses
from tripchoice.flights.logs.layouts import AMADEUS, ESSENTIAL, MIDT, RARE, STANDARD, LogLayout, Table, find_layout
from tripchoice.flights.logs.typed import TYPES, typed_columns
from tripchoice.tables.files import find_files
from tripchoice.tables.formats import open_source
from tripchoice.tables.habits import FileHabits
from tripchoice.tables.header import locate
from tripchoice.tables.source import Batch, Piece
from tripchoice.tables.values import flat, parse_text

DISPENSABLE = {"searches": {"currency"}, "bookings": {"price", "currency", "outbound_flights", "inbound_flights"}}
"""Matching is weaker without these, but not wrong."""
PIECE_BYTES = (16 << 20, 128 << 20)
"""The least and the most that one task reads. It does not depend on the cores, so neither do the outputs."""
OFFER_COLUMNS = {"offer_id", "outbound_flights", "outbound_arrival", "price"}


class LogFile:
    def __init__(self, path: Path, table: Table, layout: LogLayout, date_order: str | None, name: str) -> None:
        self.table, self.layout, self.kinds = table, layout, layout.kinds(table)
        sources = layout.sources(table)
        rare = RARE[table] - (set() if layout is MIDT else layout.columns.keys())
        wanted = [own for names in sources.values() for own in names]
        usual = [own for name, names in sources.items() if name not in rare for own in names]
        self.source = Responses(path, wanted, name) if layout.row_per == "response" else open_source(path, usual)
        found = locate(path, self.source.header, wanted, ())
        self.sources = {name: [found[own] for own in names] for name, names in sources.items() if {*names} <= {*found}}
        self._check_columns(
            {name: names for name, names in sources.items() if name not in {*rare, *self.sources}}, wanted
        )
        by_kind = {
            kind: [own for name, names in self.sources.items() if self.kinds[name] == kind for own in names]
            for kind in TYPES
        }
        self.habits = FileHabits(
            self.source,
            numbers=by_kind["number"],
            times=list(dict.fromkeys(by_kind["instant"] + by_kind["clock"])),
            mark=layout.decimal_mark,
            date_order=layout.date_order or date_order,
            number_cure="Set `decimal_mark` in the layout.",
            date_cure="Set the date order to day-first or month-first (--date-order, or `date_order`).",
        )

    def _check_columns(self, absent: dict[str, tuple[str, ...]], wanted: list[str]) -> None:
        path, table = self.source.path, self.table
        if table == "searches" and not OFFER_COLUMNS & self.sources.keys():
            raise InputError(
                f"{path} has no offers: no column holds an offer's id, flights or price. Requests alone do not say "
                "what the traveller was shown, so no choice set can be built from them. Export a row per offer "
                "shown or, if the file has offers under other names, map them in a layout (--search-layout)."
            )
        used = {own for names in self.sources.values() for own in names}
        # With no column to spare, an absent one cannot be there under another name.
        all_used = not any(own and own not in used for own in self.source.header)
        spared = DISPENSABLE[table] | {
            name for name in absent if all_used and name.startswith(("inbound", "passengers"))
        }
        if missing := [
            own
            for name, names in absent.items()
            if name not in spared or self.layout.columns.get(name)
            for own in names
        ]:
            try:
                locate(path, self.source.header, wanted, missing)
            except InputError as error:
                option = "--search-layout" if table == "searches" else "--booking-layout"
                raise InputError(
                    f"{error} A layout ({option}) maps a file's columns to those of the {table}."
                ) from None
        if absent:
            message = (
                f"{path} has no column {examples(absent, 6)}. If it is there under another name, map it in a layout."
            )
            warnings.warn(message, DataWarning, stacklevel=2)

    @property
    def schema(self) -> pa.Schema:
        """Of the rows that the extraction's SQL sees."""
        origin = {"task_number": pa.int32(), "row_in_task": pa.int64(), "unread": pa.string()}
        origin |= {"one_direction": pa.bool_()} if self.table == "bookings" else {}
        return pa.schema({name: TYPES[kind] for name, kind in self.kinds.items()} | origin)

    def typed(self, batch: Batch, task: int) -> pa.Table:
        """The batch in our columns. `unread` says why a row could not be split or parsed."""
        count = len(batch.table)
        cells = {name: _joined([batch.table[own] for own in names]) for name, names in self.sources.items()}
        defaults = {"passengers": 1} if self.table == "bookings" and "passengers" not in cells else {}
        cells |= {name: pa.repeat(str(value), count) for name, value in (defaults | self.layout.values).items()}
        columns, unread = typed_columns(cells, self.kinds, self.habits, self.layout.time_zone)
        columns |= {"task_number": pa.repeat(pa.scalar(task, pa.int32()), count), "row_in_task": batch.rows}
        columns |= {"unread": unread, "one_direction": pa.repeat(self.layout.row_per == "direction", count)}
        table = pa.table(columns, schema=self.schema)
        if not batch.broken:
            return table
        broken = [{"task_number": task, "row_in_task": row, "unread": why} for row, why in batch.broken]
        return pa.concat_tables([table, pa.Table.from_pylist(broken, self.schema)])


def _joined(parts: list[pa.ChunkedArray]) -> pa.Array:
    return flat(parts[0]) if len(parts) == 1 else pc.binary_join_element_wise(*map(parse_text, parts), " ")


@dataclass
class Task:
    number: int
    file: LogFile
    piece: Piece
    tally: dict[str, int] = field(default_factory=lambda: {"read": 0, "end": 0})
    """Counted by the reader, so that it can be checked against what the SQL kept and rejected."""

    def rows(self) -> Iterator[pa.Table]:
        columns = list(dict.fromkeys(own for names in self.file.sources.values() for own in names))
        self.tally = {"read": 0, "end": 0}
        for batch in self.file.source.batches(columns, self.piece):
            self.tally = {"read": self.tally["read"] + len(batch.table) + len(batch.broken), "end": batch.end}
            if len(batch.table) or batch.broken:
                yield self.file.typed(batch, self.number)


def plan_tasks(path: str | Path, table: Table, layout: str | LogLayout, date_order: str | None) -> list[Task]:
    paths = find_files(path)
    chosen = _recognise(paths[0], table) if layout == "auto" else find_layout(layout, table)
    root = Path(*_common_parts(paths))
    files = [LogFile(path, table, chosen, date_order, path.relative_to(root).as_posix()) for path in paths]
    size = min(max(sum(path.stat().st_size for path in paths) // 32, PIECE_BYTES[0]), PIECE_BYTES[1])
    pieces = [(file, piece) for file in files for piece in file.source.pieces(size)]
    return [Task(number, file, piece) for number, (file, piece) in enumerate(pieces)]


def _common_parts(paths: list[Path]) -> list[str]:
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    return [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]


def _recognise(path: Path, table: Table) -> LogLayout:
    if table == "searches":
        return AMADEUS if holds_responses(path) else STANDARD
    marks = ["rloc", "brd_port", "brd_time"]
    header = open_source(path, [*marks, *ESSENTIAL[table]]).header
    return MIDT if len(locate(path, header, marks, ())) == len(marks) else STANDARD
