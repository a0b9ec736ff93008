import pytest

from tripchoice.hotels import SimulatorSettings, simulate_events


@pytest.fixture(scope="session")
def frame():
    return simulate_events(SimulatorSettings(rows=3000, destinations=40, booking_share=0.6))


@pytest.fixture(scope="session")
def later():
    """Other users, two years on."""
    settings = SimulatorSettings(
        rows=1500, destinations=40, booking_share=0.6, seed=1, start="2015-01-02"
    )
    return simulate_events(settings)
