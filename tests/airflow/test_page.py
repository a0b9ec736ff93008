"""The tripchoice page in Chromium, in an Airflow under a path prefix. No scheduler runs, so no state moves."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from airflow_history import NO_FILE, History
from airflow_support import RELEASED_RECORDS, ExistingAirflow
from playwright.sync_api import expect
from support import browser_page, need_program

from tripchoice.lifecycle.registry import Registry

expect.set_options(timeout=60_000)
RECORDS = ("runs", "drift", "registry")


@pytest.fixture(scope="module")
def existing(tmp_path_factory):
    need_program("chromium")
    root = tmp_path_factory.mktemp("page")
    history = History(root / "my workspace")
    for name in RECORDS:
        shutil.copytree(history.workspace / name, root / "kept" / name)
    existing = ExistingAirflow(root / "airflow", history.workspace)
    history.tell_airflow(existing)
    with existing.serving():
        yield existing


@pytest.fixture(autouse=True)
def workspace(existing):
    """With its records as they were before any test."""
    root = existing.home.parent
    replace_records(root / "my workspace", root / "kept")
    return root / "my workspace"


def replace_records(workspace, origin):
    for name in RECORDS:
        shutil.rmtree(workspace / name, ignore_errors=True)
        shutil.copytree(origin / name, workspace / name)


@pytest.fixture
def registry(workspace):
    return Registry(workspace / "registry" / "flights")


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture(scope="module")
def admin(existing):
    return existing.as_user("admin")


@pytest.fixture
def page(browser, admin):
    page = browser.new_page(viewport={"width": 1024, "height": 768})
    admin.lend_login(page)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def alone(page, admin):
    """The page without Airflow's own around it, which takes far longer to load."""
    page.goto(f"{admin.url}/tripchoice/")
    return page


def test_it_opens_with_what_is_live_its_health_and_what_waits(alone):
    flights, hotels = (alone.locator(f"#{name}-state") for name in ("flights", "hotels"))
    expect(flights).to_contain_text(
        re.compile(r"Healthy.*Version 3 \(mnl\) has been live since \d{4}-", re.S)
    )
    expect(flights).to_contain_text("waits for approval")
    expect(flights).to_contain_text(f"The latest run failed. {NO_FILE}")
    expect(hotels).to_contain_text(re.compile(r"MAP@5 .* 0\.256\..*Nothing waits for you", re.S))
    expect(alone.locator("[data-run=stays]")).to_contain_text("MAP@5 0.256")


def test_every_run_has_its_true_state(alone):
    expected = {
        "typo": ("Failed", NO_FILE),
        "killed": ("Failed", "The task source failed. It left no message"),
        "under_way": ("Running", "Now: source."),
        "waiting": ("Waiting for approval", "Approve or reject"),
        "rejected": ("Rejected", "Rejected by admin."),
        "dry_run": ("Promote was off", "It passed"),
        "lost": ("Not better", "It is worse than version 3."),
        "other_columns": ("Cannot be compared", "Replace a model that cannot be compared"),
        "unloved": ("Rolled back", "Rolled back to version 3"),
        "drift__day_21": ("Live", "Live again since a rollback"),
        "logit": ("Replaced", "until version 3 replaced it"),
    }
    for run, (label, words) in expected.items():
        expect(alone.locator(f"[data-run={run}] .badge")).to_have_text(label)
        expect(alone.locator(f"[data-run={run}]")).to_contain_text(words)


def test_the_drift_history_is_in_plain_words_and_has_the_failed_check(alone):
    expected = {
        "day_7": ("Stable", "predicts as well as it should"),
        "day_21": ("Drift", "has predicted worse than it should"),
        "day_28": ("Data fault", "Correct the data at its source"),
        "wrong_path": ("Check failed", "/data/may: no such file"),
    }
    for check, (label, words) in expected.items():
        expect(alone.locator(f"[data-check={check}] .badge")).to_have_text(label)
        expect(alone.locator(f"[data-check={check}]")).to_contain_text(words)
    address = alone.locator("[data-check=day_21] a").get_attribute("href")
    assert address.startswith("/team/airflow/dags/flights_train/runs/drift__day_21/")


