"""The mixed logit against published results, plain integration, numerical derivatives and known parameters."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, choose, offers, swissmetro
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime
from typer.testing import CliRunner

from tripchoice import (
    ChoiceSets,
    MixedLogit,
    MultinomialLogit,
    compare_estimates,
    elasticity_table,
    likelihood_ratio_test,
    load_model,
    what_if,
    willingness_to_pay,
)
from tripchoice.cli import app
from tripchoice.errors import FitError, FitWarning, InputError
from tripchoice.lifecycle.drift import check_drift
from tripchoice.models.mixed import people
from tripchoice.models.mixed.scoring import FEWEST_SCORING_DRAWS
from tripchoice.models.mixed.tracking import TrackingLikelihood

ELECTRICITY = ["pf", "cl", "loc", "wk", "tod", "seas"]
SHAPED = {
    "cl": "normal",
    "loc": "normal",
    "wk": "uniform",
    "tod": "-lognormal",
    "seas": "-lognormal",
}
RANDOM = {"price": "-lognormal", "duration": "normal"}
NUMBERS = ["price", "duration", "stops"]


@pytest.fixture(scope="module")
def electricity(real_data):
    frame = pd.read_csv(real_data / "choice/electricity.csv.gz")
    return ChoiceSets.from_frame(
        frame, session="chid", choice="choice", features=ELECTRICITY, panel="id"
    )


def halton(draws, **settings):
    return MixedLogit(draws=draws, draw_type="halton", **settings)


def test_xlogits_six_normals_on_electricity(electricity):
    model = halton(600, random=dict.fromkeys(ELECTRICITY, "normal")).fit(electricity)
    assert model.log_likelihood_ == pytest.approx(-3888.465, abs=2e-3)
    estimates = model.summary().estimate
    assert estimates[["pf", "sd(pf)"]].tolist() == pytest.approx([-0.9972, 0.2207], abs=3e-4)
    # Many more draws give about -3878.9, and the reported error owns up to that.
    assert 5 < model.statistics().simulation_error < 20


def test_the_default_draws_leave_little_simulation_error(electricity):
    model = MixedLogit(random=dict.fromkeys(ELECTRICITY, "normal")).fit(electricity)
    assert model.simulation_error_ < 0.5
    assert model.log_likelihood_ == pytest.approx(-3879.46, abs=1.5)  # at 4,096 plain Sobol draws


@pytest.mark.parametrize(
    ("random", "published"),
    [(dict.fromkeys(ELECTRICITY[1:], "normal"), -3961.7), (SHAPED, -3976.5)],
)
def test_mlogits_exercises_on_electricity(electricity, random, published):
    model = halton(100, random=random).fit(electricity)
    assert model.log_likelihood_ == pytest.approx(published, abs=0.05)


def test_mlogits_correlated_exercise_within_simulation_error(electricity):
    model = halton(100, random=SHAPED, correlated=True).fit(electricity)
    assert model.n_parameters_ == 21
    assert 0 < model.log_likelihood_ + 3851.4 < model.simulation_error_


def test_a_normal_time_on_swissmetro(real_data):
    frame = swissmetro(real_data)
    frame[["time", "cost"]] /= 100
    features = ["alternative", "time", "cost"]
    sets = ChoiceSets.from_frame(
        frame, session="session", choice="chosen", features=features, panel="ID"
    )
    model = MixedLogit(random={"time": "normal"}).fit(sets)
    assert model.log_likelihood_ == pytest.approx(-4359.413, abs=0.2)
    estimates = model.summary().estimate[["time", "sd(time)"]]
    assert estimates.tolist() == pytest.approx([-3.222, 3.652], abs=0.02)
    as_xlogit = halton(1500, random={"time": "normal"}).fit(sets)
    assert as_xlogit.log_likelihood_ == pytest.approx(-4359.218, abs=2e-3)


def test_xlogits_yogurt_in_both_spaces(real_data):
    frame = pd.read_csv(real_data / "choice/yogurt.csv.gz")
    frame = frame.join(pd.get_dummies(frame.alt, dtype=int))
    random = dict.fromkeys(["feat", "yoplait", "hiland", "weight"], "normal")
    sets = ChoiceSets.from_frame(
        frame, session="chid", choice="choice", features=["price", *random], panel="id"
    )
    in_money = halton(1000, random=random, space="wtp").fit(sets)
    assert in_money.log_likelihood_ == pytest.approx(-1247.199, abs=2e-3)
    assert in_money.summary().estimate["feat"] == pytest.approx(2.372, abs=2e-3)
    values = willingness_to_pay(in_money, frame).set_index(["feature", "class"]).value
    assert values["feat", "(all)"] == pytest.approx(2.372, abs=2e-3)
    # These draws leave several optima.
    assert -1247.2 < halton(1000, random=random).fit(sets).log_likelihood_ < -1246


def travellers(sessions, each=1, seed=0, **tastes):
    """Ragged sessions. Each keyword makes a column's tastes from two independent normals and the income."""
    frame = offers(sessions, seed, most=6)
    frame["person"] = frame.session // each
    random = np.random.default_rng(seed + 1)
    first, second, income = random.normal(size=(3, frame.person.max() + 1))[:, frame.person]
    frame["income"] = 50 + 10 * income
    usual = {
        "price": lambda a, b, z: -np.exp(-4 + 0.5 * a),
        "duration": lambda a, b, z: -0.01 + 0.006 * b,
        "stops": lambda a, b, z: np.full_like(a, -0.7),
    }
    for name, taste in (usual | tastes).items():
        frame[f"true_{name}"] = taste(first, second, income)
    return choose(frame, sum(frame[name] * frame[f"true_{name}"] for name in NUMBERS), seed)


