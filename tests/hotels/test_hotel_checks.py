"""Events that would give a wrong model, or wrong recommendations, through files and through frames."""

import numpy as np
import pandas as pd
import pytest

from tripchoice.errors import InputError
from tripchoice.hotels import evaluate, make_hotel_model, read_events
from tripchoice.hotels.cleaning import as_events
from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.recommending import recommend_file


@pytest.fixture(scope="module")
def model(frame):
    return make_hotel_model("popularity").fit(frame)


def with_row(frame, **cells):
    return pd.concat([frame, pd.DataFrame([cells])], ignore_index=True)


SPOILT = {
    "totals": (lambda frame: with_row(frame, **frame.sum(numeric_only=True)), "totals"),
    "total of the clusters": (
        lambda frame: with_row(frame, hotel_cluster=frame.hotel_cluster.sum()),
        "totals",
    ),
    "code for unknown": (lambda frame: frame.replace({"hotel_cluster": {7: 999}}), "holds 999"),
    "bookings as 1 and 2": (
        lambda frame: frame.assign(is_booking=frame.is_booking + 1),
        "'is_booking' holds 2",
    ),
    "packages as 1 and 2": (
        lambda frame: frame.assign(is_package=frame.is_package + 1),
        "'is_package' holds 2",
    ),
    "rare Y": (
        lambda frame: frame.assign(is_booking=np.where(frame.index < 20, "Y", "")),
        "is_booking",
    ),
    "renamed flag": (
        lambda frame: frame.rename(columns={"is_booking": "booked"}),
        "'booked' may tell",
    ),
    "flag in words": (
        lambda frame: frame.assign(event=frame.is_booking.map({0: "click", 1: "sale"})).drop(
            columns="is_booking"
        ),
        "'event' may tell",
    ),
    "signed hashes": (
        lambda frame: frame.assign(user_id=frame.user_id - 50),
        "'user_id' holds values such as -50",
    ),
    "long hashes": (
        lambda frame: frame.assign(user_id=frame.user_id.astype(int) * 2**52),
        "at most 15 digits",
    ),
    "some ids as text": (
        lambda frame: frame.assign(
            user_id=frame.user_id.astype(str).mask(frame.index % 3 == 0, "guest")
        ),
        "user_id",
    ),
    "swapped dates": (
        lambda frame: frame.assign(srch_ci=frame.srch_co, srch_co=frame.srch_ci),
        "swapped",
    ),
    "old dates": (lambda frame: frame.assign(date_time=pd.Timestamp("1970-01-01")), "outside 1990"),
}


@pytest.mark.parametrize("door", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("fault", SPOILT)
def test_misleading_events_are_refused(frame, tmp_path, fault, door):
    spoil, message = SPOILT[fault]
    table = spoil(frame)
    if door != "frame":
        getattr(table, f"to_{door}")(tmp_path / f"events.{door}", index=False)
    with pytest.raises(InputError, match=message):
        make_hotel_model("popularity").fit(table if door == "frame" else read_events(tmp_path))


def test_a_row_of_totals_among_searches_gets_no_recommendation(model, frame, tmp_path):
    with_row(frame[:50].astype({"date_time": str}), date_time="Total", site_name=9).to_csv(
        tmp_path / "searches.csv"
    )
    with pytest.raises(InputError, match="row 52: this is a row of totals"):
        recommend_file(model, tmp_path / "searches.csv", tmp_path / "five.csv")


SAME = {
    "true and false": lambda frame: frame.assign(is_booking=frame.is_booking == 1),
    "1 and blank": lambda frame: frame.assign(
        is_booking=frame.is_booking.where(frame.is_booking == 1)
    ),
    "1 and -1": lambda frame: frame.assign(is_booking=2 * frame.is_booking.astype(int) - 1),
    "ids as 1.0": lambda frame: frame.astype(
        {"hotel_market": float, "hotel_cluster": float}
    ).astype({"hotel_market": str}),
    "capitals": lambda frame: frame.rename(columns=str.upper),
}


@pytest.mark.parametrize("way", SAME)
def test_other_spellings_give_the_same_model(model, frame, later, tmp_path, way):
    SAME[way](frame).to_csv(tmp_path / "events.csv")
    for events in (SAME[way](frame), read_events(tmp_path)):
        other = make_hotel_model("popularity").fit(events)
        np.testing.assert_allclose(other.predict_proba(later), model.predict_proba(later))


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_clicks_stay_clicks_in_a_partitioned_folder(frame, tmp_path, extension):
    for (booked, country), part in frame[:300].groupby(["is_booking", "hotel_continent"]):
        folder = tmp_path / f"is_booking={booked}" / f"hotel_continent={country}"
        folder.mkdir(parents=True)
        write = getattr(part.drop(columns=["is_booking", "hotel_continent"]), f"to_{extension}")
        write(folder / f"part-0.{extension}", index=False)
    events = read_events(tmp_path)
    assert sorted(events.bookings()["hotel_cluster"]) == sorted(
        frame[:300].query("is_booking == 1").hotel_cluster
    )
    assert sorted(events["hotel_continent"]) == sorted(frame[:300].hotel_continent)


def test_a_file_without_the_flag_among_files_with_it_is_refused(frame, tmp_path):
    frame[:50].to_csv(tmp_path / "a.csv")
    frame[50:99].drop(columns="is_booking").to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"b\.csv has no column 'is_booking'"):
        read_events(tmp_path)


def test_a_table_of_bookings_alone_needs_no_flag(frame):
    bookings = frame.drop(columns="is_booking").assign(booking_id=frame.index)
    assert as_events(bookings, labelled=True)["is_booking"].all()


def test_an_id_that_all_guests_share_is_no_person(frame, tmp_path):
    guests = frame.index % 2 == 0
    shared = frame.assign(user_id=np.where(guests, 0, frame.user_id + 1))
    shared.to_csv(tmp_path / "events.csv")
    for events in (as_events(shared, labelled=True), read_events(tmp_path)):
        assert events.census["shared_user"] == guests.sum()
        np.testing.assert_array_equal(events["user_id"] < 0, guests)


def test_a_table_numbered_unlike_the_training_events_is_refused(model, later):
    renumbered = later.assign(hotel_market=later.srch_destination_id + 10_000)
    for use in (model.recommend, model.predict_proba, lambda table: evaluate(model, table)):
        with pytest.raises(InputError, match="Only 0% of these searches"):
            use(renumbered)
    assert model.recommend(renumbered[:3]).shape == (3, 5)
    with pytest.raises(
        InputError, match=r"100% of the bookings have a 'hotel_cluster' that the model was not"
    ):
        evaluate(model, later.assign(hotel_cluster=later.hotel_cluster.astype(int) + 100))


def test_descriptions_of_other_destinations_are_refused(frame):
    described = Destinations().fit(
        pd.DataFrame({"srch_destination_id": [90_001, 90_002], "d1": [0.1, 0.2]})
    )
    with pytest.raises(InputError, match="among the destinations described"):
        make_hotel_model("popularity").fit(frame, described)
