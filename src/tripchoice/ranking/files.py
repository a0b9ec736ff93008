"""Ranking a file of any size."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from tripchoice.choice.files import blaming, column_types
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel
from tripchoice.models.scoring import rank_table
from tripchoice.outputs import guard_output
from tripchoice.tables import check_output, iter_table, read_table, table_columns, write_table

_ROWS_PER_BATCH = 250_000


class _ScatteredSessionError(Exception):
    pass


def rank_file(model: ChoiceModel, sessions: str | Path, out: str | Path) -> None:
    """Write the rows of `sessions` in their order, plus `probability` and `rank`.

    Where the rows of each session are adjacent the file streams through; otherwise it is held in memory.
    """
    guard_output(out, tables=[sessions])
    check_output(out)
    layout = model.scoring_layout
    kinds = column_types(layout)
    if Path(sessions).suffix.lower() == ".parquet":  # typed already, and to be passed on as it is
        kinds = {}
    request: dict[str, Any] = {"optional": layout.columns, **kinds}
    if clash := {"probability", "rank"}.intersection(layout.columns, table_columns(sessions)):
        raise InputError(f"{sessions}: the output would overwrite the model's column '{clash.pop()}'. Rename it.")
    with blaming(sessions):
        try:
            frames = _whole_sessions(iter_table(sessions, batch_rows=_ROWS_PER_BATCH, **request), layout.session)
            ranked = _one_ahead(rank_table(model, frame) for frame in _one_ahead(frames))
            write_table(tqdm(ranked, desc="Ranking", unit=" batches", disable=None, leave=False), out)
        except _ScatteredSessionError:
            write_table(rank_table(model, read_table(sessions, **request)), out)


def _whole_sessions(batches: Iterator[pd.DataFrame], session: str) -> Iterator[pd.DataFrame]:
    """The same rows, cut between sessions."""
    seen: set[object] = set()
    held = next(batches)
    for batch in batches if session in held else ():
        continues = (batch[session] == held[session].iloc[-1]).to_numpy(bool, na_value=False)
        tail = len(batch) if continues.all() else int(continues.argmin())
        held = pd.concat([held, batch[:tail]], ignore_index=True) if tail else held
        if tail < len(batch):
            yield _if_new(held, session, seen)
            held = batch[tail:]
    yield _if_new(held, session, seen) if seen else held


def _if_new(frame: pd.DataFrame, session: str, seen: set[object]) -> pd.DataFrame:
    ids = frame[session].unique().tolist()
    if not seen.isdisjoint(ids):
        raise _ScatteredSessionError
    seen.update(ids)
    return frame


def _one_ahead(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Makes the next frame in a thread while the caller works on this one."""
    source = iter(frames)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (frame := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield frame