def test_the_chart_has_each_day_and_marks_drift_where_it_was(alone, workspace):
    chart = alone.locator(".chart:visible")
    expect(chart.locator(".mark")).to_have_text(["v2", "v3", "v4", "back to v3"])
    tips = chart.locator("circle title").all_text_contents()
    assert len(tips) == 35
    day, row = next(
        iter(
            json.loads((workspace / "drift/flights/000001.json").read_text())["performance"][
                "days"
            ].items()
        )
    )
    assert tips[0].startswith(
        f"{day}: {row['top_1']:.0%}, where version 2 should achieve {row['expected_top_1']:.0%}"
    )
    for kind, first, days in [("drift", 14, 7), ("fault", 27, 1)]:
        left, width = (
            float(chart.locator(f"rect.{kind}").get_attribute(key)[:-1]) for key in ("x", "width")
        )
        assert (left, width) == pytest.approx((100 * first / 35, 100 * days / 35), abs=0.1)
    alone.get_by_label("NLL", exact=True).check()
    expect(chart).to_contain_text("Lower is better")


def test_a_check_opens_to_what_moved_and_users_text_stays_text(alone, workspace):
    path = workspace / "drift/flights/000003.json"
    path.write_text(path.read_text().replace("AMS-LHR", "<img src=x onerror=alert(1)>"))
    alone.get_by_text("earlier checks").click()
    check = alone.locator("[data-check=day_21]")
    check.get_by_text("See what moved").click()
    expect(check.locator("h3:visible")).to_have_text(
        ["How travellers choose", "Markets", "days_to_trip"]
    )
    expect(check).to_contain_text("<img src=x onerror=alert(1)>")
    before, now = (
        check.locator(".picture", has_text="days_to_trip")
        .locator(".pairs > span")
        .last.locator("i")
        .all()
    )
    assert now.bounding_box()["width"] > 1.5 * before.bounding_box()["width"] > 0


def test_it_fits_1024_px_and_follows_airflows_theme(page, admin):
    page.emulate_media(color_scheme="dark")
    page.add_init_script("localStorage.setItem('theme', 'light')")
    inside = admin.open_page(page)
    expect(inside.locator("#accuracy h2")).to_be_in_viewport()
    assert inside.locator("[data-run]").count() > 30
    inside.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
    inside.locator(".picture").first.wait_for()
    assert inside.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")

    def background(element):
        return element.evaluate("element => getComputedStyle(element).backgroundColor")

    light = background(inside.locator("body"))
    expect(inside.locator("html")).not_to_have_class("dark")
    page.evaluate("document.documentElement.classList.replace('light', 'dark')")
    expect(inside.locator("html")).to_have_class("dark")
    assert light != background(inside.locator("body")) == background(page.locator("html"))


def test_links_lead_into_airflow_and_the_side_bar_leads_back(page, admin):
    inside = admin.open_page(page)
    inside.get_by_text("earlier runs").click()
    inside.locator("[data-run=logit]").get_by_role("link", name="Report").click()
    report = page.frame_locator("iframe[title=Report]").frame_locator("#report")
    expect(report.get_by_role("heading", name="How travellers choose")).to_be_visible()
    assert page.url.startswith(f"{admin.url}/dags/flights_train/runs/logit/plugin/report")
    page.get_by_role("link", name="tripchoice").first.click()
    inside.locator("#flights-state").get_by_role("link", name="Approve or reject").click()
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert "/runs/waiting/" in page.url


def test_the_tab_of_a_refused_run_says_why(page, admin):
    page.goto(f"{admin.url}/tripchoice/runs/flights_train/typo/report")
    expect(page.locator("#run-state")).to_contain_text(
        re.compile(f"Failed.*{re.escape(NO_FILE)}.*new run", re.S)
    )
    page.goto(f"{admin.url}/tripchoice/runs/flights_train/unknown/report")
    expect(page.locator("main")).to_have_text("There is no such run, or it has not started yet.")


@pytest.fixture
def nobody_waits(workspace):
    """A change of the live model would clear the waiting task in Airflow's database, which tests share."""
    shutil.rmtree(workspace / "runs" / "flights" / "waiting")


def test_rollback_is_a_button_and_a_stale_page_cannot_go_back_twice(
    page, admin, registry, nobody_waits
):
    inside = admin.open_page(page)
    inside.get_by_role("button", name="Roll back").click()
    expect(inside.get_by_role("dialog")).to_contain_text("Roll back to version 2?")
    inside.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(inside.locator("#flights-state")).to_contain_text("Version 2 (mnl) has been live")
    assert (registry.live(), registry.history()[-1]["by"]) == (2, "admin")

    inside.locator("main").get_by_role("button", name="Roll back").click()
    registry.promote(4)
    inside.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(inside.get_by_role("alert")).to_contain_text("Version 2 is no longer live")
    assert registry.live() == 4


