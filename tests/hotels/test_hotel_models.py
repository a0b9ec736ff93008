"""What every hotel model must do."""

import json

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY

from tripchoice import load_model
from tripchoice.errors import InputError
from tripchoice.hotels import SimulatorSettings, evaluate, make_hotel_model, simulate_events
from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.simulator import simulate_destinations
from tripchoice.lifecycle.drift import check_drift
from tripchoice.lifecycle.promotion import judge
from tripchoice.lifecycle.registry import Registry
from tripchoice.models.catalogue import family_names

FIXTURES = REPOSITORY / "tests/fixtures/hotels"
QUICK = {
    "svm-linear": {"C": 0.1},
    "svm-poly": {"C": 0.1, "gamma": 0.08, "degree": 2, "landmarks": 20},
    "svm-rbf": {"C": 1, "gamma": 0.05, "landmarks": 20},
    "boosted": {"networks": 1, "max_trees": 3, "folds": 3},
}


def fitted(name, frame, destinations=None):
    return make_hotel_model(name, **QUICK.get(name, {})).fit(frame, destinations)


@pytest.fixture(scope="module", params=family_names("hotels"))
def model(request, frame):
    return fitted(request.param, frame)


def test_it_beats_chance(model, later):
    floor = 0.04 if model.family.startswith(("svm", "naive", "softmax")) else 0.1  # chance is 0.023
    assert evaluate(model, later)["map_5"] > floor


def test_unseen_and_blank_searches_get_five_clusters(model, later):
    strangers = later[:4].assign(
        user_id=2**40, srch_destination_id=10**7, hotel_market=70_000, hotel_country=999
    )
    blank = dict.fromkeys(["srch_destination_id", "hotel_market", "hotel_country"])
    for row in [*model.recommend(strangers), *model.recommend(blank)]:
        assert len(set(row)) == 5 and set(row) <= set(model.clusters_)
    assert model.recommend(later[:0]).shape == (0, 5)


def test_a_search_scores_the_same_alone_in_a_batch_and_after_saving(model, later, tmp_path):
    model.save(tmp_path / "model")
    many = pd.concat([later, later])  # more than one chunk
    probabilities = model.predict_proba(many)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    for row in (0, 700, 2999):
        alone = load_model(tmp_path / "model").predict_proba(many.iloc[row].to_dict())
        np.testing.assert_allclose(alone[0], probabilities[row], atol=1e-6)


def test_recommendations_read_neither_the_outcome_nor_the_exact_distance(model, frame):
    searches = frame[:300]
    middle = 2 ** (np.round(2 * np.log2(1 + searches.orig_destination_distance)) / 2) - 1
    masked = searches.assign(orig_destination_distance=middle, hotel_cluster=0, is_booking=0, cnt=9)
    np.testing.assert_array_equal(model.predict_proba(masked), model.predict_proba(searches))


def test_the_order_of_training_rows_does_not_matter(model, frame, later):
    shuffled = fitted(model.family, frame.sample(frac=1, random_state=0))
    np.testing.assert_allclose(
        shuffled.predict_proba(later[:200]), model.predict_proba(later[:200]), atol=1e-6
    )


@pytest.mark.parametrize("name", family_names("hotels"))
def test_a_handful_of_rows_is_enough(name, frame):
    few = frame.drop_duplicates("hotel_cluster")[:12].assign(user_id=3, is_booking=0)
    assert len(set(make_hotel_model(name).fit(few).recommend(few)[0])) == 5
    with pytest.raises(InputError, match="hotel_cluster"):
        make_hotel_model(name).fit(few[:4])


@pytest.mark.parametrize("name", family_names("hotels"))
def test_models_saved_by_the_first_release_predict_the_same(name):
    expected = json.loads((FIXTURES / "expected.json").read_bytes())[name]
    searches = pd.read_csv(FIXTURES / "searches.csv")
    clusters, probabilities = load_model(FIXTURES / f"{name}.model").recommend_with_probabilities(
        searches
    )
    assert clusters.tolist() == expected["clusters"]
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-5)


def test_metrics_agree_with_a_count_over_the_recommendations(frame, later):
    model = fitted("softmax", frame)
    booked = later[later.is_booking == 1].copy()
    booked.iloc[:5, -1] = 120  # a cluster that the model has never seen is a miss
    top, truth = model.recommend(booked), booked.hotel_cluster.to_numpy()
    hits, result = top == truth[:, None], evaluate(model, booked)
    assert result["map_5"] == pytest.approx((hits / np.arange(1, 6)).sum(axis=1).mean())
    assert result["top_1"] == pytest.approx(hits[:, 0].mean())
    for metric, labels in {"macro_precision": top[:, 0], "macro_recall": truth}.items():
        by_cluster = pd.Series(hits[:, 0]).groupby(labels).mean()
        assert result[metric] == pytest.approx(by_cluster.sum() / len({*truth, *top[:, 0]}))


@pytest.mark.parametrize("name", ["softmax", "boosted"])
def test_descriptions_tell_unseen_destinations_apart(name, frame):
    destinations = Destinations().fit(simulate_destinations(SimulatorSettings(destinations=40)))
    model = fitted(name, frame[frame.srch_destination_id < 30], destinations)
    searches = frame[:1].merge(pd.Series(range(30, 40), name="id"), how="cross")
    assert (
        model.predict_proba(searches.assign(srch_destination_id=searches.id)).std(axis=0).max()
        > 1e-4
    )


def test_drift_and_promotion_work_on_hotel_models(tmp_path):
    def events(seed, **changes):
        return simulate_events(
            SimulatorSettings(destinations=40, seed=seed, **{"rows": 6000} | changes)
        )

    old, shifted = (
        fitted("popularity", events(0, rows=30_000)),
        {"taste_shift": 1, "start": "2015-02-01", "days": 30},
    )
    assert check_drift(old, events(1))["verdict"] == "stable"
    events(2, **shifted | {"start": "2015-06-01"}).to_csv(tmp_path / "recent.csv")
    assert check_drift(old, old.read_sets(tmp_path / "recent.csv"))["verdict"] == "retrain"
    registry = Registry(tmp_path / "registry")
    old.save(tmp_path / "old")
    registry.promote(registry.add(tmp_path / "old"))
    assert judge(
        registry, {"new": fitted("popularity", events(3, **shifted))}, tmp_path / "recent.csv"
    )["passed"]
    assert not judge(registry, {"same": old}, tmp_path / "recent.csv")["passed"]
