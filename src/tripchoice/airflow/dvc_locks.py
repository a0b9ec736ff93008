"""Recovery from what a killed `dvc repro` leaves in DVC's list of busy files.

DVC drops an entry only when no process has its pid. After a restart, or in another container, some other process does.
"""

import json
from pathlib import Path
from typing import Any

import psutil

from tripchoice.atomic import write_json
from tripchoice.errors import import_extra


def clear_stale_locks(root: Path, complaint: str) -> bool:
    """Remove the entries that DVC complained of, if their process is not the one that wrote them.

    Other entries stay, because they may belong to a stage that is running on another host.

    Args:
        root: The DVC project.
        complaint: What the failed command printed.

    Returns:
        Whether anything was removed, so that the command is worth repeating.
    """
    if (
        "is busy, it is being blocked by" not in complaint
        and "Unable to read RWLock-file" not in complaint
    ):
        return False

    def stays(holder: dict[str, Any]) -> bool:
        return f"(PID {holder['pid']}): {holder['cmd']}" not in complaint or _is_at_work(
            holder, root
        )

    path = root / ".dvc" / "tmp" / "rwlock"
    with import_extra("dvc.lock", "dvc").make_lock(f"{path}.lock", wait=True):
        try:
            entries = json.loads(path.read_bytes())
        except ValueError:  # DVC was killed while it wrote the file
            path.unlink()
            return True
        writers, readers = entries.get("write", {}), entries.get("read", {})
        kept_writers = {file: holder for file, holder in writers.items() if stays(holder)}
        kept_readers = {file: list(filter(stays, holders)) for file, holders in readers.items()}
        write_json(path, {"write": kept_writers, "read": kept_readers})
    return (kept_writers, kept_readers) != (writers, readers)


def _is_at_work(holder: dict[str, Any], root: Path) -> bool:
    """Whether the holder's pid runs the holder's command, in this project."""
    try:
        process = psutil.Process(holder["pid"])
        words = process.cmdline()
        # The entry starts with the path of DVC's script, where the process may have `python -m dvc`.
        same_command = len(words) > 1 and holder["cmd"].endswith(f" {words[-1]}")
        return same_command and Path(process.cwd()).is_relative_to(root.resolve())
    except psutil.Error:  # it is gone, or is another user's
        return False
