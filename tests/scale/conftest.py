from contextlib import contextmanager

import pytest

from tripchoice import scratch
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.models.logit import blocks


@pytest.fixture(scope="session")
def flights():
    return simulate_sessions(SimulatorSettings(sessions=300, markets=4))


@pytest.fixture
def as_if_large():
    """A context in which a few thousand rows are treated as millions are."""

    @contextmanager
    def lowered():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(scratch, "MOST_ROWS_IN_MEMORY", 1_500)
            patch.setattr(scratch, "ROWS_AT_ONCE", 1_000)
            patch.setattr(blocks, "_MOST_CELLS_KEPT", 0)
            yield

    return lowered
