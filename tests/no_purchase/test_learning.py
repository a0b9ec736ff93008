"""Every family learns who books, from unbooked searches or from stated figures."""

import numpy as np
import pandas as pd
import pytest

from tripchoice import (
    ChoiceModel,
    ChoiceSets,
    InputError,
    MultinomialLogit,
    Segmented,
    compare_estimates,
    likelihood_ratio_test,
    load_model,
    make_model,
    market_elasticity,
)
from tripchoice.errors import DataWarning, FitWarning
from tripchoice.models.logit.joint import JointLikelihood

AS_PLAIN_LOGIT = {"booking:dissimilarity": 1}


def dearer(frame, factor, where=True):
    return frame.assign(price=frame.price * np.where(where, factor, 1))


def booked_only(frame):
    return frame[frame.groupby("search").chosen.transform("sum") > 0]


def true_elasticity(shop, frame, dissimilarity, outside):
    up, now, down = (
        shop.true_chances(dearer(frame, factor), dissimilarity, outside).sum()
        for factor in (1.05, 1, 0.95)
    )
    return (up - down) / (0.1 * now)


def test_the_fit_on_real_hotel_searches_is_reproduced(real_data):
    table = pd.read_csv(real_data / "choice/hotel_searches_unbooked.csv.gz")
    sets = ChoiceSets.from_frame(
        table,
        session="srch_id",
        choice="booking_bool",
        features=list(table.columns[4:10]),
        no_purchase=True,
    )
    plain = MultinomialLogit(fixed=AS_PLAIN_LOGIT).fit(sets)
    assert plain.log_likelihood_ == pytest.approx(-13028.870, abs=1e-3)
    assert plain.summary().estimate["booking:constant"] == pytest.approx(-3.3787, abs=1e-4)
    test = likelihood_ratio_test(plain, MultinomialLogit().fit(sets))
    assert test.degrees == 1 and test.p_value < 1e-6


def test_a_logit_recovers_the_truth_and_its_statistics_are_of_all_searches(frame, logit):
    summary = logit.summary()
    # The constant is the first product's appeal times the dissimilarity, less the outside utility.
    truth = [-0.02, -0.5, -2, 0.5, 0.5 * 3 - 0.5]
    assert (np.abs(summary.estimate - truth) < 3 * summary.std_error).all()
    chances = logit.predict_proba(frame).reshape(-1, 3)
    chosen = frame.chosen.to_numpy().reshape(-1, 3)
    of_outcome = np.where(
        chosen.any(axis=1), (chances * chosen).sum(axis=1), 1 - chances.sum(axis=1)
    )
    statistics = logit.statistics()
    assert statistics.log_likelihood == pytest.approx(np.log(of_outcome).sum())
    assert statistics.null_log_likelihood == pytest.approx(-4000 * np.log(4))
    assert (statistics.n_sessions, statistics.n_parameters) == (4000, 5)
    assert logit.predict_conversion(frame).to_numpy() == pytest.approx(chances.sum(axis=1))


def test_a_table_of_estimates_has_the_rows_of_conversion(logit):
    assert "booking:dissimilarity" in str(compare_estimates({"nested": logit}))


@pytest.mark.parametrize("family", ["mnl", "lcm"])
def test_a_likelihood_ratio_allows_for_the_sampling_of_unbooked_searches(shop, family):
    every = shop.searches(30_000, dissimilarity=0.5, outside=3.5)
    is_booked = every.groupby("search").chosen.transform("sum") > 0
    sample = every.assign(weight=np.where(is_booked, 1, 20))[is_booked | (every.search % 20 == 0)]
    sets = shop.sets(sample, weight="weight")
    settings = {"n_classes": 1} if family == "lcm" else {}
    full = make_model(family, **settings).fit(sets)
    restricted = make_model(family, fixed={"booking:dissimilarity": 0.7}, **settings).fit(sets)
    row = full.summary().loc["booking:dissimilarity"]
    test = likelihood_ratio_test(restricted, full)
    assert test.statistic == pytest.approx(((row.estimate - 0.7) / row.std_error) ** 2, rel=0.3)


