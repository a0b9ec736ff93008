"""Shortlists against known answers, and against trying every one."""

import gzip
import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices, offers, true_utility
from decision_data import TWO_LEVELS, fitted, latent_classes, stated_logit, with_outside_option

from tripchoice import (
    InputError,
    MultinomialLogit,
    UnanswerableError,
    best_assortment,
    find_layout,
    make_model,
)
from tripchoice.flights.simulator.truth import true_probabilities


@pytest.fixture(scope="module")
def searches():
    frame = offers(1_000, most=7)
    frame["commission"] = np.random.default_rng(1).uniform(1, 10, len(frame))
    return with_outside_option(frame, true_utility(frame) + 6.5)


def earnings(model, frame, value):
    """Of each session."""
    amounts = frame[value] if value else 1
    return (
        (pd.Series(model.predict_proba(frame), frame.index) * amounts).groupby(frame.session).sum()
    )


def best_by_trying_all(model, frame, size, value, stays=False):
    lists = []
    for session, rows in frame.assign(stays=stays).groupby("session"):
        for count in range(1, size + 1):
            for some in combinations(rows.index[~rows.stays], count):
                lists.append((session, [*some, *rows.index[rows.stays]]))
    numbers = np.repeat(np.arange(len(lists)), [len(rows) for _, rows in lists])
    every = frame.loc[np.concatenate([rows for _, rows in lists])].assign(session=numbers)
    earned = earnings(model, every.reset_index(drop=True), value)
    return earned.groupby([session for session, _ in lists]).max()


@pytest.mark.parametrize(
    "size, revenue", [(1, 3.774194), (2, 4.235294), (3, 4.476190), (4, 4.493151)]
)
def test_the_best_sets_of_a_logit_are_not_nested(size, revenue):
    weights = np.array([0.2, 0.6, 0.3, 5.2])
    frame = pd.DataFrame({"session": 0, "utility": np.log(weights)})
    frame["revenue"] = [9.5, 9, 7, 4.5]
    answer = best_assortment(stated_logit(frame, utility=1), frame, size=size, value="revenue")
    shown = answer.shown
    assert (weights * frame.revenue)[shown].sum() / (1 + weights[shown].sum()) == pytest.approx(
        revenue, abs=1e-6
    )
    assert answer.summary.after["value"] == pytest.approx(revenue, abs=1e-6)


def test_the_hard_problems_reach_the_best_known_revenue(real_data):
    gaps = []
    for group in json.loads(
        gzip.decompress((real_data / "pricing/assortments.json.gz").read_bytes())
    ).values():
        for problem, best in zip(group["data"], group["max_rev"], strict=True):
            weights = np.array(problem["u"]) / np.array(problem["v0"])[:, None]
            shares, revenues = np.array(problem["omega"]), np.array(problem["price"][0])
            model, frame = latent_classes(weights, shares)
            shown = best_assortment(
                model, frame.assign(revenue=revenues), size=len(frame), value="revenue"
            ).shown
            gaps.append(1 - shares @ (weights @ (revenues * shown) / (1 + weights @ shown)) / best)
    assert len(gaps) == 70 and np.mean(gaps) < 0.001 and max(gaps) < 0.01


@pytest.mark.parametrize("value", [None, "commission"])
@pytest.mark.parametrize(
    "name, settings",
    [
        ("mnl", {}),
        ("nested", {"nest": ["carrier", "stops"], "fixed": TWO_LEVELS}),
        ("ordered-nested", {"order": "stops", "fixed": {"dissimilarity": 0.3}}),
        ("lcm", {"n_classes": 2, "n_starts": 1, "fixed": {"class1:stops": -2, "class2:stops": 1}}),
    ],
)  # fmt: skip
def test_no_shortlist_is_better(searches, name, settings, value):
    model = fitted(make_model(name, **settings), as_sets(searches, no_purchase=True))
    frame = searches[searches.session < 25].sample(frac=1, random_state=0)
    answer = best_assortment(model, frame, size=3, value=value)
    ours = earnings(model, frame[answer.shown], value)
    assert frame[answer.shown].session.value_counts().max() == 3
    assert ours.to_numpy() == pytest.approx(best_by_trying_all(model, frame, 3, value).to_numpy())
    assert answer.summary.after.iloc[-1] == pytest.approx(ours.sum())


