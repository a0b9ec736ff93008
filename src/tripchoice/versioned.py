"""Files of JSON that outlive a release, and so carry the version of their format."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tripchoice.errors import InputError


def require_known_format(path: str | Path, version: int, newest: int) -> None:
    """Refuse a file that a later release wrote."""
    if version > newest:
        raise InputError(f"{path} has format {version}, which is newer. Upgrade tripchoice.")


def read_versioned(
    path: Path, newest: int, if_damaged: str, key: str = "format", needed: Collection[str] = ()
) -> dict[str, Any]:
    """The record in a file, which has the version of its format under `key`.

    Raises:
        InputError: the format is past the `newest`; or, with the message `if_damaged`, the file is missing, is no such
            record, or lacks a `needed` key.
    """
    try:
        record = json.loads(path.read_bytes())
        version = int(record[key])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(if_damaged) from None
    require_known_format(path, version, newest)
    if not record.keys() >= set(needed):
        raise InputError(if_damaged)
    return record
