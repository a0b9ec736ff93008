"""The page and the API docs in a real browser, and the OpenAPI document against the server."""

import re

import pytest
from playwright.sync_api import expect
from support import browser_page, run

from tripchoice.lifecycle.registry import Registry

expect.set_options(timeout=60_000)
WRONG = "That is not this server's API token. Check it and try again."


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


def open_search(page, client, number=0):
    """Show one of the examples, and give it with the server's own ranking of it."""
    search = client.get("/examples").json()["searches"][number]
    ranked = client.post("/rank", json=search["body"]).json()["offers"]
    page.goto(str(client.base_url))
    page.get_by_label("Search").select_option(label=search["title"])
    expect(page.locator("tr[data-offer='0'] .probability")).to_have_text(
        f"{ranked[0]['probability']:.1%}"
    )
    return search["body"]["offers"], ranked


def test_changing_a_fare_moves_the_probabilities(page, server):
    offers, ranked = open_search(page, server, 1)
    at = next(at for at, offer in enumerate(ranked) if offer["rank"] == 4)
    row, probability = (
        page.locator(f"tr[data-offer='{at}']"),
        page.locator(f"tr[data-offer='{at}'] .probability"),
    )
    expect(page.locator("tbody .rank")).to_have_text([str(rank + 1) for rank in range(len(ranked))])
    assert row.locator(".reasons span").count() == 3

    row.locator("input").fill(str(round(min(offer["price"] for offer in offers) / 2)))
    expect(row.locator(".rank")).to_have_text("1")
    expect(row.locator(".reasons span").first).to_contain_text("price +")
    expect(page.get_by_role("alert")).to_be_hidden()
    assert percent(probability) > 100 * ranked[at]["probability"]
    assert sum(map(percent, page.locator("tbody .probability").all())) == pytest.approx(
        100, abs=1.5
    )
    page.get_by_role("button", name="Sort by rank").click()
    expect(page.locator("tbody tr").first).to_have_attribute("data-offer", str(at))

    row.locator("input").fill("0")
    expect(row.locator(".reasons")).to_have_text("Not ranked: price is 0")
    row.locator("input").fill("1e15")
    expect(page.get_by_role("alert")).to_contain_text("is far from the others of this search")
    row.locator("input").fill("-5")
    expect(page.get_by_role("alert")).to_contain_text(f"offers[{at}].price")
    page.get_by_role("button", name="Reset").click()
    expect(probability).to_have_text(f"{ranked[at]['probability']:.1%}")


def test_clicks_on_one_arrow_all_change_the_same_fare(page, server):
    _, ranked = open_search(page, server)
    at = next(at for at, offer in enumerate(ranked) if offer["rank"] == 1)
    fare = page.get_by_label(f"price of offer {at + 1}")
    box = fare.bounding_box()
    fare.hover()
    while page.locator(f"tr[data-offer='{at}'] .rank").inner_text() in "12":
        before = fare.input_value()
        with page.expect_response("**/rank*"):
            page.mouse.click(box["x"] + box["width"] - 12, box["y"] + box["height"] / 4)
        assert float(fare.input_value()) > float(before)
    assert fare.bounding_box() == box
    assert page.locator("input.changed").count() == 1


def test_a_phone_shows_each_price_beside_its_probability(page, server):
    page.set_viewport_size({"width": 390, "height": 800})
    open_search(page, server)
    for part in page.locator("tbody :is(input, .probability, .change, .fact)").all():
        box = part.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 390
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_promotion_is_no_effect_of_a_fare_and_a_stopped_server_is_named(
    page, running, served_models, tmp_path
):
    registry = Registry(tmp_path / "registry")
    registry.promote(registry.add(served_models["mnl"]))
    with running(registry.folder) as client:
        offers, _ = open_search(page, client)
        registry.promote(registry.add(served_models["shortest"]))
        while client.get("/health").json()["family"] != "shortest":
            page.wait_for_timeout(50)
        page.get_by_label("price of offer 1").fill(str(offers[0]["price"] + 1))
        expect(page.get_by_role("alert")).to_contain_text("has gone live")
        # This model pays no heed to fares.
        assert set(page.locator("tbody .change").all_inner_texts()) == {""}
    page.get_by_label("price of offer 1").fill("99")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")


def test_both_pages_ask_for_the_token_and_name_a_wrong_one(page, running, served_models):
    with running(served_models["hotels"], TRIPCHOICE_API_TOKEN="secret") as client:
        client.headers["Authorization"] = "Bearer secret"
        expected = client.post(
            "/rank", json=client.get("/examples").json()["searches"][0]["body"]
        ).json()["clusters"]
        page.goto(str(client.base_url))
        expect(page.get_by_role("alert")).to_have_text("Enter this server's API token.")
        for token in ("wrong", "secret"):
            page.get_by_label("API token").fill(token)
            page.get_by_role("button", name="Connect").click()
            expect(page.get_by_role("alert", include_hidden=True)).to_have_text(
                WRONG if token == "wrong" else ""
            )
        expect(page.locator(".cluster")).to_have_text([str(cluster) for cluster in expected])

        page.goto(str(client.base_url.join("/docs")))
        page.get_by_text("Rank the offers of a search").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Authorize", exact=True).click()
        dialog = page.locator(".modal-ux")
        dialog.locator("input").fill("wrong")
        dialog.get_by_text("Authorize", exact=True).click()
        expect(page.get_by_role("alert")).to_have_text(WRONG)
        dialog.get_by_text("Logout").click()
        dialog.locator("input").fill("secret")
        dialog.get_by_text("Authorize", exact=True).click()
        dialog.get_by_role("button", name="Close").click()
        expect(page.locator("textarea")).to_have_value(re.compile("srch_destination_id"))
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"clusters"')


def test_the_api_docs_work_offline(page, server):
    page.goto(str(server.base_url.join("/docs")))
    page.get_by_text("Rank the offers of a search").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"probability"')


def test_schemathesis_finds_no_server_error(server, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    options = [
        "--checks",
        checks,
        "--phases",
        "examples,fuzzing",
        "--max-examples",
        15,
        "--seed",
        1,
    ]
    run("schemathesis", "run", server.base_url.join("/openapi.json"), *options, cwd=tmp_path)
