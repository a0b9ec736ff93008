import numpy as np
import pandas as pd
import pytest
from choice_data import choose, offers

from tripchoice import Layout, MultinomialLogit


@pytest.fixture(scope="session")
def trips():
    """50 travellers make 12 trips each, a day apart. Each has a carrier, and their own tastes for price and stops."""
    frame = offers(600, most=6)
    random = np.random.default_rng(1)
    person, day = frame.session.to_numpy() % 50, frame.session.to_numpy() // 50
    favourite = random.choice(["AF", "BA", "NA"], 50)[person]
    utility = (
        2.5 * (frame.carrier == favourite) + random.normal(-0.5, 1.2, 50)[person] * frame.stops
    )
    utility -= random.lognormal(-4.3, 1, 50)[person] * frame.price
    when = pd.Timestamp("2026-03-01") + pd.to_timedelta(day, unit="D")
    names = np.char.add("traveller-", person.astype(str))
    return choose(frame, utility).assign(who=names, firm=person // 5, day=day, when=when)


@pytest.fixture(scope="session")
def untimed():
    columns = {"features": ["price", "stops", "carrier"], "history": ["who"]}
    return Layout(session="session", choice="chosen", engineered=False, **columns)


@pytest.fixture(scope="session", params=[None, "when"])
def layout(request, untimed):
    return untimed.model_copy(update={"time": request.param})


@pytest.fixture(scope="session")
def model(trips, layout):
    """It has learnt from the first nine days."""
    return MultinomialLogit().fit(layout.sets(trips[trips.day < 9]))
