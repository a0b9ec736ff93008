import pytest

from tripchoice import MultinomialLogit, find_layout
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions


@pytest.fixture(scope="session")
def world():
    return SimulatorSettings(sessions=500, markets=4, days=7, walk_away=True)


@pytest.fixture(scope="session")
def trips(world):
    """Simulated shopping trips, booked and not."""
    frame = simulate_sessions(world)
    return frame.assign(unit_cost=0.5 * frame.price)


@pytest.fixture(scope="session")
def flight_logit(trips):
    """The default logit, whose ranks move in steps."""
    layout = find_layout("flights").model_copy(update={"no_purchase": True})
    return MultinomialLogit().fit(layout.sets(trips))
