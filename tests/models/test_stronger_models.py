import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, choose, logit_choices, offers, true_utility
from sklearn.ensemble import RandomForestClassifier
from support import REPOSITORY

from tripchoice import (
    BoostedTrees,
    Ensemble,
    MultinomialLogit,
    RandomForest,
    Segmented,
    evaluate,
    find_layout,
    load_model,
    make_model,
    read_sets,
    tune_settings,
)
from tripchoice.choice.metrics import mean_scores, nll, session_scores
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.models.params import TuneSettings

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")


def bent_choices(sessions, seed, most=9):
    """Tastes that no logit on these columns can express."""
    frame = offers(sessions, seed, most)
    return choose(
        frame,
        -0.01 * frame.price + 2.5 * frame.duration.between(150, 220) * (frame.income > 50),
        seed,
    )


def test_the_forest_is_as_accurate_as_that_of_scikit_learn():
    train, test = as_sets(bent_choices(3_000, 0)), as_sets(bent_choices(3_000, 1))
    ours = RandomForest(monotone_price=False).fit(train)  # as theirs keeps no signs
    theirs = RandomForestClassifier(50, min_samples_leaf=20, random_state=0).fit(
        ours.design_.matrix(train).T, train.chosen
    )
    scores = np.log(theirs.predict_proba(ours.design_.matrix(test).T)[:, 1] + 1e-3)
    assert (
        evaluate(ours, test)["nll"]
        < min(nll(test, power * scores) for power in (1, 1.2, 1.4, 1.6)) + 0.015
    )
    by_column = ours.feature_importance().groupby(lambda name: name.split("_")[0]).sum()
    assert min(by_column.price, by_column.duration) > 3 * max(by_column.stops, by_column.carrier)


@pytest.mark.parametrize(
    ("sessions", "most"), [(2_000, 9), (6_000, 45)], ids=["all offers", "sampled rivals"]
)
def test_boosting_finds_what_a_logit_misses_and_stays_calibrated(sessions, most):
    train, test = as_sets(bent_choices(sessions, 0, most)), as_sets(bent_choices(2_000, 1, most))
    model = BoostedTrees(learning_rate=0.3, patience=5).fit(train)
    assert evaluate(model, test)["nll"] < evaluate(MultinomialLogit().fit(train), test)["nll"] - 0.1
    probability = model.predict_proba(test)
    likely = probability > np.quantile(probability, 0.9)
    assert test.chosen[likely].mean() == pytest.approx(probability[likely].mean(), rel=0.1)


@pytest.mark.parametrize("by_market", [False, True])
def test_a_higher_price_never_helps_even_where_the_data_says_it_does(by_market):
    frame = simulate_sessions(SimulatorSettings(sessions=500, markets=4)).rename(
        columns={"session_id": "session"}
    )
    ratio = frame.price / frame.groupby("session").price.transform("min")
    frame = choose(frame, 2 * np.sin(8 * ratio)).rename(columns={"session": "session_id"})
    sets, first = find_layout("flights").sets(frame), frame.groupby("session_id").cumcount() == 2

    def largest_gain(monotone):
        settings = {"monotone_price": monotone, "max_trees": 15, "learning_rate": 0.3}
        model = (
            Segmented(model="boosted", settings=settings) if by_market else BoostedTrees(**settings)
        ).fit(sets)
        shares = [
            model.predict_proba(frame.assign(price=frame.price * np.where(first, rise, 1)))[first]
            for rise in (0.7, 1, 1.1, 1.5)
        ]
        return np.diff(shares, axis=0).max()

    assert largest_gain(monotone=True) <= 1e-7
    assert largest_gain(monotone=False) > 0.01


def test_display_position_is_a_control_in_training_and_neutral_in_ranking():
    frame = offers(4_000)
    frame["place"] = frame.groupby("session").price.rank("first")
    frame = choose(frame, true_utility(frame) - np.log(frame.place))
    naive = MultinomialLogit().fit(as_sets(frame)).summary().estimate["price"]
    model = MultinomialLogit().fit(as_sets(frame, position="place"))
    assert naive < -0.026
    assert model.summary().estimate[["price", "display_position"]].tolist() == pytest.approx(
        [-0.02, -1], rel=0.15
    )
    np.testing.assert_array_equal(
        model.predict_proba(frame), model.predict_proba(frame.assign(place=-frame.place))
    )


def test_the_ensemble_leans_on_its_better_member():
    train, test = as_sets(bent_choices(1_500, 0)), as_sets(bent_choices(1_500, 1))
    model = Ensemble(members={"cheapest": {}, "rf": {"trees": 30}}, folds=2).fit(train)
    assert model.members_[int(model.weights_.argmax())].name == "rf"
    assert (
        evaluate(model, test)["nll"]
        < evaluate(RandomForest(trees=30).fit(train), test)["nll"] + 0.01
    )


def test_a_member_that_is_sure_and_wrong_does_the_ensemble_little_harm():
    train = as_sets(logit_choices(400))
    model = Ensemble(members={"mnl": {}, "cheapest": {}}, folds=2).fit(train)
    odd = logit_choices(1).assign(price=lambda frame: 100 + frame.index)
    odd.loc[0, "duration"] = 9_000  # which the logit rules out
    sets = as_sets(odd)
    of_members = [sets.groups.softmax(member.utilities(sets)) for member in model.members_]
    assert of_members[0][0] < 1e-20
    np.testing.assert_allclose(model.probabilities(sets), model.weights_ @ of_members)


