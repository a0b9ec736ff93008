"""Airport and city codes: where they are and what time it is there. The facts come from the airportsdata package."""

import csv
from bisect import bisect_left
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

DAY = 86_400
# Airports that agencies sell under a city code which airportsdata's list of metropolitan areas lacks.
MORE_CITIES = {
    "NYC": "EWR",
    "LON": "SEN",
    "PAR": "BVA",
    "STO": "NYO VST",
    "WAS": "BWI",
    "MOW": "ZIA",
    "YTO": "YHM",
    "YMQ": "YUL YHU",
    "BUH": "OTP BBU",
    "DTT": "DTW",
    "ORL": "MCO SFB",
    "BAK": "GYD",
    "YEA": "YEG",
    "IZM": "ADB",
    "EAP": "BSL MLH",
    "BER": "TXL SXF",
    "SIA": "XIY",
    "RMO": "KIV",
    "NQZ": "TSE",
    "BXN": "BJV",
    "MKC": "MCI",
    "SRZ": "VVI",
}
SOUTH_AMERICA = frozenset({"AR", "BO", "BR", "CL", "CO", "EC", "FK", "GF", "GY", "PE", "PY", "SR", "UY", "VE"})
CONTINENT_OF_AREA = {"America": "North America", "Australia": "Oceania", "Pacific": "Oceania", "Indian": "Africa"}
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


def _rows(name: str) -> list[dict[str, str]]:
    header, *rows = csv.reader(files("airportsdata").joinpath(name).read_text("utf-8").splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows if row[1]]


@cache
def cities() -> dict[str, str]:
    """The metropolitan code of each airport that has one."""
    listed = {row["Airport Code"]: row["City Code"] for row in _rows("iata_macs.csv")}
    return listed | {code: city for city, codes in MORE_CITIES.items() for code in codes.split()}


def city_of(code: str) -> str:
    return cities().get(code, code)


@cache
def places() -> dict[str, Place]:
    """Every IATA airport and city code. A city or a former code takes the position of one of its airports."""
    found = {}
    for row in _rows("airports.csv"):
        code, zone, country = row["iata"], row["tz"], row["country"]
        area = zone.partition("/")[0]
        continent = CONTINENT_OF_COUNTRY.get(country) or CONTINENT_OF_AREA.get(area, area)
        found[code] = Place(code, city_of(code), zone, country, continent, float(row["lat"]), float(row["lon"]))
    for code, city in cities().items():
        if code in found:
            found.setdefault(city, found[code]._replace(code=city))
    return {code: found[city]._replace(code=code) for code, city in cities().items() if city in found} | found


def local_to_utc(seconds: np.ndarray, zones: np.ndarray) -> np.ndarray:
    """Unix time from clock time, both in seconds. `zones` index `zone_names()`. A repeated hour is its first pass."""
    return seconds - _offsets(seconds, zones, from_local=True)


def utc_to_local(seconds: np.ndarray, zones: np.ndarray) -> np.ndarray:
    return seconds + _offsets(seconds, zones, from_local=False)


@cache
def zone_names() -> list[str]:
    return sorted({place.zone for place in places().values()})


def zone_number(code: str) -> int:
    """The place's index in `zone_names()`."""
    return bisect_left(zone_names(), places()[code].zone)


def zone_numbers(codes: Iterable[str]) -> np.ndarray:
    """`zone_number` of each code, or -1 for an unknown one."""
    return np.array([zone_number(code) if code in places() else -1 for code in codes], np.intp)


def _offsets(seconds: np.ndarray, zones: np.ndarray, from_local: bool) -> np.ndarray:
    """Each zone's clock changes are laid end to end on one axis, so one search serves all rows."""
    if not len(seconds):
        return np.zeros(0, np.int64)
    keys = (zones.astype(np.int64) << 32) + np.clip(seconds, 0, 2**32 - 1)
    starts, offsets = [], []
    for span in np.flatnonzero(np.bincount(keys >> _SPAN_BITS)).tolist():
        zone, first = divmod(span << _SPAN_BITS, 2**32)
        for start, offset in _changes(zone_names()[zone], first, from_local):
            starts.append((zone << 32) + start)
            offsets.append(offset)
    return np.array(offsets)[np.searchsorted(starts, keys, side="right") - 1]


_SPAN_BITS = 24  # 194 days


@cache
def _changes(zone: str, first: int, from_local: bool) -> list[tuple[int, int]]:
    """The offset at the start of a span, and each change within it."""
    rules = ZoneInfo(zone)

    def offset(second: int) -> int:
        moment = datetime.fromtimestamp(second, UTC)
        shift = (moment.replace(tzinfo=rules) if from_local else moment.astimezone(rules)).utcoffset()
        return int(shift.total_seconds()) if shift else 0

    changes, last = [(first, offset(first))], first + 2**_SPAN_BITS - 1
    for start in range(first, last, 7 * DAY):
        week = range(start, min(start + 7 * DAY, last) + 1)
        if offset(week[-1]) != changes[-1][1]:
            at = week[bisect_left(week, True, key=lambda second: offset(second) != changes[-1][1])]
            changes.append((at, offset(at)))
    return changes
