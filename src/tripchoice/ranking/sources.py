"""What the kinds of input to `rank` have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tripchoice.models.base import ChoiceModel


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