def test_a_model_of_another_layout_goes_live_by_a_button(page, admin, registry, nobody_waits):
    page.goto(f"{admin.url}/tripchoice/runs/flights_train/other_columns/report")
    page.get_by_role("button", name="Make live").click()
    page.get_by_role("dialog").get_by_role("button", name="Make live").click()
    expect(page.locator("#run-state .badge")).to_have_text("Live")
    assert registry.describe()["lineage"]["run"] == "other_columns"


def test_the_page_keeps_itself_current(alone, registry):
    alone.get_by_text("earlier runs").click()
    registry.promote(4)
    expect(alone.locator("#flights-state")).to_contain_text("Version 4 (mnl) has been live")
    expect(alone.locator("[data-run=unloved] .badge")).to_be_visible()
    expect(alone.locator("[data-run=waiting]")).to_contain_text("Version 4 has gone live since")


def test_another_site_cannot_roll_back(page, admin, registry):
    """Another port of the same host is the hard case, as the browser sends it the login's cookie."""
    address = f"{admin.url}/tripchoice/flights_train/rollback?live=3"

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(
                f"<form method=post action='{address}'><button>Send</button></form>".encode()
            )

    with HTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        with page.expect_response(address) as answer:
            page.get_by_role("button").click()
        assert "_token=" in answer.value.request.all_headers()["cookie"]
        assert answer.value.status == 403
        page.close()
        site.shutdown()
    headers = {"X-Requested-With": "tripchoice", "Sec-Fetch-Site": "same-site"}
    assert admin.client.post(address, headers=headers).status_code == 403
    assert registry.live() == 3


def test_a_user_who_may_read_one_dag_and_edit_none(page, existing, workspace):
    hotelier = existing.as_user("hotelier")
    hotels = Registry(workspace / "registry" / "hotels")
    hotels.promote(hotels.add(hotels.model_path(), lineage={"run": "again"}))
    hotelier.lend_login(page)
    page.goto(f"{hotelier.url}/tripchoice/")
    expect(page.locator("h1")).to_have_text(["Hotels"])
    assert "flights" not in page.content().lower()
    expect(page.locator("main button")).to_have_count(0)
    assert hotelier.client.get("/tripchoice/runs/hotels_train/stays/run.json").status_code == 200
    for name in ("report", "report.html", "run.json"):
        assert (
            hotelier.client.get(f"/tripchoice/runs/flights_train/logit/{name}").status_code == 403
        )
    assert hotelier.client.get("/tripchoice/checks/1").status_code == 403
    for action in (
        "hotels_train/rollback?live=2",
        "hotels_train/promote?version=1",
        "flights_train/rollback?live=3",
    ):
        refused = hotelier.client.post(
            f"/tripchoice/{action}", headers={"X-Requested-With": "tripchoice"}
        )
        assert refused.status_code == 403
    assert hotels.live() == 2


def test_nothing_shows_without_a_login(admin):
    for path in (
        "",
        "checks/1",
        *(f"runs/flights_train/logit/{name}" for name in ("report", "report.html", "run.json")),
    ):
        assert httpx.get(f"{admin.url}/tripchoice/{path}", timeout=60).status_code == 401


def test_the_records_of_the_first_release_still_show(page, admin, workspace):
    replace_records(workspace, RELEASED_RECORDS)
    (workspace / "drift/flights/000005.json").write_text("{ damaged")
    page.goto(f"{admin.url}/tripchoice/")
    expect(page.locator("#flights-state")).to_contain_text("Version 1 (mnl) has been live")
    for run, label in {
        "first": "Live",
        "drift__moved": "Rolled back",
        "unfinished": "Stopped",
    }.items():
        expect(page.locator(f"[data-run={run}] .badge")).to_have_text(label)
    for check, label in {
        "none": "Too little data",
        "quiet": "Stable",
        "moved": "Drift",
        "broken": "Data fault",
    }.items():
        expect(page.locator(f"[data-check={check}] .badge")).to_have_text(label)
    expect(page.locator("[data-check=quiet]")).to_contain_text("predicts as well as it should")
    expect(page.locator(".chart:visible circle")).to_have_count(2)
    page.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
    expect(page.locator("[data-check=moved] h3:visible")).to_have_text(["Markets"])
    expect(page.locator("[data-check=broken] .picture:visible")).to_contain_text(
        re.compile(r"\(blank\)\s+0%\s+95%")
    )
