"""An output is never an input, in this run or the next."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from tripchoice.errors import InputError
from tripchoice.remote import Url, as_path
from tripchoice.tables.files import files_if_any, is_listed_table

Paths = Iterable[str | Path | None]


def guard_output(out: str | Path | None, *, tables: Paths = (), files: Paths = ()) -> None:
    """Refuse an output file that would harm an input, or that cannot be written. Call it before any long work.

    Args:
        out: The file to be written, or None if there is none.
        tables: The inputs that may be files, folders or globs.
        files: The other inputs, such as a model, layout, scenario or settings. What names no file is skipped.

    Raises:
        InputError: `out` is one of the inputs, would be read with them next time, or is no place for a file.
    """
    if out is None:
        return
    Inputs(tables, files).refuse(as_path(out))
    require_place_for_file(as_path(out))


def require_place_for_file(out: Path) -> None:
    """Raise an InputError unless a file can be made at this path."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file for the output.")
    if isinstance(out, Url):
        return
    if out.exists() and not out.is_file():
        raise InputError(
            f"{out} is a device or a pipe, which the output would replace. Name a file."
        )
    folder = next(parent for parent in _real(out).parents if parent.exists())
    if not folder.is_dir():
        raise InputError(
            f"{out} cannot be written, because {folder} is a file. Choose another place."
        )
    if not os.access(folder, os.W_OK):
        raise InputError(
            f"{out} cannot be written: there is no permission to write in {folder}. Choose another place."
        )


class Inputs:
    """What a run reads, known by the files themselves and not by how their paths are spelt."""

    def __init__(self, tables: Paths, files: Paths) -> None:
        self.collections: list[_Collection] = []
        named = [as_path(file).expanduser() for file in files if file]
        read = [file for file in named if file.is_file()]
        for table in filter(None, tables):
            source = as_path(table).expanduser()
            found = files_if_any(source)  # the reader will say what is wrong with a missing input
            read += found
            if not source.is_file():
                self.collections.append(_Collection(source, found))
        self.by_identity = {_identity(file): file for file in read}
        self.by_identity.pop(None, None)

    def refuse(self, out: Path) -> None:
        """Raise an InputError if writing this file would replace an input or add to one."""
        real = _real(out)
        if _identity(real) in self.by_identity:
            same = self.by_identity[_identity(real)]
            what = (
                "one of the inputs"
                if same == out
                else f"the same file as {same}, one of the inputs"
            )
            raise InputError(
                f"{out} is {what}, and would be overwritten. Choose another place for the output."
            )
        for collection in self.collections:
            if collection.would_take(real):
                raise InputError(
                    f"{out} would become one of the inputs, as part of {collection.source}, and the next run would "
                    "read it as data. Choose a place for the output outside the inputs."
                )


class _Collection:
    """A folder or glob of tables."""

    def __init__(self, source: Path, found: list[Path]) -> None:
        self.source = source
        fixed = len(source.parts)
        if not source.is_dir():
            fixed = next(
                (place for place, part in enumerate(source.parts) if glob.has_magic(part)), fixed
            )
        root = [source, *source.parents][len(source.parts) - fixed]
        self.wildcards = "/".join(source.parts[fixed:])
        # Links may lead out of the root, so each folder that holds an input is a way in.
        below = {file.parent for file in found if file.parent.is_relative_to(root)}
        self.entrances = [(folder.resolve(), folder.relative_to(root)) for folder in {root, *below}]

    def would_take(self, real: Path) -> bool:
        """Whether a file with this real path would be among the tables, if it existed."""
        return any(
            self._matches(inside / real.relative_to(entrance))
            for entrance, inside in self.entrances
            if entrance in real.parents
        )

    def _matches(self, relative: Path) -> bool:
        if not self.wildcards:
            return is_listed_table(relative)
        from fsspec.utils import glob_translate  # slow to import, and few inputs are globs

        pattern = re.compile(glob_translate(self.wildcards))
        if pattern.match(relative.as_posix()):
            return True
        folders = [folder for folder in relative.parents[:-1] if pattern.match(folder.as_posix())]
        return any(is_listed_table(relative.relative_to(folder)) for folder in folders)


def _real(out: Path) -> Path:
    """Where the file would lie, whatever links and `..` lead to its folder."""
    return out.parent.resolve() / out.name


def _identity(file: Path) -> object:
    """What all the names of a file have in common, or None if there is no file."""
    if isinstance(file, Url):
        return file.resolve()
    if not file.is_file():
        return None
    status = file.stat()
    return status.st_dev, status.st_ino
