"""Formulas: against published models, against hand-made columns, and against attempts to run code."""

import numpy as np
import pandas as pd
import pytest
from choice_data import MTC, QUICK, as_sets, choose, offers
from typer.testing import CliRunner

from tripchoice import (
    ChoiceSets,
    InputError,
    MultinomialLogit,
    NestedLogit,
    Segmented,
    elasticities,
    evaluate,
    load_model,
    make_model,
    what_if,
    willingness_to_pay,
)
from tripchoice.choice.formulas.formula import Formula
from tripchoice.cli import app
from tripchoice.errors import UnlikeTableError

FRAME = offers(1200).assign(purpose=lambda f: np.where(f.session % 3, "leisure", "business"))
FRAME = choose(
    FRAME,
    np.sqrt(FRAME.price) * np.where(FRAME.purpose == "leisure", -0.8, -0.3) - 0.01 * FRAME.duration,
)
COLUMNS = {"context": ["income", "purpose"]}
SETS = as_sets(FRAME, **COLUMNS)


def test_the_mtc_model_is_one_formula(real_data):
    sets = ChoiceSets.from_frame(
        pd.read_csv(real_data / "choice/mtc_work.csv.gz"),
        session="casenum",
        choice="chose",
        features=["totcost", "tottime", "ovtt"],
        labels=["altnum"],
        context=["hhinc", "dist", "vehbywrk", "wkccbd", "wknccbd", "wkempden"],
    )
    model = MultinomialLogit(formula=MTC).fit(sets)
    assert len(model.summary()) == 26
    assert model.log_likelihood_ == pytest.approx(-3444.185, abs=2e-3)


def test_the_published_canadian_model_is_one_formula(real_data, tmp_path):
    pd.read_csv(real_data / "choice/mode_canada.csv.gz").query("noalt == 4").to_csv(
        tmp_path / "modes.csv"
    )
    formula = "cost + freq + ovt + C(alt) + income:C(alt) + ivt:C(alt)"
    options = ["--model", "mnl", "--session", "case", "--choice", "choice", "--formula", formula]
    result = CliRunner().invoke(
        app, ["train", str(tmp_path / "modes.csv"), *options, "--out", str(tmp_path / "m")]
    )
    assert "-1874.34" in result.stdout, result.exception
    table = load_model(tmp_path / "m").summary()
    assert table.estimate["cost"] == pytest.approx(-0.03334, abs=1e-5)
    assert len(table) == 13


def by_session(column, how):
    return FRAME.groupby("session")[column].transform(how)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("log(price) + np.sqrt(duration) - 1", lambda f: [np.log(f.price), np.sqrt(f.duration)]),
        ("I(price / income) + I(-duration ** 2)", lambda f: [f.price / f.income, -(f.duration**2)]),
        ("price:purpose", lambda f: [f.price * (f.purpose == p) for p in ("business", "leisure")]),
        ("price * purpose", lambda f: [f.price, f.price * (f.purpose == "leisure")]),
        ("income:C(carrier)", lambda f: [f.income * (f.carrier == c) for c in ("BA", "NA")]),
        ("C(carrier, Treatment('BA'))", lambda f: [f.carrier == "AF", f.carrier == "NA"]),
        ("C(stops)", lambda f: [f.stops == 1, f.stops == 2]),
        (
            "I(carrier != 'af') + I(100 < price <= 200)",
            lambda f: [f.carrier != "AF", f.price.between(101, 200)],
        ),
        (
            "I((stops == 0) & (carrier in ['AF', 'BA']))",
            lambda f: [(f.stops == 0) & (f.carrier != "NA")],
        ),
        ("where(stops > 0, duration, 0)", lambda f: [f.duration * (f.stops > 0)]),
        ("log(stops):I(stops > 0)", lambda f: [np.log(f.stops.clip(1))]),
        ("piecewise(price, [150])", lambda f: [f.price.clip(upper=150), (f.price - 150).clip(0)]),
        ("rank(price)", lambda f: [f.groupby("session").price.rank(method="min")]),
        ("log1p(above_min(price))", lambda f: [np.log1p(f.price - by_session("price", "min"))]),
        (
            "is_min(`price` + duration)",
            lambda f: [(f.price + f.duration).groupby(f.session).rank(method="min") == 1],
        ),
    ],
)
def test_a_formula_equals_its_hand_made_columns(formula, columns):
    made = {f"x{number}": column * 1.0 for number, column in enumerate(columns(FRAME))}
    expected = MultinomialLogit().fit(as_sets(FRAME.assign(**made), features=list(made)))
    model = MultinomialLogit(formula=formula).fit(SETS)
    np.testing.assert_allclose(model.summary().estimate, expected.summary().estimate, rtol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "parameters"),
    [
        ("C(stops):carrier", 8),
        ("C(stops) * carrier", 8),
        ("purpose:carrier", 4),
        ("price:purpose + price:carrier", 4),
        ("bs(price, df=5):purpose", 10),
    ],
)
def test_no_level_is_left_in_that_the_others_determine(formula, parameters):
    assert len(MultinomialLogit(formula=formula).fit(SETS).summary()) == parameters


def test_a_cubic_spline_without_knots_is_a_cubic():
    spline, cubic = (
        MultinomialLogit(formula=f).fit(SETS)
        for f in ("bs(price)", "price + I(price**2) + I(price**3)")
    )
    assert spline.log_likelihood_ == pytest.approx(cubic.log_likelihood_)


