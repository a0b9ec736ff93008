"""The chosen offer is the itinerary booked, in the search that showed it, and no taste of ours decides a doubt."""

import pandas as pd
import pytest

from tripchoice import MultinomialLogit
from tripchoice.flights.layouts import LAYOUTS
from tripchoice.flights.logs import ingest_day, match_files
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions
from tripchoice.tables import read_table

KLM = {"outbound_flights": "KL1224/KL641", "outbound_departure": "2026-04-16 06:00", "price": 480}
DELTA = {"outbound_flights": "DL263", "outbound_departure": "2026-04-16 07:00", "price": 610}
NEXT_DAY = {"outbound_departure": "2026-04-17 08:30", "outbound_arrival": "2026-04-17 10:45"}
SECOND = {"offer_id": 2}


def at(time):
    return {"searched_at": f"2026-03-05 {time}"}


# The rows logged under one search id, the booking, and the price and share of each offer of its session.
CASES = {
    "the id again on another route": (
        [{}, KLM | SECOND, DELTA | at("10:02") | {"destination": "BOS"}],
        {},
        {512.4: 1, 480: 0},
    ),
    "the id on another route at the same instant": (
        [{}, DELTA | SECOND | {"destination": "BOS"}],
        {},
        {512.4: 1},
    ),
    "the id again for other dates": ([{}, DELTA | NEXT_DAY | SECOND | at("10:02")], {}, {512.4: 1}),
    "the id again for the same dates": (
        [KLM, SECOND, DELTA | at("10:02"), KLM | SECOND | at("10:02") | {"price": 490}],
        {},
        {480: 0, 512.4: 1},
    ),
    "the id again with the booked flight at another fare": (
        [{}, KLM | SECOND, at("10:02") | {"price": 530}],
        {},
        {512.4: 1, 480: 0},
    ),
    "the id again an hour before": ([{}, DELTA | SECOND | at("09:00")], {}, {512.4: 1}),
    "the id again the day before": (
        [{}, DELTA | SECOND | {"searched_at": "2026-03-04 10:00"}],
        {},
        {512.4: 1},
    ),
    "the id at another office": ([{}, DELTA | SECOND | {"office": "ELSE"}], {}, {512.4: 1}),
    "a one-way half beside the round trip": (
        [
            {},
            SECOND
            | {"inbound_flights": "", "inbound_departure": "", "inbound_arrival": "", "price": 200},
        ],
        {},
        {512.4: 1},
    ),
    "flights spelt otherwise in each log": (
        [
            {"inbound_flights": "KL642-AF1241"},
            SECOND | {"inbound_flights": "DL9 DL2241", "price": 500},
        ],
        {"inbound_flights": "klm 0642 + AFR1241", "price": ""},
        {512.4: 1, 500: 0},
    ),
    "a booking that names only carriers": (
        [{}, SECOND | {"inbound_flights": "DL9/DL2241", "price": 500}],
        {"inbound_flights": "KL/AF", "price": ""},
        {512.4: 1, 500: 0},
    ),
    "an impossible offer": (
        [{}, KLM | SECOND | {"outbound_arrival": "2026-04-15 10:45"}],
        {},
        {512.4: 1},
    ),
    "flexible dates": ([{}, DELTA | NEXT_DAY | SECOND], {}, {512.4: 1, 610: 0}),
    "three pages, past midnight": (
        [
            KLM | at("23:54"),
            SECOND | at("23:58"),
            DELTA | {"offer_id": 3, "searched_at": "2026-03-06 00:02"},
        ],
        {"booked_at": "2026-03-06 00:10"},
        {480: 0, 512.4: 1, 610: 0},
    ),
    "one offer id for three itineraries": ([KLM, {}, DELTA], {}, {480: 0, 512.4: 1, 610: 0}),
    "an offer logged twice": ([{}, KLM | SECOND, at("10:01")], {"price": ""}, {512.4: 1, 480: 0}),
    "two fares and no price": (
        [{"price": 500}, SECOND | {"price": 540}],
        {"price": ""},
        {500: 0.5, 540: 0.5},
    ),
    "two fares, the dearer first": (
        [{"price": 540}, SECOND | {"price": 500}],
        {"price": ""},
        {540: 0.5, 500: 0.5},
    ),
    "two fares under one offer id": (
        [{"price": 500}, {"price": 540}],
        {"price": ""},
        {500: 0.5, 540: 0.5},
    ),
    "two fares, stamped a second apart": (
        [{"price": 500}, SECOND | {"price": 540} | at("10:00:01")],
        {"price": ""},
        {500: 0.5, 540: 0.5},
    ),
    "two fares, and the price of the dearer": (
        [{"price": 500}, SECOND | {"price": 540}],
        {"price": 540},
        {500: 0, 540: 1},
    ),
    "a codeshare of the booked flight": (
        [{}, SECOND | {"outbound_flights": "DL8517", "price": 450}],
        {"price": ""},
        {512.4: 1, 450: 0},
    ),
}


