"""Bytes to text."""

from pathlib import Path
from typing import IO

import pyarrow as pa
from charset_normalizer import from_bytes

from tripchoice.errors import InputError
from tripchoice.tables.files import open_bytes

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def encoding_of(head: bytes, path: Path | str) -> str:
    whole_words = head[: len(head.rstrip(bytes(range(128, 256)))) // 4 * 4] if len(head) > 1 << 16 else head
    guesses = from_bytes(whole_words, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    if not guesses:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return guesses[0].encoding


def open_utf8(path: Path, encoding: str) -> IO[bytes]:
    file = open_bytes(path)
    return file if encoding == "utf_8" else pa.transcoding_input_stream(pa.input_stream(file), encoding, "utf-8")


def as_text(cells: pa.Array) -> pa.Array:
    """Text from bytes. A Windows-1252 file may show its first accent long after the rows that told its encoding."""
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        coded = cells.dictionary_encode()
        texts = [cell.decode("cp1252", "replace") for cell in coded.dictionary.to_pylist()]
        return pa.array(texts, pa.string()).take(coded.indices)
