"""Offers as rows of the table that a model was trained on. One type both checks them and documents them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from tripchoice.choice.identity import number_sessions
from tripchoice.choice.sets import ChoiceSets
from tripchoice.serving.bodies import Refusal, list_of, validated, without_blanks
from tripchoice.serving.prices import Prices
from tripchoice.tables.formats import cell_text

LARGEST = 1e15
_NEW_SEARCH = "(new search)"
_ROLES = {
    "session": "Rows that share it are one search. Without it, the whole request is one search.",
    "panel": "Who is choosing. People may use the same session ids.",
    "time": "When the search was made, as 2026-03-05T22:42Z. Conversion and history go by it.",
    "earlier_choice": "1 for an offer that was chosen. It counts for the same chooser's later searches only.",
    "travel_date": "The date of the trip, or the days until then. Conversion differs by date.",
    "price": "The price.",
    "duration": "The time of travel, in {duration_unit}.",
    "stay": "Minutes at the destination; null for a one-way trip.",
    "stops": "How often the traveller changes.",
    "carrier": "The carrier.",
    "currency": "Of the price. Another than the model's needs a rate on the server.",
    "departure": "When the outbound flight leaves, in {clock_unit} from local midnight.",
    "arrival": "When the outbound flight lands, in {clock_unit} from local midnight.",
    "return_departure": "When the return flight leaves, in {clock_unit} from local midnight.",
}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Price = Annotated[float, Field(ge=0, le=LARGEST), BeforeValidator(_not_boolean)]
Number = float | None
Text = str | int | float | bool | None
Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Offers:
    """The checked offers of one request."""

    searches: np.ndarray
    """Each offer's search, numbered from 0 in order of first appearance."""
    numbers: np.ndarray
    """(numeric columns, offers)."""
    text: list[list[Any]]

    def __len__(self) -> int:
        return len(self.searches)


