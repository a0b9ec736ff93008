"""Ids with many levels, and tables with many categories. The travellers are simulated logits."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from tripchoice import (
    Layout,
    Segmented,
    contributions,
    evaluate,
    load_model,
    make_model,
    willingness_to_pay,
)
from tripchoice.choice.roles import effect_column
from tripchoice.models.ids.learning import learn_id_effects
from tripchoice.models.planning import plan_terms
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings

OFFERS = 8
HOTELS = Layout(session="search", choice="booked", price="price", features=["hotel"])


def choose(frame, utility, random):
    noisy = (utility + random.gumbel(size=len(frame))).to_numpy().reshape(-1, OFFERS)
    return frame.assign(booked=(noisy == noisy.max(axis=1, keepdims=True)).ravel())


@cache
def hotel_searches(spread, sessions=2_400, hotels=300):
    """Better hotels are dearer. The first half of the searches is for training."""
    random = np.random.default_rng(0)
    appeal = spread * random.normal(size=hotels)
    hotel = random.integers(hotels, size=sessions * OFFERS)
    frame = pd.DataFrame(
        {
            "search": np.arange(sessions).repeat(OFFERS),
            "hotel": [f"H{number}" for number in hotel],
            "price": 200 + 15 * appeal[hotel] + 25 * random.normal(size=len(hotel)),
            "city": "Nice",
        }
    )
    frame = choose(frame, appeal[hotel] - 0.03 * frame.price, random)
    return frame[frame.search < sessions // 2], frame[frame.search >= sessions // 2]


def held_out_nll(model, layout, train, test):
    probabilities = model.fit(layout.sets(train)).predict_proba(test)
    return -np.log(probabilities[test.booked]).mean()


@cache
def nll_of_smoothed_rates():
    """A logit on the price and a booking rate, with the smoothing that suits the test data best."""
    train, test = hotel_searches(1.0)
    layout = Layout(session="search", choice="booked", features=["price", "rate"], engineered=False)
    counts = train.groupby("hotel").booked.agg(["sum", "size"])
    losses = []
    for smoothing in (3, 10, 30):
        rates = np.log((counts["sum"] + smoothing / OFFERS) / (counts["size"] + smoothing))
        rated = test.assign(rate=test.hotel.map(rates))
        losses.append(held_out_nll(make_model("mnl"), layout, rated, rated))
    return min(losses)


@pytest.mark.parametrize("family", ["mnl", "boosted"])
def test_effects_beat_smoothed_rates(family):
    loss = held_out_nll(make_model(family), HOTELS, *hotel_searches(1.0))
    assert loss < nll_of_smoothed_rates()


@pytest.mark.parametrize(
    "model",
    [
        make_model("mnl", formula="price + C(hotel)", ridge=1),
        make_model("rf", trees=10),
        make_model("ensemble", members={"mnl": {}, "lcm": {"n_classes": 1}}, folds=2),
        Segmented(model="mnl"),
    ],
    ids=repr,
)
def test_other_models_use_effects_too(model):
    layout = HOTELS.model_copy(update={"market": ("city",)})
    assert held_out_nll(model, layout, *hotel_searches(1.0)) < nll_of_smoothed_rates() + 0.03


@pytest.mark.parametrize("family", ["mnl", "boosted"])
def test_ids_that_are_noise_cost_nothing(family):
    tables = hotel_searches(0.0, sessions=1_200)
    without = held_out_nll(make_model(family), HOTELS.model_copy(update={"features": ()}), *tables)
    model = make_model(family)
    assert held_out_nll(model, HOTELS, *tables) < without + 0.003
    assert "id_effects_" not in model.learnt_state()


def test_a_choice_does_not_move_its_own_sessions_effects():
    train, _ = hotel_searches(1.0)
    first = (train.search == 0).to_numpy()
    changed = train.copy()
    changed.loc[first, "booked"] = np.roll(train.booked[first], 1)

    def learn(frame):
        sets = HOTELS.sets(frame)
        (effect,), with_column = learn_id_effects(sets, plan_terms(sets, "given"))
        column = with_column.features[effect_column("hotel")]
        return effect.values(sets)[first], column[first]

    in_scoring, in_training = np.abs(np.subtract(learn(train), learn(changed))).max(axis=1)
    assert in_scoring > 0.1
    assert in_training < 0.01  # through the price coefficient, which all sessions share


def test_saved_effects_serve_one_search_with_unseen_and_respelt_ids(tmp_path):
    train, test = hotel_searches(1.0)
    model = make_model("mnl").fit(HOTELS.sets(train))
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert evaluate(loaded, test)["nll"] == evaluate(model, test)["nll"]

    rates = train.groupby("hotel").booked.mean()
    hotels = [rates.idxmax().lower(), "new", "newer", rates.idxmin()]
    search = pd.DataFrame({"search": 1, "hotel": hotels, "price": 200.0})
    best, new, newer, worst = loaded.predict_proba(search)
    assert best > new == newer > worst
    assert contributions(loaded, search).hotel.idxmax() == 0


def test_a_live_request_gets_the_effects(tmp_path):
    train, test = hotel_searches(1.0)
    model = make_model("mnl").fit(HOTELS.sets(train))
    model.save(tmp_path / "model")
    search = test.head(OFFERS)
    offers = search[["hotel", "price"]].to_dict("records")
    with TestClient(create_app(tmp_path / "model", ServingSettings())) as client:
        ranked = client.post("/rank", json={"offers": offers}).json()["offers"]
    expected = model.predict_proba(search)
    np.testing.assert_allclose([offer["probability"] for offer in ranked], expected, atol=1e-5)


def test_no_price_is_put_on_a_shrunk_effect():
    train, _ = hotel_searches(1.0, hotels=70)
    values = willingness_to_pay(make_model("mnl").fit(HOTELS.sets(train)), train)
    assert values.value.isna().all()
    assert values.reason.str.contains("shrunk effects").all()


def test_a_plain_logit_keeps_a_coefficient_for_each_level():
    train, _ = hotel_searches(0.3, hotels=70)
    model = make_model("mnl", features="given", ridge=0).fit(HOTELS.sets(train))
    assert len(model.summary()) == 70


def test_offices_get_a_liking_for_airlines_and_a_dislike_of_price():
    random = np.random.default_rng(0)
    sessions, offices = 6_000, 150
    office = random.integers(offices, size=sessions).repeat(OFFERS)
    airline = random.integers(4, size=len(office))
    frame = pd.DataFrame(
        {
            "search": np.arange(sessions).repeat(OFFERS),
            "office": [f"O{number}" for number in office],
            "airline": np.array([*"ABCD"])[airline],
            "price": 200 + 25 * random.normal(size=len(office)),
        }
    )
    liking, dislike = random.normal(size=(offices, 4)), random.uniform(0, 0.08, offices)
    frame = choose(frame, liking[office, airline] - dislike[office] * frame.price, random)
    tables = frame[frame.search < 4_000], frame[frame.search >= 4_000]
    blind = Layout(session="search", choice="booked", price="price", carrier="airline")
    layout = blind.model_copy(update={"context": ("office",)})
    without = held_out_nll(make_model("mnl"), blind, *tables)
    with_liking = held_out_nll(make_model("mnl"), layout, *tables)
    with_both = held_out_nll(make_model("mnl", interactions=True), layout, *tables)
    assert with_liking < without - 0.1
    assert with_both < with_liking - 0.03


def test_a_wide_table_with_gaps_is_taken_as_it_comes():
    random = np.random.default_rng(0)
    rows = 1_000 * OFFERS
    codes = {f"kind{number}": random.integers(60, size=rows) for number in range(55)}
    amounts = {f"amount{number}": random.normal(size=rows) for number in range(10)}
    utility = random.normal(size=60)[codes["kind54"]] + amounts["amount9"]
    columns = pd.DataFrame(codes | amounts)
    columns = columns.mask(random.random(columns.shape) < 0.1).assign(empty=np.nan, same=1)
    layout = Layout(session="search", choice="booked", features=[*columns], categorical=[*codes])
    frame = choose(columns.assign(search=np.arange(rows) // OFFERS), pd.Series(utility), random)
    tables = frame[frame.search < 700], frame[frame.search >= 700]
    informed = layout.model_copy(
        update={"features": ("kind54", "amount9"), "categorical": ("kind54",)}
    )
    best = held_out_nll(make_model("mnl"), informed, *tables)
    assert held_out_nll(make_model("boosted"), layout, *tables) < best + 0.06
