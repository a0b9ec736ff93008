"""Intervals for elasticities and scenarios, and answers by segment. benchmarks/interval_coverage.py has the rates."""

import json

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, choose, logit_choices, offers
from typer.testing import CliRunner

from tripchoice import (
    InputError,
    elasticities,
    make_model,
    price_answers,
    what_if,
    willingness_to_pay,
)
from tripchoice.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
FRAME = logit_choices(500)
ROLES = {"price": "price", "duration": "duration", "carrier": "carrier"}
CUT = {"changes": [{"where": {"carrier": "AF"}, "price_percent": -10}]}


def widths(model, frame):
    answers, cut = (
        price_answers(model, frame, headline=True),
        what_if(model, frame, CUT).by_carrier.loc["AF"],
    )
    return np.array(
        [answers.hour.high - answers.hour.low, cut.share_change_high - cut.share_change_low]
    )


@pytest.mark.parametrize("name", ["mnl", "nested"])
def test_intervals_match_the_spread_of_answers_under_drawn_estimates(name):
    model = make_model(name).fit(as_sets(FRAME, **ROLES))
    own, answers = FRAME.carrier == "AF", price_answers(model, FRAME, headline=True)
    carrier = FRAME.carrier == answers.sensitivity_of
    cheaper = as_sets(FRAME.assign(price=FRAME.price * (1 - 0.1 * own)), **ROLES)
    sides = [
        as_sets(FRAME.assign(price=FRAME.price * (1 + step * carrier)), **ROLES)
        for step in (0, 0.05, -0.05)
    ]
    figures = []
    for estimates in np.random.default_rng(0).multivariate_normal(
        model.estimates_, model.covariance, 200
    ):
        drawn = model.with_estimates(estimates)
        base, up, down, cut = (
            sets.groups.softmax(drawn.utilities(sets)) for sets in (*sides, cheaper)
        )
        revenue = (0.9 * cut - base)[own] @ FRAME.price[own]
        figures.append(
            [
                (up - down)[carrier].sum() / (0.1 * base[carrier].sum()),
                (cut - base)[own].sum(),
                revenue,
            ]
        )
    row = what_if(model, FRAME, CUT).by_carrier.loc["AF"]
    found = [
        answers.sensitivity.high - answers.sensitivity.low,
        row.bookings_change_high - row.bookings_change_low,
        row.revenue_change_high - row.revenue_change_low,
    ]
    np.testing.assert_allclose(found, 2 * 1.96 * np.std(figures, axis=0), rtol=0.15)


def test_the_gradients_of_latent_classes_are_those_by_differences():
    sets = as_sets(FRAME, **ROLES)
    model = make_model("lcm", n_classes=2, n_starts=1, ridge=1).fit(sets)
    steps = 1e-7 * np.eye(len(model.estimates_))
    moved = np.array(
        [model.with_estimates(model.estimates_ + step).utilities(sets) for step in steps]
    )
    np.testing.assert_allclose(
        model.utility_gradients(sets), (moved - model.utilities(sets)) / 1e-7, atol=0.02
    )


@pytest.mark.parametrize(("name", "settings"), [("mnl", {}), ("boosted", {"max_trees": 3})])
def test_copying_each_person_s_sessions_makes_no_interval_narrower(name, settings):
    once = FRAME.assign(person=FRAME.session)
    copied = pd.concat(
        [once.assign(session=once.session * 6 + copy) for copy in range(6)], ignore_index=True
    )
    model = make_model(name, **settings).fit(as_sets(once, panel="person", **ROLES))
    again = (
        make_model(name, **settings).fit(as_sets(copied, panel="person", **ROLES))
        if name == "mnl"
        else model
    )
    np.testing.assert_allclose(widths(again, copied), widths(model, once), rtol=0.03)


def test_the_scale_of_weights_changes_no_interval():
    frames = [FRAME.assign(weight=scale * (1 + FRAME.session % 3)) for scale in (1, 1_000)]
    small, large = (
        widths(make_model("mnl").fit(as_sets(frame, weight="weight", **ROLES)), frame)
        for frame in frames
    )
    np.testing.assert_allclose(small, large, rtol=1e-4)


@pytest.fixture(scope="module")
def purposes():
    """An hour is worth 60 on business, and 20 at leisure."""
    frame = offers(2_000).assign(purpose=lambda f: np.where(f.session % 2, "business", "leisure"))
    return choose(
        frame,
        np.where(frame.purpose == "business", -0.01, -0.03) * frame.price - 0.01 * frame.duration,
        0,
    )


@pytest.mark.parametrize(
    "settings", [{"formula": "price:purpose + duration"}, {"interactions": True}]
)
def test_each_segment_has_its_own_values(settings, purposes):
    model = make_model("mnl", **settings).fit(as_sets(purposes, context=["purpose"], **ROLES))
    hours = (
        willingness_to_pay(model, purposes, by="purpose")
        .query("feature == 'duration'")
        .set_index("group")
    )
    np.testing.assert_allclose(hours.value[["business", "leisure"]], [60, 20], rtol=0.2)
    assert hours.value["(all)"] == willingness_to_pay(model, purposes).value[0]
    own = elasticities(model, purposes, by="purpose").AF
    assert own["leisure", "AF"] < own["(all)", "AF"] < own["business", "AF"] < 0
    outcome = what_if(model, purposes, CUT, by="purpose")
    assert (
        outcome.by_group.share_change_low["leisure", "AF"]
        > outcome.by_group.share_change_high["business", "AF"]
    )
    np.testing.assert_allclose(outcome.by_group.share_after.groupby("purpose").sum(), 1)


def test_a_model_with_one_taste_does_not_speak_for_segments_that_differ(purposes):
    model = make_model("mnl").fit(as_sets(purposes, **ROLES))
    hours = (
        willingness_to_pay(model, purposes, by="purpose")
        .query("feature == 'duration'")
        .set_index("group")
    )
    assert np.isnan(hours.value["business"]) and "same tastes" in hours.reason["business"]
    bands = willingness_to_pay(model, purposes, by="income").query("feature == 'duration'")
    assert len(bands) == 5 and bands.value.notna().all()
    with pytest.raises(InputError, match="'stops' differs between the offers"):
        willingness_to_pay(model, purposes, by="stops")


def test_the_commands_give_the_library_s_figures_by_segment(purposes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = make_model("mnl", formula="price:purpose + duration").fit(
        as_sets(purposes, context=["purpose"], **ROLES)
    )
    model.save("model")
    purposes.to_parquet("trips.parquet")
    (tmp_path / "cut.yaml").write_text(json.dumps(CUT))

    def printed(*words):
        return CliRunner().invoke(app, [*words, "--by", "purpose"], catch_exceptions=False).stdout

    answers = json.loads(printed("explain", "model", "trips.parquet", "--json"))
    assert answers["willingness_to_pay"][0]["value"] == pytest.approx(
        price_answers(model, purposes).hour.value
    )
    assert answers["elasticities"][0]["low"] == pytest.approx(
        price_answers(model, purposes, headline=True).sensitivity.low
    )
    assert "By group of travellers" in printed("explain", "model", "trips.parquet")
    assert "business AF" in printed("what-if", "model", "trips.parquet", "cut.yaml")
