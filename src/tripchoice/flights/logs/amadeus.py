"""Amadeus Flight Offers Search responses as rows in our log layout."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from typing import Any

from tripchoice.errors import InputError
from tripchoice.flights.airports import city_of, kilometres, places, positions
from tripchoice.flights.logs.layouts import COLUMNS
from tripchoice.tables.files import FORMATS, extension_of, partition_values
from tripchoice.tables.formats import cell_text, json_documents
from tripchoice.tables.source import Row as NumberedRow
from tripchoice.tables.source import RowSource

ENVELOPE = ("search_id", "searched_at", "office")
"""A response does not say who searched or when. A log may add these keys beside its `data`."""
HALF_A_TRIP = "the offer is one half of a round trip"
AN_ERROR = "the response is an error"
ORDINARY_REJECTS = frozenset({HALF_A_TRIP, AN_ERROR})
"""A sound log has these, so they say nothing against its layout."""
_NEARBY_KM = 300  # the widest radius in which Amadeus looks for other airports
_LINES_TO_RECOGNISE = 100
_DURATION = re.compile(r"P(?:(\d{1,4})D)?T?(?:(\d{1,5})H)?(?:(\d{1,6})M)?(?:\d+S)?")

Row = dict[str, Any]


def amadeus_offers(response: Any) -> list[Row]:
    """A row in our log layout for each offer of a response, in their order.

    Args:
        response: A Flight Offers Search response, or its bare `data` list.

    Returns:
        For each offer, its values by column.

    Raises:
        InputError: It is no such response, or an offer is not a whole trip. `read_response` keeps the other offers.
    """
    rows, faults = read_response(response)
    for number, fault in enumerate(faults, 1):
        if fault:
            raise InputError(f"Offer {number}: {fault}. Leave it out.")
    return rows


def read_response(response: Any, *, as_booked: bool = False) -> tuple[list[Row], list[str | None]]:
    """The offers of a response as rows in our log layout.

    Args:
        response: A Flight Offers Search response, or its bare `data` list.
        as_booked: Keep the code of an unknown airport, which is what a booking has. Otherwise its city stands in.

    Returns:
        A row for each offer, and for each why it is set aside, or None. The row of such an offer may be empty.

    Raises:
        InputError: It is no such response.
    """
    offers = _offers(response)
    if offers is None:
        raise InputError(
            "This is not a Flight Offers Search response. Give the whole response, or its `data` list."
        )
    envelope = envelope_of(response)
    cities = _cities(response)
    rows: list[Row] = []
    faults: list[str | None] = []
    for offer in offers:
        try:
            rows.append(envelope | _row(offer))
            faults.append(None)
        except InputError as error:
            rows.append({})
            faults.append(str(error))
    for place, fault in _unlike_the_trip(offers, rows, cities).items():
        faults[place] = fault
    if not as_booked:
        _replace_unknown_airports(rows, cities)
    return rows, faults


def _body(response: Any) -> Any:
    return response.get("response", response) if isinstance(response, dict) else response


def _offers(response: Any) -> list[Any] | None:
    body = _body(response)
    offers = body.get("data") if isinstance(body, dict) else body
    return offers if isinstance(offers, list) else None


def is_error(response: Any) -> bool:
    """Whether this is what Amadeus answers in place of offers when a search fails."""
    body = _body(response)
    return isinstance(body, dict) and bool(body.get("errors")) and _offers(response) is None


def envelope_of(response: Any) -> Row:
    return (
        {key: response[key] for key in ENVELOPE if key in response}
        if isinstance(response, dict)
        else {}
    )


def _cities(response: Any) -> dict[str, str]:
    """The city of each airport, as the response gives it."""
    try:
        locations = _body(response)["dictionaries"]["locations"]
        cities = {code: location.get("cityCode") for code, location in locations.items()}
    except (KeyError, TypeError, AttributeError):
        return {}
    return {code: city for code, city in cities.items() if isinstance(city, str)}


def _row(offer: Any) -> Row:
    try:
        itineraries = offer["itineraries"]
        journeys = [itinerary["segments"] for itinerary in itineraries]
        row = {
            "offer_id": offer["id"],
            "price": _fare_per_traveller(offer),
            "currency": offer["price"]["currency"],
        }
        row["origin"], row["destination"] = _ends(journeys[0])
        if len(journeys) > 1:
            row["inbound_origin"], row["inbound_destination"] = _ends(journeys[1])
        for direction, segments in zip(("outbound", "inbound"), journeys, strict=False):
            row[f"{direction}_flights"] = "/".join(
                [f"{leg['carrierCode']}{leg['number']}" for leg in segments]
            )
            row[f"{direction}_departure"] = _iso_time(segments[0]["departure"]["at"])
            row[f"{direction}_arrival"] = _iso_time(segments[-1]["arrival"]["at"])
        row["technical_stops"] = sum([_stops(leg) for segments in journeys for leg in segments])
        durations = [_minutes(itinerary.get("duration")) for itinerary in itineraries]
        row["stated_minutes"] = None if None in durations else sum(filter(None, durations))
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError):
        raise InputError(
            "the offer lacks its id, its price, or a segment's flight, airport or time"
        ) from None
    if len(journeys) > 2:
        raise InputError("the offer is for a multi-city trip")
    return row


def _ends(segments: list[Any]) -> tuple[str, str]:
    return segments[0]["departure"]["iataCode"].upper(), segments[-1]["arrival"]["iataCode"].upper()


def _iso_time(text: str) -> str:
    """Raises ValueError for any other spelling, which could be ambiguous and so refuse the whole response."""
    datetime.fromisoformat(text)
    return text


def _stops(segment: Any) -> int:
    """Landings on the way, under one flight number."""
    return int(segment.get("numberOfStops") or len(segment.get("stops") or ()))


def _minutes(duration: Any) -> int | None:
    parts = _DURATION.fullmatch(duration) if isinstance(duration, str) else None
    if parts is None:
        return None
    days, hours, minutes = (int(part or 0) for part in parts.groups())
    return (days * 24 + hours) * 60 + minutes


def _fare_per_traveller(offer: Any) -> float:
    """The total over those who have a seat. An infant on a lap pays too little to count as one of them."""
    total = float(offer["price"].get("grandTotal") or offer["price"]["total"])
    travellers = offer.get("travelerPricings") or ()
    infants = [
        traveller for traveller in travellers if traveller.get("travelerType") == "HELD_INFANT"
    ]
    total -= sum(float(infant.get("price", {}).get("total", 0)) for infant in infants)
    return total / max(len(travellers) - len(infants), 1)


def _unlike_the_trip(offers: list[Any], rows: list[Row], cities: dict[str, str]) -> dict[int, str]:
    """By their place, the offers that are not for the trip that most are for, and so cannot be compared with them."""
    returns = [place for place, row in enumerate(rows) if "inbound_origin" in row]
    single = [place for place, row in enumerate(rows) if row and "inbound_origin" not in row]
    combinable = [place for place in single if offers[place].get("oneWay") is True]
    if len(single) - len(combinable) > len(returns):
        return dict.fromkeys(returns, "the offer is a round trip among one-way trips")
    if not returns:
        ends = ((rows[place]["origin"], rows[place]["destination"]) for place in combinable)
        routes = {(_city(start, cities), _city(end, cities)) for start, end in ends}
        goes_both_ways = any(route[::-1] in routes for route in routes)
        return dict.fromkeys(combinable if goes_both_ways else (), HALF_A_TRIP)

    faults = dict.fromkeys(single, HALF_A_TRIP)
    open_jaws = {place for place in returns if not _comes_home(rows[place], cities)}
    if 2 * len(open_jaws) <= len(returns):
        return faults | dict.fromkeys(open_jaws, "the offer is an open jaw among round trips")
    return faults | dict.fromkeys(
        set(returns) - open_jaws, "the offer is a round trip among open jaws"
    )


def _city(code: str, cities: dict[str, str]) -> str:
    return city_of(cities.get(code, code))


def _comes_home(row: Row, cities: dict[str, str]) -> bool:
    ends = (
        (row["destination"], row["inbound_origin"]),
        (row["origin"], row["inbound_destination"]),
    )
    return all(
        one == other or _nearby(_city(one, cities), _city(other, cities)) for one, other in ends
    )


@lru_cache(maxsize=1_024)
def _nearby(one: str, other: str) -> bool:
    return one == other or bool(kilometres(positions([one]), positions([other]))[0] <= _NEARBY_KM)


def _replace_unknown_airports(rows: list[Row], cities: dict[str, str]) -> None:
    stand_ins = {code: city for code, city in cities.items() if code not in places()}
    for row in rows if stand_ins else ():
        for end in ("origin", "destination", "inbound_origin", "inbound_destination"):
            if row.get(end) in stand_ins:
                row[end] = stand_ins[row[end]]


def holds_responses(path: Path) -> bool:
    """Whether a file is a log of responses. Its first lines may be broken, or be errors."""
    if FORMATS.get(extension_of(path)) not in ("json", "jsonl"):
        return False
    for _, document in islice(json_documents(path), _LINES_TO_RECOGNISE):
        offers = _offers(document)
        if is_error(document) or (offers is not None and isinstance(document, dict)):
            return True
        if offers:
            return isinstance(offers[0], dict) and "itineraries" in offers[0]
        if isinstance(document, dict) and len(document) > len(ENVELOPE) + 2:  # a row of a flat log
            return False
    return False


class Responses(RowSource):
    """A JSON file with one response, or JSON Lines with one on each line. Rows are numbered by offer."""

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.encoding = encoding
        self.path = path
        self.name = name
        self.header = [name for name in COLUMNS["searches"] if name != "position"]

    def rows(self, columns: Sequence[str]) -> Iterator[NumberedRow]:
        from_folders = envelope_of(partition_values(self.path))
        numbers = count(1)
        for line, response in json_documents(self.path, self.encoding):
            unnamed = {"search_id": f"{self.name}:{line}"} | from_folders
            rows, faults = read_line(response, f"line {line}", as_booked=True)
            for row, fault in zip(rows, faults, strict=True):
                values = unnamed | row
                yield next(numbers), fault or [cell_text(values.get(name)) for name in columns]


def read_line(
    response: Any, called: str, *, as_booked: bool = False
) -> tuple[list[Row], list[str | None]]:
    """As `read_response`, but a line that is no response gives one empty row. Its fault names it as `called`."""
    if _offers(response) is not None:
        return read_response(response, as_booked=as_booked)
    return [{}], [
        AN_ERROR if is_error(response) else f"{called} is not a Flight Offers Search response"
    ]
