"""DVC's experiments, in a new workspace and in a checkout."""

import json
import shutil

import pytest
import yaml
from choice_data import logit_choices
from support import ENVIRONMENT, REPOSITORY, need_program, run, set_params

from tripchoice.hotels import SimulatorSettings
from tripchoice.hotels.simulator import write_simulation
from tripchoice.workspace import init_workspace


@pytest.fixture(autouse=True)
def git(monkeypatch):
    need_program("git")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setitem(ENVIRONMENT, f"GIT_{role}_NAME", "tests")
        monkeypatch.setitem(ENVIRONMENT, f"GIT_{role}_EMAIL", "tests@localhost")


def keep_models(home, *names):
    """With the settings that the shipped params.yaml lists for them."""
    models = yaml.safe_load((home / "params.yaml").read_text())["models"]
    set_params(
        home, models={name: models[name] for name in names}, evaluate={"bootstrap_draws": 100}
    )


def experiments(workspace):
    """The params and the metrics of each, by name."""
    _, baseline = json.loads(run("dvc", "exp", "show", "--json", cwd=workspace).stdout)
    return {one["name"]: one["revs"][0]["data"] for one in baseline["experiments"]}


def plots(workspace, *command):
    done = run("dvc", "plots", *command, "--json", cwd=workspace)
    assert done.stderr == ""
    return json.loads(done.stdout)["data"]


def test_a_sweep_on_the_users_own_files_in_a_new_workspace(tmp_path):
    init_workspace(tmp_path)
    data = tmp_path / "inputs/sessions/march [1]/offers.csv"
    data.parent.mkdir()
    logit_choices(200).to_csv(data, index=False)
    layout = {"session": "session", "choice": "chosen", "price": "price", "features": ["stops"]}
    (tmp_path / "inputs/layouts/own.yaml").write_text(yaml.safe_dump(layout))
    set_params(
        tmp_path, source={"kind": "sessions", "layout": str(tmp_path / "inputs/layouts/own.yaml")}
    )
    keep_models(tmp_path, "mnl")

    run(
        "dvc",
        "exp",
        "run",
        "--queue",
        "--name",
        "ridge",
        "-S",
        "models.mnl.ridge=0,5000",
        cwd=tmp_path,
    )
    log = run("dvc", "exp", "run", "--run-all", cwd=tmp_path).stdout
    assert "Stage 'features' is cached" in log
    found = experiments(tmp_path)
    nll = {
        name: one["metrics"]["work/evaluation/metrics.json"]["data"]["mnl"]["nll"]
        for name, one in found.items()
    }
    assert found["ridge-2"]["params"]["params.yaml"]["data"]["models"]["mnl"]["ridge"] == 5000
    assert nll["ridge-1"] < nll["ridge-2"] - 0.1

    drawn = plots(tmp_path, "diff", "ridge-1", "ridge-2")
    assert {
        point["rev"] for point in drawn["plots/top_n/models.csv"][0]["content"]["data"]["values"]
    } == set(found)
    committed = run(
        "git", "ls-tree", "-r", "--name-only", found["ridge-1"]["rev"], cwd=tmp_path
    ).stdout
    assert "inputs/layouts/own.yaml" in committed
    assert "offers.csv" not in committed


def test_a_hotel_experiment_finds_files_that_git_neither_has_nor_ignores(tmp_path):
    init_workspace(tmp_path)
    write_simulation(
        tmp_path / "hotels/my data", SimulatorSettings(rows=600, destinations=20), "parquet"
    )
    (tmp_path / "hotels/my data/destinations.parquet").rename(
        tmp_path / "hotels/inputs/destinations/all.parquet"
    )
    set_params(tmp_path / "hotels", source={"kind": "events", "events": "my data/events.parquet"})
    keep_models(tmp_path / "hotels", "popularity")

    change = "models.popularity.smoothing=2"
    run("dvc", "exp", "run", "--temp", "--name", "sharp", "-S", change, cwd=tmp_path / "hotels")
    revision = experiments(tmp_path)["sharp"]["rev"]
    assert (
        "my data" not in run("git", "ls-tree", "-r", "--name-only", revision, cwd=tmp_path).stdout
    )

    log = run("dvc", "exp", "run", "-S", change, cwd=tmp_path / "hotels").stdout
    assert "Stage 'evaluate' is cached" in log  # so the experiment had read the very same files
    assert "SIMULATED" in (tmp_path / "hotels/work/evaluation/comparison.txt").read_text()
    assert "hotels/plots/map_5/models.csv" in plots(tmp_path, "show")


def test_an_experiment_in_a_checkout_runs_the_code_of_that_checkout(tmp_path):
    shutil.copytree(
        REPOSITORY / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__")
    )
    run("git", "init", cwd=tmp_path)
    init_workspace(tmp_path)
    for name in (".gitignore", ".dvcignore"):
        shutil.copy(REPOSITORY / name, tmp_path)
    run("git", "add", "--all", cwd=tmp_path)
    run("git", "commit", "--message", "Start", cwd=tmp_path)
    with (tmp_path / "src/tripchoice/stages/source.py").open("a") as code:
        code.write("print('The edit ran.')\n")
    log = run(
        "dvc", "exp", "run", "source", "--temp", "-S", "simulator.sessions=20", cwd=tmp_path
    ).stdout
    assert "The edit ran." in log


def test_only_a_new_folder_outside_git_becomes_a_repository(tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/notes.txt").touch()
    for folder in ("new", "new/inner", "used"):
        init_workspace(tmp_path / folder)
    assert [path.parent.name for path in tmp_path.rglob(".git")] == ["new"]
    without_git = [
        path.parents[1].name
        for path in tmp_path.rglob(".dvc/config")
        if "no_scm" in path.read_text()
    ]
    assert without_git == ["used"]