class RowFormat:
    """The columns of a model's table, or `only` some of them."""

    def __init__(self, prices: Prices, only: Collection[str] | None = None) -> None:
        self.prices = prices
        self.layout = layout = prices.layout
        used = dict.fromkeys(
            [*layout.offer_columns, *layout.context, *layout.market] if only is None else only
        )
        self.text = [name for name in used if name in layout.text_columns]
        self.numeric = [name for name in used if name not in self.text]
        self.required = [name for name in layout.required_columns if name in used]
        dates = [name for name in (layout.time, layout.date_column) if name and only is None]
        # A model with a history knows the searches that it has seen by their ids.
        of_history = [layout.session, layout.panel, *layout.history, layout.earlier_choice]
        past = [name for name in of_history if name and layout.history and only is None]
        named = [layout.session, layout.panel, *used, layout.currency, *dates, *past]
        self.names = list(dict.fromkeys(filter(None, named if only is None else used)))
        self.row_type: Any = TypedDict("Offer", {name: self._type(name) for name in self.names})  # type: ignore[misc]
        self.row_type.__doc__ = (
            "A row of the table that the model was trained on. Other columns are ignored."
        )
        self._adapter = list_of(self.row_type)
        self._carried = [*self.text, *dates, *(name for name in past if name not in used)]
        """The text columns that the layout reads. It needs the currency only to convert."""
        if layout.rates and layout.currency and layout.currency not in self.text:
            self._carried = [*self._carried, layout.currency]

    def kind_of(self, name: str) -> Any:
        """The type of a column's values: `Price`, `Number` or `Text`."""
        if name == self.layout.price and self.prices.are_required:
            return Price
        return Number if name in self.numeric else Text

    def _type(self, name: str) -> Any:
        layout = self.layout
        role = next((role for role in _ROLES if getattr(layout, role) == name), None)
        if role:
            about = _ROLES[role].format(
                clock_unit=layout.clock_unit, duration_unit=layout.duration_unit
            )
        elif name in layout.history:
            about = "Who is choosing. Their earlier choices count; without it, they are a stranger."
        else:
            about = (
                "Describes the offer."
                if name in layout.offer_columns
                else "Describes the search or traveller."
            )
        kind = self.kind_of(name)
        if name in self.required:
            return Annotated[kind, Field(description=about)]
        return NotRequired[Annotated[kind, Field(None, description=about)]]

    def read(self, rows: list[Any], field: str = "offers") -> Offers:
        """Check the rows of a request. Raises Refusal."""
        return self.offers(self._checked(rows, field), field)

    def offers(self, columns: Columns, field: str = "offers") -> Offers:
        """As `read`, from columns whose values have the right types."""
        numbers = self._numbers(columns, field)
        searches = self._number_searches(columns)
        if self.layout.history:
            session = self.layout.session
            columns[session] = [_id(value) or _NEW_SEARCH for value in columns[session]]
        if self.layout.currency:
            self.prices.refuse_foreign(
                columns[self.layout.currency], searches, self.layout.currency
            )
        return Offers(searches, numbers, [columns[name] for name in self._carried])

    def sets_after(self, earlier: list[Any], offers: Offers) -> ChoiceSets:
        """A request's offers, with the rows of its `history` as the searches just before them. Raises Refusal."""
        layout = self.layout
        before = self.read(earlier, "history")
        for at, row in enumerate(map(without_blanks, earlier)):
            for names in ([layout.session], [layout.earlier_choice], layout.history):
                if row.keys().isdisjoint(names):
                    raise Refusal(
                        f"history[{at}].{names[0]}",
                        "it is missing or blank. An earlier offer needs its search, its chooser and its choice.",
                    )
        sets = self.sets([before, offers])
        is_asked = sets.groups.max(sets.rows) >= len(before)
        if (sets.groups.min(sets.rows)[is_asked] < len(before)).any():
            raise Refusal(
                f"history[0].{layout.session}",
                "an earlier search needs another id than the one to rank.",
            )
        return sets.take(is_asked)

    def arrays(self, rows: list[Any], field: str) -> dict[str, np.ndarray]:
        """The checked values of some rows, by column."""
        if not self.names:
            return {}
        columns = self._checked(rows, field)
        arrays = dict(zip(self.numeric, self._numbers(columns, field), strict=True))
        return arrays | {name: np.array(columns[name], object) for name in self.text}

    def _checked(self, rows: list[Any], field: str) -> Columns:
        """Checking gives every row every column, with None for one that it may leave out."""
        rows = validated(self._adapter, rows, field)
        return {name: list(map(itemgetter(name), rows)) for name in self.names}

    def _numbers(self, columns: Columns, field: str) -> np.ndarray:
        numbers = np.array([columns[name] for name in self.numeric], dtype=np.float64)
        extreme = np.abs(numbers) > LARGEST
        if np.count_nonzero(extreme):
            column, row = np.argwhere(extreme)[0]
            raise Refusal(
                f"{field}[{row}].{self.numeric[column]}", f"it must lie within ±{LARGEST:g}."
            )
        return numbers

    def _number_searches(self, columns: Columns) -> np.ndarray:
        """By the library's own rule, so that the two agree on what a session is."""
        session = self.layout.session
        count = len(columns[session])
        keys = {name: columns[name] for name in filter(None, [session, self.layout.panel])}
        if all(values.count(values[0]) == count for values in keys.values()):
            return np.zeros(count, np.intp)
        ids = {name: [_id(value) for value in values] for name, values in keys.items()}
        if not require_all_or_none(ids[session], session):
            ids[session] = ["0"] * count
        return number_sessions(ids, self.layout)[0].codes

    def sets(self, requests: list[Offers]) -> ChoiceSets:
        """The offers of several requests as one table, in which no two requests share a search."""
        searches = []
        first = 0
        for offers in requests:
            searches.append(offers.searches + first)
            first += len(offers)
        table: dict[str, Any] = {self.layout.session: np.concatenate(searches)}
        table |= zip(
            self.numeric,
            np.concatenate([offers.numbers for offers in requests], axis=-1),
            strict=True,
        )
        for at, name in enumerate(self._carried):
            table[name] = list(chain.from_iterable(offers.text[at] for offers in requests))
        return self.layout.sets(table)


def _id(value: Any) -> str | None:
    is_blank = value != value or value == ""
    return None if is_blank else cell_text(value)


def require_all_or_none(ids: Sequence[Any], key: str) -> bool:
    """Whether the offers have ids. Raises Refusal if only some do."""
    blanks = ids.count(None)
    if 0 < blanks < len(ids):
        raise Refusal(f"offers[{ids.index(None)}].{key}", "give it for every offer or for none.")
    return not blanks
