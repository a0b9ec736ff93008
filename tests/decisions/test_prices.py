"""Fares against closed forms, and against what `predict_proba` says of the fares around them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from choice_data import as_sets, logit_choices, offers, true_utility
from decision_data import PRODUCTS, TWO_LEVELS, fitted, stated_logit, with_outside_option
from scipy.optimize import minimize
from scipy.special import lambertw

from tripchoice import (
    ChoiceModel,
    InputError,
    MultinomialLogit,
    UnanswerableError,
    equilibrium_prices,
    make_model,
    optimise_prices,
    what_if,
)
from tripchoice.flights.simulator.truth import true_probabilities

WIDE = (0.3, 3)
BA = {"carrier": "BA"}


class Anchored(ChoiceModel):
    """Fares are judged against the session's mean, so each moves every utility."""

    def _fit(self, sets, validation):
        self.slope_ = -3.0

    def _utilities(self, sets):
        price = sets.features["price"]
        return self.slope_ * price / sets.groups.spread(sets.groups.mean(price)) - price / 100 + 4


@pytest.fixture(scope="module")
def known():
    return stated_logit(PRODUCTS, quality=1, price=-0.02)


@pytest.fixture(scope="module")
def searches():
    frame = offers(1_200, most=6).assign(unit_cost=70.0)
    frame["market"] = np.array(["north", "south", "west"])[frame.session % 3]
    return with_outside_option(frame, true_utility(frame) + 5)


@pytest.fixture(scope="module")
def sets(searches):
    return as_sets(searches, no_purchase=True, market="market", carrier="carrier")


@pytest.fixture(scope="module")
def logit(sets):
    return MultinomialLogit().fit(sets)


@pytest.fixture(scope="module")
def few(searches):
    return searches[searches.session < 12]


def profits(model, frame, prices, own):
    """Of each session, as a user would work them out."""
    chances = model.predict_proba(frame.assign(price=prices))
    return np.bincount(pd.factorize(frame.session)[0], chances * (prices - frame.unit_cost) * own)


def assert_no_fare_gains(model, frame, prices, own, step=0.002):
    best = profits(model, frame, prices, own)
    turn = pd.Series(own).groupby(frame.session.to_numpy()).cumsum().to_numpy() * own
    for number in range(1, turn.max() + 1):
        for factor in (1 - step, 1 + step):
            moved = np.where(turn == number, prices * factor, prices)
            moved = moved.clip(WIDE[0] * frame.price, WIDE[1] * frame.price)
            assert (profits(model, frame, moved, own) <= best + 1e-10).all()


def test_one_owner_has_the_markup_of_lamberts_w(known):
    answer = optimise_prices(known, PRODUCTS, cost="unit_cost", bounds=(0.5, 2))
    w = lambertw(np.exp(PRODUCTS.quality - 0.02 * PRODUCTS.unit_cost - 1).sum()).real
    assert (1 + w) / 0.02 == pytest.approx(96.470066, abs=1e-6)
    assert answer.prices - PRODUCTS.unit_cost.to_numpy() == pytest.approx(96.470066, abs=1e-5)
    assert answer.summary.after["profit"] == pytest.approx(w / 0.02)


