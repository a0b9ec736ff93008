import numpy as np
import pandas as pd
import pytest
from choice_data import QUICK
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import ndcg_score

from tripchoice import ChoiceSets, InputError, MultinomialLogit, evaluate, make_model
from tripchoice.choice.metrics import session_scores

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")

COLUMNS = [f"x{number}" for number in range(12)]
TASTES, OTHER_TASTES = np.random.default_rng(0).normal(0, 0.45, (2, len(COLUMNS)))


def searches(sessions, booked, click_tastes=0.6 * TASTES):
    """Eight offers each. Only the first searches are booked, and every booked offer is clicked."""
    random = np.random.default_rng(sessions)
    x = random.normal(size=(sessions, 8, len(COLUMNS)))
    utility = x @ TASTES + random.gumbel(size=(sessions, 8))
    chosen = utility == utility.max(axis=1, keepdims=True)
    chosen[booked:] = False
    clicked = chosen | (x @ click_tastes + random.logistic(size=(sessions, 8)) > 2)
    frame = pd.DataFrame(x.reshape(-1, len(COLUMNS)), columns=COLUMNS)
    session, place = np.divmod(frame.index, 8)
    marks = {"chosen": chosen.ravel(), "clicked": clicked.ravel()}
    return frame.assign(session=session, nest=place % 2, **marks)


def as_sets(frame, **more):
    columns = {"session": "session", "choice": "chosen", "features": COLUMNS, "labels": ["nest"]}
    return ChoiceSets.from_frame(frame, **columns | more)


TEST = searches(800, 800)


@pytest.mark.parametrize("family", ["mnl", "nested", "lcm", "mixed", "boosted", "rf", "pointer"])
def test_clicks_help_where_bookings_are_few(family):
    frame = searches(600, 60)
    own = {"nested": {"nest": "nest"}, "mixed": {"random": {"x0": "normal"}, "draws": 30}}
    settings = QUICK[family] | own.get(family, {})
    without, model = (
        make_model(family, **settings).fit(as_sets(frame, clicks=clicks))
        for clicks in (None, "clicked")
    )
    assert evaluate(model, TEST)["nll"] < evaluate(without, TEST)["nll"] - 0.01


@pytest.mark.parametrize(
    "click_tastes", [0 * TASTES, -TASTES, OTHER_TASTES], ids=["noise", "opposite", "other"]
)
def test_useless_clicks_change_nothing(click_tastes):
    frame = searches(600, 100, click_tastes)
    models = [MultinomialLogit().fit(as_sets(frame, clicks=name)) for name in (None, "clicked")]
    pd.testing.assert_frame_equal(*(model.summary() for model in models))


def test_statistics_errors_and_scale_are_those_of_bookings():
    frame = searches(1_500, 200, 0.4 * TASTES)
    model = MultinomialLogit().fit(as_sets(frame, clicks="clicked"))
    booked = frame[frame.session < 200]
    x = booked[COLUMNS].to_numpy().reshape(200, 8, -1)
    shares = softmax(x @ model.coefficients_, axis=1)
    assert model.statistics().n_sessions == 200
    assert model.log_likelihood_ == pytest.approx(np.log(shares.ravel()[booked.chosen]).sum())
    centred = x - (shares[..., None] * x).sum(axis=1, keepdims=True)
    information = np.einsum("so,soj,sok->jk", shares, centred, centred)
    assert_allclose(
        model.summary().std_error, np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-3
    )
    # Sharpening or flattening the utilities gains next to nothing on the bookings.
    assert (centred @ model.coefficients_).ravel()[booked.chosen].mean() == pytest.approx(
        0, abs=0.05
    )
    assert not np.allclose(
        model.coefficients_, MultinomialLogit().fit(as_sets(frame)).coefficients_, atol=0.02
    )


def test_scoring_never_reads_them():
    model = MultinomialLogit().fit(as_sets(searches(600, 60), clicks="clicked", no_purchase=True))
    expected = model.predict_proba(TEST.drop(columns="clicked"))
    assert_array_equal(model.predict_proba(TEST.assign(clicked="not yet")), expected)
    assert expected.sum() / 800 == pytest.approx(0.1, abs=0.02)


def test_the_effects_of_ids_learn_from_clicks():
    random = np.random.default_rng(0)
    frame = searches(2_000, 2_000)
    frame["hotel"] = random.integers(150, size=len(frame))
    utility = frame.x0 + random.normal(size=150)[frame.hotel]
    noisy = utility + random.gumbel(size=len(frame))
    frame["chosen"] = noisy == noisy.groupby(frame.session).transform("max")
    frame["clicked"] = utility + random.logistic(size=len(frame)) > 2
    train = frame[frame.session < 1_200].assign(chosen=frame.chosen & (frame.session < 150))
    columns = {"features": ["x0", "hotel"], "categorical": ["hotel"], "engineered": True}
    models = [
        MultinomialLogit().fit(as_sets(train, clicks=name, **columns)) for name in (None, "clicked")
    ]
    without, nll = (evaluate(model, frame[frame.session >= 1_200])["nll"] for model in models)
    assert nll < without - 0.1


def test_a_mistaken_column_is_refused():
    with pytest.raises(InputError, match="no column 'klick'"):
        MultinomialLogit().fit(as_sets(TEST, clicks="klick"))
    with pytest.raises(InputError, match="holds the clicks"):
        as_sets(TEST, clicks="x0")


@pytest.mark.parametrize("clicks", [None, "clicked"])
def test_ndcg_is_scikit_learns(clicks):
    frame = TEST[(TEST.session < 40) & (TEST.chosen | (TEST.x1 < 1))]
    tied = frame.x0.round().to_numpy()
    gain = np.maximum(5 * frame.chosen, frame.clicked * bool(clicks)).to_numpy()
    rows = frame.reset_index().groupby("session").indices.values()
    expected = [ndcg_score([gain[own]], [tied[own]]) for own in rows]
    sets = as_sets(frame, clicks=clicks)
    assert_allclose(session_scores(sets, tied).ndcg, expected)
    model = MultinomialLogit().fit(sets)
    scores = model.predict_proba(frame)
    expected = np.mean([ndcg_score([gain[own]], [scores[own]]) for own in rows])
    assert evaluate(model, frame)["ndcg"] == pytest.approx(expected)
