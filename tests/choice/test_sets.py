import numpy as np
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices

from tripchoice import InputError, MultinomialLogit, find_layout, read_sets, wide_to_long
from tripchoice.choice.splits import split
from tripchoice.errors import DataWarning


@pytest.fixture
def frame():
    return logit_choices(60)


def test_interleaved_rows_come_together_and_lead_back(frame):
    shuffled = frame.sample(frac=1, random_state=0)
    sets = as_sets(shuffled)
    assert sorted(sets.groups.sizes) == sorted(frame.groupby("session").size())
    np.testing.assert_array_equal(sets.in_table_order(sets.features["price"]), shuffled.price)


def test_canonical_order_ignores_the_order_of_rows(frame):
    one, other = (
        as_sets(frame).canonical(),
        as_sets(frame.sample(frac=1, random_state=1)).canonical(),
    )
    np.testing.assert_array_equal(one.features["price"], other.features["price"])
    np.testing.assert_array_equal(one.chosen, other.chosen)


def test_text_ids_and_a_carrier_called_na_survive_a_file(frame, tmp_path):
    frame.assign(session="0" + frame.session.astype(str)).to_csv(
        tmp_path / "offers.csv", index=False
    )
    sets = read_sets(tmp_path / "offers.csv", as_sets(frame).layout)
    assert sets.features["carrier"].levels == ["AF", "BA", "NA"]
    assert sets.ids[7] == "07"


def test_letter_case_and_padding_make_no_new_level(frame):
    sloppy = frame.assign(
        carrier=frame.carrier.where(frame.index % 7 > 0, " " + frame.carrier.str.lower())
    )
    model = MultinomialLogit().fit(as_sets(sloppy))
    pd.testing.assert_frame_equal(model.summary(), MultinomialLogit().fit(as_sets(frame)).summary())
    np.testing.assert_array_equal(
        model.predict_proba(frame.assign(carrier=frame.carrier.str.lower())),
        model.predict_proba(frame),
    )


@pytest.mark.parametrize(
    "spell", [bool, float, lambda c: "Yes" if c else "no", lambda c: "TRUE" if c else "FALSE"]
)
def test_choices_may_be_spelt_in_many_ways(frame, spell):
    np.testing.assert_array_equal(
        as_sets(frame.assign(chosen=frame.chosen.map(spell))).chosen, frame.chosen
    )


def test_sessions_with_no_choice_are_counted_left_out_of_training_and_still_scored(frame):
    frame.loc[frame.session < 3, "chosen"] = 0
    sets = as_sets(frame)
    assert sets.census()["sessions_with_no_choice"] == 3
    with pytest.warns(DataWarning, match="3 of 60 sessions have no choice"):
        model = MultinomialLogit().fit(sets)
    without = MultinomialLogit().fit(as_sets(frame[frame.session >= 3]))
    assert model.log_likelihood_ == pytest.approx(without.log_likelihood_)
    assert model.predict_proba(sets).sum() == pytest.approx(60)


def test_several_chosen_offers_each_count_as_a_choice(frame):
    frame.loc[frame.session == 5, "chosen"] = 1
    with pytest.warns(DataWarning, match=r"1 sessions have several chosen offers.*: 5"):
        sets = as_sets(frame)
    assert sets.census()["sessions_with_several_choices"] == 1
    assert sets.choice_weight[5] == (frame.session == 5).sum()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("price", np.inf, "'price', row 4 holds 'inf'"),
        ("price", "12O", "'price', row 4 holds '12O', among numbers"),
        ("chosen", -1, "'chosen', row 4"),
        ("chosen", "maybe", "'chosen', row 4 holds 'maybe'"),
        ("session", None, "'session', row 4.*needs an id"),
    ],
)
def test_a_bad_value_is_named_with_its_row(frame, column, value, message):
    frame[column] = frame[column].astype(object)
    frame.loc[3, column] = value
    with pytest.raises(InputError, match=message):
        as_sets(frame)


def test_bad_columns_are_named(frame):
    with pytest.raises(InputError, match=r"no column 'prize'. Did you mean 'price'"):
        as_sets(frame, features=["prize"])
    with pytest.raises(InputError, match="'chosen' is the choice"):
        as_sets(frame, features=["price", "chosen"])
    with pytest.raises(InputError, match="'price' differs within session"):
        as_sets(frame, weight="price")


def test_splits_go_by_time_and_else_keep_people_whole(frame):
    frame["at"] = pd.Timestamp("2026-01-01") - pd.to_timedelta(frame.session, "D")
    train, test = split(as_sets(frame, time="at"))
    assert (len(train), len(test)) == (48, 12)
    assert train.time.max() < test.time.min()
    train, test = split(as_sets(frame.assign(person=frame.session // 4), panel="person"))
    assert not set(train.panel) & set(test.panel)
    np.testing.assert_array_equal(split(as_sets(frame), fold=2)[1].ids, np.arange(2, 60, 5))


def test_wide_tables_become_long():
    wide = pd.DataFrame(
        {"mode": [1, 2], "car_cost": [5, 6], "bus_cost": [2, 3], "wait": [9, 8], "has_car": [1, 0]}
    )
    shape = {
        "alternatives": {1: {"cost": "car_cost"}, 2: {"cost": "bus_cost", "wait": "wait"}},
        "available": {1: "has_car"},
    }
    long = wide_to_long(wide, choice="mode", **shape)
    assert long[["session", "chosen", "cost", "wait"]].to_numpy().tolist() == [
        [0, True, 5, 0],
        [0, False, 2, 9],
        [1, True, 3, 8],
    ]
    with pytest.raises(InputError, match="row 2"):
        wide_to_long(wide.assign(mode=1), choice="mode", **shape)
    with pytest.raises(InputError, match=r"`available` names '1'.*Choose from: 1, 2"):
        wide_to_long(wide, choice="mode", **shape | {"available": {"1": "has_car"}})


def test_all_the_real_itineraries_load(real_data):
    sets = read_sets(real_data / "choice/itineraries.csv.gz", find_layout("amadeus"))
    assert (len(sets), sets.n_offers, len(sets.market_sizes())) == (615, 20_144, 91)
    assert sets.census()["sessions_with_one_offer"] == 3
