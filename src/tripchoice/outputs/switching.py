"""Several files in a folder change from the old to the new at one instant.

A rename changes one name only. So each name first becomes a link through one pointer, which leads to the old files.
One rename turns the pointer to the new files, and then the links give way to the files themselves. At every step
the names show one whole set. Where the file system has no links, the old files are moved away before the new ones
come in, so that the sets are never mixed. `settle` completes or undoes a switch that was killed.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tripchoice.atomic import PARTIAL, write_json

_WORK = f"{PARTIAL}switch"
_OLD, _NEW, _POINTER = "old", "new", "current"
_NAMES, _TURNED, _LOCK, _SPARE = "names.json", "turned", "lock", "spare"


def switch_files(folder: Path, draft: Path, names: Iterable[str]) -> None:
    """Give each of these relative paths in `folder` the file that it has in `draft`, or none if it has none there.

    `draft` lies on the same file system, and is used up.
    """
    names = sorted(names)
    with _work_folder(folder) as work:
        draft.rename(work / _NEW)
        write_json(work / _NAMES, names)
        linked = _can_link(work)
        for name in names:
            _set_aside(work, name, linked)
        if linked:
            _link(work, work / _POINTER, _NEW)
        (work / _TURNED).touch()


def settle(folder: Path) -> None:
    """Leave plain files in a folder where a switch was killed: the new ones if the pointer had turned, else the old."""
    if (folder / _WORK).is_dir():
        with _work_folder(folder):
            pass


@contextmanager
def _work_folder(folder: Path) -> Iterator[Path]:
    """The empty folder of a switch, for one process at a time. Whatever was begun in it is settled on leaving."""
    work = folder / _WORK
    work.mkdir(exist_ok=True)
    with FileLock(work / _LOCK):
        try:
            _settle(work)
            yield work
        finally:
            try:
                _settle(work)
            except KeyboardInterrupt:  # it takes a moment, and should not be left half done
                _settle(work)
                raise
            finally:
                (work / _LOCK).unlink(missing_ok=True)
                with suppress(OSError):  # another writer has begun to use it
                    work.rmdir()


def _can_link(work: Path) -> bool:
    try:
        os.link(work / _NAMES, work / _SPARE)
        _link(work, work / _POINTER, _OLD)
    except OSError:
        return False
    return True


def _link(work: Path, name: Path, target: str) -> None:
    """Make `name` a symbolic link, with no instant at which it is missing."""
    spare = work / _SPARE
    spare.unlink(missing_ok=True)
    spare.symlink_to(target)
    spare.replace(name)


def _set_aside(work: Path, name: str, linked: bool) -> None:
    shown = work.parent / name
    kept = work / _OLD / name
    shown.parent.mkdir(parents=True, exist_ok=True)
    kept.parent.mkdir(parents=True, exist_ok=True)
    if shown.exists():
        try:
            os.link(shown, kept)
        except OSError:  # there are no hard links here, or the file is another user's
            shown.rename(kept)
    if linked:
        _link(work, shown, _way_to_pointer(name))
    else:
        shown.unlink(missing_ok=True)


def _way_to_pointer(name: str) -> str:
    return "../" * name.count("/") + f"{_WORK}/{_POINTER}/{name}"


def _settle(work: Path) -> None:
    """This may be cut short and repeated any number of times."""
    pointer = work / _POINTER
    if (work / _NAMES).exists():
        points_to_new = pointer.is_symlink() and pointer.readlink() == Path(_NEW)
        turned = (work / _TURNED).exists() or points_to_new
        for name in json.loads((work / _NAMES).read_bytes()):
            _put_in_place(work / (_NEW if turned else _OLD) / name, work.parent, name)
        (work / _NAMES).unlink()
    for entry in work.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != _LOCK:
            entry.unlink()


def _put_in_place(file: Path, folder: Path, name: str) -> None:
    shown = folder / name
    if file.exists():
        file.replace(shown)
    elif shown.is_symlink() and not shown.exists():
        shown.unlink()
    if not shown.exists():
        with suppress(OSError):  # other files are still in it
            for emptied in Path(name).parents[:-1]:
                (folder / emptied).rmdir()
