"""Families from outside the package, and variants, through every door."""

import json
import re
import sys

import pytest
import yaml
from choice_data import TASTES, as_sets, choose, logit_choices
from support import REPOSITORY, run, set_params

from tripchoice import ChoiceModel, InputError
from tripchoice.airflow.pipelines import PIPELINES, Request, plan
from tripchoice.hotels.params import HotelParams
from tripchoice.lifecycle.performance_drift import performance_drift
from tripchoice.params import Params
from tripchoice.workspace import init_workspace

EXAMPLE = re.search(
    r"<<'PYTHON'\n(.*?)^PYTHON", (REPOSITORY / "docs/extending.md").read_text(), re.S | re.M
)[1]
LEAST = """
from tripchoice import ChoiceModel, register

@register("least")
class Least(ChoiceModel):
    def _fit(self, sets, validation):
        self.slope_ = -0.02

    def _utilities(self, sets):
        return self.slope_ * sets.features["price"]
"""
HOTEL = """
import numpy as np
from tripchoice import register
from tripchoice.hotels import HotelModel

@register("overall")
class Overall(HotelModel):
    def _fit(self, events, destinations):
        self.counts_ = np.bincount(events["hotel_cluster"])

    def _scores(self, searches):
        return np.tile(np.log(self.counts_), (len(searches), 1))
"""
ASK_OVER_HTTP = """
import json, subprocess, sys, urllib.request, re
command = ["tripchoice", "serve", "registry/flights", "--port", "0", "--plugin", "my_models"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        url = next(found[0] for line in server.stderr if (found := re.search(r"http://[\\d.:]+", line)))
        request = urllib.request.Request(f"{url}/rank", sys.argv[1].encode(), {"content-type": "application/json"})
        print(urllib.request.urlopen(request).read().decode())
    finally:
        server.terminate()
"""


def stages_run(workspace):
    return re.findall(r"Running stage '(.+)'", run("dvc", "repro", cwd=workspace).stdout)


def own_workspace(folder):
    init_workspace(folder)
    logit_choices(600).to_csv(folder / "inputs/sessions/offers.csv", index=False)
    (folder / "my_models.py").write_text(EXAMPLE)
    (folder / "least.py").write_text(LEAST)
    layout = {
        "session": "session",
        "choice": "chosen",
        "price": "price",
        "features": ["duration", "stops", "carrier"],
    }
    models = {"cheapest": {}, "least": {}, "cautious": {"family": "discriminant", "shrinkage": 0.2}}
    set_params(folder, source={"kind": "sessions", "layout": layout}, models=models)
    params = yaml.safe_load((folder / "params.yaml").read_text())
    (folder / "params.yaml").write_text(
        yaml.safe_dump(params | {"plugins": ["my_models", "least"]})
    )
    return folder


def test_a_users_family_goes_through_the_pipeline_the_report_the_registry_and_http(tmp_path):
    assert len(EXAMPLE.splitlines()) < 30
    own_workspace(tmp_path)
    stages_run(tmp_path)
    metrics = json.loads((tmp_path / "work/evaluation/metrics.json").read_text())
    assert metrics["cautious"]["nll"] < metrics["least"]["nll"]
    assert "cautious" in (tmp_path / "work/evaluation/report.html").read_text()

    def tripchoice(words, **options):
        return run("tripchoice", *words.split(), cwd=tmp_path, **options)

    assert (
        "--plugin my_models"
        in tripchoice("registry add work/models/cautious.model", ok=False).stderr
    )
    tripchoice("registry add work/models/cautious.model --plugin my_models")
    tripchoice("registry promote 1 --force --plugin my_models")
    logit_choices(600, seed=1).to_csv(tmp_path / "later.csv", index=False)
    drift = json.loads(
        tripchoice("drift registry/flights later.csv --json --plugin my_models").stdout
    )
    assert drift["verdict"] == "stable"

    offers = [
        {"price": price, "duration": 100, "stops": 0, "carrier": "AF"} for price in (250, 100)
    ]
    answer = run(
        sys.executable, "-c", ASK_OVER_HTTP, json.dumps({"offers": offers}), cwd=tmp_path
    ).stdout
    dear, cheap = json.loads(answer)["offers"]
    assert (dear["rank"], cheap["rank"]) == (2, 1)
    assert cheap["probability"] > 0.8

    (tmp_path / "least.py").write_text(LEAST.replace("-0.02", "-0.01"))
    stale = json.loads(run("dvc", "status", "dvc.yaml", "--json", cwd=tmp_path).stdout)
    assert set(stale) == {"plugins", "train@least", "train@cautious"}


