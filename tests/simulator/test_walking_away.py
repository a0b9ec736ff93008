import numpy as np
import pandas as pd
import pytest

from tripchoice.errors import InputError
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions, true_probabilities

SETTINGS = SimulatorSettings(sessions=600, days=4, markets=10, walk_away=True, browsing=4)


@pytest.fixture(scope="module")
def sessions():
    return simulate_sessions(SETTINGS)


def conversion(sessions):
    chances = pd.Series(true_probabilities(sessions, SETTINGS), sessions.index)
    return chances.groupby(sessions.session_id).sum()


def test_bookings_follow_the_true_chances(sessions):
    trips = sessions.groupby("session_id")[["chosen", "true_probability"]].sum()
    assert len(trips) == pytest.approx(3000, rel=0.02)
    assert trips.chosen.mean() == pytest.approx(0.2, abs=0.03)
    assert trips.true_probability.between(0, 1, "neither").all()
    bands = trips.groupby(pd.qcut(trips.true_probability, 4)).sum()
    assert (abs(bands.chosen - bands.true_probability) < 4 * bands.true_probability**0.5).all()


def test_every_dearer_fare_and_every_hidden_offer_loses_bookings(sessions):
    some = sessions.head(20_000).sample(frac=1, random_state=0)
    today = conversion(some)
    first = some.offer_id == 1
    assert (conversion(some.assign(price=some.price * (1 + 0.1 * first))) < today).all()
    fewer = conversion(some[~first])
    assert (fewer < today[fewer.index]).all()
    dearer = conversion(some.assign(price=1.05 * some.price))
    assert -1.5 < np.log(dearer.sum() / today.sum()) / np.log(1.05) < -0.7
    with pytest.raises(InputError, match="no market XXX"):
        conversion(some.assign(origin="XXX"))


def test_fares_follow_demand_so_that_price_looks_harmless(sessions):
    trips = sessions.assign(log_price=np.log(sessions.price)).groupby("session_id")
    trips = trips.first().assign(log_price=trips.log_price.mean(), chance=conversion(sessions))
    trips = trips[trips.stay_minutes.notna() & (trips.days_to_trip > 30)]
    dates = trips.searched_at.dt.floor("D") + pd.to_timedelta(trips.days_to_trip, "D")
    market = [trips.origin, trips.destination]
    within = trips.log_price - trips.log_price.groupby(market).transform("mean")
    by_week = pd.DataFrame({"fare": within, "chance": trips.chance / trips.chance.mean()})
    weeks = by_week.groupby(dates.dt.isocalendar().week).filter(lambda week: len(week) > 30)
    weeks = weeks.groupby(dates.dt.isocalendar().week).mean()
    assert weeks.fare.std() > 0.04
    assert np.polyfit(weeks.fare, weeks.chance, 1)[0] > -0.5


def test_the_instrument_moves_whole_searches_and_no_traveller():
    settings = SETTINGS.model_copy(update={"sessions": 100, "demand_pricing": True})
    sessions = simulate_sessions(settings)
    assert sessions.groupby("session_id").cost_shifter.mean().std() > 0.5
    blind = true_probabilities(sessions.drop(columns="cost_shifter"), settings)
    np.testing.assert_allclose(blind, sessions.true_probability)
