import json

import pandas as pd
import pytest
from support import run
from typer.testing import CliRunner

from tripchoice.cli import app
from tripchoice.errors import DataWarning, InputError
from tripchoice.flights.logs import ExtractSettings, extract_logs, match_logs
from tripchoice.tables import read_table

MATCHED = {"B1": ("S1", "1")}
SECRETS = {"passenger": "Wilhelmina Quux", "card": "4111111111111111"}


def test_bad_rows_are_listed_and_counted_and_leak_nothing(desk, caplog):
    offers = [
        {},
        {"price": "cheap"},
        {"origin": "Paris"},
        {"outbound_departure": "2026-04-31 08:30"},
        {"inbound_arrival": ""},
    ]
    bookings = [
        {},
        {"booking_id": "B2", "passengers": SECRETS["passenger"]},
        {"booking_id": "B3", "passengers": 1.5},
    ]
    desk.write([row | SECRETS for row in offers], [row | SECRETS for row in bookings])
    with desk.searches.open("a") as file:
        file.write(f"\n{SECRETS['passenger']},{SECRETS['card']}\n")
    with (
        caplog.at_level("INFO"),
        pytest.raises(InputError, match=r"5 of 6 rows .* 5% allowed.*rejects\.csv") as refusal,
    ):
        desk.match()
    assert [path.name for path in desk.out.iterdir()] == ["rejects.csv"]

    assert desk.match({"max_reject_share": 0.9}) == MATCHED
    rejects = desk.read("rejects.csv")
    assert rejects["source"].tolist() == [str(desk.searches)] * 5 + [str(desk.bookings)] * 2
    assert list(zip(rejects["row"], rejects["reason"], strict=True)) == [
        (3, "price is not a number"),
        (4, "origin is not a three-letter code"),
        (5, "outbound_departure is not a date or time"),
        (6, "inbound_arrival is missing"),
        (8, "the row has 2 fields where the header has 16"),
        (3, "passengers is not a number"),
        (4, "passengers is not a whole number"),
    ]
    rows = json.loads((desk.out / "extract.json").read_text())["rows"]
    assert rows["searches"] == {"read": 6, "kept": 1, "rejected": 5, "empty": 1}

    extract_logs(
        desk.searches, desk.bookings, desk.out / "typed", ExtractSettings(max_reject_share=0.9)
    )
    written = [
        read_table(path).to_csv() if path.suffix == ".parquet" else path.read_text()
        for path in desk.out.rglob("*.*")
    ]
    assert not any(
        secret in text
        for secret in SECRETS.values()
        for text in [*written, caplog.text, str(refusal.value)]
    )


def test_row_numbers_run_on_through_a_file_that_is_read_in_pieces(desk, monkeypatch):
    monkeypatch.setattr("tripchoice.flights.logs.files.PIECE_BYTES", (2000, 2000))
    desk.write(
        [{"offer_id": row, "price": "?" if row in (7, 180) else 600} for row in range(2, 200)]
    ).match()
    assert desk.read("rejects.csv")["row"].tolist() == [7, 180]


def test_a_layout_maps_an_agency_s_own_export(desk):
    desk.write([{"cost": "3.5"}])
    desk.bookings.write_text(
        "Agency sales\n\nPNR;Date;Time;From;To;Flight;Leaves;Back on;Returns;Fare;Name\n"
        "B1;05/03/2026;11:12; cdg ;JFK;AF 22;16.04.2026 08:30;KL 642 / AF 1241;20.04.2026 17:00;512,40;Müller\n",
        encoding="cp1252",
    )
    (desk.folder / "sales.yaml").write_text(
        "columns: {booking_id: pnr, booked_at: [Date, Time], origin: From, destination: To, outbound_flights: Flight,\n"
        "  outbound_departure: Leaves, inbound_flights: Back on, inbound_departure: Returns, price: Fare}\n"
        "values: {office: off1, currency: EUR, passengers: 1}\ntime_zone: Europe/Paris\n"
    )
    layouts = {
        "booking_layout": str(desk.folder / "sales.yaml"),
        "search_layout": {"keep": {"cost": "number"}},
    }
    assert desk.match(layouts) == MATCHED
    assert desk.read("matches")["confidence"][0] > 0.999
    assert desk.read("sessions")["cost"].tolist() == [3.5]


def test_an_ambiguous_date_asks_for_the_order(desk):
    desk.write(bookings=[{"booked_at": "05/03/2026 10:12"}])
    done = run("tripchoice", "match", desk.searches, desk.bookings, "--out", desk.out, ok=False)
    assert all(
        words in done.stderr for words in ("bookings.csv", "booked_at", "ambiguous", "--date-order")
    )
    assert desk.match({"date_order": "day-first"}) == MATCHED


