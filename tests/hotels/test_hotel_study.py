"""The study's methods against scikit-learn and the study's own formulas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OneHotEncoder, scale

from tripchoice.hotels import SimulatorSettings, make_hotel_model, simulate_events
from tripchoice.hotels.cleaning import as_events
from tripchoice.hotels.models.base import calibration_rows
from tripchoice.hotels.models.similarity import highest
from tripchoice.hotels.preparation import FEATURES, Preparation, as_values, downsample, imputed


@pytest.fixture(scope="module")
def events(frame):
    return as_events(frame.assign(hotel_cluster=frame.hotel_cluster // 10), labelled=True)


def test_downsampling_keeps_the_priors(frame):
    sample = downsample(as_events(frame, labelled=True), 600)
    due = np.bincount(frame.hotel_cluster, minlength=100) * 600 / len(frame)
    assert len(sample) == 600
    assert np.abs(np.bincount(sample["hotel_cluster"], minlength=100) - due).max() < 1


def test_preparation_is_imputation_then_pca(events):
    table = pd.DataFrame({name: events[name] for name in FEATURES}).replace(-1, np.nan)
    assert table.isna().any().any()
    values = scale(as_values(table.fillna(table.mode().iloc[0]).to_numpy()))
    eigenvalues = np.linalg.eigvalsh(np.cov(values.T))[::-1]
    preparation = Preparation().fit(events)
    np.testing.assert_allclose(preparation.energy_, eigenvalues.cumsum() / eigenvalues.sum())
    np.testing.assert_allclose(
        abs(preparation.transform(events)), abs(PCA(12).fit_transform(values)), atol=1e-6
    )


@pytest.mark.parametrize("name", ["naive-bayes", "softmax", "svm-linear", "svm-poly", "svm-rbf"])
def test_the_kept_arrays_score_as_scikit_learn_does(name, events):
    sizes = {"rows": 500} | ({"sweep_rows": 150} if "svm" in name else {})
    model = make_hotel_model(
        name, **sizes, **({"landmarks": 25} if name in ("svm-poly", "svm-rbf") else {})
    ).fit(events)
    sample = downsample(events.take(~calibration_rows(events)), 500)
    known = {
        "naive-bayes": GaussianNB(var_smoothing=0.05),
        "softmax": LogisticRegression(max_iter=500),
    }
    reference = known[name] if name in known else model._machine(model.chosen_, 500)
    reference.fit(model.preparation_.transform(sample), sample["hotel_cluster"])
    score = getattr(reference, "decision_function", None) or reference.predict_joint_log_proba
    np.testing.assert_allclose(
        model._scores(events), score(model.preparation_.transform(events)), atol=1e-4
    )
    if "svm" in name:
        sweep = pd.DataFrame(model.sweep_)
        assert (
            len(sweep) == np.prod([len(getattr(model.settings, key)) for key in model.chosen_]) > 1
        )
        assert model.chosen_.items() <= sweep.loc[sweep.map_5.idxmax()].to_dict().items()


@pytest.mark.parametrize("name", ["jaccard", "cosine"])
def test_similarity_is_exact(name):
    """The largest destination has thousands of events and the smallest fewer than 50."""
    frame = simulate_events(SimulatorSettings(rows=5000, destinations=3))
    frame.loc[:29, "srch_destination_id"] = 77
    frame["date_time"] = pd.Timestamp("2014-01-01") + pd.to_timedelta(frame.index, "s")
    searches = simulate_events(SimulatorSettings(rows=40, destinations=3, seed=1))
    searches.loc[:3, ["srch_destination_id", "channel"]] = [77, 127]
    model = make_hotel_model(name).fit(frame)
    known, asked = (
        np.column_stack(imputed(as_events(table), model.modes_))
        for table in (frame[::-1], searches)
    )
    if name == "jaccard":
        known, asked = np.split(
            OneHotEncoder(sparse_output=False).fit_transform(np.vstack([known, asked])) > 0, [5000]
        )
    else:
        known, asked = as_values(known), as_values(asked)
    for search, place, answer in zip(
        asked, searches.srch_destination_id, model.recommend(searches), strict=True
    ):
        here = np.flatnonzero(frame.srch_destination_id[::-1] == place)
        finder = NearestNeighbors(n_neighbors=len(here), metric=name, algorithm="brute").fit(
            known[here]
        )
        (distances,), (rows,) = finder.kneighbors(search[None])
        # Among equals, the latest.
        nearest = here[rows[np.lexsort([rows, distances.round(12)])][:50]]
        weights = np.exp(-(np.arange(1, len(nearest) + 1) ** 2) / (2 * 50**2))
        votes = (
            pd.Series(weights)
            .groupby(frame.hotel_cluster.to_numpy()[::-1][nearest])
            .sum()
            .nlargest(5)
        )
        assert answer[: len(votes)].tolist() == votes.index.tolist()


@pytest.mark.parametrize("columns", [7, 999, 1_000, 4_321, 70_001])
@pytest.mark.parametrize("levels", [1, 3, 200])
def test_highest_equals_a_stable_sort(columns, levels):
    values = np.random.default_rng(columns).integers(levels, size=(4, columns), dtype=np.uint8)
    values[0, -1] = 255
    np.testing.assert_array_equal(
        highest(values, 50), np.argsort(-values.astype(int), axis=1, kind="stable")[:, :50]
    )


def test_popularity_is_smoothed_from_country_to_destination(frame):
    search, shares = (
        frame.iloc[5],
        np.full(frame.hotel_cluster.nunique(), 1 / frame.hotel_cluster.nunique()),
    )
    model = make_hotel_model("popularity").fit(frame)
    weights = pd.get_dummies(frame.hotel_cluster).mul(np.where(frame.is_booking, 1, 0.15), axis=0)
    for columns in ([], ["hotel_country"], ["hotel_market"], ["srch_destination_id"]):
        counts = weights[(frame[columns] == search[columns]).all(axis=1)].sum().to_numpy()
        shares = (counts + 8 * shares) / (counts.sum() + 8)
    expected = shares**model.scale_
    np.testing.assert_allclose(
        model.predict_proba(frame[5:6])[0], expected / expected.sum(), rtol=1e-4
    )
