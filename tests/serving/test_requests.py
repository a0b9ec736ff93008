"""What POST /rank takes, and what it answers."""

import asyncio
import gzip
import json

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices

from tripchoice import ChoiceSets, MultinomialLogit, find_layout, load_model, make_model
from tripchoice.analysis.contributions import main_reasons
from tripchoice.errors import FitError
from tripchoice.hotels import SimulatorSettings, simulate_events
from tripchoice.serving.dispatch import Dispatcher
from tripchoice.serving.live import ranker_for
from tripchoice.serving.ranker import Options
from tripchoice.serving.settings import ServingSettings

TRIP = {
    "searched_at": "2026-03-05T22:42:43Z",
    "office": "OFF001",
    "origin": "MAD",
    "destination": "NCE",
}
LOGGED = [
    TRIP
    | {"outbound_flights": flights, "price": price, "currency": "EUR"}
    | {"outbound_departure": f"2026-03-13 {leaves}", "outbound_arrival": f"2026-03-13 {lands}"}
    for flights, leaves, lands, price in [
        ("IB10", "07:10", "09:00", 120),
        ("AF1/AF2", "13:40", "18:30", 99.5),
    ]
]


def as_amadeus(logged):
    def offer(number, row):
        flights = row["outbound_flights"].split("/")
        places = [row["origin"], *["CDG"] * (len(flights) - 1), row["destination"]]
        segments = [
            {
                "departure": {
                    "iataCode": places[at],
                    "at": row["outbound_departure"].replace(" ", "T") + ":00",
                },
                "arrival": {
                    "iataCode": places[at + 1],
                    "at": row["outbound_arrival"].replace(" ", "T") + ":00",
                },
                "carrierCode": flight[:2],
                "number": flight[2:],
            }
            for at, flight in enumerate(flights)
        ]
        price = {"currency": row["currency"], "total": str(row["price"])}
        return {"id": str(number), "itineraries": [{"segments": segments}], "price": price}

    return {
        "meta": {"count": len(logged)},
        "data": [offer(number, row) for number, row in enumerate(logged, 1)],
    }


def probabilities(response):
    assert response.status_code == 200, response.text
    return [offer["probability"] for offer in response.json()["offers"]]


def test_a_request_without_session_id_is_one_search(client, offers, served_models):
    answer = client.post("/rank", json={"offers": offers[::-1]}).json()
    model = load_model(served_models["mnl"])
    expected = model.predict_proba(pd.DataFrame(offers).assign(session_id=1))[::-1]
    assert answer["model"] == model.version
    assert [list(offer) for offer in answer["offers"]] == [["probability", "rank"]] * 50
    np.testing.assert_allclose([offer["probability"] for offer in answer["offers"]], expected)
    assert answer["offers"][expected.argmax()]["rank"] == 1
    assert sorted(offer["rank"] for offer in answer["offers"]) == list(range(1, 51))


def test_other_spellings_of_the_same_search_get_the_same_answer(client, offers):
    offers = [offer | {"stay_minutes": None} for offer in offers]
    expected = probabilities(client.post("/rank", json={"offers": offers}))
    respelt = [
        offer
        | {
            "stay_minutes": float("nan"),
            "price": str(offer["price"]),
            "trip_weekday": float(offer["trip_weekday"]),
        }
        | {"continental": int(offer["continental"]), "anything": {"else": []}}
        for offer in offers
    ]
    assert (
        probabilities(
            client.post("/rank", content=json.dumps({"offers": respelt}).encode("utf-8-sig"))
        )
        == expected
    )


def test_unseen_markets_and_single_offers_are_ranked(client, offers):
    strange = [offer | {"origin": "ZZZ", "airline": "Q0", "office": None} for offer in offers]
    assert sum(probabilities(client.post("/rank", json={"offers": strange}))) == pytest.approx(1)
    assert probabilities(client.post("/rank", json={"offers": offers[:1]})) == [1]


def test_reasons_are_those_of_the_library(client, offers, served_models):
    expected = main_reasons(
        load_model(served_models["mnl"]), pd.DataFrame(offers).assign(session_id=1), 2
    )
    for asked in (
        client.post("/rank?reasons=2", json={"offers": offers}),
        client.post("/rank", json={"offers": offers, "reasons": 2}),
    ):
        assert [offer["reasons"] for offer in asked.json()["offers"]] == expected
    assert (
        len(
            client.post("/rank?reasons=true", json={"offers": offers}).json()["offers"][0][
                "reasons"
            ]
        )
        == 3
    )


