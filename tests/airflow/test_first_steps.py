"""`tripchoice airflow`, as a new user meets it."""

import re
import signal
import stat
from contextlib import suppress

import psutil
import pytest
from airflow_support import running_airflow, small_workspace, wait_for
from playwright.sync_api import expect
from support import REPOSITORY, browser_page

from tripchoice.lifecycle.registry import Registry

TRAIN = "flights_train"
LAYOUT = "session: case\nchoice: choice\nprice: cost\nfeatures: [alt, ovt, freq]\ncontext: [income]"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Where the demo's model is live."""
    folder = small_workspace(
        tmp_path_factory.mktemp("first steps"), models={"shortest": {}, "mnl": {}}
    )
    registry = Registry(folder / "registry" / "flights")
    registry.promote(
        registry.add(REPOSITORY / "tests/fixtures/models/mnl.model", lineage={"simulated": True})
    )
    return folder


@pytest.fixture(scope="module")
def started(workspace):
    with running_airflow(workspace) as (airflow, server):
        yield airflow, server
        press_ctrl_c_during_a_task(airflow, server, workspace)


def press_ctrl_c_during_a_task(airflow, server, workspace):
    airflow.trigger(TRAIN, "interrupted")
    wait_for((workspace / "runs" / "flights" / "interrupted").exists, pause=0.05)
    family = server.children(recursive=True)
    server.send_signal(signal.SIGINT)
    assert server.wait(120) == 0
    assert not [one for one in family if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]


def test_it_listens_on_loopback_with_a_private_password(started, workspace):
    airflow, server = started
    sockets = []
    for process in server.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            sockets += process.net_connections()
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    assert stat.S_IMODE((workspace / ".airflow" / "password.json").stat().st_mode) == 0o600
    assert airflow.password not in (workspace / ".airflow" / "api-server.log").read_text()


def test_from_the_demo_to_a_live_model_of_ones_own_columns_with_a_browser_alone(
    real_data, started, workspace
):
    airflow, _ = started
    table = real_data / "choice" / "mode_canada.csv.gz"
    with browser_page() as page:
        page.set_default_timeout(120_000)
        page.goto(airflow.url)
        page.fill("input[name=username]", "admin")
        page.fill("input[name=password]", airflow.password)
        page.click("button[type=submit]")
        inside = page.frame_locator("iframe[title=tripchoice]")
        state = inside.locator("#flights-state")

        def read_the_page(words):
            page.get_by_role("link", name="tripchoice").first.click()
            expect(state).to_contain_text(words, timeout=600_000)

        def train(run, sessions, layout):
            state.get_by_role("link", name=TRAIN).click()
            page.get_by_role("button", name="Trigger").first.click()
            form = page.get_by_role("dialog")
            form.locator("[name=element_sessions]").fill(str(sessions))
            form.locator("[name=element_layout]").fill(layout)
            form.get_by_role("textbox", name="Run ID").fill(run)
            form.get_by_role("button", name="Trigger").click()
            page.wait_for_url(f"**/runs/{run}*")

        read_the_page("It learnt from simulated data.")
        train("wrong_path", table.with_name("mode_canda.csv.gz"), LAYOUT)
        read_the_page("does not exist. Did you mean 'mode_canada.csv.gz'?")
        train("wrong_layout", table, LAYOUT.replace("cost", "costs"))
        read_the_page("has no column 'costs'. Did you mean 'cost'?")
        train("right", table, LAYOUT)
        read_the_page(re.compile(r"Version 2 \(mnl\) has been live.*Nothing waits for you", re.S))
        expect(state).not_to_contain_text("simulated")
        expect(inside.locator("[data-run=right]")).to_contain_text("shortest is left out")
        inside.locator("[data-run=right]").get_by_role("link", name="Report").click()
        report = page.frame_locator("iframe[title=Report]").frame_locator("#report")
        expect(report.get_by_role("heading", level=1)).to_be_visible(timeout=120_000)
    for run in ("wrong_path", "wrong_layout"):
        assert airflow.tasks(TRAIN, run)["start"]["try_number"] == 1
    assert Registry(workspace / "registry" / "flights").load().layout_.price == "cost"
