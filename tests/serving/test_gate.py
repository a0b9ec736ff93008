"""Impossible offers, currencies and identity over HTTP, and that `rank_offers` agrees."""

import asyncio
import copy
import json
from functools import reduce
from itertools import cycle
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tripchoice import ChoiceSets, MultinomialLogit, find_layout, load_model
from tripchoice.errors import CurrencyError, UnlikeTableError
from tripchoice.ranking.offers import rank_offers
from tripchoice.serving.dispatch import Dispatcher
from tripchoice.serving.live import ranker_for
from tripchoice.serving.ranker import Options
from tripchoice.serving.settings import ServingSettings

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")

RELEASED = Path(__file__).parents[1] / "fixtures" / "models" / "mnl.model"
WHEN = {"searched_at": "2026-03-05T22:42:43Z", "office": "OFF001"}
LOGGED = [
    WHEN
    | {"origin": "CDG", "destination": "CTU", "price": price, "currency": "EUR"}
    | {
        "outbound_flights": flight,
        "outbound_departure": "2026-04-13T13:00:00",
        "outbound_arrival": lands,
    }
    | {
        "inbound_flights": flight,
        "inbound_departure": "2026-04-20T01:30:00",
        "inbound_arrival": "2026-04-20T07:30:00",
    }
    for flight, lands, price in [
        ("AF10", "2026-04-14T05:30:00", 700),
        ("LH20", "2026-04-14T06:30:00", 640),
        ("KL30", "2026-04-14T08:00:00", 600),
    ]
]


def amadeus_offer(row, travellers=("ADULT",)):
    def itinerary(way, start, end):
        ends = {"departure": start, "arrival": end}
        segment = {
            event: {"iataCode": code, "at": row[f"{way}_{event}"]} for event, code in ends.items()
        }
        return {
            "segments": [
                segment
                | {"carrierCode": row[f"{way}_flights"][:2], "number": row[f"{way}_flights"][2:]}
            ]
        }

    fares = [60 if kind == "HELD_INFANT" else row["price"] for kind in travellers]
    return {
        "id": row["outbound_flights"],
        "oneWay": False,
        "itineraries": [itinerary("outbound", "CDG", "CTU"), itinerary("inbound", "CTU", "CDG")],
        "price": {
            "currency": row["currency"],
            "total": str(sum(fares)),
            "grandTotal": str(sum(fares)),
        },
        "travelerPricings": [
            {"travelerType": kind, "price": {"total": str(fare)}}
            for kind, fare in zip(travellers, fares, strict=True)
        ],
    }


def response(rows=LOGGED, **options):
    return WHEN | {"data": [amadeus_offer(row, **options) for row in rows]}


def ranked(client, offers, **more):
    answer = client.post("/rank", json={"offers": offers, **more})
    assert answer.status_code == 200, answer.text
    return pd.DataFrame(answer.json()["offers"])


def shares(client, body):
    answer = client.post("/rank", json=body)
    assert answer.status_code == 200, answer.text
    return [float(offer["choiceProbability"]) for offer in answer.json()["data"]]


@pytest.fixture(scope="module", params=["new", "released"])
def either_client(request, client, client_of):
    return client if request.param == "new" else client_of(RELEASED)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"trip_minutes": -100}, "trip_minutes is negative"),
        ({"trip_minutes": 0}, "trip_minutes is 0"),
        ({"price": 0}, "price is 0"),
        ({"departure_minute": 99_999}, "departure_minute is outside a day"),
        ({"connections": -1}, "connections is negative"),
    ],
)
def test_an_impossible_row_of_sessions_comes_last_with_its_reason(
    either_client, offers, change, reason
):
    offers = offers[:8]
    for asked in ({}, {"reasons": 2}):
        answer = ranked(either_client, [offers[0] | change, *offers], **asked)
        assert answer.loc[0, ["probability", "rank", "rejected"]].tolist() == [0, 9, reason]
        others = answer[1:].drop(columns="rejected").reset_index(drop=True)
        pd.testing.assert_frame_equal(others, ranked(either_client, offers, **asked))
    refused = either_client.post("/rank", json={"offers": [offers[0] | change]})
    assert refused.status_code == 422 and reason in refused.json()["detail"]


