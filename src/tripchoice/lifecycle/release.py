"""From a finished run to the live model. Each step can be repeated, and then changes nothing."""

import json
from pathlib import Path
from typing import Any

from tripchoice.errors import InputError
from tripchoice.lifecycle.judging import judge
from tripchoice.lifecycle.promotion import register
from tripchoice.lifecycle.run_records import RecordedRun
from tripchoice.models.protocol import load_model

_LINEAGE = ("pipeline", "run", "code", "request", "params", "data", "outputs")


def challenge(run: RecordedRun) -> dict[str, Any]:
    """Add the run's best model to the registry, and test it against the model that is live now.

    Returns:
        What `judge` found, and the challenger's `version`.
    """
    with run.lock("release"):
        record = run.record()
        if _went_live(run):
            return record["test"]
        test = _judge(run)
        lineage = {key: record[key] for key in _LINEAGE} | {"simulated": _simulated(run)}
        if "family" in (record["params"]["models"][test["challenger"]] or {}):
            lineage["variant"] = test["challenger"]
        test["version"] = register(
            run.registry(),
            _model_path(run, test["challenger"]),
            training=_features(run) / "train.parquet",
            held_out=_features(run) / "test.parquet",
            metrics=record["metrics"][test["challenger"]],
            lineage=lineage,
        )
        run.update(test=test)
    return test


def current_test(run: RecordedRun) -> dict[str, Any]:
    """The run's test, made again if another version has gone live since.

    Raises:
        InputError: The run has not been tested.
    """
    with run.lock("release"):
        test = run.record().get("test")
        if not test:
            raise InputError(
                f"Run '{run.name}' has not been tested. Run its task `challenge` first."
            )
        if test["against"] != run.registry().live() and not _went_live(run):
            test = _judge(run) | {"version": test["version"]}
            run.update(test=test)
    return test


def promote(run: RecordedRun, by: str | None = None) -> dict[str, Any]:
    """Make the run's challenger live, if it beats the model that is live now.

    Args:
        run: A run that has been tested.
        by: Who approved it, for the history.

    Returns:
        Its test, and whether it was `promoted`.

    Raises:
        InputError: The run has not been tested.
    """
    registry = run.registry()
    with run.lock("release"), registry.locked():
        test = current_test(run)
        if test["passed"] and not _went_live(run):  # a repeated task must not undo a rollback
            registry.promote(test["version"], test["reason"], test, by)
        promoted = _went_live(run)
        run.update(promoted=promoted)
    return test | {"promoted": promoted}


def _went_live(run: RecordedRun) -> bool:
    test = run.record().get("test")
    return test is not None and any(
        change["version"] == test["version"] for change in run.registry().history()
    )


def _judge(run: RecordedRun) -> dict[str, Any]:
    record = run.record()
    # A model that could not apply to the data was left out, and has no metrics.
    names = [name for name in record["params"]["models"] if name in record["metrics"]]
    return judge(
        run.registry(),
        {name: load_model(_model_path(run, name)) for name in names},
        _features(run) / "test.parquet",
        training=_features(run) / "train.parquet",
        simulated=_simulated(run),
        replace=record["request"].get("replace", False),
    )


def _features(run: RecordedRun) -> Path:
    return run.home / "work" / "features"


def _model_path(run: RecordedRun, name: str) -> Path:
    return run.home / "work" / "models" / f"{name}.model"


def _simulated(run: RecordedRun) -> bool:
    return json.loads((_features(run) / "data.json").read_bytes())["simulated"]
