"""What history gains, and that it works through every door."""

import json

import numpy as np
import pandas as pd
import pytest
from choice_data import QUICK, choose, true_utility
from fastapi.testclient import TestClient
from numpy.testing import assert_allclose, assert_array_equal
from support import set_params
from typer.testing import CliRunner

from tripchoice import (
    ChoiceSets,
    MultinomialLogit,
    Segmented,
    evaluate,
    load_model,
    make_model,
    optimise_prices,
    rank_table,
)
from tripchoice.cli import app
from tripchoice.lifecycle.drift import check_drift
from tripchoice.ranking import sessions
from tripchoice.ranking.files import rank_file
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings
from tripchoice.stages import evaluate as evaluation
from tripchoice.stages import features, segment
from tripchoice.stages import train as training
from tripchoice.stages.common import FEATURES, read_params
from tripchoice.tables import write_table
from tripchoice.workspace import init_workspace


def without_history(layout):
    return layout.model_copy(update={"history": ()})


@pytest.mark.parametrize("family", ["mnl", "boosted"])
def test_yogurt_needs_no_hand_made_column(real_data, family):
    frame = pd.read_csv(real_data / "choice/yogurt.csv.gz")
    turn = frame.groupby("id").chid.rank(method="dense")
    late = turn - 1 >= 0.75 * turn.groupby(frame.id).transform("max")
    columns = {"session": "chid", "choice": "choice", "features": ["price", "feat", "alt"]}
    model = make_model(family).fit(ChoiceSets.from_frame(frame[~late], history=["id"], **columns))
    assert evaluate(model, frame[late])["nll"] <= 0.431


@pytest.mark.parametrize("family", ["lcm", "mixed", "nested", "rf", "pointer", "ensemble"])
def test_every_kind_of_family_gains(trips, untimed, family, tmp_path):
    train, test = trips[trips.day < 9], trips[trips.day >= 9]
    settings = QUICK[family] | ({"nest": "carrier"} if family == "nested" else {})
    make_model(family, **settings).fit(untimed.sets(train)).save(tmp_path / "model")
    plain = MultinomialLogit().fit(without_history(untimed).sets(train))
    nll = evaluate(load_model(tmp_path / "model"), test)["nll"]
    assert nll < evaluate(plain, test)["nll"] - 0.1


def test_a_company_stands_in_for_a_new_traveller(trips, untimed):
    layout = untimed.model_copy(update={"history": ("who", "firm"), "market": ("market",)})
    frame = trips.assign(
        firm=trips.who, who=trips.who + trips.day.floordiv(3).astype(str), market="M"
    )
    model = Segmented().fit(layout.sets(frame[frame.day < 9]))
    test = frame[frame.day == 9]
    assert evaluate(model.pooled, test)["nll"] < evaluate(model, test.assign(firm=""))["nll"] - 0.1


def test_a_history_that_says_nothing_changes_nothing(trips, layout):
    frame = choose(trips, true_utility(trips))
    models = [
        MultinomialLogit().fit(each.sets(frame)) for each in (layout, without_history(layout))
    ]
    assert_array_equal(*(model.predict_proba(frame.drop(columns="who")) for model in models))


