import json
import subprocess
import sys

import pytest
import yaml
from airflow_support import ExistingAirflow, small_workspace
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


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    settings = ENVIRONMENT | {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("home"))}
    output = subprocess.check_output(
        [sys.executable, "-c", PARSE], cwd=REPOSITORY, env=settings, text=True
    )
    return json.loads(output.splitlines()[-1])


def test_parsing_imports_no_numerical_library(parsed):
    assert not {"dvc", "duckdb", "pandas", "scipy", "sklearn", "torch", "xgboost"} & {
        *parsed["modules"]
    }


def test_every_field_has_a_type_and_a_description(parsed):
    assert all(field["description"] and field["schema"]["type"] for field in parsed["fields"])


@pytest.mark.parametrize(
    ("dag", "file"), [("flights_train", "dvc.yaml"), ("hotels_train", "hotels/dvc.yaml")]
)
def test_tasks_and_edges_are_dvcs_own(parsed, dag, file, tmp_path):
    from dvc.repo import Repo

    init_workspace(tmp_path)
    with Repo(str(tmp_path)) as repo:
        graph = repo.index.graph

    def needed(stage):
        return stage.path == str(tmp_path / file) and not stage.meta

    names = {stage: stage.name.replace("@", "_") for stage in graph if needed(stage)}
    expected = {
        name: {names[need] for need in graph[stage] if needed(need)} or {"start"}
        for stage, name in names.items()
    }
    found = {task: {*upstream} for task, upstream in parsed["upstream"][dag].items()}
    assert {task: found[task] for task in found.keys() - AROUND_THE_STAGES} == expected


def test_airflow_dags_test_trains_hotels_with_no_server(tmp_path):
    workspace = small_workspace(tmp_path / "my workspace")
    hotels = yaml.safe_load((workspace / "hotels" / "params.yaml").read_text())
    hotels |= {
        "models": {"popularity": {}},
        "simulator": {"rows": 3000},
        "evaluate": {"bootstrap_draws": 100},
    }
    (workspace / "hotels" / "params.yaml").write_text(yaml.safe_dump(hotels))
    existing = ExistingAirflow(tmp_path / "airflow", workspace)
    existing.run("airflow", "db", "migrate")
    existing.run("airflow", "dags", "test", "hotels_train")
    (promotion,) = Registry(workspace / "registry" / "hotels").history()
    assert promotion["test"]["metric"] == "map_5"


def test_start_up_outside_a_workspace_says_what_to_do(tmp_path):
    assert "tripchoice init" in run("tripchoice", "airflow", tmp_path, ok=False).stderr