def test_impossible_log_rows_come_last_over_http_and_in_bulk(either_client):
    changes = {
        "price is 0": {"price": 0},
        "outbound_arrival is not after outbound_departure": {
            "outbound_arrival": "2026-04-13T12:00:00"
        },
        "inbound_departure is before outbound_arrival": {"inbound_departure": "2026-04-13T20:00:00"}
        | {"inbound_arrival": "2026-04-14T02:00:00"},
        "the offer is one half of a round trip": {"price": 300}
        | dict.fromkeys(["inbound_flights", "inbound_departure", "inbound_arrival"]),
        "searched_at is missing": {"searched_at": None},
    }
    rows = [*(LOGGED[0] | change for change in changes.values()), *LOGGED]
    answer = ranked(either_client, rows, reasons=1)
    assert answer.rejected[:5].tolist() == list(changes)
    assert (
        answer.probability.tolist() == [0] * 5 + ranked(either_client, LOGGED).probability.tolist()
    )
    assert answer["rank"][:5].min() > 1
    assert [len(reasons) for reasons in answer.reasons] == [0] * 5 + [1] * 3
    if either_client.get("/health").json()["model"] == (model := load_model(RELEASED)).version:
        in_bulk = rank_offers(model, pa.Table.from_pylist(rows)).to_pandas()
        pd.testing.assert_frame_equal(in_bulk, answer.drop(columns="reasons"), check_dtype=False)


def test_flights_are_read_over_http_as_in_matching(client):
    def with_flights(flights):
        return [LOGGED[0] | {"outbound_flights": flights}, *LOGGED[1:]]

    expected = ranked(client, with_flights("AF100/KL12"))
    for flights in ("AF100-KL12", "AFR 0100, KLM12/"):
        pd.testing.assert_frame_equal(ranked(client, with_flights(flights)), expected)
    assert (
        client.post("/rank", json={"offers": with_flights("400")}).json()["field"]
        == "offers[0].outbound_flights"
    )


@pytest.mark.parametrize("travellers", [["ADULT"] * 4, ["ADULT", "ADULT", "HELD_INFANT"]])
def test_probabilities_do_not_move_with_the_party(client, travellers):
    assert (
        shares(client, response(travellers=travellers))
        == ranked(client, LOGGED).probability.tolist()
    )


def first_segment(offer, direction=0):
    return offer["itineraries"][direction]["segments"][0]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (
            lambda offer: offer.update(oneWay=True, itineraries=offer["itineraries"][:1]),
            "one half of a round trip",
        ),
        (
            lambda offer: offer.update(oneWay=True, itineraries=offer["itineraries"][1:]),
            "one half of a round trip",
        ),
        (lambda offer: offer["itineraries"].append(offer["itineraries"][0]), "multi-city"),
        (
            lambda offer: first_segment(offer, 1)["departure"].update(iataCode="PVG"),
            "open jaw among round trips",
        ),
        (
            lambda offer: first_segment(offer)["arrival"].update(at="2026-04-13T12:00:00"),
            "is not after",
        ),
        (lambda offer: first_segment(offer)["arrival"].update(at="soon"), "lacks"),
        (lambda offer: first_segment(offer).pop("carrierCode"), "lacks"),
        (lambda offer: offer.pop("price"), "lacks"),
        (lambda offer: offer["price"].update(grandTotal="0.00"), "price is 0"),
        (lambda offer: offer["price"].update(currency="KWD"), "--rate KWD="),
        (
            lambda offer: [way.update(duration="PT5M") for way in offer["itineraries"]],
            "no possible duration",
        ),
    ],
)
def test_one_odd_amadeus_offer_is_set_aside_and_refuses_no_other(client, spoil, reason):
    body = response([LOGGED[0] | {"price": 200}, *LOGGED])
    spoil(body["data"][0])
    assert shares(client, body) == [0, *shares(client, response())]
    assert reason in client.post("/rank", json=body).json()["data"][0]["choiceRejected"]


def test_a_response_of_halves_or_errors_is_refused_and_one_way_trips_are_ranked(client):
    def halves(*directions):
        pairs = zip(response()["data"], directions, strict=True)
        return {
            "data": [
                offer | {"oneWay": True, "itineraries": [offer["itineraries"][way]]}
                for offer, way in pairs
            ]
        }

    assert "one half of a round trip" in client.post("/rank", json=halves(0, 1, 0)).json()["detail"]
    assert sum(shares(client, halves(0, 0, 0))) == pytest.approx(1)
    assert client.post("/rank", json={"errors": [{"status": 500}]}).json()["field"] == "errors"


