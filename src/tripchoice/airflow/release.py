"""From a finished run to the live model."""

import json
from typing import Any

from tripchoice.airflow.runs import Run
from tripchoice.errors import InputError
from tripchoice.lifecycle.promotion import fingerprints, judge
from tripchoice.lifecycle.registry import Registry
from tripchoice.lifecycle.sessions import profile_of, read_for
from tripchoice.models.storage import load_model


def challenge(run: Run) -> dict[str, Any]:
    """Record the run, add its best model to the registry, and test that against the live model."""
    with run.lock("release"):
        run.finish()
        record = run.record()
        if remote := record["request"]["remote"]:
            run.push(remote)
        if "promoted" in record:
            return record["test"]
        test = _judge(run, list(record["params"]["models"]))
        path = run.home / "work" / "models" / f"{test['challenger']}.model"
        model = load_model(path)
        timeless = profile_of(model)["latest"] is None
        seen = fingerprints(read_for(model, run.home / "work" / "features" / "train.parquet")) if timeless else None
        lineage = {key: record[key] for key in ("pipeline", "run", "code", "request", "params", "data", "outputs")}
        lineage |= {"simulated": _simulated(run), "learnt_until": profile_of(model)["latest"]}
        test["version"] = _registry(run).add(path, record["metrics"][test["challenger"]], lineage, seen)
        run.update(test=test)
    return test


def promote(run: Run) -> dict[str, Any]:
    """Make the run's challenger live if it beats the model that is live now, which another run may have changed."""
    registry = _registry(run)
    with run.lock("release"), registry.locked():
        if not (test := run.record().get("test")):
            raise InputError(f"Run '{run.name}' has not been tested. Run its task `challenge` first.")
        # A repeated task must not undo a rollback.
        promoted = any(change["version"] == test["version"] for change in registry.history())
        if not promoted and test["passed"]:
            if registry.live() != test["against"]:
                test = _judge(run, list(run.record()["params"]["models"])) | {"version": test["version"]}
            if promoted := test["passed"]:
                registry.promote(test["version"], test["reason"], test)
        run.update(test=test, promoted=promoted)
    return test | {"promoted": promoted}


def _registry(run: Run) -> Registry:
    return Registry(run.workspace / "registry" / run.pipeline_name)


def _simulated(run: Run) -> bool:
    return json.loads((run.home / "work" / "features" / "data.json").read_bytes())["simulated"]


def _judge(run: Run, names: list[str]) -> dict[str, Any]:
    models = {name: load_model(run.home / "work" / "models" / f"{name}.model") for name in names}
    data = run.home / "work" / "features"
    return judge(
        _registry(run), models, data / "test.parquet", training=data / "train.parquet", simulated=_simulated(run)
    )
