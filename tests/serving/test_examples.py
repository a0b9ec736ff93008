"""The searches that the page and the API docs offer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tripchoice import Layout, MultinomialLogit, find_layout, make_model
from tripchoice.hotels import SimulatorSettings, make_hotel_model, simulate_events
from tripchoice.hotels.layout import REQUIRED

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def examples_of(client_of, tmp_path):
    """The offers of all of a model's examples, each of which it must rank whole."""

    def offers(model):
        model.save(tmp_path / "model")
        client = client_of(tmp_path / "model")
        bodies = [search["body"] for search in client.get("/examples").json()["searches"]]
        for body in bodies:
            assert not any(
                "rejected" in offer for offer in client.post("/rank", json=body).json()["offers"]
            )
        return pd.concat([pd.DataFrame(body["offers"]) for body in bodies])

    return offers


def test_flights_are_the_users_own_kind_and_could_be_flown(examples_of, flight_sessions):
    own = flight_sessions.assign(
        airline="X" + flight_sessions.airline.astype(str), origin="JFK", destination="LAX"
    )
    offers = examples_of(MultinomialLogit().fit(find_layout("flights").sets(own)))
    assert set(offers.airline) <= set(own.airline)
    assert set(offers.origin + offers.destination) == {"JFKLAX"} and offers.domestic.all()
    one_way = offers.trip_minutes / 2
    assert one_way[offers.connections == 0].between(5 * 60, 6.5 * 60).all()
    assert ((offers.departure_minute + one_way - 3 * 60) % 1440 == offers.arrival_minute).all()
    assert (
        (offers.arrival_minute + offers.stay_minutes) % 1440 == offers.return_departure_minute
    ).all()
    assert offers.merge(own, on=["price", "trip_minutes", "departure_minute"]).empty


def test_each_alternative_comes_once_with_its_own_values_and_nobody_is_named(examples_of):
    random, cases = np.random.default_rng(0), 200
    frame = pd.DataFrame(
        {"case": np.arange(cases).repeat(3), "mode": ["air", "bus", "car"] * cases}
    )
    frame["cost"] = (np.tile([300, 20, 70], cases) * random.uniform(0.8, 1.2, len(frame))).round(2)
    frame["wait"] = (np.tile([90, 30, 0], cases) * random.uniform(0.5, 1.5, len(frame))).round()
    frame["chosen"] = (frame.index % 3 == random.integers(3, size=cases).repeat(3)).astype(int)
    frame["who"] = [f"person {case // 2}" for case in frame.case]
    layout = Layout(
        session="case", choice="chosen", features=("mode", "cost", "wait"), context=("who",)
    )
    offers = examples_of(make_model("rf", trees=2).fit(layout.sets(frame)))
    assert offers["mode"].value_counts().to_dict() == {"air": 5, "bus": 5, "car": 5}
    assert (
        offers.cost[offers["mode"] == "air"].min()
        > 150
        > 40
        > offers.cost[offers["mode"] == "bus"].max()
    )
    assert not offers.wait[offers["mode"] == "car"].any()
    assert offers.who.isna().all()
    assert offers.merge(frame, on=["mode", "cost", "wait"]).empty


@pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
def test_the_real_itineraries_get_possible_flights(examples_of, real_data):
    frame = pd.read_csv(real_data / "choice" / "itineraries.csv.gz")
    offers = examples_of(MultinomialLogit().fit(find_layout("amadeus").sets(frame)))
    assert offers.totalPrice.between(frame.totalPrice.min(), frame.totalPrice.max()).all()
    assert (offers.nAirlines <= offers.nFlights).all()
    assert (
        (offers.outArrTime - offers.outDepTime) % 86_400 == 30 * offers.totalTripDurationMinutes
    ).all()


def test_a_hotel_model_gets_the_places_that_it_knows(client_of, tmp_path):
    events = simulate_events(SimulatorSettings(rows=500))
    events[list(REQUIRED)] += 70_000
    make_hotel_model("popularity").fit(events).save(tmp_path / "model")
    searches = client_of(tmp_path / "model").get("/examples").json()["searches"]
    places = pd.DataFrame(search["body"]["search"] for search in searches)[list(REQUIRED)]
    assert len(places.merge(events[list(REQUIRED)].drop_duplicates())) == 5


@pytest.mark.parametrize("name", ["models/segmented", "models/cheapest", "hotels/popularity"])
def test_a_model_from_the_first_release_has_examples(name, client_of):
    client = client_of(FIXTURES / f"{name}.model")
    for search in client.get("/examples").json()["searches"]:
        assert client.post("/rank", json=search["body"]).status_code == 200
