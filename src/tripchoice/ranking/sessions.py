"""A table of sessions, with the columns that the model was trained on."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.choice.choices import read_choices
from tripchoice.choice.files import FILE, column_types
from tripchoice.choice.identity import keep_files_apart
from tripchoice.errors import InputError
from tripchoice.models.scoring import ranking_columns
from tripchoice.ranking.blocks import BLOCK_ROWS, Block, id_keys, joined
from tripchoice.ranking.cells import with_parsed
from tripchoice.ranking.offers import converting_layout
from tripchoice.ranking.sources import Request
from tripchoice.tables import iter_as_given, table_columns
from tripchoice.tables.files import find_files
from tripchoice.tables.large import frame_on_disk, tables_on_disk

_SAMPLE_ROWS = 20_000


class SessionTable:
    """Reads and scores rows of sessions."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.model = request.model
        self.layout = converting_layout(self.model, request.rates, request.currency)
        parsed = [name for name in self.layout.columns if name != self.layout.earlier_choice]
        self.parsed_columns = parsed if request.adds_types else []
        files = find_files(request.path)
        self.evidence: list[str] = []
        """Columns that the model does without, but that show whether files with the same ids hold the same sessions."""
        self._numbers: dict[str, int] = {}
        self.own_ids = False
        """Whether each file is known to number its own sessions."""
        if len(files) > 1:
            telling = (self.model.layout_.choice, self.model.layout_.time)
            self.evidence = [name for name in telling if name and name not in self.layout.columns]
            self.own_ids = self._number_their_own(files[:2])
        self.has_history = any(map(self._has_earlier_choices, files))
        """Whether one session's choice may bear on any other session, so that all need `score_all`."""

    def _has_earlier_choices(self, file: Path) -> bool:
        choice = self.layout.earlier_choice
        if choice is None:
            return False
        return choice in table_columns(file, self.layout.columns, encoding=self.request.encoding)

    def _number_their_own(self, files: list[Path]) -> bool:
        """Judged by the first rows, where such files share ids. Other cases are judged when their rows are scored."""
        session = self.layout.session
        try:
            heads = [next(self._tables(file, _SAMPLE_ROWS))[0].to_pandas() for file in files]
            frame = pd.concat(heads, ignore_index=True)
            return not self._with_files_apart(frame)[session].equals(frame[session])
        except InputError:
            return False

    def _column_types(self) -> dict[str, Any]:
        types = column_types(self.layout)
        types["text"] += filter(None, [*self.evidence, self.layout.earlier_choice])
        return types

    def _tables(self, path: str | Path, rows: int) -> Iterator[tuple[pa.Table, pa.Table]]:
        required = self.layout.required_columns
        return iter_as_given(
            path,
            required,
            optional=[
                name for name in [*self.layout.columns, *self.evidence] if name not in required
            ],
            file_names=FILE,
            encoding=self.request.encoding,
            batch_rows=rows,
            **self._column_types(),
        )

    def blocks(self) -> Iterator[Block]:
        rows_before = 0
        ids: list[str] = []
        for offers, given in self._tables(self.request.path, BLOCK_ROWS):
            _require_ids(offers, self.layout.session, rows_before)
            rows_before += len(offers)
            offers = self._with_file_numbers(offers)
            ids = ids or self._id_columns(offers)
            keys = id_keys([offers[name] for name in ids if name in offers.column_names])
            yield Block(with_parsed(given, offers, self.parsed_columns), offers, keys)

    def _with_file_numbers(self, offers: pa.Table) -> pa.Table:
        files = offers[FILE].combine_chunks()
        numbers = [
            self._numbers.setdefault(name, len(self._numbers))
            for name in files.dictionary.to_pylist()
        ]
        return offers.drop_columns(FILE).append_column(
            FILE, pa.array(numbers, pa.int32()).take(files.indices)
        )

    def _id_columns(self, offers: pa.Table) -> list[str]:
        """The session's id always suffices. More columns keep the groups small where ids are much reused."""
        session, panel = self.layout.session, self.layout.panel
        ids = [session, FILE] if self.own_ids else [session]
        if panel and panel in offers.column_names:
            pairs = (
                offers.select([session, panel]).drop_null().group_by([session, panel]).aggregate([])
            )
            if len(pairs) > len(pairs[session].unique()):
                ids.append(panel)
        return ids

    def score(self, offers: pa.Table) -> pa.Table:
        """The results for the offers of some whole sessions."""
        return self._score_frame(_as_frame([self._with_distinct_ids(offers)]))

    def score_all(self, offers: Iterator[pa.Table]) -> pa.Table:
        """The results for the whole input, which stays in temporary files."""
        text = self._column_types()["text"]
        stored = tables_on_disk(map(self._with_distinct_ids, offers), coded=text)
        return self._score_frame(frame_on_disk(stored, _as_frame))

    def _with_distinct_ids(self, offers: pa.Table) -> pa.Table:
        if not self.own_ids:
            return offers
        session = self.layout.session
        ids = pc.binary_join_element_wise(offers[FILE].cast(pa.string()), offers[session], ":")
        return offers.drop_columns(session).append_column(session, ids)

    def _score_frame(self, frame: pd.DataFrame) -> pa.Table:
        if len(self._numbers) > 1 and not self.own_ids:
            frame = self._with_files_apart(frame)
        return pa.table(ranking_columns(self.model, self.layout.sets(frame)))

    def _with_files_apart(self, frame: pd.DataFrame) -> pd.DataFrame:
        trained = self.model.layout_
        layout = self.layout.model_copy(update={"time": trained.time})
        return keep_files_apart(frame, layout, frame[FILE], _known_choices(frame, trained.choice))


def _as_frame(tables: list[pa.Table]) -> pd.DataFrame:
    return joined(tables).to_pandas(split_blocks=True, ignore_metadata=True)


def _known_choices(frame: pd.DataFrame, name: str | None) -> np.ndarray | None:
    if name and name in frame:
        with suppress(InputError):  # ranking needs no choices, so they may be anything
            return read_choices(frame[name], name)
    return None


def _require_ids(offers: pa.Table, name: str, rows_before: int) -> None:
    """Checked here, where a row's number is still known."""
    if offers[name].null_count:
        row = rows_before + pc.index(offers[name].is_null(), True).as_py() + 1
        raise InputError(
            f"Column '{name}' is blank in row {row:,} of the data. Fill it in or remove the row."
        )
