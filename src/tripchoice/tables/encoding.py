"""Bytes to text."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from tripchoice.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# A Windows-1252 file may show its first accent long after the rows that told its encoding.
codecs.register_error("cp1252", lambda bad: (bad.object[bad.start : bad.end].decode("cp1252", "replace"), bad.end))  # type: ignore[union-attr]


def encoding_of(head: bytes, path: Path) -> str:
    whole_words = head[: len(head.rstrip(bytes(range(128, 256)))) // 4 * 4] if len(head) > 1 << 16 else head
    guesses = from_bytes(whole_words, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    if not guesses:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return guesses[0].encoding


def utf8_chunks(file: IO[bytes], encoding: str, size: int) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("cp1252")
    while chunk := file.read(size):
        plain = encoding == "utf_8" and chunk.isascii() and not decoder.getstate()[0]
        yield chunk if plain else decoder.decode(chunk).encode()
