"""From a long table to ChoiceSets, with the checks on the way."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category, Column, as_array, as_category, as_column, as_numbers, raw, refuse_rows
from tripchoice.choice.layout import Layout
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, examples, suggest

_CHOICE_WORDS = {"true": "1", "t": "1", "yes": "1", "y": "1", "false": "0", "f": "0", "no": "0", "n": "0", "": "nan"}


def build_sets(table: pd.DataFrame | Mapping[str, Any], layout: Layout) -> ChoiceSets:
    for name in layout.required_columns:
        if name not in table:
            raise InputError(f"The table has no column '{name}'. {suggest(name, table.keys())}")
    if isinstance(table, pd.DataFrame) and (
        twice := set(table.columns[table.columns.duplicated()]) & {*layout.columns}
    ):
        raise InputError(f"The table has more than one column called {examples(twice)}. Rename or remove one.")
    reader = _Reader(table, layout)
    features = {name: reader.per_offer(name) for name in layout.offer_columns}
    context = {name: reader.context(name) for name in layout.context}
    # What was text when a model was trained stays text when it scores, even if it then looks like numbers.
    text = [name for name, column in (features | context).items() if isinstance(column, Category)]
    categorical = tuple(dict.fromkeys([*layout.categorical, *text]))
    return ChoiceSets(
        layout=layout if categorical == layout.categorical else layout.model_copy(update={"categorical": categorical}),
        groups=reader.groups,
        features=features,
        rows=reader.rows,
        chosen=reader.chosen(layout.choice) if layout.choice and layout.choice in table else None,
        position=reader.position(layout.position) if layout.position and layout.position in table else None,
        ids=reader.ids,
        context=context,
        weight=reader.weight(layout.weight) if layout.weight and layout.weight in table else np.ones(len(reader.ids)),
        panel=reader.panel(layout.panel) if layout.panel and layout.panel in table else None,
        time=reader.time(layout.time) if layout.time and layout.time in table else None,
        market=reader.market() if layout.market else None,
    )


def _identify(values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Codes in order of appearance, and the ids. Ids that are all whole numbers count as such, however stored."""
    values = as_array(values)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
        numbers = np.asarray(values)
        if (numbers[1:] >= numbers[:-1]).all():  # the usual case, which needs no hash table
            runs = Groups.from_runs(numbers)
            return runs.index, numbers[runs.starts]
    codes, distinct = pd.factorize(values)
    ids = np.asarray(distinct)
    blank = codes < 0
    if ids.dtype.kind not in "iuf":
        labels = [str(label) for label in ids]
        if "" in labels:
            blank |= codes == labels.index("")
        plain = all(label.isascii() and label.isdigit() and label == str(int(label[:18])) for label in labels)
        ids = np.array(labels, dtype=object).astype(np.int64 if plain else object)
    refuse_rows(blank, values, name, "but every row needs an id. Fill it in or remove the row")
    return codes, ids


class _Reader:
    """Reads columns with the offers of each session brought together."""

    def __init__(self, table: pd.DataFrame | Mapping[str, Any], layout: Layout) -> None:
        self.table, self.layout = table, layout
        self.text, self.numeric = set(layout.text_columns), set(layout.numeric_roles)
        self.may_vary = {*layout.offer_columns, *layout.market}
        codes, self.ids = _identify(table[layout.session], layout.session)
        self.groups = Groups.from_sizes(np.bincount(codes))
        adjacent = (codes[1:] >= codes[:-1]).all()
        self.rows = np.arange(len(codes)) if adjacent else np.argsort(codes, kind="stable")
        self.order = slice(None) if adjacent else self.rows
        self.columns: dict[str, Column] = {}

    def per_offer(self, name: str) -> Column:
        if name not in self.columns:
            self.columns[name] = self._convert(name)[self.order]
        return self.columns[name]

    def _convert(self, name: str) -> Column:
        values = self.table[name] if name in self.table else np.full(len(self.rows), np.nan)
        if name in self.numeric:
            return as_numbers(values, name)
        if name not in self.text:
            return as_column(values, name)
        category = as_category(values)
        if name == self.layout.carrier and (separator := self.layout.carrier_separator):
            return Category.from_labels(category.codes, [level.split(separator)[0] for level in category.levels])
        return category

    def _per_session(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The largest value of each session, which no row order changes, and whether its rows disagree."""
        largest = self.groups.max(values)
        return largest, self.groups.min(values) < largest

    def _constant(self, values: np.ndarray, name: str) -> np.ndarray:
        value, varies = self._per_session(values[self.order])
        if varies.any():
            raise InputError(
                f"Column '{name}' differs within session {examples(self.ids[varies])}. Give each session one value."
            )
        return value

    def context(self, name: str) -> Column:
        column = self.per_offer(name)
        if isinstance(column, Category) and len(column.levels) == 1:
            return column[self.groups.starts]
        value, varies = self._per_session(raw(column))
        if name not in self.may_vary and np.count_nonzero(varies):
            message = f"Context column '{name}' differs within {varies.sum():,} sessions; each takes its largest value"
            warnings.warn(f"{message}. List it as a feature if it describes the offer.", DataWarning, stacklevel=5)
        return Category(value, column.levels) if isinstance(column, Category) else value

    def chosen(self, name: str) -> np.ndarray:
        values = as_array(self.table[name])
        if values.dtype.kind not in "iufb":
            words = as_category(values)
            values = np.array([_CHOICE_WORDS.get(word.lower(), word) for word in words.levels], object)[words.codes]
        counts = as_numbers(values, name)
        refuse_rows(counts < 0, values, name, "but a choice is 0, 1, true, false or a count")
        if (blank := np.isnan(counts)).any():
            warnings.warn(f"{blank.sum():,} blanks in '{name}' count as not chosen.", DataWarning, stacklevel=5)
            counts = np.where(blank, 0.0, counts)
        counts = counts[self.order]
        if (several := self.groups.sum(counts) > 1.000001).any() and counts.max() == 1:
            message = f"{several.sum():,} sessions have several chosen offers, and each counts as one choice"
            warnings.warn(f"{message}: {examples(self.ids[several])}.", DataWarning, stacklevel=5)
        return counts

    def position(self, name: str) -> np.ndarray | None:
        position = as_numbers(self.table[name], name)[self.order]
        return None if np.isnan(position).all() else position

    def weight(self, name: str) -> np.ndarray:
        weight = as_numbers(self.table[name], name)
        refuse_rows(~(weight >= 0), weight, name, "but a weight is a number of 0 or more")
        return self._constant(weight, name)

    def panel(self, name: str) -> np.ndarray:
        codes, ids = _identify(self.table[name], name)
        return ids[self._constant(codes, name)]

    def time(self, name: str) -> np.ndarray | None:
        values = pd.Series(self.table[name])
        instants = (
            values if values.dtype.kind == "M" else pd.to_datetime(values, utc=True, format="ISO8601", errors="coerce")
        )
        refuse_rows((instants.isna() & values.notna()).to_numpy(), values, name, "not a time like 2026-03-05 22:42")
        times = self.groups.max(instants.to_numpy("datetime64[us]")[self.order])
        return None if np.isnat(times).all() else times

    def market(self) -> Category:
        parts = [part.labels() for part in map(self.context, self.layout.market) if isinstance(part, Category)]
        return as_category(["-".join(labels) for labels in zip(*parts, strict=True)])
