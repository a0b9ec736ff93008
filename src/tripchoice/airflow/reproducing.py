"""Making a run again from its record alone."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tripchoice.airflow import project
from tripchoice.airflow.pipelines import find_pipeline
from tripchoice.airflow.runs import code_version, read_metrics
from tripchoice.errors import InputError, TripchoiceError
from tripchoice.lifecycle.records import read_record

log = logging.getLogger(__name__)


def reproduce(record_path: Path, workspace: Path, folder: Path, remote: str | None) -> tuple[dict[str, Any], list[str]]:
    """Compute every stage afresh in `folder`. Returns the metrics, and those that differ from the recorded ones."""
    workspace, folder = project.require_workspace(workspace), folder.resolve()
    record = read_record(record_path, "pipeline", "code", "data", "files")
    if "metrics" not in record:
        raise InputError(f"{record_path} is of a run that did not finish. Clear its failed task in Airflow first.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder with --out.")
    if (code := record["code"])["digest"] != code_version()["digest"]:
        log.warning("Warning: the run used other code: release %s, commit %s.", code["tripchoice"], code["commit"])
    project.create(folder, workspace, record["files"])
    inputs = [str(folder / f"{path}.dvc") for path in record["data"]]
    try:
        with project.opened(folder, workspace) as repo:
            if remote or repo.config["core"].get("remote"):
                repo.fetch(inputs, remote=remote)
            repo.checkout(inputs, force=True)
    except TripchoiceError as error:
        raise InputError(f"The run's data is not here: push the run, and give --remote. {error}") from None
    home = folder / find_pipeline(record["pipeline"]).folder
    if not project.repro(home, "--force", "--no-run-cache"):
        raise TripchoiceError(f"A stage failed in {home}. Its message is above.")
    metrics = read_metrics(home)
    return metrics, list(_differences(record["metrics"], metrics, "metrics"))


def _differences(recorded: Any, found: Any, name: str) -> Iterator[str]:
    """Another processor may round differently, so numbers need only agree to six digits."""
    if isinstance(recorded, list) and isinstance(found, list):
        recorded, found = dict(enumerate(recorded)), dict(enumerate(found))
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            yield from _differences(value, found.get(key), f"{name}.{key}")
        return
    numbers = isinstance(recorded, float) and isinstance(found, float)
    if not (math.isclose(recorded, found, rel_tol=1e-6, abs_tol=1e-9) if numbers else recorded == found):
        yield f"{name} was {recorded} and is {found}"
