"""A column is either an array of floats, with NaN for missing, or a Category."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from tripchoice import scratch
from tripchoice.choice.keys import level_keys
from tripchoice.errors import InputError

_SHORT_LIST = (
    500  # below this, as for one search, setting up a hash table in pandas costs more than it saves
)
_WHOLE_NUMBER_AS_FLOAT = re.compile(r"(-?\d+)\.0+")
_BOOLEANS = {"true": "1", "false": "0"}


@lru_cache(maxsize=1 << 16)
def level_key(label: str) -> str:
    """What the spellings of one level share: `AF` and `af`, or `1`, `1.0` and `True`."""
    folded = unicodedata.normalize("NFKC", _whole_number(label)).casefold()
    return _BOOLEANS.get(folded, folded)


@lru_cache(maxsize=256)
def _positions(levels: tuple[str, ...]) -> dict[str, int]:
    """A model asks for the same levels in every request."""
    return {level_key(level): index for index, level in enumerate(levels)}


def _whole_number(label: str) -> str:
    """A column of whole numbers becomes floats as soon as one is missing."""
    found = _WHOLE_NUMBER_AS_FLOAT.fullmatch(label) if label.endswith("0") else None
    return found[1] if found else label


@dataclass(frozen=True)
class Category:
    """Text values as codes into sorted levels. A missing value is the level '', and spellings do not count."""

    codes: np.ndarray
    levels: list[str]
    _of_levels: dict[Any, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    """What has been worked out for each level. Parts share it, or each piece of a large table would repeat the work."""

    def __getitem__(self, rows: np.ndarray | slice) -> "Category":
        return self.with_codes(self.codes[rows])

    def with_codes(self, codes: np.ndarray) -> "Category":
        """Other values, with the same levels."""
        return Category(codes, self.levels, self._of_levels)

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def from_labels(cls, codes: np.ndarray, labels: Sequence[str]) -> "Category":
        """From codes into labels that may repeat and be in any order."""
        if len(labels) == 1:
            return cls(np.zeros(len(codes), np.int32), list(labels))
        spellings = {level_key(label): label for label in sorted(set(labels), reverse=True)}
        if len(spellings) < len(set(labels)):  # the commonest spelling names the level
            counts = np.bincount(codes, minlength=len(labels))
            ranked = sorted(
                range(len(labels)), key=lambda code: (-counts[code], labels[code]), reverse=True
            )
            spellings = {level_key(labels[code]): labels[code] for code in ranked}
        levels = [spellings[key] for key in sorted(spellings)]
        return cls(Category(codes, list(labels)).recode(levels), levels)

    def recode(self, levels: Sequence[str]) -> np.ndarray:
        """Each value's position in `levels`, or -1."""
        wanted = tuple(levels)
        if wanted not in self._of_levels:
            position = (_positions if len(wanted) < _SHORT_LIST else _positions.__wrapped__)(wanted)
            places = [position.get(level_key(level), -1) for level in self.levels]
            self._of_levels[wanted] = np.array(places, dtype=np.int32)
        return self._of_levels[wanted].take(self.codes)

    def level_hashes(self) -> np.ndarray:
        """64 bits for each level, whatever its spelling."""
        if "hashes" not in self._of_levels:
            self._of_levels["hashes"] = level_keys([level_key(level) for level in self.levels])
        return self._of_levels["hashes"]

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.levels))

    def labels(self) -> np.ndarray:
        return np.array(self.levels, dtype=object)[self.codes]


Column = np.ndarray | Category


def raw(column: Column) -> np.ndarray:
    """The numbers of a numeric column, or the codes of a category."""
    return column.codes if isinstance(column, Category) else column


def spilled(column: Column) -> Column:
    """The same column, on disk if it is long."""
    if isinstance(column, Category):
        return column.with_codes(scratch.spilled(column.codes))
    return scratch.spilled(column)


def picked(column: Any, rows: np.ndarray | slice) -> Any:
    """`column[rows]`, on disk if it is a column of numbers or a category, and the rows are many."""
    if isinstance(column, Category):
        return column.with_codes(scratch.picked(column.codes, rows))
    is_numbers = isinstance(column, np.ndarray) and not column.dtype.hasobject
    return scratch.picked(column, rows) if is_numbers else column[rows]


def as_array(values: Any) -> pd.Series | np.ndarray:
    return values if isinstance(values, pd.Series | np.ndarray) else np.array(values, dtype=object)


def as_category(values: Any) -> Category:
    """Any values as a category, which they may be already."""
    if isinstance(values, Category):
        return values
    if isinstance(values, list) and len(values) < _SHORT_LIST:
        if values and values.count(values[0]) == len(values):  # as the context of one search is
            return Category(np.zeros(len(values), np.int32), [label_of(values[0])])
        place = {value: number for number, value in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(place.__getitem__, values), np.int32, len(values))
        return Category.from_labels(codes, [label_of(value) for value in place])
    codes, distinct = pd.factorize(as_array(values), use_na_sentinel=False)
    return Category.from_labels(codes, [label_of(value) for value in distinct.tolist()])


def label_of(value: object) -> str:
    """A cell as text, and a blank one as ''."""
    if isinstance(value, str):
        return _whole_number(value.strip())
    if isinstance(value, int):
        return str(value)
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_numbers(values: Any, name: str) -> np.ndarray:
    values = as_array(values)
    if values.dtype.kind in "mM":
        raise InputError(
            f"Column '{name}' holds dates or times. Turn them into numbers, such as minutes or days."
        )
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        series = pd.Series(values).astype(object)
        numbers = pd.to_numeric(series, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        unreadable = np.isnan(numbers) & (series.map(label_of) != "").to_numpy()
        refuse_rows(unreadable, series, name, "which is not a number. Correct it or leave it blank")
    if values.dtype.kind not in "iub":
        refuse_rows(
            np.isinf(numbers), numbers, name, "which is not finite. Correct it or leave it blank"
        )
    return numbers


def as_column(values: Any, name: str) -> Column:
    """Numbers stay numbers, and text becomes a category."""
    values = as_array(values)
    if values.dtype.kind in "iufbmM":
        return as_numbers(values, name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return as_category(values)
    has_text = pd.api.types.infer_dtype(values) in ("string", "mixed", "mixed-integer")
    if not has_text or pd.isna(values).all():
        return as_numbers(values, name)
    return _category_unless_spoilt_numbers(values, name)


def _category_unless_spoilt_numbers(values: Any, name: str) -> Category:
    """One typing slip must not turn a column of fares into thousands of categories."""
    category = as_category(values)
    if len(category.levels) > 20:
        levels = pd.Series(category.levels)
        is_text = (pd.to_numeric(levels, errors="coerce").isna() & (levels != "")).to_numpy()
        if is_text.mean() < 0.1:
            cure = "among numbers. Correct it, or declare the column as categorical"
            refuse_rows(is_text[category.codes], values, name, cure)
    return category


def refuse_rows(faulty: np.ndarray, values: Any, name: str, why: str) -> None:
    if np.count_nonzero(faulty):
        row, count = int(faulty.argmax()), int(faulty.sum())
        others = f" ({count - 1} more rows are like it)" if count > 1 else ""
        raise InputError(
            f"Column '{name}', row {row + 1} holds '{np.asarray(values)[row]}', {why}{others}."
        )
