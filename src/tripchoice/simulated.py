"""The mark by which simulated data is told from real data."""

from pathlib import Path

from tripchoice.remote import as_path
from tripchoice.remote.faults import DeniedError

MARK = "SIMULATED.txt"


def is_simulated(*paths: str | Path) -> bool:
    """Whether any of these files or folders has the simulator's note in it or beside it."""
    folders = [folder for path in map(as_path, paths) for folder in (path, path.parent)]
    return any(map(_has_mark, folders))


def _has_mark(folder: Path) -> bool:
    try:
        return (folder / MARK).exists()
    except DeniedError:  # credentials may reach a folder and not the one above it
        return False
