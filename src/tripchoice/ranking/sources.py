"""What the kinds of input to `rank` have in common."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from tripchoice.models.base import ChoiceModel
from tripchoice.ranking.blocks import Block


@dataclass(frozen=True)
class Request:
    """The arguments of `rank_file` that say how to read and score."""

    model: ChoiceModel
    path: str | Path
    rates: Mapping[str, float] | None
    currency: str | None
    encoding: str | None
    search_layout: str | None
    date_order: str | None
    adds_types: bool
    """Whether text is read and a format with types is written. The model's columns then go out as they were parsed."""


class Offers(Protocol):
    parsed_columns: list[str]
    """The columns whose type in the output is settled by the reading."""

    def blocks(self) -> Iterator[Block]:
        """All the rows, from the start."""

    def score(self, offers: pa.Table) -> pa.Table:
        """The results for some whole sessions."""
