"""Finding the header among a file's first rows, and matching its names to the ones asked for."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

from tripchoice.errors import InputError, examples, suggest

HEADER_ROWS = 40
"""The header is looked for among this many rows."""
_LETTER = re.compile(r"[^\W\d]")


@lru_cache(4096)
def name_key(name: str) -> str:
    """What is left of a column's name without case, padding and word separators: `Search ID ` is `search_id`."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def find_header(
    rows: Sequence[Sequence[str]], wanted: Collection[str]
) -> tuple[int, tuple[int, int]]:
    """The first row with the most wanted names, or else with the most distinct words, and those two counts."""
    keys = {name_key(name) for name in wanted}

    def score(row: Sequence[str]) -> tuple[int, int]:
        words = {name_key(cell) for cell in row if _LETTER.search(cell)}
        return len(words & keys), len(words)

    scores = [score(row) for row in rows[:HEADER_ROWS]] or [(0, 0)]
    # A header may have blanks or numbers, so a data row must beat it clearly.
    if not max(scores)[0]:
        first = next(row for row, (_, words) in enumerate(scores) if words >= 0.75 * max(scores)[1])
        return first, scores[first]
    return scores.index(max(scores)), max(scores)


def column_names(cells: Sequence[str]) -> list[str]:
    """Names without padding. A blank one stays blank, and a repeat gets a number as in `price.1`."""
    names = [unicodedata.normalize("NFC", cell).strip(" \t\r\n\ufeff\xa0") for cell in cells]
    repeats = [names[:place].count(name) if name else 0 for place, name in enumerate(names)]
    return [
        f"{name}.{repeat}" if repeat else name for name, repeat in zip(names, repeats, strict=True)
    ]


def locate(
    path: Path, header: Sequence[str], wanted: Collection[str], required: Collection[str]
) -> dict[str, str]:
    """For each wanted name that the file has, the file's own spelling of it."""
    found = {}
    for name in wanted:
        alike = (
            [name] if name in header else [own for own in header if name_key(own) == name_key(name)]
        )
        if len(alike) > 1 or (alike and f"{alike[0]}.1" in header and f"{name}.1" not in wanted):
            raise InputError(
                f"{path} has more than one column called '{name}'. Rename or remove all but one."
            )
        if alike:
            found[name] = alike[0]
    missing = [name for name in required if name not in found]
    if missing:
        spare = [name for name in header if name and name not in found.values()]
        # When no name matches, the row taken for a header may be data, which must not be quoted.
        hint = "Check the header row, or name the file's own columns."
        if found and spare:
            hint = suggest(missing[0], spare)
        raise InputError(
            f"{path} has no column {examples((f'{name!r}' for name in missing), 12)}. {hint}"
        )
    return found
