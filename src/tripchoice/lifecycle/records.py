"""The JSON records that outlive a release, and so carry a format version."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tripchoice.atomic import json_text, write_json
from tripchoice.remote import Url
from tripchoice.versioned import read_versioned

FORMAT_VERSION = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_record(path: Path, record: dict[str, Any], if_tag: str | None = None) -> None:
    """At a URL, `if_tag` makes the write conditional, as in `Url.write_bytes`."""
    record = {"format": FORMAT_VERSION} | record
    if isinstance(path, Url):
        path.write_bytes(json_text(record).encode(), if_tag=if_tag)
    else:
        write_json(path, record)


def read_record(path: Path, *needed: str) -> dict[str, Any]:
    """The record in a file, which must have the `needed` keys."""
    damaged = (
        f"{path} is missing or damaged, or was not written by tripchoice. Restore it from a copy."
    )
    return read_versioned(path, FORMAT_VERSION, damaged, needed=needed)
