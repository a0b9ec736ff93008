"""The logits against published results, statsmodels, numerical derivatives and known parameters."""

import numpy as np
import pandas as pd
import pytest
from choice_data import TASTES, as_sets, choose, logit_choices, offers, true_utility
from statsmodels.api import Logit
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.tools.numdiff import approx_hess3

from tripchoice import ChoiceSets, LatentClassLogit, MultinomialLogit, NestedLogit
from tripchoice.errors import FitError, FitWarning

NUMBERS = list(TASTES)
ELECTRICITY = {
    "session": "chid",
    "choice": "choice",
    "features": ["pf", "cl", "loc", "wk", "tod", "seas"],
}


def test_published_results_on_passenger_counts(real_data):
    frame = pd.read_csv(real_data / "choice/arc.csv.gz")
    levels = ["timeperiod", "carrier", "equipment"]
    features = [*levels, "fare_hy", "fare_ly", "elapsed_time", "nb_cnxs"]
    sets = ChoiceSets.from_frame(
        frame, session="id_case", choice="choice", features=features, categorical=levels
    )
    model = MultinomialLogit().fit(sets)  # larch's example 301
    assert model.log_likelihood_ == pytest.approx(-777770.0689, abs=1e-3)
    assert model.summary().estimate[["nb_cnxs", "elapsed_time"]].tolist() == pytest.approx(
        [-2.94715, -0.0060869], rel=2e-5
    )


def test_a_popular_carrier_is_no_leak_where_most_offers_have_passengers(real_data):
    frame = pd.read_csv(real_data / "choice/arc.csv.gz").assign(fifth=lambda f: f.carrier == 5)
    sets = ChoiceSets.from_frame(
        frame, session="id_case", choice="choice", features=["fifth", "nb_cnxs"]
    )
    assert MultinomialLogit().fit(sets).converged_


def test_published_results_on_a_panel(real_data):
    frame = pd.read_csv(real_data / "choice/electricity.csv.gz")
    pooled = MultinomialLogit().fit(ChoiceSets.from_frame(frame, **ELECTRICITY))  # R's mlogit
    assert pooled.log_likelihood_ == pytest.approx(-4958.649, abs=1e-3)
    panel = ChoiceSets.from_frame(frame[:3000], panel="id", **ELECTRICITY)
    # R's gmnl.
    assert -792.86 < LatentClassLogit(n_classes=2, n_starts=1).fit(panel).log_likelihood_ < -790


def test_published_results_on_mode_choice(real_data):
    frame = pd.read_csv(real_data / "choice/mode_canada.csv.gz").query("noalt == 4")
    by_mode = {
        f"ivt_{mode}": frame.ivt * (frame.alt == mode) for mode in ("air", "bus", "car", "train")
    }
    by_mode |= {
        f"income_{mode}": frame.income * (frame.alt == mode) for mode in ("bus", "car", "train")
    }
    features = ["cost", "freq", "ovt", "alt", *by_mode]
    model = MultinomialLogit().fit(
        ChoiceSets.from_frame(
            frame.assign(**by_mode), session="case", choice="choice", features=features
        )
    )
    assert model.log_likelihood_ == pytest.approx(-1874.343, abs=1e-3)
    assert model.summary().estimate["cost"] == pytest.approx(-0.03334, abs=1e-5)


def test_estimates_and_errors_agree_with_statsmodels():
    frame = logit_choices(150)
    ours = MultinomialLogit().fit(as_sets(frame, features=NUMBERS)).summary()
    theirs = ConditionalLogit(frame.chosen, frame[NUMBERS], groups=frame.session).fit(
        method="newton", disp=False
    )
    np.testing.assert_allclose(ours.estimate, theirs.params, rtol=1e-5)
    np.testing.assert_allclose(ours.std_error, theirs.bse, rtol=1e-3)
    np.testing.assert_allclose(ours.p_value, theirs.pvalues, rtol=0.05)


