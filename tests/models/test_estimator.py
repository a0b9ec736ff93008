"""The estimator: exact bounds, fixed parameters, likelihoods with no Hessian, and its diagnosis."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from choice_data import TASTES, as_sets, logit_choices
from scipy.optimize import lsq_linear, minimize

from tripchoice import LatentClassLogit, MultinomialLogit, NestedLogit, Segmented, load_model
from tripchoice.errors import FitWarning, InputError
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.blocks import Block, LogitLikelihood, SparseBlock, cut_blocks
from tripchoice.models.logit.estimator import Estimator
from tripchoice.models.logit.likelihood import Bounds, Likelihood, Point
from tripchoice.models.logit.newton import newton_target

NUMBERS = list(TASTES)
FRAME = logit_choices(500)
SETS = as_sets(FRAME, features=NUMBERS)
quietly = pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")


def test_a_bounded_step_is_the_exact_top_of_its_quadratic():
    random = np.random.default_rng(0)
    for _ in range(100):
        root = random.normal(size=(12, 8)) + 2 * random.normal(size=(12, 1))
        wanted = 5 * random.normal(size=12)
        bounds = Bounds(random.choice([-np.inf, -0.3, 0], 8), random.choice([np.inf, 0.2], 8))
        found = newton_target(np.zeros(8), root.T @ wanted, np.linalg.inv(root.T @ root), bounds)
        np.testing.assert_allclose(
            found, lsq_linear(root, wanted, bounds, method="bvls").x, atol=1e-8
        )


def test_a_bound_that_binds_is_met_exactly_and_named():
    with pytest.warns(FitWarning, match="On a bound: 'price' is held at -0.01"):
        model = MultinomialLogit(bounds={"price": (-0.01, None), "duration": (None, 0)}).fit(SETS)
    x = FRAME[NUMBERS].to_numpy() / 100

    def loss(tastes):
        return (
            np.log(np.bincount(FRAME.session, np.exp(x @ tastes))).sum() - FRAME.chosen @ x @ tastes
        )

    limits = [
        {"price": (-1, None), "duration": (None, 0)}.get(name, (None, None)) for name in NUMBERS
    ]
    assert model.log_likelihood_ == pytest.approx(
        -minimize(loss, np.zeros(3), bounds=limits, tol=1e-14).fun, abs=1e-5
    )
    assert model.summary().estimate["price"] == -0.01
    assert model.notes_ == {"price": "on its bound"}
    pd.testing.assert_frame_equal(
        model.summary(), MultinomialLogit(fixed={"price": -0.01}).fit(SETS).summary(), rtol=1e-3
    )


def test_a_coefficient_fixed_at_0_is_as_if_left_out(tmp_path):
    MultinomialLogit(fixed={"stops": 0}, bounds={"price": (None, 0)}).fit(SETS).save(tmp_path / "m")
    table = load_model(tmp_path / "m").summary()
    without = MultinomialLogit().fit(as_sets(FRAME, features=["price", "duration"])).summary()
    pd.testing.assert_frame_equal(table.drop("stops"), without, rtol=1e-6)
    assert np.isnan(table.std_error["stops"])


@pytest.mark.filterwarnings("error")
def test_fixing_one_of_a_full_set_of_constants_identifies_the_rest():
    dummies = pd.get_dummies(FRAME.carrier, dtype=float)
    model = MultinomialLogit(fixed={"AF": 2}).fit(
        as_sets(FRAME.join(dummies), features=[*NUMBERS, *dummies])
    )
    usual = MultinomialLogit().fit(as_sets(FRAME)).summary()
    assert model.summary().estimate["BA"] == pytest.approx(
        2 + usual.estimate["carrier=BA"], abs=1e-4
    )
    assert model.summary().std_error["BA"] == pytest.approx(usual.std_error["carrier=BA"], rel=1e-3)


@quietly
@pytest.mark.parametrize("family", [MultinomialLogit, NestedLogit, LatentClassLogit])
@pytest.mark.parametrize("ridge", [0, "auto"])
def test_every_logit_keeps_its_limits_in_every_market(family, ridge):
    settings = {"fixed": {"stops": -0.25}, "bounds": {"price": (-0.018, 0)}, "ridge": ridge}
    settings |= {"n_classes": 2, "n_starts": 1} if family is LatentClassLogit else {}
    frame = FRAME.assign(market=FRAME.session % 5)
    model = Segmented(model=family().name, settings=settings, shrinkage=1).fit(
        as_sets(frame, market=["market"])
    )
    by_market = np.atleast_2d(model.pooled_.coefficients_)[:, None] + model.deviations_
    price, stops = (by_market[..., model.design_.names.index(name)] for name in ("price", "stops"))
    assert price.min() == pytest.approx(-0.018, abs=1e-15)
    assert price.max() <= 0
    assert (stops == -0.25).all()
    assert model.market_deviations().duration.abs().min() > 0


@quietly
def test_a_limit_may_be_on_one_class():
    fixed = {"class1:price": 0, "class2:membership:income": 0.01}
    table = LatentClassLogit(n_classes=2, n_starts=1, fixed=fixed).fit(SETS).summary()
    assert table.estimate[list(fixed)].tolist() == pytest.approx([0, 0.01])
    assert table.estimate["class2:price"] < -0.01


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: MultinomialLogit(fixed={"prise": 1}),
            "no parameter 'prise'.*Did you mean 'price'",
        ),
        (lambda: MultinomialLogit(bounds={"price": (0, -1)}), "leave it no value"),
        (
            lambda: LatentClassLogit(fixed={"class3:price": 0}, n_classes=2),
            "no parameter 'class3:price'",
        ),
        (
            lambda: LatentClassLogit(fixed={"class2:membership:constant": 0}, n_classes=2),
            "without numeric context",
        ),
    ],
)
def test_limits_that_mean_nothing_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make().fit(SETS)


class WithoutHessian(LogitLikelihood):
    has_hessian = False

    def point(self, parameters):
        point = super().point(parameters)
        return point._replace(information=point.scores @ point.scores.T)


@pytest.mark.parametrize("bounds", [Bounds(), Bounds(np.array([-0.01, -np.inf, -np.inf]))])
def test_a_likelihood_needs_no_hessian(bounds):
    blocks = cut_blocks(SETS, FRAME[NUMBERS].to_numpy().T)
    exact, found = (
        Estimator(kind(blocks).within(bounds), np.zeros((3, 3))).maximise(np.zeros(3))
        for kind in (LogitLikelihood, WithoutHessian)
    )
    assert found.converged
    np.testing.assert_allclose(found.parameters, exact.parameters, rtol=1e-4)
    np.testing.assert_allclose(
        found.covariance().diagonal(), exact.covariance().diagonal(), rtol=5e-3
    )


class Product(Likelihood):
    """A regression on (a b, c), in which only the product of a and b can be known."""

    has_hessian = False
    x = np.random.default_rng(0).normal(size=(3, 200))

    def point(self, parameters):
        a, b, c = parameters
        residual = np.array([2 - a * b, 1 - c, 1]) @ self.x
        scores = residual * np.array([b * self.x[0], a * self.x[0], self.x[1]])
        return Point(-(residual @ residual) / 2, scores, scores @ scores.T)


def test_parameters_that_the_data_cannot_identify_are_named():
    optimum = Estimator(Product(), np.zeros((3, 3))).maximise(np.array([1.0, 0.5, 0]))
    with pytest.warns(FitWarning, match="cannot identify 'a', 'b':"):
        notes = diagnosis.diagnose(optimum, optimum.covariance(), ["a", "b", "c"], separated=False)
    assert notes == {"a": "not identified", "b": "not identified"}


@pytest.mark.filterwarnings("error")
def test_derived_terms_keep_their_signs_quietly_and_keep_their_errors():
    free, held = (
        MultinomialLogit(features="relative", ridge=1, monotone_price=on).fit(SETS)
        for on in (False, True)
    )
    signs = pd.Series(held.signs_)
    assert (free.summary().estimate[signs.index] * signs).min() < 0
    assert (held.summary().estimate[signs.index] * signs).min() == 0
    assert held.summary().std_error.notna().all()


@pytest.mark.parametrize("classes", [(), (2,)])
def test_a_block_of_many_dummies_has_the_derivatives_of_a_dense_one(classes):
    random = np.random.default_rng(0)
    dummies = random.integers(200, size=len(FRAME)) == np.arange(200)[:, None]
    (sparse,) = cut_blocks(
        SETS, np.vstack([dummies[:90], FRAME[NUMBERS].to_numpy().T / 100, dummies[90:]])
    )
    assert isinstance(sparse, SparseBlock)
    coefficients, weight = random.normal(size=(*classes, 203)), random.random((*classes, len(SETS)))

    def everything(block):
        shares, values = block.likelihood(coefficients)
        return (
            values,
            block.gradient(shares, weight),
            *(() if classes else block.derivatives(shares, weight)),
        )

    dense = Block(*(getattr(sparse, field.name) for field in fields(Block)))
    for found, expected in zip(everything(sparse), everything(dense), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10)
