"""The folder that an extraction or a matching writes into, under the guard for outputs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from tripchoice.atomic import atomic_path
from tripchoice.flights.logs.settings import ExtractSettings
from tripchoice.outputs import OutputFolder
from tripchoice.simulated import MARK, is_simulated

MANIFEST = "extract.json"
FUNNEL = "funnel.json"
REJECTS = "rejects.csv"
FAILED_REJECTS = "failed-rejects.csv"
"""The rejects of a run that failed, in a folder that holds the outputs of an earlier run."""
SIMULATED_NOTE = "The tables in this folder come from simulated logs.\n"

_SUMMARIES = {"extract": (MANIFEST, "format_version"), "match": (FUNNEL, "matched")}
"""For each writer, a file that it always writes, and a key that it always has."""


class LogOutput(OutputFolder):
    """Checks at once that `names` may be written into `folder`, and raises an InputError if not."""

    def __init__(
        self,
        folder: str | Path,
        writer: str,
        names: Sequence[str],
        logs: Sequence[str | Path],
        settings: ExtractSettings | None = None,
    ) -> None:
        self.writer = writer
        self.simulated = is_simulated(*logs)
        layouts = settings.layout_files if settings else ()
        super().__init__(
            folder, writer, names, tables=logs, files=layouts, unrecorded=self._is_ours
        )

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield an empty folder, whose files replace the earlier outputs together on success."""
        with super().draft() as draft:
            yield draft
            note = self.folder / MARK
            noted_by_another = note.exists() and note.read_bytes() != SIMULATED_NOTE.encode()
            if self.simulated and not noted_by_another:
                (draft / MARK).write_bytes(SIMULATED_NOTE.encode())

    def keep_rejects(self, listing: Path) -> Path:
        """Keep the rejects of a run that fails, apart from any earlier run's outputs, and say where."""
        if self._holds_a_run():
            self.add(listing, FAILED_REJECTS)
            return self.folder / FAILED_REJECTS
        if any(self.folder.glob(".tripchoice-*")):
            self.add(listing, REJECTS)
        else:  # the next run knows it by its header
            move_file(listing, self.folder / REJECTS)
        return self.folder / REJECTS

    def _holds_a_run(self) -> bool:
        name, key = _SUMMARIES[self.writer]
        try:
            return key in json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError, TypeError):
            return False

    def _is_ours(self, file: Path) -> bool:
        """Whether we wrote a file in a folder that has no record of its files, as format 1 kept none."""
        if file.name == REJECTS:
            with file.open("rb") as listing:
                header = listing.readline(100).removeprefix(b"\xef\xbb\xbf").replace(b'"', b"")
            return header.strip() == b"table,source,row,reason"
        in_a_table = file.parent != self.folder
        return self._holds_a_run() and (fnmatch(file.name, "part-*.parquet") or not in_a_table)


def move_file(file: Path, target: Path) -> Path:
    """Put a file in the place of `target`, at one instant."""
    with atomic_path(target) as draft:
        file.replace(draft)
    return target