@pytest.mark.parametrize(
    "change",
    [
        lambda offer: offer["itineraries"].pop(),
        lambda offer: first_segment(offer, 1)["departure"].update(iataCode="PVG"),
    ],
    ids=["one way", "open jaw"],
)
def test_a_round_trip_is_the_odd_one_in_a_search_for_another_trip(client, change):
    body = response()
    for offer in body["data"][1:]:
        change(offer)
    assert shares(client, body) == [0, *shares(client, body | {"data": body["data"][1:]})]


def test_no_value_in_one_amadeus_offer_refuses_the_others(client):
    def paths(value, path=()):
        yield path
        inner = (
            value.items()
            if isinstance(value, dict)
            else enumerate(value)
            if isinstance(value, list)
            else ()
        )
        for key, item in inner:
            yield from paths(item, (*path, key))

    whole = response()
    whole["data"][0]["itineraries"][0]["duration"] = "PT10H30M"
    first_segment(whole["data"][0])["numberOfStops"] = 0
    values = cycle(
        [None, "", "x", -1, 1e300, [], {}, "03/04/2026", "9999-12-31T23:59", "1,234", True]
    )
    for path in [*paths(whole["data"][0], ("data", 0))] * 2:
        body = copy.deepcopy(whole)
        reduce(getitem, path[:-1], body)[path[-1]] = value = next(values)
        answer = client.post("/rank", json=body)
        assert answer.status_code == 200, (path, value, answer.text)
        assert all(float(offer["choiceProbability"]) > 0 for offer in answer.json()["data"][1:]), (
            path,
            value,
        )


@pytest.mark.parametrize("airport", ["TFU", "QQ1"])
def test_another_airport_of_the_city_is_the_same_trip(client, airport):
    body = response() | {
        "dictionaries": {"locations": {code: {"cityCode": "CTU"} for code in ("CTU", airport)}}
    }
    first_segment(body["data"][0], 1)["departure"]["iataCode"] = airport
    first_segment(body["data"][1])["arrival"]["iataCode"] = airport
    assert shares(client, body) == shares(client, response())


def test_a_stop_on_the_way_counts_as_a_stop(client):
    body = response()
    first_segment(body["data"][0])["numberOfStops"] = 1
    changing = [LOGGED[0] | {"outbound_flights": "AF10/AF11"}, *LOGGED[1:]]
    assert (
        shares(client, body)
        == ranked(client, changing).probability.tolist()
        != shares(client, response())
    )


def in_currency(rows, code, per_euro):
    return [row | {"price": row["price"] * per_euro, "currency": code} for row in rows]


def test_every_kind_of_request_is_converted_or_refused(client, client_of, served_models, offers):
    converting = client_of(served_models["mnl"], rates={"JPY": 1 / 160})
    by_dollars = client_of(
        served_models["mnl"], currency="USD", rates={"EUR": 1.25, "JPY": 1.25 / 160}
    )
    for rows in (offers, LOGGED):
        refused = client.post("/rank", json={"offers": in_currency(rows, "JPY", 160)}).json()
        assert refused["field"] == "offers[0].currency" and "--rate JPY=" in refused["detail"]
        for server in (converting, by_dollars):
            answer = ranked(server, [*in_currency(rows[:2], "jpy", 160), *rows[2:]])
            np.testing.assert_allclose(answer.probability, ranked(client, rows).probability)
    in_yen = response(in_currency(LOGGED, "JPY", 160))
    assert "--rate JPY=" in client.post("/rank", json=in_yen).json()["detail"]
    np.testing.assert_allclose(shares(converting, in_yen), shares(client, response()))
    with pytest.raises(CurrencyError, match="rates convert to USD"):
        client_of(served_models["mnl"], currency="USD")


