"""Offers as rows of sessions. Both engines, `rank` and the server go through `features_of`, so they cannot disagree."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.errors import InputError
from tripchoice.flights.airports import DAY, city_of, places
from tripchoice.flights.logs.designators import carriers_of
from tripchoice.flights.logs.gate import offer_faults
from tripchoice.flights.logs.journeys import (
    Columns,
    End,
    Trips,
    dictionary_codes,
    is_filled,
    seconds_of,
)
from tripchoice.flights.logs.layouts import COLUMNS
from tripchoice.flights.logs.typed import typed_columns
from tripchoice.tables.formats import cell_text
from tripchoice.tables.habits import FileHabits

MOST_LEGS = 8
_THURSDAY = 3  # 1 January 1970
_SATURDAY = 5


def offers_to_sessions(
    rows: Sequence[Mapping[str, Any]],
    rates: Mapping[str, float] | None = None,
    currency: str = "EUR",
) -> dict[str, np.ndarray]:
    """The offers of one search as the columns of sessions.parquet without `chosen`.

    Args:
        rows: Offers in our log layout. Ids and office may be left out, and `searched_at` is now unless given.
        rates: What one unit of each other currency is worth in `currency`.
        currency: The one that `rates` convert to.

    Returns:
        An array for each column, with the rows in their order.

    Raises:
        InputError: An offer is incomplete or impossible.
    """
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError("The offers must be a list of objects, and not an empty one.")
    offers, unread = typed_rows(rows)
    faults = pc.coalesce(unread, offer_faults(offers))
    if faults.null_count < len(rows):
        place = pc.index(faults.is_valid(), True).as_py()
        raise InputError(f"Offer {place + 1}: {faults[place]}. Correct it, or leave the offer out.")
    offers["searched_at"] = searched_now(offers["searched_at"])
    offers["session_id"] = pa.repeat("1", len(rows))
    offers["offer_id"] = pc.coalesce(
        offers["offer_id"], pa.array(np.arange(1, len(rows) + 1)).cast(pa.string())
    )
    described = describe(
        offers, np.zeros(len(rows), np.intp), {**(rates or {}), currency: 1.0}, currency
    )
    return {name: column.to_numpy(zero_copy_only=False) for name, column in described.items()}


def typed_rows(rows: Sequence[Mapping[str, Any]]) -> tuple[Columns, pa.Array]:
    """`typed_columns` for live offers in our log layout."""
    kinds = COLUMNS["searches"]
    given = {"origin"}.union(*rows)
    cells = {name: _as_text([row.get(name) for row in rows]) for name in given & kinds.keys()}
    return typed_columns(cells, kinds, FileHabits(None))


def _as_text(values: list[Any]) -> pa.Array:
    if not set(map(type, values)) <= {str, type(None)}:
        values = list(map(cell_text, values))
    return pa.array(values, pa.string())


def searched_now(times: pa.Array) -> pa.Array:
    """A live search that does not say when it was made is being made now."""
    return times.fill_null(datetime.now(UTC).replace(tzinfo=None)) if times.null_count else times


def describe(
    offers: Columns, session: np.ndarray, rates: Mapping[str, float], currency: str
) -> Columns:
    """The columns of sessions.parquet without `chosen`.

    Args:
        offers: The typed columns of a search log, and `session_id`.
        session: Each offer's session: 0, 1, 2, ...
        rates: What one unit of each currency is worth in `currency`.
        currency: The one that `rates` convert to.
    """
    price, price_currency = _one_currency(
        offers["price"], offers["currency"], session, rates, currency
    )
    ids = {name: offers[name] for name in ("session_id", "search_id", "offer_id")}
    return (
        ids
        | features_of(offers, Trips(offers), session)
        | {"price": price, "currency": price_currency}
    )


def features_of(offers: Columns, trips: Trips, session: np.ndarray) -> Columns:
    """The features of Mottini et al.'s Table 1, with prices as they are quoted. `trips` are the offers' own."""
    out, back = trips.outbound, trips.inbound
    one_way = ~back.is_flown
    day = out.leaves // DAY
    weekday = (day + _THURSDAY) % 7
    saturday = day + (_SATURDAY - weekday) % 7
    minutes = trips.minutes()
    airline, connections, airline_count = _flights(
        offers["outbound_flights"], offers["inbound_flights"], one_way
    )
    if is_filled(offers, "technical_stops"):
        connections = pc.add(
            connections, offers["technical_stops"].fill_null(0).cast(pa.int64(), safe=False)
        )
    return {
        "searched_at": offers["searched_at"],
        "origin": _searched_for(trips.home, session),
        "destination": _searched_for(trips.away, session),
        "office": offers["office"],
        "days_to_trip": pa.array(np.maximum(day - seconds_of(offers["searched_at"]) // DAY, 0)),
        "trip_weekday": pa.array(weekday),
        "stays_saturday": pa.array(back.is_flown & (back.leaves // DAY > saturday)),
        "continental": _share(trips.home, trips.away, "continent"),
        "domestic": _share(trips.home, trips.away, "country"),
        "airline": airline,
        "price": offers["price"],
        "stay_minutes": _whole_numbers(trips.stay_minutes()),
        "trip_minutes": _whole_numbers(np.where(minutes > 0, minutes, np.nan)),
        "connections": connections,
        "airline_count": airline_count,
        "departure_minute": pa.array(out.leaves % DAY // 60),
        "arrival_minute": pa.array(out.lands % DAY // 60),
        "return_departure_minute": pa.array(back.leaves % DAY // 60, mask=one_way),
        "position": offers["position"],
        "currency": offers["currency"],
    }


def _whole_numbers(values: np.ndarray) -> pa.Array:
    missing = np.isnan(values)
    return pa.array(np.where(missing, 0, values).astype(np.int64), mask=missing)


def _searched_for(end: End, session: np.ndarray) -> pa.Array:
    """The airport, or its city where a session's offers use several airports."""
    one_of_session = np.zeros(len(session), np.intp)
    one_of_session[session] = end.index
    differs = end.index != one_of_session[session]
    if not differs.any():
        return end.column
    cities = pa.array(map(city_of, end.codes), pa.string()).take(end.index)
    return pc.if_else(np.isin(session, session[differs]), cities, end.column)


