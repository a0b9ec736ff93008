"""Offers as rows of the table that a model was trained on. One type both checks them and documents them."""

from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from tripchoice.choice.columns import as_category
from tripchoice.choice.layout import Layout
from tripchoice.choice.sets import ChoiceSets
from tripchoice.serving.bodies import Refusal, list_of, validated

_LARGEST = 1e15
_ROLES = {
    "session": "Rows that share it are one search. Without it, the whole request is one search.",
    "price": "The price.",
    "duration": "Minutes of travel.",
    "stay": "Minutes at the destination; null for a one-way trip.",
    "stops": "How often the traveller changes.",
    "carrier": "The carrier.",
    "currency": "The same for all offers of a search.",
    "departure": "When the outbound flight leaves, in {clock_unit} from local midnight.",
    "arrival": "When the outbound flight lands, in {clock_unit} from local midnight.",
    "return_departure": "When the return flight leaves, in {clock_unit} from local midnight.",
}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Price = Annotated[float, Field(ge=0, le=_LARGEST), BeforeValidator(_not_boolean)]
Text = str | int | float | bool | None


@dataclass(frozen=True)
class Offers:
    """The checked offers of one request."""

    searches: list[int]
    """Each offer's search, numbered from 0."""
    numbers: np.ndarray
    """(numeric columns, offers)."""
    text: list[list[Any]]

    def __len__(self) -> int:
        return len(self.searches)


class RowFormat:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        used = dict.fromkeys([*layout.offer_columns, *layout.context, *layout.market])
        self.text = [name for name in used if name in layout.text_columns]
        self.numeric = [name for name in used if name not in self.text]
        self.required = [name for name in layout.required_columns if name in used]
        names = filter(None, [layout.session, *used, layout.currency])
        self.row_type: Any = TypedDict("Offer", {name: self._type(name) for name in names})  # type: ignore[misc]
        self.row_type.__doc__ = "A row of the table that the model was trained on. Other columns are ignored."
        self._adapter = list_of(self.row_type)

    def _type(self, name: str) -> Any:
        layout = self.layout
        role = next((role for role in _ROLES if getattr(layout, role) == name), None)
        about = "Describes the offer." if name in layout.offer_columns else "Describes the search or traveller."
        kind: Any = float | None if name in self.numeric else Text
        if role == "price" and layout.engineered:  # an offer without a fare cannot be on sale
            kind = Price
        kind = Annotated[kind, Field(description=_ROLES[role].format(clock_unit=layout.clock_unit) if role else about)]
        return kind if name in self.required else NotRequired[kind]

    def read(self, rows: list[Any], field: str = "offers") -> Offers:
        rows = validated(self._adapter, rows, field)
        numbers = np.array([[row.get(name) for row in rows] for name in self.numeric], dtype=np.float64)
        if np.count_nonzero(extreme := np.abs(numbers) > _LARGEST):
            column, row = np.argwhere(extreme)[0]
            raise Refusal(f"{field}[{row}].{self.numeric[column]}", f"it must lie within ±{_LARGEST:g}.")
        searches = number_searches(rows, self.layout.session, field)
        if self.layout.currency:
            require_one_currency(rows, searches, self.layout.currency, field, {})
        return Offers(searches, numbers, [[row.get(name) for row in rows] for name in self.text])

    def sets(self, requests: list[Offers]) -> ChoiceSets:
        """The offers of several requests as one table, in which no two requests share a search."""
        searches, first = [], 0
        for offers in requests:
            searches.append(np.array(offers.searches) + first)
            first += len(offers)
        table: dict[str, Any] = {self.layout.session: np.concatenate(searches)}
        table |= zip(self.numeric, np.concatenate([offers.numbers for offers in requests], axis=-1), strict=True)
        table |= {name: [*chain(*(offers.text[at] for offers in requests))] for at, name in enumerate(self.text)}
        return self.layout.sets(table)


def number_searches(rows: list[dict[str, Any]], key: str, field: str) -> list[int]:
    ids = [row.get(key) for row in rows]
    if ids.count(ids[0]) == len(ids):
        return [0] * len(ids)
    if None in ids:
        raise Refusal(f"{field}[{ids.index(None)}].{key}", "give it for every offer or for none.")
    numbers: dict[str, int] = {}
    return [numbers.setdefault(label, len(numbers)) for label in as_category(ids).labels()]


def require_one_currency(
    rows: list[dict[str, Any]], searches: list[int], key: str, field: str, convertible: dict[str, str]
) -> None:
    """Prices in different currencies cannot be compared. A blank counts as the search's own."""
    given = [row.get(key) for row in rows]
    if given.count(given[0]) == len(given):
        return
    quoted: dict[int, str] = {}
    for at, (label, search) in enumerate(zip(as_category(given).labels(), searches, strict=True)):
        currency = convertible.get(label.upper(), label.upper())
        if currency and quoted.setdefault(search, currency) != currency:
            raise Refusal(f"{field}[{at}].{key}", "the offers of a search must be priced in one currency.")