def test_robust_and_clustered_errors_agree_with_statsmodels():
    """With two offers a session, the model is a binary logit on their difference."""
    frame = logit_choices(600, most=2).assign(person=lambda f: f.session // 6)
    ours = MultinomialLogit().fit(as_sets(frame, features=NUMBERS, panel="person")).summary()
    binary = Logit(
        frame.chosen[::2].to_numpy(),
        frame[NUMBERS][::2].to_numpy() - frame[NUMBERS][1::2].to_numpy(),
    )
    np.testing.assert_allclose(
        ours.robust_std_error, binary.fit(disp=False, cov_type="HC0").bse, rtol=1e-3
    )
    clusters = {"groups": frame.person[::2], "use_correction": False}
    np.testing.assert_allclose(
        ours.clustered_std_error,
        binary.fit(disp=False, cov_type="cluster", cov_kwds=clusters).bse,
        rtol=1e-3,
    )


@pytest.mark.parametrize("ridge", [0, "auto"])
def test_known_tastes_are_recovered_from_many_sessions(ridge):
    table = MultinomialLogit(ridge=ridge).fit(as_sets(logit_choices(30_000))).summary()
    for name, taste in TASTES.items():
        assert abs(table.estimate[name] - taste) < 3.5 * table.std_error[name] < 0.1 * abs(taste)


def test_copies_and_counts_equal_repeated_sessions():
    frame = logit_choices(200).assign(times=lambda f: 1 + f.session % 2)
    repeated = pd.concat(
        [frame, frame[frame.times == 2].assign(session=lambda f: f.session + 1000)]
    )
    expected = MultinomialLogit().fit(as_sets(repeated)).summary()[["estimate", "std_error"]]
    for sets in (
        as_sets(frame, copies="times"),
        as_sets(frame.assign(chosen=frame.chosen * frame.times)),
    ):
        pd.testing.assert_frame_equal(
            MultinomialLogit().fit(sets).summary()[expected.columns], expected, rtol=1e-4
        )


@pytest.mark.parametrize("ridge", [0, 5, "auto"])
def test_the_unit_of_price_changes_no_prediction(ridge):
    frame = logit_choices(200)
    small, large = (
        as_sets(frame.assign(price=frame.price * unit + 1e3 * unit)) for unit in (1, 1e6)
    )
    np.testing.assert_allclose(
        *(MultinomialLogit(ridge=ridge).fit(sets).predict_proba(sets) for sets in (small, large)),
        atol=1e-6,
    )


def test_a_ridge_shrinks():
    sets = as_sets(logit_choices(100))
    assert (
        MultinomialLogit().fit(sets).coefficients_[0]
        < MultinomialLogit(ridge=50).fit(sets).coefficients_[0]
        < 0
    )


@pytest.mark.parametrize("ridge", [0, "auto"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda f: 2 * f.price - f.stops, "'extra' is collinear with 'price', 'stops'"),
        (lambda f: f.income, "'extra': constant within every session"),
        (lambda f: f.chosen, "Separation: 'extra'"),
    ],
)
def test_a_feature_that_spoils_the_fit_is_named(make, message, ridge):
    sets = as_sets(
        logit_choices(400).assign(extra=make),
        features=[*NUMBERS, "extra"],
        known_before_choice=["extra"],
    )
    with pytest.warns(FitWarning, match=message):
        model = MultinomialLogit(ridge=ridge).fit(sets)
    assert np.isfinite(model.predict_proba(sets)).all()


def test_a_level_that_is_never_chosen_is_named():
    frame = logit_choices(300)
    frame.loc[frame.index[frame.chosen == 0][:3], "carrier"] = "XX"
    with pytest.warns(FitWarning, match="Separation: 'carrier=XX' predicts"):
        MultinomialLogit().fit(as_sets(frame))


def test_non_convergence_and_nothing_to_learn_are_named():
    frame = logit_choices(200)
    with pytest.warns(FitWarning, match="did not converge: 'price'"):
        assert (
            not MultinomialLogit(max_iterations=1)
            .fit(as_sets(frame, features=["price"]))
            .converged_
        )
    with pytest.warns(FitWarning), pytest.raises(FitError, match="'income' is constant"):
        MultinomialLogit().fit(as_sets(frame, features=["income"], context=[]))


