"""A search log with a row per offer, ranked as the server would rank each of its searches."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tripchoice.flights.logs.files import LogFile, plan_tasks
from tripchoice.flights.logs.layouts import COLUMNS, LogLayout, find_layout
from tripchoice.ranking.blocks import Block, id_keys
from tripchoice.ranking.cells import with_parsed
from tripchoice.ranking.offers import extra_columns, rank_offers
from tripchoice.ranking.sources import Request
from tripchoice.tables import table_columns
from tripchoice.tables.files import find_files
from tripchoice.tables.source import Batch

_KNOWN = COLUMNS["searches"]


class SearchLog:
    """Reads and scores the rows of a log."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.parsed_columns = (
            ["search_id", "offer_id", "office", "price"] if request.adds_types else []
        )
        paths = find_files(request.path)
        tasks = plan_tasks(
            paths, "searches", _layout(request), request.date_order, request.encoding
        )
        self.files = list(dict.fromkeys(task.file for task in tasks))

    def blocks(self) -> Iterator[Block]:
        for file in self.files:
            for batch in file.source.batches(list(dict.fromkeys(file.source.header))):
                yield self._block(file, batch)

    def _block(self, file: LogFile, batch: Batch) -> Block:
        """A row that could not be split into cells keeps its place, as a blank one."""
        offers = file.typed(batch, task=0)
        given = _cells(file, batch)
        if batch.broken:
            order = np.argsort(offers["row_in_task"].to_numpy(), kind="stable")
            offers = offers.take(order)
            given = given.take(pa.array(order, mask=order >= len(given)))
        if self.parsed_columns and file.sources.get("price"):
            own = file.sources["price"][0]
            given = with_parsed(given, pa.table({own: offers["price"]}), [own])
        return Block(given, offers, id_keys([offers["search_id"]]))

    def score(self, offers: pa.Table) -> pa.Table:
        return rank_offers(
            self.request.model, offers, rates=self.request.rates, currency=self.request.currency
        )


def _cells(file: LogFile, batch: Batch) -> pa.Table:
    source = file.source
    names = [source.spelt[source.header.index(own)] for own in batch.table.column_names]
    columns = [source.as_given(batch, own) for own in batch.table.column_names]
    return pa.table(columns, names)


def _layout(request: Request) -> LogLayout:
    """The log's layout, which keeps the model's own columns and does without what only matching needs."""
    layout = find_layout(request.search_layout or "standard", "searches")
    scoring = request.model.scoring_layout
    extras = extra_columns(scoring)
    encoding = layout.encoding or request.encoding
    header = table_columns(request.path, [*_KNOWN, *extras], encoding=encoding)
    named = {*header, *layout.columns, *layout.values}

    keep = {
        name: "text" if name in scoring.text_columns else "number"
        for name in extras
        if name in named
    }
    values = dict(layout.values)
    columns = dict(layout.columns)
    if "offer_id" not in named:
        values["offer_id"] = ""
    # With no column to spare, these cannot be there under other names.
    if set(header) <= {*_KNOWN, *extras}:
        columns |= {name: None for name in ("searched_at", "office") if name not in named}
    return layout.model_copy(
        update={"keep": keep | layout.keep, "values": values, "columns": columns}
    )
