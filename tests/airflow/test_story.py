"""A model's life in a running Airflow. The tests are the chapters of one story, and run in order."""

import json
import signal
import stat
from contextlib import suppress

import httpx
import psutil
import pytest
from airflow_support import deliver_week, running_airflow, small_workspace, wait_for
from support import browser_page, run

from tripchoice import evaluate
from tripchoice.lifecycle.registry import Registry
from tripchoice.tables import read_table

TRAIN, MONITOR, INGEST = "flights_train", "flights_monitor", "flights_ingest"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return small_workspace(tmp_path_factory.mktemp("story"), source={"kind": "logs"})


@pytest.fixture(scope="module")
def started(workspace):
    with running_airflow(workspace, TRIPCHOICE_APPROVAL="1") as both:
        yield both


@pytest.fixture
def airflow(started):
    return started[0]


@pytest.fixture
def registry(workspace):
    return Registry(workspace / "registry" / "flights")


def last_check(workspace):
    return json.loads(max(workspace.glob("drift/flights/*.json")).read_text())


def next_week(airflow, workspace, *week):
    """Deliver and ingest it, and return what the monitor, woken by the Asset, makes of it."""
    before = airflow.runs(MONITOR).keys()
    airflow.finish(INGEST, airflow.trigger(INGEST, until=deliver_week(workspace, *week)))
    airflow.finish(MONITOR, wait_for(lambda: airflow.runs(MONITOR).keys() - before).pop())
    return last_check(workspace)


def test_it_listens_on_loopback_with_a_private_password(started, workspace):
    sockets = [one for process in started[1].children(recursive=True) for one in connections(process)]
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    assert stat.S_IMODE((workspace / ".airflow" / "password.json").stat().st_mode) == 0o600
    assert started[0].password not in (workspace / ".airflow" / "api-server.log").read_text()


def connections(process):
    with suppress(psutil.NoSuchProcess):
        return process.net_connections()
    return []


def test_ingestion_takes_what_is_new_and_nothing_twice(airflow, workspace):
    day = deliver_week(workspace, 0, 1500)
    airflow.call("PATCH", INGEST, {"is_paused": False})
    airflow.finish(INGEST, wait_for(lambda: list(airflow.runs(INGEST)))[0])
    assert airflow.finish(INGEST, airflow.trigger(INGEST, until=day)) == {"ingest": "skipped"}
    (woken,) = wait_for(lambda: airflow.runs(MONITOR))
    airflow.finish(MONITOR, woken)
    assert last_check(workspace)["reasons"] == ["There is no live model yet."]
    assert read_table(workspace / "store" / "sessions", ["chosen"]).chosen.sum() == pytest.approx(1500, abs=15)


def test_a_user_trains_from_the_form_and_opens_the_report(airflow, registry):
    with browser_page() as page:
        airflow.log_in(page)
        page.goto(f"{airflow.url}/dags/{TRAIN}")
        page.get_by_role("button", name="Trigger").first.click()
        form = page.get_by_role("dialog")
        form.get_by_role("combobox").first.click()
        page.get_by_role("option", name="ingested").click()
        form.get_by_role("checkbox", name="Ask for approval").dispatch_event("click")
        form.get_by_role("textbox", name="Run ID").fill("first")
        form.get_by_role("button", name="Trigger").click()
        wait_for(lambda: "first" in airflow.runs(TRAIN))
        page.goto("about:blank")
        states = airflow.finish(TRAIN, "first")
        assert (states["approval"], states["promote"], registry.live()) == ("skipped", "success", 1)

        page.goto(f"{airflow.url}/plugin/tripchoice")
        inside = page.frame_locator("iframe")
        inside.get_by_text("Version 1 is live").wait_for()
        inside.get_by_role("link", name="Report").click()
        inside.get_by_role("heading", name="How travellers choose").wait_for()
    for path in ("", f"runs/{TRAIN}/first/report", f"runs/{TRAIN}/first/run.json"):
        assert httpx.get(f"{airflow.url}/tripchoice/{path}", timeout=60).status_code == 401
        assert airflow.client.get(f"/tripchoice/{path}").status_code == 200
    assert registry.describe()["model"] == "mnl"


