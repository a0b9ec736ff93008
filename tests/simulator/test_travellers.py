from datetime import date

import numpy as np
import pandas as pd
import pytest
from statsmodels.discrete.conditional_models import ConditionalLogit

from tripchoice.flights.simulator import (
    SimulatorSettings,
    carrier_appeal,
    simulate_sessions,
    true_class_shares,
    true_probabilities,
    true_tastes,
    true_utilities,
)

SETTINGS = SimulatorSettings(sessions=6000, days=10)


@pytest.fixture(scope="module")
def sessions():
    return simulate_sessions(SETTINGS)


def simulate(sessions=400, days=4, **settings):
    return simulate_sessions(SimulatorSettings(sessions=sessions, days=days, **settings))


def offers_of(sessions):
    return sessions.drop(columns=["chosen", "true_probability"])


def share_won_by_highest(sessions, score):
    best = score == score.groupby(sessions.session_id).transform("max")
    return (
        best * sessions.chosen / best.groupby(sessions.session_id).transform("sum")
    ).sum() / sessions.chosen.sum()


def test_sessions_are_as_many_and_as_hard_as_the_papers(sessions):
    by_session = sessions.groupby("session_id")
    assert by_session.ngroups == 6000
    assert (by_session.chosen.sum() == 1).all()
    assert (by_session.size().min(), by_session.size().max()) == (1, 50)
    assert 28 < by_session.size().mean() < 33
    assert 0.145 < share_won_by_highest(sessions, -sessions.price) < 0.18
    assert 0.25 < share_won_by_highest(sessions, sessions.true_probability) < 0.30
    assert (sessions.stay_minutes.dropna() > 0).all()


def test_choices_follow_the_recorded_probabilities(sessions):
    np.testing.assert_allclose(sessions.groupby("session_id").true_probability.sum(), 1)
    bands = sessions.groupby(pd.qcut(sessions.true_probability, [0, 0.5, 0.8, 0.9, 0.97, 0.99, 1]))
    expected = bands.true_probability.sum()
    assert (abs(bands.chosen.sum() - expected) < 4 * expected**0.5).all()


def test_the_truth_is_recomputed_from_shuffled_or_edited_sessions(sessions):
    shuffled = sessions.head(20_000).sample(frac=1, random_state=0)
    shuffled = shuffled[shuffled.session_id < shuffled.session_id.max()]
    np.testing.assert_allclose(true_probabilities(shuffled, SETTINGS), shuffled.true_probability)

    ours = shuffled.airline == "AF"
    dearer = true_probabilities(shuffled.assign(price=shuffled.price * (1 + 0.1 * ours)), SETTINGS)
    assert dearer[ours].sum() < 0.95 * shuffled.true_probability[ours].sum()
    strangers = shuffled.assign(airline="ZZ", origin="XXX", office=None)
    assert true_probabilities(strangers, SETTINGS).sum() == pytest.approx(
        shuffled.session_id.nunique()
    )


def test_business_travellers_book_late_and_mind_time_more_than_price(sessions):
    some = sessions.head(20_000)
    business = true_class_shares(some, SETTINGS).business
    assert (
        business[some.days_to_trip < 7].mean() > 0.6 > 0.2 > business[some.days_to_trip > 60].mean()
    )
    before = true_utilities(some, SETTINGS)
    slower = (
        before - true_utilities(some.assign(trip_minutes=some.trip_minutes + 60), SETTINGS)
    ).mean()
    dearer = (before - true_utilities(some.assign(price=some.price * 1.1), SETTINGS)).mean()
    assert slower.business / dearer.business > 5 * slower.leisure / dearer.leisure > 0


def test_an_outside_logit_recovers_the_tastes_of_logit_travellers():
    settings = SimulatorSettings(sessions=500, days=2, travellers="logit")
    sessions, tastes = simulate_sessions(settings), true_tastes(settings)["everyone"]
    sessions = sessions[sessions.groupby("session_id").chosen.transform("size") > 1]
    columns = [
        sessions.price / 100,
        sessions.trip_minutes / 60,
        sessions.airline.map(carrier_appeal(settings)),
    ]
    fit = ConditionalLogit(
        sessions.chosen, np.c_[*columns, sessions.connections], groups=sessions.session_id
    ).fit()
    assert (
        abs(fit.params - [100 * tastes.euro, tastes.hour, tastes.carrier, tastes.connection])
        < 3 * fit.bse
    ).all()


def test_price_sensitivity_changes_choices_and_not_offers():
    usual, halved = simulate(), simulate(price_sensitivity=0.5)
    pd.testing.assert_frame_equal(offers_of(usual), offers_of(halved))
    assert halved.price @ halved.true_probability > 1.01 * usual.price @ usual.true_probability

    later = simulate(price_sensitivity=0.5, price_sensitivity_from=date(2026, 3, 4))
    changed = later.searched_at >= "2026-03-04"
    assert 0 < changed.mean() < 1
    np.testing.assert_allclose(
        later.true_probability, np.where(changed, halved.true_probability, usual.true_probability)
    )


def test_only_the_world_seed_changes_the_schedules():
    def schedule(**settings):
        sessions = simulate(1500, markets=3, **settings)
        return set(
            sessions[["origin", "destination", "airline", "departure_minute"]].itertuples(
                index=False
            )
        )

    usual = schedule()
    assert schedule(seed=5, start=date(2031, 12, 30)) == usual
    assert not schedule(world_seed=1) & usual
    assert not simulate(seed=5).price.equals(simulate().price)


def test_thousands_of_markets_and_one_large_office():
    searches = simulate(4000, markets=3000, largest_office_share=0.5).drop_duplicates("session_id")
    sizes = searches.groupby(["origin", "destination"]).size()
    assert len(sizes) > 1000
    assert sizes.max() > 50 * sizes.median()
    assert (searches.office == "OFF000").mean() == pytest.approx(0.5, abs=0.03)


def test_fares_respond_to_demand_and_to_an_independent_instrument():
    sessions = simulate(1000, demand_pricing=True)
    within = sessions.price - sessions.groupby("session_id").price.transform("mean")
    assert within.corr(sessions.demand_shock) > 0.2
    assert within.corr(sessions.cost_shifter) > 0.2
    assert abs(sessions.cost_shifter.corr(sessions.demand_shock)) < 0.03
    settings = SimulatorSettings(demand_pricing=True)
    blind = true_probabilities(sessions.drop(columns="demand_shock"), settings)
    assert sessions.chosen @ sessions.demand_shock > blind @ sessions.demand_shock + 200


def test_a_position_effect_draws_choices_to_the_top():
    assert simulate().position.isna().all()
    sessions = simulate(position_effect=0.8)
    neutral = true_probabilities(
        sessions.assign(position=np.nan), SimulatorSettings(position_effect=0.8)
    )
    assert sessions.chosen @ sessions.position < 0.8 * neutral @ sessions.position
    assert not sessions.groupby("session_id").price.is_monotonic_increasing.all()


def test_local_currencies_change_the_quote_and_not_the_odds():
    euros, local = simulate(), simulate(local_currencies=True)
    assert {"EUR", "GBP"} <= set(local.currency)
    assert (local.price != euros.price).equals(local.currency != "EUR")
    assert np.abs(local.true_probability - euros.true_probability).mean() < 1e-4