def _share(home: End, away: End, field: str) -> pa.Array:
    """Whether both ends have the same `field` of their `Place`."""
    numbers: dict[str | None, int] = {}

    def numbered(end: End) -> np.ndarray:
        values = [getattr(places().get(code), field, None) for code in end.codes]
        return np.array([numbers.setdefault(value, len(numbers)) for value in values], int)[
            end.index
        ]

    return pa.array(numbered(home) == numbered(away), mask=~(home.is_known & away.is_known))


def _flights(
    outbound: pa.Array, inbound: pa.Array, one_way: np.ndarray
) -> tuple[pa.Array, pa.Array, pa.Array]:
    """The first flight's airline, the connections of both directions, and the number of distinct airlines."""
    index, journeys = dictionary_codes(pa.concat_arrays([outbound, inbound]))
    out, back = index.reshape(2, -1)
    flights = pc.split_pattern(journeys, "/")
    legs = pc.list_value_length(flights).fill_null(0).to_numpy()
    first_leg = np.cumsum(legs) - legs
    carrier, carriers = dictionary_codes(carriers_of(flights.flatten()))
    carrier = np.append(carrier, -1).astype(np.int32)  # the last stands for a leg that is not there

    most_legs = min(legs.max(initial=1), MOST_LEGS)
    by_leg = [carrier[np.where(leg < legs, first_leg + leg, -1)] for leg in range(most_legs)]
    flown = [column[journey] for journey in (out, back) for column in by_leg]
    distinct = np.zeros(len(out), np.int64)
    for place, column in enumerate(flown):
        distinct += np.logical_and.reduce(
            [column >= 0, *(column != earlier for earlier in flown[:place])]
        )

    unknown = (legs[out] == 0) | ((legs[back] == 0) & ~one_way)
    connections = (legs[out] - 1 + np.maximum(legs[back] - 1, 0)).astype(np.int64)
    airline = carriers.take(pa.array(flown[0], mask=flown[0] < 0))
    return airline, pa.array(connections, mask=unknown), pa.array(distinct, mask=unknown)


def _one_currency(
    price: pa.Array,
    quoted: pa.Array,
    session: np.ndarray,
    rates: Mapping[str, float],
    currency: str,
) -> tuple[pa.Array, pa.Array]:
    """Prices converted where there is a rate, and each session's currency.

    A price without a currency is in the one that its session quotes most. If a session still has several
    currencies, it keeps the prices in its commonest one, and the others become missing.
    """
    if quoted.null_count:
        quoted = pc.coalesce(quoted, _commonest(quoted, session))
    index, distinct = dictionary_codes(quoted)
    codes = distinct.to_pylist()
    factors = np.array([rates.get(code, 1.0) for code in codes])
    if (factors != 1).any():
        price = pc.multiply(price, factors[index])
    targets = [currency if code in rates else code for code in codes]
    converted = pa.array(targets, pa.string()).take(index)
    if len(set(targets)) <= 1:
        return price, converted
    main = _commonest(converted, session)
    return pc.if_else(pc.equal(converted, main).fill_null(True), price, None), main


def _commonest(codes: pa.Array, session: np.ndarray) -> pa.Array:
    """For each offer, the code that its session has most often. Ties go by the alphabet, so not by the rows' order."""
    names = codes.unique().drop_null().sort()
    index = pc.index_in(codes, names).fill_null(len(names)).to_numpy()
    width = len(names) + 1
    votes = (
        np.bincount(session * width + index, minlength=(session.max() + 1) * width)
        .reshape(-1, width)
        .astype(float)
    )
    votes[:, -1] = 0.5  # no code at all, unless an offer has one
    winners = votes.argmax(axis=1)[session]
    return names.take(pa.array(winners, mask=winners == len(names)))
