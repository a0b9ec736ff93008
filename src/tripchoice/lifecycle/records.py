"""The JSON records that outlive a release, and so carry a format version."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tripchoice.atomic import write_json
from tripchoice.errors import InputError

FORMAT_VERSION = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_json(path, {"format": FORMAT_VERSION} | record)


def read_record(path: Path, *needed: str) -> dict[str, Any]:
    """The record in a file, which must have the `needed` keys."""
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT_VERSION
        whole = newer or all(key in record for key in needed)
    except (ValueError, KeyError, TypeError, RecursionError):
        whole = False
    if not whole:
        raise InputError(
            f"{path} is damaged, or was not written by tripchoice. Restore it from a copy."
        )
    if newer:
        raise InputError(
            f"{path} has format {record['format']}, which is newer. Upgrade tripchoice."
        )
    return record
