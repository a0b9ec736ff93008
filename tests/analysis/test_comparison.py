import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap
from sklearn.metrics import log_loss

from tripchoice import Comparison, evaluate
from tripchoice.errors import DataWarning


@pytest.fixture(scope="module")
def comparison(families, few):
    models = {name: families[name] for name in ("cheapest", "mnl", "mnl by market")}
    return Comparison(models, models["mnl"].sets_from(few), truth=few.true_probability.to_numpy())


def test_metrics_agree_with_scikit_learn(mode_logit, modes):
    wide = modes.assign(p=mode_logit.predict_proba(modes)).pivot(index="case", columns="mode")
    found = Comparison({"mnl": mode_logit}, mode_logit.sets_from(modes)).metrics()["mnl"]
    assert found["nll"] == pytest.approx(log_loss(wide.chosen, wide.p), abs=1e-6)
    assert found["top_1"] == pytest.approx(
        (wide.p.idxmax(axis=1) == wide.chosen.idxmax(axis=1)).mean(), abs=1e-6
    )


def test_the_paired_interval_agrees_with_scipy(comparison, families, few):
    losses = [
        -np.log(families[name].predict_proba(few)[few.chosen == 1])
        for name in ("cheapest", comparison.best)
    ]
    expected = bootstrap(
        [losses[0] - losses[1]], np.mean, method="percentile", rng=0
    ).confidence_interval
    np.testing.assert_allclose(
        comparison.overall.loc[("cheapest", "nll_gap"), ["low", "high"]], expected, atol=0.04
    )
    assert comparison.metrics()["true probabilities"]["nll"] == pytest.approx(
        -np.log(few.true_probability[few.chosen == 1]).mean(), abs=1e-6
    )


def test_a_market_is_scored_as_it_would_be_alone(comparison, families, few):
    market = comparison.by_market.market[0]
    alone = evaluate(families["mnl"], few[few.origin + "-" + few.destination == market])
    row = comparison.by_market.set_index(["market", "model", "metric"]).loc[market, "mnl", "nll"]
    assert row.value == pytest.approx(alone["nll"])
    np.testing.assert_allclose([row.low, row.high], alone["intervals"]["nll"])
    np.testing.assert_allclose(comparison.top_n(market).mnl[: len(alone["top_n"])], alone["top_n"])


def test_the_gain_by_market_is_over_the_pooled_model(comparison, families, few):
    model, gain = families["mnl by market"], comparison.market_gain().value["mnl by market"]
    assert gain.pooled_nll == pytest.approx(evaluate(model.pooled_, few)["nll"])
    assert gain.pooled_nll + gain.nll_change == pytest.approx(evaluate(model, few)["nll"])


def test_a_logit_with_constants_predicts_its_own_shares_and_is_calibrated(mode_logit, modes):
    comparison = Comparison({"mnl": mode_logit}, mode_logit.sets_from(modes))
    shares, bands = comparison.shares(), comparison.calibration()
    np.testing.assert_allclose(
        shares.observed, (modes.groupby("mode").chosen.sum() / 600)[shares.index]
    )
    np.testing.assert_allclose(shares.mnl, shares.observed, atol=1e-4)
    assert bands.offers.sum() == len(modes)
    assert (
        abs(bands.observed - bands.predicted) < 3 * np.sqrt(bands.predicted / bands.offers)
    ).all()


def test_row_order_changes_nothing(comparison, few):
    shuffled = comparison.models["mnl"].sets_from(few.sample(frac=1, random_state=0))
    truth = few.true_probability.sample(frac=1, random_state=0).to_numpy()[shuffled.rows]
    pd.testing.assert_frame_equal(
        Comparison(comparison.models, shuffled, truth).overall, comparison.overall
    )


def test_impossible_offers_are_left_out_as_evaluate_leaves_them_out(families, few):
    broken = few.assign(price=few.price.mask(few.index % 7 == 0, -1.0))
    sets = families["mnl"].checked_sets(broken)
    with pytest.warns(DataWarning, match="impossible"):
        found = Comparison(
            {"mnl": families["mnl"]}, sets, broken.true_probability.to_numpy()[sets.rows], draws=10
        )
        expected = evaluate(families["mnl"], broken)
    assert found.metrics()["mnl"]["nll"] == pytest.approx(expected["nll"], abs=1e-6)
    assert found.impossible_offers == (broken.price < 0).sum()
    np.testing.assert_allclose(
        np.exp(found.utilities["true probabilities"]), broken.true_probability[found.sets.rows]
    )
