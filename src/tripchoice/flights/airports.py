"""Airports, stations and cities by their IATA codes. The facts are OpenTravelData's, through neobase."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

DAY = 86_400
EARTH_RADIUS_KM = 6_371
# Codes that agencies sell under one city, and OpenTravelData lists apart.
MORE_CITIES = {"KIV": "RMO", "KTI": "PNH"}
# Timetables in Xinjiang are on Beijing's time, whatever the clocks in town show.
TIMETABLE_ZONES = {"Asia/Urumqi": "Asia/Shanghai"}
# Continents follow the time zones' areas, so that Turkey is in Europe and Siberia in Asia.
SOUTH_AMERICA = frozenset(
    {"AR", "BO", "BR", "CL", "CO", "EC", "FK", "GF", "GY", "PE", "PY", "SR", "UY", "VE"}
)
CONTINENT_OF_AREA = {
    "America": "North America",
    "Australia": "Oceania",
    "Pacific": "Oceania",
    "Indian": "Africa",
}
CONTINENT_OF_COUNTRY = {
    **dict.fromkeys(SOUTH_AMERICA, "South America"),
    **dict.fromkeys(["US", "BM"], "North America"),
    **dict.fromkeys(["ES", "PT", "IS", "FO", "NO", "SJ", "CY"], "Europe"),
    **dict.fromkeys(["CV", "SH"], "Africa"),
    **dict.fromkeys(["MV", "IO"], "Asia"),
    **dict.fromkeys(["CC", "CX", "AU"], "Oceania"),
}


class Place(NamedTuple):
    code: str
    city: str
    """The metropolitan code, such as PAR for CDG. Most airports are their own city."""
    zone: str
    country: str
    continent: str
    latitude: float
    longitude: float


@cache
def places() -> dict[str, Place]:
    """Every IATA code of an airport, a station or a city, those no longer in use included."""
    rows = _read_opentraveldata()
    listed_city = {
        code: cities.partition(",")[0] or code for code, cities, *_ in rows
    } | MORE_CITIES
    found = {}
    for code, _, zone, country, latitude, longitude in rows:
        area = zone.partition("/")[0]
        continent = CONTINENT_OF_COUNTRY.get(country) or CONTINENT_OF_AREA.get(area, area)
        city = listed_city[code]
        city = listed_city.get(city, city)  # a town may itself be sold under a larger city
        found[code] = Place(
            code, city, TIMETABLE_ZONES.get(zone, zone), country, continent, latitude, longitude
        )
    return found


def _read_opentraveldata() -> list[tuple[str, str, str, str, float, float]]:
    """A row for each code. Arrow reads the few columns needed several times quicker than neobase's own loader."""
    facts = ["iata_code", "city_code_list", "timezone", "country_code", "latitude", "longitude"]
    columns = pyarrow.csv.ConvertOptions(
        include_columns=[*facts, "date_until", "location_type"],
        column_types={"date_until": pa.string()},
    )
    carets = pyarrow.csv.ParseOptions(delimiter="^", quote_char=False)
    with files("neobase").joinpath("optd_por_public.csv").open("rb") as file:
        table = pyarrow.csv.read_csv(file, parse_options=carets, convert_options=columns)
    table = table.drop_null()
    # A code can name an airport, a station and a town at once, and may have been given out before.
    preference = {
        "last_used": pc.if_else(pc.equal(table["date_until"], ""), "9999", table["date_until"]),
        "is_airport": pc.match_substring(table["location_type"], "A"),
        "is_city": pc.match_substring(table["location_type"], "C"),
    }
    order = pc.sort_indices(pa.table(preference), [(name, "descending") for name in preference])
    table = table.select(facts).take(order)
    table = table.take(pc.index_in(table["iata_code"].unique(), table["iata_code"]))
    # By way of NumPy is several times quicker than to_pylist.
    values = [column.to_numpy().tolist() for column in table.columns]
    return list(zip(*values, strict=True))


@cache
def cities() -> dict[str, str]:
    """The city's code for each airport or station that is sold under another code than its own."""
    return {code: place.city for code, place in places().items() if place.city != code}


def city_of(code: str) -> str:
    return cities().get(code, code)


def positions(codes: Iterable[str | None]) -> np.ndarray:
    """A row for each code with its latitude and longitude in radians, or NaN for an unknown one."""
    known = places()
    degrees = [
        (known[code].latitude, known[code].longitude) if code in known else (np.nan, np.nan)
        for code in codes
    ]
    return np.radians(degrees).reshape(-1, 2)


def kilometres(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The great-circle distance between the rows of two arrays of `positions`, which are broadcast."""
    cosine = np.sin(start[..., 0]) * np.sin(end[..., 0])
    cosine += np.cos(start[..., 0]) * np.cos(end[..., 0]) * np.cos(start[..., 1] - end[..., 1])
    return EARTH_RADIUS_KM * np.arccos(np.clip(cosine, -1, 1))
