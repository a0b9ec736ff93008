"""Which sessions count as earlier, and that no other does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tripchoice import InputError, MultinomialLogit, load_model
from tripchoice.choice.history import timeline
from tripchoice.choice.splits import split
from tripchoice.errors import DataWarning


def features(model, table):
    """The terms of history, by row of the table."""
    sets = model.with_own_values(model.sets_to_score(table))
    terms = [part.term for part in model.design_.parts if "who" in part.term.sources]
    columns = {term.name: sets.in_table_order(term.values(sets)) for term in terms}
    return pd.DataFrame(columns, getattr(table, "index", None))


def with_other_choices(frame, where):
    moved = frame.groupby("session").chosen.transform(lambda marks: np.roll(marks, 1))
    return frame.assign(chosen=moved.where(where, frame.chosen))


def test_features_are_those_that_pandas_gives(model, trips):
    booked = trips[trips.chosen == 1]
    last = booked.set_index("session").groupby("who").carrier.shift()
    pairs = trips.reset_index().merge(booked[["who", "carrier", "day"]], on=["who", "carrier"])
    times = pairs[pairs.day_y < pairs.day_x].groupby("index").size().reindex(trips.index).fillna(0)
    found = features(model, trips)
    assert_array_equal(found.carrier_last_by_who, trips.carrier == trips.session.map(last))
    assert_allclose(found.carrier_times_by_who, np.log1p(times), rtol=1e-6)
    assert {"price_taste_of_who", "stops_taste_of_who"} <= set(found)


@pytest.mark.parametrize("day", [0, 4, 9, 10])
def test_no_own_or_later_choice_changes_a_sessions_features(model, trips, day):
    before, changed = features(model, trips), with_other_choices(trips, trips.day >= day)
    after = features(model, changed)
    assert_array_equal(after[trips.day <= day], before[trips.day <= day])
    assert (after[trips.day > day] != before[trips.day > day]).any().all()


def test_the_model_remembers_what_a_table_leaves_out(model, trips, tmp_path):
    model.save(tmp_path / "model")
    loaded, whole = load_model(tmp_path / "model"), features(model, trips)
    blind = trips.drop(columns="chosen")
    parts = [
        trips[trips.day >= 9],
        trips[trips.day >= 5],
        blind[blind.day <= 9],
        blind[blind.day == 3],
    ]
    for part in parts:
        assert_array_equal(features(loaded, part), whole.loc[part.index])
    assert b"traveller-" not in (tmp_path / "model").read_bytes()


def test_sessions_held_out_at_random_see_only_their_past(trips, layout):
    sets = layout.sets(trips)
    held = np.random.default_rng(0).random(len(sets)) < 0.3
    model = MultinomialLogit().fit(sets.take(~held))
    part = sets.take(held)
    expected = features(model, trips).iloc[np.sort(part.rows)]
    assert_array_equal(features(model, part), expected)
    changed = layout.sets(with_other_choices(trips, trips.day >= 6)).take(held)
    early = (trips.day.iloc[np.sort(part.rows)] <= 6).to_numpy()
    assert_array_equal(features(model, changed)[early], expected[early])
    assert len(model.memory_.events_["who"]["when"]) == (~held).sum()


def test_a_split_holds_out_the_latest_sessions(trips, layout):
    train, test = split(layout.sets(trips), 0.25)
    assert train.ids.max() < test.ids.min()


def test_validation_choices_are_remembered_too(model, trips, layout):
    parts = [layout.sets(trips[trips.day.between(*days)]) for days in ((0, 6), (7, 8))]
    validated = MultinomialLogit().fit(*parts)
    later = trips[trips.day == 9]
    assert_array_equal(*(features(each, later).carrier_times_by_who for each in (validated, model)))


def test_shuffled_rows_go_by_time_or_else_by_id(model, trips):
    shuffled = trips.sample(frac=1, random_state=0)
    if model.layout_.time:
        found = features(model, shuffled.assign(session="s" + shuffled.session.astype(str)))
    else:
        with pytest.warns(DataWarning, match="order of their ids"):
            found = features(model, shuffled)
    # With other ids, the remembered sessions would count beside the table's.
    name = "carrier_last_by_who"
    assert_array_equal(found[name].sort_index(), features(model, trips)[name])


def test_sessions_of_one_moment_do_not_see_each_other(trips, untimed):
    tied = trips.assign(when=trips.when.where(trips.day != 1, trips.when.min()))
    model = MultinomialLogit().fit(untimed.model_copy(update={"time": "when"}).sets(tied))
    found = features(model, tied)
    assert not found.carrier_times_by_who[tied.day <= 1].any()
    assert_allclose(features(model, tied[::-1]).sort_index(), found, atol=1e-5)


def test_only_the_latest_choices_are_kept_and_count(trips, untimed, monkeypatch):
    monkeypatch.setattr(timeline, "WINDOW", 4)
    model = MultinomialLogit().fit(
        untimed.model_copy(update={"time": "when"}).sets(trips[trips.day < 11])
    )
    assert len(model.memory_.events_["who"]["when"]) == 50 * 4
    last = trips[trips.day == 11]
    assert_array_equal(features(model, last), features(model, trips).loc[last.index])


def test_faults_name_their_cure(model, trips, untimed):
    with pytest.raises(InputError, match="no column 'who'"):
        untimed.sets(trips.drop(columns="who"))
    with pytest.raises(InputError, match="'who' differs within session"):
        untimed.sets(trips.assign(who=trips.index))
    undated = trips.assign(when=trips.when.where(trips.session != 7))
    with pytest.raises(InputError, match="'when' is blank in session 7"):
        MultinomialLogit().fit(untimed.model_copy(update={"time": "when"}).sets(undated))
    with pytest.raises(InputError, match=r"history=\['who'\]"):
        model.predict_proba(untimed.model_copy(update={"history": ()}).sets(trips))
    with pytest.warns(DataWarning, match="no column 'who'"):
        unnamed = model.predict_proba(trips.drop(columns="who"))
    assert_array_equal(unnamed, model.predict_proba(trips.assign(who=None)))