def sets_of(frame, **changes):
    return as_sets(frame, **{"features": NUMBERS, "panel": "person"} | changes)


def assert_recovered(model, truth):
    summary = model.summary().loc[[*truth]]
    distance = (summary.estimate - pd.Series(truth)) / summary.std_error
    assert distance.abs().max(skipna=False) < 3, summary
    assert (summary.z.abs() > 3).all(), summary


@pytest.fixture(scope="module")
def panel():
    return travellers(4_000, each=10)


@pytest.fixture(scope="module")
def model(panel):
    return MixedLogit(random=RANDOM).fit(sets_of(panel))


def test_known_tastes_are_recovered_from_a_panel(model, panel):
    truth = {"price": -4, "sd(price)": 0.5, "duration": -0.01, "sd(duration)": 0.006, "stops": -0.7}
    assert_recovered(model, truth)
    plain = MultinomialLogit().fit(sets_of(panel))
    assert likelihood_ratio_test(plain, model).p_value < 1e-10
    assert "sd(price)" in compare_estimates({"plain": plain, "mixed": model}).index


def test_a_few_people_with_many_choices_tell_no_more_than_their_number_allows():
    frame = travellers(8_000, each=400, duration=lambda a, b, z: -0.01 + 0.01 * b)
    summary = MixedLogit(random=RANDOM).fit(sets_of(frame)).summary()
    truth = frame.groupby("person").true_duration.first()
    assert summary.estimate["duration"] == pytest.approx(truth.mean(), abs=1e-3)
    assert summary.estimate["sd(duration)"] == pytest.approx(truth.std(ddof=0), rel=0.1)
    assert summary.std_error["duration"] == pytest.approx(truth.std(ddof=0) / 20**0.5, rel=0.15)


def test_known_tastes_are_recovered_without_a_panel():
    frame = travellers(6_000, duration=lambda a, b, z: -0.01 + 0.012 * b)
    model = MixedLogit(random=RANDOM).fit(sets_of(frame, panel=None))
    assert_recovered(model, {"price": -4, "sd(price)": 0.5, "sd(duration)": 0.012})
    chosen = np.log(model.predict_proba(frame)[frame.chosen == 1])
    assert chosen.sum() == pytest.approx(model.log_likelihood_, abs=2)


