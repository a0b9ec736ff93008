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


class LocalCopies:
    """Downloads each URL once, into a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copies: dict[object, Path] = {}

    def of(self, files: Sequence[Path]) -> list[Path]:
        """The files, with a copy in the place of each URL."""
        new: list[Any] = [one for one in files if isinstance(one, Url) and one not in self._copies]
        for url in new:
            # A folder for each, named like the original's, keeps files apart as they were.
            self._copies[url] = self.folder.joinpath(url.protocol, url.host, *url.parts[1:])
        each(lambda url: url.download(self._copies[url]), new)
        return [self._copies.get(file, file) for file in files]
