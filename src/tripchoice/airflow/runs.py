"""A run: one pass through a pipeline in a folder of its own, and the record from which it can be made again."""

import hashlib
import json
import shutil
import subprocess
from contextlib import chdir, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import yaml
from filelock import FileLock

from tripchoice.airflow import project, store
from tripchoice.airflow.pipelines import Request, find_pipeline, plan
from tripchoice.config import read_yaml
from tripchoice.errors import InputError, TripchoiceError
from tripchoice.lifecycle.records import now, read_record, write_record
from tripchoice.workspace import PACKAGE, TEMPLATE


class Run:
    """runs/PIPELINE/NAME/ in a workspace. Each step can be repeated after a failure, and changes nothing if done."""

    def __init__(self, workspace: Path, pipeline: str, name: str) -> None:
        self.workspace, self.name = project.require_workspace(workspace), name
        self.pipeline_name, self.pipeline = pipeline, find_pipeline(pipeline)
        self.folder = self.workspace / "runs" / pipeline / file_name(name)
        self.home = self.folder / self.pipeline.folder
        self.record_path = self.folder / "run.json"

    def require(self) -> Self:
        if not self.record_path.is_file():
            raise InputError(f"There is no run '{self.name}' in {self.folder.parent}. Check its name in Airflow.")
        return self

    def record(self) -> dict[str, Any]:
        return read_record(self.require().record_path, "request", "files")

    def update(self, **fields: Any) -> None:
        write_record(self.record_path, self.record() | fields)

    def lock(self, step: str) -> FileLock:
        """A retry waits here for an earlier try that outlived its task."""
        return FileLock(self.folder.parent / ".locks" / self.folder.name / file_name(step))

    def start(self, request: Request) -> list[str]:
        """Freeze the settings and the data, and return the stages to run."""
        with self.lock("start"):
            if not self.record_path.exists():
                self._freeze(request)
        record = self.record()
        if record["request"] != request.model_dump(mode="json"):
            raise InputError(f"{self.folder} holds a run with other settings. Give this run another id.")
        return record["stages"]

    def _freeze(self, request: Request) -> None:
        with chdir(self.workspace / self.pipeline.folder):  # params.yaml names files from its own folder
            params, given = plan(self.workspace, self.pipeline, request)
        within = Path(self.pipeline.folder)
        origins = {within / path: origin for path, origin in given.items()}
        files = {str(within / "params.yaml"): yaml.safe_dump(params, sort_keys=False)}
        files |= {name: (self.workspace / name).read_text("utf-8") for name in (str(within / "dvc.yaml"), ".dvcignore")}
        for path, origin in origins.items():
            if origin is None:
                files[str(path / ".gitkeep")] = ""
            elif (origin.parent / store.SIMULATED).exists():
                files[str(path.parent / store.SIMULATED)] = (origin.parent / store.SIMULATED).read_text("utf-8")
        shutil.rmtree(self.folder, ignore_errors=True)
        project.create(self.folder, self.workspace, files)
        with project.opened(self.folder, self.workspace) as repo:
            if request.remote:
                repo.cloud.get_remote(request.remote)  # a mistyped name should not wait for the training
            stages = [stage.name for stage in repo.index.stages]
            needed = {path: origins.get(path, self.workspace / path) for path in project.outside_inputs(repo)}
            copied = {path: origin for path, origin in needed.items() if origin}
            for path, origin in copied.items():
                from_store = origin == self.workspace / store.SESSIONS
                with store.reading_lock(self.workspace) if from_store else nullcontext():
                    project.copy(origin, self.folder / path)
            repo.add([str(self.folder / path) for path in copied])
        files |= {f"{path}.dvc": (self.folder / f"{path}.dvc").read_text("utf-8") for path in copied}
        data = {
            str(path): {"from": str(origin), "md5": read_yaml(self.folder / f"{path}.dvc")["outs"][0]["md5"]}
            for path, origin in copied.items()
        }
        record = {"pipeline": self.pipeline_name, "run": self.name, "started_at": now(), "code": code_version()}
        record |= {"request": request.model_dump(mode="json"), "params": json.loads(json.dumps(params, default=str))}
        write_record(self.record_path, record | {"data": data, "stages": stages, "files": files})

    def stage(self, name: str) -> bool:
        """Run one stage, or take its outputs from the cache, and say whether that succeeded."""
        self.require()
        with self.lock(f"stage {name}"):
            return project.repro(self.home, "--single-item", "--", name)

    def finish(self) -> None:
        """Record the results, once every stage is up to date."""
        record = self.record()
        lock = Path(self.pipeline.folder, "dvc.lock")
        done = read_yaml(self.folder / lock)["stages"] if (self.folder / lock).exists() else {}
        if lacking := [stage for stage in record["stages"] if stage not in done]:
            raise TripchoiceError(f"Stage '{lacking[0]}' of run '{self.name}' has not finished. Clear its task.")
        hashes = {out["path"]: out["md5"] for stage in done.values() for out in stage.get("outs", ())}
        files = record["files"] | {str(lock): (self.folder / lock).read_text("utf-8")}
        self.update(finished_at=now(), metrics=read_metrics(self.home), outputs=hashes, files=files)

    def push(self, remote: str | None) -> int:
        """Copy the run's data and results to a DVC remote, and return how many files it lacked."""
        self.require()
        with project.opened(self.folder, self.workspace) as repo:
            return repo.push(remote=remote)


def file_name(name: str) -> str:
    """Any id as a name that stays within its folder."""
    if not name or name.startswith("."):
        raise InputError(f"'{name}' cannot name a run. Write PIPELINE/ID, such as flights/manual__2026-03-02.")
    return quote(name, safe=":+@")


def read_metrics(home: Path) -> dict[str, Any]:
    return json.loads((home / "work" / "evaluation" / "metrics.json").read_bytes())


def code_version() -> dict[str, str | None]:
    """The release, a digest of the installed code, and the commit where that code is a checkout."""
    digest = hashlib.sha256()
    for path in sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*") if path.suffix in (".py", ".sql")):
        if path.parts[0] != "template":
            digest.update(str(path).encode() + (PACKAGE / path).read_bytes())
    commit = None
    if (TEMPLATE / ".git").exists() and shutil.which("git"):
        asked = subprocess.run(["git", "rev-parse", "HEAD"], cwd=TEMPLATE, capture_output=True, text=True, check=False)
        commit = asked.stdout.strip() or None
    return {"tripchoice": version("tripchoice"), "digest": digest.hexdigest()[:12], "commit": commit}