@pytest.mark.parametrize(
    ("kind", "law"), [("uniform", stats.uniform(-1, 2)), ("triangular", stats.triang(0.5, -1, 2))]
)
def test_bounded_correlated_and_shifted_tastes_are_recovered(kind, law):
    def bounded(a, b, z):
        return -0.01 + 0.008 * law.ppf(stats.norm.cdf(0.6 * a + 0.8 * b)) / law.std()

    frame = travellers(
        4_000, each=10, price=lambda a, b, z: -np.exp(-4 + 0.5 * a - 0.3 * z), duration=bounded
    )
    model = MixedLogit(
        random={"price": "-lognormal", "duration": kind},
        correlated=True,
        shifts={"price": ["income"]},
        draws=64,
    ).fit(sets_of(frame))
    truth = {"sd(price)": 0.5, "duration": -0.01, "sd(duration)": 0.008}
    assert_recovered(model, truth | {"corr(price, duration)": 0.6, "shift(price, income)": -0.03})
    durations = model.population(sets_of(frame))[1]
    half_width = model.summary().estimate["sd(duration)"] / law.std()
    assert np.ptp(durations) == pytest.approx(2 * half_width, rel=0.03)


def test_willingness_to_pay_is_recovered_in_its_own_space():
    frame = travellers(
        4_000,
        each=10,
        duration=lambda a, b, z: np.exp(-4 + 0.5 * a) * (-0.5 + 0.3 * b),
        stops=lambda a, b, z: np.exp(-4 + 0.5 * a) * -40,
    )
    model = MixedLogit(random=RANDOM, space="wtp", draws=64).fit(sets_of(frame))
    assert_recovered(model, {"price": -4, "duration": -0.5, "sd(duration)": 0.3, "stops": -40})


