"""Outputs appear whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

_PREFIX = ".partial-"
_LOCK, _OWNER, _REPLACED = ".lock", ".target", ".replaced"


@contextmanager
def atomic_path(target: str | Path) -> Iterator[Path]:
    """Yield a scratch path with the target's name; the file or folder made there replaces the target on success."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target)
    scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=target.parent))
    try:
        with FileLock(scratch / _LOCK):
            (scratch / _OWNER).write_bytes(os.fsencode(target.name))
            draft = scratch / target.name
            yield draft
            if draft.is_dir() and target.is_dir():  # a rename cannot replace a folder that has files
                target.rename(scratch / _REPLACED)
            elif draft.is_file():
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _clear_abandoned(target: Path) -> None:
    """Remove what a killed writer of this target left. A living writer holds its lock."""
    for scratch in target.parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # which includes the lock's Timeout
            if (scratch / _OWNER).read_bytes() == os.fsencode(target.name):
                with FileLock(scratch / _LOCK, blocking=False):
                    if (scratch / _REPLACED).exists() and not target.exists():
                        (scratch / _REPLACED).rename(target)
                    shutil.rmtree(scratch)


def write_text(target: str | Path, text: str) -> None:
    with atomic_path(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: str | Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2, allow_nan=False) + "\n")