def two_classes(people, repeats):
    frame = offers(people * repeats).assign(person=lambda f: f.session // repeats)
    frame["income"] = frame.groupby("person").income.transform("first")
    hurried = np.random.default_rng(5).random(people)[frame.person] < 1 / (
        1 + np.exp(8.5 - 0.15 * frame.income)
    )
    utility = np.where(
        hurried,
        -0.003 * frame.price - 0.03 * frame.duration,
        -0.04 * frame.price - 0.002 * frame.duration,
    )
    frame = choose(frame, utility)
    return frame, as_sets(
        frame, features=["price", "duration"], panel="person" if repeats > 1 else None
    )


@pytest.mark.parametrize(("people", "repeats"), [(9_000, 1), (700, 4)])
def test_latent_classes_are_recovered_largest_first(people, repeats):
    table = LatentClassLogit(n_classes=2).fit(two_classes(people, repeats)[1]).summary()
    truth = np.array([-0.04, -0.002, -0.003, -0.03, -8.5, 0.15])
    assert (np.abs(table.estimate - truth) < 3.5 * table.std_error).all()
    assert table.std_error["class2:membership:income"] < 0.03


def test_the_number_of_classes_is_chosen_on_validation_data():
    model = LatentClassLogit(max_classes=3, n_starts=1).fit(two_classes(700, 4)[1])
    assert model.n_classes_ == 2
    assert [row["classes"] for row in model.selection_] == [1, 2, 3]


def numerical_errors(log_likelihood, table):
    """Standard errors from a likelihood written out afresh, differentiated numerically."""
    scale = table.std_error.to_numpy()
    hessian = approx_hess3(
        table.estimate.to_numpy() / scale, lambda x: log_likelihood(x * scale), epsilon=0.01
    )
    return np.sqrt(np.diag(np.linalg.inv(-hessian))) * scale


def test_latent_class_errors_agree_with_numerical_derivatives():
    frame, sets = two_classes(200, 3)
    model = LatentClassLogit(n_classes=2).fit(sets)
    x, picked = frame[["price", "duration"]].to_numpy(), frame.chosen.to_numpy() == 1

    def of_class(tastes):
        odds = np.exp(x @ tastes)
        return (odds[picked] / np.bincount(frame.session, odds)).reshape(-1, 3).prod(axis=1)

    def log_likelihood(p):
        second = 1 / (1 + np.exp(-p[4] - p[5] * frame.income.to_numpy()[picked][::3]))
        return np.log((1 - second) * of_class(p[:2]) + second * of_class(p[2:4])).sum()

    table = model.summary()
    assert model.log_likelihood_ == pytest.approx(log_likelihood(table.estimate.to_numpy()))
    np.testing.assert_allclose(table.std_error, numerical_errors(log_likelihood, table), rtol=2e-3)


def nested_probabilities(frame, utility, dissimilarity):
    nest = pd.factorize(frame.session.astype(str) + frame.carrier)[0]
    odds = np.exp(utility / dissimilarity)
    weight = odds * np.bincount(nest, odds)[nest] ** (dissimilarity - 1)
    return weight / np.bincount(frame.session, weight)[frame.session]


def test_the_nested_logit_recovers_its_parameters_with_right_errors():
    frame = offers(2_500)
    frame = choose(
        frame,
        np.log(nested_probabilities(frame, frame[NUMBERS].to_numpy() @ [*TASTES.values()], 0.5)),
    )
    sets = as_sets(frame, features=NUMBERS, carrier="carrier")
    model = NestedLogit(nest="carrier").fit(sets)
    table = model.summary()
    assert (np.abs(table.estimate - [*TASTES.values(), 0, 0, 0.5]) < 3.5 * table.std_error).all()
    x = np.column_stack([frame[NUMBERS], frame.carrier == "BA", frame.carrier == "NA"]).astype(
        float
    )

    def probabilities(p):
        return nested_probabilities(frame, x @ p[:-1], p[-1])

    np.testing.assert_allclose(model.predict_proba(sets), probabilities(table.estimate.to_numpy()))
    errors = numerical_errors(lambda p: np.log(probabilities(p)) @ frame.chosen, table)
    np.testing.assert_allclose(table.std_error, errors, rtol=2e-3)


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize("nest", ["time_of_day", "stops"])
def test_other_nests_find_no_correlation_where_there_is_none(nest):
    frame = offers(2_000).assign(leaves=lambda f: f.index * 617 % 1440)
    sets = as_sets(choose(frame, true_utility(frame)), stops="stops", departure="leaves")
    assert 0.85 < NestedLogit(nest=nest).fit(sets).dissimilarity_ <= 1