VARIANTS = {
    "plain": {},
    "correlated": {"correlated": True, "shifts": {"price": ["income"], "duration": ["income"]}},
    "bounded": {"random": {"stops": "uniform", "duration": "triangular"}},
    "copula": {"random": RANDOM | {"stops": "triangular"}, "correlated": True},
    "wtp": {"space": "wtp", "shifts": {"duration": ["income"]}},
}


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
@pytest.mark.parametrize("draws", ["plain", "focused", "tracking"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_derivatives_agree_with_numerical_ones(variant, draws, monkeypatch):
    frame = travellers(90, each=4).eval("price = price / 100\nduration = duration / 100")
    frame = frame.assign(weight=1 + frame.person % 3, copies=1 + frame.session % 2)
    frame.loc[frame.session % 7 == 0, "chosen"] += 1
    sets = sets_of(
        frame, panel=None if draws == "plain" else "person", weight="weight", copies="copies"
    )
    settings = {"random": RANDOM, "draws": 16, "max_iterations": 1} | VARIANTS[variant]
    model = MixedLogit(**settings).fit(sets)
    tastes = model.tastes_
    parameters = np.random.default_rng(0).uniform(0.2, 0.6, len(model.estimates_))

    monkeypatch.setattr(people, "_MOST_CELLS", 1_500)  # so that the draws are taken in parts
    x = model.design_.matrix(sets)[np.append(tastes.fixed, tastes.varying)].T
    likelihood = model._likelihood(sets, x, 16)
    likelihood = likelihood if draws == "plain" else likelihood.focused(parameters)
    if draws == "tracking":
        likelihood = TrackingLikelihood(likelihood, parameters + 0.02)
    point = likelihood.point(parameters)
    value, gradient = (lambda at, i=i: likelihood.value_and_gradient(at)[i] for i in (0, 1))
    numerical = approx_fprime(parameters, value, centered=True)
    np.testing.assert_allclose(point.scores.sum(axis=1), numerical, rtol=1e-5, atol=1e-5)
    if likelihood.has_hessian:
        hessian = approx_fprime(parameters, gradient, centered=True)
        np.testing.assert_allclose(-point.information, hessian, rtol=1e-4, atol=1e-4)

    estimates, jacobian = model._estimates.from_parameters(parameters)
    np.testing.assert_allclose(model._estimates.to_parameters(estimates), parameters)
    of_estimates = approx_fprime(parameters, lambda at: model._estimates.from_parameters(at)[0])
    np.testing.assert_allclose(jacobian, of_estimates, atol=1e-5)
    few, model.n_scoring_draws_ = sets.span(0, 5), FEWEST_SCORING_DRAWS
    of_utilities = approx_fprime(estimates, lambda at: model.with_estimates(at).utilities(few))
    exact = model.with_estimates(estimates).utility_gradients(few)
    np.testing.assert_allclose(exact.T, of_utilities, rtol=1e-3, atol=1e-4)


def test_the_likelihood_and_each_persons_tastes_agree_with_a_grid():
    frame = travellers(240, each=8)
    model = MixedLogit(random={"price": "-lognormal"}, draws=512).fit(sets_of(frame))
    estimates = model.summary().estimate
    grid = np.linspace(-6, 6, 601)
    tastes = -np.exp(estimates["price"] + estimates["sd(price)"] * grid)
    rest = (frame[NUMBERS[1:]] @ estimates[NUMBERS[1:]]).to_numpy()
    odds = pd.DataFrame(np.exp(np.outer(frame.price, tastes) + rest[:, None]))
    shares = odds / odds.groupby(frame.session).transform("sum")
    density = stats.norm.pdf(grid) / stats.norm.pdf(grid).sum()
    joint = shares[frame.chosen == 1].groupby(frame.person).prod() * density
    assert model.log_likelihood_ == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=0.03)
    np.testing.assert_allclose(model.predict_proba(frame), shares @ density, atol=3e-3)
    posterior = joint @ tastes / joint.sum(axis=1)
    np.testing.assert_allclose(model.individual_tastes(frame).price, posterior, rtol=0.01)


def test_each_persons_tastes_follow_their_true_ones(model, panel):
    truth = panel.groupby("person")[["true_price", "true_duration"]].first()
    found = model.individual_tastes(panel.sample(frac=1, random_state=0))
    assert found.index.equals(truth.index)
    assert found.price.corr(truth.true_price) > 0.6
    assert found.duration.corr(truth.true_duration) > 0.6


def test_weights_have_no_scale_and_counts_are_different_people():
    frame = travellers(600, duration=lambda a, b, z: -0.01 + 0.02 * b)
    frame = frame.assign(light=1 + frame.session % 3, heavy=lambda f: 1_000 * f.light)

    def fit(table, **layout):
        return MixedLogit(random={"duration": "normal"}).fit(sets_of(table, panel=None, **layout))

    light, heavy = fit(frame, weight="light"), fit(frame, weight="heavy")
    pd.testing.assert_frame_equal(light.summary(), heavy.summary(), rtol=1e-3)
    counted = fit(frame.assign(chosen=frame.chosen * frame.light))
    np.testing.assert_allclose(counted.estimates_, light.estimates_, rtol=5e-3)
    copied = fit(frame, copies="light")
    assert counted.log_likelihood_ == pytest.approx(copied.log_likelihood_, abs=1e-3)


def test_willingness_to_pay_has_the_distribution_of_the_travellers(panel):
    sets = sets_of(panel, price="price", duration="duration")
    model = MixedLogit(random=RANDOM).fit(sets)
    values = (
        willingness_to_pay(model, sets).query("attribute == 'an hour saved'").set_index("class")
    )
    truth = 60 * panel.true_duration / panel.true_price
    estimates = model.summary().estimate
    first, second = np.random.default_rng(0).normal(size=(2, 400_000))
    durations = estimates["duration"] + estimates["sd(duration)"] * second
    implied = -60 * durations / np.exp(estimates["price"] + estimates["sd(price)"] * first)
    for name, share in {"10th percentile": 0.1, "median": 0.5, "90th percentile": 0.9}.items():
        assert values.value[name] == pytest.approx(np.quantile(implied, share), rel=0.02)
        width = values.high[name] - values.low[name]
        assert abs(values.value[name] - truth.quantile(share)) < width < 25


def test_a_price_that_some_would_like_gives_no_distribution():
    frame = travellers(1_500, each=10, price=lambda a, b, z: -0.02 + 0.02 * a)
    model = MixedLogit(random={"price": "normal"}).fit(sets_of(frame))
    values = willingness_to_pay(model, frame).query("feature == 'stops'").set_index("class")
    assert values.value["(all)"] < 0
    assert "like a higher price" in values.reason["median"]


def test_it_answers_on_price_and_its_drift_is_checked(model, panel):
    own = elasticity_table(model, panel).query("prices_of == bookings_of").dropna()
    assert len(own) > 1
    assert (own.low < own.value).all()
    assert (own.high < 0).all()
    cut = {"changes": [{"where": {"stops": 0}, "price_percent": -10}]}
    assert what_if(model, panel, cut, by="stops").by_carrier.share_change_low.iloc[0] > 0
    assert check_drift(model, sets_of(travellers(2_000, each=10, seed=5)))["verdict"] == "stable"


def test_its_own_log_sum_says_how_good_the_offers_are():
    frame = travellers(3_000)
    odds = np.exp(4 + sum(frame[name] * frame[f"true_{name}"] for name in NUMBERS))
    total = odds.groupby(frame.session).sum()
    books = np.random.default_rng(2).random(len(total)) < total / (1 + total)
    frame["chosen"] *= books[frame.session].to_numpy()
    model = MixedLogit(random=RANDOM).fit(sets_of(frame, panel=None, no_purchase=True))
    assert model.conversion_.appeal_ is None
    today = model.predict_conversion(frame)
    assert today.mean() == pytest.approx(books.mean(), abs=0.01)
    assert (model.predict_conversion(frame.assign(price=frame.price * 1.2)) < today).all()


def test_under_a_layout_it_chooses_tastes_that_keep_their_signs(panel):
    roles = {"price": "price", "duration": "duration", "stops": "stops", "engineered": True}
    sets = sets_of(panel[panel.session < 1_000], **roles)
    chosen = MixedLogit().fit(sets)
    assert [*chosen.random_.values()] == ["-lognormal", "-lognormal", "normal"]
    assert any(name.endswith(", income)") for name in chosen.parameter_names_)
    named = MixedLogit(random={"price": "-lognormal"}).fit(sets)
    assert [name for name in named.design_.names if name.startswith("price")] == ["price"]


def test_a_taste_that_does_not_vary_is_named_and_any_can_be_fixed(panel):
    sets = sets_of(panel[panel.session < 1_500])
    with pytest.warns(FitWarning, match=r"'sd\(duration\)' is held at 0.002"):
        model = MixedLogit(
            random=RANDOM, fixed={"sd(price)": 0}, bounds={"sd(duration)": (0, 0.002)}
        ).fit(sets)
    assert model.notes_ == {"sd(price)": "fixed", "sd(duration)": "on its bound"}
    assert np.isfinite(model.predict_proba(sets)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"random": {"prise": "normal"}}, "Did you mean 'price'"),
        ({"random": {"price": "gaussian"}}, "-lognormal"),
        ({"random": RANDOM, "correlated": ["price", "stops"]}, "'stops', which is not in `random`"),
        ({"random": RANDOM, "shifts": {"price": ["age"]}}, "not in the context"),
        ({"random": RANDOM, "shifts": {"price": ["day"]}}, "changes between a person's sessions"),
        ({"random": RANDOM, "correlated": True, "fixed": {"sd(duration)": 1}}, "while its taste"),
        ({"random": RANDOM, "fixed": {"sd(price)": -1}}, "below 0"),
        ({"formula": "log(price) + stops", "space": "wtp"}, "needs the price itself"),
        ({"random": {"flat": "normal"}}, "no taste to vary"),
    ],
)
@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_a_wrong_setting_is_explained(settings, message):
    frame = travellers(100, each=5).eval("day = session % 7\nflat = 1.0")
    sets = sets_of(frame, features=[*NUMBERS, "flat"], context=["income", "day"])
    with pytest.raises((InputError, FitError), match=message):
        MixedLogit(**settings).fit(sets)


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_memory_does_not_grow_with_draws_times_offers():
    sets = sets_of(travellers(1_000, each=1_000))
    tracemalloc.start()
    halton(8_000, random={"duration": "normal"}, max_iterations=1).fit(sets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sets.n_offers * 8_000 * 4 / 2


def test_the_command_trains_it_and_prints_its_simulation_error(panel, tmp_path):
    panel[panel.session < 600].to_csv(table := tmp_path / "panel.csv", index=False)
    words = f"train {table} --model mixed --session session --choice chosen --panel person"
    words += f" --features price,duration,stops --out {tmp_path / 'model'}"
    done = CliRunner().invoke(app, [*words.split(), "--set", "random={price: -lognormal}"])
    assert "sd(price)" in done.output
    assert "simulation error" in done.output
    assert load_model(tmp_path / "model").random_ == {"price": "-lognormal"}
