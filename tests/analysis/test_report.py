import json
import re
from base64 import b64decode
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import browser_page

from tripchoice import (
    Comparison,
    Layout,
    MultinomialLogit,
    Report,
    Segmented,
    find_layout,
    make_model,
)
from tripchoice.analysis.answers import Answers
from tripchoice.analysis.cells import number
from tripchoice.choice.splits import split
from tripchoice.params import Params, SourceSettings
from tripchoice.stages.evaluate import evaluate
from tripchoice.stages.features import _provenance
from tripchoice.stages.hotels import report as hotels

HOSTILE = "<script>document.title='run'</script>$\\x$ 航空\x01"


def write_inputs(models, frame, world):
    for folder in ("source", "matched", "features"):
        Path("work", folder).mkdir(parents=True)
    recorded = frame[frame.session_id != frame.session_id[0]]
    recorded[["search_id", "offer_id", "true_probability"]].to_parquet(
        "work/source/probabilities.parquet"
    )
    frame.drop(columns="true_probability").to_parquet("work/features/test.parquet")
    Path("work/features/layout.json").write_text(find_layout("flights").model_dump_json())
    Path("work/features/data.json").write_text(
        json.dumps({"description": "the simulator", "simulated": True})
    )
    Path("work/matched/funnel.json").write_text('{"bookings": 70, "no_search": 10, "matched": 60}')
    for name, model in models.items():
        model.save(f"work/models/{name}.model")
    return Params.parse(
        {"simulator": world, "models": dict.fromkeys(models), "evaluate": {"bootstrap_draws": 100}},
        "",
    )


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


def test_the_stage_writes_the_same_whole_report_each_time(
    families, few, world, tmp_path, monkeypatch, page
):
    monkeypatch.chdir(tmp_path)
    models = {"cheapest": families["cheapest"], "mnl": families["mnl by market"]}
    params = write_inputs(models | {name: families[name] for name in ("lcm", "rf")}, few, world)
    evaluate(params)
    first = outputs()
    evaluate(params)
    assert outputs() == first

    metrics = json.loads(Path("work/evaluation/metrics.json").read_text())
    truth = Comparison(
        models, models["mnl"].sets_from(few), few.true_probability.to_numpy(), draws=10
    ).metrics()
    assert metrics["true probabilities"] == truth["true probabilities"]
    assert re.search(
        rf"mnl .*{metrics['mnl']['nll']:.3f}", Path("work/evaluation/comparison.txt").read_text()
    )
    figures = {path.stem for path in first if path.suffix == ".svg"}
    assert figures - {"top_n_market"} == {"top_n", "calibration", "shares", "classes"}

    assert visit(page, Path("work/evaluation/report.html"))[0] == "Which model to use"
    assert page.locator("img").count() == len(figures)
    assert "Simulated data" in page.locator("header .notice").first.inner_text()
    assert page.locator(".answer").first.inner_text() == min(
        params.models, key=lambda name: metrics[name]["nll"]
    )
    assert (
        f"{metrics['rf']['top_1']:.0%}"
        in page.locator("#part-1 .bar", has_text="rf").last.inner_text()
    )
    assert page.locator("header").get_by_text("Price effects are associations").is_visible()
    assert page.locator("table:visible").count() == 0
    page.get_by_text("The coefficients of mnl").click()
    assert page.get_by_role("rowheader", name="price_log_rank").is_visible()
    assert_legible(page)


def assert_legible(page):
    """With all its detail unfolded: on a phone, where figures are not shrunk, and on paper, where nothing scrolls."""
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for image in page.locator("img").all():
        svg = b64decode(image.get_attribute("src").partition(",")[2]).decode()
        points = min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg)))
        assert points * 4 / 3 * image.evaluate("image => image.width / image.naturalWidth") >= 11
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 718
    page.emulate_media(media="screen")


