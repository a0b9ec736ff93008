"""The commands, the server and the report give the library's answers."""

import gzip
import json
from functools import partial

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from tripchoice import (
    Comparison,
    InputError,
    MultinomialLogit,
    Report,
    best_assortment,
    equilibrium_prices,
    find_layout,
    optimise_prices,
)
from tripchoice.cli import app
from tripchoice.decisions.opportunities import add_decisions
from tripchoice.decisions.settings import PricingSettings
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings

pytestmark = pytest.mark.filterwarnings("ignore:.*impossible")


@pytest.fixture(scope="module")
def frame(trips):
    few = trips[trips.session_id.isin(trips.session_id.unique()[:60])].reset_index(drop=True)
    return few.assign(commission=few.price * (1 + few.offer_id % 7) / 100, code="007")


@pytest.fixture(scope="module")
def desk(flight_logit, frame, tmp_path_factory):
    desk = tmp_path_factory.mktemp("decisions")
    flight_logit.save(desk / "model")
    frame.to_csv(desk / "offers.csv", index=False)
    return desk


@pytest.fixture
def command(desk, monkeypatch):
    monkeypatch.chdir(desk)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def client(desk):
    with TestClient(create_app(desk / "model", ServingSettings(rates={"USD": 0.9}))) as client:
        yield client


def as_rows(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


def test_price_writes_every_row_and_column_and_the_picture(command, desk, flight_logit, frame):
    carrier = frame.airline.mode()[0]
    where = f"--where carrier={carrier} --where departure=06:00..15:00"
    text = command(
        f"price model offers.csv {where} --cost unit_cost --per market --out new.csv --picture new.svg"
    )
    conditions = {"carrier": carrier, "departure": {"min": "06:00", "max": "15:00"}}
    expected = optimise_prices(
        flight_logit, frame, where=conditions, cost="unit_cost", per="market"
    )
    written = pd.read_csv(desk / "new.csv", dtype={"code": str})
    assert list(written) == [*frame, "new_price"] and (written.code == "007").all()
    assert written.new_price.to_numpy() == pytest.approx(expected.prices)
    assert text.strip() == expected.text()
    assert "change in profit" in (desk / "new.svg").read_text()


def test_price_finds_the_equilibrium(command, flight_logit, frame):
    printed = json.loads(
        command("price model offers.csv --equilibrium --cost 60 --bounds 0.8,1.5 --json")
    )
    expected = equilibrium_prices(flight_logit, frame, cost=60, bounds=(0.8, 1.5))
    assert [row["after"] for row in printed["by_owner"]] == pytest.approx(
        expected.by_owner.after.tolist()
    )


@pytest.mark.parametrize(
    "options, message",
    [
        ("--where AF", "carrier=AF"),
        ("--bounds 2", "two multiples"),
        ("--equilibrium --per all", "Leave out --per"),
        ("--picture new.png", "must end in .svg"),
        ("--cost costs", "no column 'costs'"),
    ],
)
def test_a_wrong_option_names_its_cure(command, options, message):
    with pytest.raises(InputError, match=message):
        command(f"price model offers.csv {options}")


def test_shortlist_marks_the_rows_to_show(command, desk, flight_logit, frame):
    text = command("shortlist model offers.csv --size 4 --value commission --out shown.parquet")
    expected = best_assortment(flight_logit, frame, size=4, value="commission")
    assert (pd.read_parquet(desk / "shown.parquet").shown == expected.shown).all()
    assert text.strip() == expected.text()


@pytest.mark.parametrize("value", [None, "commission", "price"])
def test_the_server_shows_the_same_offers(client, flight_logit, frame, value):
    offers = frame[frame.session_id.isin(frame.session_id.unique()[:3])].drop(columns="chosen")
    offers.loc[1, "trip_minutes"] = 0
    query = {"show": 5} | ({"value": value} if value else {})
    answer = client.post("/rank", params=query, json={"offers": as_rows(offers)}).json()["offers"]
    expected = best_assortment(flight_logit, offers, size=5, value=value).shown
    assert [offer.pop("shown") for offer in answer] == expected.tolist() and not expected[1]
    assert answer == client.post("/rank", json={"offers": as_rows(offers)}).json()["offers"]


def test_the_server_shortlists_an_amadeus_response(client, real_data):
    body = json.loads(
        gzip.decompress((real_data / "formats/flight_offers_250.json.gz").read_bytes())
    )
    answer = client.post("/rank?show=15", json=body).json()
    assert sum(offer["choiceShown"] for offer in answer) == 15


@pytest.mark.parametrize(
    "query, field",
    [
        ("show=0", "show"),
        ("show=many", "show"),
        ("value=price", "show"),
        ("show=3&value=fee", "offers[0].fee"),
    ],
)
def test_the_server_names_what_is_wrong_with_a_shortlist(client, frame, query, field):
    answer = client.post(f"/rank?{query}", json={"offers": as_rows(frame.head(5))})
    assert (answer.status_code, answer.json()["field"]) == (422, field)


def test_the_report_has_opportunities_only_where_travellers_can_walk_away(flight_logit, trips):
    frame = trips[trips.session_id.isin(trips.session_id.unique()[:300])]
    sets = find_layout("flights").sets(frame)
    decisions = partial(add_decisions, pricing=PricingSettings())
    report_on = partial(Report, data={"description": "trips"}, add_decisions=decisions)
    report = report_on(Comparison({"mnl": flight_logit}, sets, draws=20))
    carrier = frame.groupby("airline").chosen.sum().idxmax()
    expected = optimise_prices(flight_logit, frame, where={"carrier": carrier}, per="market")
    share = expected.gain.value / expected.summary.before["revenue"]
    assert f"{carrier} would take {share:.1%} more" in report.html()
    assert "revenue_against_price" in report.plots

    booked = frame[frame.groupby("session_id").chosen.transform("max") == 1]
    sets = find_layout("flights").sets(booked.drop(columns="trip_weight"))
    comparison = Comparison({"mnl": MultinomialLogit().fit(sets)}, sets, draws=20)
    assert "Pricing opportunities" not in report_on(comparison).html()
