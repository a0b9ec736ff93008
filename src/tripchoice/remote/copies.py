"""Local copies, for libraries that read only their own machine's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tripchoice.remote.switch import each, settle_around
from tripchoice.remote.url import Url


def download_all(origin: Url, target: Path) -> None:
    """Copy a file, or a folder without its hidden files."""
    settle_around(origin)
    names = [file.relative_to(origin) for file in origin.files()]
    shown = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    each(lambda name: (origin / name).download(target / name), shown)


def local_copies(files: Sequence[Path], folder: Path) -> list[Path]:
    """The files, with a copy under `folder` in the place of each URL. None is downloaded twice."""
    urls: list[Any] = [file for file in files if isinstance(file, Url)]
    # Folders named like the originals' keep files apart as they were.
    copies = {url: folder.joinpath(url.protocol, url.host, *url.parts[1:]) for url in urls}
    new = [url for url, copy in copies.items() if not copy.exists()]
    each(lambda url: url.download(copies[url]), new)
    return [copies.get(file, file) for file in files]
