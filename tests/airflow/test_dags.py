import json
import shutil
import subprocess
import sys

import pytest
import yaml
from airflow_support import small_workspace
from support import ENVIRONMENT, REPOSITORY, run

from tripchoice.lifecycle.registry import Registry
from tripchoice.workspace import init_workspace

AROUND_THE_STAGES = {"start", "challenge", "approval", "promote", "push"}
PARSE = """
import json, runpy, sys
sys.modules["tripchoice"] = None  # as in an Airflow that lacks it
import airflow.sdk
names = ["flights_ingest", "flights_monitor", "flights_train", "hotels_train"]
dags = {name: runpy.run_path(f"dags/{name}.py")["dag"] for name in names}
print(json.dumps({
    "modules": list(sys.modules),
    "upstream": {name: {task.task_id: [*task.upstream_task_ids] for task in dag.tasks} for name, dag in dags.items()},
    "fields": [dag.params.get_param(key).dump() for dag in dags.values() for key in dag.params],
}))
"""


def in_airflow(home, *command, cwd, **variables):
    settings = {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False", **variables}
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT | settings, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    output = in_airflow(tmp_path_factory.mktemp("home"), sys.executable, "-c", PARSE, cwd=REPOSITORY)
    return json.loads(output.splitlines()[-1])


def test_parsing_imports_no_numerical_library(parsed):
    assert not {"dvc", "duckdb", "pandas", "scipy", "sklearn", "torch", "xgboost"} & {*parsed["modules"]}


def test_every_field_has_a_type_and_a_description(parsed):
    assert all(field["description"] and field["schema"]["type"] for field in parsed["fields"])


@pytest.mark.parametrize(("dag", "file"), [("flights_train", "dvc.yaml"), ("hotels_train", "hotels/dvc.yaml")])
def test_tasks_and_edges_are_dvcs_own(parsed, dag, file, tmp_path):
    from dvc.repo import Repo

    init_workspace(tmp_path)
    with Repo(str(tmp_path)) as repo:
        graph = repo.index.graph
    names = {stage: stage.name.replace("@", "_") for stage in graph if stage.path == str(tmp_path / file)}
    expected = {name: {names[need] for need in graph[stage]} or {"start"} for stage, name in names.items()}
    found = {task: {*upstream} for task, upstream in parsed["upstream"][dag].items()}
    assert {task: found[task] for task in found.keys() - AROUND_THE_STAGES} == expected


@pytest.fixture(scope="module")
def existing_airflow(tmp_path_factory):
    """An Airflow of its own, with a copy of the DAGs, and a workspace elsewhere."""
    home, workspace = tmp_path_factory.mktemp("airflow"), tmp_path_factory.mktemp("my workspace")
    small_workspace(workspace, simulator={"sessions": 500, "markets": 8, "browsing": 0.1}, models={"mnl": {}})
    hotels = yaml.safe_load((workspace / "hotels" / "params.yaml").read_text())
    hotels |= {"models": {"popularity": {}}, "simulator": {"rows": 4000}}
    (workspace / "hotels" / "params.yaml").write_text(yaml.safe_dump(hotels))
    shutil.copytree(workspace / "dags", home / "dags")
    in_airflow(home, "airflow", "db", "migrate", cwd=home, TRIPCHOICE_WORKSPACE=str(workspace))
    return home, workspace


@pytest.mark.parametrize("pipeline", ["flights", "hotels"])
def test_airflow_dags_test(existing_airflow, pipeline):
    home, workspace = existing_airflow
    in_airflow(home, "airflow", "dags", "test", f"{pipeline}_train", cwd=home, TRIPCHOICE_WORKSPACE=str(workspace))
    assert Registry(workspace / "registry" / pipeline).describe()["lineage"]["simulated"]


def test_start_up_outside_a_workspace_says_what_to_do(tmp_path):
    assert "tripchoice init" in run("tripchoice", "airflow", tmp_path, ok=False).stderr