def test_three_rivals_settle_as_in_pyblp(known):
    answer = equilibrium_prices(known, PRODUCTS, owner="product", cost="unit_cost", bounds=(0.5, 2))
    assert answer.prices == pytest.approx([167.316912, 145.788552, 98.075575], abs=1e-5)
    assert answer.by_owner.change.sum() == pytest.approx(answer.gain.value)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("mnl", {"formula": "log(price) + I(price / income) + duration + C(carrier)"}),
        ("nested", {"nest": ["carrier", "stops"], "fixed": TWO_LEVELS}),
        ("ordered-nested", {"order": "stops", "fixed": {"dissimilarity": 0.5}}),
        ("lcm", {"n_classes": 2, "n_starts": 1, "fixed": {"class1:price": -0.03, "class2:price": -0.012}}),
        ("mixed", {"random": {"price": "-lognormal"}, "draws": 16}),
        ("anchored", {}),
    ],
)  # fmt: skip
def test_no_owner_gains_by_moving_a_fare(sets, few, name, settings):
    if name == "anchored":
        model = Anchored().fit(sets).with_outside_utility(0, dissimilarity=0.6)
    else:
        model = fitted(make_model(name, **settings), sets)
    is_ba = (few.carrier == "BA").to_numpy()
    alone = optimise_prices(model, few, where=BA, cost="unit_cost", bounds=WIDE).prices
    assert (alone[~is_ba] == few.price[~is_ba]).all()
    assert_no_fare_gains(model, few, alone, is_ba)
    together = equilibrium_prices(model, few, cost="unit_cost", bounds=WIDE).prices
    for carrier in ("AF", "BA"):
        assert_no_fare_gains(model, few, together, (few.carrier == carrier).to_numpy())


def test_the_higher_of_two_peaks_is_found(sets, few):
    """Today's fares lie on the slope of the many, but the few who mind price little bring more."""

    class Apart(ChoiceModel):
        def _fit(self, sets, validation):
            self.slopes_ = np.array([[-0.2], [-0.02]])

        def _utilities(self, sets):
            weights = np.exp(self.slopes_ * (sets.features["price"] - np.array([[120], [500]])))
            part = np.array([[0.7], [0.3]]) / sets.groups.spread(1 + sets.groups.sum(weights))
            return np.log((part * weights).sum(axis=0) / part.sum(axis=0))

    model = Apart().fit(sets).with_outside_utility(0)
    one = few.head(1).assign(price=100.0, unit_cost=0.0)
    grid = np.arange(50.0, 800)
    best = grid[
        np.argmax(
            grid * model.predict_proba(one.iloc[[0] * len(grid)].assign(session=grid, price=grid))
        )
    ]
    assert best > 300
    for per in ("offer", "all"):
        assert optimise_prices(model, one, per=per, bounds=(0.5, 8)).prices == pytest.approx(
            best, abs=1
        )


def test_a_percentage_is_shared_and_is_the_best(logit, searches):
    frame = searches[searches.session < 150]
    is_ba = (frame.carrier == "BA").to_numpy()
    gains = {}
    for per, groups in [("all", frame.session * 0), ("market", frame.market)]:
        answer = optimise_prices(logit, frame, where=BA, cost="unit_cost", per=per, bounds=WIDE)
        assert (answer.prices / frame.price)[is_ba].groupby(groups).std().max() < 1e-12
        best = profits(logit, frame, answer.prices, is_ba).sum()
        for factor in (0.9999, 1.0001):
            moved = answer.prices * np.where(is_ba & (groups == groups.iloc[0]), factor, 1)
            assert profits(logit, frame, moved, is_ba).sum() < best
        assert answer.summary.after["profit"] == pytest.approx(best)
        gains[per] = answer.gain.value
    by_offer = optimise_prices(logit, frame, where=BA, cost="unit_cost", bounds=WIDE).gain.value
    assert 0 < gains["all"] < gains["market"] < by_offer


def test_the_gain_is_the_scenarios_and_its_interval_also_allows_for_the_form(logit, searches):
    answer = optimise_prices(logit, searches, where=BA, per="all")
    change = {"where": BA, "price_percent": 100 * answer.price_change}
    row = what_if(logit, searches, {"changes": [change]}).by_carrier.loc["BA"]
    assert answer.gain.value == pytest.approx(row.revenue_change)
    of_estimates = row.revenue_change_high - row.revenue_change
    before, after = (
        logit.predict_proba(searches),
        logit.predict_proba(searches.assign(price=answer.prices)),
    )
    of_form = (
        1.96
        * 0.15
        * (answer.prices * after * abs(np.log(after / before)))[searches.carrier == "BA"].sum()
    )
    assert answer.gain.high - answer.gain.value == pytest.approx(
        np.hypot(of_estimates, of_form), rel=0.01
    )
    assert answer.curve.change.max() <= answer.gain.value
    assert "change in revenue" in answer.picture()


