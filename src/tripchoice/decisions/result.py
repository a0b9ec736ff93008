"""New fares, and what they earn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text, number
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import markets_of
from tripchoice.atomic import write_text
from tripchoice.choice.columns import Category
from tripchoice.choice.sets import ChoiceSets
from tripchoice.decisions.amounts import by_row
from tripchoice.decisions.fares import Fares
from tripchoice.decisions.question import Question
from tripchoice.decisions.seats import Seats
from tripchoice.decisions.totals import (
    Accounts,
    Side,
    change_in,
    change_table,
    change_table_by_cell,
    change_text,
)
from tripchoice.errors import InputError
from tripchoice.remote import as_path

MEASURES = ("bookings", "revenue", "profit")
_POINTS_ON_CURVE = 11
_ROWS_SHOWN = 15


@dataclass(frozen=True)
class Pricing:
    """New fares, and what the model expects of them. Without a cost, profit is revenue."""

    prices: np.ndarray
    """For each row of the table, in its order and in its own currency. A fare that was not asked about is today's."""
    summary: pd.DataFrame
    """The `bookings`, `revenue` and `profit` of the offers that were priced, `before` and `after`.

    The `change` has a 95% interval from `low` to `high`.
    """
    by_market: pd.DataFrame
    """`price_change`, as a share of the fares that travellers book today, and each measure `_before` and `_after`."""
    by_owner: pd.DataFrame | None
    """For an equilibrium: each owner's `price_change`, and its profit with the columns of `summary`."""
    currency: str
    notes: list[str]
    """What to beware of."""
    _curve: Callable[[], pd.DataFrame] = field(repr=False)

    @property
    def gain(self) -> Estimate:
        """The change in profit, with its 95% interval."""
        return change_in(self.summary, "profit")

    @property
    def price_change(self) -> float:
        """The mean change in the fares that travellers book today, as a share."""
        return float(np.average(self.by_market.price_change, weights=self.by_market.revenue_before))

    @property
    def _maximised(self) -> str:
        return (
            "revenue"
            if self.summary.loc["profit"].equals(self.summary.loc["revenue"])
            else "profit"
        )

    @cached_property
    def curve(self) -> pd.DataFrame:
        """Profit, with the columns of `summary`, when all the fares move by one `multiple` of today's."""
        return self._curve()

    def picture(self) -> str:
        """Profit against price, as SVG."""
        from tripchoice.decisions.picture import profit_against_price

        return profit_against_price(self.curve, self.price_change, self.gain, self._maximised)

    def save_picture(self, path: str | Path) -> None:
        """Write the picture of profit against price, whole or not at all.

        Args:
            path: of an SVG file.

        Raises:
            InputError: the name does not end in .svg, or the file cannot be written.
        """
        check_picture_name(path)
        write_text(path, self.picture())

    def text(self) -> str:
        """The result for reading."""
        unit = self.currency or "the unit of the price"
        title = f"Fares change by {self.price_change:+z.1%} on average. Their sales, in {unit}, with 95% intervals"
        parts = [f"{title}\n{change_text(self.summary.loc[: self._maximised])}"]
        if self.by_owner is not None:
            owners = self.by_owner.head(_ROWS_SHOWN)
            fares = [number(change, "+z.1%") for change in owners.price_change]
            parts.append(f"Profit of the largest owners\n{change_text(owners, fares=fares)}")
        if len(self.by_market) > 1:
            markets = as_text(self.largest_gains(_ROWS_SHOWN))
            parts.append(f"The largest changes, of {len(self.by_market):,} markets\n{markets}")
        return "\n\n".join([*parts, "\n".join(self.notes)])

    def largest_gains(self, markets: int) -> pd.DataFrame:
        """The markets whose profit changes most, as text.

        Args:
            markets: how many.

        Returns:
            The change in their fares and bookings, their profit today, and its change.
        """
        table = self.by_market
        gains = table.profit_after - table.profit_before
        largest = gains.abs().nlargest(markets).index
        columns = {
            "fares": (table.price_change, "+z.1%"),
            "bookings": (table.bookings_after / table.bookings_before - 1, "+z.1%"),
            f"{self._maximised} today": (table.profit_before, ",.0f"),
            "change": (gains, "+z,.0f"),
        }
        cells = {
            name: [number(value, spec) for value in values[largest]]
            for name, (values, spec) in columns.items()
        }
        return pd.DataFrame(cells, largest)


