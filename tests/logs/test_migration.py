"""What format 1 stored opens whole."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from log_support import assert_same

from tripchoice.errors import DataWarning
from tripchoice.flights.logs import ingest_day, match_files, match_logs
from tripchoice.tables import read_table

RELEASED = Path(__file__).parents[1] / "fixtures" / "logs"
RAW = [RELEASED / "raw" / "searches" / "{day}.csv.gz", RELEASED / "raw" / "bookings" / "{day}.csv"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    match_files(RELEASED / "raw" / "searches", RELEASED / "raw" / "bookings", folder)
    return folder


def test_extracted_logs_match_as_their_raw_files_do(whole, tmp_path):
    match_logs(RELEASED / "extracted", tmp_path)
    for file in whole.glob("*.parquet"):
        assert (tmp_path / file.name).read_bytes() == file.read_bytes(), file.name


def test_a_store_is_rebuilt_with_the_booking_that_it_had_lost(whole, tmp_path):
    store = shutil.copytree(RELEASED / "store", tmp_path / "store")
    before = set(read_table(store / "sessions")["session_id"])
    # The first run migrates the store, and the second updates it.
    for day in (
        "2026-03-03",
        "2026-03-02",
    ):
        ingest_day(*RAW, store, day)
        assert_same(store, whole)
        assert set(read_table(store / "sessions")["session_id"]) == {*before, "B2051400000002~2"}


def test_stored_offers_pass_today_s_gate(whole, tmp_path):
    """Format 1 kept flights as they were spelt, and offers at no price."""
    store = shutil.copytree(RELEASED / "store", tmp_path / "store")
    [part] = store.glob("logs/2026-03-02/searches/*")
    offers = pq.read_table(part)
    free = offers[:1].to_pylist()[0] | {"offer_id": "free", "price": 0.0}
    respelt = [
        row | {"outbound_flights": row["outbound_flights"].replace("/", "-")}
        for row in offers.to_pylist()
    ]
    assert respelt != offers.to_pylist()
    pq.write_table(pa.Table.from_pylist([*respelt, free], offers.schema), part)
    with pytest.warns(DataWarning, match="1 offers .* are impossible"):
        ingest_day(*RAW, store, "2026-03-03")
    assert_same(store, whole)
    assert read_table(store / "logs/2026-03-02/impossible-offers.parquet")["offer_id"].tolist() == [
        "free"
    ]
