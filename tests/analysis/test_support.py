"""No figure is given that the data cannot support."""

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, choose, logit_choices, offers
from support import REPOSITORY

from tripchoice import (
    Layout,
    elasticities,
    elasticity_table,
    load_model,
    make_model,
    price_answers,
    what_if,
    willingness_to_pay,
)
from tripchoice.analysis.answers import Answers
from tripchoice.errors import DataWarning

FRAME = logit_choices(1_000)
ROLES = {"price": "price", "duration": "duration", "carrier": "carrier"}


def fares(percent, carrier="AF"):
    return {"changes": [{"where": {"carrier": carrier}, "price_percent": percent}]}


def logit(frame=FRAME, formula=None, **layout):
    return make_model("mnl", formula=formula).fit(as_sets(frame, **ROLES | layout))


def test_a_model_that_likes_high_prices_gives_no_answers():
    frame = choose(offers(300), 0.01 * offers(300).price, 0)
    model = logit(frame)
    answers = price_answers(model, frame)
    assert not answers.passes
    assert answers.willingness.value.isna().all() and answers.elasticities.value.isna().all()
    assert "higher price puts travellers off" in answers.hour.reason
    with pytest.warns(DataWarning, match="higher price"):
        outcome = what_if(model, frame, {"changes": [{"price_percent": 5}]})
    assert (
        outcome.by_carrier.revenue_after.isna().all()
        and outcome.by_carrier.revenue_before.notna().all()
    )
    assert "Do not quote this model" in Answers.of(model, frame).text()


def test_one_carrier_that_gains_by_being_dearer_is_withheld():
    frame = offers(600)
    frame = choose(
        frame, np.where(frame.carrier == "AF", 0.006 * (frame.price - 900), -0.03 * frame.price), 0
    )
    model = logit(frame, "price:carrier + carrier")
    assert elasticities(model, frame).isna().all(axis=1).to_dict() == {
        "AF": True,
        "BA": False,
        "NA": False,
    }
    with pytest.warns(DataWarning, match="lose bookings by being better"):
        assert what_if(model, frame, fares(-20)).text().startswith("No figures.")
    everyone = {"changes": [{"where": {"carrier": ["AF", "BA", "NA"]}, "price_percent": 5}]}
    with pytest.warns(DataWarning, match="AF"):
        assert what_if(model, frame, everyone).by_carrier.share_after.isna().all()


@pytest.mark.parametrize(
    ("euro", "minute", "words"),
    [(-0.02, 0.005, "a longer trip puts"), (-0.0004, -0.01, "too uncertain")],
)
def test_a_wrong_sign_or_an_unbounded_ratio_gets_a_sentence(euro, minute, words):
    frame = offers(300)
    frame = choose(frame, euro * frame.price + minute * frame.duration, 1)
    answers = price_answers(logit(frame), frame, headline=True)
    assert np.isnan(answers.hour[:3]).all() and words in answers.hour.reason
    assert answers.hour.reason in answers.problems


def test_a_carrier_with_five_bookings_gets_a_sentence():
    rare = FRAME.index.isin(
        [*FRAME.index[FRAME.chosen == 1][:5], *FRAME.index[FRAME.chosen == 0][:40]]
    )
    frame = FRAME.assign(carrier=FRAME.carrier.mask(rare, "ZZ"))
    model = logit(frame)
    answers = price_answers(model, frame)
    values = answers.willingness[answers.willingness.value.isna()]
    assert values.reason.tolist() == [
        "carrier ZZ has too few bookings in the model's training data to tell: 5."
    ]
    pairs = answers.elasticities
    assert (pairs.value.isna() == ((pairs.prices_of == "ZZ") | (pairs.bookings_of == "ZZ"))).all()
    assert answers.passes
    with pytest.warns(DataWarning, match="too few bookings"):
        assert np.isnan(what_if(model, frame, fares(5, "ZZ")).total.revenue_after)


def test_only_real_bookings_count():
    frame = FRAME.assign(chosen=FRAME.chosen * (FRAME.session < 502))
    outcome = what_if(logit(), frame, fares(5))
    assert outcome.total.bookings_before == pytest.approx(502) == outcome.total.bookings_after
    assert outcome.total.revenue_before == pytest.approx(frame.price @ frame.chosen, rel=0.03)
    assert "498 sessions had no booking" in outcome.text()


