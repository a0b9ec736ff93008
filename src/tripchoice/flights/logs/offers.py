"""Offers as rows of sessions. Both engines and the server go through `describe`, so they cannot disagree."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.errors import InputError
from tripchoice.flights.airports import DAY, city_of, local_to_utc, places, zone_numbers
from tripchoice.flights.logs.layouts import COLUMNS
from tripchoice.flights.logs.typed import typed_columns
from tripchoice.tables.formats import cell_text
from tripchoice.tables.habits import FileHabits
from tripchoice.tables.times import SECOND
from tripchoice.tables.values import flat

MOST_LEGS = 8
Columns = dict[str, pa.Array]


def offers_to_sessions(
    rows: Sequence[Mapping[str, Any]], rates: Mapping[str, float] | None = None, currency: str = "EUR"
) -> dict[str, np.ndarray]:
    """The offers of one search, in our log layout, as the columns of sessions.parquet without `chosen`.

    Rows keep their order. Ids and office may be left out, and `searched_at` is now unless given.
    """
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError("The offers must be a list of objects, and not an empty one.")
    kinds, given = COLUMNS["searches"], set().union(*rows)
    cells = {name: pa.array([cell_text(row.get(name)) for row in rows], pa.string()) for name in kinds if name in given}
    cells.setdefault("offer_id", pa.array(np.arange(1, len(rows) + 1)))
    cells.setdefault("searched_at", pa.repeat(datetime.now(UTC), len(rows)))
    offers, fault = typed_columns(cells, kinds, FileHabits(None))
    if fault.null_count < len(rows):
        place = pc.index(fault.is_valid(), True).as_py()
        raise InputError(f"Offer {place + 1}: {fault[place]}. Write times like 2026-04-03 18:55 and prices like 99.5.")
    needed = ("searched_at", "origin", "destination", "outbound_departure", "outbound_arrival")
    lacking = {name: offers[name].is_null() for name in needed if offers[name].null_count}
    for name, other in (("inbound_departure", "inbound_arrival"), ("inbound_arrival", "inbound_departure")):
        lacking[name] = pc.and_(offers[name].is_null(), offers[other].is_valid())
    for name, absent in lacking.items():
        if absent.true_count:
            raise InputError(f"Offer {pc.index(absent, True).as_py() + 1}: {name} is missing. Add it.")
    offers["session_id"] = pa.repeat("1", len(rows))
    described = describe(offers, np.zeros(len(rows), np.intp), {**(rates or {}), currency: 1.0}, currency)
    return {name: column.to_numpy(zero_copy_only=False) for name, column in described.items()}


def describe(offers: Columns, session: np.ndarray, rates: Mapping[str, float], currency: str) -> Columns:
    """The features of Mottini et al.'s Table 1. `session` numbers the offers' sessions 0, 0, ..., 1, 1, ..."""
    starts = np.flatnonzero(np.diff(session, prepend=-1))
    home, away = (_End(offers[end], session, starts) for end in ("origin", "destination"))
    leaves, lands, returns, back = (
        _seconds(offers[f"{way}_{event}"]) for way in ("outbound", "inbound") for event in ("departure", "arrival")
    )
    one_way = np.asarray(offers["inbound_departure"].is_null())
    returns, back = np.where(one_way, lands, returns), np.where(one_way, leaves, back)
    # The zones of a round trip cancel out, so it can do without an unknown one.
    zoned = (home.zones >= 0) & (away.zones >= 0)
    home_zones, away_zones = np.maximum(home.zones, 0), np.maximum(away.zones, 0)
    stay = local_to_utc(returns, away_zones) - (landed := local_to_utc(lands, away_zones))
    left = local_to_utc(leaves, home_zones)
    trip = np.where(one_way, landed - left, local_to_utc(back, home_zones) - left - stay)
    day = leaves // DAY
    weekday = (day + 3) % 7
    airline, connections, airline_count = _flights(offers["outbound_flights"], offers["inbound_flights"], one_way)
    price, price_currency = _one_currency(offers["price"], offers["currency"], session, rates, currency)
    return {
        **{name: offers[name] for name in ("session_id", "search_id", "offer_id", "searched_at")},
        "origin": home.label,
        "destination": away.label,
        "office": offers["office"],
        "days_to_trip": pa.array(np.maximum(day - _seconds(offers["searched_at"]) // DAY, 0)),
        "trip_weekday": pa.array(weekday),
        "stays_saturday": pa.array(~one_way & (returns // DAY > day + (5 - weekday) % 7)),
        "continental": home.shares(away, "continent"),
        "domestic": home.shares(away, "country"),
        "airline": airline,
        "price": price,
        "stay_minutes": pa.array(stay // 60, mask=one_way),
        "trip_minutes": pa.array(trip // 60, mask=(one_way & ~zoned) | (trip <= 0)),
        "connections": connections,
        "airline_count": airline_count,
        "departure_minute": pa.array(leaves % DAY // 60),
        "arrival_minute": pa.array(lands % DAY // 60),
        "return_departure_minute": pa.array(returns % DAY // 60, mask=one_way),
        "position": offers["position"],
        "currency": price_currency,
    }


def dictionary_codes(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each row's index among the distinct values, which are in order of first appearance and may include null."""
    coded = flat(column).dictionary_encode(null_encoding="encode")
    return coded.indices.to_numpy().astype(np.intp), coded.dictionary


