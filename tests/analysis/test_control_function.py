import numpy as np
import pytest
from statsmodels.api import OLS

from tripchoice import (
    InputError,
    Layout,
    MultinomialLogit,
    Segmented,
    contributions,
    elasticities,
    evaluate,
    find_layout,
    load_model,
    what_if,
)
from tripchoice.errors import FitWarning
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions, true_tastes

WORLD = SimulatorSettings(sessions=2500, travellers="logit", demand_pricing=True, markets=6)


@pytest.fixture(scope="module")
def responsive():
    return simulate_sessions(WORLD)


@pytest.fixture(scope="module")
def naive(responsive, linear):
    return MultinomialLogit().fit(linear.layout_.sets(responsive))


@pytest.fixture(scope="module")
def corrected(responsive, linear):
    return MultinomialLogit().fit(
        linear.layout_.model_copy(update={"instrument": "cost_shifter"}).sets(responsive)
    )


def test_it_removes_the_bias(naive, corrected):
    truth, biased, found = (
        true_tastes(WORLD)["everyone"].euro,
        *(m.summary().loc["price"] for m in (naive, corrected)),
    )
    assert biased.estimate - truth > 5 * biased.std_error
    assert abs(found.estimate - truth) < 2 * found.std_error


def test_the_residual_is_that_of_least_squares_within_sessions(modes):
    frame = modes.assign(tax=modes.cost + np.random.default_rng(0).normal(0, 9, len(modes)))
    layout = Layout(
        session="case",
        choice="chosen",
        features=("cost", "wait"),
        instrument="tax",
        engineered=False,
    )
    sets = MultinomialLogit().fit(layout.sets(frame)).sets_from(frame)
    within = frame[["cost", "wait", "tax"]] - frame.groupby("case")[
        ["cost", "wait", "tax"]
    ].transform("mean")
    expected = OLS(within.cost, within[["wait", "tax"]]).fit().resid
    np.testing.assert_allclose(
        sets.in_table_order(sets.features["unobserved_appeal"]), expected, atol=1e-8
    )


def test_a_saved_model_scores_new_offers_with_the_instrument_or_without(naive, corrected, tmp_path):
    corrected.save(tmp_path / "model")
    loaded, new = (
        load_model(tmp_path / "model"),
        simulate_sessions(WORLD.model_copy(update={"seed": 1, "sessions": 800})),
    )
    np.testing.assert_array_equal(loaded.predict_proba(new), corrected.predict_proba(new))
    assert evaluate(loaded, new)["nll"] < evaluate(naive, new)["nll"] - 0.01
    # Without the instrument the best forecast is the association, which is what the naive model learnt.
    blind = evaluate(loaded, new.drop(columns="cost_shifter"))
    assert blind["nll"] == pytest.approx(evaluate(naive, new)["nll"], abs=0.003)


def test_answers_hold_the_unseen_appeal_fixed(naive, corrected, responsive):
    ratio = corrected.summary().estimate["price"] / naive.summary().estimate["price"]
    own = [elasticities(model, responsive, most=1).iloc[0, 0] for model in (corrected, naive)]
    assert own[0] / own[1] == pytest.approx(ratio, rel=0.1)
    cut = {"changes": [{"where": {"carrier": responsive.airline.mode()[0]}, "price_amount": -5}]}
    outcomes = [what_if(model, responsive, cut) for model in (corrected, naive)]
    gains = [
        (outcome.by_carrier.share_after - outcome.by_carrier.share_before).max()
        for outcome in outcomes
    ]
    assert gains[0] / gains[1] == pytest.approx(ratio, rel=0.1)
    assert "control function" in outcomes[0].text() and "associations" not in outcomes[0].text()
    assert "associations" in outcomes[1].text()


def test_trees_by_market_use_it_too(responsive):
    sets = find_layout("flights").model_copy(update={"instrument": "cost_shifter"}).sets(responsive)
    model = Segmented(model="boosted", settings={"max_trees": 3}).fit(
        sets.span(0, 400), sets.span(400, 500)
    )
    found = contributions(model.pooled_, responsive[:300])
    assert "cost_shifter" not in found
    assert np.corrcoef(found.unobserved_appeal, responsive.demand_shock[:300])[0, 1] > 0.2


def test_useless_instruments_are_named(modes):
    layout = Layout(session="case", choice="chosen", features=("cost", "wait"), instrument="tax")
    with pytest.warns(FitWarning, match="'tax' is weak"):
        MultinomialLogit().fit(
            layout.sets(modes.assign(tax=np.random.default_rng(1).random(len(modes))))
        )
    for frame in (modes, modes.assign(tax=modes.case), modes.assign(tax=2 * modes.wait)):
        with pytest.raises(InputError, match="'tax' is missing, or tells nothing"):
            MultinomialLogit().fit(layout.sets(frame))