def test_trees_learn_from_a_few_markets_with_many_passengers_each():
    def markets(seed):
        frame = offers(600, seed).assign(session=lambda frame: frame.session // 10, income=50)
        utility = -0.01 * frame.price + 1.5 * frame.duration.between(150, 220)
        share = np.exp(utility) / np.exp(utility).groupby(frame.session).transform("sum")
        return as_sets(frame.assign(chosen=np.random.default_rng(seed).poisson(500 * share))), share

    (train, _), (test, truth) = markets(0), markets(1)
    model = BoostedTrees(max_trees=60).fit(train)
    assert evaluate(model, test)["nll"] < nll(test, np.log(truth.to_numpy())) + 0.03


def test_a_column_that_is_mostly_blank_does_not_escape_the_ridge():
    frame = logit_choices(300)
    is_known = (frame.session.to_numpy()[:, None] + np.arange(20)) % 50 == 0
    noise = np.where(is_known, np.random.default_rng(0).normal(size=is_known.shape), np.nan)
    frame = frame.join(pd.DataFrame(noise).add_prefix("rare"))
    rare = [name for name in frame if name.startswith("rare")]
    model = MultinomialLogit(ridge=25).fit(as_sets(frame, features=["price", "duration", *rare]))
    assert model.summary().estimate[rare].abs().max() < 0.5


def test_a_very_wide_logit_is_not_split_into_classes_unasked():
    frame = logit_choices(60)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(frame), 410))).add_prefix("x")
    model = make_model("lcm", ridge=25).fit(as_sets(frame.join(noise), features=[*noise]))
    assert [trial["classes"] for trial in model.selection_] == [1]


def test_one_search_gets_from_the_trees_what_it_gets_in_a_large_table():
    sets = as_sets(bent_choices(600, 0))
    model = BoostedTrees(max_trees=10).fit(sets)
    first = sets.span(0, 1)
    np.testing.assert_allclose(model.utilities(first), model.utilities(sets)[: first.n_offers])


def market_choices(seed):
    frame = offers(6_010, seed)
    frame["market"] = np.where(
        frame.session < 6_000, "M" + (frame.session % 12).astype(str), "thin"
    )
    return choose(
        frame, -(0.01 + 0.002 * (frame.session % 12)) * frame.price - 0.01 * frame.duration, seed
    )


def test_markets_get_their_own_tastes_and_thin_or_unseen_ones_the_pooled_model():
    frame = market_choices(0)
    model = Segmented(model="mnl").fit(as_sets(frame, market="market"))
    deviations = model.market_deviations()
    own = model.pooled_.coefficients_[0] + deviations.price[[f"M{m}" for m in range(12)]]
    assert np.corrcoef(own, -np.arange(12))[0, 1] > 0.93
    assert (deviations.duration.abs() < 0.001).all()  # the same everywhere, so shrunk away
    test = market_choices(1)
    assert evaluate(model, test)["nll"] < evaluate(model.pooled_, test)["nll"] - 0.01
    for rows in test[test.market == "thin"], test[:50].assign(market="unseen"):
        np.testing.assert_allclose(model.predict_proba(rows), model.pooled_.predict_proba(rows))


def test_with_little_shrinkage_a_market_has_the_logit_of_its_own_sessions():
    frame = market_choices(0)
    model = Segmented(model="mnl", shrinkage=1e-6).fit(as_sets(frame, market="market"))
    alone = MultinomialLogit().fit(as_sets(frame[frame.market == "M3"])).summary()
    own = model.pooled_.coefficients_ + model.market_deviations().loc["M3"]
    assert (np.abs(own - alone.estimate) < 0.05 * alone.std_error).all()


def test_tuning_improves_on_a_bad_setting_and_repeats_exactly():
    sets = as_sets(logit_choices(300))
    first, second = (
        tune_settings(sets, "mnl", {"ridge": 5_000}, TuneSettings(trials=4)) for _ in range(2)
    )
    assert first == second
    assert first["validation_nll"] < first["trials"]["0"]["validation_nll"] - 0.1


@pytest.mark.parametrize(("name", "most"), [("mnl", 2.47), ("lcm", 2.47), ("rf", 2.58)])
def test_accuracy_on_real_itineraries(real_data, name, most):
    sets = read_sets(real_data / "choice/itineraries.csv.gz", find_layout("amadeus"))
    folds = [(sets.take(sets.ids % 5 != k), sets.take(sets.ids % 5 == k)) for k in range(5)]
    scores = [
        session_scores(test, make_model(name).fit(train).utilities(test)) for train, test in folds
    ]
    assert 2.2 < mean_scores(pd.concat(scores)).nll <= most


def test_boosting_takes_its_confidence_from_the_validation_sessions():
    frame = offers(1500, seed=1)
    vaguer = as_sets(choose(frame, 0.5 * true_utility(frame)))
    model = BoostedTrees(max_trees=5).fit(as_sets(logit_choices(1000)), vaguer)
    assert model.scale_ == pytest.approx(0.55, abs=0.1)
    assert model.optimism == 0


@pytest.mark.parametrize("name", ["boosted", "pointer", "attention"])
def test_drift_allows_for_the_first_releases_models_which_were_not_calibrated(name):
    assert load_model(REPOSITORY / f"tests/fixtures/models/{name}.model").optimism == 0.05