def check_picture_name(path: str | Path) -> None:
    """Raise an InputError unless a picture can have this name."""
    if as_path(path).suffix.lower() != ".svg":
        raise InputError(f"The picture is SVG, so '{path}' must end in .svg.")


class Ledger:
    """What the fares of a question earn their owners.

    Args:
        question: which was answered.
        fares: its fares.
        owners: the name of their column and each offer's, where there are several.
        seats: the limits, beyond which requests earn nothing.
    """

    def __init__(
        self,
        question: Question,
        fares: Fares,
        owners: tuple[str, Category] | None = None,
        seats: Seats | None = None,
    ) -> None:
        self.question, self.fares, self.seats = question, fares, seats
        self.owners = (
            np.zeros(fares.sets.n_offers, dtype=np.int64) if owners is None else owners[1].codes
        )
        self.names = None if owners is None else pd.Index(owners[1].levels, name=owners[0])
        self.accounts = Accounts(question.study, fares.sets.groups.max(fares.moves))
        self.before = self._side(fares.sets, fares.today)

    def at(self, multiples: np.ndarray) -> Side:
        """The totals with other fares."""
        fares = self.fares
        multiples = np.where(fares.moves, multiples, 1)
        return self._side(fares.at(multiples), fares.today * multiples)

    def _side(self, sets: ChoiceSets, prices: np.ndarray) -> Side:
        booked = self.question.asked * 1.0
        if self.seats is not None:
            booked *= self.seats.served(self.question.model.probabilities(sets))
        amounts = np.array([booked, booked * prices, booked * (prices - self.fares.costs)])
        return self.accounts.side(sets, amounts, self.owners)

    def result(self, multiples: np.ndarray, notes: list[str]) -> Pricing:
        """The answer, for each offer's multiple of today's fare and some notes on how those were found."""
        question, after = self.question, self.at(multiples)
        notes = [*notes, *question.notes(self.fares, multiples)]
        if self.seats is not None:
            notes.append(
                "Requests beyond a flight's seats are lost, before and after, and are not counted."
            )
        quoted = question.quoted_prices()
        prices = quoted * by_row(question.table, len(quoted), question.sets, multiples, 1.0)
        summary = change_table(self.before, after, MEASURES)
        by_market = self._by_market(after, multiples)
        by_owner = self._by_owner(after, multiples)
        return Pricing(
            prices, summary, by_market, by_owner, question.study.currency, notes, self._curve
        )

    def _price_changes(self, multiples: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """For each cell, weighted by today's revenue. NaN where it has none."""
        revenue = self.before.expected[MEASURES.index("revenue")]
        with np.errstate(invalid="ignore"):
            return np.bincount(cells, revenue * multiples) / np.bincount(cells, revenue) - 1

    def _by_market(self, after: Side, multiples: np.ndarray) -> pd.DataFrame:
        markets = markets_of(self.fares.sets)
        cells = self.fares.sets.groups.spread(markets.codes)
        columns = {"price_change": self._price_changes(multiples, cells)}
        for place, measure in enumerate(MEASURES):
            columns[f"{measure}_before"] = np.bincount(cells, self.before.expected[place])
            columns[f"{measure}_after"] = np.bincount(cells, after.expected[place])
        table = pd.DataFrame(columns, pd.Index(markets.levels[: cells.max() + 1], name="market"))
        return table.dropna().sort_values("revenue_before", ascending=False, kind="stable")

    def _by_owner(self, after: Side, multiples: np.ndarray) -> pd.DataFrame | None:
        if self.names is None:
            return None
        table = change_table_by_cell(self.before, after, MEASURES.index("profit"))
        table.insert(0, "price_change", self._price_changes(multiples, self.owners))
        table = table.set_axis(self.names[: len(table)]).dropna(subset="price_change")
        return table.sort_values("before", ascending=False, kind="stable")

    def _curve(self) -> pd.DataFrame:
        fares = self.fares
        lowest = fares.lowest[fares.moves].min(initial=1)
        highest = fares.highest[fares.moves].max(initial=1)
        multiples = np.union1d(np.geomspace(lowest, highest, _POINTS_ON_CURVE).round(3), [1.0])
        rows = [
            change_table(
                self.before, self.at(np.full(fares.sets.n_offers, multiple)), MEASURES
            ).loc["profit"]
            for multiple in multiples
        ]
        return pd.DataFrame(rows, pd.Index(multiples, name="multiple"))
