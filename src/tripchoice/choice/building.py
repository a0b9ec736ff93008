"""From a long table to the arrays of choice sets, with the checks on the way."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tripchoice import scratch
from tripchoice.choice.choices import checked_choices, read_choices
from tripchoice.choice.columns import (
    Category,
    Column,
    as_category,
    as_column,
    as_numbers,
    raw,
    refuse_rows,
    spilled,
)
from tripchoice.choice.currency import currency_codes, session_currencies
from tripchoice.choice.frames import as_pandas
from tripchoice.choice.history.record import Past, take_record
from tripchoice.choice.identity import REUSE_CURE, number_sessions, refuse_reused_ids
from tripchoice.choice.schema import Schema
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, examples, suggest


def read_arrays(table: pd.DataFrame | Mapping[str, Any], layout: Schema) -> dict[str, Any]:
    """The fields of `ChoiceSets`, by name, from a table with a row per offer.

    Raises:
        InputError: a column is missing or holds what it cannot, or ids are reused.
    """
    table = as_pandas(table)
    layout = layout.for_columns(table)
    _require_columns(table, layout)
    reader = _Reader(table, layout)
    features = {name: reader.per_offer(name) for name in layout.offer_columns}
    chosen = reader.chosen(features)
    context = {name: reader.context(name) for name in layout.context}
    currency, factors = reader.currency()
    if factors is not None:
        price = layout.find_role("price", features)
        if price is None:
            raise InputError(
                "The layout has `rates`, but no price to convert. Name its column as `price`."
            )
        features[price] = scratch.spilled(raw(features[price]) * factors)
    copies = reader.amount(layout.copies)
    time = reader.time(layout.time)
    return {
        "layout": _with_text_as_categories(layout, features | context),
        "groups": reader.groups,
        "features": features,
        "rows": reader.rows,
        "chosen": chosen,
        "position": reader.position(),
        "ids": reader.ids,
        "context": context,
        "weight": reader.weight(copies),
        "panel": reader.panel(),
        "time": time,
        "travel_date": reader.time(layout.date_column),
        "market": reader.market(context) if layout.market else None,
        "market_values": reader.market_values(),
        "copies": copies,
        "currency": currency,
        "clicks": reader.clicks(),
        "past": reader.past(features, chosen, time) if layout.history else None,
    }


def _require_columns(table: pd.DataFrame | Mapping[str, Any], layout: Schema) -> None:
    for name in layout.required_columns:
        if name not in table:
            raise InputError(f"The table has no column '{name}'. {suggest(name, table.keys())}")
    if isinstance(table, pd.DataFrame) and table.columns.has_duplicates:
        twice = set(table.columns[table.columns.duplicated()]) & set(layout.columns)
        if twice:
            raise InputError(
                f"The table has more than one column called {examples(twice)}. Rename or remove one."
            )


def _with_text_as_categories(layout: Schema, columns: dict[str, Column]) -> Schema:
    """What was text when a model was trained stays text when it scores, even if it then looks like numbers."""
    text = [name for name, column in columns.items() if isinstance(column, Category)]
    categorical = tuple(dict.fromkeys([*layout.categorical, *text]))
    if categorical == layout.categorical:
        return layout
    return layout.model_copy(update={"categorical": categorical})


def _values_by_session(column: Category, sessions: Groups) -> Category:
    """Each session's distinct values, with spaces between."""
    words = np.array([f"{level.replace(' ', '_')} " for level in column.levels], dtype=object)
    joined = []
    for piece in sessions.pieces():
        rows, groups = sessions.span(*piece)
        codes = column.codes[rows]
        distinct = groups.distinct(codes)
        joined.append(Groups.from_runs(groups.index[distinct]).sum(words[codes[distinct]]))
    return as_category(np.concatenate(joined))


def _is_blank_list(values: Any) -> bool:
    """As a column is that a request leaves out."""
    return isinstance(values, list) and values.count(None) == len(values)


def _parsed(times: Any) -> Any:
    return pd.to_datetime(times, utc=True, format="ISO8601", errors="coerce")


