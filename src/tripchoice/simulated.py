"""The mark by which simulated data is told from real data."""

from pathlib import Path

MARK = "SIMULATED.txt"


def is_simulated(*paths: str | Path) -> bool:
    """Whether any of these files or folders has the simulator's note in it or beside it."""
    folders = [folder for path in paths for folder in (Path(path), Path(path).parent)]
    return any((folder / MARK).exists() for folder in folders)