def test_a_model_that_records_no_currency_can_be_told_it(client_of, offers):
    pounds = in_currency(offers, "GBP", 0.8)
    assert (
        client_of(RELEASED, currency="EUR").post("/rank", json={"offers": pounds}).status_code
        == 422
    )
    converted = ranked(client_of(RELEASED, rates={"GBP": 1.25}), pounds)
    np.testing.assert_allclose(
        converted.probability, ranked(client_of(RELEASED), offers).probability
    )
    with pytest.raises(CurrencyError, match="GBP"):
        rank_offers(
            load_model(RELEASED),
            pa.Table.from_pylist(in_currency(LOGGED, "GBP", 0.8)),
            currency="EUR",
        )


def test_the_examples_are_in_the_models_currency(client_of, flight_sessions, tmp_path):
    in_yen = flight_sessions.assign(price=flight_sessions.price * 160, currency="JPY")
    MultinomialLogit().fit(find_layout("flights").sets(in_yen)).save(tmp_path / "model")
    client = client_of(tmp_path / "model")
    for search in client.get("/examples").json()["searches"]:
        assert ranked(client, search["body"]["offers"]).probability.min() > 0


def test_a_rule_that_compares_within_a_search_takes_any_one_currency(
    client_of, served_models, offers
):
    client = client_of(served_models["shortest"])
    pd.testing.assert_frame_equal(
        ranked(client, in_currency(offers, "JPY", 160)), ranked(client, offers)
    )


def test_ids_that_differ_in_case_are_two_searches(client, offers):
    for key, rows in (("session_id", offers[:3]), ("search_id", LOGGED)):
        both = [row | {key: name} for name in ("aB3", "Ab3") for row in rows]
        np.testing.assert_allclose(
            ranked(client, both).probability, [*ranked(client, rows).probability] * 2
        )


def test_a_search_id_that_is_reused_is_another_search(client):
    to_shanghai = [row | {"destination": "PVG"} for row in LOGGED]
    next_day = [row | {"searched_at": "2026-03-06T22:42:43Z"} for row in LOGGED]
    answer = ranked(client, [row | {"search_id": 1} for row in [*LOGGED, *to_shanghai, *next_day]])
    apart = pd.concat(
        [ranked(client, rows) for rows in (LOGGED, to_shanghai, next_day)], ignore_index=True
    )
    pd.testing.assert_frame_equal(answer, apart)


def test_a_session_is_a_person_and_a_task(client_of, as_rows, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"person": np.arange(360) // 12, "task": np.arange(360) // 3 % 4, "x": random.random(360)}
    )
    utility = frame.x + random.gumbel(size=360)
    frame["took"] = utility == utility.groupby([frame.person, frame.task]).transform("max")
    sets = ChoiceSets.from_frame(
        frame, session="task", panel="person", choice="took", features=["x"]
    )
    (model := MultinomialLogit().fit(sets)).save(tmp_path / "model")
    answer = ranked(client_of(tmp_path / "model"), as_rows(frame[:24]))
    assert answer.probability.sum() == pytest.approx(8)
    np.testing.assert_allclose(answer.probability, model.predict_proba(frame[:24]))


def test_a_request_unlike_the_training_data_is_refused_alone(client, served_models, offers):
    in_seconds = [
        row | {"trip_minutes": row["trip_minutes"] * 600, "stay_minutes": None}
        for row in offers[:4]
    ]
    in_cents = [row | {"price": row["price"] * 1_000} for row in offers[:4]]
    refused = client.post("/rank", json={"offers": in_cents})
    assert (
        refused.status_code == 422
        and "'price' seems to be in another unit" in refused.json()["detail"]
    )
    assert client.post("/rank", json={"offers": in_seconds}).status_code == 422

    settings = ServingSettings()
    ranker = ranker_for(load_model(served_models["mnl"]), None, settings)
    # Odd for a table, but not for one search.
    dear = [row | {"price": row["price"] * 12} for row in offers[:4]]
    requests = [in_cents, [offers[0] | {"price": 0}], *copy.deepcopy([dear] * 25)]

    async def together(requests):
        dispatcher = Dispatcher(settings)
        answers = (
            dispatcher.answer(ranker, json.dumps({"offers": rows}).encode(), Options())
            for rows in requests
        )
        return await asyncio.gather(*answers, return_exceptions=True)

    unlike, impossible, *others = asyncio.run(together(requests))
    assert isinstance(unlike, UnlikeTableError) and "price is 0" in str(impossible)
    for answer in others:
        pd.testing.assert_frame_equal(
            pd.DataFrame(json.loads(answer)["offers"]), ranked(client, dear)
        )
