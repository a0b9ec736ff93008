"""Making a run again from its record alone."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tripchoice.airflow import project
from tripchoice.airflow.pipelines import find_pipeline
from tripchoice.airflow.runs import code_version, noted_in_training, read_metrics
from tripchoice.errors import InputError, TripchoiceError
from tripchoice.lifecycle.records import read_record
from tripchoice.tables import read_table

log = logging.getLogger(__name__)


def reproduce(
    record_path: Path, workspace: Path, folder: Path, remote: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Compute every stage of a run afresh, and compare the metrics.

    Args:
        record_path: The run's run.json.
        workspace: The workspace whose cache or remotes have the run's data.
        folder: A new or empty folder to work in.
        remote: The remote to fetch from, if not the workspace's default.

    Returns:
        The metrics, and a phrase for each that differs from the recorded one.

    Raises:
        InputError: The run did not finish, its data is not here, or the folder is not empty.
        TripchoiceError: A stage failed.
    """
    workspace, folder = project.require_workspace(workspace), folder.resolve()
    record = read_record(record_path, "pipeline", "code", "data", "files")
    if "metrics" not in record:
        raise InputError(
            f"{record_path} is of a run that did not finish. Clear its failed task in Airflow first."
        )
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder with --out.")
    code = record["code"]
    if code["digest"] != code_version()["digest"]:
        log.warning(
            "Warning: the run used other code: release %s, commit %s.",
            code["tripchoice"],
            code["commit"],
        )
    project.create(folder, workspace, record["files"])
    inputs = [str(folder / f"{path}.dvc") for path in record["data"]]
    try:
        with project.opened(folder, workspace) as repo:
            if remote or repo.config["core"].get("remote"):
                repo.fetch(inputs, remote=remote)
            repo.checkout(inputs, force=True)
    except TripchoiceError as error:
        raise InputError(
            f"The run's data is not here: push the run, and give --remote. {error}"
        ) from None
    home = folder / find_pipeline(record["pipeline"]).folder
    status, _ = project.repro(home, "--force", "--no-run-cache")
    if status:
        raise TripchoiceError(f"A stage failed in {home}. Its message is above.")
    return read_metrics(home), differences(record, home)


def differences(record: dict[str, Any], home: Path) -> list[str]:
    """How the metrics of the pipeline in `home` differ from those of a run's record."""
    metrics = read_metrics(home)
    on_gpu = [*record.get("on_gpu", ()), *noted_in_training(home, "gpu")]
    found: list[str] = []
    for model, recorded in record["metrics"].items():
        if model in metrics and model in on_gpu:
            log.warning(
                "Warning: %s trained on a GPU, so its metrics need only agree within their intervals.",
                model,
            )
            found += _outside_intervals(recorded, home, model)
        else:
            found += _differences(recorded, metrics.get(model, {}), model)
    return found


def _outside_intervals(recorded: dict[str, float], home: Path, model: str) -> Iterator[str]:
    """A GPU adds in no fixed order and draws other random numbers, so its network is as if from another seed."""
    table = read_table(home / "work" / "evaluation" / "tables" / "overall.csv")
    rows = table[table.model == model].set_index("metric")
    for metric, value in recorded.items():
        now, low, high = rows.loc[metric, ["value", "low", "high"]]
        if not low <= value <= high:
            yield f"metrics.{model}.{metric} was {value} and is {now}, with a 95% interval of {low} to {high}"


def _differences(recorded: dict[str, float], found: dict[str, float], model: str) -> Iterator[str]:
    """Another processor may round differently, so numbers need only agree to six digits."""
    for metric, value in recorded.items():
        now = found.get(metric)
        if now is None or not math.isclose(value, now, rel_tol=1e-6, abs_tol=1e-9):
            yield f"metrics.{model}.{metric} was {value} and is {now}"
