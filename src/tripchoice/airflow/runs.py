"""A run: one pass through a pipeline, in a DVC project of its own."""

import hashlib
import json
import shutil
import subprocess
from contextlib import chdir, nullcontext
from importlib.metadata import version
from importlib.util import decode_source
from pathlib import Path
from typing import Any, Self

import yaml

from tripchoice.airflow import project
from tripchoice.airflow.pipelines import Plan, Request, find_pipeline, plan
from tripchoice.config import read_yaml
from tripchoice.errors import InputError, TripchoiceError
from tripchoice.flights.logs import deliveries
from tripchoice.lifecycle.records import now, write_record
from tripchoice.lifecycle.run_records import RecordedRun
from tripchoice.models.plugins import import_listed_plugins, plugin_files
from tripchoice.remote import as_path, files_under
from tripchoice.simulated import MARK
from tripchoice.workspace import PACKAGE, TEMPLATE


class Run(RecordedRun):
    """The steps that make a run's folder and record. Each can be repeated after a failure."""

    def __init__(self, workspace: Path, pipeline: str, name: str) -> None:
        self.pipeline = find_pipeline(pipeline)
        super().__init__(project.require_workspace(workspace), pipeline, name, self.pipeline.folder)

    def start(self, request: Request) -> list[str]:
        """Check the request, and freeze the settings and the data.

        A run that has not come to a result starts afresh, and so sees whatever has been corrected since.

        Returns:
            The stages to run.

        Raises:
            InputError: The request cannot succeed, or the run has a result from other settings or data.
        """
        with self.lock("start"):
            if self._has_result():
                self._require_same(request)
            else:
                self._freeze(request)
        return self.record()["stages"]

    def stage(self, name: str) -> None:
        """Run one stage, or take its outputs from the cache.

        Raises:
            StageFailed: With a message that names the user's files, not the run's copies of them.
        """
        record = self.record()
        with self.lock(f"stage {name}"):
            try:
                project.run_stage(self.home, name)
            except project.StageFailed as error:
                message = str(error)
                for copy, data in record["data"].items():
                    if "given" in Path(copy).parts:
                        message = message.replace(
                            str(Path(copy).relative_to(self.pipeline.folder)), data["from"]
                        )
                raise project.StageFailed(message, refused=error.refused) from None

    def finish(self) -> None:
        """Record the results.

        Raises:
            TripchoiceError: A stage has not run.
        """
        with self.lock("release"):
            record = self.record()
            lock = Path(self.pipeline.folder, "dvc.lock")
            done = read_yaml(self.folder / lock)["stages"] if (self.folder / lock).exists() else {}
            for stage in record["stages"]:
                if stage not in done:
                    raise TripchoiceError(
                        f"Stage '{stage}' of run '{self.name}' has not finished. Clear its task."
                    )
            self.update(
                finished_at=now(),
                metrics=read_metrics(self.home),
                outputs={
                    out["path"]: out["md5"]
                    for stage in done.values()
                    for out in stage.get("outs", ())
                },
                files=record["files"] | {str(lock): (self.folder / lock).read_text("utf-8")},
                left_out=list(noted_in_training(self.home, "left_out").values()),
                on_gpu=list(noted_in_training(self.home, "gpu")),
            )

    def push(self, remote: str | None) -> int:
        """Copy the run's data and results to a DVC remote, and return how many files it lacked."""
        return project.push(self.require().folder, self.workspace, remote)

    def with_plugins(self) -> Self:
        """Import the workspace's plugins, so that this run's models and the live one can be loaded."""
        import_listed_plugins(self.workspace / self.pipeline.folder)
        return self

    def _has_result(self) -> bool:
        test = self.record().get("test") if self.record_path.exists() else None
        return test is not None and not test["data_fault"]

    def _require_same(self, request: Request) -> None:
        record = self.record()
        if Request.parse(record["request"], self.record_path) != Request(
            **request.model_dump(mode="json")
        ):
            raise InputError(
                f"{self.folder} holds a run with other settings. Give this run another id."
            )
        for data in record["data"].values():
            origin = as_path(data["from"])
            if origin.exists() and _stamp(origin) != data.get("stamp", _stamp(origin)):
                raise InputError(
                    f"{origin} has changed since this run made version {record['test']['version']} from it. "
                    "Trigger a new run to train on it as it is now."
                )

    def _freeze(self, request: Request) -> None:
        # params.yaml names files from its own folder.
        with chdir(self.workspace / self.pipeline.folder):
            planned = plan(self.workspace, self.pipeline, request)
        origins = {
            Path(self.pipeline.folder, path): origin for path, origin in planned.origins.items()
        }
        files = self._text_files(planned, origins)
        shutil.rmtree(self.folder, ignore_errors=True)
        project.create(self.folder, self.workspace, files)
        with project.opened(self.folder, self.workspace) as repo:
            if request.remote:
                project.require_remote(repo, request.remote)
            stages = [
                stage.name
                for stage in repo.index.stages
                if not (stage.meta or {}).get("local_only")
            ]
            needed = {
                path: origins.get(path, self.workspace / path)
                for path in project.outside_inputs(repo)
            }
            data = {
                str(path): self._copy(origin, path) for path, origin in needed.items() if origin
            }
            repo.add([str(self.folder / path) for path in data])
        for path in data:
            files[f"{path}.dvc"] = (self.folder / f"{path}.dvc").read_text("utf-8")
            data[path]["md5"] = yaml.safe_load(files[f"{path}.dvc"])["outs"][0]["md5"]
        record = {
            "pipeline": self.pipeline_name,
            "run": self.name,
            "started_at": now(),
            "code": code_version(),
            "request": request.model_dump(mode="json"),
            "params": json.loads(json.dumps(planned.params, default=str)),
            "data": data,
            "stages": stages,
            "files": files,
        }
        write_record(self.record_path, record)

    def _text_files(self, planned: Plan, origins: dict[Path, Path | None]) -> dict[str, str]:
        """The run's project, but for its data."""
        within = Path(self.pipeline.folder)
        files = {str(within / "params.yaml"): yaml.safe_dump(planned.params, sort_keys=False)}
        for name in (str(within / "dvc.yaml"), ".dvcignore"):
            files[name] = (self.workspace / name).read_text("utf-8")
        for module in plugin_files(self.workspace / within, installed=False).values():
            files[str(module.relative_to(self.workspace))] = decode_source(module.read_bytes())
        for path, origin in origins.items():
            if origin is None:
                files[str(path / ".gitkeep")] = ""
            elif (origin.parent / MARK).exists():
                files[str(path.parent / MARK)] = (origin.parent / MARK).read_text("utf-8")
        return files

    def _copy(self, origin: Path, path: Path) -> dict[str, Any]:
        from_store = origin == self.workspace / deliveries.SESSIONS
        with deliveries.reading_lock(self.workspace) if from_store else nullcontext():
            stamp = _stamp(origin)
            project.copy(origin, self.folder / path)
        return {"from": str(origin), "stamp": stamp}


