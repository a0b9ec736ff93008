import pandas as pd
import pytest
from support import run

from tripchoice.errors import DataWarning
from tripchoice.flights.logs import (
    MatchSettings,
    extract_logs,
    match_files,
    match_logs,
    score_matches,
)
from tripchoice.flights.logs.on_duckdb import duckdb_engine
from tripchoice.flights.simulator.logs import simulate_logs
from tripchoice.flights.simulator.sessions import simulate_sessions
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.tables import read_table

ONE_WAY = {"inbound_flights": "", "inbound_departure": ""}
LATER = "2026-03-07T09:00:00Z"
TWIN = {"offer_id": 2, "outbound_flights": "DL8517", "price": 530}
AGAIN = {"search_id": "S2", "searched_at": "2026-03-05T10:08:00Z", "price": 520}
FIRST = ("S1", "1")
# The offers shown, the booking's rows, and what must come of it.
CASES = {
    "airport and city": ([{}], [{"origin": "cdg", "destination": "NYC"}], FIRST),
    "padded flights": (
        [TWIN | {"price": 512.4}, {"offer_id": 3}],
        [{"outbound_flights": "af 0022"}],
        ("S1", "3"),
    ),
    "codeshare": (
        [{}],
        [{"outbound_flights": "DL8517", "inbound_flights": "DL9/KL2241", "price": ""}],
        FIRST,
    ),
    "both numbers on sale": (
        [{}, TWIN],
        [{"outbound_flights": "DL 8517", "price": ""}],
        ("S1", "2"),
    ),
    "no flights": (
        [{}, TWIN],
        [{"outbound_flights": "", "inbound_flights": "", "price": 530}],
        ("S1", "2"),
    ),
    "offset": ([{}], [{"booked_at": "2026-03-05 02:12:00-08:00"}], FIRST),
    "offset that puts it before": ([{}], [{"booked_at": "2026-03-05 10:12:00+01:00"}], "no_search"),
    "next day": ([{}], [{"booked_at": "2026-03-06 08:00", "price": 549}], FIRST),
    "too late": ([{}], [{"booked_at": LATER}], "no_search"),
    "repeated search": ([{}, AGAIN], [{"price": ""}], ("S2", "1")),
    "another traveller": ([{}, AGAIN], [{}], FIRST),
    "price of the party": ([{}, AGAIN], [{"price": 1024.8, "passengers": 2}], FIRST),
    "same figure in another currency": ([{}, AGAIN], [{"currency": "CHF"}], ("S2", "1")),
    "converted": (
        [{}, AGAIN | {"searched_at": "2026-03-05 10:01"}],
        [{"currency": "USD", "price": 640.5}],
        FIRST,
    ),
    "one way": ([{}, ONE_WAY | {"offer_id": 2, "inbound_arrival": ""}], [ONE_WAY], ("S1", "2")),
    "duplicates": ([{}, {}], [{}, {}], FIRST),
    "duplicate, cancelled": ([{}], [{}, {}, {"passengers": -1, "booked_at": LATER}], "cancelled"),
    "partly cancelled": ([{}], [{"passengers": 3}, {"passengers": -2, "booked_at": LATER}], FIRST),
    "bare cancellation": (
        [{}],
        [
            {},
            ONE_WAY
            | dict.fromkeys(["office", "origin", "outbound_departure"], "")
            | {"passengers": -1, "booked_at": LATER},
        ],
        "cancelled",
    ),
    "cancellation alone": ([{}], [{"passengers": -1}], "cancelled"),
    "exchange": (
        [
            {},
            {
                "search_id": "S2",
                "searched_at": "2026-03-07 08:55",
                "outbound_departure": "2026-04-16 06:00",
            },
        ],
        [
            {},
            {"passengers": -1, "booked_at": LATER},
            {"booked_at": LATER, "outbound_departure": "2026-04-16 06:00"},
        ],
        ("S2", "1"),
    ),
    "another office": ([{}], [{"office": "OFF2"}], "no_search"),
    "other dates": ([{}], [{"inbound_departure": "2026-04-21 17:00"}], "other_dates"),
    "not shown": ([{}], [{"outbound_departure": "2026-04-16 13:30"}], "not_offered"),
    "other legs": ([{}], [{"outbound_flights": "KL1224/KL641"}], "not_offered"),
    "nothing to choose by": (
        [{}, TWIN | {"price": 512.4}, TWIN | {"offer_id": 3, "price": 512.4}],
        [{"outbound_flights": ""}],
        ("S1", None),
    ),
    "the last of three searches": (
        [
            {"searched_at": f"2026-03-05 10:{minute:02}", "search_id": f"S{minute}"}
            for minute in (1, 2, 3)
        ],
        [{"booked_at": "2026-03-05 10:12"}],
        ("S3", "1"),
    ),
    "the very flights, though another airline has the fare": (
        [{"price": 499}, TWIN | {"price": 512.4}],
        [{}],
        FIRST,
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, new_desk):
    """All cases in one run, each at offices of its own."""
    desk, offers, bookings = new_desk(tmp_path_factory.mktemp("cases")), [], []
    for number, (name, (shown, booked, _)) in enumerate(CASES.items()):
        for rows, base, changes in (
            (offers, desk.offer, shown),
            (bookings, desk.booking | {"booking_id": name}, booked),
        ):
            rows += [
                row | {"office": row["office"] and f"{row['office']}-{number}"}
                for row in map(base.__or__, changes)
            ]
    offers = [row | {"search_id": f"{row['search_id']} {row['office']}"} for row in offers]
    found = desk.write(offers, bookings).match(rates={"usd": 0.8})
    return {
        name: end if isinstance(end, str) else (end[0].split()[0], end[1])
        for name, end in found.items()
    }


@pytest.mark.parametrize("name", CASES)
def test_case(outcomes, name):
    assert outcomes[name] == CASES[name][2]


def test_true_durations_across_zones_and_a_clock_change(desk):
    """New York to Paris overnight into summer time is 6h45, and the way back 7h45."""
    trip = {
        "origin": "NYC",
        "destination": "CDG",
        "outbound_departure": "2026-03-28 19:25",
        "inbound_departure": "2026-04-07 18:55",
    }
    offer = trip | {"outbound_arrival": "2026-03-29 08:10", "inbound_arrival": "2026-04-07 20:40"}
    one_way = (
        offer
        | ONE_WAY
        | {"search_id": "S2", "inbound_arrival": "", "outbound_arrival": "2026-03-29T06:10Z"}
    )
    desk.write([one_way, offer], [trip, trip | ONE_WAY | {"booking_id": "B2"}]).match()
    sessions = desk.read("sessions").astype(object).where(lambda frame: frame.notna(), None)
    assert sessions.loc[:, "chosen":].drop(columns="searched_at").to_dict("list") == {
        **{
            name: [value] * 2
            for name, value in {"origin": "NYC", "destination": "CDG", "office": "OFF1"}.items()
        },
        **{
            name: [value] * 2
            for name, value in {"days_to_trip": 23, "trip_weekday": 5, "airline": "AF"}.items()
        },
        **{
            name: [value] * 2
            for name, value in {"continental": False, "domestic": False, "price": 512.4}.items()
        },
        **{
            name: [value] * 2
            for name, value in {"departure_minute": 1165, "arrival_minute": 490}.items()
        },
        "chosen": [1, 1],
        "stays_saturday": [True, False],
        "stay_minutes": [9 * 1440 + 645, None],
        "trip_minutes": [405 + 465, 405],
        "connections": [1, 0],
        "airline_count": [2, 1],
        "return_departure_minute": [1135, None],
        "position": [None, None],
        "currency": ["EUR", "EUR"],
    }


def test_a_session_never_mixes_currencies(desk):
    desk.write([{}, TWIN, TWIN | {"offer_id": 3, "currency": "USD", "price": 100}])
    with pytest.warns(DataWarning, match="1 offers have no price"):
        desk.match()
    assert desk.read("sessions")["price"].isna().tolist() == [False, False, True]
    desk.match(rates={"USD": 0.8})
    assert desk.read("sessions")[["price", "currency"]].to_numpy().tolist() == [
        [512.4, "EUR"],
        [530, "EUR"],
        [80, "EUR"],
    ]


def test_the_command_on_logs_from_another_simulator(real_data, tmp_path):
    logs = real_data / "logs"
    done = run(
        "tripchoice", "match", logs / "searches.csv.gz", logs / "bookings.csv", "--out", tmp_path
    )
    assert score_matches(tmp_path / "matches.parquet", logs / "truth.csv")[:2] == (1, 1)
    assert done.stdout.split()[-3:-1] == ["matched", "175"]
    funnel = read_table(tmp_path / "funnel.parquet")
    assert funnel["bookings"].sum() == 196
    assert funnel["bookings"].equals(funnel.loc[:, "cancelled":].sum(axis=1))


def test_accuracy_sessions_and_reruns_on_noisy_logs(tmp_path):
    settings = SimulatorSettings(sessions=5000, seed=11)
    logs = simulate_logs(tmp_path, settings, "parquet")
    extracted = extract_logs(logs["searches"], logs["bookings"], tmp_path / "typed")
    match_logs(extracted.folder, tmp_path / "one")
    score = score_matches(tmp_path / "one" / "matches.parquet", logs["truth"])
    assert min(score.precision, score.recall) >= 0.995
    assert score.calibration_error < 0.015

    key = ["search_id", "offer_id"]
    both = read_table(tmp_path / "one" / "sessions.parquet").merge(
        simulate_sessions(settings).astype(dict.fromkeys(key, str)), on=key
    )
    assert len(both) > 100_000
    for name in (
        "trip_minutes",
        "connections",
        "airline_count",
        "airline",
        "price",
        "days_to_trip",
        "arrival_minute",
        "domestic",
    ):
        assert (both[f"{name}_x"] == both[f"{name}_y"]).all(), name

    again = extract_logs(logs["searches"], logs["bookings"], tmp_path / "again")
    match_logs(again.folder, tmp_path / "two", MatchSettings(memory_mb=300))
    for first, second in (("typed", "again"), ("one", "two")):
        for file in (tmp_path / first).rglob("*.*"):
            assert (
                file.read_bytes()
                == (tmp_path / second / file.relative_to(tmp_path / first)).read_bytes()
            ), file


@pytest.mark.parametrize(("style", "least"), [("midt", 0.88), ("midt_dates", 0.05)])
def test_confidence_is_calibrated_on_midt_bookings(tmp_path, style, least):
    logs = simulate_logs(
        tmp_path, SimulatorSettings(sessions=1500, seed=11, bookings=style), "parquet"
    )
    match_files(
        logs["searches"], logs["bookings"], tmp_path / "out", match=MatchSettings(min_confidence=0)
    )
    score = score_matches(tmp_path / "out" / "matches.parquet", logs["truth"])
    assert score.recall > least
    assert score.calibration_error < 0.06


def test_nothing_to_match_gives_empty_tables(desk):
    desk.write()
    for path in (desk.searches, desk.bookings):
        path.write_text(path.read_text().splitlines()[0])
        assert desk.match() == ({"B1": "no_search"} if path == desk.searches else {})
        assert "trip_minutes" in pd.read_parquet(desk.out / "sessions.parquet")


def test_rows_that_are_written_are_never_the_side_of_a_join_that_is_held_in_memory(tmp_path):
    join = "SELECT o.range AS offer FROM range(10) o LEFT JOIN range(1000) l ON l.range = o.range"
    with duckdb_engine(MatchSettings(), tmp_path) as engine:

        def plan():
            return engine.summary(f"EXPLAIN {join}")[0][1]

        with engine._joins_as_written():
            assert "RIGHT" not in plan()
        engine.write(join, "offer", tmp_path / "offers.parquet")
        assert "RIGHT" in plan()  # elsewhere DuckDB still picks the smaller side