def _seconds(times: pa.Array) -> np.ndarray:
    return (times.cast(pa.int64()).fill_null(0) if times.null_count else times.cast(pa.int64())).to_numpy() // SECOND


class _End:
    """The origins or the destinations of some offers."""

    def __init__(self, codes: pa.Array, session: np.ndarray, starts: np.ndarray) -> None:
        self.index, distinct = dictionary_codes(codes)
        self.codes = distinct.to_pylist()
        self.zones = zone_numbers(self.codes)[self.index]
        self.label = codes
        """The code searched for: the city, where a session's offers use several of its airports."""
        if (mixed := self.index != self.index[starts][session]).any():
            cities = pa.array(map(city_of, self.codes), pa.string()).take(self.index)
            self.label = pc.if_else(np.isin(session, session[mixed]), cities, codes)

    def shares(self, other: "_End", field: str) -> pa.Array:
        numbers: dict[str, int] = {}
        mine, theirs = (
            np.array(
                [
                    numbers.setdefault(getattr(places()[code], field), len(numbers)) if code in places() else -1
                    for code in end.codes
                ],
                int,
            )[end.index]
            for end in (self, other)
        )
        return pa.array(mine == theirs, mask=(mine < 0) | (theirs < 0))


def _flights(outbound: pa.Array, inbound: pa.Array, one_way: np.ndarray) -> tuple[pa.Array, pa.Array, pa.Array]:
    """The first flight's airline, the connections of both directions, and the number of distinct airlines."""
    index, journeys = dictionary_codes(pa.concat_arrays([outbound, inbound]))
    flights = pc.split_pattern(pc.ascii_upper(journeys), "/")
    legs = pc.list_value_length(flights).fill_null(0).to_numpy()
    carrier, carriers = dictionary_codes(pc.utf8_slice_codeunits(pc.ascii_ltrim_whitespace(flights.flatten()), 0, 2))
    first = np.cumsum(legs) - legs
    out, back = index.reshape(2, -1)
    by_leg = [
        np.where(leg < legs, np.append(carrier, -1)[np.minimum(first + leg, len(carrier))], -1).astype(np.int32)
        for leg in range(min(legs.max(initial=1), MOST_LEGS))
    ]
    flown = [column[journey] for journey in (out, back) for column in by_leg]
    distinct = np.zeros(len(out), np.int64)
    for place, column in enumerate(flown):
        distinct += np.logical_and.reduce([column >= 0, *(column != earlier for earlier in flown[:place])])
    unknown = (legs[out] == 0) | ((legs[back] == 0) & ~one_way)
    connections = (legs[out] - 1 + np.maximum(legs[back] - 1, 0)).astype(np.int64)
    airline = carriers.take(pa.array(flown[0], mask=flown[0] < 0))
    return airline, pa.array(connections, mask=unknown), pa.array(distinct, mask=unknown)


def _one_currency(
    price: pa.Array, quoted: pa.Array, session: np.ndarray, rates: Mapping[str, float], currency: str
) -> tuple[pa.Array, pa.Array]:
    """Prices converted where there is a rate. If a session still has several currencies, it keeps the prices in its
    commonest one, and the others become missing. A price without a currency is taken to be in the session's."""
    index, distinct = dictionary_codes(quoted)
    codes = distinct.to_pylist()
    if any(rates.get(code, 1.0) != 1.0 for code in codes):
        price = pc.multiply(price, np.array([rates.get(code, 1.0) for code in codes])[index])
    targets = [currency if code in rates else code for code in codes]
    names = sorted(set(filter(None, targets)))
    if len(names) <= 1 and None not in targets:
        return price, pa.array(targets, pa.string()).take(index)
    index = np.array([names.index(code) if code else len(names) for code in targets], np.intp)[index]
    votes = np.bincount(session * (len(names) + 1) + index, minlength=(session[-1] + 1) * (len(names) + 1))
    votes = votes.reshape(-1, len(names) + 1).astype(float)
    votes[:, -1] = 0.5  # no currency at all, unless an offer has one
    main = votes.argmax(axis=1)[session]
    return pc.if_else((index == main) | (index == len(names)), price, None), pa.array([*names, None], pa.string()).take(
        main
    )
