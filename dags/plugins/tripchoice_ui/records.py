"""The JSON records that tripchoice and the DAGs leave in the workspace."""

import json
import logging
import os
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

log = logging.getLogger(__name__)

WORKSPACE = Path(os.environ.get("TRIPCHOICE_WORKSPACE") or Path(__file__).resolve().parents[3])

Record = dict[str, Any]


class Registry:
    """A pipeline's versions, as they stood when this was made."""

    def __init__(self, pipeline: str) -> None:
        self.folder = WORKSPACE / "registry" / pipeline
        index = read(self.folder / "registry.json")
        self.damaged = not index and (self.folder / "registry.json").exists()
        self.live: int | None = index.get("live")
        self.history: list[Record] = index.get("history", [])
        self.previous: int | None = index["earlier"][-1] if index.get("earlier") else None
        """What a rollback would make live."""

    def version(self, number: int | None) -> Record:
        return read(self.folder / "versions" / str(number) / "version.json")

    def is_simulated(self, number: int | None) -> bool:
        return bool(self.version(number).get("lineage", {}).get("simulated"))

    def last_change_of(self, number: int) -> Record | None:
        """The latest change that made this version live, or that ended its being so."""
        changes = [
            change for change in self.history if number in (change["version"], change["replaced"])
        ]
        return changes[-1] if changes else None


def read(path: Path) -> Record:
    """A record, or an empty one if it is absent or damaged. One bad file must not take the page down."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError):
        log.warning("%s cannot be read", path)
        return {}
    return record if isinstance(record, dict) else {}


def time_of(text: str) -> datetime:
    return datetime.fromisoformat(text)


def run_file(pipeline: str, run_id: str, name: str) -> Path | None:
    """A run's `run.json` or `report.html`, if it is there."""
    folder = WORKSPACE / "runs" / pipeline / quote(run_id, safe=":+@")
    if name == "report.html":
        folder = folder / ("" if pipeline == "flights" else pipeline) / "work" / "evaluation"
    return folder / name if not run_id.startswith(".") and (folder / name).is_file() else None


def run_record(pipeline: str, run_id: str) -> Record:
    path = run_file(pipeline, run_id, "run.json")
    return read(path) if path else {}


def latest_runs(pipeline: str, count: int) -> dict[str, Record]:
    paths = sorted(WORKSPACE.glob(f"runs/{pipeline}/*/run.json"), key=_changed_at)[-count:]
    return {record["run"]: record for record in map(read, paths) if "run" in record}


def check_record(number: int) -> Record:
    record = read(WORKSPACE / "drift" / "flights" / f"{number:06}.json")
    return record and record | {"number": number}


def latest_checks(count: int) -> list[Record]:
    """Oldest first."""
    numbers = sorted(
        int(path.stem) for path in WORKSPACE.glob("drift/flights/*.json") if path.stem.isdecimal()
    )
    checks = filter(None, map(check_record, numbers[-count:]))
    return sorted(checks, key=lambda check: check["checked_at"])


def cause_of_failure(dag_id: str, run_id: str, task_id: str, attempt: int) -> str | None:
    """What a task said as it failed, on that try or a later one."""
    failure = read(
        WORKSPACE
        / "runs"
        / ".failures"
        / dag_id
        / f"run={quote(run_id, safe='')}"
        / f"{task_id}.json"
    )
    return failure["cause"] if failure.get("try", -1) >= attempt else None


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:  # its run is starting afresh
        return 0