@pytest.fixture(scope="module")
def sessions(tmp_path_factory, new_desk):
    """All cases in one run and in a store, each at an office of its own."""
    desk = new_desk(tmp_path_factory.mktemp("labels"))
    offers, bookings = [], []
    for number, (name, (shown, booked, _)) in enumerate(CASES.items()):
        own = {"office": f"OFF{number}"}
        offers += [own | row for row in shown]
        bookings.append(own | {"booking_id": name} | booked)
    desk.write(offers, bookings).match()
    ingest_day(desk.searches, desk.bookings, desk.folder / "store", "2026-03-05")
    return desk.read("sessions"), read_table(desk.folder / "store" / "sessions")


@pytest.mark.parametrize("name", CASES)
def test_the_session_and_its_labels(sessions, name):
    for table in sessions:
        session = table[table["session_id"] == name]
        assert sorted(zip(session["price"], session["chosen"], strict=True)) == sorted(
            CASES[name][2].items()
        )


def test_a_match_in_doubt_names_its_search_and_no_offer(desk):
    assert desk.write([{"price": 500}, SECOND | {"price": 540}], [{"price": ""}]).match() == {
        "B1": ("S1", None)
    }
    match = desk.read("matches").iloc[0]
    assert match["search_confidence"] > 0.99
    assert match["confidence"] == pytest.approx(0.5, abs=0.01)


def test_files_without_times_that_use_the_same_ids_are_kept_apart(desk):
    desk.write([{}, KLM | SECOND])
    folder = desk.folder / "searches"
    folder.mkdir()
    desk.searches.rename(folder / "monday.csv")
    desk.write([DELTA, DELTA | {"offer_id": 3}]).searches.rename(folder / "tuesday.csv")
    desk.searches = folder
    assert desk.match({"search_layout": {"columns": {"searched_at": None}}}) == {"B1": ("S1", "1")}
    assert desk.read("sessions")["price"].tolist() == [512.4, 480]


def test_midt_rows_tell_journeys_apart_by_their_arrival(desk):
    """The route names one stop of two. Another journey leaves at the same minute, with one stop."""
    one_way = dict.fromkeys(["inbound_flights", "inbound_departure", "inbound_arrival"], "")
    quick = one_way | {"outbound_flights": "AF1/AF2", "outbound_arrival": "2026-04-16 14:00"}
    slow = (
        one_way
        | SECOND
        | {"outbound_flights": "AF1/AF3/AF4", "outbound_arrival": "2026-04-17 02:00"}
    )
    desk.write([quick, slow])
    row = {
        "act_date": "2026-03-05",
        "pos_oid": "OFF1",
        "brd_port": "CDG",
        "off_port": "JFK",
        "route": "CDGAMSJFK",
    }
    row |= {"carrier": "AF", "pax": 1}
    timed = {"rloc": "timed", "brd_time": "2026-04-16 08:30", "off_time": "2026-04-17 02:00"}
    dated = {"rloc": "dated", "brd_time": "2026-04-16 00:00", "off_time": "2026-04-17 00:00"}
    pd.DataFrame([row | timed, row | dated]).to_csv(desk.bookings, index=False)
    desk.match(min_confidence=0)
    assert desk.read("sessions")["chosen"].tolist() == [0, 1, 0, 1]


def tastes(sessions):
    layout = LAYOUTS["flights"]
    model = MultinomialLogit(features="given").fit(layout.sets(sessions))
    return model.summary()["estimate"][["price", "trip_minutes"]]


@pytest.mark.parametrize("style", ["full", "midt"])
def test_tastes_from_matched_logs_agree_with_those_from_the_true_labels(tmp_path, style):
    settings = SimulatorSettings(sessions=4000, seed=7, world_seed=7, bookings=style)
    logs = simulate_logs(tmp_path, settings, "parquet")
    match_files(logs["searches"], logs["bookings"], tmp_path / "out")
    found = tastes(read_table(tmp_path / "out" / "sessions.parquet"))
    pd.testing.assert_series_equal(found, tastes(simulate_sessions(settings)), rtol=0.1, atol=0)
