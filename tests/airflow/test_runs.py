import json
import shutil
from contextlib import chdir
from datetime import date
from pathlib import Path

import pytest
from airflow_support import small_workspace
from support import REPOSITORY, run

from tripchoice import InputError
from tripchoice.airflow.pipelines import Request
from tripchoice.airflow.runs import Run
from tripchoice.errors import TripchoiceError
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.lifecycle import release
from tripchoice.tables import write_table

AWKWARD_ID = "manual__2026-03-02T10:00:00+00:00 $(x)/../y"


def users_files(workspace):
    own = [
        path
        for path in workspace.rglob("*")
        if path.relative_to(workspace).parts[0] not in ("runs", "registry")
    ]
    return {path: path.read_bytes() for path in own if path.is_file() and "cache" not in path.parts}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run on a file outside the workspace, which is gone by the time the stages run."""
    root = tmp_path_factory.mktemp("runs")
    workspace, data = small_workspace(root / "workspace"), root / "my sessions.parquet"
    with (workspace / ".dvc" / "config").open("a") as config:
        config.write("['remote \"shelf\"']\n    url = ../../shelf\n")
    write_table(simulate_sessions(SimulatorSettings(sessions=400, markets=8)), data)
    before = users_files(workspace)
    one = Run(workspace, "flights", AWKWARD_ID)
    settings = {"source": {"sessions": str(data)}, "split": {"since": "2026-03-04"}}
    with chdir(workspace):
        stages = one.start(Request(models=["mnl"], settings=settings, remote="shelf"))
        data.unlink()
        for name in stages:
            one.stage(name)
        one.finish()
        release.challenge(one)
        one.push("shelf")
    return one, before


def test_a_run_records_itself_and_leaves_the_working_tree_alone(finished):
    one, before = finished
    record = one.record()
    assert users_files(one.workspace) == before
    assert one.folder.parent == one.workspace / "runs" / "flights"
    assert (record["params"]["split"]["since"], next(iter(record["metrics"]))) == (
        "2026-03-04",
        "mnl",
    )
    assert (
        record["data"]["inputs/given/sessions/my sessions.parquet"]["md5"]
        in record["files"]["dvc.lock"]
    )
    assert record["code"]["digest"]


def test_a_run_that_starts_afresh_takes_its_stage_from_the_cache(finished, capfd):
    other = Run(finished[0].workspace, "flights", "other")
    other.start(Request())
    other.stage("plugins")
    other.stage("source")
    other.start(Request())
    other.stage("plugins")
    capfd.readouterr()
    other.stage("source")
    assert "is cached" in capfd.readouterr().err
    with pytest.raises(TripchoiceError, match="'extract' of run 'other' has not finished"):
        other.finish()


def test_a_laptop_reproduces_a_run_from_its_record_and_the_remote(finished, tmp_path):
    laptop = small_workspace(tmp_path / "laptop")
    shutil.copy(finished[0].record_path, laptop)
    assert "--remote" in run("tripchoice", "reproduce", "run.json", cwd=laptop, ok=False).stderr
    run("dvc", "remote", "add", "far", finished[0].workspace.parent / "shelf", cwd=laptop)
    done = run(
        "tripchoice", "reproduce", "run.json", "--remote", "far", "--out", "again", cwd=laptop
    )
    assert "Training mnl" in done.stderr and "the same metrics" in done.stdout
    assert (
        json.loads((laptop / "again/work/evaluation/metrics.json").read_text())
        == finished[0].record()["metrics"]
    )


def test_metrics_that_differ_are_named(finished, tmp_path):
    record = finished[0].record()
    copy = 'mkdir -p work/evaluation && echo \'{"mnl": {"nll": 9.0, "top_1": 0.0}}\' > work/evaluation/metrics.json'
    record["files"]["dvc.yaml"] = json.dumps({"stages": {"evaluate": {"cmd": copy}}})
    (tmp_path / "run.json").write_text(json.dumps(record))
    failed = run(
        "tripchoice", "reproduce", tmp_path / "run.json", cwd=finished[0].workspace, ok=False
    )
    assert "differ from the run" in failed.stderr and "metrics.mnl.top_1 was" in failed.stderr


def test_a_finished_run_keeps_its_result_when_cleared_and_says_if_its_data_has_changed(finished):
    one = finished[0]
    record = one.record()
    request = Request(**record["request"])
    assert one.start(request) == record["stages"]
    assert one.record() == record
    data = Path(request.settings["source"]["sessions"])
    data.write_text("other data")
    with pytest.raises(InputError, match="Trigger a new run"):
        one.start(request)
    data.unlink()


def test_promotion_names_the_approver_and_a_repeat_does_not_undo_a_rollback(finished, tmp_path):
    workspace = shutil.copytree(finished[0].workspace, tmp_path / "copy", symlinks=True)
    one = Run(workspace, "flights", AWKWARD_ID)
    registry = one.registry()
    registry.promote(
        registry.add(
            REPOSITORY / "tests/fixtures/models/cheapest.model", lineage={"simulated": True}
        )
    )
    assert (one.record()["test"]["against"], release.current_test(one)["against"]) == (None, 2)
    assert release.promote(one, by="ada")["promoted"]
    assert (registry.live(), registry.history()[-1]["by"]) == (1, "ada")
    registry.rollback()
    release.challenge(one)
    release.promote(one)
    assert registry.live() == 2


def test_a_runs_id_cannot_be_reused_or_lead_elsewhere(finished):
    with pytest.raises(InputError, match="other settings"):
        finished[0].start(Request(settings={"split": {"since": date(2026, 3, 9)}}))
    with pytest.raises(InputError, match="cannot name a run"):
        Run(finished[0].workspace, "flights", "..")
