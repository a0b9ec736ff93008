"""Flight offers as they are logged and as Amadeus returns them, passed through the gate that matching uses."""

from typing import Annotated, Any, NotRequired

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from typing_extensions import TypedDict

from tripchoice.flights.logs.amadeus import read_response
from tripchoice.flights.logs.gate import incomplete_offers
from tripchoice.flights.logs.offers import offers_to_sessions, typed_rows
from tripchoice.flights.logs.searches import search_numbers
from tripchoice.ranking.offers import Screened, extra_columns, screen
from tripchoice.serving.bodies import Refusal, list_of, validated, without_blanks
from tripchoice.serving.prices import Prices
from tripchoice.serving.ranker import Options
from tripchoice.serving.rows import Price, RowFormat, require_all_or_none

Clock = Annotated[str, Field(description="Local to the airport.", examples=["2026-04-03 18:55"])]
Flights = Annotated[
    str,
    Field(
        description="Joined by /, a space, a comma or the like.",
        max_length=200,
        examples=["BA455/BA117"],
    ),
]
Place = Annotated[
    str, Field(description="An IATA airport or city code.", min_length=3, examples=["LHR"])
]


class LoggedOffer(TypedDict):
    """A row of the search log. The inbound fields are blank, null or absent for a one-way trip."""

    search_id: NotRequired[str | int | float | None]
    offer_id: NotRequired[str | int | float | None]
    searched_at: NotRequired[
        Annotated[str | None, Field(description="UTC if it has no offset. Default: now.")]
    ]
    office: NotRequired[str | int | float | None]
    origin: Place
    destination: Place
    outbound_flights: Flights
    outbound_departure: Clock
    outbound_arrival: Clock
    inbound_flights: NotRequired[Flights | None]
    inbound_departure: NotRequired[Clock | None]
    inbound_arrival: NotRequired[Clock | None]
    inbound_origin: NotRequired[
        Annotated[Place | None, Field(description="If the return is not from `destination`.")]
    ]
    inbound_destination: NotRequired[
        Annotated[Place | None, Field(description="If it is not to `origin`.")]
    ]
    technical_stops: NotRequired[
        Annotated[int | None, Field(description="Landings within flights.")]
    ]
    stated_minutes: NotRequired[
        Annotated[float | None, Field(description="Of both directions, over the clocks.")]
    ]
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
    numberOfStops: NotRequired[int | None]


class AmadeusItinerary(TypedDict):
    duration: NotRequired[Annotated[str | None, Field(examples=["PT5H25M"])]]
    segments: Annotated[list[AmadeusSegment], Field(min_length=1, max_length=20)]


class AmadeusPrice(TypedDict):
    currency: str
    total: Annotated[str | float, Field(examples=["418.20"])]
    grandTotal: NotRequired[
        Annotated[str | float | None, Field(description="Used in place of `total` if given.")]
    ]


class AmadeusTraveller(TypedDict):
    travelerType: NotRequired[str]


class AmadeusOffer(TypedDict):
    """The fields that are read. All others are passed through."""

    id: str | int
    itineraries: Annotated[list[AmadeusItinerary], Field(min_length=1, max_length=20)]
    price: AmadeusPrice
    oneWay: NotRequired[bool | None]
    travelerPricings: NotRequired[
        Annotated[list[AmadeusTraveller] | None, Field(description="They share the price.")]
    ]


_LOGGED = list_of(LoggedOffer)
_AMADEUS = list_of(AmadeusOffer)


def load_airports() -> None:
    """The first offer reads the table of airports, which no caller should wait for."""
    times = {"outbound_departure": "2026-04-03 10:00", "outbound_arrival": "2026-04-03 12:15"}
    offers_to_sessions(
        [{"origin": "LHR", "destination": "CDG", "outbound_flights": "BA308", "price": 99} | times]
    )


class FlightFormat:
    """Reads the offers of a request for a model that was trained on matched sessions."""

    def __init__(self, prices: Prices) -> None:
        self.prices = prices
        self.extras = RowFormat(prices, only=extra_columns(prices.layout))

    def logged(self, given: list[Any], options: Options) -> Screened:
        """Rows of a search log. A malformed one refuses the request, and an impossible one is only set aside."""
        defaults = _who_and_when(options)
        rows = [defaults | without_blanks(row) if isinstance(row, dict) else row for row in given]
        rows = validated(_LOGGED, rows, "offers")
        require_all_or_none([row.get("search_id") for row in rows], "search_id")
        offers, unread = typed_rows(rows)
        malformed = pc.coalesce(unread, incomplete_offers(offers))
        if malformed.null_count < len(rows):
            at = pc.index(malformed.is_valid(), True).as_py()
            column, why = malformed[at].as_py().split(" ", 1)
            raise Refusal(
                f"offers[{at}].{column}", f"it {why}. Write offers as the API docs show them."
            )
        searches = search_numbers(offers)
        self.prices.refuse_foreign(offers["currency"].to_pylist(), searches, "currency")
        return screen(
            self.prices.layout, offers, unread, searches, self.extras.arrays(given, "offers")
        )

    def amadeus(self, body: Any, given: list[Any], field: str, options: Options) -> Screened:
        """A response, which is one search. Any odd offer is set aside, and refuses nothing unless all are odd."""
        rows, odd = read_response(body)
        if all(odd):
            validated(_AMADEUS, given, field)  # which names a missing field exactly
        defaults = _who_and_when(options)
        offers, unread = typed_rows([defaults | without_blanks(row) for row in rows])
        searches = np.zeros(len(rows), np.intp)
        foreign = self.prices.foreign(offers["currency"].to_pylist(), searches)
        faults = pa.array([fault or foreign.get(at) for at, fault in enumerate(odd)], pa.string())
        extras = self.extras.arrays(rows, field)
        return screen(self.prices.layout, offers, pc.coalesce(faults, unread), searches, extras)


def _who_and_when(options: Options) -> dict[str, Any]:
    return without_blanks({"office": options.office, "searched_at": options.searched_at})