def test_terms_follow_a_price_that_an_analysis_changes(tmp_path):
    MultinomialLogit(formula="sqrt(price):purpose + duration").fit(SETS).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    outcome = what_if(
        model, FRAME, {"changes": [{"where": {"carrier": "AF"}, "price_percent": 20}]}
    )
    dearer = FRAME.assign(price=FRAME.price * np.where(FRAME.carrier == "AF", 1.2, 1))
    expected = model.predict_proba(dearer)[FRAME.carrier == "AF"].sum()
    assert outcome.by_carrier.bookings_after["AF"] == pytest.approx(expected)
    assert (np.diag(elasticities(model, FRAME)) < -1).all()
    assert set(willingness_to_pay(model, FRAME).feature) == {"duration"}


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize("name", [name for name in QUICK if name not in ("cheapest", "shortest")])
def test_every_family_sees_the_formula_and_nothing_else(name, tmp_path):
    settings = QUICK[name] | ({"nest": "carrier"} if name == "nested" else {})
    make_model(name, formula="sqrt(price):purpose", **settings).fit(SETS).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    np.testing.assert_allclose(
        model.predict_proba(FRAME.assign(duration=200)), model.predict_proba(FRAME), atol=1e-6
    )
    assert evaluate(model, FRAME)["nll"] < 1.25


def test_a_rule_sorts_by_its_formula():
    probability = (
        make_model("cheapest", formula="I(price + 1000 * stops)").fit(SETS).predict_proba(FRAME)
    )
    first = FRAME.loc[pd.Series(probability).groupby(FRAME.session).idxmax()]
    assert (first.stops == by_session("stops", "min")[first.index]).all()


def test_a_formula_joins_the_recipe_if_features_are_given_too():
    names = set(
        MultinomialLogit(formula="log(duration)", features="given").fit(SETS).summary().index
    )
    assert names == {"price", "duration", "stops", "carrier=BA", "carrier=NA", "log(duration)"}


def test_markets_deviate_in_the_formula_s_terms():
    sets = as_sets(FRAME, market="purpose")
    model = Segmented(formula="sqrt(price) + duration").fit(sets)
    assert list(model.market_deviations()) == ["sqrt(price)", "duration"]


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_a_label_nests_and_gets_no_coefficient():
    model = NestedLogit(nest="carrier").fit(as_sets(FRAME, features=["price"], labels=["carrier"]))
    assert list(model.summary().index) == ["price", "dissimilarity"]


def test_an_unseen_level_is_average_and_a_recoded_column_is_refused():
    model = MultinomialLogit(formula="price:purpose").fit(SETS)
    one = FRAME[FRAME.session == 0]
    cheapest = [
        model.predict_proba(one.assign(purpose=p))[one.price.argmin()]
        for p in ("business", "new", "leisure")
    ]
    assert cheapest == sorted(cheapest)
    with pytest.raises(UnlikeTableError, match="'purpose'"):
        model.predict_proba(FRAME.assign(purpose=FRAME.purpose.str[0]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("prize", "Did you mean 'price'"),
        ("log(duraton)", "Did you mean 'duration'"),
        ("sqr(price)", "Did you mean 'sqrt'"),
        ("I(carrier == 'AFR')", "never is. Did you mean 'AF'"),
        ("C(carrier, 'LH')", "no such level"),
        ("log(stops)", "'log\\(stops\\)' has no finite value"),
        ("sqrt(100 - price)", "no finite value"),
        ("I(sqrt(100 - price) > 1)", "no finite value"),
        ("log(carrier)", "holds text"),
        ("log(price, 2)", "takes 1 argument"),
        ("piecewise(price, [5000])", "must lie between"),
        ("price +", "cannot be read"),
        ("chosen ~ price", "left side"),
        ("1", "no term"),
        ("(" + "+".join(f"x{n}" for n in range(40)) + ")**9", "the limit"),
        ("I(" + "-" * 5000 + "price)", "cannot be read|too deeply"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(InputError, match=message):
        MultinomialLogit(formula=formula).fit(SETS)


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('pathlib').Path('ran').touch()",
        "I(open('ran', 'w'))",
        "{open('ran', 'w')}",
        "C(carrier, open('ran', 'w'))",
        "bs(price, df=open('ran', 'w'))",
        "np.save('ran', price)",
        "price.tofile('ran')",
        "I([open('ran', 'w') for x in price])",
        "I((lambda: open('ran', 'w'))())",
        "I(carrier in [open('ran', 'w')])",
    ],
)
def test_a_formula_runs_no_code(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="formula"):
        MultinomialLogit(formula=formula).fit(SETS)
    model = MultinomialLogit(formula="price").fit(SETS)
    model.settings = model.settings.model_copy(update={"formula": formula})
    model.save("model")
    assert load_model("model").predict_proba(FRAME).sum() == pytest.approx(1200)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    "call", [["eval", "1"], ["apply", ["__import__", "os"]], ["number", {"a": 1}]]
)
def test_a_term_can_name_our_operations_only(call):
    with pytest.raises(InputError, match="call"):
        MultinomialLogit(features=[{"name": "x", "call": call}])


@pytest.mark.parametrize("size", range(2, 10))
def test_the_number_of_offers_can_be_compared_exactly(size):
    (term,) = Formula(f"I(offers() == {size})").terms(SETS)
    expected = FRAME.groupby("session").price.transform("size") == size
    assert term.values(SETS).tolist() == expected.tolist()
