"""Writing into a folder that the user names, and that may hold their own files."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tripchoice.atomic import flush_to_disk, keep_permissions, scratch_folder
from tripchoice.errors import InputError
from tripchoice.outputs.guard import Inputs, Paths, require_place_for_file
from tripchoice.outputs.switching import settle, switch_files
from tripchoice.remote import Url, as_path, files_under
from tripchoice.remote.switch import is_inside, settle_around, switch
from tripchoice.tables.files import is_listed_table

_FORMAT_VERSION = 1
_SAMPLE_BYTES = 4 << 20
_COPYING_SECONDS = 60


class OutputFolder:
    """The set of files that one kind of run writes into a folder.

    A hidden record lists them with their fingerprints. A later run replaces those that are unchanged, removes those
    that it does not write again, and touches nothing else. The checks run at once, and again before files move.

    Args:
        folder: It is made if need be.
        writer: A word for the kind of run, such as `match`. Different kinds may share a folder.
        names: The files, and subfolders of files, that the run will write.
        tables: The inputs that may be files, folders or globs.
        files: The other inputs, such as layouts and settings.
        unrecorded: Tells whether a file under `names` is this writer's, in a folder that has no record.

    Raises:
        InputError: An output is an input, would be read as one, or would replace a file that we did not write.
    """

    def __init__(
        self,
        folder: str | Path,
        writer: str,
        names: Iterable[str],
        *,
        tables: Paths = (),
        files: Paths = (),
        unrecorded: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self.folder = as_path(folder)
        self._record = f".tripchoice-{writer}"
        self._names = list(names)
        self._inputs = Inputs(tables, files)
        self._unrecorded = unrecorded
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Name a folder for the output.")
        require_place_for_file(self.folder / self._record)
        (settle_around if isinstance(self.folder, Url) else settle)(self.folder)
        # A subfolder's files are not yet known, and any other table in it would be read with them.
        subfolders = [name for name in self._names if not Path(name).suffix]
        planned = [f"{name}/part.parquet" if name in subfolders else name for name in self._names]
        present = _files_under(self.folder, subfolders)
        planned += [file for file in present if is_listed_table(Path(file))]
        self._check(planned, self._ours())

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield an empty folder. On success its files take the place of the earlier set, all at one instant.

        Scratch files may be put beside it, as `draft.with_name("scratch")`.
        """
        existed = self.folder.exists()
        try:
            with self._empty_draft() as draft:
                yield draft
                self._publish(draft, keep_earlier=False)
        except BaseException:
            if not existed:
                with suppress(OSError):  # it is not empty
                    self.folder.rmdir()
            raise

    def add(self, file: Path, name: str) -> None:
        """Move one file into the set now and keep the others, as for a report on why a run failed."""
        with self._empty_draft() as draft:
            file.rename(draft / name)
            self._publish(draft, keep_earlier=True)

    @contextmanager
    def _empty_draft(self) -> Iterator[Path]:
        with scratch_folder(self.folder.resolve(), self._record) as scratch:
            (scratch / "draft").mkdir()
            yield scratch / "draft"

    def _publish(self, draft: Path, keep_earlier: bool) -> None:
        written = _files_under(draft, [entry.name for entry in draft.iterdir()])
        earlier = self._ours()
        self._check(written, earlier)
        fingerprints = {name: _fingerprint(draft / name) for name in written}
        if keep_earlier:
            fingerprints = earlier | fingerprints
        record = {"format_version": _FORMAT_VERSION, "files": fingerprints}
        (draft / self._record).write_text(json.dumps(record, indent=2, sort_keys=True) + "\n")
        stale = earlier.keys() - fingerprints.keys()
        if isinstance(self.folder, Url):
            # Other programs do not wait for a switch, so the old files go first and the sets are never mixed.
            switch(self.folder, draft, stale | (earlier.keys() & set(written)))
            return
        for name in written:
            # Waiting for the disk would slow an extraction, with its subfolders of large files.
            if "/" not in name:
                flush_to_disk(draft / name)
            keep_permissions(self.folder / name, draft / name)
        switch_files(self.folder, draft, {*written, *stale, self._record})

    def _check(self, names: list[str], ours: dict[str, str]) -> None:
        for name in [*names, *ours]:
            self._inputs.refuse(self.folder / name)
        for name in names:
            path = self.folder / name
            in_the_way = path if path.exists() and name not in ours else None
            for parent in Path(name).parents[:-1]:
                if (self.folder / parent).is_symlink() or (self.folder / parent).is_file():
                    in_the_way = self.folder / parent
            if in_the_way or path.is_symlink():
                raise InputError(
                    f"{in_the_way or path} was not written by this command, or has been changed since, so it is kept. "
                    "Choose another folder, or move it away."
                )

    def _ours(self) -> dict[str, str]:
        """The files in the folder that are as this writer left them, with their fingerprints."""
        recorded = _read_record(self.folder / self._record)
        if recorded is not None:
            present = _files_under(self.folder, {Path(name).parts[0] for name in recorded})
            found = {name: _fingerprint(self.folder / name) for name in present if name in recorded}
            return {
                name: fingerprint
                for name, fingerprint in found.items()
                if fingerprint == recorded[name]
            }
        others = {
            name
            for record in self.folder.glob(".tripchoice-*")
            for name in _read_record(record) or ()
        }
        present = _files_under(self.folder, self._names)
        recognised = [
            name for name in present if name not in others and self._unrecorded(self.folder / name)
        ]
        return {name: _fingerprint(self.folder / name) for name in recognised}


def written_with(note: Path, opening: str, file: Path) -> bool:
    """For folders with no record: whether a run's closing note opens with this text, and the file is no newer."""
    if not note.is_file():
        return False
    with note.open("rb") as content:
        is_ours = content.read(len(opening)) == opening.encode()
    return is_ours and file.stat().st_mtime <= note.stat().st_mtime + _COPYING_SECONDS


def _read_record(path: Path) -> dict[str, str] | None:
    try:
        files = dict(json.loads(path.read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return {name: fingerprint for name, fingerprint in files.items() if is_inside(Path(name))}


def _files_under(folder: Path, entries: Iterable[str]) -> list[str]:
    """The relative paths of the files at or under these entries of a folder, without the hidden ones of subfolders."""
    found = [file.relative_to(folder) for entry in entries for file in files_under(folder / entry)]
    shown = [file for file in found if len(file.parts) == 1 or not file.name.startswith(".")]
    return sorted(file.as_posix() for file in shown)


def _fingerprint(file: Path) -> str:
    """The size, and a digest of both ends. It holds no time, so that equal outputs have equal records."""
    size = file.stat().st_size
    digest = hashlib.sha256()
    with file.open("rb") as content:
        digest.update(content.read(_SAMPLE_BYTES))
        content.seek(max(content.tell(), size - _SAMPLE_BYTES))
        digest.update(content.read())
    return f"{size}:{digest.hexdigest()[:32]}"
