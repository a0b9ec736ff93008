"""The DVC project of a run: its failures, its locks and its remotes. The stages are shell commands, for speed."""

import json
import os
import subprocess
import sys
import time

import pytest
import yaml
from support import ENVIRONMENT

from tripchoice import InputError
from tripchoice.airflow import project
from tripchoice.workspace import init_workspace

STAGES = {
    "write": {"cmd": "echo done > out.txt", "outs": ["out.txt"]},
    "wait": {
        "cmd": "touch started; while [ ! -e stop ]; do sleep 0.1; done; touch waited",
        "outs": ["waited"],
    },
    "refuse": {"cmd": "echo 'Error: The fare is blank.' >&2; echo 'Fill it in.' >&2; exit 1"},
    "crash": {"cmd": "python -c 'raise MemoryError(\"no room\")'"},
    "die": {"cmd": "kill -9 $$"},
}


@pytest.fixture
def workspace(tmp_path):
    init_workspace(tmp_path / "workspace")
    with (tmp_path / "workspace/.dvc/config").open("a") as config:
        config.write(f"['remote \"shelf\"']\n    url = {tmp_path / 'mount/shelf'}\n")
    return tmp_path / "workspace"


@pytest.fixture
def folder(workspace):
    project.create(
        workspace / "runs/one", workspace, {"dvc.yaml": yaml.safe_dump({"stages": STAGES})}
    )
    return workspace / "runs/one"


@pytest.mark.parametrize(
    ("stage", "message", "refused"),
    [
        ("refuse", "^The fare is blank. Fill it in.$", True),
        ("crash", "no room$", False),
        ("die", "was killed", False),
    ],
)
def test_a_failed_stage_says_why(folder, stage, message, refused):
    with pytest.raises(project.StageFailed, match=message) as failure:
        project.run_stage(folder, stage)
    assert failure.value.refused == refused


def test_a_lock_whose_pid_now_belongs_to_another_process_is_cleared(folder):
    locks = folder / ".dvc/tmp/rwlock"
    locks.parent.mkdir(exist_ok=True)
    holder = {"pid": os.getpid(), "cmd": "dvc --wait-for-lock repro --single-item -- write"}
    on_another_host = {str(folder / "other.txt"): {"pid": os.getpid(), "cmd": "dvc repro other"}}
    output = str(folder / "out.txt")
    locks.write_text(
        json.dumps({"write": {output: holder} | on_another_host, "read": {output: [holder]}})
    )
    project.run_stage(folder, "write")
    assert json.loads(locks.read_text())["write"] == on_another_host


def test_a_list_of_locks_that_was_cut_short_is_cleared(folder):
    (folder / ".dvc/tmp").mkdir(exist_ok=True)
    (folder / ".dvc/tmp/rwlock").write_text('{"write": {')
    project.run_stage(folder, "write")
    assert (folder / "out.txt").exists()


def test_the_lock_of_a_stage_that_is_running_stays(folder):
    command = [sys.executable, "-m", "dvc", "repro", "--single-item", "--", "wait"]
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT) as running:
        try:
            while not (folder / "started").exists() and running.poll() is None:
                time.sleep(0.05)
            with pytest.raises(project.StageFailed, match="is busy"):
                project.run_stage(folder, "wait")
        finally:
            (folder / "stop").touch()
    assert running.returncode == 0


def test_no_database_of_dvcs_lies_on_the_shared_disk(folder, workspace):
    project.run_stage(folder, "write")
    files = [path for path in workspace.rglob("*") if path.is_file()]
    assert folder / "out.txt" in files
    assert [path for path in files if path.read_bytes().startswith(b"SQLite")] == []


def test_a_push_that_fails_can_be_repeated(folder, workspace, tmp_path):
    project.run_stage(folder, "write")
    (tmp_path / "mount").write_text("A file in the place of the folder.")
    with pytest.raises(project.RemoteUnavailable, match="'shelf' did not take the run"):
        project.push(folder, workspace, "shelf")
    (tmp_path / "mount").unlink()
    assert [project.push(folder, workspace, "shelf") for _ in range(2)] == [1, 0]
    assert [path.read_text() for path in (tmp_path / "mount").rglob("*") if path.is_file()] == [
        "done\n"
    ]


@pytest.mark.parametrize(
    ("remote", "message"), [("shelve", "Did you mean 'shelf'"), (None, "no default")]
)
def test_a_remote_that_can_never_work_is_bad_input(folder, workspace, remote, message):
    with pytest.raises(InputError, match=message):
        project.push(folder, workspace, remote)
