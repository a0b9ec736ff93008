"""Amadeus Flight Offers Search responses, ranked as the server would rank each of them."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.logs.amadeus import (
    Row,
    envelope_of,
    read_line,
)
from tripchoice.flights.logs.layouts import COLUMNS
from tripchoice.flights.logs.offers import typed_rows
from tripchoice.ranking.blocks import Block
from tripchoice.ranking.offers import converting_layout, rank_screened, screen
from tripchoice.ranking.sources import Request
from tripchoice.tables.files import find_files, partition_values, reading
from tripchoice.tables.formats import json_documents
from tripchoice.tables.values import flat

_KINDS = {name: kind for name, kind in COLUMNS["searches"].items() if name != "position"}
_ROWS_PER_BLOCK = 20_000  # they are Python objects until then


class Responses:
    """Reads and scores responses. Each is one search, and each of its offers becomes a row of our log layout."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.layout = converting_layout(request.model, request.rates, request.currency)
        self.parsed_columns = list(_KINDS)

    def blocks(self) -> Iterator[Block]:
        numbers = count()
        for file in find_files(self.request.path):
            with reading(file):
                rows: list[Row] = []
                for line, response in json_documents(file, self.request.encoding):
                    rows += _rows_of(response, file, line, next(numbers))
                    if len(rows) >= _ROWS_PER_BLOCK:
                        yield _block(rows)
                        rows = []
                if rows:
                    yield _block(rows)

    def score(self, offers: pa.Table) -> pa.Table:
        responses = offers["response"].to_numpy()
        searches = np.unique(responses, return_inverse=True)[1]
        columns = {name: flat(offers[name]) for name in COLUMNS["searches"]}
        columns["search_id"] = pa.array(searches).cast(pa.string())
        return rank_screened(
            self.request.model, screen(self.layout, columns, flat(offers["unread"]), searches, {})
        )


def _rows_of(response: Any, file: Path, line: int, number: int) -> list[Row]:
    rows, faults = read_line(response, "this")
    from_folders = envelope_of(partition_values(file))
    ids = [row["search_id"] for row in rows if row.get("search_id") is not None]
    search = {"search_id": ids[0] if ids else f"{file.name}:{line}", "response": number}
    return [
        from_folders | row | search | {"unread": fault}
        for row, fault in zip(rows, faults, strict=True)
    ]


def _block(rows: list[Row]) -> Block:
    columns, unread = typed_rows(rows)
    set_aside = pa.array([row["unread"] for row in rows], pa.string())
    responses = np.array([row["response"] for row in rows], np.uint64)
    offers = pa.table(columns | {"unread": pc.coalesce(set_aside, unread), "response": responses})
    return Block(offers.select(list(_KINDS)), offers, responses)
