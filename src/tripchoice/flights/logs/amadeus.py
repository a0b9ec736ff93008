"""Amadeus Flight Offers Search responses as rows in our log layout."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from tripchoice.errors import InputError
from tripchoice.flights.airports import city_of
from tripchoice.flights.logs.layouts import COLUMNS, RARE
from tripchoice.tables.files import FORMATS, extension_of
from tripchoice.tables.formats import cell_text, json_documents
from tripchoice.tables.source import Batch, Piece, Source, text_batch

ENVELOPE = ("search_id", "searched_at", "office")
"""A response does not say who searched or when. A log may add these keys beside its `data`."""


def amadeus_offers(response: Any) -> list[dict[str, Any]]:
    """A row for each offer of a response, or of its bare `data` list, in their order."""
    offers = _offers(response)
    if offers is None:
        raise InputError("This is not a Flight Offers Search response. Give the whole response, or its `data` list.")
    rows, envelope = [], _envelope(response)
    for number, offer in enumerate(offers, 1):
        try:
            rows.append(envelope | _row(offer))
        except InputError as fault:
            raise InputError(f"Offer {number}: {fault}. Leave it out.") from None
    return rows


def _offers(response: Any) -> list[Any] | None:
    if isinstance(response, dict):
        response = response.get("response", response)
    offers = response.get("data") if isinstance(response, dict) else response
    return offers if isinstance(offers, list) else None


def _envelope(response: Any) -> dict[str, Any]:
    return {key: response[key] for key in ENVELOPE if key in response} if isinstance(response, dict) else {}


def _row(offer: Any) -> dict[str, Any]:
    try:
        journeys = [itinerary["segments"] for itinerary in offer["itineraries"]]
        ends = [(legs[0]["departure"]["iataCode"], legs[-1]["arrival"]["iataCode"]) for legs in journeys]
        price = offer["price"]
        row = {"offer_id": offer["id"], "origin": ends[0][0], "destination": ends[0][1]}
        row |= {"price": price.get("grandTotal") or price["total"], "currency": price["currency"]}
        for direction, legs in zip(("outbound", "inbound"), journeys, strict=False):
            row[f"{direction}_flights"] = "/".join(f"{leg['carrierCode']}{leg['number']}" for leg in legs)
            row[f"{direction}_departure"] = legs[0]["departure"]["at"]
            row[f"{direction}_arrival"] = legs[-1]["arrival"]["at"]
        returns = all(list(map(city_of, back)) == list(map(city_of, ends[0][::-1])) for back in ends[1:])
    except (KeyError, IndexError, TypeError, AttributeError):
        raise InputError("the offer lacks its id, its price, or a segment's flight, airport or time") from None
    if len(journeys) > 2 or not returns:
        raise InputError("the offer is for a multi-city trip")
    return row


def holds_responses(path: Path) -> bool:
    if FORMATS.get(extension_of(path)) not in ("json", "jsonl"):
        return False
    first = next((document for _, document in json_documents(path) if document is not None), None)
    offers = _offers(first)
    return offers is not None and (
        isinstance(first, dict) or any("itineraries" in row for row in offers[:1] if isinstance(row, dict))
    )


class Responses(Source):
    """A JSON file with one response, or JSON Lines with one on each line. Rows are numbered by offer."""

    def __init__(self, path: Path, wanted: Collection[str], name: str) -> None:
        self.path, self.name = path, name
        self.header = [name for name in COLUMNS["searches"] if name not in RARE["searches"]]

    def batches(self, columns: Sequence[str], piece: Piece = None) -> Iterator[Batch]:
        cells: list[list[str | None]] = []
        rows: list[int] = []
        broken: list[tuple[int, str]] = []
        end = 0
        for line, response in json_documents(self.path):
            envelope, offers = {"search_id": f"{self.name}:{line}"} | _envelope(response), _offers(response)
            if offers is None:
                broken.append((end := end + 1, f"line {line} is not a Flight Offers Search response"))
            for offer in offers or ():
                end += 1
                try:
                    row = envelope | _row(offer)
                    cells.append([cell_text(row.get(name)) for name in columns])
                    rows.append(end)
                except InputError as fault:
                    broken.append((end, str(fault)))
            if len(rows) + len(broken) > 1 << 15:
                yield text_batch(columns, cells, rows, end, broken)
                cells, rows, broken = [], [], []
        yield text_batch(columns, cells, rows, end, broken)