@pytest.mark.parametrize("change", [fares(300), fares(-90), {"changes": [{"price_percent": 300}]}])
def test_a_scenario_outside_the_prices_seen_has_no_figures_unless_asked(change):
    with pytest.warns(DataWarning, match="outside the data"):
        assert what_if(logit(), FRAME, change).by_carrier.share_after.isna().all()
    guess = what_if(logit(), FRAME, change, extrapolate=True)
    assert guess.by_carrier.share_after.sum() == pytest.approx(1) and "are a guess" in guess.text()


def test_fourfold_fares_lie_outside_the_flights_too_but_ordinary_changes_do_not(linear, flights):
    carrier = flights.airline.mode()[0]
    assert not any(
        what_if(linear, flights, fares(percent, carrier)).reason for percent in (-30, 40)
    )
    with pytest.warns(DataWarning, match="outside the data"):
        what_if(linear, flights, fares(300, carrier))


@pytest.mark.parametrize(
    "derive",
    [
        lambda f: f.price * (f.session % 2),
        lambda f: np.sqrt(f.price),
        lambda f: f.price / f.income,
        lambda f: f.price - f.groupby("session").price.transform("min") * 0.9,
    ],
)
@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_a_frozen_column_that_tracks_the_price_points_to_formulas(derive):
    frame = FRAME.assign(own=derive(FRAME))
    model = logit(frame, features=["own"])
    with pytest.warns(DataWarning, match="'own' is computed from 'price'.*formula"):
        assert willingness_to_pay(model, frame).value.isna().all()
        assert elasticities(model, frame).isna().all(axis=None)
        assert "formula" in what_if(model, frame, fares(5)).reason


def test_a_column_that_is_only_correlated_with_the_price_is_kept():
    frame = FRAME.assign(legroom=FRAME.price + np.random.default_rng(0).normal(0, 20, len(FRAME)))
    assert price_answers(logit(frame, features=["legroom"]), frame).passes


def test_an_implausible_unit_of_duration_is_refused():
    hours = FRAME.assign(duration=FRAME.duration / 60)
    with pytest.warns(DataWarning, match="--duration-unit"):
        assert np.isnan(price_answers(logit(hours), hours, headline=True).hour.value)
    found = price_answers(logit(hours, duration_unit="hours"), hours, headline=True).hour
    assert found.value == pytest.approx(price_answers(logit(), FRAME, headline=True).hour.value)


def test_trees_come_near_the_true_elasticity_or_withhold_it():
    frame = logit_choices(1_500)
    truth = elasticities(logit(frame), frame).loc["AF", "AF"]
    for name, settings in (("rf", {"trees": 5}), ("boosted", {"max_trees": 8})):
        model = make_model(name, **settings).fit(as_sets(frame, **ROLES))
        own = elasticity_table(model, frame).query("prices_of == bookings_of == 'AF'").iloc[0]
        assert "not borne out" in own.reason or own.value == pytest.approx(truth, rel=0.1)
        assert elasticities(model, frame.drop(columns="chosen")).isna().all(axis=None)


@pytest.mark.parametrize("name", ["mnl", "lcm", "nested", "segmented", "rf"])
def test_released_models_get_checked_answers(name):
    model = load_model(REPOSITORY / f"tests/fixtures/models/{name}.model")
    frame = pd.read_parquet(REPOSITORY / "tests/fixtures/models/simulated_offers.parquet")
    answers = price_answers(model, frame, markets=1, levels=2)
    for rows in (answers.willingness, answers.elasticities):
        assert (rows.value.isna() == (rows.reason != "")).all()
    assert not answers.hour.value <= 0 and not answers.sensitivity.value >= 0


@pytest.mark.parametrize("name", ["mnl", "lcm", "rf"])
@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_the_modes_of_canada_make_sense(name, real_data):
    frame = pd.read_csv(real_data / "choice/mode_canada.csv.gz")
    columns = {"features": ("alt", "ovt", "freq"), "context": ("income", "urban", "dist")}
    layout = Layout(session="case", choice="choice", price="cost", duration="ivt", **columns)
    settings = {"mnl": {}, "lcm": {"n_classes": 2, "n_starts": 1}, "rf": {"trees": 4}}[name]
    model = make_model(name, **settings).fit(layout.sets(frame))
    answers = price_answers(model, frame)
    assert not (answers.willingness.query("feature == 'ivt'").value <= 0).any()
    assert not (answers.elasticities.query("prices_of == bookings_of").value >= 0).any()
    assert name != "mnl" or 8.7 < answers.hour.value < 12.5  # the plain logit's interval
    cut = what_if(model, frame, {"changes": [{"where": {"alt": "train"}, "price_percent": -20}]})
    assert cut.by_carrier.share_change["train"] > 0
