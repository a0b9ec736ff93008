"""Bookings as an agency's system records them, which is seldom as the search showed them."""

from datetime import datetime, timedelta, timezone
from functools import reduce

import numpy as np
import pandas as pd

from tripchoice.flights.simulator.demand import BOOKED, CANCELLED, Columns, take
from tripchoice.flights.simulator.geography import (
    CARRIER_CODES,
    DAY,
    HUBS,
    UNITS_PER_EURO,
    place_facts,
    to_local,
)
from tripchoice.flights.simulator.offers import convert
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.world import World, partner

# The share of bookings with each flaw.
FLAWS = {
    "other_place_code": 0.2,
    "padded_flights": 0.25,
    "codeshare": 0.05,
    "no_flights": 0.005,
    "office_offset": 0.6,
    "changed_fare": 0.1,
    "no_price": 0.08,
    "other_currency": 0.06,
    "part_cancelled": 0.15,  # of parties of two or more
    "duplicate": 0.02,
}
_SPELLINGS = np.array([[f"{number}", f" {number:04d}"] for number in range(10_000)]).T


def flight_names(
    carrier: np.ndarray, number: np.ndarray, stops: np.ndarray, padded: np.ndarray | bool = False
) -> np.ndarray:
    """`AF123/KL45`, or `AF 0123/KL 0045` where padded. The last axis of `carrier` and `number` is the flight."""
    flights = CARRIER_CODES[carrier] + _SPELLINGS[np.asarray(padded, int)[..., None], number]
    return reduce(
        np.add,
        [np.where(stops >= leg, "/" + flights[..., leg], "") for leg in (1, 2)],
        flights[..., 0],
    )