def _stamp(path: Path) -> list[int]:
    """The size and the last change of a file, or of the files under a folder."""
    files = [file.stat() for file in files_under(path)]
    return [
        sum(file.st_size for file in files),
        max((file.st_mtime_ns for file in files), default=0),
    ]


def read_metrics(home: Path) -> dict[str, Any]:
    return json.loads((home / "work" / "evaluation" / "metrics.json").read_bytes())


def noted_in_training(home: Path, key: str) -> dict[str, Any]:
    """What the record of each model's training has under a key, for the models that have anything there."""
    records = {
        path.stem: json.loads(path.read_bytes()) for path in home.glob("work/training/*.json")
    }
    return {model: record[key] for model, record in records.items() if record.get(key)}


def code_version() -> dict[str, str | None]:
    """The release, a digest of the installed code, and the commit where that code is a checkout."""
    digest = hashlib.sha256()
    for path in sorted(
        path.relative_to(PACKAGE) for path in PACKAGE.rglob("*") if path.suffix in (".py", ".sql")
    ):
        if path.parts[0] != "template":
            digest.update(str(path).encode() + (PACKAGE / path).read_bytes())
    commit = None
    if (TEMPLATE / ".git").exists() and shutil.which("git"):
        asked = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=TEMPLATE, capture_output=True, text=True, check=False
        )
        commit = asked.stdout.strip() or None
    return {
        "tripchoice": version("tripchoice"),
        "digest": digest.hexdigest()[:12],
        "commit": commit,
    }
