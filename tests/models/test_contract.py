"""What every family promises."""

import numpy as np
import pandas as pd
import pytest
from choice_data import QUICK, as_sets, logit_choices, true_utility

from tripchoice import InputError, Segmented, evaluate, load_model, make_model
from tripchoice.choice.metrics import nll
from tripchoice.errors import TripchoiceError

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
NAMES = [*QUICK, "segmented"]


def new_model(name):
    return (
        Segmented(model="boosted", settings=QUICK["boosted"])
        if name == "segmented"
        else make_model(name, **QUICK[name])
    )


def with_market(frame):
    return frame.assign(market=np.where(frame.session % 2, "PAR-NYC", "LON-MAD"))


TRAIN, TEST = with_market(logit_choices(700)), with_market(logit_choices(400, seed=1))


def sets_of(frame):
    return as_sets(frame, market="market")


@pytest.fixture(scope="module", params=NAMES)
def model(request):
    return new_model(request.param).fit(sets_of(TRAIN))


def assert_probabilities(probabilities, frame):
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(pd.Series(probabilities).groupby(frame.session.to_numpy()).sum(), 1)


def test_accuracy_lies_between_chance_and_the_truth(model):
    sets = sets_of(TEST)
    best, chance = nll(sets, true_utility(TEST)), nll(sets, np.zeros(len(TEST)))
    share_of_gap = {"cheapest": 0.25, "shortest": 0.1}.get(model.name, 0.7)
    assert best - 0.03 < evaluate(model, sets)["nll"] < chance - share_of_gap * (chance - best)


def test_predictions_follow_the_rows_and_need_no_choice(model):
    shuffled = TEST.sample(frac=1, random_state=0).drop(columns="chosen")
    expected = model.predict_proba(sets_of(TEST))[shuffled.index]
    np.testing.assert_allclose(
        model.predict_proba(as_sets(shuffled, choice=None, market="market")), expected, atol=1e-5
    )
    np.testing.assert_allclose(model.predict_proba(shuffled), expected, atol=1e-5)


def test_training_does_not_depend_on_the_order_of_rows(model):
    again = new_model(model.name).fit(sets_of(TRAIN.sample(frac=1, random_state=0)))
    np.testing.assert_allclose(again.predict_proba(TEST), model.predict_proba(TEST), atol=1e-4)


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(TEST), model.predict_proba(TEST))
    assert (loaded.version, loaded.settings) == (model.version, model.settings)


def awkward(frame, unit=1):
    frame = frame.assign(session="s" + frame.session.astype(str), price=frame.price * unit)
    frame.loc[frame.session == "s1", "price"] = 0
    frame.loc[frame.session == "s2", "price"] = 7e6
    frame.loc[frame.session == "s3", "price"] = np.nan
    frame.loc[::17, ["duration", "carrier"]] = np.nan
    frame.loc[frame.session == "s4", "income"] = np.nan
    return frame[(frame.session != "s5") | (frame.chosen == 1)]


def test_awkward_and_unseen_values_are_scored(model):
    frame = awkward(TEST).replace({"carrier": {"AF": "ZZ"}, "market": {"PAR-NYC": "NEW"}})
    probabilities = model.predict_proba(frame)
    assert_probabilities(probabilities, frame)
    assert probabilities[frame.session == "s5"] == [1]


@pytest.mark.parametrize("name", NAMES)
def test_awkward_and_degenerate_columns_are_learnt_from(name):
    frame = awkward(TRAIN[TRAIN.session < 150], unit=50_000).assign(
        twice=lambda f: 2 * f.stops, flat=1.0, blank=np.nan
    )
    features = ["price", "duration", "stops", "carrier", "twice", "flat", "blank"]
    sets = as_sets(frame, features=features, market="market")
    assert_probabilities(new_model(name).fit(sets).predict_proba(sets), frame)


def test_no_rows_give_no_probabilities(model):
    assert model.predict_proba(TEST[:0]).shape == (0,)


def test_a_missing_column_is_named(model):
    with pytest.raises(InputError, match="'price'"):
        model.predict_proba(TEST.drop(columns="price"))


@pytest.mark.parametrize("name", NAMES)
def test_misuse_gets_a_clear_error(name):
    with pytest.raises(TripchoiceError, match="not fitted"):
        new_model(name).predict_proba(TEST)
    with pytest.raises(InputError, match="No session has a choice"):
        new_model(name).fit(sets_of(TRAIN.assign(chosen=0)))
