"""Finding the files that a path stands for, and opening them whatever their compression and encoding."""

import codecs
import glob
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

import pyarrow as pa

from tripchoice.errors import InputError
from tripchoice.remote import Url, as_path
from tripchoice.remote.switch import settle_around

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz", ".zip": "zip"}
FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".psv", ".txt", ".dat", ".log"], "csv"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "workbook"),
    ".json": "json",
}
HIDDEN = (".", "_", "~$")  # drafts, Spark's markers and Excel's locks


def codec_of(path: Path) -> str | None:
    return CODECS.get(path.suffix.lower())


def extension_of(path: Path) -> str:
    """The extension that tells the format: `.csv` for `day.CSV.gz`."""
    return (Path(path.stem) if codec_of(path) else path).suffix.lower()


def find_files(path: str | Path) -> list[Path]:
    """The file itself, the tables under a folder, or what a glob matches, in name order."""
    path = as_path(path).expanduser()
    settle_around(path)
    if path.is_file():
        return [path]
    files = {
        file
        for match, is_folder in _matches(path).items()
        for file in (_tables_under(match) if is_folder else [match])
    }
    if not files:
        cause = (
            "the folder has no CSV, Parquet, JSON or xlsx file" if path.is_dir() else "no such file"
        )
        raise InputError(f"{path}: {cause}. Check the path.")
    return sorted(files)


def files_if_any(path: str | Path) -> list[Path]:
    """As `find_files`, but a path that finds nothing is no error."""
    try:
        return find_files(path)
    except InputError:
        return []


def _matches(path: Path) -> dict[Any, bool]:
    """The folder itself or what a glob finds, and whether each is a folder."""
    if path.is_dir():
        return {path: True}
    if isinstance(path, Url):
        return path.matches()
    # fsspec's glob would leave out, in silence, the files under a linked folder.
    found = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return {match: match.is_dir() for match in found}


def is_listed_table(relative: Path) -> bool:
    """Whether a file at this place in a folder is read when the folder is an input."""
    is_table = extension_of(relative) in FORMATS or codec_of(relative) is not None
    return is_table and not any(part.startswith(HIDDEN) for part in relative.parts)


def _tables_under(folder: Path) -> Iterator[Path]:
    if isinstance(folder, Url):
        yield from (file for file in folder.files() if is_listed_table(file.relative_to(folder)))
        return
    for entry in folder.iterdir():
        if not entry.name.startswith(HIDDEN) and entry.is_dir():
            yield from _tables_under(entry)
        elif is_listed_table(Path(entry.name)):
            yield entry


def partition_values(path: Path) -> dict[str, str | None]:
    """What the folders of a path such as `office=007/day=2026-04-03/part-0.csv` say of the file's rows."""
    named = [folder for folder in path.parent.parts if "=" in folder[1:]]
    folders = {unquote(folder.split("=")[0]): folder for folder in named}
    if not folders:
        return {}
    from pyarrow import dataset

    as_text = dataset.HivePartitioning(pa.schema(dict.fromkeys(folders, pa.string())))
    values = dataset.get_partition_keys(as_text.parse("/".join([*folders.values(), path.name])))
    return {name: values[name] for name in folders}


def arrow_file(path: Path) -> Path | IO[bytes]:
    """What Arrow's readers of Parquet take for this file. Of a URL they fetch only the columns that they need."""
    return path.open("rb", buffering=0) if isinstance(path, Url) else path


def open_bytes(path: Path) -> IO[bytes]:
    """The file's bytes, decompressed."""
    codec = codec_of(path)
    file = path.open("rb") if isinstance(path, Url) else str(path)
    if codec == "xz":
        return cast(IO[bytes], lzma.open(file))
    if codec == "zip":
        with zipfile.ZipFile(file) as archive:
            names = [
                name
                for name in archive.namelist()
                if not name.endswith("/") and not name.startswith("__MACOSX")
            ]
            if len(names) != 1:
                raise InputError(
                    f"{path} holds {len(names)} files. Unpack it, and give the folder or one table."
                )
            return archive.open(names[0])
    return pa.input_stream(file, compression=codec)


def encoding_of(path: Path, named: str | None) -> str:
    """The form of Unicode that the file's first bytes declare, or else the `named` encoding, or else UTF-8."""
    with open_bytes(path) as file:
        declared = json.detect_encoding(file.read(4))
    try:
        "".encode(named or declared)
    except LookupError:
        raise InputError(f"'{named}' is not an encoding. Give a name such as cp1252.") from None
    return codecs.lookup(named).name if named and declared == "utf-8" else declared


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into a message that names it, and quotes no row."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path} holds text that is not UTF-8, or not in the encoding named. Save it as UTF-8 (in Excel, as "
            "'CSV UTF-8'), or name its encoding with `encoding` or --encoding: on Windows that is cp1252 for "
            "Western European text, cp1250 for Central European and cp1251 for Cyrillic."
        ) from None
    except (
        pa.ArrowException,
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        cause = (
            getattr(error, "strerror", None) or re.split(r"\n|: Row #|: Expected", str(error))[0]
        )
        raise InputError(
            f"{path} cannot be read: {cause[:160].rstrip('.')}. Check that the file is whole and that its "
            "extension tells its format."
        ) from None
