"""The airports and carriers of the simulated world. Places are real; schedules, fares and appeal are made up."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from tripchoice.flights import airports, zones

# One airport to a city, roughly the busiest first. No zone here changes its clocks while flights leave.
# The positions, from the airportsdata package (MIT), are fixed here so that a seed always gives the same world.
_POSITIONS = pd.read_csv(
    Path(__file__).with_name("airports.csv"), converters={"latitude": float, "longitude": float}
)
AIRPORTS = _POSITIONS["code"].tolist()

# code: hub, alliance. Carriers without an alliance are low-cost: they fly short routes nonstop, near their base.
CARRIERS = {
    "AF": ("CDG", 1), "KL": ("AMS", 1), "DL": ("ATL", 1), "SK": ("CPH", 1), "AM": ("MEX", 1), "KE": ("ICN", 1),
    "UX": ("MAD", 1), "KQ": ("NBO", 1), "BA": ("LHR", 2), "IB": ("MAD", 2), "AA": ("DFW", 2), "AY": ("HEL", 2),
    "QR": ("DOH", 2), "CX": ("HKG", 2), "QF": ("SYD", 2), "EI": ("DUB", 2), "LH": ("FRA", 3), "LX": ("ZRH", 3),
    "UA": ("ORD", 3), "TK": ("IST", 3), "TP": ("LIS", 3), "OS": ("VIE", 3), "AZ": ("FCO", 3), "SQ": ("SIN", 3),
    "AC": ("YYZ", 3), "AV": ("BOG", 3), "EK": ("DXB", 4), "B6": ("JFK", 4), "U2": ("GVA", 0), "VY": ("BCN", 0),
    "W6": ("BUD", 0), "F9": ("DEN", 0), "AK": ("KUL", 0),
}  # fmt: skip
CARRIER_CODES = np.array(list(CARRIERS))
HUBS = np.array([AIRPORTS.index(hub) for hub, _ in CARRIERS.values()])
ALLIANCES = np.array([alliance for _, alliance in CARRIERS.values()])

UNITS_PER_EURO = {"EUR": 1.0, "USD": 1.1, "GBP": 0.85, "CHF": 0.95, "AED": 4.0, "JPY": 160.0}
COUNTRY_CURRENCIES = {"US": "USD", "GB": "GBP", "CH": "CHF", "AE": "AED", "JP": "JPY"}

HOUR, DAY = 3600, airports.DAY


@cache
def places() -> pd.DataFrame:
    """A row for each of AIRPORTS, with the fields of `airports.Place` and `zone_number`."""
    table = pd.DataFrame(airports.places()[code] for code in AIRPORTS)
    return table.assign(zone_number=zones.zone_numbers(AIRPORTS))


def place_facts(field: str) -> np.ndarray:
    """One text field of `places`, for each airport."""
    return places()[field].to_numpy(str)


def distances() -> np.ndarray:
    """Great-circle kilometres between all airports."""
    positions = np.radians(_POSITIONS[["latitude", "longitude"]].to_numpy())
    return airports.kilometres(positions[:, None], positions)


def to_local(airport: np.ndarray, utc: np.ndarray) -> np.ndarray:
    """Times are seconds since 1970, on the UTC or the local clock."""
    return zones.utc_to_local(utc, places()["zone_number"].to_numpy()[airport])


def to_utc(airport: np.ndarray, local: np.ndarray) -> np.ndarray:
    return zones.local_to_utc(local, places()["zone_number"].to_numpy()[airport])
