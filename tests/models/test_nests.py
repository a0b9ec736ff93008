"""Graphs of nests against published results, a plain recursive formula, and known parameters."""

import numpy as np
import pandas as pd
import pytest
from choice_data import MTC, TASTES, as_sets, choose, offers, swissmetro
from sklearn.base import clone
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

from tripchoice import (
    ChoiceSets,
    CrossNestedLogit,
    MultinomialLogit,
    NestedLogit,
    OrderedNestedLogit,
    elasticities,
    load_model,
    what_if,
    willingness_to_pay,
)
from tripchoice.errors import FitWarning, InputError
from tripchoice.lifecycle.drift import check_drift
from tripchoice.models.logit.blocks import make_blocks
from tripchoice.models.logit.nest_likelihood import NestBlock, NestLikelihood

NUMBERS = list(TASTES)


@pytest.mark.parametrize(
    ("model", "log_likelihood", "dissimilarities"),
    [
        (NestedLogit(nest="nonstop"), -777730.13, [0.763]),
        (NestedLogit(nest=["part", "nonstop"]), -777495.43, [0.911, 0.778]),
        (OrderedNestedLogit(order="timeperiod", window=2), -777441.22, [0.782]),
        (OrderedNestedLogit(order="timeperiod", window=3), -777444.38, [0.712]),
    ],
)
def test_larchs_itinerary_examples_302_to_305(real_data, model, log_likelihood, dissimilarities):
    frame = pd.read_csv(real_data / "choice/arc.csv.gz")
    levels = ["timeperiod", "carrier", "equipment"]
    sets = ChoiceSets.from_frame(
        frame.assign(nonstop=frame.nb_cnxs == 0, part=(frame.timeperiod - 1) // 3),
        session="id_case",
        choice="choice",
        features=[*levels, "fare_hy", "fare_ly", "elapsed_time", "nb_cnxs"],
        categorical=levels,
        labels=["nonstop", "part"],
    )
    assert model.fit(sets).log_likelihood_ == pytest.approx(log_likelihood, abs=0.01)
    np.testing.assert_allclose(model.dissimilarity_, dissimilarities, atol=1e-3)


def test_larchs_mtc_example_22(real_data):
    sets = ChoiceSets.from_frame(
        pd.read_csv(real_data / "choice/mtc_work.csv.gz").assign(motorised=lambda f: f.altnum <= 4),
        session="casenum",
        choice="chose",
        features=["totcost", "tottime", "ovtt"],
        labels=["altnum", "motorised"],
        context=["hhinc", "dist", "vehbywrk", "wkccbd", "wknccbd", "wkempden"],
    )
    model = NestedLogit(formula=MTC, nest="motorised", shared=False).fit(sets)
    assert model.log_likelihood_ == pytest.approx(-3441.6725, abs=1e-3)
    expected = {"dissimilarity(motorised=0)": 0.7689, "dissimilarity(motorised=1)": 0.7258}
    assert model.dissimilarity_.to_dict() == pytest.approx(expected, abs=1e-3)


def test_biogemes_cross_nests_on_swissmetro(real_data):
    frame = swissmetro(real_data)
    sets = ChoiceSets.from_frame(
        frame, session="session", choice="chosen", features=["alternative", "time", "cost"]
    )
    assert MultinomialLogit().fit(sets).log_likelihood_ == pytest.approx(-5331.252, abs=1e-3)
    nests = {"existing": ["train", "car"], "public": ["train", "sm"]}
    model = CrossNestedLogit(nest="alternative", nests=nests).fit(sets)
    assert model.log_likelihood_ == pytest.approx(-5214.049, abs=1e-3)
    assert (1 / model.dissimilarity_).tolist() == pytest.approx([2.515, 4.114], abs=2e-3)
    assert model.allocations().loc["train"].tolist() == pytest.approx([0.495, 0.505], abs=1e-3)


def table(sessions, seed=0):
    frame = offers(sessions, seed, most=12)
    random = np.random.default_rng(seed + 1)
    return frame.assign(
        period=random.integers(4, size=len(frame)), mode=random.choice([*"abcde"], len(frame))
    )


def gev(frame, tastes, nests):
    """Probabilities as y dG/dy / G. A nest is its dissimilarity and its children: nests, or each offer's allocation."""
    odds = np.exp(frame[NUMBERS].to_numpy() @ tastes + 4)

    def generate(nest):
        """Each offer's part of the nest's G."""
        if not isinstance(nest, tuple):
            return odds * np.asarray(nest)
        dissimilarity, children = nest
        parts = [generate(child) for child in children]
        powers = [
            part * total(part) ** (1 / dissimilarity - 1)
            if isinstance(child, tuple)
            else part ** (1 / dissimilarity)
            for part, child in zip(parts, children, strict=True)
        ]
        return sum(powers) * total(sum(powers)) ** (dissimilarity - 1)

    def total(part):
        return np.bincount(frame.session, part)[frame.session].clip(1e-100)

    parts = generate((1, nests))
    return parts / total(parts)


def each(f, p):
    return [(p[n], [f.carrier == carrier]) for n, carrier in enumerate(["AF", "BA", "NA"])]


def levels(f, p):
    return [
        (p[0], [(p[1], [(f.carrier == c) & (f.stops == s)]) for s in range(3)])
        for c in ["AF", "BA", "NA"]
    ]


def named(f, p):
    a, b, c, d, e = ((f["mode"] == mode) * 1.0 for mode in "abcde")
    rest = 1 - p[3]
    return [
        (p[0], [p[3] * a + b]),
        (p[1], [rest * p[4] * a + c]),
        (p[2], [rest * (1 - p[4]) * a + d]),
        e,
    ]


def columns(f, p):
    by_carrier = [(p[0], [p[2] * (f.carrier == carrier)]) for carrier in ["AF", "BA", "NA"]]
    return by_carrier + [(p[1], [(1 - p[2]) * (f.period == period)]) for period in range(4)]


def ordered(f, p):
    return [(p[0], [f.period.between(last - 2, last) / 3]) for last in range(6)]


NAMED = {"x": ["a", "b"], "y": ["a", "c"], "z": ["a", "d"]}
GRAPHS = {
    "each": (NestedLogit(nest="carrier", shared=False), each, [0.4, 0.6, 0.75]),
    "levels": (NestedLogit(nest=["carrier", "stops"]), levels, [0.7, 0.4]),
    "named": (CrossNestedLogit(nest="mode", nests=NAMED), named, [0.4, 0.5, 0.3, 0.3, 0.6]),
    "columns": (CrossNestedLogit(nest=["carrier", "period"]), columns, [0.3, 0.5, 0.6]),
    "ordered": (OrderedNestedLogit(order="period", window=3), ordered, [0.4]),
}


def sets_of(frame, **changes):
    return as_sets(frame, features=NUMBERS, labels=["carrier", "period", "mode"], **changes)


@pytest.fixture(scope="module", params=GRAPHS)
def fitted(request):
    model, nests, truth = GRAPHS[request.param]
    truth = np.array([*TASTES.values(), *truth])

    def probabilities(frame, estimates):
        return gev(frame, estimates[:3], nests(frame, estimates[3:]))

    frame = table(4_000)
    frame = choose(frame, np.log(probabilities(frame, truth)))
    return model.fit(sets_of(frame)), frame, probabilities, truth


def test_known_parameters_are_recovered(fitted):
    model, _, _, truth = fitted
    summary = model.summary()
    assert model.converged_
    assert not model.notes_
    assert (np.abs(summary.estimate - truth) < 3.5 * summary.std_error).all()
    assert (summary.std_error < 0.3 * np.abs(truth)).all()


def test_a_saved_model_gives_the_formulas_probabilities(fitted, tmp_path):
    model, frame, probabilities, truth = fitted
    model.save(tmp_path / "m")
    loaded, expected = load_model(tmp_path / "m"), probabilities(frame, model.estimates_)
    np.testing.assert_allclose(loaded.predict_proba(frame), expected)
    np.testing.assert_allclose(
        loaded.predict_proba(frame[frame.session == 1]), expected[frame.session == 1]
    )
    np.testing.assert_allclose(
        loaded.with_estimates(truth).predict_proba(frame), probabilities(frame, truth)
    )
    assert model.log_likelihood_ == pytest.approx(np.log(expected) @ frame.chosen)


def test_derivatives_agree_with_numerical_ones(fitted):
    """Away from the optimum, with counts and weights, and in the units in which one dissimilarity is estimated."""
    model, frame, probabilities, truth = fitted
    frame = frame[frame.session < 8].assign(
        chosen=lambda f: f.chosen + (f.stops == 1), n=lambda f: 1 + f.session % 3
    )
    sets = sets_of(frame, copies="n")
    blocks = [NestBlock(make_blocks(sets, model.design_)[0], model._graph(sets), len(truth) - 3)]
    likelihood = NestLikelihood(blocks, np.arange(len(truth)), scale=3 if len(truth) == 4 else None)

    def by_session(multiples):
        estimates = likelihood.estimates(multiples * truth)[0]
        return np.bincount(
            frame.session, np.log(probabilities(frame, estimates)) * frame.chosen * frame.n
        )

    point, ones = likelihood.point(truth), np.ones(len(truth))
    scores = approx_fprime(ones, by_session, centered=True)
    np.testing.assert_allclose(point.scores.T * truth, scores, atol=1e-4)
    np.testing.assert_allclose(
        likelihood.value_and_gradient(truth)[1] * truth, scores.sum(axis=0), atol=1e-4
    )
    hessian = approx_hess3(ones, lambda multiples: by_session(multiples).sum())
    np.testing.assert_allclose(point.information * np.outer(truth, truth), -hessian, atol=2e-3)


FRAME = table(1_500)
FRAME = choose(FRAME, np.log(gev(FRAME, [*TASTES.values()], each(FRAME, [0.5] * 3))))
SETS = sets_of(FRAME)


def test_an_inner_dissimilarity_never_exceeds_the_outer():
    frame = choose(FRAME, np.log(gev(FRAME, [*TASTES.values()], levels(FRAME, [0.4, 0.9]))))
    with pytest.warns(FitWarning, match=r"On a bound: 'dissimilarity\(stops\)'"):
        model = NestedLogit(nest=["carrier", "stops"]).fit(sets_of(frame))
    one_level = NestedLogit(nest="carrier").fit(sets_of(frame))
    assert model.dissimilarity_.tolist() == pytest.approx([one_level.dissimilarity_] * 2, abs=1e-4)
    assert model.summary().std_error.iloc[3] == pytest.approx(
        one_level.summary().std_error.iloc[3], rel=0.01
    )
    assert model.notes_ == {"dissimilarity(stops)": "on its bound"}


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_each_nest_of_each_level_may_have_its_own_and_an_unseen_one_has_none():
    model = NestedLogit(nest=["carrier", "period"], shared=False).fit(SETS)
    values = model.dissimilarity_
    assert len(values) == 3 + 12
    assert values["dissimilarity(carrier=BA, period=2)"] <= values["dissimilarity(carrier=BA)"]
    unseen = FRAME[:50].assign(carrier="ZZ")
    np.testing.assert_allclose(model.predict_proba(unseen), gev(unseen, model.coefficients_, [1]))


def test_a_table_whose_nests_are_spelt_otherwise_is_refused():
    model = CrossNestedLogit(nest="carrier", nests={"x": ["AF"], "y": ["BA"]}).fit(SETS)
    with pytest.raises(InputError, match="nests know no value of column 'carrier'"):
        model.predict_proba(FRAME.assign(carrier=FRAME.carrier + "R"))


def test_a_nest_of_one_offer_is_named():
    frame = FRAME.assign(carrier=FRAME.carrier.where(FRAME.session.duplicated(), "rail"))
    with pytest.warns(
        FitWarning, match=r"cannot identify 'dissimilarity\(carrier=rail\)', so it is held at 1"
    ):
        model = NestedLogit(nest="carrier", shared=False).fit(sets_of(frame))
    assert model.notes_ == {"dissimilarity(carrier=rail)": "not identified"}
    assert model.statistics().n_parameters == 6


def test_an_allocation_without_effect_is_named():
    fixed = {f"dissimilarity({name})": 1 for name in NAMED}
    with pytest.warns(
        FitWarning, match=r"cannot identify 'allocation\(a, x\)', 'allocation\(a, y\)'"
    ):
        model = CrossNestedLogit(nest="mode", nests=NAMED, fixed=fixed).fit(SETS)
    assert model.log_likelihood_ == pytest.approx(MultinomialLogit().fit(SETS).log_likelihood_)


def test_the_families_agree_where_their_graphs_do():
    nested = NestedLogit(nest="carrier").fit(SETS)
    for model in [
        CrossNestedLogit(
            nest="carrier", nests={name: [name] for name in ["AF", "BA", "NA"]}, shared=True
        ),
        OrderedNestedLogit(order="carrier", levels=["NA", "AF", "BA"], window=1),
        NestedLogit(nest="carrier", bounds={"price": (-1, 1)}),
    ]:
        pd.testing.assert_frame_equal(
            model.fit(SETS).summary().iloc[:, :3], nested.summary().iloc[:, :3], rtol=2e-3
        )


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_periods_come_from_a_clock_from_numbers_as_text_or_from_levels():
    frame = choose(FRAME, np.log(gev(FRAME, [*TASTES.values()], ordered(FRAME, [0.4]))))
    expected = OrderedNestedLogit(order="period").fit(sets_of(frame)).log_likelihood_
    words = ["dawn", "noon", "dusk", "night"]
    formula = " + ".join(NUMBERS)
    for period, settings, layout in [
        (frame.period * 7200 + frame.price, {}, {"departure": "period", "clock_unit": "seconds"}),
        (frame.period + 8, {"order": "period"}, {"categorical": ["period"]}),
        (np.array(words)[frame.period], {"order": "period", "levels": words}, {}),
        (frame.period * 1000 + frame.price, {"order": "period", "period": 1000}, {}),
    ]:
        model = OrderedNestedLogit(formula=formula, **settings).fit(
            sets_of(frame.assign(period=period), **layout)
        )
        assert model.log_likelihood_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NestedLogit(nest="carier"), "Did you mean 'carrier'"),
        (lambda: NestedLogit(nest="price", shared=False), "Set shared=True"),
        (lambda: NestedLogit(fixed={"dissimilarity": 0}), "must lie above 0"),
        (lambda: CrossNestedLogit(nest="carrier"), "set nests"),
        (
            lambda: CrossNestedLogit(nest="carrier", nests={"x": ["AF", "BAA"]}),
            "lists 'BAA'.*Did you mean 'BA'",
        ),
        (lambda: OrderedNestedLogit(order="mode"), "Set levels"),
        (lambda: OrderedNestedLogit(order="price"), "Set period"),
    ],
)
def test_nests_that_mean_nothing_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make().fit(SETS)