class _Reader:
    """Reads columns with the offers of each session brought together."""

    def __init__(self, table: pd.DataFrame | Mapping[str, Any], layout: Schema) -> None:
        self.table, self.layout = table, layout
        self.text, self.numeric = set(layout.text_columns), set(layout.numeric_roles)
        self.may_vary = {*layout.offer_columns, *layout.market}
        self.sessions, self.people = number_sessions(table, layout)
        codes, self.ids = self.sessions
        self.groups = Groups.from_sizes(np.bincount(codes))
        adjacent = (codes[1:] >= codes[:-1]).all()
        self.rows = scratch.spilled(
            np.arange(len(codes)) if adjacent else np.argsort(codes, kind="stable")
        )
        self.order = slice(None) if adjacent else self.rows
        self.columns: dict[str, Column] = {}

    def _given(self, name: str | None) -> Any:
        """The values of a column that a layout need not name and a table need not have, or None."""
        return self.table[name] if name and name in self.table else None

    def per_offer(self, name: str) -> Column:
        if name not in self.columns:
            column = self._convert(name)[self.order]
            self.columns[name] = column if self._is_borrowed(column, name) else spilled(column)
        return self.columns[name]

    def _is_borrowed(self, column: Column, name: str) -> bool:
        """Whether a long column is the table's own array, which takes no further memory."""
        given = self._given(name) if self.groups.is_large else None
        is_numeric = isinstance(given, pd.Series | np.ndarray) and given.dtype == np.float64
        return is_numeric and np.may_share_memory(raw(column), given)

    def _convert(self, name: str) -> Column:
        values = self.table[name] if name in self.table else np.full(len(self.rows), np.nan)
        if name in self.numeric:
            return as_numbers(values, name)
        if name not in self.text:
            return as_column(values, name)
        category = as_category(values)
        separator = self.layout.carrier_separator
        if name == self.layout.carrier and separator:
            return Category.from_labels(
                category.codes, [level.split(separator)[0] for level in category.levels]
            )
        return category

    def _per_session(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The largest value of each session, which no row order changes, and whether its rows disagree."""
        largest = self.groups.max(values)
        return largest, self.groups.min(values) < largest

    def context(self, name: str) -> Column:
        column = self.per_offer(name) if name in self.may_vary else self._convert(name)[self.order]
        if isinstance(column, Category) and len(column.levels) == 1:
            return column[self.groups.starts]
        value, varies = self._per_session(raw(column))
        if name not in self.may_vary and np.count_nonzero(varies):
            message = f"Context column '{name}' differs within {varies.sum():,} sessions; each takes its largest value"
            warnings.warn(
                f"{message}. List it as a feature if it describes the offer.",
                DataWarning,
                stacklevel=5,
            )
        return column.with_codes(value) if isinstance(column, Category) else value

    def chosen(self, features: dict[str, Column]) -> np.ndarray | None:
        name = str(self.layout.choice)
        values = self._given(self.layout.choice)
        counts = None if values is None else scratch.spilled(read_choices(values, name))
        refuse_reused_ids(self.table, self.layout, self.sessions, counts)
        if counts is None:
            return None
        in_order = scratch.picked(counts, self.order)
        return scratch.spilled(checked_choices(in_order, name, self.groups, self.ids, features))

    def _marks(self, name: str | None) -> np.ndarray | None:
        """A column that is marked as the choice is, with blanks as 0."""
        values = self._given(name)
        if values is None or _is_blank_list(values):
            return None
        return np.nan_to_num(read_choices(values, str(name)))[self.order]

    def clicks(self) -> np.ndarray | None:
        counts = self._marks(self.layout.clicks)
        return None if counts is None else counts > 0

    def past(
        self, features: dict[str, Column], chosen: np.ndarray | None, time: np.ndarray | None
    ) -> Past:
        layout = self.layout
        return take_record(
            self.table,
            layout.history,
            [layout.session, *filter(None, [layout.panel])],
            groups=self.groups,
            rows=self.rows,
            ids=self.ids,
            time=time,
            features=features,
            chosen=self._marks(layout.earlier_choice) if chosen is None else chosen,
        )

    def position(self) -> np.ndarray | None:
        values = self._given(self.layout.position)
        if values is None:
            return None
        position = as_numbers(values, str(self.layout.position))[self.order]
        return None if np.isnan(position).all() else scratch.spilled(position)

    def amount(self, name: str | None) -> np.ndarray | None:
        """Each session's weight, or its number of copies."""
        values = self._given(name)
        if name is None or values is None:
            return None
        amounts = as_numbers(values, name)
        refuse_rows(
            ~(amounts >= 0), amounts, name, "but a weight or a count is a number of 0 or more"
        )
        amount, varies = self._per_session(amounts[self.order])
        if varies.any():
            raise InputError(
                f"Column '{name}' differs within session {examples(self.ids[varies])}. Give each session one value. "
                f"If those ids stand for several sessions: {REUSE_CURE}"
            )
        return amount

    def weight(self, copies: np.ndarray | None) -> np.ndarray:
        """Sampling weights are scaled to a mean of 1, since only their ratios say anything."""
        counts = np.ones(len(self.ids)) if copies is None else copies
        sampling = self.amount(self.layout.weight)
        if sampling is None:
            return counts
        if not (counts @ sampling) > 0:
            return counts * sampling
        relative = sampling / sampling.max()
        return counts * relative / np.average(relative, weights=counts)

    def panel(self) -> np.ndarray | None:
        if self.people is None:
            return None
        return self.people.ids[self.people.codes[self.rows[self.groups.starts]]]

    def time(self, name: str | None) -> np.ndarray | None:
        given = self._given(name)
        if given is None or _is_blank_list(given):
            return None
        if isinstance(given, list) and isinstance(given[0], str) and len(set(given)) == 1:
            instant = _parsed(given[0])  # one request's, for which a Series takes far longer
            if not pd.isna(instant):
                return np.full(len(self.ids), instant.to_datetime64(), "datetime64[us]")
        values = instants = pd.Series(given)
        if values.dtype.kind != "M":
            instants = _parsed(values)
        unreadable = (instants.isna() & values.notna()).to_numpy()
        refuse_rows(unreadable, values, str(name), "not a time like 2026-03-05 22:42")
        times = self.groups.max(instants.to_numpy("datetime64[us]")[self.order])
        return None if np.isnat(times).all() else times

    def currency(self) -> tuple[Category | None, np.ndarray | None]:
        values = self._given(self.layout.currency)
        if values is None:
            return None, None
        return session_currencies(
            currency_codes(values)[self.order], self.layout, self.groups, self.ids
        )

    def market_values(self) -> dict[str, Category]:
        """For each market column that differs within some session, all of each session's values."""
        found = {}
        for name in self.layout.market:
            column = self.per_offer(name)
            if not isinstance(column, Category) or len(column.levels) == 1:
                continue
            _, varies = self._per_session(column.codes)
            if varies.any():
                found[name] = _values_by_session(column, self.groups)
        return found

    def market(self, context: dict[str, Column]) -> Category:
        parts = [
            part.labels()
            for part in (context.get(name) or self.context(name) for name in self.layout.market)
            if isinstance(part, Category)
        ]
        return as_category(["-".join(labels) for labels in zip(*parts, strict=True)])
