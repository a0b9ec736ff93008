import json
import re
from pathlib import Path

import pytest
from support import browser_page

from tripchoice import Comparison, Layout, MultinomialLogit, Report, find_layout
from tripchoice.params import Params
from tripchoice.stages.evaluate import evaluate

HOSTILE = "<script>document.title='run'</script>$\\x$ 航空\x01"


def write_inputs(models, frame, world):
    for folder in ("source", "matched", "features"):
        Path("work", folder).mkdir(parents=True)
    recorded = frame[frame.session_id != frame.session_id[0]]
    recorded[["search_id", "offer_id", "true_probability"]].to_parquet("work/source/probabilities.parquet")
    frame.drop(columns="true_probability").to_parquet("work/features/test.parquet")
    Path("work/features/layout.json").write_text(find_layout("flights").model_dump_json())
    Path("work/features/data.json").write_text(json.dumps({"description": "the simulator", "simulated": True}))
    Path("work/matched/funnel.json").write_text('{"bookings": 70, "no_search": 10, "matched": 60}')
    for name, model in models.items():
        model.save(f"work/models/{name}.model")
    return Params.parse({"simulator": world, "models": dict.fromkeys(models), "evaluate": {"bootstrap_draws": 100}}, "")


def outputs():
    return {path: path.read_bytes() for path in Path("work/evaluation").rglob("*.*")}


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


def visit(page, path):
    """Open a report with no network, and check that it asks for nothing and shows every picture."""
    seen = []
    page.context.set_offline(True)
    page.on("request", lambda request: seen.append(request.url))
    page.on("console", lambda message: seen.append(message.text))
    page.goto(path.resolve().as_uri())
    assert [url for url in seen if not url.startswith("data:")] == [path.resolve().as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page.locator("h2").all_inner_texts()


def test_the_stage_writes_the_same_whole_report_each_time(families, few, world, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    models = {"cheapest": families["cheapest"], "mnl": families["mnl by market"]}
    params = write_inputs(models | {name: families[name] for name in ("lcm", "rf")}, few, world)
    evaluate(params)
    first = outputs()
    evaluate(params)
    assert outputs() == first

    metrics = json.loads(Path("work/evaluation/metrics.json").read_text())
    truth = Comparison(models, models["mnl"].sets_from(few), few.true_probability.to_numpy(), draws=10).metrics()
    assert metrics["true probabilities"] == truth["true probabilities"]
    assert re.search(rf"mnl .*{metrics['mnl']['nll']:.3f}", Path("work/evaluation/comparison.txt").read_text())
    figures = {"top_n", "calibration", "shares", "classes", "contributions", "importance", "funnel"}
    assert {path.stem for path in first if path.suffix == ".svg"} == figures

    assert len(visit(page, Path("work/evaluation/report.html"))) == 10
    assert page.locator("img").count() == len(figures)
    assert "Simulated data" in page.locator("header .notice").inner_text()
    assert f"{metrics['rf']['top_1']:.1%}" in page.locator("#part-1 tr", has_text="rf").inner_text()
    assert page.get_by_text("Price effects are associations").is_visible()
    page.get_by_text("The coefficients of mnl").click()
    assert page.get_by_role("rowheader", name="price_log_rank").is_visible()
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_users_text_stays_text_on_any_choice_table(modes, tmp_path, page):
    frame = modes.assign(mode=modes["mode"].replace("bus", HOSTILE), route=HOSTILE).rename(columns={"wait": "<b>wait"})
    sets = Layout(session="case", choice="chosen", features=("cost", "<b>wait", "mode"), market=("route",)).sets(frame)
    comparison = Comparison({"mnl": MultinomialLogit().fit(sets)}, sets, draws=100)
    Report(comparison, {"description": HOSTILE}).save(tmp_path / "report.html")
    assert "Willingness to pay" in visit(page, tmp_path / "report.html")
    assert page.title() == "How travellers choose"
    assert page.locator("script, b").count() == 0
    assert "<script>document.title" in page.locator("header").inner_text()
    assert "not labelled as simulated" in page.locator("header").inner_text()


def test_a_table_with_no_price_market_or_category_has_a_report(modes):
    sets = Layout(session="case", choice="chosen", features=("wait",)).sets(modes)
    report = Report(Comparison({"mnl": MultinomialLogit().fit(sets)}, sets, draws=100), {"description": "modes"})
    titles = ["Comparison", "Top-N accuracy", "Calibration", "Importance", "Coefficients", "Data"]
    assert [section.title for section in report.sections[1:]] == titles