def test_the_joint_likelihood_has_the_derivatives_of_its_value(shop, frame, logit):
    sets = shop.sets(frame.head(300))
    likelihood = JointLikelihood(sets, logit.design_, np.ones((1, 100)))
    at = np.array([-0.01, 0.3, -1, 0.7, 0.4])
    point = likelihood.point(at)
    for place, step in enumerate(1e-6 * np.eye(5)):
        up, down = likelihood.point(at + step), likelihood.point(at - step)
        assert (up.value - down.value) / 2e-6 == pytest.approx(point.scores[place].sum(), rel=1e-5)
        fall = (down.scores - up.scores).sum(axis=1) / 2e-6
        assert fall == pytest.approx(point.information[place], rel=1e-4)


def test_fixed_parameters_and_a_stated_outside_utility_give_the_closed_form(shop, frame):
    tastes = {"price": -0.02, "product=b": -0.5, "product=c": -2}
    fixed = MultinomialLogit(fixed=tastes | AS_PLAIN_LOGIT | {"booking:constant": 3})
    assert fixed.fit(shop.sets(frame)).predict_proba(frame) == pytest.approx(
        shop.true_chances(frame)
    )
    among_bookings = MultinomialLogit(fixed=tastes).fit(
        shop.sets(booked_only(frame), no_purchase=False)
    )
    stated = among_bookings.with_outside_utility(-3)
    assert stated.predict_proba(frame) == pytest.approx(shop.true_chances(frame))
    assert among_bookings.conversion_ is None


class Contrarian(ChoiceModel):
    """Its utilities rise with the session's fares, which its shares cannot show."""

    def _fit(self, sets, validation):
        self.slope_ = -0.02

    def _utilities(self, sets):
        price = sets.features["price"]
        return self.slope_ * price + sets.groups.spread(sets.groups.mean(price))


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize(
    "model",
    [
        make_model("mnl", features="relative"),
        make_model("nested", nest="product", fixed={"dissimilarity": 1}),
        make_model("lcm", n_classes=2, n_starts=1),
        make_model("mixed", random={"price": "normal"}, draws=16),
        make_model("boosted", max_trees=3),
        make_model("cheapest"),
        Contrarian(),
    ],
    ids=lambda model: model.name,
)
def test_every_family_loses_bookings_to_higher_fares(shop, frame, model, tmp_path):
    model.fit(shop.sets(frame.head(6000)))
    some = frame.tail(900)
    before = model.predict_conversion(some)
    assert before.mean() == pytest.approx(shop.true_chances(some, 0.5, 0.5).sum() / 300, abs=0.03)
    fall = before - model.predict_conversion(dearer(some, 1.3))
    true_fall = shop.true_chances(some, 0.5, 0.5) - shop.true_chances(dearer(some, 1.3), 0.5, 0.5)
    assert (fall > 0).all()
    assert fall.mean() == pytest.approx(true_fall.sum() / 300, rel=0.35)
    for product in "abc":
        after = model.predict_conversion(dearer(some, 1.5, some["product"] == product))
        assert (after <= before + 1e-12).all()
    if not isinstance(model, Contrarian):
        model.save(tmp_path / "model")
        assert load_model(tmp_path / "model").predict_conversion(some).equals(before)


def test_the_choice_among_offers_is_learnt_as_from_the_bookings_alone(shop, frame):
    """So the outside option is in no relative feature, and light bookings are not shrunk more."""
    is_booked = frame.groupby("search").chosen.transform("sum") > 0
    weighted = frame.assign(weight=np.where(is_booked, 1, 200))
    whole = MultinomialLogit(features="relative", ridge=5).fit(shop.sets(weighted, weight="weight"))
    alone = MultinomialLogit(features="relative", ridge=5).fit(
        shop.sets(frame[is_booked], no_purchase=False)
    )
    assert whole.coefficients_ == pytest.approx(alone.coefficients_)


