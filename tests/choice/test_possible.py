"""Impossible values in rows of sessions, in the library."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tripchoice import (
    ChoiceSets,
    MultinomialLogit,
    evaluate,
    find_layout,
    load_model,
    make_model,
    rank_table,
)
from tripchoice.errors import DataWarning, InputError
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions

RELEASED = Path(__file__).parents[1] / "fixtures" / "models"
FLIGHTS = find_layout("flights")
IMPOSSIBLE = [
    {"trip_minutes": -100},
    {"trip_minutes": 0},
    {"trip_minutes": 99_999},
    {"price": 0},
    {"price": -1},
    {"price": 0, "trip_minutes": 0},
    {"departure_minute": 99_999},
    {"arrival_minute": -1},
    {"return_departure_minute": 1_500},
    {"connections": -1},
    {"stay_minutes": -30},
]


@pytest.fixture(scope="module")
def sessions():
    return simulate_sessions(SimulatorSettings(sessions=200, markets=4, days=2))


def with_impossible_offers(search):
    odd = pd.concat([search[:1].assign(**change) for change in IMPOSSIBLE])
    return pd.concat([odd, search], ignore_index=True)


@pytest.mark.parametrize("name", ["new", "mnl", "cheapest", "shortest", "boosted", "segmented"])
def test_impossible_offers_come_last_and_move_no_other(sessions, name):
    model = (
        MultinomialLogit().fit(FLIGHTS.sets(sessions))
        if name == "new"
        else load_model(RELEASED / f"{name}.model")
    )
    search = sessions[sessions.session_id == sessions.session_id.iloc[0]]
    with pytest.warns(DataWarning, match=f"{len(IMPOSSIBLE)} of .* offers are impossible"):
        ranked = rank_table(model, with_impossible_offers(search))
        np.testing.assert_array_equal(
            model.predict_proba(with_impossible_offers(search)), ranked.probability
        )
    odd, others = ranked[: len(IMPOSSIBLE)], ranked[len(IMPOSSIBLE) :]
    assert (odd.probability == 0).all() and odd["rank"].min() > others["rank"].max()
    np.testing.assert_allclose(others.probability, model.predict_proba(search), rtol=1e-6)


def test_a_search_with_no_possible_offer_has_no_first(sessions):
    with pytest.warns(DataWarning, match="price is 0 in 2"):
        ranked = rank_table(load_model(RELEASED / "mnl.model"), sessions[:2].assign(price=0))
    assert ranked[["probability", "rank"]].to_numpy().tolist() == [[0, 2], [0, 3]]


@pytest.mark.filterwarnings("ignore:.*have no choice")
def test_training_and_evaluation_leave_impossible_offers_out_and_count_them(sessions):
    spoilt = np.random.default_rng(0).random(len(sessions)) < 0.05
    dirty = sessions.assign(price=sessions.price.mask(spoilt, 0))
    with pytest.warns(DataWarning, match=f"price is 0 in {spoilt.sum()}"):
        model = MultinomialLogit().fit(FLIGHTS.sets(dirty))
        nll = evaluate(model, dirty)["nll"]
    clean = sessions[~spoilt]
    assert nll == pytest.approx(
        evaluate(MultinomialLogit().fit(FLIGHTS.sets(clean)), clean)["nll"], abs=1e-6
    )


@pytest.fixture
def modes():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"case": np.arange(900) // 3, "mode": ["rail", "bus", "home"] * 300})
    return frame.assign(
        fare=random.uniform(5, 30, 900), minutes=random.uniform(10, 60, 900), leaves=480
    )


def fitted(frame, **roles):
    utility = np.random.default_rng(1).gumbel(size=len(frame)) - (
        frame.fare / 20 + frame.minutes / 50
    ).fillna(0)
    frame = frame.assign(took=utility == utility.groupby(frame.case).transform("max"))
    roles |= {"price": "fare", "duration": "minutes"}
    return make_model("mnl").fit(
        ChoiceSets.from_frame(frame, session="case", choice="took", features=["mode"], **roles)
    )


@pytest.mark.filterwarnings("error::tripchoice.errors.DataWarning")
@pytest.mark.parametrize("roles", [{}, {"carrier": "mode"}])
def test_zeros_are_ordinary_where_travellers_choose_them(modes, roles):
    at_home, on_pass = modes["mode"] == "home", (modes["mode"] == "rail") & (modes.case % 8 == 0)
    zeros = modes.assign(
        fare=modes.fare.mask(at_home | on_pass, 0), minutes=modes.minutes.mask(at_home, 0)
    )
    blanks = modes.assign(fare=modes.fare.mask(at_home), minutes=modes.minutes.mask(at_home))
    standardised = modes.assign(fare=modes.fare - 17, minutes=modes.minutes - 35)
    for trained_on, scored in [
        (zeros, zeros),
        (blanks, blanks.fillna(0)),
        (standardised, standardised),
    ]:
        assert (fitted(trained_on, **roles).predict_proba(scored) > 0).all()


def test_a_free_ride_is_possible_unless_the_offers_are_sold_by_carriers(modes):
    free = modes[:3].assign(fare=[0, 10, 20])
    assert fitted(modes).predict_proba(free)[0] > 0
    with pytest.warns(DataWarning, match="fare is 0"):
        assert fitted(modes, carrier="mode").predict_proba(free)[0] == 0
    with pytest.warns(DataWarning, match="minutes is negative"):
        assert fitted(modes).predict_proba(free.assign(minutes=[-5, 10, 20]))[0] == 0


def test_clocks_in_another_unit_are_refused_with_the_cure(modes):
    with pytest.raises(InputError, match=r"'leaves' holds 28800.*clock_unit"):
        fitted(modes.assign(leaves=28_800), departure="leaves")


def test_every_real_itinerary_is_possible(real_data):
    frame = pd.read_csv(real_data / "choice" / "itineraries.csv.gz")
    model = make_model("cheapest").fit(find_layout("amadeus").sets(frame))
    assert frame.stayDurationMinutes.min() < 0
    assert np.isfinite(model.log_probabilities(model.checked_sets(frame))).all()
