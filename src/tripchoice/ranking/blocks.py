"""Scoring rows a block at a time, although the offers of one session must be scored together.

Where the rows of each session are adjacent, blocks are cut between sessions and stream through. Otherwise they are
put on disk, scored there by groups of whole sessions or all at once, and read back in their order.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather as feather
from tqdm import tqdm

from tripchoice.tables.values import flat
from tripchoice.threads import read_ahead

BLOCK_ROWS = 250_000
_KEYS = 2**40
_KEY, _ROW = "\0key", "\0row"

Scored = tuple[pa.Table, pa.Table]
"""Some of the user's rows, and their results."""
Scorer = Callable[[Iterator[Scored]], Iterator[Scored]]
"""Takes pairs of any table and the offers of some whole sessions, and puts a row of results for each offer."""

_progress = partial(tqdm, unit=" blocks", disable=None, leave=False)


class NotStreamableError(Exception):
    """What has been written so far would not hold for the later rows."""


@dataclass(frozen=True)
class Block:
    """Consecutive rows of the input."""

    given: pa.Table
    """The user's cells."""
    offers: pa.Table
    """What the scorer needs, parsed."""
    keys: np.ndarray
    """Equal for rows that may be of one session. The scorer tells such rows apart."""

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice) -> "Block":
        return Block(self.given[rows], self.offers[rows], self.keys[rows])

    def followed_by(self, other: "Block") -> "Block":
        if self.given.schema != other.given.schema:
            raise NotStreamableError
        given = pa.concat_tables([self.given, other.given])
        return Block(
            given, joined([self.offers, other.offers]), np.concatenate([self.keys, other.keys])
        )


def id_keys(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """A hash of each row's ids. It is the same however a file spells them, as `7`, `007` or `7.0`."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        coded = flat(column).dictionary_encode(null_encoding="encode")
        spelt = pc.utf8_trim_whitespace(coded.dictionary.cast(pa.string()).fill_null(""))
        plain = pc.replace_substring_regex(spelt, r"^0+|\.0*$", "")
        hashes = pd.util.hash_array(plain.to_numpy(zero_copy_only=False), categorize=False)
        keys = keys * np.uint64(31) + hashes[coded.indices.to_numpy()]
    return keys


def score_here(score: Callable[[pa.Table], pa.Table], pairs: Iterator[Scored]) -> Iterator[Scored]:
    """The `Scorer` of this process."""
    return ((kept, score(offers)) for kept, offers in pairs)


def score_streaming(blocks: Iterator[Block], score: Scorer) -> Generator[Scored]:
    """The user's cells and their scores, in order. Reading, scoring and the caller's work overlap.

    Raises:
        NotStreamableError: A session's rows lie apart, or the columns change from one file to another.
    """
    whole = read_ahead(_cut_between_sessions(blocks))
    return read_ahead(score((block.given, block.offers) for block in _progress(whole, "Ranking")))


def _cut_between_sessions(blocks: Iterator[Block]) -> Iterator[Block]:
    seen: set[int] = set()
    held = next(blocks)
    for block in blocks:
        continues = block.keys == held.keys[-1]
        taken = len(block) if continues.all() else int(continues.argmin())
        if len(held) + len(block) <= BLOCK_ROWS:
            taken = len(block)
        held = held.followed_by(block[:taken])
        if taken < len(block):
            seen.update(pd.unique(held.keys).tolist())
            if not seen.isdisjoint(pd.unique(block.keys[taken:]).tolist()):
                raise NotStreamableError
            yield held
            held = block[taken:]
        elif not seen.isdisjoint(pd.unique(block.keys).tolist()):
            raise NotStreamableError
    yield held


class _WaitingCells:
    """The user's cells, on disk until their scores are known."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.starts = [0]

    def keep(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """The same blocks, each after its cells are stored."""
        for number, block in enumerate(blocks):
            feather.write_feather(block.given, self.scratch / f"given-{number}", compression="lz4")
            self.starts.append(self.starts[-1] + len(block))
            yield block

    def beside(self, scores: Callable[[int, int], pa.Table]) -> Iterator[Scored]:
        """Each block's cells, and the `scores` from its first row up to the next block's."""
        for number, (start, end) in enumerate(pairwise(self.starts)):
            given = feather.read_table(self.scratch / f"given-{number}", memory_map=False)
            yield given, scores(start, end)


def score_at_once(
    score: Callable[[Iterator[pa.Table]], pa.Table], blocks: Iterator[Block], scratch: Path
) -> Iterator[Scored]:
    """The user's cells and their scores, in order, where `score` needs the offers of all the blocks."""
    cells = _WaitingCells(scratch)
    scores = score(block.offers for block in cells.keep(blocks))
    yield from cells.beside(lambda start, end: scores[start:end])


def score_on_disk(score: Scorer, blocks: Iterator[Block], scratch: Path) -> Iterator[Scored]:
    """The user's cells and their scores, in order, wherever a session's rows lie. All blocks are read first."""
    cells = _WaitingCells(scratch)
    for number, block in enumerate(cells.keep(_progress(blocks, "Reading"))):
        start = cells.starts[number]
        rows = np.arange(start, start + len(block))
        keys = (block.keys % np.uint64(_KEYS)).astype(np.int64)
        offers = block.offers.append_column(_KEY, pa.array(keys)).append_column(
            _ROW, pa.array(rows)
        )
        _store(offers.take(np.argsort(keys, kind="stable")), scratch / f"offers-{number}")

    by_key = sorted(scratch.glob("offers-*"))
    bounds = np.linspace(0, _KEYS, cells.starts[-1] // BLOCK_ROWS + 2).astype(np.int64)
    groups = read_ahead(_rows_between(by_key, _KEY, low, high) for low, high in pairwise(bounds))
    filled = filter(len, _progress(groups, "Scoring"))
    pairs = ((offers.select([_ROW]), offers.drop_columns([_KEY, _ROW])) for offers in filled)
    for number, (places, scores) in enumerate(score(pairs)):
        _store(scores.append_column(_ROW, places[_ROW]), scratch / f"scores-{number}")

    by_row = sorted(scratch.glob("scores-*"))
    yield from cells.beside(
        lambda start, end: _rows_between(by_row, _ROW, start, end).drop_columns(_ROW)
    )


def _store(table: pa.Table, path: Path) -> None:
    """In one uncompressed piece, so that a range of its rows can be read without the rest."""
    feather.write_feather(
        table.combine_chunks(), path, compression="uncompressed", chunksize=max(len(table), 1)
    )


def _rows_between(files: list[Path], column: str, low: int, high: int) -> pa.Table:
    """The rows in a range of the column that the files are sorted by, in the input's order."""
    parts = []
    for path in files:
        table = feather.read_table(path, memory_map=True)
        start, end = np.searchsorted(table[column].to_numpy(), [low, high])
        parts.append(table.take(np.arange(start, end)))
    return joined(parts).sort_by(_ROW)


def joined(tables: list[pa.Table]) -> pa.Table:
    """The rows of all the tables, with blanks where one lacks a column."""
    return pa.concat_tables(tables, promote_options="permissive")
