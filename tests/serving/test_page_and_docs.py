"""The page and the API docs in a real browser, and the OpenAPI document against the server."""

import pytest
from playwright.sync_api import expect
from support import browser_page, run

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture
def page(browser):
    """Nothing but the server on loopback may be asked for, and no script may fail."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.route(
        lambda url: not url.startswith("http://127.0.0.1:"),
        lambda route: (faults.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
    assert not faults


def percent(cell):
    return float(cell.inner_text().rstrip("%"))


def test_changing_a_fare_moves_the_probabilities(page, server):
    search = server.get("/examples").json()["searches"][1]
    ranked = server.post("/rank", json=search["body"]).json()["offers"]
    at = next(at for at, offer in enumerate(ranked) if offer["rank"] == 4)
    page.goto(str(server.base_url))
    page.get_by_label("Search").select_option(label=search["title"])
    row, probability = page.locator(f"tr[data-offer='{at}']"), page.locator(f"tr[data-offer='{at}'] .probability")
    expect(page.locator("tbody .rank")).to_have_text([str(rank + 1) for rank in range(len(ranked))])
    expect(probability).to_have_text(f"{ranked[at]['probability']:.1%}")
    assert row.locator(".reasons span").count() == 3

    row.locator("input").fill(str(round(min(offer["price"] for offer in search["body"]["offers"]) / 2)))
    expect(page.locator("tbody tr").first).to_have_attribute("data-offer", str(at))
    expect(row.locator("input")).to_be_focused()
    expect(row.locator(".reasons span").first).to_contain_text("price +")
    assert percent(probability) > 100 * ranked[at]["probability"]
    assert sum(map(percent, page.locator("tbody .probability").all())) == pytest.approx(100, abs=1.5)

    row.locator("input").fill("0")
    expect(row.locator(".reasons")).to_have_text("Not ranked: price is 0")
    expect(page.locator("tbody tr").last).to_have_attribute("data-offer", str(at))
    row.locator("input").fill("-5")
    expect(page.get_by_role("alert")).to_contain_text(f"offers[{at}].price")
    page.get_by_role("button", name="Reset").click()
    expect(probability).to_have_text(f"{ranked[at]['probability']:.1%}")


def test_the_page_asks_for_the_token_and_shows_hotel_clusters(page, running, served_models):
    with running(served_models["hotels"], TRIPCHOICE_API_TOKEN="secret") as client:
        client.headers["Authorization"] = "Bearer secret"
        expected = client.post("/rank", json=client.get("/examples").json()["searches"][0]["body"]).json()["clusters"]
        page.goto(str(client.base_url))
        page.get_by_label("API token").fill("secret")
        page.get_by_role("button", name="Connect").click()
        expect(page.locator(".cluster")).to_have_text([str(cluster) for cluster in expected])


def test_the_api_docs_work_offline(page, server):
    page.goto(str(server.base_url.join("/docs")))
    page.get_by_text("Rank the offers of a search").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"probability"')


def test_schemathesis_finds_no_server_error(server, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "examples,fuzzing", "--max-examples", 15, "--seed", 1]
    run("schemathesis", "run", server.base_url.join("/openapi.json"), *options, cwd=tmp_path)
