"""Finding the files that a path stands for, and opening them whatever their compression."""

import glob
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from tripchoice.errors import InputError, TripchoiceError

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
    return (path.with_suffix("") if codec_of(path) else path).suffix.lower()


def find_files(path: str | Path) -> list[Path]:
    """The file itself, the tables under a folder, or what a glob matches, in name order."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    matches = [path] if path.is_dir() else [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    files = {file for match in matches for file in (_tables_under(match) if match.is_dir() else [match])}
    if not files:
        cause = "the folder has no CSV, Parquet, JSON or xlsx file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    return sorted(files)


def _tables_under(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.name.startswith(HIDDEN):
            continue
        if entry.is_dir():
            yield from _tables_under(entry)
        elif extension_of(entry) in FORMATS or codec_of(entry):
            yield entry


def open_bytes(path: Path) -> IO[bytes]:
    """The file's bytes, decompressed."""
    codec = codec_of(path)
    if codec == "xz":
        return cast(IO[bytes], lzma.open(path))
    if codec == "zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise InputError(f"{path} holds {len(names)} files. Unpack it, and give the folder or one table.")
            return archive.open(names[0])
    return pa.input_stream(str(path), compression=codec)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into a message that names it, and quotes no row."""
    try:
        yield
    except TripchoiceError:
        raise
    except (
        pa.ArrowException,
        OSError,
        EOFError,
        UnicodeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        cause = getattr(error, "strerror", None) or re.split(r"\n|: Row #|: Expected", str(error))[0][:160].rstrip(".")
        raise InputError(
            f"{path} cannot be read: {cause}. Check that the file is whole and that its extension tells its format."
        ) from None
