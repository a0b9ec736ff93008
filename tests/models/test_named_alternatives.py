"""Trees on simulated choices among named alternatives, where they see the rivals' columns."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from tripchoice import Layout, load_model, make_model

MODES = ["bus", "car", "rail"]
LAYOUT = Layout(
    session="trip",
    choice="chosen",
    price="cost",
    duration="time",
    features=["mode", "changes"],
    context=["income", "age"],
)


def trips(count, seed, is_logit=False):
    """Unless they are logits, travellers take the car, and not the bus, when the train has changes."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "trip": np.arange(count).repeat(3),
            "mode": MODES * count,
            "cost": random.uniform(5, 25, 3 * count),
            "time": random.uniform(20, 80, 3 * count),
            "changes": np.outer(random.integers(2, size=count), [0, 0, 1]).ravel(),
            "income": random.normal(size=count).repeat(3),
            "age": random.normal(size=count).repeat(3),
        }
    )
    frame["utility"] = -0.12 * frame.cost - 0.03 * frame.time
    if not is_logit:
        rail_has_changes = frame.groupby("trip").changes.transform("max")
        frame["utility"] += 3 * (frame["mode"] == "car") * (rail_has_changes - 0.5)
    noisy = (frame.utility + random.gumbel(size=len(frame))).to_numpy().reshape(-1, 3)
    return frame.assign(chosen=(noisy == noisy.max(axis=1, keepdims=True)).ravel())


@cache
def fitted(family, is_logit=False):
    train, validation = (LAYOUT.sets(trips(1_500, seed, is_logit)) for seed in (0, 1))
    return make_model(family, **({"trees": 20} if family == "rf" else {})).fit(train, validation)


def test_trees_learn_from_a_rivals_column(tmp_path):
    test = trips(1_000, seed=2)
    fitted("boosted").save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    trees, logit = (
        -np.log(one.predict_proba(test)[test.chosen]).mean() for one in (model, fitted("mnl"))
    )
    assert trees < logit - 0.03
    assert "changes of mode=rail" in model.feature_importance().index[:5]


@pytest.mark.parametrize("family", ["boosted", "rf"])
@pytest.mark.parametrize("column", ["cost", "time"])
def test_a_dearer_or_longer_offer_never_gains(family, column):
    model = fitted(family)
    test = trips(400, seed=2).sample(frac=0.9, random_state=0)  # some modes are not on offer
    before = model.predict_proba(test)
    for mode in MODES:
        is_changed = (test["mode"] == mode).to_numpy()
        after = model.predict_proba(test.assign(**{column: test[column] * (1 + 0.1 * is_changed)}))
        assert (after - before)[is_changed].max() < 1e-6
        assert (after - before)[is_changed].mean() < -0.005


def test_boosted_has_the_elasticity_of_logit_travellers():
    test = trips(2_000, seed=2, is_logit=True)
    is_car = (test["mode"] == "car").to_numpy()
    dearer = test.assign(cost=test.cost * (1 + 0.1 * is_car))
    dearer["utility"] -= 0.12 * (dearer.cost - test.cost)

    def true_probabilities(frame):
        return np.exp(frame.utility) / np.exp(frame.utility).groupby(frame.trip).transform("sum")

    estimated, true = (
        np.log(predict(dearer)[is_car].sum() / predict(test)[is_car].sum())
        for predict in (fitted("boosted", is_logit=True).predict_proba, true_probabilities)
    )
    assert estimated == pytest.approx(true, rel=0.1)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("boosted", {"max_trees": 10}),
        ("ensemble", {"members": {"lcm": {"n_classes": 2, "n_starts": 1}, "rf": {"trees": 5}}}),
    ],
)
def test_the_order_of_columns_and_rows_changes_nothing(family, settings):
    train, validation = trips(300, seed=0), trips(100, seed=1)
    reordered = LAYOUT.model_copy(
        update={"features": ("time", "changes", "cost", "mode"), "context": ("age", "income")}
    )
    one, other = (
        make_model(family, **settings)
        .fit(layout.sets(frame), layout.sets(validation))
        .predict_proba(validation)
        for layout, frame in [(LAYOUT, train), (reordered, train[::-1])]
    )
    np.testing.assert_allclose(one, other, atol=1e-9)