def test_a_run_keeps_its_plugins_and_the_registry_names_the_variant(tmp_path):
    own_workspace(tmp_path)

    def task(*words):
        return json.loads(run("tripchoice", "task", *words, cwd=tmp_path).stdout.splitlines()[-1])

    stages = task("start", "flights/one", json.dumps({"models": ["cautious"]}))
    (tmp_path / "my_models.py").write_text("raise RuntimeError('edited since')")
    run("dvc", "repro", cwd=tmp_path / "runs/flights/one")
    (tmp_path / "my_models.py").write_text(EXAMPLE)
    assert {"plugins", "train@cautious"} <= set(stages)
    assert task("challenge", "flights/one")["challenger"] == "cautious"
    version = json.loads((tmp_path / "registry/flights/versions/1/version.json").read_text())
    assert (version["model"], version["family"]) == ("cautious", "discriminant")


def test_an_entry_point_needs_no_option_and_a_hotel_family_registers_alike(tmp_path):
    (tmp_path / "theirs.py").write_text(HOTEL)
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text(
        "[tripchoice.families]\ntheirs = theirs\n"
    )
    program = """
from tripchoice import load_model
from tripchoice.hotels import SimulatorSettings, make_hotel_model, simulate_events
events = simulate_events(SimulatorSettings(rows=600))
make_hotel_model("overall").fit(events).save("overall.model")
assert load_model("overall.model").recommend(events)[0, 0] in events.hotel_cluster.mode().tolist()

from fastapi.testclient import TestClient
from tripchoice.serving.app import create_app
search = events[["srch_destination_id", "hotel_market", "hotel_country"]].head(1).to_dict("records")[0]
answer = TestClient(create_app("overall.model")).post("/rank", json={"search": search})
assert answer.status_code == 200, answer.text
"""
    run(sys.executable, "-c", program, cwd=tmp_path)


@pytest.mark.parametrize("sharpness", [0.4, 3])
def test_a_family_that_is_not_calibrated_drifts_only_when_tastes_change(sharpness):
    class Miscalibrated(ChoiceModel):
        def _fit(self, sets, validation):
            self.tastes_ = TASTES

        def _utilities(self, sets):
            return sharpness * sum(
                taste * sets.features[name] for name, taste in self.tastes_.items()
            )

    model = Miscalibrated().fit(as_sets(logit_choices(3000).assign(day="2026-01-01"), time="day"))
    later = logit_choices(3000, seed=1).assign(day="2026-02-01")
    assert not performance_drift(model, model.sets_from(later))["drifted"]
    assert performance_drift(model, model.sets_from(choose(later, 0.005 * later.price)))["drifted"]


MISTAKES = {
    "no_brackets": (LEAST.replace('("least")', ""), 'as in @register("mine")'),
    "not_a_model": (LEAST.replace("(ChoiceModel)", ""), "Write class Least(ChoiceModel)"),
    "misspelt": (LEAST.replace("_utilities", "utility"), "needs the method _utilities"),
    "taken": (LEAST.replace('"least"', '"mnl"'), "The name 'mnl' belongs to"),
    "own_init": (LEAST + "    def __init__(self, slope=1): ...\n", "has an __init__ of its own"),
    "plain_settings": (LEAST + "    settings: dict\n", "must derive from ModelSettings"),
    "broken": (LEAST + "np.zeros(1)\n", "line 11 of"),
    "unregistered": (LEAST.replace('@register("least")', ""), "needs @register"),
    "lost_state": (LEAST.replace("slope_", "slope"), "Call it self.slope_"),
    "odd_state": (
        LEAST.replace("= -0.02", "= -0.02; self.other_ = object()"),
        "cannot be saved without running",
    ),
    "per_session": (LEAST.replace('sets.features["price"]', "sets.weight"), "one number for each"),
}
TRY_EACH = """
import json, sys
from choice_data import as_sets, logit_choices
from tripchoice import make_model, saveable
from tripchoice.errors import TripchoiceError
from tripchoice.models import catalogue
from tripchoice.models.plugins import import_plugins
sets, messages = as_sets(logit_choices(50)), {}
for module in sys.argv[1:]:
    try:
        import_plugins([module])
        model = make_model("least").fit(sets)
        model.save("least.model")
        model.predict_proba(sets)
    except TripchoiceError as error:
        messages[module] = str(error)
    saveable.CLASSES.pop("least", None), catalogue._FAMILIES[""].pop("least", None)
print(json.dumps(messages))
"""


