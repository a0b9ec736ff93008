"""The gate for logged offers, in extraction and for one live search."""

import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tripchoice.errors import InputError
from tripchoice.flights.airports import cities, city_of, places
from tripchoice.flights.logs import offers_to_sessions
from tripchoice.flights.logs.designators import read_flights
from tripchoice.flights.logs.gate import offer_faults
from tripchoice.flights.logs.typed import typed_columns
from tripchoice.flights.zones import local_to_utc, utc_to_local, zone_numbers
from tripchoice.tables.habits import FileHabits

ONE_WAY = dict.fromkeys(["inbound_flights", "inbound_departure", "inbound_arrival"])
SPELLINGS = {
    "AF100/KL12": [
        *(
            f"AF100{separator}KL12"
            for separator in ["-", " ", ",", "+", ", ", " / ", ";", "|", " > ", "_", " → ", "\n"]
        ),
        *[
            "af 0100 / kl-0012",
            "AF-100-KL-12",
            "AF 100 KL 12",
            "/AF100//KL12/",
            "AFR100 KLM12",
            "AF100A/KL12",
        ],
        *['["AF100", "KL12"]', "['AF100', 'KL12']", "AF100\u00a0KL12"],
    ],
    "LH400": ["LH400/", "DLH400", "dlh 0400", "LH400A", "LH*400", "LH400*", " LH.400 "],
    "U28001/9W12": ["U2 8001 9W 12", "U2-8001-9W-0012", "EZY8001/9W12"],
    "ICE123/LH400": ["ICE 123, LH 400"],
    "AF/KL": ["AF/KL", "af-kl"],
    None: ["N/A", "-", "/", "[]", "nan"],
}
UNREADABLE = [
    "400",
    "0400",
    "400/12",
    "400.0",
    "LH400/15",
    "LH400 (UA9051)",
    "Lufthansa 400",
    "CDG-MAD",
    "DLH4AB",
    "LH0",
]
IMPOSSIBLE = [
    ({"price": "0"}, "price is 0"),
    ({"price": "-5"}, "price is negative"),
    ({"outbound_arrival": "2026-04-16 02:30"}, "outbound_arrival is not after outbound_departure"),
    ({"outbound_arrival": "2026-04-15 10:45"}, "outbound_arrival is not after outbound_departure"),
    ({"inbound_arrival": "2026-04-20 22:00"}, "inbound_arrival is not after inbound_departure"),
    (
        {"outbound_arrival": "2026-04-16 03:15"},
        "outbound_arrival is sooner than any aircraft could land",
    ),
    (
        {"inbound_arrival": "2027-04-21 10:50"},
        "inbound_arrival is over 7 days after inbound_departure",
    ),
    ({"outbound_arrival": "2026-04-20 18:00"}, "inbound_departure is before outbound_arrival"),
    (
        {"destination": "QQ1", "inbound_arrival": "2026-04-20 10:00"},
        "inbound_arrival leaves no time for the flights",
    ),
    ({"technical_stops": "-1"}, "technical_stops is negative"),
    ({"stated_minutes": "0"}, "stated_minutes is no possible duration"),
    ({"outbound_flights": "400"}, "outbound_flights is not like AF123/KL45"),
]


def described(*rows, **options):
    return pd.DataFrame(offers_to_sessions(rows, **options))


def test_flights_are_read_however_they_are_spelt():
    pairs = [
        (spelt, plain) for plain, spellings in SPELLINGS.items() for spelt in [plain, *spellings]
    ]
    pairs += [(spelt, None) for spelt in UNREADABLE]
    random.Random(0).shuffle(pairs)
    flights, unreadable = read_flights(pa.array([spelt for spelt, _ in pairs * 2]))
    assert flights.to_pylist() == [plain for _, plain in pairs * 2]
    assert unreadable.to_pylist() == [spelt in UNREADABLE for spelt, _ in pairs * 2]