@pytest.mark.parametrize("features", ["given", "relative"])
def test_a_weighted_sample_of_unbooked_searches_gives_the_population(shop, features):
    every = shop.searches(30_000, dissimilarity=0.5, outside=3.5)
    is_booked = every.groupby("search").chosen.transform("sum") > 0
    sample = every.assign(weight=np.where(is_booked, 1, 20))[is_booked | (every.search % 20 == 0)]
    model, rescaled = (
        MultinomialLogit(features=features).fit(
            shop.sets(sample.assign(weight=sample.weight * scale), weight="weight")
        )
        for scale in (1, 1e-4)
    )
    assert model.predict_conversion(every).mean() == pytest.approx(is_booked.mean(), rel=0.03)
    found = market_elasticity(model, sample)
    assert found.low < true_elasticity(shop, every, 0.5, 3.5) < found.high
    pd.testing.assert_frame_equal(model.summary(), rescaled.summary(), rtol=1e-4)


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize("shared", ["market", "day", "both"])
def test_fares_that_follow_demand_mislead_only_without_the_controls(shop, shared):
    random = np.random.default_rng(1)
    market, day = random.integers(15, size=(2, 8000))
    group = {"market": market, "day": day, "both": market * 15 + day}[shared]
    demand = random.normal(size=225)[group]
    dates = np.datetime64("2026-03-02") + day
    table = shop.searches(8000, 0, 0.5, -0.6 * demand, 40 * demand, route=market, date=dates)
    sets = shop.sets(table, market="route", travel_date="date")
    naive = MultinomialLogit(demand_controls=False).fit(sets)
    model = MultinomialLogit().fit(sets)
    assert naive.conversion_.dissimilarity < 0.25
    assert model.conversion_.dissimilarity == pytest.approx(0.5, abs=0.12)
    abroad = table.assign(route="new", price=table.price + 100)
    assert (model.predict_conversion(dearer(abroad, 1.1)) < model.predict_conversion(abroad)).all()


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_an_instrument_removes_the_bias_of_demand_that_no_group_shares(shop):
    demand, cost = np.random.default_rng(2).normal(size=(2, 8000))
    outside = -0.6 * demand
    table = shop.searches(8000, 0, 0.5, outside, 40 * demand + 30 * cost, fuel=cost)
    table = table.assign(price=table.price.clip(lower=1))
    truth = true_elasticity(shop, table, 0.5, outside)
    naive = market_elasticity(MultinomialLogit().fit(shop.sets(table)), table)
    model = MultinomialLogit().fit(shop.sets(table, instrument="fuel"))
    corrected = market_elasticity(model, table)
    assert truth < naive.low
    assert corrected.low < truth < corrected.high
    assert (model.predict_conversion(dearer(table, 1.1)) < model.predict_conversion(table)).all()


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_one_way_searches_do_not_pass_for_bargains(shop):
    one_way = np.arange(6000) % 4 == 0
    # They cost less, and their travellers expect that.
    table = shop.searches(
        6000, 0, 0.5, 0.6 * one_way, -60 * one_way, stay=np.where(one_way, np.nan, 3000)
    )
    model = MultinomialLogit(features="relative", ridge="auto").fit(shop.sets(table, stay="stay"))
    assert model.conversion_.dissimilarity == pytest.approx(0.5, abs=0.12)


def test_the_context_moves_conversion(shop):
    business = np.arange(4000) % 2
    table = shop.searches(4000, 0, 0.5, 1.0 * business, purpose=np.where(business, "work", "fun"))
    for features in ("given", "relative"):
        model = MultinomialLogit(features=features).fit(shop.sets(table, context=["purpose"]))
        assert model.summary().estimate["booking:purpose=work"] == pytest.approx(-1, abs=0.2)


def test_a_single_quote_taken_or_left_is_a_binary_logit():
    random = np.random.default_rng(0)
    price = random.uniform(50, 250, 3000)
    table = {
        "quote": np.arange(3000),
        "price": price,
        "taken": random.logistic(3 - 0.02 * price) > 0,
    }
    sets = ChoiceSets.from_frame(
        table, session="quote", choice="taken", features=["price"], no_purchase=True
    )
    estimates = MultinomialLogit().fit(sets).summary().estimate
    assert estimates.to_numpy() == pytest.approx([-0.02, 1, 3], rel=0.1)
    with pytest.raises(InputError, match="only `mnl`"):
        make_model("lcm").fit(sets)


def test_market_shares_that_leave_a_rest_give_the_exact_parameters(shop, frame):
    shares = frame.head(150).assign(chosen=shop.true_chances(frame.head(150), 0.5, 0.5))
    model = MultinomialLogit().fit(shop.sets(shares.assign(size=1000), copies="size"))
    assert model.summary().estimate.to_numpy() == pytest.approx([-0.02, -0.5, -2, 0.5, 1], rel=1e-3)


@pytest.mark.parametrize("settings", [{}, {"market_elasticity": -0.6}])
def test_a_new_market_is_as_uncertain_as_markets_differ(shop, settings):
    random = np.random.default_rng(1)
    market, demand = random.integers(15, size=4000), random.normal(size=15)
    table = shop.searches(4000, 0, 0.5, demand[market], market=market)
    model = MultinomialLogit(**settings).fit(shop.sets(table, market="market"))
    elsewhere = shop.sets(table.assign(market=99), market="market")
    errors = np.linalg.norm(model.conversion_.level_loadings(elsewhere), axis=0)
    assert errors == pytest.approx(demand.std(), rel=0.3)


