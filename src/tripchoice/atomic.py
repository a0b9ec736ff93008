"""A file or folder appears whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from tripchoice.remote import Url, as_path
from tripchoice.remote.switch import files_in

PARTIAL = ".partial-"
"""How the names of drafts begin. Readers of folders skip them."""
_LOCK, _OWNER, _REPLACED = ".lock", ".target", ".replaced"


@contextmanager
def atomic_path(target: str | Path, last: str | None = None) -> Iterator[Path]:
    """Yield a scratch path with the target's name. The file or folder made there replaces the target on success.

    A folder is replaced with all that it holds, so this suits only folders that are the program's own.
    `outputs.OutputFolder` writes into a folder that the user names. At a URL a folder cannot appear at once, so its
    readers must wait for the file that is named `last`.
    """
    target = as_path(target)
    with scratch_folder(target.parent, target.name) as scratch:
        draft = scratch / target.name
        yield draft
        if isinstance(target, Url):
            _upload(draft, target, last)
            return
        if draft.is_dir() and target.is_dir():  # a rename cannot replace a folder that has files
            target.rename(scratch / _REPLACED)
        elif draft.is_file():
            flush_to_disk(draft)
            keep_permissions(target, draft)
        draft.replace(target)


def _upload(draft: Path, target: Url, last: str | None) -> None:
    if draft.is_file():
        target.upload(draft)
        return
    for abandoned in target.files():
        abandoned.unlink()
    for name in sorted(files_in(draft), key=lambda name: name == last):
        (target / name).upload(draft / name)


@contextmanager
def scratch_folder(parent: Path, name: str) -> Iterator[Path]:
    """Yield a hidden folder in `parent` for drafts of `name`. After a kill, the next such call clears it.

    For a URL, the folder lies in TMPDIR.
    """
    if isinstance(parent, Url):
        with tempfile.TemporaryDirectory(prefix="tripchoice-") as folder:
            yield Path(folder).resolve()
        return
    parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(parent, name)
    scratch = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=parent))
    try:
        with FileLock(scratch / _LOCK):
            (scratch / _OWNER).write_bytes(os.fsencode(name))
            yield scratch
    finally:
        _discard(scratch, parent / name)


def _clear_abandoned(parent: Path, name: str) -> None:
    """Remove what a killed writer of this name left. A living writer holds its lock."""
    for scratch in parent.glob(f"{PARTIAL}*"):
        with suppress(OSError):  # which includes the lock's Timeout
            if (scratch / _OWNER).read_bytes() == os.fsencode(name):
                with FileLock(scratch / _LOCK, blocking=False):
                    _discard(scratch, parent / name)


def _discard(scratch: Path, target: Path) -> None:
    """Remove a scratch folder, but first put back a target that was moved aside and never replaced."""
    if (scratch / _REPLACED).exists() and not target.exists():
        (scratch / _REPLACED).rename(target)
    shutil.rmtree(scratch, ignore_errors=True)


def flush_to_disk(file: Path) -> None:
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def keep_permissions(old: Path, new: Path) -> None:
    """A private file stays private when it is replaced."""
    with suppress(OSError):  # there is no old file, or the file system has no permissions
        shutil.copymode(old, new)


def write_text(target: str | Path, text: str) -> None:
    with atomic_path(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: str | Path, value: Any) -> None:
    write_text(target, json_text(value))


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"
