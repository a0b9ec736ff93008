"""A table of sessions, with the columns that the model was trained on."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tripchoice.choice.choices import read_choices
from tripchoice.choice.currency import require_currency
from tripchoice.choice.files import column_types
from tripchoice.choice.identity import keep_files_apart
from tripchoice.errors import InputError
from tripchoice.models.scoring import probabilities_and_ranks
from tripchoice.ranking.blocks import BLOCK_ROWS, Block, id_keys
from tripchoice.ranking.cells import with_parsed
from tripchoice.ranking.offers import converting_layout
from tripchoice.ranking.sources import Request
from tripchoice.tables import cells_as_given, iter_table
from tripchoice.tables.files import find_files

_FILE = " file"
_SAMPLE_ROWS = 20_000


class SessionTable:
    """Reads and scores rows of sessions."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.model = request.model
        self.layout = converting_layout(self.model, request.rates, request.currency)
        self.parsed_columns = self.layout.columns if request.adds_types else []
        files = find_files(request.path)
        self.evidence: list[str] = []
        """Columns that the model does without, but that show whether files with the same ids hold the same sessions."""
        self.own_ids = False
        """Whether each file is known to number its own sessions."""
        if len(files) > 1:
            self.evidence = [name for name in (self.model.layout_.choice, self.model.layout_.time) if name]
            self.own_ids = self._number_their_own(files[:2])

    def _number_their_own(self, files: list[Path]) -> bool:
        """Judged by the first rows, where such files share ids. Other cases are judged when their rows are scored."""
        try:
            heads = [next(self._frames(file, _SAMPLE_ROWS, as_given=False)) for file in files]
            frame = pd.concat(heads, ignore_index=True)
            return not self._with_files_apart(frame)[self.layout.session].equals(frame[self.layout.session])
        except InputError:
            return False

    def _frames(self, path: str | Path, rows: int, as_given: bool) -> Iterator[pd.DataFrame]:
        required = self.layout.required_columns
        types = column_types(self.layout)
        types["text"] += self.evidence
        return iter_table(
            path,
            required,
            optional=[name for name in [*self.layout.columns, *self.evidence] if name not in required],
            as_given=as_given,
            file_names=_FILE,
            encoding=self.request.encoding,
            batch_rows=rows,
            **types,
        )

    def blocks(self) -> Iterator[Block]:
        layout = self.layout
        rows_before = 0
        ids: list[str] = []
        for frame in self._frames(self.request.path, BLOCK_ROWS, as_given=True):
            _require_ids(frame[layout.session], rows_before)
            rows_before += len(frame)
            used = [name for name in [*layout.columns, *self.evidence, _FILE] if name in frame]
            offers = pa.Table.from_pandas(frame[used], preserve_index=False).replace_schema_metadata()
            ids = ids or self._id_columns(frame)
            given = with_parsed(cells_as_given(frame), offers, self.parsed_columns)
            yield Block(given, offers, id_keys([offers[name] for name in ids if name in used]))

    def _id_columns(self, frame: pd.DataFrame) -> list[str]:
        """The session's id always suffices. More columns keep the groups small where ids are much reused."""
        session, panel = self.layout.session, self.layout.panel
        ids = [session, _FILE] if self.own_ids else [session]
        if panel and panel in frame and (frame.groupby(session)[panel].nunique() > 1).any():
            ids.append(panel)
        return ids

    def score(self, offers: pa.Table) -> pa.Table:
        frame = offers.to_pandas()
        if self.own_ids:
            session = self.layout.session
            frame[session] = frame[_FILE].cat.codes.astype(str) + ":" + frame[session].astype(str)
        elif frame[_FILE].nunique() > 1:
            frame = self._with_files_apart(frame)
        sets = self.layout.sets(frame)
        if self.model.learns_tastes:  # for a model that does not record its currency, and was told it
            require_currency(sets.currency, self.layout.priced_in)
        probability, rank = probabilities_and_ranks(self.model, sets)
        return pa.table({"probability": probability, "rank": rank})

    def _with_files_apart(self, frame: pd.DataFrame) -> pd.DataFrame:
        trained = self.model.layout_
        layout = self.layout.model_copy(update={"time": trained.time})
        return keep_files_apart(frame, layout, frame[_FILE], _known_choices(frame, trained.choice))


def _known_choices(frame: pd.DataFrame, name: str | None) -> np.ndarray | None:
    if name and name in frame:
        with suppress(InputError):  # ranking needs no choices, so they may be anything
            return read_choices(frame[name], name)
    return None


def _require_ids(ids: pd.Series, rows_before: int) -> None:
    """Checked here, where a row's number is still known."""
    blank = ids.isna().to_numpy()
    if blank.any():
        row = rows_before + blank.argmax() + 1
        raise InputError(f"Column '{ids.name}' is blank in row {row:,} of the data. Fill it in or remove the row.")
