"""Several files at a URL change from the old to the new together, though an object store has no rename.

The new files are uploaded to a hidden folder, and one write of a plan commits them. They are then copied into place.
Whoever finds a plan, reader or writer, waits for that to end, or does it if the writer was killed.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tripchoice.remote.faults import DeniedError
from tripchoice.remote.lease import Lease, Lock, confirm
from tripchoice.remote.url import Url, files_under
from tripchoice.threads import map_ahead

_NEW, _PLAN, _LOCK = ".switch/new", ".switch/plan", ".switch/lock"
_TRANSFERS = 8


def switch(folder: Url, draft: Path, removed: Iterable[str], held: Lock | None = None) -> None:
    """Put the files of a local folder into `folder`, under the same relative paths.

    Args:
        folder: Where they go.
        draft: The new files.
        removed: Relative paths of files that go, before any new one comes.
        held: The lock under which the draft was made, which must still be held when it is committed.
    """
    added = files_in(draft)
    with Lease(folder / _LOCK) as lease:
        _finish(folder, lease)
        try:
            each(lambda name: (folder / _NEW / name).upload(draft / name), added)
            lease.confirm()
            confirm(held or lease)
        except KeyboardInterrupt:
            _finish(folder, lease)
            raise
        plan = {"removed": sorted(removed), "added": added}
        (folder / _PLAN).write_bytes(json.dumps(plan).encode())
        _finish(folder, lease)


def settle_around(place: Path | Url) -> None:
    """Before a URL is read: see any switch of a folder that it is, or lies in, to its end."""
    if not isinstance(place, Url) or place.protocol.startswith("http"):
        return
    for folder in filter(None, each(_if_switching, [place, *place.parents])):
        with Lease(folder / _LOCK) as lease:
            _finish(folder, lease)


def _if_switching(folder: Url) -> Url | None:
    with suppress(DeniedError):  # the folders above a reader's own may be closed to it
        return folder if (folder / _PLAN).is_file() else None
    return None


def _finish(folder: Url, lease: Lease) -> None:
    """Carry out the plan, if there is one, and clear the drafts. This may be cut short and repeated."""
    if (folder / _PLAN).is_file():
        plan = json.loads((folder / _PLAN).read_bytes())
        removed, added = (filter(is_inside, map(Path, plan[key])) for key in ("removed", "added"))
        each(lambda name: (folder / name).unlink(), removed)
        each(lambda name: (folder / name).take(folder / _NEW / name), added)
        (folder / _PLAN).unlink()
    drafts = (folder / _NEW).files()
    if drafts:
        lease.confirm()
        each(Url.unlink, drafts)


def is_inside(name: Path) -> bool:
    """Whether a relative path that a file lists stays within its folder."""
    return bool(name.parts) and not name.is_absolute() and ".." not in name.parts


def files_in(folder: Path) -> list[str]:
    """The relative paths of all the files under a folder."""
    return [file.relative_to(folder).as_posix() for file in files_under(folder)]


def each(transfer: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Several at once, since each mostly waits for the network."""
    return list(map_ahead(transfer, items, _TRANSFERS))
