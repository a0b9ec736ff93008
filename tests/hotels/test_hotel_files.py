import numpy as np
import pandas as pd
import pytest

from tripchoice.errors import DataWarning, InputError
from tripchoice.hotels import Events, read_destinations, read_events
from tripchoice.hotels.cleaning import as_events
from tripchoice.hotels.params import SplitSettings
from tripchoice.hotels.splits import split_events

ODD = """\
,date_time,site_name,posa_continent,user_location_country,user_location_region,user_location_city,\
orig_destination_distance,user_id,is_mobile,is_package,channel,srch_ci,srch_co,srch_adults_cnt,srch_children_cnt,\
srch_rm_cnt,srch_destination_id,srch_destination_type_id,is_booking,cnt,hotel_continent,hotel_country,hotel_market,\
hotel_cluster
0,2014-08-11 07:46:59,2,3,66,348,48000,1023.0,12,0,1,9,2014-08-27,2014-08-31,2,0,1,8000,1,0,3,2,50,600,1
1,2014-08-11 08:00:00,2,3,66,348,48000,,12,0,1,9,,,2,0,1,8000,1,1,1,2,50,600,2
2,2014-08-12 08:00:00,2,3,66,348,48000,5.5,13,0,1,9,2014-09-05,2014-09-02,2,0,1,8000,1,1,1,2,50,600,3
3,2014-08-13 08:00:00,2,3,66,348,48000,5.5,14,0,1,9,2557-08-15,2557-08-17,2,0,1,8000,1,1,1,2,50,600,4
4,2014-08-14 08:00:00,2,3,66,348,48000,5.5,15,0,1,9,2161-10-00,2014-09-02,2,0,1,8000,1,1,1,2,50,600,5
5,2014-08-15 08:00:00,2,3,66,348,48000,5.5,16,0,1,9,2014-09-01,2014-09-02,2,0,1,8000,1,1,1,2,50,600,
6,2014-08-16 08:00:00,2,3,66,348,48000,5.5,17,0,1,9,2014-09-01,2041-09-02,-2,0,1,8000,1,1,1,2,50,,6
7,2014-08-17 08:00:00,2,3,66,34"""


def assert_same(one, other):
    assert one.columns.keys() == other.columns.keys()
    for name, column in one.columns.items():
        np.testing.assert_array_equal(column, other[name], name)


def test_odd_rows_are_handled_and_counted(tmp_path):
    (tmp_path / "odd.csv").write_text(ODD)
    with pytest.warns(DataWarning) as caught:
        events = read_events(tmp_path / "odd.csv")
    assert any("row 9" in str(warning.message) for warning in caught)
    assert events.census == {
        "rows": 8,
        "broken_rows": 1,
        "no_cluster": 1,
        "unreadable_values": 2,
        "missing_distance": 1,
        "missing_dates": 2,
        "absurd_years": 2,
        "check_out_before_check_in": 1,
        "missing_other": 1,
        "shared_user": 0,
    }
    assert events["hotel_cluster"].tolist() == [1, 2, 3, 4, 5, 6]
    assert events["nights"].tolist() == [4, -1, -1, -1, -1, -1]
    assert events["lead"].tolist() == [16, -1, 24, -1, -1, 16]
    assert (events["distance_band"][0], events["month"][0], events["weekday"][0]) == (20, 7, 2)


def test_files_frames_and_dicts_give_the_same_events(frame, tmp_path):
    events = as_events(frame, labelled=True)
    frame.rename(columns=str.upper).to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    events.to_frame().to_parquet(tmp_path / "b.parquet")
    assert_same(read_events(tmp_path / "a.csv"), events)
    assert_same(read_events(tmp_path / "b.parquet"), events)
    rows = (
        frame[:3].astype(dict.fromkeys(["date_time", "srch_ci", "srch_co"], str)).to_dict("records")
    )
    assert_same(as_events(rows), events.searches().take(slice(3)))
    assert_same(as_events(rows[0]), events.searches().take(slice(1)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.drop(columns="hotel_cluster"), "hotel_cluster"),
        (lambda frame: frame.drop(columns="srch_destination_id"), "srch_destination_id"),
        (
            lambda frame: frame.assign(hotel_market="Paris"),
            "row 2: 'Paris' in column 'hotel_market'",
        ),
        (lambda frame: frame[:0], "no rows"),
    ],
)
def test_unusable_files_are_refused(frame, tmp_path, spoil, message):
    spoil(frame[:20]).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(InputError, match=f"bad.csv.*{message}"):
        read_events(tmp_path / "bad.csv")


def test_a_bad_value_in_a_search_names_its_field():
    place = {"srch_destination_id": 1, "hotel_market": 2, "hotel_country": 3}
    for name, value in {"srch_ci": "soon", "user_id": "me"}.items():
        with pytest.raises(InputError, match=name):
            as_events(place | {name: value})


def test_a_destination_with_two_descriptions_is_refused(tmp_path):
    pd.DataFrame({"srch_destination_id": [1, 2, 2], "d1": [0.1, 0.2, 0.3]}).to_csv(
        tmp_path / "d.csv", index=False
    )
    with pytest.raises(InputError, match=r"d\.csv: Destination 2"):
        read_destinations(tmp_path / "d.csv")


def test_splits_keep_the_future_and_the_test_users_out(frame):
    events = as_events(frame.assign(date_time=frame.date_time.mask(frame.index < 7)), labelled=True)
    train, test, unused = split_events(events, SplitSettings(by="time"))
    assert 0 < train["time"].min() < train["time"].max() < test["time"].min()
    assert len(test) == pytest.approx(0.2 * frame.is_booking.sum(), abs=4)
    assert unused["undated_rows"] == 7
    assert len(train) + len(test) + sum(unused.values()) == len(frame)
    train, test, _ = split_events(events, SplitSettings(by="user", fold=1))
    assert (
        set(test["user_id"] % 5) == {1}
        and 1 not in train["user_id"] % 5
        and test["is_booking"].all()
    )


def test_the_real_files_load(real_data):
    census = read_events(real_data / "hotels/events.csv.gz").census
    raw = pd.read_csv(real_data / "hotels/events.csv.gz")
    assert (census["rows"], census["missing_distance"], census["missing_dates"]) == (
        55_566,
        19_063,
        6,
    )
    assert census["check_out_before_check_in"] == (raw.srch_co < raw.srch_ci).sum() > 0
    assert len(read_events(real_data / "hotels/unlabelled.csv", labelled=False)) == 1_000


def test_folds_of_different_seeds_are_independent():
    events = Events({"user_id": np.arange(40_000)})
    cells = pd.crosstab(events.folds(10, seed=1), events.folds(8, seed=2)).to_numpy()
    assert cells.shape == (10, 8) and np.abs(cells - 500).max() < 100
