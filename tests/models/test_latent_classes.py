"""The search for latent classes: its optimum, its number of classes, and panels."""

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, choose, logit_choices, offers

from tripchoice import ChoiceSets, LatentClassLogit, MultinomialLogit, evaluate
from tripchoice.errors import FitWarning


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(("classes", "best"), [(4, -4138.64), (5, -4028.36)])
def test_any_seed_reaches_the_best_optimum_on_electricity(real_data, classes, best, seed):
    frame = pd.read_csv(real_data / "choice/electricity.csv.gz")
    features = ["pf", "cl", "loc", "wk", "tod", "seas"]
    sets = ChoiceSets.from_frame(
        frame, session="chid", choice="choice", features=features, panel="id"
    )
    assert LatentClassLogit(n_classes=classes, seed=seed).fit(
        sets
    ).log_likelihood_ == pytest.approx(best, abs=0.01)


def test_no_class_is_invented():
    found = [
        LatentClassLogit().fit(as_sets(logit_choices(600, seed))).n_classes_ for seed in range(10)
    ]
    assert found == [1] * 10


def trips_for_work_and_pleasure(seed):
    frame = offers(3000, seed).assign(person=lambda f: f.session // 6)
    frame["work"] = (np.random.default_rng(seed).random(3000) < 0.4)[frame.session] * 1
    hurried, thrifty = (
        -0.003 * frame.price - 0.03 * frame.duration,
        -0.04 * frame.price - 0.002 * frame.duration,
    )
    frame = choose(frame, np.where(frame.work, hurried, thrifty), seed)
    return as_sets(frame, features=["price", "duration"], context=["work"], panel="person")


def test_twin_classes_are_told():
    with pytest.warns(FitWarning, match="are twins"):
        LatentClassLogit(n_classes=4, n_starts=2).fit(trips_for_work_and_pleasure(0))


def test_context_that_varies_within_a_person_is_scored_as_it_was_trained():
    train, test = trips_for_work_and_pleasure(0), trips_for_work_and_pleasure(1)
    model = LatentClassLogit(n_classes=2, ridge=0.1).fit(train)
    assert evaluate(model, train)["nll"] == pytest.approx(
        -model.log_likelihood_ / len(train), abs=0.01
    )
    assert evaluate(model, test)["nll"] < evaluate(MultinomialLogit().fit(train), test)["nll"] - 0.3
    assert "clustered_std_error" in model.summary()
