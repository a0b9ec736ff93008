import pandas as pd
import pyarrow as pa
import pytest

from tripchoice.flights.logs.searches import search_numbers

ROW = {
    "search_id": "1",
    "office": "OFF1",
    "origin": "CDG",
    "destination": "MAD",
    "searched_at": 0,
    "outbound_departure": pd.Timestamp("2026-04-16 08:30"),
    "price": 100.0,
    "file": 0,
}
NEXT_DAY = {"outbound_departure": pd.Timestamp("2026-04-17 08:30")}
# The rows, with `searched_at` in seconds, and the search of each.
CASES = {
    "another route": ([{}, {"destination": "FCO"}, {}], [0, 1, 0]),
    "another airport of the city": ([{}, {"origin": "ORY"}], [0, 0]),
    "another office": ([{}, {"office": "OFF2"}], [0, 1]),
    "an hour later": ([{"searched_at": 3600}, {}], [0, 1]),
    "flexible dates": ([{}, NEXT_DAY, NEXT_DAY | {"searched_at": 1}], [0, 0, 0]),
    "other dates a minute later": ([{}, NEXT_DAY | {"searched_at": 60}], [0, 1]),
    "further pages": ([{}, {"searched_at": 200}, {"searched_at": 400}], [0, 0, 0]),
    "an offer logged again": ([{}, {}, {"offer_id": 0, "searched_at": 60}], [0, 0, 0]),
    "two pages, twice": (
        [{"offer_id": row % 2, "searched_at": 30 * row, "price": 100.0 + row} for row in range(4)],
        [0, 0, 1, 1],
    ),
    "one search in two files": ([{}, {"file": 1}], [0, 0]),
    "two files without times": ([{"searched_at": None}, {"searched_at": None, "file": 1}], [0, 1]),
}


@pytest.mark.parametrize("name", CASES)
def test_which_rows_are_one_search(name):
    changes, expected = CASES[name]
    rows = pd.DataFrame([ROW | {"offer_id": number} | row for number, row in enumerate(changes)])
    rows["searched_at"] = pd.to_datetime(rows["searched_at"], unit="s").dt.as_unit("us")
    rows["outbound_departure"] = rows["outbound_departure"].dt.as_unit("us")
    assert search_numbers({name: pa.array(rows[name]) for name in rows}).tolist() == expected
