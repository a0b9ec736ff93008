"""Flight offers as they are logged and as Amadeus returns them, turned into sessions by the code that matching uses."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from tripchoice.choice.layout import Layout
from tripchoice.errors import InputError
from tripchoice.flights.layouts import LAYOUTS
from tripchoice.flights.logs.amadeus import amadeus_offers
from tripchoice.flights.logs.offers import offers_to_sessions
from tripchoice.serving.bodies import Refusal, list_of, validated, without_blanks
from tripchoice.serving.ranker import Options
from tripchoice.serving.rows import Price, number_searches, require_one_currency
from tripchoice.serving.settings import ServingSettings

MOST_SEARCHES = 100
Clock = Annotated[str, Field(description="Local to the airport.", examples=["2026-04-03 18:55"])]
Flights = Annotated[str, Field(description="Joined by /.", max_length=200, examples=["BA455/BA117"])]
Place = Annotated[str, Field(description="An IATA airport or city code.", min_length=3, examples=["LHR"])]


class LoggedOffer(TypedDict):
    """A row of the search log. The inbound fields are blank, null or absent for a one-way trip."""

    search_id: NotRequired[str | int | float | None]
    searched_at: NotRequired[Annotated[str | None, Field(description="UTC if it has no offset. Default: now.")]]
    office: NotRequired[str | int | float | None]
    origin: Place
    destination: Place
    outbound_flights: Flights
    outbound_departure: Clock
    outbound_arrival: Clock
    inbound_flights: NotRequired[Flights | None]
    inbound_departure: NotRequired[Clock | None]
    inbound_arrival: NotRequired[Clock | None]
    price: Price
    currency: NotRequired[str | None]


class AmadeusStop(TypedDict):
    iataCode: Place
    at: Clock


class AmadeusSegment(TypedDict):
    departure: AmadeusStop
    arrival: AmadeusStop
    carrierCode: str
    number: str | int


class AmadeusItinerary(TypedDict):
    segments: Annotated[list[AmadeusSegment], Field(min_length=1, max_length=20)]


class AmadeusPrice(TypedDict):
    currency: str
    total: Annotated[str | float, Field(examples=["418.20"])]
    grandTotal: NotRequired[Annotated[str | float | None, Field(description="Used in place of `total` if given.")]]


class AmadeusOffer(TypedDict):
    """The fields that are read. All others are passed through."""

    id: str | int
    itineraries: Annotated[list[AmadeusItinerary], Field(min_length=1, max_length=20)]
    price: AmadeusPrice


_LOGGED = list_of(LoggedOffer)
_AMADEUS = list_of(AmadeusOffer)


def reads_our_sessions(layout: Layout) -> bool:
    """Whether a model was trained on the columns that matching writes."""
    ours = LAYOUTS["flights"]
    return layout.duration == ours.duration or set(layout.required_columns) <= set(ours.columns)


def load_airports() -> None:
    """The first offer reads the table of airports, which no caller should wait for."""
    times = {"outbound_departure": "2026-04-03 10:00", "outbound_arrival": "2026-04-03 12:15"}
    offers_to_sessions([{"origin": "LHR", "destination": "CDG", "outbound_flights": "BA308", "price": 99} | times])


def logged_from_amadeus(body: Any, offers: list[Any], field: str) -> list[dict[str, Any]]:
    validated(_AMADEUS, offers, field)
    envelope = {key: body[key] for key in ("searched_at", "office") if key in body} if isinstance(body, dict) else {}
    with _naming(field, range(len(offers))):
        return amadeus_offers(envelope | {"data": offers})


def sessions_from_logged(
    given: list[Any], field: str, options: Options, settings: ServingSettings, session: str
) -> list[dict[str, Any]]:
    """Rows of sessions, in the same order. Columns that the log layout does not know are kept."""
    defaults = {key: value for key in ("office", "searched_at") if (value := getattr(options, key))}
    rows = validated(
        _LOGGED, [defaults | without_blanks(row) if isinstance(row, dict) else row for row in given], field
    )
    searches = np.array(number_searches(rows, "search_id", field))
    if searches.max() >= MOST_SEARCHES:
        raise Refusal(field, f"it has over {MOST_SEARCHES} values of search_id, the limit. Send fewer.", 413)
    convertible = dict.fromkeys(settings.rates, settings.currency)
    require_one_currency(rows, searches.tolist(), "currency", field, convertible)
    sessions: list[dict[str, Any]] = [{}] * len(rows)
    for search in range(searches.max() + 1):
        places = np.flatnonzero(searches == search).tolist()
        with _naming(field, places):
            columns = offers_to_sessions([rows[at] for at in places], settings.rates, settings.currency)
        for at, values in zip(places, zip(*(column.tolist() for column in columns.values()), strict=True), strict=True):
            sessions[at] = given[at] | dict(zip(columns, values, strict=True)) | {session: search}
    return sessions


@contextmanager
def _naming(field: str, places: Any) -> Iterator[None]:
    """Turn 'Offer 3: origin is missing' into a refusal of that offer's place in the request."""
    try:
        yield
    except InputError as error:
        if not (found := re.match(r"Offer (\d+): ((\w*).*)", str(error), re.DOTALL)):
            raise Refusal(field, str(error)) from None
        column = f".{found[3]}" if field == "offers" and found[3] in LoggedOffer.__annotations__ else ""
        raise Refusal(f"{field}[{places[int(found[1]) - 1]}]{column}", found[2]) from None