def test_a_newcomers_mistakes_name_their_cure(tmp_path):
    for module, (code, _) in MISTAKES.items():
        (tmp_path / f"{module}.py").write_text(code)
    expected = {module: message for module, (_, message) in MISTAKES.items()}
    expected |= {"absent": "nor installed", "broken.py": "write my_models"}
    program = f"import sys; sys.path.append({str(REPOSITORY / 'tests')!r})\n{TRY_EACH}"
    messages = json.loads(run(sys.executable, "-c", program, *expected, cwd=tmp_path).stdout)
    for module, message in expected.items():
        assert message in messages[module]


def test_a_variant_has_its_familys_settings_in_either_pipeline():
    for schema in (Params, HotelParams):
        params = schema.parse(
            {"models": {"deep": {"family": "boosted", "max_depth": 8}, "boosted": None}}, "params"
        )
        assert params.variant("deep") == ("boosted", {"max_depth": 8})
        assert params.variant("boosted") == ("boosted", {})


@pytest.mark.parametrize(
    ("models", "message"),
    [
        *(
            ({name: {"family": "mnl"}}, "cannot name a model")
            for name in ["a b", "../a", "a;b", "-a", "a.b", "a\n"]
        ),
        ({"deep": {"max_depth": 8}}, "A variant needs its `family`"),
        ({"deep": {"family": "boostd"}}, "Did you mean 'boosted'"),
        ({"deep": {"family": "boosted", "depth": 8}}, "deep: unknown key 'depth'"),
        ({"mnl": {"family": "boosted"}}, "'mnl' is a family"),
        ({"deep": {"family": "rf"}, "Deep": {"family": "rf"}}, "differ only in case"),
        (
            {"ensemble": {"members": {"deep": {"family": "rf", "tres": 5}}}},
            "deep: unknown key 'tres'",
        ),
    ],
)
def test_a_faulty_variant_is_refused(models, message):
    with pytest.raises(InputError, match=message):
        Params.parse({"models": models}, "params.yaml")


@pytest.mark.parametrize(
    "code", ["I(open('{}', 'w'))", "{{__import__('os').mkdir('{}')}}", "C(price, open('{}', 'w'))"]
)
def test_neither_params_nor_a_form_can_run_code_through_a_formula(code, tmp_path):
    (tmp_path / "params.yaml").write_text((REPOSITORY / "params.yaml").read_text())
    formula = {"formula": f"price + {code.format(tmp_path / 'ran')}"}
    for models in ({"mnl": formula}, {"ensemble": {"members": {"mnl": formula}}}):
        with pytest.raises(InputError, match="mnl: "):
            Params.parse({"models": models}, "params.yaml")
        with pytest.raises(InputError, match="mnl: "):
            plan(tmp_path, PIPELINES["flights"], Request(settings={"models": models}))
    assert not (tmp_path / "ran").exists()


def test_a_form_cannot_name_a_plugin(tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text((REPOSITORY / "params.yaml").read_text())
    (tmp_path / "uploaded.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot set `plugins`"):
        plan(tmp_path, PIPELINES["flights"], Request(settings={"plugins": ["uploaded"]}))
    assert not (tmp_path / "ran").exists()
