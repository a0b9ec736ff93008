"""Fit statistics, likelihood-ratio tests and tables of estimates."""

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices
from statsmodels.api import Logit
from typer.testing import CliRunner

from tripchoice import (
    Cheapest,
    InputError,
    MultinomialLogit,
    NestedLogit,
    compare_estimates,
    likelihood_ratio_test,
)
from tripchoice.cli import app
from tripchoice.errors import FitWarning

FRAME = logit_choices(600, most=2).assign(
    noise=lambda f: np.random.default_rng(3).normal(size=len(f))
)
FEW, ALL = ["price", "duration"], ["price", "duration", "stops", "noise"]


def fit(features, frame=FRAME, settings=None, **layout):
    return MultinomialLogit(**settings or {}).fit(as_sets(frame, features=features, **layout))


def binary(features):
    """With two offers a session, the model is a binary logit on their difference."""
    x = FRAME[features].to_numpy()
    return Logit(FRAME.chosen[::2].to_numpy(), x[::2] - x[1::2])


def test_statistics_agree_with_statsmodels():
    ours, theirs = fit(ALL).statistics(), binary(ALL).fit(disp=False)
    null = 600 * np.log(0.5)
    expected = {
        "log_likelihood": theirs.llf,
        "aic": theirs.aic,
        "bic": theirs.bic,
        "null_log_likelihood": null,
    }
    expected |= {"rho_squared": 1 - theirs.llf / null, "n_parameters": 4, "n_sessions": 600}
    assert ours[list(expected)].to_dict() == pytest.approx(expected)
    assert fit(ALL, settings={"fixed": {"noise": 0}}).statistics().n_parameters == 3


def test_copies_count_as_sessions():
    twice = pd.concat([FRAME, FRAME.assign(session=FRAME.session + 600)])
    pd.testing.assert_series_equal(
        fit(ALL, FRAME.assign(n=2), copies="n").statistics(), fit(ALL, twice).statistics()
    )


def test_the_likelihood_ratio_is_tested_by_chi_square():
    result = likelihood_ratio_test(fit(FEW), fit(ALL))
    statistic = 2 * (binary(ALL).fit(disp=False).llf - binary(FEW).fit(disp=False).llf)
    assert tuple(result) == pytest.approx((statistic, 2, np.exp(-statistic / 2)), rel=1e-5)


def test_under_sampling_weights_the_ratio_agrees_with_the_robust_wald_test():
    frame = FRAME.assign(w=np.where(FRAME.session % 5, 1, 20))
    full = fit(ALL, frame, weight="w")
    result = likelihood_ratio_test(fit(ALL[:3], frame, weight="w"), full)
    assert result.statistic == pytest.approx(full.summary().z["noise"] ** 2, rel=0.05)


def test_a_test_that_would_mean_nothing_is_refused():
    for restricted, full, message in [
        (fit(ALL), fit(FEW), "Give the one with fewer first"),
        (fit(FEW), fit(ALL, FRAME[:400]), "same sessions"),
        (fit(["price"]), fit(["stops", "noise"]), "no special case"),
        (Cheapest().fit(as_sets(FRAME)), fit(ALL), "not a logit"),
    ]:
        with pytest.raises(InputError, match=message):
            likelihood_ratio_test(restricted, full)
    with pytest.warns(FitWarning, match="only approximate"):
        likelihood_ratio_test(fit(FEW), fit(ALL, settings={"ridge": 1}))


@pytest.mark.parametrize(("people", "kind"), [(100, "clustered_std_error"), (2, "std_error")])
def test_z_uses_the_errors_that_suit_the_data(people, kind):
    table = fit(ALL, FRAME.assign(person=FRAME.session % people), panel="person").summary()
    np.testing.assert_allclose(table.z, table.estimate / table[kind])


def test_models_stand_side_by_side_in_every_form(tmp_path):
    odd = "=a_b|50%"
    full = fit(
        [*FEW, "stops", odd], FRAME.rename(columns={"noise": odd}), {"fixed": {"stops": -0.7}}
    )
    table = compare_estimates({"small": fit(FEW), "R&D": full})
    price = full.summary().loc["price"]
    assert table.loc["price", "R&D"] == f"{price.estimate:#.4g}*** ({price.std_error:#.3g})"
    assert table.loc["stops"].tolist() == ["", "-0.7 (fixed)"]
    assert table.loc["Parameters"].tolist() == ["2", "3"]
    assert "| =a\\_b\\|50% |  | " in table.to_markdown()
    assert " & small & R\\&D \\\\\n" in table.to_latex()
    assert "=a\\_b$|$50\\% &  & " in table.to_latex()
    table.save(tmp_path / "t.xlsx")
    sheet = pd.read_excel(tmp_path / "t.xlsx", index_col=0, engine="calamine")
    assert sheet.loc["price", "R&D: std_error"] == pytest.approx(price.std_error)
    assert sheet.loc["Log-likelihood", "R&D: estimate"] == pytest.approx(full.log_likelihood_)
    assert odd in sheet.index


def test_a_dissimilarity_is_starred_for_differing_from_1():
    model = NestedLogit(nest="carrier", bounds={"dissimilarity": (0, 2)}).fit(
        as_sets(logit_choices(400))
    )
    assert model.summary().p_value["dissimilarity"] < 0.001
    assert "*" not in compare_estimates({"nested": model}).loc["dissimilarity", "nested"]


def test_the_commands_print_statistics_and_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)
    train = "train t.csv --model mnl --session session --choice chosen --features price,duration,stops --out"
    trained = (
        CliRunner().invoke(app, [*train.split(), "few.model", "--set", "fixed={stops: 0}"]).stdout
    )
    assert f"BIC: {fit(FEW).statistics().bic:.1f}" in trained
    assert "stops: fixed" in trained
    CliRunner().invoke(app, [*train.split(), "more.model"])
    shown = (
        CliRunner()
        .invoke(app, ["estimates", "few.model", "more.model", "--test", "--out", "t.tex"])
        .stdout
    )
    assert f"more against few. {likelihood_ratio_test(fit(FEW), fit(ALL[:3]))}" in shown
    assert (tmp_path / "t.tex").read_text().startswith("\\begin{tabular}{lrr}")
