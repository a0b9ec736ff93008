import gzip
import json

import pandas as pd
import pytest

from tripchoice.errors import InputError
from tripchoice.flights.logs import amadeus_offers, offers_to_sessions

MATCHED = {"B1": ("S1", "1")}
RESPONSES = [
    "flight_offers_250.json.gz",
    "flight_offers_search_v2_get.json",
    "flight_offers_search_v2_post.json",
    "flight_choice_prediction_v2_post.json",
]


@pytest.mark.parametrize("name", RESPONSES)
def test_real_amadeus_responses_in_training_and_serving(real_data, desk, name):
    path = real_data / "formats" / name
    response = json.loads(
        gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes()
    )
    offers, rows = (
        response if isinstance(response, list) else response["data"],
        amadeus_offers(response),
    )
    desk.write(bookings=[rows[-1] | {"booked_at": "2020-01-05 10:00"}]).searches = path
    assert desk.match() == {"B1": (f"{name}:1", offers[-1]["id"])}

    sessions = desk.read("sessions")
    stated = [
        sum(pd.Timedelta(way["duration"]).total_seconds() / 60 for way in offer["itineraries"])
        for offer in offers
    ]
    assert sessions["trip_minutes"].tolist() == stated
    fares = [
        [float(traveller["price"]["total"]) for traveller in offer["travelerPricings"]]
        for offer in offers
    ]
    assert sessions["price"].tolist() == pytest.approx([sum(party) / len(party) for party in fares])
    served = pd.DataFrame(
        offers_to_sessions(
            [row | {"searched_at": "2020-01-05 10:00", "office": "OFF1"} for row in rows]
        )
    )
    pd.testing.assert_frame_equal(
        served.loc[:, "offer_id":], sessions[served.columns].loc[:, "offer_id":], check_dtype=False
    )


def test_a_log_of_responses_with_a_broken_line(real_data, desk):
    response = json.loads((real_data / "formats" / RESPONSES[2]).read_bytes())
    desk.write(bookings=[amadeus_offers(response)[0]]).searches = desk.folder / "responses.jsonl"
    lines = [
        {"search_id": office, "searched_at": "2026-03-05T10:00Z", "office": office} | response
        for office in ("OFF1", "OFF2")
    ]
    desk.searches.write_text("\n".join([*map(json.dumps, lines), '{"data": [{"id"']))
    assert desk.match({"max_reject_share": 0.5}) == {"B1": ("OFF1", "1")}
    assert desk.read("rejects.csv")["reason"].tolist() == [
        "line 3 is not a Flight Offers Search response"
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"price": "cheap"}, "price is not a number"),
        ({"origin": None}, "origin is missing"),
        ({"inbound_arrival": ""}, "inbound_arrival is missing"),
    ],
)
def test_a_bad_offer_in_a_request_is_named(desk, change, message):
    with pytest.raises(InputError, match=f"Offer 2: {message}"):
        offers_to_sessions([desk.offer, desk.offer | change])


def segment(start, leaves, end, lands, **more):
    times = {
        "departure": {"iataCode": start, "at": leaves},
        "arrival": {"iataCode": end, "at": lands},
    }
    return times | {"carrierCode": "AF", "number": "22"} | more


def test_a_log_with_errors_halves_stops_and_a_party(desk):
    out = {
        "duration": "PT8H15M",
        "segments": [segment("CDG", "2026-04-16T08:30", "JFK", "2026-04-16T10:45")],
    }
    back = segment("EWR", "2026-04-20T17:00", "CDG", "2026-04-21T10:50", numberOfStops=1)
    trip = {"id": "1", "itineraries": [out, {"duration": "PT11H50M", "segments": [back]}]}
    trip |= {
        "price": {"currency": "EUR", "total": "2049.60"},
        "travelerPricings": [{"travelerType": "ADULT"}] * 4,
    }
    half = trip | {"id": "2", "oneWay": True, "itineraries": [out]}
    response = {"search_id": "S1", "searched_at": "2026-03-05T10:00Z", "data": [half, trip]}
    desk.write(bookings=[{"inbound_flights": "AF22", "price": "2049.60", "passengers": "4"}])
    desk.searches = desk.folder / "office=OFF1" / "responses.jsonl"
    desk.searches.parent.mkdir()
    desk.searches.write_text("\n".join(map(json.dumps, [{"errors": [{"status": 500}]}, response])))

    assert desk.match() == MATCHED
    rejected = desk.read("rejects.csv")["reason"].tolist()
    assert rejected == ["the response is an error", "the offer is one half of a round trip"]
    assert desk.read("sessions")[["price", "connections", "trip_minutes"]].to_numpy().tolist() == [
        [512.4, 1, 1205]
    ]
    desk.searches = desk.searches.parent.rename(desk.folder / "office=OFF2")
    assert desk.match() == {"B1": "no_search"}


def test_the_stated_duration_serves_where_an_airport_is_unknown():
    journey = {
        "duration": "P1DT2H5M",
        "segments": [segment("QQ1", "2026-04-16T08:30", "JFK", "2026-04-16T23:35")],
    }
    offer = {"id": "1", "itineraries": [journey], "price": {"currency": "EUR", "total": "900"}}
    assert offers_to_sessions(amadeus_offers([offer]))["trip_minutes"].tolist() == [26 * 60 + 5]