def test_a_users_text_stays_text_on_any_choice_table(modes, tmp_path, page):
    frame = modes.assign(mode=modes["mode"].replace("bus", HOSTILE), route=HOSTILE).rename(
        columns={"wait": "<b>wait"}
    )
    sets = Layout(
        session="case", choice="chosen", features=("cost", "<b>wait", "mode"), market=("route",)
    ).sets(frame)
    comparison = Comparison({"mnl": MultinomialLogit().fit(sets)}, sets, draws=100)
    Report(comparison, {"description": HOSTILE}).save(tmp_path / "report.html")
    assert "What travellers would pay" in visit(page, tmp_path / "report.html")
    assert page.title() == "How travellers choose"
    assert page.locator("script, b").count() == 0
    assert "<script>document.title" in page.locator("header").inner_text()
    assert "not labelled as simulated" in page.locator("main").inner_text()


@pytest.fixture
def report_of(monkeypatch):
    # Drawing is most of the cost.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    return lambda models, sets: Report(
        Comparison(models, sets, draws=100), {"description": "a test"}
    )


def answers_of(report):
    return {conclusion.question: conclusion.answer for conclusion in report.conclusions}


def words_of(report):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", report.html(), flags=re.S).split())


def trips(price=-0.08, cases=1_500, carriers="AB"):
    """Travellers to whom an hour is worth 1.2 / -price, in a large market and a small one."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"case": np.arange(cases).repeat(4)})
    frame["carrier"] = random.choice(list(carriers), len(frame))
    frame["cost"], frame["minutes"] = (
        random.uniform(30, 70, len(frame)),
        random.uniform(60, 200, len(frame)),
    )
    frame["route"] = np.where(frame.case < 3, "thin", "thick")
    utility = price * frame.cost - 0.02 * frame.minutes + random.gumbel(size=len(frame))
    utility -= 50 * ~frame.carrier.isin(["A", "B"])
    frame["chosen"] = (utility == utility.groupby(frame.case).transform("max")).astype(int)
    roles = {"price": "cost", "duration": "minutes", "carrier": "carrier", "market": "route"}
    return Layout(session="case", choice="chosen", engineered=False, **roles), frame


def test_the_conclusions_are_the_truth_and_the_figures_of_explain(report_of):
    layout, frame = trips(price=-0.15)
    model = MultinomialLogit().fit(layout.sets(frame))
    report = report_of(
        {"cheapest": make_model("cheapest").fit(layout.sets(frame)), "mine": model},
        layout.sets(frame),
    )
    explained = Answers.of(model, frame).data
    hour = explained["willingness_to_pay"].query("attribute == 'an hour saved'").iloc[0]
    own = explained["elasticities"].query("prices_of == bookings_of").iloc[0]
    assert hour.value == pytest.approx(8, rel=0.25)
    assert list(answers_of(report).values()) == [
        "mine",
        number(hour.value),
        f"1% dearer, {-own.elasticity:.1f}% fewer bookings",
    ]
    assert f"{number(hour.low)} to {number(hour.high)}" in report.conclusions[1].text
    assert "Its revenue would fall" in report.conclusions[2].text
    assert "cheapest does, the next best" in report.conclusions[0].text


def test_a_model_that_likes_high_prices_is_never_quoted(report_of):
    layout, liking = trips(price=0.05, cases=400)
    wrong = MultinomialLogit().fit(layout.sets(liking))
    right = MultinomialLogit().fit(layout.sets(trips(cases=400)[1]))
    alone = report_of({"wrong": wrong}, layout.sets(liking))
    assert list(answers_of(alone).values()) == ["wrong", "No figure"]
    both = report_of({"wrong": wrong, "right": right}, layout.sets(liking))
    assert "come from right" in both.basis
    assert any(
        caution.startswith("wrong ranks above right, but do not price") for caution in both.cautions
    )


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_families_that_disagree_are_a_caution(report_of):
    layout, frame = trips(cases=600)
    sets = layout.sets(frame)
    keen = make_model("nested", nest="carrier").fit(layout.sets(trips(price=-0.2, cases=600)[1]))
    report = report_of({"mnl": MultinomialLogit().fit(sets), "keen": keen}, sets)
    assert re.search(
        r"disagree on the worth of an hour saved, from \S+ \(keen\) to \S+ \(mnl\)",
        str(report.cautions),
    )


@pytest.mark.filterwarnings("ignore::tripchoice.errors.FitWarning")
def test_only_what_the_data_supports_is_shown(report_of):
    layout, frame = trips(cases=400, carriers="AAAABBBBXYZ")
    frame = frame[frame.groupby("case").carrier.transform("min") <= "B"]
    sets = layout.sets(frame)
    model = Segmented(model="mnl").fit(sets)
    words = words_of(report_of({"mnl": model}, sets))
    assert "3 others" in words and not re.search(r" X [-+\d]", words)
    assert "thick, " in words and "thin" not in words.split()
    assert "one model serves them all" in words


def test_a_table_with_no_price_market_or_category_has_a_report(modes, report_of):
    sets = Layout(session="case", choice="chosen", features=("wait",)).sets(modes)
    report = report_of({"mnl": MultinomialLogit().fit(sets)}, sets)
    titles = ["Which model to use", "Do the predictions hold?", "What drives the choice", "Data"]
    assert [section.title for section in report.sections[1:]] == titles
    assert "names no price" in report.cautions[0]


def test_the_data_is_named_by_its_folder(tmp_path):
    (tmp_path / "sessions").mkdir()
    source = SourceSettings(kind="sessions", sessions=str(tmp_path / "sessions"))
    assert _provenance(source)["description"] == "the folder 'sessions'"


@pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
def test_the_report_on_the_real_itineraries_is_coherent(real_data, report_of):
    train, test = split(
        find_layout("amadeus").sets(pd.read_csv(real_data / "choice" / "itineraries.csv.gz")), 0.2
    )
    models = {"mnl": MultinomialLogit(), "lcm": make_model("lcm", n_classes=2, n_starts=1)}
    report = report_of({name: model.fit(train) for name, model in models.items()}, test)
    answers = answers_of(report)
    assert float(answers["What an hour saved is worth"].replace(",", "")) > 0
    charts = {
        block.get("caption"): block for section in report.sections for block in section.blocks
    }
    assert all(bar.is_negative for bar in charts["Own price elasticity, by airlines"]["chart"].bars)
    assert not re.search("unbounded|one more of|nan", words_of(report))


def test_the_hotel_report_opens_with_the_best_model(tmp_path, page):
    random = np.random.default_rng(0)
    precisions = {"svm": 0.1, "popularity": 0.2, "boosted": 0.25}
    sweep = [{"C": 1, "gamma": gamma, "top_1": 0.1, "map_5": 0.1} for gamma in (1, 2)]
    noise = pd.Series(np.tile([-0.05, 0.05], 50))
    outcomes = {
        name: hotels.Outcome(
            dict.fromkeys(hotels.LABELS, value),
            value + noise.sample(frac=1, random_state=random, ignore_index=True),
            (0.1, 0.1),
            sweep * (name == "svm"),
        )
        for name, value in precisions.items()
    }
    comparison = hotels.HotelComparison(outcomes, np.arange(100), draws=100)
    data = defaultdict(int, test_bookings=5_000, split="time", description="events")
    points = pd.DataFrame(
        random.random((9, 5)), columns=["first", "second", "third", "all", "downsampled"]
    )
    points = points.assign(
        hotel_cluster=range(9), components=range(1, 10), energy=np.linspace(0.2, 1, 9)
    )
    report = hotels.Report(
        comparison, data, dict.fromkeys(["priors", "energy", "projections"], points), 3
    )
    assert list(answers_of(report).values()) == ["boosted", "25%", "+25% in MAP@5"]
    assert "ahead of popularity by 0.050" in report.conclusions[0].text
    assert report.cautions[0].startswith("Avoid svm:")
    assert list(comparison.table().index) == ["boosted", "popularity", "svm"]
    report.save(tmp_path / "report.html")
    visit(page, tmp_path / "report.html")
    assert_legible(page)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)"
    )
