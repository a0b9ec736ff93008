"""The daily check of the live itinerary model, its history, and the decision to retrain."""

from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic import NonNegativeInt, PositiveInt

from tripchoice.airflow import store
from tripchoice.choice.sets import ChoiceSets
from tripchoice.config import Settings
from tripchoice.lifecycle.drift import check_drift
from tripchoice.lifecycle.records import now, read_record, write_record
from tripchoice.lifecycle.registry import Registry
from tripchoice.lifecycle.sessions import read_for, unseen_by
from tripchoice.params import Params

_HISTORY = Path("drift", "flights")
_TEST_SHARE = 0.35  # a retraining has few sessions, and the paired test needs its part of them
_KEPT_SETTINGS = ("models", "segment", "evaluate")


class MonitorSettings(Settings):
    sessions: str | None = None
    days: PositiveInt = 7
    until: date | None = None
    least_sessions: NonNegativeInt = 1_000
    retry_days: PositiveInt = 14


def monitor(name: str, settings: MonitorSettings) -> dict[str, Any]:
    """Check and record, in the current workspace. `retraining` is the form of a flights_train run, or None."""
    params, registry = Params.from_yaml("params.yaml"), Registry(Path("registry", "flights"))
    with FileLock(_HISTORY / ".lock"):
        history = {path: read_record(path, "run") for path in sorted(_HISTORY.glob("*.json"))}
        path = next((path for path, record in history.items() if record["run"] == name), None)
        if path and history[path]["retraining"]:  # a retry must trigger the same run
            return history[path]
        record: dict[str, Any] = {"run": name, "checked_at": now(), "version": registry.live()}
        record |= {"retraining": None, "action": ""}
        source = settings.sessions or (params.source.sessions if params.source.kind == "sessions" else None)
        model = registry.load(record["version"]) if record["version"] else None
        sets = _window(model, source, settings) if model else None
        if not sets:
            why = "There are no sessions newer than the live model." if model else "There is no live model yet."
            record |= {"verdict": "too_little_data", "reasons": [why], "data_faults": [], "sessions": 0}
        else:
            record |= _period(sets) | check_drift(model, sets)
        if sets and record["verdict"] == "retrain":
            earlier = [one for at, one in history.items() if at != path and one["version"] == record["version"]]
            record["since"] = _since(record, earlier)
            record["action"] = _reason_to_wait(record, earlier, sets, settings)
            if not record["action"]:
                form = _form(registry.describe(record["version"]), params, source, record)
                record |= {"action": "Triggered flights_train.", "retraining": form}
        number = max((int(at.stem) for at in history), default=0) + 1
        write_record(path or _HISTORY / f"{number:06}.json", record)
    return record


def _window(model: Any, source: str | None, settings: MonitorSettings) -> ChoiceSets | None:
    """The last days of searches, less those that the model learnt from."""
    if source:
        sets = read_for(model, source)
    else:
        with store.latest_days(settings.days, settings.until) as path:
            if path is None:
                return None
            sets = read_for(model, path)
    if sets.time is None:
        return sets
    day, unseen = sets.time.astype("datetime64[D]"), unseen_by(model, sets)
    last = np.datetime64(settings.until) if settings.until else np.nanmax(day)
    inside = (day <= last) & (day > last - settings.days) & (True if unseen is None else unseen)
    return sets.take(inside) if inside.any() else None


def _period(sets: ChoiceSets) -> dict[str, str | None]:
    if sets.time is None:
        return {"first_day": None, "last_day": None}
    return {"first_day": str(sets.time.min())[:10], "last_day": str(sets.time.max())[:10]}


def _since(record: dict[str, Any], earlier: list[dict[str, Any]]) -> str | None:
    """When this drift began, which may be before the window if the checks before this one saw it too."""
    onset = (record["performance"] or {}).get("since") or record["first_day"]
    if onset and earlier and earlier[-1].get("since") and earlier[-1]["since"] < record["first_day"]:
        return earlier[-1]["since"]
    return onset


def _day(record: dict[str, Any]) -> date:
    return datetime.fromisoformat(record["last_day"] or record["checked_at"]).date()


def _reason_to_wait(
    record: dict[str, Any], earlier: list[dict[str, Any]], sets: ChoiceSets, settings: MonitorSettings
) -> str:
    """One drift gets one retraining, so that one must have enough of the new behaviour to learn from."""
    tried = max((_day(one) for one in earlier if one["retraining"]), default=None)
    if tried and _day(record) < (again := tried + timedelta(settings.retry_days)):
        return f"Retraining was already triggered on {tried}. If the drift lasts, the next is on {again}."
    if sets.time is not None and record["since"] > str(date.fromisoformat(record["first_day"]) + timedelta(1)):
        changed = int((sets.time >= np.datetime64(record["since"])).sum())
        if changed < settings.least_sessions:
            return f"Retraining waits: {changed:,} of {settings.least_sessions:,} sessions since {record['since']}."
    return ""


def _form(live: dict[str, Any], params: Params, source: str | None, record: dict[str, Any]) -> dict[str, Any]:
    """The live family with the settings it was trained with, on the sessions since the drift began."""
    asked = live["lineage"].get("request", {}).get("settings", {})
    form = {"sessions": source} if source else {"data": "ingested"}
    if source and (layout := asked.get("source", {}).get("layout")) and isinstance(layout, str):
        form["layout"] = layout
    return form | {
        "since": record["since"],
        "until": record["last_day"],
        "models": [live["model"]] if live["model"] in params.models else list(params.models),
        "test_share": _TEST_SHARE,
        "settings": {section: asked[section] for section in _KEPT_SETTINGS if section in asked},
    }