def test_an_unknown_key_is_refused(airflow):
    airflow.finish(TRAIN, airflow.trigger(TRAIN, "mistyped", modles=["mnl"]), "failed")
    assert "Did you mean 'models'?" in airflow.log(TRAIN, "mistyped", "start")


def test_a_quiet_week_triggers_nothing(airflow, workspace):
    assert next_week(airflow, workspace, 1, 600)["verdict"] == "stable"
    assert airflow.runs(TRAIN).keys() == {"first", "mistyped"}


def test_a_change_of_taste_triggers_one_retraining_which_waits_for_approval(airflow, workspace, registry):
    assert next_week(airflow, workspace, 2, 1500, 0.2)["verdict"] == "retrain"
    (retraining,) = airflow.runs(TRAIN).keys() - {"first", "mistyped"}
    assert next_week(airflow, workspace, 3, 600, 0.2)["verdict"] == "retrain"
    assert len(airflow.runs(TRAIN)) == 3

    wait_for(
        lambda: (
            airflow.tasks(TRAIN, retraining)["approval"]["state"] in ("awaiting_input", "skipped", "upstream_failed")
        )
    )
    assert registry.live() == 1
    answer = {"chosen_options": ["Approve"], "params_input": {}}
    airflow.call("PATCH", f"{TRAIN}/dagRuns/{retraining}/taskInstances/approval/-1/hitlDetails", answer)
    assert airflow.finish(TRAIN, retraining)["train_cheapest"] == "skipped"
    assert registry.live() == 2


def test_accuracy_recovers(airflow, workspace, registry):
    later = read_table(workspace / "store" / "sessions").query("searched_at >= '2026-03-23'")
    old, new = (evaluate(registry.load(number), later) for number in (1, 2))
    assert new["nll"] < old["nll"] - 0.1
    assert new["mrr"] > old["mrr"]
    airflow.finish(MONITOR, airflow.trigger(MONITOR))
    assert (last_check(workspace)["version"], last_check(workspace)["verdict"]) == (2, "stable")


def test_rollback(airflow, workspace, registry):
    run("tripchoice", "registry", "rollback", cwd=workspace)
    run("tripchoice", "task", "promote", f"flights/{registry.describe(2)['lineage']['run']}", cwd=workspace)
    page = airflow.client.get("/tripchoice/").text
    assert "Version 1 is live" in page and "Triggered flights_train." in page


def test_two_trainings_at_once_and_a_kill_mid_write_lose_nothing(started, workspace, registry):
    airflow, server = started
    for name in ("killed", "spared"):
        airflow.trigger(
            TRAIN, name, data="ingested", since="2026-03-16", models=["mnl"], approval=False, segment=name == "killed"
        )
    folder = workspace / "runs" / "flights" / "killed"
    wait_for(lambda: list(folder.glob("work/.partial-*/evaluation")), pause=0.005)
    victims = []
    for process in server.children(recursive=True):
        with suppress(psutil.Error):
            if process.cwd() == str(folder) or "flights/killed" in process.cmdline():
                victims.append(process)
    for process in victims:
        process.kill()
    assert registry.load().version == registry.describe()["digest"]

    for name in ("killed", "spared"):
        airflow.finish(TRAIN, name)
    assert airflow.tasks(TRAIN, "killed")["evaluate"]["try_number"] == 2
    assert {one["lineage"]["run"] for one in registry.versions()[2:]} == {"killed", "spared"}
    assert registry.live() in (3, 4)
    assert all(change["test"]["against"] == change["replaced"] for change in registry.history() if change["test"])


def test_ctrl_c_leaves_no_process_even_of_a_running_task(started, workspace):
    airflow, server = started
    airflow.trigger(TRAIN, "interrupted")
    wait_for((workspace / "runs" / "flights" / "interrupted").exists, pause=0.05)
    family = server.children(recursive=True)
    server.send_signal(signal.SIGINT)
    assert server.wait(120) == 0
    assert not [one for one in family if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]