@given(
    st.lists(
        st.tuples(st.sampled_from(["AF", "U2", "9W", "B6", "3U"]), st.integers(1, 9999)),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(["", " ", "-"]),
    st.sampled_from(["/", "-", " ", ", ", "+"]),
    st.integers(1, 4),
)
def test_any_flights_survive_any_spelling(flights, filler, separator, digits):
    spelt = separator.join(f"{carrier}{filler}{number:0{digits}}" for carrier, number in flights)
    plain = "/".join(f"{carrier}{number}" for carrier, number in flights)
    assert read_flights(pa.array([spelt.lower()]))[0].to_pylist() == [plain]


@pytest.mark.parametrize(
    ("flights", "expected"),
    [
        ("AF100-KL12", ["AF", 1, 2]),
        ("LH400/", ["LH", 0, 1]),
        ("DLH400", ["LH", 0, 1]),
        ("DLX400 DL1", ["DLX", 1, 2]),
    ],
)
def test_airlines_and_connections_follow_the_flights(desk, flights, expected):
    offer = described(desk.offer | ONE_WAY | {"outbound_flights": flights})
    assert offer[["airline", "connections", "airline_count"]].iloc[0].tolist() == expected


def test_a_booking_matches_an_offer_whose_flights_are_spelt_otherwise(desk):
    codeshare = {"offer_id": "1", "outbound_flights": "DL8500", "inbound_flights": "DL9-DL10"}
    booked = {"offer_id": "2", "outbound_flights": "AFR022/", "inbound_flights": "KL 642, AF 1241"}
    assert desk.write([codeshare, booked], [{"inbound_flights": "KLM642+AF1241"}]).match() == {
        "B1": ("S1", "2")
    }
    assert desk.read("sessions")[["airline", "connections"]].to_numpy().tolist() == [
        ["DL", 1],
        ["AF", 1],
    ]


def test_impossible_offers_are_rejected_by_extraction_and_counted(desk):
    odd = [{"offer_id": str(number)} | change for number, (change, _) in enumerate(IMPOSSIBLE, 2)]
    assert desk.write([{}, *odd]).match({"max_reject_share": 1}) == {"B1": ("S1", "1")}
    assert desk.read("rejects.csv")["reason"].tolist() == [reason for _, reason in IMPOSSIBLE]
    assert len(desk.read("sessions")) == 1


@pytest.mark.parametrize(("change", "reason"), IMPOSSIBLE)
def test_an_impossible_offer_of_a_live_search_is_named(desk, change, reason):
    with pytest.raises(InputError, match=f"Offer 2: {reason}"):
        offers_to_sessions([desk.offer, desk.offer | change])


@pytest.mark.parametrize(
    ("origin", "destination", "leaves", "lands", "minutes"),
    [
        ("AKL", "HNL", "2026-04-16 10:00", "2026-04-15 20:45", 525),  # over the date line
        ("HEL", "ARN", "2026-04-16 10:00", "2026-04-16 10:00", 60),
        ("WRY", "PPW", "2026-04-16 10:00", "2026-04-16 10:02", 2),  # the shortest scheduled flight
        ("CDG", "LHR", "2026-10-25 01:50", "2026-10-25 02:05", 135),  # as the clocks go back
        ("ZYR", "QKL", "2026-04-16 10:25", "2026-04-16 12:15", 110),
        ("FRU", "PNH", "2026-04-16 10:00", "2026-04-16 20:00", 540),
        ("XOC", "LIS", "2026-04-16 10:00", "2026-04-16 14:00", 300),
        (
            "PEK",
            "URC",
            "2026-04-16 10:00",
            "2026-04-16 14:10",
            250,
        ),  # both timetables are on Beijing's time
        (
            "QQ1",
            "LHR",
            "2026-04-16 10:00",
            "2026-04-16 08:00",
            np.nan,
        ),  # an unknown zone could explain it
        ("LHR", "CDG", "2026-04-16", "2026-04-16", np.nan),
    ],
)
def test_odd_but_possible_journeys_get_their_true_duration(
    desk, origin, destination, leaves, lands, minutes
):
    journey = {
        "origin": origin,
        "destination": destination,
        "outbound_departure": leaves,
        "outbound_arrival": lands,
    }
    np.testing.assert_equal(described(desk.offer | ONE_WAY | journey).trip_minutes[0], minutes)


def test_an_open_jaw_is_timed_on_the_clocks_of_its_own_airports(desk):
    """Paris to New York takes 495 minutes. Leaving Los Angeles at 17:00 and landing at 13:25 takes 685."""
    open_jaw = {"inbound_origin": "LAX", "inbound_arrival": "2026-04-21 13:25"}
    with_offset = open_jaw | {"inbound_departure": "2026-04-21T00:00Z"}
    offers = described(desk.offer | open_jaw, desk.offer | with_offset, desk.offer)
    assert offers.trip_minutes.tolist() == [1180, 1180, 1205]
    assert offers.return_departure_minute.tolist() == [17 * 60] * 3
    assert desk.write([open_jaw]).match() == {"B1": ("S1", "1")}
    assert desk.read("sessions").trip_minutes.tolist() == [1180]


@pytest.mark.parametrize("ordinary", [3, 2_000])
def test_an_open_jaw_that_the_log_does_not_name_is_rejected(desk, ordinary):
    """On New York's clock, that return from Los Angeles would be a nonstop of 865 minutes."""
    open_jaw = {"offer_id": "jaw", "inbound_flights": "AF65", "inbound_arrival": "2026-04-21 13:25"}
    connecting = open_jaw | {"offer_id": "via", "inbound_flights": "AF23/AF24"}
    offers = [
        *({"offer_id": str(number)} for number in range(1, ordinary + 1)),
        open_jaw,
        connecting,
    ]
    desk.write(offers).match({"max_reject_share": 1})
    (reason,) = pd.read_csv(desk.out / "rejects.csv").reason
    assert "give inbound_origin" in reason


def test_stations_and_second_airports_belong_to_their_city(desk):
    expected = {
        "ZYR": "BRU",
        "QKL": "CGN",
        "XOC": "MAD",
        "SZB": "KUL",
        "WIL": "NBO",
        "TFU": "CTU",
        "EWR": "NYC",
    }
    assert {code: city_of(code) for code in expected} == expected
    assert all(city_of(city) == city for city in cities().values())
    by_train = {"offer_id": "2", "origin": "ZYR", "outbound_flights": "AF7181/AF22"}
    desk.write(
        [{"origin": "BRU"}, by_train], [{"origin": "ZYR", "outbound_flights": "AF7181/AF22"}]
    )
    assert desk.match() == {"B1": ("S1", "2")}
    assert desk.read("sessions").origin.tolist() == ["BRU", "BRU"]


@pytest.mark.parametrize("count", [50, 5_000])
def test_zones_agree_with_the_standard_library(count):
    draw = random.Random(count)
    codes = draw.choices(sorted(places())[::97], k=count)
    clocks = [datetime(2026, 1, 1) + timedelta(minutes=draw.randrange(600_000)) for _ in codes]
    instants = [
        clock.replace(tzinfo=ZoneInfo(places()[code].zone))
        for clock, code in zip(clocks, codes, strict=True)
    ]
    local = np.array(clocks, "datetime64[s]").astype(np.int64)
    utc = local_to_utc(local, zone_numbers(codes))
    assert utc.tolist() == [instant.timestamp() for instant in instants]
    # But for an hour that is skipped.
    assert np.mean(utc_to_local(utc, zone_numbers(codes)) == local) > 0.999


def test_a_large_log_gets_the_verdicts_that_its_searches_get_alone():
    """Durations lie around the limits, and many dates around a change of the clocks."""
    draw = np.random.default_rng(0)
    searches, size = 1_500, 6

    def per_search(values):
        return draw.choice(values, searches).repeat(size)

    codes = ["CDG", "LHR", "ORY", "JFK", "SYD", "CMN", "DEL", "QQ1"]
    clock = per_search(
        np.array(["2026-03-28", "2026-10-24", "2026-02-10", "2026-06-01"], "datetime64[m]")
    )
    columns = {"origin": pa.array(per_search(codes)), "destination": pa.array(per_search(codes))}
    one_way = per_search([True, False, False])
    for name in ("outbound_departure", "outbound_arrival", "inbound_departure", "inbound_arrival"):
        clock = (
            clock
            + per_search([20, 70, 130, 500, 1_400, 1_600, 9_900])
            + draw.integers(-30, 90, len(clock))
        )
        columns[name] = pa.array(
            clock.astype("datetime64[us]"), mask=one_way & name.startswith("in")
        )
    columns |= {
        "price": pa.repeat(99.0, len(clock)),
        "inbound_flights": pa.nulls(len(clock), pa.string()),
    }

    parts = [
        {name: column[at : at + 600] for name, column in columns.items()}
        for at in range(0, len(clock), 600)
    ]
    alone = pa.concat_arrays([offer_faults(part) for part in parts])
    assert offer_faults(columns).equals(alone)
    assert 0.2 < alone.null_count / len(alone) < 0.8 and len(alone.unique()) > 7


def test_a_booking_with_only_a_date_keeps_it_in_any_zone():
    cells = {"booked_at": pa.array(["2026-03-05", "2026-03-05 10:00", "2026-03-05T05:00Z"])}
    columns, _ = typed_columns(
        cells, {"booked_at": "instant"}, FileHabits(None), "America/New_York"
    )
    assert columns["booked_at"].to_pylist() == [datetime(2026, 3, 5, hour) for hour in (0, 15, 5)]


def test_a_price_without_a_currency_is_converted_with_its_search(desk):
    dollars = desk.offer | {"price": 100, "currency": "USD"}
    offers = described(dollars, dollars | {"currency": None}, rates={"USD": 0.5})
    assert offers[["price", "currency"]].to_numpy().tolist() == [[50, "EUR"]] * 2


def test_a_session_never_holds_prices_in_two_currencies(desk):
    offers = described(desk.offer, desk.offer, desk.offer | {"price": 80_000, "currency": "JPY"})
    np.testing.assert_equal(offers.price.to_numpy(), [512.4, 512.4, np.nan])
    assert set(offers.currency) == {"EUR"}
