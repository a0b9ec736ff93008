"""Learning from sessions that do not fit in memory: exactly, or from a sample that is owned up to, or not at all."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from choice_data import QUICK, as_sets, choose, logit_choices, offers, true_utility

from tripchoice import ChoiceModel, MultinomialLogit, evaluate, load_model, make_model
from tripchoice.choice import metrics, room
from tripchoice.errors import SampleWarning, TooLargeError
from tripchoice.flights.layouts import find_layout
from tripchoice.lifecycle.drift import check_drift
from tripchoice.models.families import boosted
from tripchoice.models.families.segmented import Segmented
from tripchoice.models.ids import learning
from tripchoice.models.logit import blocks
from tripchoice.models.sampling import sample_by_market

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")


def assert_close(one, other):
    one, other = (pd.json_normalize(report).iloc[0].explode() for report in (one, other))
    is_number = one.map(lambda value: isinstance(value, float))
    np.testing.assert_allclose(one[is_number].astype(float), other[is_number].astype(float))
    assert one[~is_number].tolist() == other[~is_number].tolist()


def test_the_logit_of_flights_and_its_reports_are_the_same(flights, as_if_large):
    def fit_and_judge():
        model = MultinomialLogit().fit(find_layout("flights").sets(flights))
        dearest = flights.groupby("session_id").price.rank("first", ascending=False) == 1
        dearer = flights.assign(
            chosen=flights.chosen.where(flights.session_id % 2 == 0, dearest * 1)
        )
        return model.summary(), evaluate(model, flights), check_drift(model, dearer)

    summary, scores, drift = fit_and_judge()
    with as_if_large():
        on_disk = fit_and_judge()
    pd.testing.assert_frame_equal(on_disk[0], summary, rtol=1e-7)
    assert_close(on_disk[1], scores)
    assert_close(on_disk[2], drift)
    assert drift["performance"]["tastes"]


@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        ({"panel": "person", "weight": "weight"}, {"interactions": True}),
        ({}, {"formula": "log(price):C(carrier) + C(stops) + duration + I(2 * duration)"}),
        ({"no_purchase": True}, {"demand_controls": False}),
    ],
)
def test_exact_logits_have_the_same_estimates_and_errors(
    layout, settings, as_if_large, monkeypatch
):
    monkeypatch.setattr(
        blocks, "_ROWS_PER_BLOCK", 400
    )  # so that a sample of blocks gives the start
    frame = logit_choices(1_500)
    frame = frame.assign(person=frame.session // 3, weight=1 + frame.session % 2)
    if "no_purchase" in layout:
        frame["chosen"] *= frame.session % 3 > 0
    in_memory = MultinomialLogit(**settings).fit(as_sets(frame, **layout))
    with as_if_large():
        on_disk = MultinomialLogit(**settings).fit(as_sets(frame, **layout))
    assert on_disk.sample_ is None
    pd.testing.assert_frame_equal(on_disk.summary(), in_memory.summary(), rtol=1e-6)


def test_the_logit_does_not_hold_its_design(as_if_large):
    frame = logit_choices(3_000, most=40)
    frame["carrier"] = (frame.index % 41).astype(str)
    with as_if_large():
        sets = as_sets(frame)
        MultinomialLogit().fit(sets.span(0, 300))  # imports are not to count
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(blocks, "_ROWS_PER_BLOCK", 500)
            patch.setattr(blocks, "_ROWS_PER_BUILD", 1_500)
            patch.setattr("tripchoice.models.parallel.CORES", 1)
            tracemalloc.start()
            model = MultinomialLogit().fit(sets)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    assert peak < 8 * len(model.coefficients_) * sets.n_offers / 4


def test_the_logit_makes_no_pass_twice(as_if_large, monkeypatch):
    monkeypatch.setattr(blocks, "_ROWS_PER_BLOCK", 400)
    passes = []
    gradient = blocks.Block.gradient

    def noted(block, shares, weight):
        passes.append((block.sessions.start, shares.tobytes()))
        return gradient(block, shares, weight)

    monkeypatch.setattr(blocks.Block, "gradient", noted)
    with as_if_large():
        MultinomialLogit(ridge="auto").fit(as_sets(logit_choices(1_500)))
    assert len(set(passes)) == len(passes) > 0


@pytest.mark.parametrize("family", ["boosted", "pointer"])
def test_trees_and_networks_learn_the_same_from_disk(family, as_if_large):
    frame = logit_choices(600)
    settings = QUICK[family] | ({"max_epochs": 2} if family == "pointer" else {})
    in_memory = make_model(family, **settings).fit(as_sets(frame))
    with as_if_large():
        on_disk = make_model(family, **settings).fit(as_sets(frame))
    np.testing.assert_allclose(on_disk.predict_proba(frame), in_memory.predict_proba(frame))


def test_a_family_that_samples_says_so_and_remembers(monkeypatch, tmp_path):
    monkeypatch.setattr(ChoiceModel, "most_offers", 2_000)
    frame = logit_choices(1_500)
    sets = as_sets(frame.assign(person=frame.session // 3), panel="person")
    with pytest.warns(SampleWarning, match=r"`lcm` learns from a sample of \d+ of the 1,500"):
        make_model("lcm", **QUICK["lcm"]).fit(sets).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    sampled = model.sample_["sessions"]
    assert model.sample_["of"] == 1_500
    assert sampled == pytest.approx(1_500 * 2_000 / len(frame), rel=0.05)
    assert sampled == model.statistics().n_sessions == 3 * model.profile_["people"]


def test_boosting_gives_up_rivals_before_sessions(monkeypatch):
    sets = as_sets(logit_choices(600, most=40))
    monkeypatch.setattr(boosted, "_ALL_OFFERS_BELOW", 0)
    monkeypatch.setattr(boosted, "_MOST_ROWS", 2_500)
    assert make_model("boosted", max_trees=2).fit(sets).sample_ is None
    monkeypatch.setattr(boosted, "_MOST_ROWS", 1_200)
    assert make_model("boosted", max_trees=2).fit(sets).sample_["sessions"] in range(290, 310)


def test_small_markets_keep_all_their_sessions(monkeypatch):
    frame = logit_choices(1_500)
    sets = as_sets(
        frame.assign(route=np.where(frame.session < 100, "thin", "busy")), market="route"
    )
    sample = sample_by_market(sets, 2_000)
    assert sample.market_sizes()["thin"] == 100
    assert sample.n_offers == pytest.approx(2_000, rel=0.1)
    monkeypatch.setattr(ChoiceModel, "most_offers", 2_000)
    model = Segmented().fit(sets)
    assert (model.sample_, model.market_sample_["sessions"]) == (None, len(sample))
    assert model.pooled.statistics().n_sessions == 1_500


@pytest.mark.parametrize("formula", ["price + C(hotel)", "price:C(hotel)"])
def test_a_logit_that_cannot_fit_is_refused_with_the_cure(formula, monkeypatch):
    monkeypatch.setattr(room, "memory_limit", lambda: 2**31)
    frame = logit_choices(1_500)
    sets = as_sets(frame.assign(hotel=(frame.index % 2_900).astype(str)), labels=["hotel"])
    with pytest.raises(TooLargeError, match=r"2,900 parameters .* 2\.0 GB here.* Leave that out"):
        MultinomialLogit(formula=formula).fit(sets)


def test_intervals_over_very_many_people_agree_with_the_bootstrap(monkeypatch):
    random = np.random.default_rng(0)
    values, weight = random.exponential(size=(4_000, 2)), random.uniform(1, 3, 4_000)
    people = np.arange(4_000) // 2
    resampled = metrics.bootstrap_means(values, weight, people)
    monkeypatch.setattr(metrics, "_NORMAL_ABOVE", 100)
    drawn = metrics.bootstrap_means(values, weight, people)
    assert not np.array_equal(drawn, resampled)
    np.testing.assert_allclose(drawn.std(axis=0), resampled.std(axis=0), rtol=0.1)
    np.testing.assert_allclose(metrics.interval(drawn), metrics.interval(resampled), atol=0.006)


def test_effects_of_ids_from_a_sample_of_rivals_are_nearly_as_good(monkeypatch):
    random = np.random.default_rng(0)
    frame, appeal = offers(1_500, most=30), random.normal(size=70)
    hotel = random.integers(70, size=len(frame))
    frame = choose(frame, true_utility(frame) + appeal[hotel]).assign(
        carrier=[f"h{n}" for n in hotel]
    )
    train, test = as_sets(frame[frame.session < 1_200]), frame[frame.session >= 1_200]
    of_all = MultinomialLogit(ridge="auto").fit(train)
    monkeypatch.setattr(learning, "_MOST_OFFERS", 10_000)
    sampled = MultinomialLogit(ridge="auto").fit(train)
    effects = [model.id_effects_[0].effects_ for model in (of_all, sampled)]
    assert 0.9 < np.corrcoef(effects)[0, 1] < 0.9999
    assert evaluate(sampled, test)["nll"] < evaluate(of_all, test)["nll"] + 0.03
