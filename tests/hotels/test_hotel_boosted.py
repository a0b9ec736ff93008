"""What boosted's features may and may not see."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from tripchoice.hotels import (
    SimulatorSettings,
    evaluate,
    make_hotel_model,
    read_events,
    simulate_events,
)
from tripchoice.hotels.cleaning import as_events
from tripchoice.hotels.features import TABLES, with_bands
from tripchoice.hotels.history import History
from tripchoice.hotels.models.boosted import Boosted
from tripchoice.hotels.network import Network
from tripchoice.hotels.rates import Rates, event_weights


def training_features(frame, monkeypatch):
    """The examples that the ranker is given."""
    seen = []
    monkeypatch.setattr(Boosted, "_fit_ranker", lambda _, examples: seen.append(examples))
    Boosted(folds=3).fit(frame)
    return seen[0]


def test_no_feature_sees_its_own_label_or_its_users_future(frame, monkeypatch):
    user = frame[frame.user_id == frame.user_id.mode()[0]]
    booking = user[user.is_booking == 1].sort_values("date_time").iloc[len(user) // 4]
    changed = frame.copy()
    changed.loc[user.index[user.date_time >= booking.date_time], "hotel_cluster"] = (
        frame.hotel_cluster.min()
    )
    changed.loc[booking.name, "hotel_cluster"] = frame.hotel_cluster.max()
    # A length of stay that marks the row among the examples.
    marked = {
        "srch_co": frame.srch_co.mask(
            frame.index == booking.name, booking.srch_ci + pd.Timedelta(days=99)
        )
    }
    before, after = (
        training_features(table.assign(**marked), monkeypatch) for table in (frame, changed)
    )
    (row,) = np.flatnonzero(
        before.described.features[:, 0, before.described.names.index("nights")] == 99
    )
    assert before.chosen[row] != after.chosen[row]
    np.testing.assert_array_equal(before.described.clusters[row], after.described.clusters[row])
    np.testing.assert_array_equal(before.described.features[row], after.described.features[row])
    assert not np.array_equal(before.described.features, after.described.features)


def test_rates_without_a_fold_equal_rates_of_the_rest(frame, monkeypatch):
    monkeypatch.setattr("tripchoice.hotels.rates._ROWS_PER_SORT", 700)
    events = with_bands(as_events(frame, labelled=True), np.full(len(frame), -1))
    weights, fold = event_weights(events, 0.3), events.folds(3) == 0
    subtracted = Rates().fit(events, weights, TABLES, 100).without(events.take(fold), weights[fold])
    counted = Rates().fit(events.take(~fold), weights[~fold], TABLES, 100)
    for name in TABLES:
        np.testing.assert_array_equal(subtracted.of(name, events), counted.of(name, events))
    expected = np.bincount(
        frame.hotel_cluster[~fold], np.where(frame.is_booking[~fold], 1, 0.3), 100
    )
    np.testing.assert_allclose(counted.table("world")[0], expected, rtol=1e-5)


def test_history_holds_only_the_users_earlier_events(frame):
    frame = frame[frame.groupby("user_id").user_id.transform("size") <= 100].reset_index(drop=True)
    events = as_events(frame, labelled=True)
    counts = History().fit(events, 100).before(events, events["time"])["own_bookings"]
    for row in frame.sample(30, random_state=0).itertuples():
        earlier = frame[
            (frame.user_id == row.user_id)
            & (frame.date_time < row.date_time)
            & (frame.is_booking == 1)
        ]
        np.testing.assert_array_equal(
            counts[row.Index], np.bincount(earlier.hotel_cluster, minlength=100)
        )


def test_the_networks_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    features, clusters = random.random((40, 6, 5)), random.integers(9, size=(40, 6))
    start, hits = (
        random.normal(size=(40, 6)),
        np.eye(6)[random.integers(6, size=40)] * random.random((40, 1)),
    )
    network = Network().fit(features, clusters, start, hits, np.arange(40), 9, seed=0)
    network.weights_ = {
        name: random.normal(0, 0.3, values.shape) for name, values in network.weights_.items()
    }

    def loss():
        return -(hits * log_softmax(start + network.margins(features, clusters), axis=1)).sum() / 40

    for name, gradient in network._gradients(features, clusters, start, hits).items():
        step, before = random.normal(0, 1e-7, gradient.shape), loss()
        network.weights_[name] += step
        assert loss() - before == pytest.approx((gradient * step).sum(), rel=1e-3)


@pytest.mark.parametrize(
    "ranker",
    [{"networks": 1, "max_trees": 1}, {"networks": 0, "max_trees": 20, "learning_rate": 0.4}],
)
def test_it_beats_popularity_and_gains_from_history(ranker):
    frame = simulate_events(SimulatorSettings(rows=9_000, destinations=12, booking_share=0.6))
    past, future = frame[frame.date_time < "2014-07-01"], frame[frame.date_time >= "2014-07-01"]
    model = make_hotel_model("boosted", folds=4, **ranker).fit(past)
    known, strangers = (
        evaluate(model, future),
        evaluate(model, future.assign(user_id=future.user_id + 10**6)),
    )
    assert known["map_5"] > strangers["map_5"] + 0.005
    assert (
        strangers["map_5"]
        > evaluate(make_hotel_model("popularity").fit(past), future)["map_5"] + 0.01
    )


def test_accuracy_on_real_bookings_of_unseen_users(real_data):
    """With a smaller ranker than by default, to be quick."""
    events = read_events(real_data / "hotels/events.csv.gz")
    train, test = events.take(events["user_id"] % 5 > 1), events.take(events["user_id"] % 5 == 1)
    assert 0.239 < evaluate(make_hotel_model("popularity").fit(train), test)["map_5"] < 0.247
    assert (
        evaluate(make_hotel_model("boosted", networks=1, max_trees=1).fit(train), test)["map_5"]
        > 0.253
    )
