"""What flights_ingest and flights_monitor decide, day by day."""

import json
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest
from airflow_support import RELEASED_RECORDS, deliver_week, small_workspace

from tripchoice import InputError, find_layout, make_model
from tripchoice.airflow.daily import ingest, monitor
from tripchoice.errors import DataWarning
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.lifecycle.registry import Registry
from tripchoice.lifecycle.retraining import Drift
from tripchoice.tables import read_table, write_table

LINEAGE = {"simulated": False, "request": {"settings": {"segment": {"enabled": False}}}}


def test_ingestion_catches_up_waits_for_bookings_and_rereads_what_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(small_workspace(tmp_path, source={"kind": "logs"}))
    days = [deliver_week(tmp_path, number, 20) for number in range(3)]
    late = (tmp_path / "inputs" / "bookings" / f"{days[1]}.csv").rename("late.csv")
    assert ingest(date(2026, 3, 21)) == days[:1]
    late.rename(f"inputs/bookings/pnr_{days[1].replace('-', '')}.csv")
    assert ingest(date(2026, 3, 22)) == days[1:]
    stored = read_table("store/sessions")
    (tmp_path / "inputs" / "bookings" / f"{days[0]}.csv").touch()
    assert [ingest(date(2026, 3, 22)) for _ in range(2)] == [days[:1], []]
    assert read_table("store/sessions").equals(stored)

    (tmp_path / "inputs" / "SIMULATED.txt").unlink()
    with pytest.raises(InputError, match="mix simulated and real"):
        ingest(date(2026, 3, 23))


def test_a_delivery_of_several_files_keeps_the_columns_in_their_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(small_workspace(tmp_path, source={"kind": "logs"}))
    day = deliver_week(tmp_path, 0, 20)
    whole = Path("inputs", "searches", f"{day}.parquet")
    offers = read_table(whole)
    offers.loc[offers["search_id"] % 2 == 1, "currency"] = "USD"
    offers.to_parquet(whole.with_suffix(""), partition_cols=["currency"])
    whole.unlink()
    with pytest.warns(DataWarning, match="priced in EUR, USD"):
        assert ingest(date(2026, 3, 21)) == [day]
    assert set(read_table("store/sessions")["currency"]) == {"EUR", "USD"}


def test_the_simulator_delivers_a_day_at_a_time(tmp_path, monkeypatch):
    monkeypatch.chdir(
        small_workspace(tmp_path, simulator={"sessions": 280, "markets": 8, "noise": False})
    )
    assert [ingest(date(2026, 5, day)) for day in (1, 2, 1)] == [["2026-05-01"], ["2026-05-02"], []]
    assert read_table("store/sessions").chosen.sum() == 20


@pytest.fixture(scope="module")
def season():
    """Tastes change on 6 April, after two quiet weeks that follow the live model's training."""
    common = {"markets": 8, "price_sensitivity": 0.2, "price_sensitivity_from": date(2026, 4, 6)}
    model = make_model("mnl").fit(
        find_layout("flights").sets(simulate_sessions(SimulatorSettings(days=21, **common)))
    )
    return model, simulate_sessions(
        SimulatorSettings(start=date(2026, 3, 30), days=28, sessions=2800, **common)
    )


@pytest.fixture
def watched(season, tmp_path, monkeypatch):
    monkeypatch.chdir(small_workspace(tmp_path))
    season[0].save("live.model")
    registry = Registry("registry/flights")
    registry.promote(registry.add("live.model", lineage=LINEAGE))
    for day, sessions in season[1].groupby(season[1].searched_at.dt.date):
        write_table(sessions, f"store/sessions/{day}.parquet")


def test_one_lasting_drift_triggers_one_retraining_from_the_day_it_began(watched):
    days = [date(2026, 4, 4) + timedelta(step) for step in range(16)]
    checks = [monitor(str(day), until=day, least_sessions=400) for day in days]
    assert [check["verdict"] for check in checks[:2] + checks[-9:]] == ["stable"] * 2 + [
        "retrain"
    ] * 9
    (fired,) = [check for check in checks if check["retraining"]]
    form = fired["retraining"]
    assert (form["since"], form["models"], form["settings"]) == (
        "2026-04-06",
        ["mnl"],
        {"segment": {"enabled": False}},
    )
    assert monitor(fired["run"])["retraining"] == form
    assert monitor("much later", until=date(2026, 4, 26))["retraining"]["since"] == "2026-04-06"


def test_a_data_fault_shows_on_its_first_day_and_triggers_no_retraining(watched, season):
    frame = season[1]
    sound = (frame.index % 20 == 0) | (frame.searched_at < "2026-04-26")
    write_table(frame.assign(price=frame.price.where(sound)), "broken.parquet")
    check = monitor("fault", sessions="broken.parquet")
    assert (check["verdict"], check["data_faults"][0]["column"], check["retraining"]) == (
        "data_fault",
        "price",
        None,
    )


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda frame: frame.drop(columns="trip_minutes"), "'trip_minutes'"),
        (lambda frame: frame.assign(price="on request"), "'on request'"),
    ],
)
def test_a_feed_that_cannot_be_read_is_a_data_fault_in_the_history(watched, season, damage, named):
    write_table(damage(season[1].head(3000)), "broken.csv")
    monitor("fault", sessions="broken.csv")
    (path,) = Path("drift/flights").glob("*.json")
    check = json.loads(path.read_text())
    assert (check["verdict"], check["retraining"]) == ("data_fault", None)
    assert named in check["reasons"][0]


def test_a_wrong_path_is_refused_and_is_no_fault_of_the_data(watched):
    with pytest.raises(InputError, match=r"absent\.csv"):
        monitor("wrong", sessions="absent.csv")


def test_a_real_model_is_not_judged_by_simulated_sessions(watched):
    Path("store/SIMULATED.txt").touch()
    check = monitor("simulated")
    assert (check["verdict"], check["retraining"]) == ("too_little_data", None)
    assert "these sessions are simulated" in check["reasons"][0]


def test_drift_without_choices_triggers_no_run_that_would_fail(watched, season):
    frame = season[1].drop(columns="chosen")
    write_table(frame.assign(price=frame.price * 2), "unbooked.parquet")
    check = monitor("unbooked", sessions="unbooked.parquet")
    assert (check["verdict"], check["retraining"]) == ("retrain", None)
    assert "no choices to learn from" in check["action"]


def test_a_variant_is_retrained_under_its_own_name_and_layout():
    source = {"kind": "sessions", "layout": {"session": "trip"}}
    live = {"model": "boosted", "lineage": {"variant": "deep", "params": {"source": source}}}
    drift = Drift({"first_day": None, "last_day": None, "performance": None}, earlier=[])
    form = drift.form(live, ["boosted", "deep"], "trips.csv")
    assert (form["models"], json.loads(form["layout"])) == (["deep"], source["layout"])


def test_the_history_of_the_first_release_is_carried_on(watched):
    shutil.copytree(RELEASED_RECORDS / "drift", "drift")
    check = monitor("next", until=date(2026, 4, 4))
    assert json.loads(Path("drift/flights/000005.json").read_text())["run"] == check["run"]
    assert monitor("moved")["retraining"]["since"] == "2026-03-16"