def test_a_users_family_is_scored_under_a_limit():
    random = np.random.default_rng(0)
    model, frame = latent_classes(random.lognormal(0, 2, (4, 10)), np.full(4, 0.25))
    frame["revenue"] = random.uniform(1, 5, 10)
    answer = best_assortment(model, frame, size=3, value="revenue")
    assert answer.summary.after["value"] == pytest.approx(
        best_by_trying_all(model, frame, 3, "revenue")[0]
    )


def test_a_row_for_staying_at_home_stays_and_takes_no_place(searches):
    home = searches.groupby("session", as_index=False).agg(
        income=("income", "first"), chosen=("chosen", "sum")
    )
    home = home.assign(
        chosen=1 - home.chosen, carrier="none", price=0.0, duration=0.0, stops=0, commission=0.0
    )
    frame = pd.concat([searches, home], ignore_index=True)
    model = MultinomialLogit().fit(as_sets(frame))
    frame = frame[frame.session < 15]
    is_home = frame.carrier == "none"
    best = best_by_trying_all(model, frame, 2, "commission", is_home)
    for outside in (None, {"carrier": "none"}):
        shown = best_assortment(model, frame, size=2, value="commission", outside=outside).shown
        assert shown[is_home].all()
        assert earnings(model, frame[shown], "commission").to_numpy() == pytest.approx(
            best.to_numpy()
        )


def test_travellers_who_must_book_get_their_first_choices_and_no_commission_is_maximised():
    frame = logit_choices(200)
    model = MultinomialLogit().fit(as_sets(frame))
    chances = pd.Series(model.predict_proba(frame))
    answer = best_assortment(model, frame, size=3)
    assert (
        answer.shown == (chances.groupby(frame.session).rank("first", ascending=False) <= 3)
    ).all()
    assert answer.summary.after["bookings"] == pytest.approx(chances[answer.shown].sum())
    with pytest.raises(InputError, match="needs a carrier and a departure"):
        best_assortment(model, frame, dissimilarity=0.5)
    with pytest.raises(UnanswerableError, match="must book something"):
        best_assortment(model, frame, size=3, value="price")


def test_a_plain_logit_does_not_fill_the_page_with_one_flight(trips):
    booked = trips[trips.groupby("session_id").chosen.transform("max") == 1].drop(
        columns="trip_weight"
    )
    model = MultinomialLogit(features="given").fit(find_layout("flights").sets(booked))
    search = max((rows for _, rows in booked.groupby("session_id")), key=len).drop(columns="chosen")
    favourite = search.iloc[[model.predict_proba(search).argmax()] * 12]
    frame = pd.concat([favourite.assign(price=favourite.price + np.arange(12) / 100), search])
    copies = [
        best_assortment(model, frame, size=12, dissimilarity=given).shown[:12].sum()
        for given in (1, None, 0.01)
    ]
    assert copies[0] >= 11 and copies[0] > copies[1] > copies[2] and copies[2] <= 1


def test_the_true_travellers_book_more_than_from_the_rules_of_thumb(flight_logit, trips, world):
    frame = trips[trips.session_id.isin(trips.session_id.unique()[:300])]
    answer = best_assortment(flight_logit, frame, size=5)
    scores = {"likeliest": -flight_logit.predict_proba(frame), "cheapest": frame.price}
    ours = true_probabilities(frame[answer.shown], world).sum()
    for rule, score in scores.items():
        shown = pd.Series(score, frame.index).groupby(frame.session_id).rank("first") <= 5
        assert ours > true_probabilities(frame[shown], world).sum()
        assert answer.gain_over(rule).value > 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"size": 0}, "most offers to show"),
        ({"value": "comission"}, "Did you mean"),
        ({"dissimilarity": 2}, "at most 1"),
    ],
)
def test_a_wrong_argument_names_its_cure(flight_logit, trips, arguments, message):
    with pytest.raises(InputError, match=message):
        best_assortment(flight_logit, trips.head(40).assign(commission=1), **arguments)
