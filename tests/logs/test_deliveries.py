"""A workspace's store, filled from days that are delivered as several files."""

from datetime import date

import fsspec
import pytest

from tripchoice.errors import InputError
from tripchoice.flights.logs.deliveries import STORE, ingest_logs
from tripchoice.flights.logs.settings import ExtractSettings, LogSettings
from tripchoice.remote import as_path
from tripchoice.tables import read_table

DAY = "2026-03-05"
LENIENT = LogSettings(extract=ExtractSettings(max_reject_share=0.5))
pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")


@pytest.fixture(params=["folder", "url"])
def inbox(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "inbox" if request.param == "folder" else as_path(f"memory://{tmp_path.name}")


def deliver(file, target):
    with fsspec.open(str(target), "wb") as copy:
        copy.write(file.read_bytes())
    return target


def ingest(inbox, settings):
    return ingest_logs(inbox / "searches", inbox / "bookings", date.fromisoformat(DAY), settings)


def test_rejects_and_errors_name_the_delivered_file(desk, inbox):
    deliver(desk.write().searches, inbox / "searches" / DAY / "early.csv")
    deliver(desk.bookings, inbox / "bookings" / f"{DAY}.csv")
    desk.write([{"search_id": "S2"}, {"search_id": "S3", "price": "dear"}])
    late = deliver(desk.searches, inbox / "searches" / DAY / "late.csv")
    assert ingest(inbox, LENIENT) == [DAY]
    rejects = read_table(STORE / "logs" / DAY / "rejects.csv")
    assert rejects["source"].tolist() == [str(late)]

    desk.searches.write_text("search_id,offer_id\nS2,1\n")
    deliver(desk.searches, late)
    with pytest.raises(InputError) as refusal:
        ingest(inbox, LENIENT)
    assert str(late) in str(refusal.value)


def test_columns_in_the_names_of_folders_are_kept(desk, inbox):
    for search, office in (("S1", desk.offer["office"]), ("S2", "ELSEWHERE")):
        rows = read_table(desk.write([{"search_id": search}]).searches)
        rows.drop(columns="office").to_csv(desk.searches, index=False)
        deliver(desk.searches, inbox / "searches" / DAY / f"office={office}" / "part.csv")
    deliver(desk.bookings, inbox / "bookings" / f"{DAY}.csv")
    ingest(inbox, LogSettings())
    assert read_table(STORE / "matches")["search_id"].tolist() == ["S1"]
    searches = read_table(STORE / "logs" / DAY / "searches")
    assert sorted(searches["office"]) == sorted([desk.offer["office"], "ELSEWHERE"])