@pytest.mark.parametrize("name", ["each", "columns", "ordered"])
def test_analyses_and_drift_follow_the_nests(name):
    model, nests, truth = GRAPHS[name]
    frame = choose(FRAME, np.log(gev(FRAME, [*TASTES.values()], nests(FRAME, truth))))
    sets = sets_of(frame)
    model = clone(model).fit(sets)
    tastes, graph = model.coefficients_, nests(frame, model.estimates_[3:])

    def bookings(rise):
        dearer = frame.assign(price=frame.price * np.where(frame.carrier == "BA", 1 + rise, 1))
        return gev(dearer, tastes, graph) @ (frame.carrier == "AF")

    cross = np.log(bookings(1e-4) / bookings(0)) / 1e-4
    assert elasticities(model, sets, by="carrier").loc["BA", "AF"] == pytest.approx(cross, rel=0.02)
    outcome = what_if(
        model, sets, {"changes": [{"where": {"carrier": "BA"}, "price_percent": 20}]}, by="carrier"
    )
    assert outcome.by_carrier.loc["AF", "share_after"] == pytest.approx(bookings(0.2) / len(sets))
    stops = willingness_to_pay(model, sets).query("feature == 'stops'").value
    assert abs(stops.iloc[0]) == pytest.approx(tastes[2] / tastes[0], rel=1e-3)
    assert check_drift(model, frame)["verdict"] == "stable"


def test_nests_by_time_of_day_hold_for_sets_that_name_no_departure():
    frame = offers(300)
    frame["leaves"] = np.random.default_rng(0).integers(1_440, size=len(frame))
    frame = choose(frame, -0.02 * frame.price)
    model = NestedLogit(nest="time_of_day", formula="price", fixed={"dissimilarity": 0.5})
    model.fit(as_sets(frame, departure="leaves"))
    plain = as_sets(frame, features=[*NUMBERS, "carrier", "leaves"])
    np.testing.assert_allclose(model.predict_proba(plain), model.predict_proba(frame))
