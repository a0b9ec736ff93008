"""Every stage, killed or out of space in the middle of a write, keeps its last output and recovers."""

import hashlib
import subprocess
import sys

import pytest
import yaml
from support import ENVIRONMENT, run

from tripchoice.workspace import init_workspace

STAGES = ["source", "extract", "match", "features", "segment", "train mnl", "evaluate"]
# Past a limit on file size the system either kills the writer, or fails the write as a full disk does.
LIMITED = """
import resource, runpy, signal, sys
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop(1)))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
runpy.run_module("tripchoice.stages." + sys.argv.pop(1), run_name="__main__")
"""


def run_stage(workspace, stage):
    return run(sys.executable, "-m", *f"tripchoice.stages.{stage}".split(), cwd=workspace)


def outputs(workspace):
    files = [
        path
        for path in (workspace / "work").rglob("*")
        if path.is_file() and ".partial-" not in str(path)
    ]
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    init_workspace(folder)
    params = {"simulator": {"sessions": 150, "markets": 3}, "models": {"mnl": {}}}
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    for stage in STAGES:
        run_stage(folder, stage)
    return folder


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_survives_a_kill_and_a_full_disk(workspace, stage):
    before = outputs(workspace)
    killed = subprocess.run(
        [sys.executable, "-B", "-c", LIMITED, "SIG_DFL", *stage.split()],
        cwd=workspace,
        env=ENVIRONMENT,
        capture_output=True,
    )
    assert killed.returncode < 0
    assert outputs(workspace) == before

    full = run(
        sys.executable, "-B", "-c", LIMITED, "SIG_IGN", *stage.split(), cwd=workspace, ok=False
    )
    assert "free space" in full.stderr
    assert outputs(workspace) == before

    run_stage(workspace, stage)
    assert outputs(workspace) == before
    assert not list(workspace.rglob(".partial-*"))


@pytest.mark.parametrize(
    ("stage", "damaged"),
    [
        ("extract", "source/searches.parquet"),
        ("features", "matched/sessions.parquet"),
        ("segment", "features/layout.json"),
        ("train mnl", "features/train.parquet"),
        ("evaluate", "models/mnl.model"),
    ],
)
def test_a_truncated_input_is_named(workspace, stage, damaged):
    path = workspace / "work" / damaged
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    try:
        assert (
            path.name
            in run(
                sys.executable, "-m", *f"tripchoice.stages.{stage}".split(), cwd=workspace, ok=False
            ).stderr
        )
    finally:
        path.write_bytes(whole)
