"""A file's decimal mark and date order, learnt from its values that leave no doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.errors import InputError
from tripchoice.tables.source import Source
from tripchoice.tables.times import ORDERS, SHORT_DATE, read_dates
from tripchoice.tables.values import EITHER_MARK, NUMBER_WITH, bare_numbers, first_match, flat, tidy

_LONGEST_STUDY = np.timedelta64(10 * 365, "D")
"""14/03/26 and 25/03/26 are two days of one month, and not the 26th of March in 2014 and in 2025."""
_MARK_DOUBTS = {
    0: "no number there shows whether its mark separates decimals or thousands",
    2: "some numbers there have a decimal point and others a decimal comma",
}
_ORDER_DOUBTS = {
    0: "the dates there do not all have the day, the month and the year in one order",
    2: "no date there shows the order of the day, the month and the year",
}


@dataclass
class FileHabits:
    """The file is searched only when a value needs it, so clean files pay nothing.

    `mark` and `date_order` are what the user has stated, if anything.
    """

    source: Source | None
    numbers: Sequence[str] = ()
    times: Sequence[str] = ()
    mark: str | None = None
    date_order: str | None = None
    number_cure: str = "Save the numbers with a decimal point and no thousands separator."
    date_cure: str = "Save the dates with a four-digit year first, as in 2026-04-03."
    _first_marks: set[str] | None = None
    _first_orders: set[str] | None = None

    @property
    def may_group_with_points(self) -> bool:
        return self.mark == "," if self.mark else bool(self.source and self.source.separator)

    def mark_of(self, numbers: pa.Array, column: str) -> str:
        """The decimal mark that these numbers show, or else that the numbers of the file's first batch do."""
        marks = {self.mark} if self.mark else _marks_shown(numbers)
        if not marks and self._first_marks is None:
            columns = next(self._distinct_values(self.numbers), [])
            self._first_marks = {
                mark for cells in columns for mark in _marks_shown(bare_numbers(cells))
            }
        may_be_comma = first_match(numbers, ",") or (self.source and self.source.separator == ";")
        usual = set() if may_be_comma else {"."}
        marks = marks or self._first_marks or usual
        if len(marks) != 1:
            example = first_match(numbers, EITHER_MARK)
            raise self._doubt(column, example, _MARK_DOUBTS[len(marks)], self.number_cure)
        return min(marks)

    def order_of(self, dates: pa.Array, column: str) -> str:
        """The order of dates such as 03/04/2026. The file's first dates settle it, and all others must agree."""
        if self.date_order:
            return self.date_order
        self._first_orders = self._first_orders or _likely_orders(self._first_dates(dates))
        orders = self._first_orders & _orders_that_fit(dates)
        if len(orders) != 1:
            raise self._doubt(column, dates[0], _ORDER_DOUBTS[min(len(orders), 2)], self.date_cure)
        return min(orders)

    def _first_dates(self, dates: pa.Array) -> pa.Array:
        """Those from the start of the file until they settle the order, so that all its pieces take the same."""
        seen = dates[:0]
        for columns in self._distinct_values(self.times):
            found = [
                pc.extract_regex(cells, f"(?P<date>^{SHORT_DATE})").flatten()[0]
                for cells in columns
            ]
            seen = pa.concat_arrays([seen, *found]).drop_null().unique()
            if len(seen) and len(_likely_orders(seen)) < 2:
                break
        return seen if len(seen) else dates

    def _distinct_values(self, columns: Sequence[str]) -> Iterator[list[pa.Array]]:
        """For each batch of the file, those of each column of text."""
        for batch in self.source.batches(columns) if self.source and columns else ():
            texts = [
                column
                for column in map(flat, batch.table.columns)
                if pa.types.is_string(column.type)
            ]
            yield [tidy(column.unique()).drop_null() for column in texts]

    def _doubt(self, column: str, example: object, cause: str, cure: str) -> InputError:
        place = f"{self.source.path}, column" if self.source else "Column"
        return InputError(f"{place} '{column}': '{example}' is ambiguous, as {cause}. {cure}")


def _marks_shown(cells: pa.Array) -> set[str]:
    """The decimal marks that some number of the column must have. A column that is mostly text shows none."""
    point, comma = (pc.match_substring_regex(cells, NUMBER_WITH[mark]) for mark in ".,")
    mostly_numbers = 2 * pc.or_(point, comma).true_count > len(cells) - cells.null_count
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, fits in only.items() if fits.true_count and mostly_numbers}


def _orders_that_fit(dates: pa.Array) -> set[str]:
    """The orders in which every date is real. A date that is real in none is a bad value, and tells nothing."""
    real = {order: ~np.isnat(read_dates(dates, formats)) for order, formats in ORDERS.items()}
    telling = np.any(list(real.values()), axis=0)
    return {order for order in ORDERS if real[order][telling].all()}


def _likely_orders(dates: pa.Array) -> set[str]:
    """The orders that fit, less one that would spread over decades the dates which another keeps together."""
    orders = _orders_that_fit(dates)
    days = {order: read_dates(dates, ORDERS[order]) for order in ("day-first", "year-first")}
    spans = {order: np.fmax.reduce(days[order]) - np.fmin.reduce(days[order]) for order in days}
    if "day-first" in orders and spans["year-first"] > max(_LONGEST_STUDY, spans["day-first"]):
        orders.discard("year-first")
    if "year-first" not in orders and spans["day-first"] > _LONGEST_STUDY > spans["year-first"]:
        # One mistake, such as 26/04/31, must not turn every day into a year.
        orders.discard("day-first")
    if "day-first" in orders and not first_match(dates, "[-/]"):
        orders.discard("month-first")  # nobody writes the month first with dots
    return orders