def record_bookings(
    sold: Columns, settings: SimulatorSettings, world: World, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of the bookings file, indexed by their UTC day, and of the truth, from the offers that were chosen."""
    count = len(sold["fate"])
    flaws = {name: rng.random(count) < share * settings.noise for name, share in FLAWS.items()}
    party = rng.choice([1, 2, 3, 4], count, p=[0.62, 0.26, 0.07, 0.05])

    # A row for each booking, each cancellation and each duplicate.
    cancelled = np.where(sold["fate"] == CANCELLED, party, flaws["part_cancelled"] & (party > 1))
    cancellations, duplicates = np.flatnonzero(cancelled), np.flatnonzero(flaws["duplicate"])
    wait = (
        np.minimum(
            rng.exponential(2 * DAY, count), sold["trip_day"] * DAY - sold["booked_at"]
        ).astype(int)
        + 60
    )
    booking = np.r_[np.arange(count), cancellations, duplicates]
    acted_at = np.r_[
        sold["booked_at"], (sold["booked_at"] + wait)[cancellations], sold["booked_at"][duplicates]
    ]
    passengers = np.r_[party, -cancelled[cancellations], party[duplicates]]
    order = np.argsort(acted_at, kind="stable")
    booking, acted_at, passengers = booking[order], acted_at[order], passengers[order]

    if settings.bookings == "full":
        rows = _itineraries(sold, flaws, world, rng).iloc[booking].assign(passengers=passengers)
        offset = to_local(world.office_airport[sold["office"][booking]], acted_at) - acted_at
        rows.insert(
            1, "booked_at", _stamps(acted_at, offset * flaws["office_offset"][booking]).array
        )
    else:
        event, direction = np.nonzero(np.c_[np.ones(len(booking)), ~sold["one_way"][booking]])
        acted_at = acted_at[event]
        legs = take(sold, booking[event]) | {
            "direction": direction,
            "acted_at": acted_at,
            "passengers": passengers[event],
        }
        rows = _midt_rows(legs, settings, world)

    unmatched = sold["fate"] != BOOKED
    ids = {
        name: pd.arrays.IntegerArray(sold[name], unmatched) for name in ("search_id", "offer_id")
    }
    truth = {"booking_id": sold["booking_id"], **ids, "trip_minutes": sold["trip_minutes"]}
    return rows.set_axis(acted_at // DAY), pd.DataFrame(truth)


def local_times(seconds: np.ndarray, blank: np.ndarray | bool = False) -> np.ndarray:
    return np.where(blank, np.iinfo(np.int64).min, seconds).view("datetime64[s]")


def _itineraries(
    sold: Columns, flaws: Columns, world: World, rng: np.random.Generator
) -> pd.DataFrame:
    market, count = sold["market"], len(sold["market"])
    columns = {"booking_id": sold["booking_id"], "office": world.office_names[sold["office"]]}
    code, city = place_facts("code"), place_facts("city")
    for end in ("origin", "destination"):
        airport, searched = getattr(world, end)[market], getattr(world, f"{end}_label")[market]
        other = np.where(searched == code[airport], city[airport], code[airport])
        columns[end] = np.where(flaws["other_place_code"], other, searched)

    for direction, name in enumerate(["outbound", "inbound"]):
        journey = market, direction, sold[name]
        carrier, number, stops = (
            world.flight_carrier[journey],
            world.flight_number[journey],
            world.stops[journey],
        )
        shared = flaws["codeshare"] & (rng.random(count) < 0.7)
        shared = shared[:, None] & (np.arange(3) == rng.integers(stops + 1)[:, None])
        carrier = np.where(shared, partner(carrier), carrier)
        number = np.where(shared, 5000 + number * 7 % 4999, number)
        blank = sold["one_way"] & (direction == 1)
        flights = flight_names(carrier, number, stops, flaws["padded_flights"])
        columns[f"{name}_flights"] = np.where(blank | flaws["no_flights"], "", flights)
        columns[f"{name}_departure"] = local_times(sold[f"{name}_departure"], blank)

    currency = np.where(
        flaws["other_currency"], rng.integers(len(UNITS_PER_EURO), size=count), sold["currency"]
    )
    fare = sold["price"] * np.exp(flaws["changed_fare"] * rng.normal(0.02, 0.05, count))
    columns["price"] = np.where(
        flaws["no_price"], np.nan, convert(fare, sold["currency"], currency)
    )
    columns["currency"] = np.array(list(UNITS_PER_EURO))[currency]
    return pd.DataFrame(columns)


def _stamps(utc: np.ndarray, offset: np.ndarray) -> pd.Series:
    """`2026-03-10 06:10:20+04:00`, with no suffix for UTC."""
    zones = [timezone(timedelta(seconds=seconds)) for seconds in offset.tolist()]
    moments = map(datetime.fromtimestamp, utc.tolist(), zones)
    return pd.Series([str(moment).removesuffix("+00:00") for moment in moments], dtype=str)


def _padded(texts: np.ndarray, width: int) -> np.ndarray:
    return (texts + " " * width).astype(f"U{width}")


def _midt_rows(row: Columns, settings: SimulatorSettings, world: World) -> pd.DataFrame:
    """A row per direction, in the columns and padding of Amadeus's MIDT extracts."""
    market, direction, back = row["market"], row["direction"], row["direction"] == 1
    origin, destination = world.origin[market], world.destination[market]
    board, off = np.where(back, destination, origin), np.where(back, origin, destination)
    journey = market, direction, np.where(back, row["inbound"], row["outbound"])
    carrier = world.flight_carrier[journey][:, 0]
    names = {
        "port": place_facts("code"),
        "city": place_facts("city"),
        "ctry": place_facts("country"),
    }
    clock = DAY if settings.bookings == "midt_dates" else 1
    departure = np.where(back, row["inbound_departure"], row["outbound_departure"])
    arrival = np.where(back, row["inbound_arrival"], row["outbound_arrival"])
    trip_end = np.where(row["one_way"], row["outbound_arrival"], row["inbound_arrival"])
    acted = pd.DatetimeIndex(local_times(row["acted_at"] // DAY * DAY))

    columns = {
        "act_date": acted,
        "source": "1A    ",
        "pos_ctry": names["ctry"][world.office_airport[row["office"]]],
        "pos_iata": "NULL",
        "pos_oid": world.office_names[row["office"]],
        "rloc": row["booking_id"],
        "cre_date": local_times(row["booked_at"] // DAY * DAY),
        "duration": (trip_end - row["outbound_departure"]) // 60,
        "distance": 0,
    }
    ends = {
        "dep": origin,
        "arr": destination,
        "lst": np.where(row["one_way"], destination, origin),
        "brd": board,
        "off": off,
    }
    for end, airport in ends.items():
        columns |= {f"{end}_{kind}": _padded(codes[airport], 8) for kind, codes in names.items()}
    for kind, codes in names.items():
        columns[f"mkt_{kind}"] = np.add(*np.sort([codes[origin], codes[destination]], axis=0))
    via = np.where(world.stops[journey] > 0, names["port"][HUBS[carrier]], "")
    columns |= {
        "intl": (~world.domestic[market]).astype(int),
        "route": _padded(names["port"][board] + via + names["port"][off], 15),
        "carrier": CARRIER_CODES[carrier],
        "bkg_class": "Y        ",
        "cab_class": "Y        ",
        "brd_time": local_times(departure // clock * clock),
        "off_time": local_times(arrival // clock * clock),
        "pax": row["passengers"],
        "year": acted.year,
        "month": acted.month,
        "oid": "NULL     ",
    }
    return pd.DataFrame(columns)