def test_seats_are_filled_as_a_constrained_search_fills_them(known):
    dearer = PRODUCTS.assign(session=1, quality=[4, 2.5, 1.5])
    frame = pd.concat([PRODUCTS, dearer], ignore_index=True)
    frame["left"] = frame["product"].map({"a": 0.25, "b": 1.5})
    answer = optimise_prices(
        known, frame, cost="unit_cost", bounds=WIDE, seats="left", flight="product"
    )

    def spare(prices):
        return 0.25 - known.predict_proba(frame.assign(price=prices))[[0, 3]].sum()

    outside = minimize(
        lambda prices: -profits(known, frame, prices, 1).sum(),
        frame.price * 1.5,
        constraints={"type": "ineq", "fun": spare},
        options={"ftol": 1e-12},
    )
    assert spare(answer.prices) == pytest.approx(0, abs=1e-5)
    assert answer.prices == pytest.approx(outside.x, abs=0.02)
    shared = optimise_prices(
        known, frame, where={"product": "a"}, per="all", bounds=WIDE, seats=0.25, flight="product"
    )
    assert spare(shared.prices) == pytest.approx(0, abs=1e-5)


def test_default_bounds_keep_within_the_training_data(logit, searches, few):
    answer = optimise_prices(logit, few, cost=1_000)
    assert few.price.max() <= answer.prices.max() <= searches.price.max()
    assert 1.2 < (answer.prices / few.price).max() <= 2
    assert "stop at the upper bound" in answer.text()
    assert (
        "beyond what the data supports"
        in optimise_prices(logit, few, cost=1_000, bounds=WIDE).text()
    )


def test_every_row_gets_its_fare_in_its_own_order_and_currency(searches, few):
    layout = {
        "no_purchase": True,
        "price": "price",
        "currency": "currency",
        "priced_in": "EUR",
        "rates": {"USD": 0.5},
    }
    model = MultinomialLogit().fit(as_sets(searches.assign(currency="EUR"), **layout))
    euros = few.assign(currency="EUR")
    expected = optimise_prices(model, euros, cost="unit_cost", bounds=WIDE).prices
    rate = np.where(few.session % 2, 2, 1)
    mixed = euros.assign(
        price=few.price * rate,
        unit_cost=few.unit_cost * rate,
        currency=np.where(rate == 2, "USD", "EUR"),
    )
    impossible = mixed.head(1).assign(price=-5.0, chosen=0)
    order = np.random.default_rng(0).permutation(len(few))
    table = pl.from_pandas(pd.concat([mixed.iloc[order], impossible]))
    with pytest.warns(match="impossible"):
        prices = optimise_prices(model, table, cost="unit_cost", bounds=WIDE).prices
    assert prices == pytest.approx([*(expected * rate)[order], -5])


def test_travellers_who_must_book_are_priced_only_among_rivals():
    frame = logit_choices(400, most=4)
    model = MultinomialLogit().fit(as_sets(frame))
    with pytest.raises(UnanswerableError, match="must book something"):
        optimise_prices(model, frame)
    with pytest.raises(UnanswerableError, match="must book something"):
        equilibrium_prices(model, frame.assign(seller="one"), owner="seller")
    answer = optimise_prices(model, frame, where=BA, cost=70)
    is_captive = (frame.carrier == "BA").groupby(frame.session).transform("all")
    assert is_captive.any() and (answer.prices == frame.price)[is_captive].all()
    assert answer.gain.low > 0 and "one seller has every offer" in answer.text()


@pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
@pytest.mark.parametrize(
    "model, features, reason",
    [
        (make_model("cheapest"), ["price"], "rule of thumb"),
        (MultinomialLogit(fixed={"price": 0.01}), ["price", "stops"], "puts travellers off"),
        (MultinomialLogit(formula="duration"), ["price", "duration"], "puts travellers off"),
        (MultinomialLogit(), ["cost", "stops"], "standardised"),
        (MultinomialLogit(), ["price", "root"], "would stay frozen"),
    ],
)
def test_a_model_that_cannot_answer_says_why(model, features, reason):
    frame = logit_choices(200)
    frame = frame.assign(root=np.sqrt(frame.price), cost=frame.price - frame.price.mean())
    with pytest.raises(UnanswerableError, match=reason):
        optimise_prices(model.fit(as_sets(frame, features=features)), frame, where=BA)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"per": "markets"}, "Did you mean 'market'"),
        ({"bounds": (2, 1)}, "least and the greatest"),
        ({"bounds": 2}, "least and the greatest"),
        ({"cost": "unitcost"}, "Did you mean 'unit_cost'"),
        ({"cost": "blank"}, "is blank for"),
        ({"where": {"carrier": "XX"}}, "no offer has carrier 'XX'"),
        ({"flight": "carrier"}, "needs `seats`"),
        ({"seats": -1}, "below 0"),
    ],
)
def test_a_wrong_argument_names_its_cure(logit, few, arguments, message):
    with pytest.raises(InputError, match=message):
        optimise_prices(logit, few.assign(blank=np.nan), **arguments)


@pytest.mark.parametrize("per", ["offer", "market"])
def test_a_model_that_moves_in_steps_wins_from_the_true_travellers(flight_logit, trips, world, per):
    frame = trips[trips.session_id.isin(trips.session_id.unique()[:300])]
    carrier = frame.groupby("airline").chosen.sum().idxmax()
    answer = optimise_prices(
        flight_logit, frame, where={"carrier": carrier}, cost="unit_cost", per=per
    )

    def true_profit(prices):
        chances = true_probabilities(frame.assign(price=prices), world)
        return (chances * (prices - frame.unit_cost))[frame.airline == carrier].sum()

    won = true_profit(answer.prices) - true_profit(frame.price)
    assert won > 0 and answer.gain.low < won < answer.gain.high


def test_the_order_of_the_rows_changes_no_fare_of_a_model_that_moves_in_steps(flight_logit, trips):
    frame = trips.head(600).assign(price=lambda rows: rows.price.round(-1))
    shuffled = frame.sample(frac=1, random_state=0)
    prices = [equilibrium_prices(flight_logit, rows, cost=60).prices for rows in (frame, shuffled)]
    assert prices[1] == pytest.approx(prices[0][shuffled.index], rel=1e-3)


def test_the_stand_in_keeps_the_curve_of_a_logit_in_amounts_above_the_cheapest(sets, few):
    steps = dict.fromkeys(["price_log_rank", "price_is_min"], 0)
    model = fitted(MultinomialLogit(features="relative", fixed=steps), sets)
    prices = optimise_prices(model, few, where=BA, cost="unit_cost", bounds=WIDE).prices
    assert_no_fare_gains(model, few, prices, (few.carrier == "BA").to_numpy(), step=0.02)


def test_trees_are_priced_nearly_as_well_as_the_true_logit(sets, searches, logit):
    frame = searches[searches.session < 400]
    is_ba = (frame.carrier == "BA").to_numpy()
    trees = make_model("boosted", max_trees=15).fit(sets)
    gains = [
        profits(logit, frame, answer.prices, is_ba).sum()
        - profits(logit, frame, frame.price, is_ba).sum()
        for model in (trees, logit)
        for answer in [optimise_prices(model, frame, where=BA, cost="unit_cost", bounds=(0.7, 1.4))]
    ]
    assert 0.8 * gains[1] < gains[0] <= gains[1]
