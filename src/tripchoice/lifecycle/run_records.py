"""The folder of a training run, and the record in it from which the run can be made again."""

from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from filelock import FileLock

from tripchoice.errors import InputError
from tripchoice.lifecycle.records import read_record, write_record
from tripchoice.lifecycle.registry import Registry


class RecordedRun:
    """runs/PIPELINE/NAME/ in a workspace.

    Args:
        workspace: The workspace's folder.
        pipeline: The pipeline's name, which is also its registry's.
        name: The run's id.
        within: Where the pipeline's dvc.yaml lies in a workspace, and so in the run's folder.

    Raises:
        InputError: The id cannot name a folder.
    """

    def __init__(self, workspace: Path, pipeline: str, name: str, within: str = ".") -> None:
        self.workspace = workspace
        self.pipeline_name = pipeline
        self.name = name
        self.folder = workspace / "runs" / pipeline / _file_name(name)
        self.home = self.folder / within
        self.record_path = self.folder / "run.json"

    def require(self) -> Self:
        if not self.record_path.is_file():
            raise InputError(
                f"There is no run '{self.name}' in {self.folder.parent}. Check its name in Airflow."
            )
        return self

    def record(self) -> dict[str, Any]:
        return read_record(self.require().record_path, "request", "files")

    def update(self, **fields: Any) -> None:
        write_record(self.record_path, self.record() | fields)

    def registry(self) -> Registry:
        return Registry(self.workspace / "registry" / self.pipeline_name)

    def lock(self, step: str) -> FileLock:
        """A retry waits here for an earlier try that outlived its task. A thread that holds it may take it again."""
        path = self.folder.parent / ".locks" / self.folder.name / _file_name(step)
        return FileLock(path, is_singleton=True)


def _file_name(name: str) -> str:
    """Any id as a name that stays within its folder."""
    if not name or name.startswith("."):
        raise InputError(
            f"'{name}' cannot name a run. Write PIPELINE/ID, such as flights/manual__2026-03-02."
        )
    return quote(name, safe=":+@")
