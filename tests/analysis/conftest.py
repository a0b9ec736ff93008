import warnings

import numpy as np
import pandas as pd
import pytest

from tripchoice import Layout, MultinomialLogit, Segmented, find_layout, make_model
from tripchoice.errors import FitWarning
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions

SMALL = {
    "cheapest": {},
    "shortest": {},
    "mnl": {},
    "nested": {},
    "lcm": {"n_classes": "auto", "max_classes": 2, "n_starts": 1, "features": "given"},
    "rf": {"trees": 8, "max_depth": 6},
    "boosted": {"max_trees": 8},
    "pointer": {"max_epochs": 3},
    "attention": {"max_epochs": 1},
    "ensemble": {"members": {"mnl": {}, "rf": {"trees": 4, "max_depth": 4}}},
}


@pytest.fixture(scope="session")
def world():
    return SimulatorSettings(sessions=2000, travellers="logit", markets=6)


@pytest.fixture(scope="session")
def flights(world):
    return simulate_sessions(world)


@pytest.fixture(scope="session")
def few(flights):
    """Sessions that the small models did not see."""
    return flights[flights.session_id.isin(flights.session_id.unique()[-60:])].reset_index(
        drop=True
    )


@pytest.fixture(scope="session")
def families(flights):
    """A small model of every family, and two by market."""
    sets = find_layout("flights").sets(flights)
    train, held = sets.span(0, 300), sets.span(300, 400)
    # These travellers have no nests.
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        models = {
            name: make_model(name, **settings).fit(train, held) for name, settings in SMALL.items()
        }
    by_market = {
        f"{name} by market": Segmented(model=name, settings=SMALL[name])
        for name in ("mnl", "boosted")
    }
    return models | {name: model.fit(train, held) for name, model in by_market.items()}


@pytest.fixture(params=[*SMALL, "mnl by market", "boosted by market"])
def any_model(request, families):
    return families[request.param]


@pytest.fixture(scope="session")
def linear(flights):
    """The logit that the simulated travellers follow."""
    roles = {
        "price": "price",
        "duration": "trip_minutes",
        "stops": "connections",
        "carrier": "airline",
    }
    layout = Layout(
        session="session_id",
        choice="chosen",
        market=("origin", "destination"),
        engineered=False,
        **roles,
    )
    return MultinomialLogit().fit(layout.sets(flights))


@pytest.fixture(scope="session")
def modes():
    """A choice table from another field, with interleaved rows."""
    random, cases = np.random.default_rng(0), 600
    frame = pd.DataFrame({"case": np.arange(cases).repeat(3), "mode": ["NO", "bus", "car"] * cases})
    frame["cost"], frame["wait"] = random.uniform(5, 40, (2, len(frame))).round(1)
    utility = (
        -0.08 * frame.cost
        - 0.04 * frame.wait
        + 0.5 * (frame["mode"] == "car")
        + random.gumbel(size=len(frame))
    )
    frame["chosen"] = (utility == utility.groupby(frame.case).transform("max")).astype(int)
    return frame.sample(frac=1, random_state=0)


@pytest.fixture(scope="session")
def mode_logit(modes):
    layout = Layout(
        session="case", choice="chosen", features=("cost", "wait", "mode"), engineered=False
    )
    return MultinomialLogit().fit(layout.sets(modes))
