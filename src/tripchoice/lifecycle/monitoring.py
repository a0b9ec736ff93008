"""The daily check of the live itinerary model, and its history."""

from collections.abc import Collection
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic import NonNegativeInt, PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.config import Settings
from tripchoice.errors import InputError
from tripchoice.flights.logs import deliveries
from tripchoice.lifecycle.drift import check_drift, faulty, unjudged
from tripchoice.lifecycle.faults import fault_of
from tripchoice.lifecycle.outages import is_outage
from tripchoice.lifecycle.records import now, read_record, write_record
from tripchoice.lifecycle.registry import Registry
from tripchoice.lifecycle.retraining import Check, Drift
from tripchoice.lifecycle.sessions import unseen_by
from tripchoice.models.protocol import Model
from tripchoice.simulated import is_simulated
from tripchoice.tables.files import find_files

_HISTORY = Path("drift", "flights")
_REGISTRY = Path("registry", "flights")


class MonitorSettings(Settings):
    sessions: str | None = None
    """A file or folder to check, in place of the store."""
    days: PositiveInt = 7
    until: date | None = None
    least_sessions: NonNegativeInt = 1_000
    retry_days: PositiveInt = 14


def monitor(name: str, settings: MonitorSettings, models: Collection[str]) -> Check:
    """Check the live model of the current workspace, and add the result to the drift history.

    Args:
        name: The check's id. A check that is repeated under it replaces the earlier record.
        settings: What to check, and when to retrain.
        models: The models that a retraining can choose from.

    Returns:
        The record: the report of `check_drift`, the `action` taken, and as `retraining` the form of a flights_train
        run to trigger, or None.

    Raises:
        InputError: `settings.sessions` names no file.
    """
    if settings.sessions:
        find_files(settings.sessions)
    registry = Registry(_REGISTRY)
    with FileLock(_HISTORY / ".lock"):
        history = {path: read_record(path, "run") for path in sorted(_HISTORY.glob("*.json"))}
        path = _path_for(name, history)
        repeated = history.pop(path, None)
        if repeated and repeated["retraining"]:  # a retry must trigger the same run
            return repeated
        version = registry.live()
        report, sets = _check(registry, version, settings)
        check: Check = {
            "run": name,
            "checked_at": now(),
            "version": version,
            "retraining": None,
            "action": "",
        }
        check |= _period(sets) | report
        if sets and check["verdict"] == "retrain":
            drift = Drift(
                check, [earlier for earlier in history.values() if earlier["version"] == version]
            )
            check["since"] = drift.since()
            check["action"] = drift.reason_to_wait(
                sets, settings.least_sessions, settings.retry_days
            )
            if check["action"] is None:
                check["action"] = "Triggered flights_train."
                check["retraining"] = drift.form(
                    registry.describe(version), models, settings.sessions
                )
        write_record(path, check)
    return check


def _path_for(name: str, history: dict[Path, Check]) -> Path:
    for path, check in history.items():
        if check["run"] == name:
            return path
    number = max((int(path.stem) for path in history), default=0) + 1
    return _HISTORY / f"{number:06}.json"


def _check(
    registry: Registry, version: int | None, settings: MonitorSettings
) -> tuple[dict[str, Any], ChoiceSets | None]:
    """The report, and the sessions that it is about."""
    if version is None:
        return _too_little("There is no live model yet. Trigger flights_train to make one."), None
    source = settings.sessions or deliveries.SESSIONS
    if is_simulated(source) and registry.describe(version)["lineage"].get("simulated") is False:
        cure = "Give flights_monitor your own Sessions, or name your data as the source in params.yaml."
        return _too_little(
            f"The live model learnt from real data, and these sessions are simulated. {cure}"
        ), None
    model = registry.load(version)
    try:
        sets = _window(model, settings, _encoding(registry.describe(version)))
    except InputError as error:
        if is_outage(error):
            raise
        return faulty([fault_of(error)]), None
    if sets is None:
        why = "There are no sessions newer than those that the live model learnt from. Wait for the next delivery."
        return _too_little(why), None
    return check_drift(model, sets), sets


def _too_little(why: str) -> dict[str, Any]:
    return unjudged("too_little_data", why)


def _encoding(live: dict[str, Any]) -> str | None:
    """That of the files which the live version was trained from. A saved model does not keep it."""
    layout = live["lineage"].get("params", {}).get("source", {}).get("layout")
    return layout.get("encoding") if isinstance(layout, dict) else None


def _window(model: Model, settings: MonitorSettings, encoding: str | None) -> ChoiceSets | None:
    """The last days of searches, less those that the model learnt from."""
    given = settings.sessions
    with (
        nullcontext(given)
        if given
        else deliveries.latest_days(settings.days, settings.until) as path
    ):
        if path is None:
            return None
        sets = model.read_sets(path, encoding=encoding)
    if sets.time is None or np.isnat(sets.time).all():
        return sets
    day = sets.time.astype("datetime64[D]")
    last = np.datetime64(settings.until) if settings.until else np.nanmax(day)
    inside = (day <= last) & (day > last - settings.days)
    unseen = unseen_by(model, sets)
    if unseen is not None:
        inside &= unseen
    return sets.take(inside) if inside.any() else None


def _period(sets: ChoiceSets | None) -> dict[str, str | None]:
    if sets is None or sets.time is None or np.isnat(sets.time).all():
        return {"first_day": None, "last_day": None}
    return {"first_day": str(sets.time.min())[:10], "last_day": str(sets.time.max())[:10]}
