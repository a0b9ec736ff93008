"""Scenarios, evaluation, drift, ranking, the server and the report, where travellers can book nothing."""

import json

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from tripchoice import (
    Comparison,
    MultinomialLogit,
    Report,
    evaluate,
    find_layout,
    load_model,
    make_model,
    offer_elasticities,
    what_if,
)
from tripchoice.cli import app
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.lifecycle.drift import check_drift
from tripchoice.lifecycle.judging import judge
from tripchoice.lifecycle.registry import Registry
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings

CUT = {"changes": [{"where": {"product": "b"}, "price_percent": -15}]}


def true_changes(shop, frame):
    """Of the cut: product b's bookings, all bookings, and consumer surplus."""
    after = frame.assign(price=frame.price * np.where(frame["product"] == "b", 0.85, 1))
    sides = [shop.true_chances(side, 0.5, 0.5).reshape(-1, 3) for side in (frame, after)]
    log_sums = [-np.log(1 - chances.sum(axis=1)).sum() for chances in sides]
    change = sides[1] - sides[0]
    return change[:, 1].sum(), change.sum(), (log_sums[1] - log_sums[0]) / (0.5 * 0.02)


def test_a_scenario_meets_the_closed_forms(shop, frame):
    truth = {"price": -0.02, "product=b": -0.5, "product=c": -2}
    truth |= {"booking:dissimilarity": 0.5, "booking:constant": 1}
    outcome = what_if(MultinomialLogit(fixed=truth).fit(shop.sets(frame)), frame, CUT)
    own, new, surplus = true_changes(shop, frame)
    carriers = outcome.by_carrier
    assert carriers.newly_made.to_dict() == pytest.approx({"a": 0, "b": new, "c": 0})
    assert carriers.from_rivals["b"] == pytest.approx(own - new)
    assert carriers.from_rivals.sum() == pytest.approx(0, abs=1e-9)
    assert carriers.share_after.sum() == pytest.approx(1)
    assert outcome.total.surplus_change == pytest.approx(surplus)
    assert outcome.total.conversion_change == pytest.approx(new / 4000)
    assert "newly made" in outcome.text() and "Consumer surplus" in outcome.text()


@pytest.mark.parametrize("features", ["given", "relative"])
def test_intervals_are_as_wide_as_refits_scatter(shop, features):
    asked = shop.searches(100, seed=99).drop(columns="chosen")
    values, errors = [], []
    for seed in range(20):
        sets = shop.sets(shop.searches(1500, seed, 0.5, 0.5))
        total = what_if(MultinomialLogit(features=features).fit(sets), asked, CUT).total
        changes = ["newly_made", "surplus_change", "revenue_change"]
        values.append(total[changes].to_numpy())
        errors.append([(total[f"{name}_high"] - total[name]) / 1.96 for name in changes])
    ratio = np.mean(errors, axis=0) / np.std(values, axis=0, ddof=1)
    assert ((ratio > 0.7) & (ratio < 1.7)).all(), ratio


def test_a_rise_in_every_fare_takes_nothing_from_rivals(frame, logit):
    rise = {"changes": [{"price_amount": 10}]}
    carriers = what_if(logit, frame, rise).by_carrier
    assert carriers.filter(like="from_rivals").to_numpy() == pytest.approx(0, abs=1e-6)
    assert carriers.newly_made_low.to_numpy() == pytest.approx(carriers.bookings_change_low)


def test_trees_get_intervals_and_a_search_left_with_no_offer_is_lost(shop, frame):
    table = frame.head(4500)
    model = make_model("boosted", max_trees=3).fit(shop.sets(table))
    row = what_if(model, table, CUT).by_carrier.loc["b"]
    assert row.newly_made_low < true_changes(shop, table)[1] < row.newly_made_high
    closed = what_if(
        model, table, {"changes": [{"where": {"search": {"max": 749}}, "remove": True}]}
    )
    lost = model.predict_conversion(table).head(750).sum()
    assert closed.total.newly_made == pytest.approx(-lost)
    assert closed.total.surplus_change_high < 0


def test_bookings_alone_stand_for_their_searches(frame, logit):
    booked = frame[frame.groupby("search").chosen.transform("sum") > 0]
    whole, part = (what_if(logit, table, CUT).total for table in (frame, booked))
    assert part.bookings_before == pytest.approx(frame.chosen.sum())
    assert part.newly_made == pytest.approx(whole.newly_made, rel=0.05)


def test_single_offers_have_the_elasticities_of_a_plain_logit(shop, frame):
    model = MultinomialLogit(fixed={"booking:dissimilarity": 1}).fit(shop.sets(frame))
    some = frame.head(30)
    chance, slope = model.predict_proba(some), model.coefficients_[0] * some.price.to_numpy()
    found = offer_elasticities(model, some, step=1e-4)
    assert found.own.to_numpy() == pytest.approx(slope * (1 - chance), rel=1e-4)
    assert found.cross.to_numpy() == pytest.approx(-slope * chance, rel=1e-4)


