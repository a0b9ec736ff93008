"""Session ids that are reused across people, files and stretches of one table."""

import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices

from tripchoice import InputError, MultinomialLogit, evaluate, rank_table, read_sets

FRAME = logit_choices(240)
TASKS = FRAME.assign(person=FRAME.session // 8, session=FRAME.session % 8 + 1)
DAYS = [
    FRAME[FRAME.session // 80 == day].assign(session=lambda f: f.session % 80) for day in range(3)
]
MODEL = MultinomialLogit().fit(as_sets(FRAME))


def write(folder, frames):
    for number, frame in enumerate(frames):
        frame.to_csv(folder / f"{number}.csv", index=False)
    return folder


def test_a_session_is_a_person_and_a_task():
    model = MultinomialLogit().fit(as_sets(TASKS, panel="person"))
    assert model.log_likelihood_ == pytest.approx(MODEL.log_likelihood_)
    np.testing.assert_allclose(rank_table(model, TASKS).probability, MODEL.predict_proba(FRAME))
    assert as_sets(TASKS, panel="person").ids[9] == "1/2"


def test_tasks_without_their_person_are_refused():
    with pytest.raises(InputError, match=r"'session' reuses ids.*`panel`"):
        as_sets(TASKS)
    plain = MultinomialLogit().fit(as_sets(TASKS, panel="person", context=[]))
    with pytest.raises(InputError, match="reuses ids"):
        plain.predict_proba(TASKS.drop(columns=["person", "chosen"]))


def test_scoring_takes_people_without_a_name():
    named = FRAME.assign(person=FRAME.session // 8)
    model = MultinomialLogit().fit(as_sets(named, panel="person"))
    strangers = named.assign(person=named.person.where(named.session % 3 > 0))
    np.testing.assert_allclose(model.predict_proba(strangers), model.predict_proba(named))


@pytest.mark.parametrize(
    "order", [lambda f: f, lambda f: f.sort_values("session"), lambda f: f.sample(frac=1)]
)
def test_days_joined_into_one_table_are_refused(order):
    with pytest.raises(InputError, match="reuses ids"):
        as_sets(order(pd.concat(DAYS)))


@pytest.mark.parametrize("context", [[], ["income"]])
@pytest.mark.parametrize("shuffled", [False, True])
def test_daily_files_that_each_start_at_0_stay_apart(tmp_path, context, shuffled):
    days = [day.sample(frac=1, random_state=0) if shuffled else day for day in DAYS]
    sets = read_sets(write(tmp_path, days), as_sets(FRAME, context=context).layout)
    assert len(sets) == 240
    assert evaluate(MODEL, sets)["nll"] == pytest.approx(evaluate(MODEL, FRAME)["nll"])


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("part", [FRAME.index % 2, FRAME.index // 500, FRAME.carrier])
def test_files_that_share_out_the_same_sessions_stay_together(tmp_path, part, labelled):
    frame = FRAME if labelled else FRAME.drop(columns="chosen")
    folder = write(tmp_path, [rows for _, rows in frame.groupby(part)])
    assert sorted(read_sets(folder, MODEL.layout_).ids) == list(range(240))


def test_files_that_could_be_either_are_refused(tmp_path):
    folder = write(tmp_path, [day.drop(columns="chosen") for day in DAYS])
    with pytest.raises(InputError, match="Several files have the same ids"):
        read_sets(folder, as_sets(FRAME, context=[]).layout)


def test_a_table_made_of_one_block_per_carrier_is_ordinary():
    blocks = FRAME.sort_values(["carrier", "session"])
    assert len(as_sets(blocks)) == 240
    np.testing.assert_allclose(
        MODEL.predict_proba(blocks), MODEL.predict_proba(FRAME)[blocks.index]
    )
