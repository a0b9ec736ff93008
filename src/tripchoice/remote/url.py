"""A URL that can stand wherever the package takes a path. fsspec is imported only once one is used."""

import io
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self, cast

from tripchoice.errors import MissingExtraError, StorageError, import_extra
from tripchoice.remote.faults import reaching, without_secrets

_URL = re.compile(r"([a-z][a-z0-9+:]+)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_S3 = ("s3", "s3a")
_OBJECT_STORES = (*_S3, "gs", "gcs", "az", "abfs", "abfss", "memory")
"""In these a file appears only once it is whole, and folders need not be made."""
_COLLAPSED = re.compile(rf"^({'|'.join(_OBJECT_STORES)}|https?):/(?!/)")
_READ_AHEAD_BYTES = 4 << 20


def as_path(place: "str | Path | Url") -> Path:
    """A Path or, for a URL, a `Url`, which is typed as a Path because the package uses both alike.

    Raises:
        StorageError: The URL holds a secret, which would end up in messages and records.
    """
    if isinstance(place, Url):
        return cast(Path, place)
    text = os.fspath(place)
    found = ":/" in text and _URL.fullmatch(_COLLAPSED.sub(r"\1://", text))  # as Path leaves one
    if not found:
        return place if isinstance(place, Path) else Path(place)
    if without_secrets(text) != text:
        raise StorageError(
            f"{without_secrets(text)}: a URL may not hold a password or a token. Give credentials in the "
            "environment, or in fsspec's configuration."
        )
    protocol, host, key = found[1].lower(), found[2], found[3]
    if ":" in protocol:
        raise StorageError(f"{text}: URLs cannot be chained. Give the last one alone.")
    if protocol == "file":
        return Path(key if host in ("", "localhost") else host + key)
    return cast(Path, Url(protocol, host, PurePosixPath(posixpath.normpath(f"/{key.lstrip('/')}"))))


def local_path(place: str | Path, what: str) -> Path:
    """The path of something that can only be on this machine.

    Raises:
        StorageError: It is a URL.
    """
    path = as_path(place)
    if isinstance(path, Url):
        raise StorageError(f"{path}: {what} cannot be at a URL. Name a folder on this machine.")
    return path


def files_under(place: Path) -> list[Path]:
    """The files at or under a path or a URL, hidden ones included, in order."""
    if isinstance(place, Url):
        return place.files()
    return sorted(filter(Path.is_file, [place, *place.rglob("*")]))


@cache
def _file_system(protocol: str, host: str, process: int) -> Any:
    """Listings are never cached, since other machines write too."""
    import fsspec

    if protocol in _S3:
        import_extra("s3fs", "s3")
    try:
        return fsspec.url_to_fs(f"{protocol}://{host}/", use_listings_cache=False)[0]
    except ImportError as error:
        raise MissingExtraError(f"{protocol}:// needs another package. {error}.") from None


class Status(NamedTuple):
    url: "Url"
    st_size: int

    @property
    def st_mtime(self) -> float:
        return self.url._call("modified").timestamp()

    @property
    def st_mtime_ns(self) -> int:
        return int(self.st_mtime * 1e9)


@dataclass(frozen=True, order=True)
class Url:
    """The part of Path's interface that the package uses. It holds no connection, so it can go to an executor."""

    protocol: str
    host: str
    key: PurePosixPath

    def __str__(self) -> str:
        return f"{self.protocol}://{self.host}{self.key}"

    def __truediv__(self, name: str | Path) -> Self:
        return self._at(self.key / name)

    def _at(self, key: PurePosixPath) -> Self:
        return type(self)(self.protocol, self.host, key)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def stem(self) -> str:
        return self.key.stem

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def parent(self) -> Self:
        return self._at(self.key.parent)

    @property
    def parents(self) -> list[Self]:
        return [self._at(parent) for parent in self.key.parents]

    @property
    def parts(self) -> tuple[str, ...]:
        return (f"{self.protocol}://{self.host}/", *self.key.parts[1:])

    def with_name(self, name: str) -> Self:
        return self._at(self.key.with_name(name))

    def is_relative_to(self, other: object) -> bool:
        return other == self or other in self.parents

    def relative_to(self, other: "Url") -> Path:
        return Path(self.key.relative_to(other.key))

    def expanduser(self) -> Self:
        return self

    def resolve(self) -> Self:
        """One spelling for each place."""
        aliases = {"s3a": "s3", "gcs": "gs", "abfss": "abfs", "az": "abfs"}
        return type(self)(aliases.get(self.protocol, self.protocol), self.host, self.key)

    def mkdir(self, **_: bool) -> None:
        """Folders come with their files."""

    def rmdir(self) -> None:
        """Folders go with their files."""

    def is_symlink(self) -> bool:
        return False

    @property
    def _system(self) -> Any:
        with reaching(self):
            return _file_system(self.protocol, self.host, os.getpid())

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with reaching(self):
            return getattr(self._system, method)(str(self), *arguments, **options)

    def _info(self) -> dict[str, Any]:
        """fsspec's own `isfile` and `isdir` would answer no when the store cannot be reached."""
        try:
            return self._call("info")
        except FileNotFoundError:
            return {}

    def exists(self) -> bool:
        return bool(self._info())

    def is_file(self) -> bool:
        return self._info().get("type") == "file"

    def is_dir(self) -> bool:
        return self._info().get("type") == "directory"

    def stat(self) -> Status:
        return Status(self, self._call("info")["size"])

    def _listed(self, found: dict[str, dict[str, Any]]) -> dict[Self, str]:
        """The type of each entry of one of fsspec's listings."""
        root = self._system._strip_protocol(str(self._at(PurePosixPath("/")))).rstrip("/")
        return {
            self._at(PurePosixPath("/", name.removeprefix(root))): info["type"]
            for name, info in found.items()
            if not name.endswith("/")
        }

    def _matching(self, pattern: str) -> dict[Self, str]:
        with reaching(self):
            escaped = re.sub(r"([*?[])", r"[\1]", str(self).rstrip("/"))
            return self._listed(self._system.glob(f"{escaped}/{pattern}", detail=True))

    def glob(self, pattern: str) -> list[Self]:
        return sorted(self._matching(pattern))

    def matches(self) -> dict[Self, bool]:
        """What this URL finds as a glob, and whether each is a folder. As in a shell, wildcards skip hidden names."""
        found = self._at(PurePosixPath("/"))._matching(str(self.key).lstrip("/"))
        hidden = {part for part in self.key.parts if part.startswith(".")}
        return {
            url: kind == "directory"
            for url, kind in found.items()
            if hidden.issuperset(part for part in url.key.parts if part.startswith("."))
        }

    def files(self) -> list[Self]:
        """The files at or under this place, from one listing."""
        found = self._listed(self._call("find", detail=True))
        return sorted(url for url, kind in found.items() if kind == "file")

    def open(self, mode: str = "rb", buffering: int = -1) -> IO[bytes]:
        """For reading only. Without `buffering`, no more is fetched than is asked for."""
        assert mode == "rb"
        if self.protocol == "memory":  # its readers would all share one position in the file
            return io.BytesIO(self.read_bytes())
        cache = "readahead" if buffering else "none"
        file = self._call("open", block_size=_READ_AHEAD_BYTES, cache_type=cache)
        return cast(IO[bytes], _Reader(self, file))

    def read_bytes(self) -> bytes:
        return self._call("cat_file")

    def read_text(self, encoding: str) -> str:
        return self.read_bytes().decode(encoding)

    def write_bytes(self, content: bytes, *, if_tag: str | None = None) -> None:
        """Write a small file whole.

        Args:
            content: What it is to hold.
            if_tag: Write only if `tag` would still give this.

        Raises:
            FileExistsError: It would not.
        """
        self._make_parent()
        if if_tag == "":
            self._call("pipe_file", content, mode="create")
        elif if_tag and self.protocol in _S3:
            self._call("pipe_file", content, IfMatch=if_tag)
        elif if_tag and if_tag != self.tag():
            raise FileExistsError(str(self))
        else:
            with self._drafting() as draft:
                draft._call("pipe_file", content)

    def tag(self) -> str:
        """Something that changes when the file does, or "" if there is no file."""
        info = self._info()
        return info.get("ETag") or self._call("ukey") if info else ""

    def upload(self, file: Path) -> None:
        """Become a copy of a local file, at one instant."""
        self._make_parent()
        with self._drafting() as draft, reaching(self):
            self._system.put_file(str(file), str(draft))

    def download(self, file: Path) -> Path:
        file.parent.mkdir(parents=True, exist_ok=True)
        with self.open() as source, file.open("wb") as copy:
            shutil.copyfileobj(source, copy, 4 * _READ_AHEAD_BYTES)
        return file

    def take(self, source: "Url") -> None:
        """Become a copy of another file of the same store, at one instant."""
        self._make_parent()
        with self._drafting() as draft:
            source._call("cp_file", str(draft))

    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError):
            self._call("rm_file")

    def _make_parent(self) -> None:
        if self.protocol not in _OBJECT_STORES:
            self.parent._call("makedirs", exist_ok=True)

    @contextmanager
    def _drafting(self) -> Iterator[Self]:
        """Where to write: here in an object store, and else beside it, to be renamed."""
        if self.protocol in _OBJECT_STORES:
            yield self
            return
        draft = self.with_name(f".partial-{os.urandom(8).hex()}")
        yield draft
        draft._call("mv", str(self))


class _Reader(io.RawIOBase):
    """One of fsspec's files, whose failures are put in words too."""

    def __init__(self, url: Url, file: IO[bytes]) -> None:
        self._url, self._file = url, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with reaching(self._url):
            return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        with reaching(self._url):
            return self._file.read(size)

    def close(self) -> None:
        self._file.close()
        super().close()