def test_without_the_key_unbooked_sessions_are_left_out(shop, frame):
    with pytest.warns(DataWarning, match="have no choice"):
        model = MultinomialLogit().fit(shop.sets(frame, no_purchase=False))
    assert model.predict_conversion(frame).to_numpy() == pytest.approx(1)
    assert "all book" in market_elasticity(model, frame).reason


def test_a_booking_of_an_impossible_offer_is_no_walk_away(shop, frame):
    spoilt = (frame.chosen == 1) & (frame.search < 20)
    table = frame.assign(price=frame.price.mask(spoilt, -1))
    with pytest.warns(DataWarning, match="impossible"):
        model = MultinomialLogit().fit(shop.sets(table, price="price"))
    assert model.statistics().n_sessions == 4000 - spoilt.sum()


def test_a_response_that_the_data_does_not_show_is_named(shop):
    with pytest.warns(FitWarning, match="does not show that worse offers are booked less"):
        MultinomialLogit().fit(shop.sets(shop.searches(1500, dissimilarity=0)))


@pytest.mark.parametrize("settings", [{}, {"ridge": 1}], ids=["jointly", "in two steps"])
def test_many_searches_do_not_make_the_floor_a_finding(shop, settings):
    table = shop.searches(1500, dissimilarity=-0.3).assign(copies=2000)
    with pytest.warns(FitWarning, match="does not show that worse offers are booked less"):
        model = MultinomialLogit(**settings).fit(shop.sets(table, copies="copies"))
    row = model.summary().loc["booking:dissimilarity"]
    assert row.estimate == 0.01 > 2 * row.std_error
    assert row[["z", "p_value"]].isna().all()


@pytest.mark.parametrize("by_market", [False, True])
def test_a_rate_and_an_elasticity_stand_in_for_unbooked_searches(shop, frame, by_market, tmp_path):
    table = booked_only(frame).assign(route=lambda rows: rows.search % 2)
    table = table.assign(price=table.price + 300 * table.route)
    sets = shop.sets(table, no_purchase=False, market="route")
    stated = {"conversion_rate": 0.05, "market_elasticity": -1.2}
    model = Segmented(model="mnl", settings=stated) if by_market else MultinomialLogit(**stated)
    model.fit(sets).save(tmp_path / "model")
    chances = load_model(tmp_path / "model").predict_conversion(table)
    assert chances.groupby(chances.index % 2).mean().to_numpy() == pytest.approx(0.05, rel=0.03)
    rise = model.predict_conversion(dearer(table, 1.001)).sum() / chances.sum() - 1
    assert rise / 0.001 == pytest.approx(-1.2, rel=0.01)
    if not by_market:
        later = MultinomialLogit().fit(sets).with_conversion(table, rate=0.05, elasticity=-1.2)
        assert later.predict_conversion(table).to_numpy() == pytest.approx(chances)


def test_a_stated_elasticity_overrules_unbooked_searches_and_keeps_their_rate(shop, frame):
    model = MultinomialLogit(market_elasticity=-0.3).fit(shop.sets(frame))
    assert market_elasticity(model, frame).value == pytest.approx(-0.3, rel=0.01)
    assert model.predict_conversion(frame).mean() == pytest.approx(3 * frame.chosen.mean())


@pytest.mark.parametrize(
    ("settings", "unbooked", "message"),
    [
        ({"conversion_rate": 0.1}, False, "needs both"),
        ({"conversion_rate": 5, "market_elasticity": -1}, False, "less than 1"),
        ({"conversion_rate": 0.1, "market_elasticity": 1.2}, False, "less than 0"),
        ({"conversion_rate": 0.1, "market_elasticity": -9}, False, "at most"),
        ({"conversion_rate": 0.1, "market_elasticity": -1}, True, "give the conversion rate"),
        ({"fixed": AS_PLAIN_LOGIT}, False, "no_purchase=True"),
        ({"fixed": {"booking:constan": 1}}, True, "booking:constant"),
    ],
)
def test_settings_that_do_not_suit_the_table_are_refused(shop, frame, settings, unbooked, message):
    sets = shop.sets(frame if unbooked else booked_only(frame), no_purchase=unbooked)
    with pytest.raises(InputError, match=message):
        MultinomialLogit(**settings).fit(sets)