def test_an_absent_column_is_refused_where_it_could_change_the_result(desk):
    desk.write()
    bookings = pd.read_csv(desk.bookings)
    bookings.rename(columns={"passengers": "pax"}).to_csv(desk.bookings, index=False)
    with pytest.raises(InputError, match=r"no column 'passengers'.*--booking-layout"):
        desk.match()
    bookings.drop(columns=["passengers", "price"]).to_csv(desk.bookings, index=False)
    with pytest.warns(DataWarning, match="no column price, passengers"):
        assert desk.match() == MATCHED
    with pytest.raises(InputError, match="Did you mean 'passengers'"):
        desk.match({"booking_layout": {"columns": {"pasengers": "pax"}}})


def test_extracted_logs_have_a_version(desk):
    desk.write()
    extract_logs(desk.searches, desk.bookings, desk.out)
    (desk.out / "extract.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="format 3"):
        match_logs(desk.out, desk.folder / "matched")


def test_real_midt_bookings(real_data, desk):
    """The third row's booking flew SAL-ATL-CLT on 12 April and back on 15 July, on the carrier coded NV."""
    desk.write().bookings = real_data / "formats" / "midt_bookings.csv.bz2"
    raw = pd.read_csv(desk.bookings, sep="^", dtype=str).rename(columns=str.strip)
    offer = {
        "office": raw["pos_oid"][1],
        "searched_at": "2013-03-26 15:00",
        "origin": "SAL",
        "destination": "CLT",
    }
    offer |= {
        "outbound_flights": "NV1/NV2",
        "outbound_departure": "2013-04-12 13:04",
        "outbound_arrival": "2013-04-12 22:05",
    }
    offer |= {
        "inbound_flights": "NV3/NV4",
        "inbound_departure": "2013-07-15 07:00",
        "inbound_arrival": "2013-07-15 11:34",
    }
    pd.DataFrame([desk.offer | offer]).to_csv(desk.searches, index=False)
    outcomes = desk.match()
    assert set(outcomes) == set(raw["rloc"].str.strip())
    assert desk.read("funnel")["bookings"].sum() == len(raw[["rloc", "cre_date"]].drop_duplicates())
    assert [outcomes[raw["rloc"][row].strip()] for row in (0, 1, 7)] == [
        "cancelled",
        ("S1", "1"),
        "multi_city",
    ]
    assert desk.read("rejects.csv").empty


def test_real_requests_without_offers_are_refused(real_data, desk):
    desk.write().searches = real_data / "formats" / "gds_queries.csv.bz2"
    with pytest.raises(InputError, match=r"gds_queries.* has no offers.*no choice set"):
        desk.match()


def test_a_layout_splits_a_route_in_one_column(desk):
    routes = [
        "PARJFK",
        "par-jfk",
        "CDGJFK/EWRORY",
        "PAR-JFK-PAR",
        "PAR → JFK",
        "PAR-AMS-JFK",
        "PARJFK/BOSPAR",
        "Paris",
    ]
    desk.write(
        [{"offer_id": number, "Route": route} for number, route in enumerate(routes)],
        [{"Route": "PARNYC"}],
    )
    for path in (desk.searches, desk.bookings):
        pd.read_csv(path).drop(columns=["origin", "destination"]).to_csv(path, index=False)
    with pytest.raises(InputError, match="route_column"):
        desk.match()
    layout = {"route_column": "route"}
    desk.match({"search_layout": layout, "booking_layout": layout, "max_reject_share": 0.5})
    assert desk.read("sessions")[["offer_id", "origin", "destination"]].to_numpy().tolist() == [
        [str(number), "PAR", "JFK"] for number in range(5)
    ]
    assert desk.read("rejects.csv")["reason"].tolist() == [
        *["the route is neither a one-way nor a round trip"] * 2,
        "the route is not like ALAMOW or ALA-MOW",
    ]


def test_logs_in_another_encoding(desk):
    desk.write([{"office": "ЯЛ1"}], [{"office": "ял1"}], encoding="cp1251")
    with pytest.raises(InputError, match="--encoding"):
        desk.match()
    assert (
        desk.match({key: {"encoding": "cp1251"} for key in ("search_layout", "booking_layout")})
        == MATCHED
    )
    words = [
        "match",
        str(desk.searches),
        str(desk.bookings),
        "--out",
        str(desk.out),
        "--encoding",
        "cp1251",
    ]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert desk.read("sessions")["office"].tolist() == ["ЯЛ1"]


def test_logs_partitioned_by_office_and_currency(desk):
    desk.write([{}, {"office": "OFF2", "currency": "USD"}], [{"office": "OFF2", "currency": "USD"}])
    for table in ("searches", "bookings"):
        pd.read_csv(getattr(desk, table)).to_parquet(
            desk.folder / table, partition_cols=["office", "currency"]
        )
        setattr(desk, table, desk.folder / table)
    assert desk.match() == MATCHED
    assert desk.read("sessions")[["office", "currency"]].to_numpy().tolist() == [["OFF2", "USD"]]
