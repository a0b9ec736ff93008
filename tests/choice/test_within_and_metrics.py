from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from tripchoice import ChoiceSets, find_layout, read_sets
from tripchoice.choice.metrics import bootstrap_means, interval, mean_scores, session_scores
from tripchoice.choice.operations import derive
from tripchoice.choice.within import Groups
from tripchoice.models.planning import plan_terms

ragged = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=5), min_size=1, max_size=6)


@given(ragged)
def test_operations_within_sessions_agree_with_pandas_and_scipy(sessions):
    groups, values = (
        Groups.from_sizes(np.array([len(s) for s in sessions])),
        np.concatenate(sessions).astype(float),
    )
    by_session = pd.Series(values).groupby(groups.index)
    lower, equal = groups.lower_and_tied(values)
    np.testing.assert_array_equal(lower + 1, by_session.rank("min"))
    np.testing.assert_array_equal(lower + equal, by_session.rank("max"))
    np.testing.assert_array_equal(groups.places(values), by_session.rank("first", ascending=False))
    np.testing.assert_allclose(
        groups.softmax(values * 500), by_session.transform(lambda v: softmax(v * 500))
    )


@given(st.lists(st.integers(0, 2), min_size=1, max_size=5))
def test_tied_scores_earn_the_mean_over_all_orders(scores):
    table = {"s": [0] * len(scores), "x": scores, "y": [1] + [0] * (len(scores) - 1)}
    sets = ChoiceSets.from_frame(table, session="s", choice="y", features=["x"])
    places = np.array(
        [
            sorted(order, key=lambda row: -scores[row]).index(0) + 1
            for order in permutations(range(len(scores)))
        ]
    )
    got = mean_scores(session_scores(sets, np.array(scores, float), tops=[1, 2]))
    assert [got.top_1, got.top_2, got.mrr] == pytest.approx(
        [(places <= 1).mean(), (places <= 2).mean(), (1 / places).mean()]
    )


def test_the_cheapest_offer_has_its_published_accuracy(real_data):
    sets = read_sets(real_data / "choice/itineraries.csv.gz", find_layout("amadeus"))
    means = mean_scores(session_scores(sets, -sets.features["totalPrice"]))
    assert [means.top_1, means.top_5, means.top_15] == pytest.approx(
        [0.150, 0.442, 0.732], abs=5e-4
    )


def test_bootstrap_intervals_have_the_textbook_width_and_are_paired():
    values = np.random.default_rng(0).normal(size=2_500)
    draws = bootstrap_means(np.column_stack([values, values + 1]), np.ones(2_500), np.arange(2_500))
    assert np.ptp(interval(draws[:, 0])) == pytest.approx(2 * 1.96 / 50, rel=0.1)
    np.testing.assert_allclose(draws[:, 1] - draws[:, 0], 1)


def test_features_of_rivals_on_a_worked_example():
    table = {
        "s": [1, 1, 1, 1],
        "price": [100, 100, 150, 90],
        "minutes": [60, 60, 70, 200],
        "carrier": ["A", "A", "A", "B"],
        "leaves": [480, 530, 900, 480],
    }
    sets = ChoiceSets.from_frame(table, session="s", features=list(table)[1:])
    assert np.expm1(derive(sets, "dominance", 1, "price", "minutes")) == pytest.approx([0, 0, 2, 0])
    assert np.expm1(derive(sets, "dominance", -1, "price", "minutes")) == pytest.approx(
        [1, 1, 0, 0]
    )
    assert np.expm1(derive(sets, "near_duplicates", "carrier", "leaves", 1440)) == pytest.approx(
        [2, 2, 1, 1]
    )
    assert np.exp(derive(sets, "log_over_peer_min", "price", 0, "carrier")) == pytest.approx(
        [1, 1, 1.5, 1]
    )
    assert derive(sets, "harmonic", "sin", 1, "leaves", 1440)[0] == pytest.approx(
        np.sin(2 * np.pi / 3)
    )


@given(st.integers(0, 50), st.floats(1, 200))
def test_terms_that_read_the_price_move_only_as_their_trend_says(row, rise):
    frame = logit_choices(12)
    dearer = frame.assign(price=frame.price + rise * (frame.index == row))
    before, after = (
        as_sets(table, duration="duration", carrier="carrier") for table in (frame, dearer)
    )
    own = np.where(frame.index == row, 1, -1)
    for term in plan_terms(before, "curves"):
        if "category" not in term.call[0]:
            change = term.values(after) - term.values(before)
            assert (change * own * term.trend <= 0).all() if term.trend else not change.any(), (
                term.name
            )
