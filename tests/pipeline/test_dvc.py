"""The pipeline through real DVC, in workspaces made by `tripchoice init`."""

import json
import re
import shutil

import grimp
import pytest
import yaml
from choice_data import logit_choices
from support import REPOSITORY, run, set_params

from tripchoice import load_model
from tripchoice.workspace import init_workspace

MODELS = {"cheapest": {}, "mnl": {"ridge": "auto"}, "rf": {"trees": 5}}


def stages_run(workspace, *options):
    return re.findall(r"Running stage '(.+)'", run("dvc", "repro", *options, cwd=workspace).stdout)


def metrics(workspace):
    return json.loads((workspace / "work/evaluation/metrics.json").read_text())


def test_the_pipeline_reruns_what_changed_and_nothing_else(tmp_path):
    run("tripchoice", "init", tmp_path)
    set_params(tmp_path, simulator={"sessions": 400, "markets": 5}, models=MODELS)
    # A copy stands in for the library, which the test must not edit.
    (tmp_path / "src/tripchoice").unlink()
    shutil.copytree(REPOSITORY / "src/tripchoice", tmp_path / "src/tripchoice")
    assert len(stages_run(tmp_path)) == 12
    first = metrics(tmp_path)
    assert first["mnl"]["nll"] < first["cheapest"]["nll"]
    assert "simulated" in (tmp_path / "work/evaluation/comparison.txt").read_text().lower()
    assert load_model(tmp_path / "work/models/mnl.model").markets_
    shown = run("dvc", "plots", "show", cwd=tmp_path / "hotels")
    assert shown.stderr == ""
    assert "Top-N accuracy" in (tmp_path / "hotels/dvc_plots/index.html").read_text()

    assert stages_run(tmp_path) == []

    shutil.rmtree(tmp_path / "work")
    assert len(stages_run(tmp_path, "--force")) == 12
    assert metrics(tmp_path) == first

    set_params(tmp_path, models=MODELS | {"mnl": {"tune": {"trials": 3}}})
    assert stages_run(tmp_path) == ["plugins", "train@mnl", "evaluate", "plots"]
    assert (
        len(json.loads((tmp_path / "work/training/mnl.json").read_text())["tuning"]["trials"]) == 3
    )

    with (tmp_path / "src/tripchoice/models/rules.py").open("a") as code:
        code.write("# edited\n")
    assert set(json.loads(run("dvc", "status", "dvc.yaml", "--json", cwd=tmp_path).stdout)) == {
        *(f"train@{name}" for name in MODELS),
        "evaluate",
    }


def test_the_pipeline_runs_on_the_real_itineraries(tmp_path, real_data):
    init_workspace(tmp_path)
    source = {
        "kind": "sessions",
        "sessions": str(real_data / "choice/itineraries.csv.gz"),
        "layout": "amadeus",
    }
    set_params(tmp_path, source=source, models={"mnl": {}})
    run("dvc", "repro", cwd=tmp_path)
    data = json.loads((tmp_path / "work/features/data.json").read_text())
    assert (data["train_sessions"], data["test_sessions"], data["simulated"]) == (492, 123, False)
    assert 2.1 < metrics(tmp_path)["mnl"]["nll"] < 2.7


def test_a_users_own_layout_with_degenerate_columns_and_no_duration(tmp_path):
    init_workspace(tmp_path)
    frame = (
        logit_choices(300)
        .assign(twice=lambda f: 2 * f.stops, flat=1)
        .rename(columns={"price": "Fare"})
    )
    frame.loc[frame.session < 4, "chosen"] = 0
    frame.to_csv(tmp_path / "inputs/sessions/offers.csv", sep=";", index=False)
    layout = {
        "session": "session",
        "choice": "chosen",
        "price": "fare",
        "features": ["stops", "twice", "flat", "carrier"],
    }
    (tmp_path / "inputs/layouts/own.yaml").write_text(yaml.safe_dump(layout))
    set_params(
        tmp_path,
        source={"kind": "sessions", "layout": "own.yaml"},
        models={"shortest": {}, "mnl": {}},
    )
    messages = run("dvc", "repro", cwd=tmp_path).stderr
    assert "4 of 300 sessions have no choice" in messages
    assert "'twice' is collinear with 'stops'" in messages
    assert metrics(tmp_path)["mnl"]["nll"] < 1.4
    assert list(metrics(tmp_path)) == ["mnl"]
    for name in ("comparison.txt", "report.html"):
        assert "shortest is left out" in (tmp_path / "work/evaluation" / name).read_text()


@pytest.fixture(scope="module")
def imports():
    """The library's imports, less the modules that check settings, name paths, write files and print messages."""
    graph = grimp.build_graph("tripchoice", exclude_type_checking_imports=True, cache_dir=None)
    neutral = [
        "params",
        "config",
        "console",
        "errors",
        "atomic",
        "outputs",
        "workspace",
        "simulated",
    ]
    neutral += ["openmp", "threads", "saveable", "versioned", "hotels.params"]
    neutral += ["remote", "scratch", "spark"]  # where bytes lie, and where the same code runs
    for name in [*neutral, "stages.common", "stages.hotels.common"]:
        for module in {f"tripchoice.{name}", *graph.find_descendants(f"tripchoice.{name}")}:
            graph.remove_module(module)
    return graph


@pytest.mark.parametrize("pipeline", ["dvc.yaml", "hotels/dvc.yaml"])
def test_each_stage_depends_on_the_library_code_that_it_imports(pipeline, imports):
    stages = yaml.safe_load((REPOSITORY / pipeline).read_text())["stages"]
    del stages["link"]  # it runs before the library is in place
    del stages["plugins"]  # what it makes depends on no code of ours
    lacking = []
    for name, stage in stages.items():
        stage = stage.get("do", stage)
        entry = stage["cmd"].split()[2]
        code = [
            ((REPOSITORY / pipeline).parent / dep).resolve()
            for dep in stage["deps"]
            if "src/" in dep
        ]
        assert all(path.exists() for path in code)
        for module in sorted({entry, *imports.find_upstream_modules(entry)}):
            file = REPOSITORY / "src" / f"{module.replace('.', '/')}.py"
            if file.exists() and not any(file.is_relative_to(path) for path in code):
                lacking.append(f"{name} lacks {module}")
    assert not lacking, "\n".join(lacking)


def test_init_keeps_what_a_user_changed(tmp_path):
    init_workspace(tmp_path)
    (tmp_path / "params.yaml").write_text("mine")
    (tmp_path / "dvc.yaml").unlink()
    assert init_workspace(tmp_path) == [tmp_path / "dvc.yaml"]
    assert (tmp_path / "params.yaml").read_text() == "mine"
