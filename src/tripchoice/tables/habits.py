"""A file's decimal mark and date order, learnt from the first of its values that leaves no doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.errors import InputError
from tripchoice.tables.source import Source
from tripchoice.tables.values import NUMBER_WITH, bare_numbers, first_match, flat, tidy

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal[".", ","]
_PAST_TWELVE = r"(1[3-9]|2\d|3[01])"


@dataclass
class FileHabits:
    """The file is searched only when a value needs it, so clean files pay nothing."""

    source: Source | None
    numbers: Sequence[str] = ()
    times: Sequence[str] = ()
    mark: str | None = None
    date_order: str | None = None
    number_cure: str = "Save the numbers with a decimal point and no thousands separator."
    date_cure: str = "Save the dates with the year first, as in 2026-04-03."

    @property
    def separator(self) -> str:
        return ";" if self.mark == "," else self.source.separator if self.source else ","

    def decimal_mark(self, example: str, column: str) -> str:
        self.mark = self.mark or self._search(self.numbers, _vote_on_mark) or _vote_on_mark([pa.array([example])])
        if not self.mark and "," not in example and self.separator != ";":
            self.mark = "."
        if not self.mark:
            raise InputError(
                f"{self._place(column)}: '{example}' is ambiguous, as no number there shows whether its mark "
                f"separates decimals or thousands. {self.number_cure}"
            )
        return self.mark

    def day_first(self, example: str, column: str) -> bool:
        self.date_order = self.date_order or self._search(self.times, _vote_on_order)
        self.date_order = self.date_order or _vote_on_order([pa.array([example])])
        if not self.date_order and "." not in example[:3]:  # nobody writes the month first with dots
            raise InputError(
                f"{self._place(column)}: the date '{example}' is ambiguous, as no date there shows whether the day "
                f"or the month comes first. {self.date_cure}"
            )
        self.date_order = self.date_order or "day-first"
        return self.date_order == "day-first"

    def _place(self, column: str) -> str:
        return f"{self.source.path}, column '{column}'" if self.source else f"Column '{column}'"

    def _search(self, columns: Sequence[str], vote: Callable[[list[pa.Array]], str | None]) -> str | None:
        for batch in self.source.batches(columns) if self.source else ():
            texts = [column for column in map(flat, batch.table.columns) if pa.types.is_string(column.type)]
            if verdict := vote([tidy(column.unique()).drop_null() for column in texts]):
                return verdict
        return None


def _count(cells: pa.Array, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def _majority(votes: dict[str, int]) -> str | None:
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _vote_on_mark(columns: list[pa.Array]) -> str | None:
    votes = {".": 0, ",": 0}
    for cells in map(bare_numbers, columns):
        if first_match(cells, "[.,]") and _count(cells, r"^[+(-]?[\d., ']+") * 2 > len(cells):
            fits = {mark: pc.match_substring_regex(cells, pattern) for mark, pattern in NUMBER_WITH.items()}
            for mark, other in (".,", ",."):
                votes[mark] += pc.sum(pc.and_not(fits[mark], fits[other])).as_py()
    return _majority(votes)


def _vote_on_order(columns: list[pa.Array]) -> str | None:
    patterns = {
        "day-first": rf"^{_PAST_TWELVE}[-/.]\d\d?[-/.]\d\d",
        "month-first": rf"^\d\d?[-/.]{_PAST_TWELVE}[-/.]\d\d",
    }
    return _majority({order: sum(_count(cells, pattern) for cells in columns) for order, pattern in patterns.items()})