def test_an_amadeus_response_is_scored_like_the_same_offers_as_logged(client):
    expected = probabilities(client.post("/rank", json={"offers": LOGGED}))
    query = {"office": TRIP["office"], "searched_at": TRIP["searched_at"], "reasons": 1}
    answer = client.post("/rank", params=query, json=as_amadeus(LOGGED)).json()
    assert [float(offer.pop("choiceProbability")) for offer in answer["data"]] == expected
    assert [len(offer.pop("choiceReasons")) for offer in answer["data"]] == [1, 1]
    assert answer == as_amadeus(LOGGED)
    assert client.post("/rank", json=as_amadeus([])).json() == as_amadeus([])


@pytest.mark.parametrize(
    "name",
    [
        "flight_offers_search_v2_get.json",
        "flight_offers_search_v2_post.json",
        "flight_choice_prediction_v2_post.json",
        "flight_offers_250.json.gz",
    ],
)
def test_real_amadeus_responses_come_back_whole(client_of, served_models, real_data, name):
    client = client_of(served_models["mnl"], rates={"USD": 0.9})
    content = (real_data / "formats" / name).read_bytes()
    content = gzip.decompress(content) if name.endswith(".gz") else content
    sent, answer = json.loads(content), client.post("/rank", content=content).json()
    before, after = (body if isinstance(body, list) else body["data"] for body in (sent, answer))
    for offer in before:
        offer.pop("choiceProbability", None)
    assert sum(float(offer.pop("choiceProbability")) for offer in after) == pytest.approx(1)
    assert answer == sent


def test_prices_in_two_currencies_need_a_rate(client, client_of, served_models):
    mixed = {"offers": [LOGGED[0], LOGGED[1] | {"price": 199, "currency": "USD"}]}
    assert client.post("/rank", json=mixed).json()["field"] == "offers[1].currency"
    with client_of(served_models["mnl"], rates={"USD": 0.5}) as converting:
        assert probabilities(converting.post("/rank", json=mixed)) == probabilities(
            client.post("/rank", json={"offers": LOGGED})
        )


@pytest.mark.parametrize(
    ("spoil", "field"),
    [
        (lambda rows: rows[1].pop("outbound_arrival"), "offers[1].outbound_arrival"),
        (lambda rows: rows[1].update(outbound_departure="soon"), "offers[1].outbound_departure"),
        (
            lambda rows: rows[0].update(inbound_departure="2026-03-20 10:00"),
            "offers[0].inbound_arrival",
        ),
        (lambda rows: rows[0].update(price="cheap"), "offers[0].price"),
    ],
)
def test_a_fault_in_a_log_row_is_named(client, spoil, field):
    spoil(rows := [dict(row) for row in LOGGED])
    answer = client.post("/rank", json={"offers": rows})
    assert (answer.status_code, answer.json()["field"]) == (422, field)


def test_the_fault_is_named_where_no_amadeus_offer_is_whole(client):
    body = as_amadeus(LOGGED)
    del body["data"][1]["itineraries"][0]["segments"][1]["arrival"]["at"]
    del body["data"][0]
    assert (
        client.post("/rank", json=body).json()["field"]
        == "data[0].itineraries[0].segments[1].arrival.at"
    )


def test_a_model_of_any_table_is_served_and_documented(client_of, as_rows, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "case": np.arange(600) // 3,
            "mode": ["air", "bus", "car"] * 200,
            "fare (€)": random.uniform(10, 50, 600).round(2),
        }
    )
    frame["income"] = frame.case % 7
    utility = random.gumbel(size=600) - frame["fare (€)"] / 10
    frame["took"] = utility == utility.groupby(frame.case).transform("max")
    sets = ChoiceSets.from_frame(
        frame, session="case", choice="took", features=["mode", "fare (€)"], context=["income"]
    )
    (model := MultinomialLogit().fit(sets)).save(tmp_path / "model")
    with client_of(tmp_path / "model") as client:
        answer = client.post("/rank", json={"offers": as_rows(frame[:9])})
        np.testing.assert_allclose(probabilities(answer), model.predict_proba(frame[:9]))
        schemas = client.get("/openapi.json").json()["components"]["schemas"]
        assert schemas["Offer"]["required"] == ["mode", "fare (€)", "income"]
        assert "AmadeusOffer" not in schemas
        assert client.post("/rank", json=as_amadeus(LOGGED)).json()["field"] == "data"
        example = client.get("/examples").json()["searches"][0]["body"]
        assert {offer["mode"] for offer in example["offers"]} == {"air", "bus", "car"}
        assert client.post("/rank", json=example).status_code == 200


@pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
def test_real_itineraries_in_their_own_layout(client_of, real_data, as_rows, tmp_path):
    frame = pd.read_csv(real_data / "choice" / "itineraries.csv.gz").query("individual > 540")
    (model := make_model("mnl").fit(find_layout("amadeus").sets(frame))).save(tmp_path / "model")
    with client_of(tmp_path / "model") as client:
        answer = client.post("/rank", json={"offers": as_rows(frame)})
    np.testing.assert_allclose(probabilities(answer), model.predict_proba(frame))


def test_a_hotel_model_answers_with_five_clusters(client_of, served_models, as_rows):
    events, model = (
        simulate_events(SimulatorSettings(rows=200, seed=1))[::40],
        load_model(served_models["hotels"]),
    )
    expected, searches = model.recommend(events).tolist(), as_rows(events)
    with client_of(served_models["hotels"]) as client:
        several = client.post("/rank", json={"searches": searches}).json()["searches"]
        assert [answer["clusters"] for answer in several] == expected
        for body in ({"search": searches[0]}, searches[0]):
            assert client.post("/rank", json=body).json() == {"model": model.version, **several[0]}
        for field, value in {"hotel_market": None, "srch_ci": "soon", "user_id": -1}.items():
            assert (
                client.post("/rank", json={"search": searches[0] | {field: value}}).json()["field"]
                == f"search.{field}"
            )
        assert client.post("/rank", json={"offers": LOGGED}).json()["field"] == "search"
        assert "HotelSearch" in client.get("/openapi.json").json()["components"]["schemas"]


def test_searches_that_queue_share_a_model_call_and_nothing_else(served_models, offers):
    settings, calls = ServingSettings(), []
    ranker = ranker_for(load_model(served_models["mnl"]), None, settings)
    bodies = [
        {"offers": [row | {"session_id": 1} for row in offers[at : 2 * at]]} for at in (3, 7, 20)
    ]
    alone = [json.loads(ranker.answer(body, Options()))["offers"] for body in bodies]
    utilities = ranker.model.utilities

    def counted(sets, **options):
        calls.append(len(sets))
        if (sets.features["price"] == 77.77).any():
            raise FitError("The model cannot score this.")
        return utilities(sets, **options)

    async def together(bodies):
        dispatcher = Dispatcher(settings)
        answers = (
            dispatcher.answer(ranker, json.dumps(body).encode(), Options()) for body in bodies
        )
        return await asyncio.gather(*answers, return_exceptions=True)

    ranker.model.utilities = counted
    answers = asyncio.run(together(bodies))
    assert calls == [3]
    failed, *beside_a_fault = asyncio.run(
        together([{"offers": [offers[0] | {"price": 77.77}]}, *bodies])
    )
    assert isinstance(failed, FitError)
    for answer, expected in zip(answers + beside_a_fault, alone * 2, strict=True):
        pd.testing.assert_frame_equal(
            pd.DataFrame(json.loads(answer)["offers"]), pd.DataFrame(expected), rtol=1e-9
        )


@pytest.mark.parametrize("change", [{}, {"domestic": None}, {"airline": 7}, {"note": {"a": ["é"]}}])
def test_a_plain_body_is_answered_as_one_that_needs_parsing(client, offers, change):
    offers[3] |= change
    plain = client.post("/rank", json={"offers": offers})
    parsed = client.post("/rank", json={"offers": offers, "reasons": False})
    assert plain.status_code == 200
    assert plain.json() == parsed.json()


def test_a_column_may_have_any_name(client_of, tmp_path):
    name = 'pitch (") \\ seat'
    frame = logit_choices(100).rename(columns={"duration": name})
    model = make_model("mnl").fit(as_sets(frame, features=["price", name], context=[]))
    model.save(tmp_path / "model")
    search = frame[frame.session == 0]
    with client_of(tmp_path / "model") as client:
        answer = client.post("/rank", json={"offers": search.to_dict("records")}).json()
    probabilities = [offer["probability"] for offer in answer["offers"]]
    assert probabilities == pytest.approx(model.predict_proba(search))
