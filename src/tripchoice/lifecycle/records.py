"""The JSON records that outlive a release, and so carry a format version."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tripchoice.atomic import write_json
from tripchoice.versioned import read_versioned

FORMAT_VERSION = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_json(path, {"format": FORMAT_VERSION} | record)


def read_record(path: Path, *needed: str) -> dict[str, Any]:
    """The record in a file, which must have the `needed` keys."""
    damaged = (
        f"{path} is missing or damaged, or was not written by tripchoice. Restore it from a copy."
    )
    return read_versioned(path, FORMAT_VERSION, damaged, needed=needed)