def test_evaluation_and_drift_follow_conversion(shop, logit):
    usual = shop.searches(3000, 1, 0.5, 0.5)
    conversion = evaluate(logit, usual)["conversion"]
    assert conversion["observed"] == pytest.approx(3 * usual.chosen.mean())
    assert conversion["predicted"] == pytest.approx(logit.predict_conversion(usual).mean())
    assert conversion["gain"] > 0
    assert check_drift(logit, usual)["verdict"] == "stable"
    slump = check_drift(logit, shop.searches(3000, 1, 0.5, 1.2))
    assert slump["verdict"] == "retrain" and not slump["performance"]["drifted"]
    assert "searches were booked" in slump["reasons"][0]
    booked = usual[usual.groupby("search").chosen.transform("sum") > 0]
    assert "conversion" not in evaluate(logit, booked) | check_drift(logit, booked)


def test_a_model_that_only_knows_conversion_better_is_promoted(shop, logit, tmp_path):
    slump = shop.searches(3000, 1, 0.5, 1.5)
    tastes = logit.summary().estimate.head(3).to_dict()
    retrained = MultinomialLogit(fixed=tastes).fit(shop.sets(slump))
    for name, table in {
        "usual": shop.searches(1500, 2, 0.5, 0.5),
        "slump": shop.searches(1500, 3, 0.5, 1.5),
    }.items():
        table.to_parquet(tmp_path / f"{name}.parquet")
    logit.save(tmp_path / "live.model")
    registry = Registry(tmp_path / "registry")
    registry.promote(registry.add(tmp_path / "live.model"))
    outcomes = [
        judge(registry, {"new": retrained}, tmp_path / f"{name}.parquet", unseen=True)["outcome"]
        for name in ("usual", "slump")
    ]
    assert outcomes == ["not_better", "better"]


def test_the_commands_take_any_table(frame, logit, tmp_path, monkeypatch):
    def tripchoice(command):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    monkeypatch.chdir(tmp_path)
    frame.to_csv("searches.csv", index=False)
    frame[frame.groupby("search").chosen.transform("sum") > 0].to_csv("booked.csv", index=False)
    (tmp_path / "cut.yaml").write_text(json.dumps(CUT))
    columns = "--model mnl --session search --choice chosen --features price,product"
    assert "booking:dissimilarity" in tripchoice(
        f"train searches.csv {columns} --no-purchase --out a.model"
    )
    assert "Conversion in 4,000 searches" in tripchoice("evaluate a.model searches.csv")
    outcome = json.loads(tripchoice("what-if a.model searches.csv cut.yaml --json"))
    assert outcome["demand"][0]["surplus_change"] == pytest.approx(
        what_if(logit, frame, CUT).total.surplus_change
    )
    tripchoice("rank a.model searches.csv --out ranked.csv")
    expected = logit.predict_conversion(frame).repeat(3).to_numpy()
    assert pd.read_csv("ranked.csv").conversion.to_numpy() == pytest.approx(expected)
    tripchoice(
        f"train booked.csv {columns} --conversion-rate 0.04 --market-elasticity -1 --out b.model"
    )
    assert load_model("b.model").predict_conversion(
        pd.read_csv("booked.csv")
    ).mean() == pytest.approx(0.04)


@pytest.fixture(scope="module")
def trips():
    return simulate_sessions(SimulatorSettings(walk_away=True, sessions=400, markets=3, days=7))


@pytest.fixture(scope="module")
def flight_model(trips):
    return MultinomialLogit(market_elasticity=-1).fit(find_layout("flights").sets(trips))


def test_the_flights_layout_needs_no_option_and_the_server_agrees(trips, flight_model, tmp_path):
    flight_model.save(tmp_path / "model")
    two = trips[trips.session_id.isin(trips.session_id.unique()[:2])].drop(
        columns=["chosen", "trip_weight"]
    )
    rows = json.loads(two.to_json(orient="records", date_format="iso", double_precision=15))
    with TestClient(create_app(tmp_path / "model", ServingSettings())) as client:
        offers = pd.DataFrame(client.post("/rank", json={"offers": rows}).json()["offers"])
    assert offers.probability.to_numpy() == pytest.approx(flight_model.predict_proba(two))
    assert offers.conversion.unique() == pytest.approx(
        flight_model.predict_conversion(two).to_numpy()
    )
    assert offers.conversion.max() < 0.95


def test_the_report_says_who_books(shop, logit):
    comparison = Comparison({"mnl": logit}, shop.sets(shop.searches(500, 1, 0.5, 0.5)), draws=50)
    assert comparison.metrics()["mnl"]["conversion_predicted"] == pytest.approx(0.45, abs=0.05)
    page = Report(comparison, {"description": "made up"}).html()
    assert "Who books at all" in page and "If every fare rises by 1%" in page
