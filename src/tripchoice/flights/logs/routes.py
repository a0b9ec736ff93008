"""Routes that a log gives in one column, such as ALAMOW, ALA-MOW or ALAMOW/MOWALA."""

import re
from typing import NamedTuple

import pyarrow as pa

from tripchoice.flights.airports import city_of
from tripchoice.tables.values import parse_text


class Route(NamedTuple):
    origin: str | None = None
    destination: str | None = None
    inbound_origin: str | None = None
    inbound_destination: str | None = None
    fault: str | None = None


def split_routes(cells: pa.Array) -> dict[str, pa.Array]:
    """The fields of `Route` for each row. The inbound places are null on a one-way trip."""
    coded = parse_text(cells).dictionary_encode(null_encoding="encode")
    routes = [_route(text) for text in coded.dictionary.to_pylist()]
    fields = {name: [getattr(route, name) for route in routes] for name in Route._fields}
    return {
        name: pa.array(values, pa.string()).take(coded.indices) for name, values in fields.items()
    }


def _route(text: str | None) -> Route:
    if text is None:
        return Route()
    words = re.findall(r"\w+", text.upper().replace("_", " "))
    if not words or not all(re.fullmatch("([A-Z]{3})+", word) for word in words):
        return Route(fault="the route is not like ALAMOW or ALA-MOW")
    codes = re.findall("...", "".join(words))
    if len(codes) == 2:
        return Route(*codes)
    if len(codes) == 3:
        codes.insert(2, codes[1])
    cities = [city_of(code) for code in codes]
    if len(codes) == 4 and cities[:2] == cities[:1:-1]:
        return Route(*codes)
    return Route(fault="the route is neither a one-way nor a round trip")
