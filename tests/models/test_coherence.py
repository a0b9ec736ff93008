"""A dearer or longer offer never gains where we derive the terms, and markets keep only deviations that they earn."""

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, choose, offers

from tripchoice import Segmented, evaluate, make_model

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
ROLES = {"price": "price", "duration": "duration", "engineered": True}
MODELS = {
    "mnl": lambda: make_model("mnl"),
    "interactions": lambda: make_model("mnl", interactions=True),
    "rivals": lambda: make_model("mnl", features="rivals"),
    "lcm": lambda: make_model("lcm", n_classes=2, n_starts=1),
    "rf": lambda: make_model("rf", trees=5),
    "boosted": lambda: make_model("boosted", max_trees=5),
    "mnl by market": lambda: Segmented(shrinkage=1),
    "rf by market": lambda: Segmented(model="rf", settings={"trees": 5}, shrinkage=1),
}


@pytest.fixture(scope="module")
def perverse():
    """The richer half of these travellers like dear and long trips."""
    frame = offers(500)
    rich = frame.income > frame.income.median()
    frame["market"] = np.where(rich, "rich", "poor")
    return choose(frame, np.where(rich, 0.01, -0.02) * (frame.price + frame.duration), 0)


def gains(model, frame, column):
    first = ~frame.session.duplicated()
    worse = frame.assign(**{column: frame[column] * np.where(first, 1.3, 1)})
    return (model.predict_proba(worse) - model.predict_proba(frame))[first]


@pytest.mark.parametrize("name", MODELS)
def test_a_dearer_or_longer_offer_never_gains(name, perverse):
    model = MODELS[name]().fit(as_sets(perverse, market="market", **ROLES))
    for column in ("price", "duration"):
        change = gains(model, perverse, column)
        assert change.max() < 1e-6
        assert change.min() < -1e-3


@pytest.mark.parametrize(
    "settings", [{"formula": "price * income"}, {"interactions": True, "monotone_price": False}]
)
def test_what_a_user_writes_is_estimated_as_written(settings, perverse):
    model = make_model("mnl", **settings).fit(as_sets(perverse, **ROLES))
    assert gains(model, perverse, "price").max() > 0.01


def test_among_named_alternatives_the_default_logit_takes_its_columns_as_given():
    frame = pd.DataFrame({"session": np.arange(900) // 3, "mode": ["air", "car", "train"] * 300})
    frame["price"], frame["duration"] = np.random.default_rng(0).uniform(50, 300, (2, 900))
    sets = as_sets(choose(frame, -0.02 * frame.price, 0), features=["mode"], context=[], **ROLES)
    assert make_model("mnl").fit(sets).signs_ == {"price": -1, "duration": -1}


@pytest.mark.parametrize(("name", "settings"), [("mnl", {}), ("boosted", {"max_trees": 5})])
@pytest.mark.parametrize("spread", [0, 0.009])
def test_markets_keep_deviations_only_where_they_differ(name, settings, spread):
    def sessions(seed):
        frame = offers(1_600, seed).assign(market=lambda f: f.session % 4)
        return choose(
            frame,
            -(0.02 + spread * (frame.market - 1.5)) * frame.price - 0.01 * frame.duration,
            seed,
        )

    model = Segmented(model=name, settings=settings).fit(as_sets(sessions(0), market="market"))
    test = sessions(1)
    change = evaluate(model, test)["nll"] - evaluate(model.pooled_, test)["nll"]
    assert change < -0.01 if spread else change == 0
