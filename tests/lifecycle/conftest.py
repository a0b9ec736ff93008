from datetime import date
from functools import cache

import pytest

from tripchoice import find_layout, make_model
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions


@pytest.fixture(scope="session")
def week():
    """Simulated sessions of the nth week after those that `model` learnt from."""

    @cache
    def simulate(number, sessions=2000, price_sensitivity=1.0):
        start = date.fromordinal(date(2026, 3, 23).toordinal() + 7 * number)
        changes = {"sessions": sessions, "price_sensitivity": price_sensitivity}
        return simulate_sessions(
            SimulatorSettings(start=start, days=7, seed=abs(number), markets=12, **changes)
        )

    return simulate


@pytest.fixture(scope="session")
def fit():
    return lambda frame, name="mnl", **settings: make_model(name, **settings).fit(
        find_layout("flights").sets(frame)
    )


@pytest.fixture(scope="session")
def model(week, fit):
    return fit(week(0))