def test_a_few_repeats_that_nobody_chose_are_no_habit():
    random = np.random.default_rng(0)
    sessions, size, repeats = 1_000, 20, 20
    hotel = np.arange(sessions * size).reshape(sessions, size)
    cost = random.normal(size=hotel.shape)
    taken = (random.gumbel(size=hotel.shape) - 0.3 * cost).argmax(axis=1)
    for first in range(0, 2 * repeats, 2):  # of 20 offers, one choice was to be expected
        hotel[first + 1, taken[first + 1] - 1] = hotel[first, taken[first]]
    session = np.arange(sessions).repeat(size)
    table = {"session": session, "who": session // 2, "hotel": hotel.ravel(), "cost": cost.ravel()}
    table["chosen"] = (np.arange(size) == taken[:, None]).ravel()
    sets = ChoiceSets.from_frame(
        table,
        session="session",
        choice="chosen",
        features=["cost", "hotel"],
        categorical=["hotel"],
        history=["who"],
    )
    assert MultinomialLogit(ridge="auto").fit(sets).memory_ is None


def test_a_stranger_is_an_ordinary_traveller(model, trips, layout):
    plain = MultinomialLogit().fit(without_history(layout).sets(trips[trips.day < 9]))
    strangers = trips.assign(who=trips.session)
    assert evaluate(model, strangers)["nll"] < evaluate(plain, strangers)["nll"] + 0.03


@pytest.mark.parametrize("family", ["mnl", "boosted"])
def test_nobody_likes_a_higher_price(trips, untimed, family):
    lavish = trips.who.str[-1] < "3"
    frame = choose(trips, np.where(lavish, 0.02, -0.04) * trips.price)
    model = make_model(family, **QUICK[family]).fit(untimed.sets(frame))
    assert "price_taste_of_who" in model.design_.names
    first = ~frame.session.duplicated()
    blind = frame.drop(columns="chosen")
    change = model.predict_proba(
        blind.assign(price=frame.price + 30 * first)
    ) - model.predict_proba(blind)
    assert change[first].max() < 1e-9 < -change[first].min()


def test_the_commands_give_the_librarys_answers(trips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = trips[trips.day < 9], trips[trips.day >= 9]
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    columns = "--session session --choice chosen --features price,stops,carrier --history who,firm"
    trained = CliRunner().invoke(app, f"train train.csv --model mnl --out m {columns}")
    assert "carrier_last_by_who" in trained.output
    model = load_model("m")
    scored = json.loads(CliRunner().invoke(app, "evaluate m test.csv --json").output)
    assert scored["nll"] == pytest.approx(evaluate(model, test)["nll"])
    monkeypatch.setattr(sessions, "BLOCK_ROWS", 100)
    monkeypatch.setattr("tripchoice.ranking.blocks.BLOCK_ROWS", 100)
    rank_file(model, "test.csv", "ranked.csv")
    assert_allclose(pd.read_csv("ranked.csv").probability, model.predict_proba(test))
    assert_array_equal(rank_table(model, test).probability, model.predict_proba(test))


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_file_without_choices_gains_from_one_with_them(
    model, trips, tmp_path, monkeypatch, extension
):
    monkeypatch.setattr(sessions, "BLOCK_ROWS", 100)
    monkeypatch.setattr("tripchoice.ranking.blocks.BLOCK_ROWS", 100)
    booked, new = trips[trips.day.isin([9, 10])], trips[trips.day == 11].drop(columns="chosen")
    expected = model.predict_proba(pd.concat([booked, new]).fillna({"chosen": 0}))
    if model.layout_.time:  # which shows that a reused id is another search
        new = new.assign(session=new.session - 100)
    write_table(booked, tmp_path / f"days/1.{extension}")
    write_table(new, tmp_path / f"days/2.{extension}")
    rank_file(model, tmp_path / "days", tmp_path / "ranked.csv")
    assert_allclose(pd.read_csv(tmp_path / "ranked.csv").probability, expected)


def test_drift_and_prices_use_it(trips, untimed):
    layout = untimed.model_copy(update={"time": "when", "price": "price"})
    model = MultinomialLogit().fit(layout.sets(trips[trips.day < 9]))
    test = trips[trips.day >= 9]
    assert check_drift(model, trips)["verdict"] == "stable"
    assert check_drift(model, choose(trips, true_utility(trips)))["verdict"] != "stable"
    best = optimise_prices(model, test, where={"carrier": "AF"}, per="all", bounds=(0.5, 2)).prices

    def revenue(factor):
        prices = np.where(test.carrier == "AF", best * factor, test.price)
        return (prices * model.predict_proba(test.assign(price=prices)))[test.carrier == "AF"].sum()

    assert revenue(1) >= revenue(0.97)
    assert revenue(1) > revenue(test.price / best)


def test_a_live_request_has_the_same_probabilities(model, trips, tmp_path):
    def rows(frame):
        return json.loads(frame.to_json(orient="records", date_format="iso"))

    def ask(offers, **more):
        answer = client.post("/rank", json={"offers": rows(offers), **more})
        assert answer.status_code == 200, answer.text
        return [offer["probability"] for offer in answer.json()["offers"]]

    model.save(tmp_path / "model")
    own = trips[trips.who == "traveller-3"].assign(expected=lambda own: model.predict_proba(own))
    blind = own.drop(columns="chosen")
    bare = blind.drop(columns=["session", "when"])
    with TestClient(create_app(tmp_path / "model", ServingSettings())) as client:
        for offers in (bare[bare.day == 9], blind[blind.day == 4], own):
            assert_allclose(ask(offers), offers.expected)
        last, recent = bare[bare.day == 11], rows(own[own.day.between(7, 10)])
        assert_allclose(ask(last, history=recent), last.expected)
        assert not np.allclose(ask(last), last.expected)
        stranger = own[own.day == 11].assign(who="new")
        assert_allclose(ask(last.drop(columns="who")), model.predict_proba(stranger))

        unmarked = client.post("/rank", json={"offers": rows(last), "history": rows(blind)})
        assert (unmarked.status_code, unmarked.json()["field"]) == (422, "history[0].chosen")
        again = client.post("/rank", json={"offers": rows(blind), "history": recent})
        assert again.status_code == 422
        assert "history" in client.get("/openapi.json").text


def test_params_yaml_names_both_and_the_split_keeps_clicks_for_training(
    trips, tmp_path, monkeypatch
):
    init_workspace(tmp_path)
    monkeypatch.chdir(tmp_path)
    booked = trips.chosen * (trips.session % 7 > 0)
    trips.assign(chosen=booked, clicked=trips.chosen).to_csv(
        "inputs/sessions/trips.csv", index=False
    )
    layout = {"session": "session", "choice": "chosen", "features": ["price", "stops", "carrier"]}
    source = {"kind": "sessions", "layout": layout, "history": ["who"], "clicks": "clicked"}
    set_params(tmp_path, source=source, models={"mnl": {}})
    params = read_params()
    features.features(params)
    segment.segment(params)
    training.train(params, "mnl")
    evaluation.evaluate(params)
    train, test = (pd.read_parquet(FEATURES / f"{part}.parquet") for part in ("train", "test"))
    assert (train.session.nunique(), test.groupby("session").chosen.sum().min()) == (480, 1)
    (saved,), (metrics,) = tmp_path.rglob("mnl*.model"), tmp_path.rglob("metrics.json")
    model = load_model(saved)
    assert "carrier_last_by_who" in model.design_.names
    assert json.loads(metrics.read_text())["mnl"]["ndcg"] == pytest.approx(
        evaluate(model, test)["ndcg"], abs=1e-6
    )
    assert "NDCG" in metrics.with_name("report.html").read_text()
