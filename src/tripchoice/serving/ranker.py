"""What the server needs of a loaded model, of either kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from tripchoice.models.protocol import Model
from tripchoice.serving.bodies import Refusal
from tripchoice.serving.settings import ServingSettings

USUAL_REASONS, MOST_REASONS = 3, 20
MOST_SHOWN = 1_000
Reasons = bool | Annotated[int, Field(ge=0, le=MOST_REASONS)]


@dataclass(frozen=True)
class Options:
    """What the query string asks for."""

    reasons: int = 0
    office: str | None = None
    searched_at: str | None = None
    show: int = 0
    """The most offers to show of each search, or 0 for no shortlist."""
    value: str | None = None
    """The field of an offer that a shortlist maximises, in place of bookings."""


def options_of(query: Mapping[str, str]) -> Options:
    return Options(
        reasons=count_of_reasons(query.get("reasons", 0)),
        office=query.get("office"),
        searched_at=query.get("searched_at"),
        show=_count_to_show(query),
        value=query.get("value"),
    )


def _count_to_show(query: Mapping[str, str]) -> int:
    asked = query.get("show")
    if asked is None and "value" in query:
        raise Refusal(
            "show", "it is missing. `value` says what a shortlist is for, so give its size too."
        )
    if asked is None:
        return 0
    if not (len(asked) <= 4 and asked.isdecimal() and 1 <= int(asked) <= MOST_SHOWN):
        raise Refusal("show", f"it must be how many offers to show, from 1 to {MOST_SHOWN:,}.")
    return int(asked)


def count_of_reasons(asked: object) -> int:
    word = str(asked).lower()
    word = {"true": str(USUAL_REASONS), "false": "0", "none": "0"}.get(word, word)
    if not (len(word) <= 2 and word.isdecimal() and int(word) <= MOST_REASONS):
        raise Refusal(
            "reasons", f"it must be true, false, or how many to give, from 0 to {MOST_REASONS}."
        )
    return int(word)


class Ranker(ABC):
    options: tuple[str, ...] = ()
    """The fields of `Options` that it reads."""

    def __init__(self, model: Model, number: int | None, settings: ServingSettings) -> None:
        self.model, self.number, self.settings = model, number, settings
        self.version: str = model.version
        self.family: str = model.pooled.name

    @abstractmethod
    def answer(self, body: Any, options: Options) -> bytes:
        """The JSON answer to any parsed body. Raises Refusal."""

    def plain(self, content: bytes, options: Options) -> Any:
        """As `quick`, for a body that is plain enough to need no parsing."""
        return None

    def quick(self, body: Any, options: Options) -> Any:
        """The checked request if it is light enough for `answer_together`, or else None."""
        return None

    def answer_together(self, requests: list[Any]) -> list[bytes]:
        raise NotImplementedError

    @abstractmethod
    def warm_up(self) -> None:
        """Score a search, so that no caller pays for first use and a model that cannot score never goes live."""

    @abstractmethod
    def types(self) -> tuple[Any, Any]:
        """The types of requests and of answers, for the OpenAPI document."""

    @cached_property
    @abstractmethod
    def examples(self) -> dict[str, Any]:
        """What the page at / shows: `searches`, each with a `title` and a request `body`, and how to lay them out."""
