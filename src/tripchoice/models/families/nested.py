"""The nested logit, with one level of nests or several."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from tripchoice.choice.columns import as_category, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.catalogue import register
from tripchoice.models.logit.base import LogitSettings
from tripchoice.models.logit.nest_base import GraphLogit
from tripchoice.models.logit.nest_columns import find_column, likeliest_groupings
from tripchoice.models.logit.nest_graph import FLAT, Graph, Level
from tripchoice.models.logit.nest_search import GraphParameter


class NestedSettings(LogitSettings):
    nest: str | Annotated[list[str], Field(min_length=1)] | None = None
    """`carrier`, `time_of_day`, `stops` or a column's name; or several levels, outermost first.

    Unset: the carrier, or else the first category.
    """
    shared: bool = True
    """Whether the nests of a level share one dissimilarity."""


@register("nested")
class NestedLogit(GraphLogit):
    """P(k) = P(k | m) P(m), with P(k | m) a softmax of b'x / L within nest m, and P(m) a softmax of L I_m.

    I_m = log sum exp(b'x / L) over the nest. L is `dissimilarity_`: at 1 this is the multinomial logit, and
    below 1 the offers of a nest compete mostly with one another. Settings: see `NestedSettings`.
    """

    settings: NestedSettings
    nest_column_: str | list[str]
    nest_levels_: Sequence[list[str]] = ()
    """Unless the dissimilarities are shared: the values of each column."""
    nest_slots_: Sequence[np.ndarray] = ()
    """And for each level: (1 + the nests above, 1 + its values), the slot of each nest, or FLAT if it is unknown."""

    @property
    def _columns(self) -> list[str]:
        return [self.nest_column_] if isinstance(self.nest_column_, str) else self.nest_column_

    def _plan_graph(self, sets: ChoiceSets) -> list[GraphParameter]:
        layout, nest = sets.layout, self.settings.nest
        names = (
            [nest]
            if isinstance(nest, str)
            else nest or [layout.carrier or next(likeliest_groupings(sets))]
        )
        columns = [find_column(sets, name) for name in names]
        if len(set(columns)) < len(columns):
            raise InputError(f"The levels {', '.join(names)} repeat a column. Name each once.")
        self.nest_column_ = columns[0] if len(columns) == 1 else columns
        self.day_length_ = layout.day_length if layout.departure in columns else 0
        if not self.settings.shared:
            return self._plan_each_nest(sets, names)
        if len(names) == 1:
            return [GraphParameter("dissimilarity")]
        return [
            GraphParameter(f"dissimilarity({name})", parent=depth - 1)
            for depth, name in enumerate(names)
        ]

    def _plan_each_nest(self, sets: ChoiceSets, names: list[str]) -> list[GraphParameter]:
        parameters: list[GraphParameter] = []
        paths: dict[int, list[str]] = {FLAT: []}
        self.nest_levels_, self.nest_slots_ = [], []
        above = np.full(sets.n_offers, FLAT)
        for depth, (name, column) in enumerate(zip(names, self._columns, strict=True)):
            category = as_category(self._nest_values(sets, column))
            occurs = np.zeros((len(parameters) + 1, len(category.levels) + 1), dtype=bool)
            occurs[above, category.codes] = True
            slots = np.full(occurs.shape, FLAT)
            for row, code in np.argwhere(occurs).tolist():
                parent = row if depth else FLAT
                slots[row, code] = len(parameters)
                path = paths[len(parameters)] = [
                    *paths[parent],
                    f"{name}={category.levels[code] or '(missing)'}",
                ]
                parameters.append(
                    GraphParameter(f"dissimilarity({', '.join(path)})", parent, depth)
                )
            self.nest_levels_.append(category.levels)
            self.nest_slots_.append(slots)
            above = slots[above, category.codes]
        return parameters

    def _named_values(self) -> dict[str, list[str]]:
        return dict(zip(self._columns, self.nest_levels_, strict=False))

    def _graph(self, sets: ChoiceSets) -> Graph:
        if self.settings.shared:
            labels = [raw(self._nest_values(sets, column)) for column in self._columns]
            return Graph([Level(label, slot) for slot, label in enumerate(labels)])
        levels = []
        above = np.full(sets.n_offers, FLAT)
        for column, known, slots in zip(
            self._columns, self.nest_levels_, self.nest_slots_, strict=True
        ):
            category = as_category(self._nest_values(sets, column))
            own = slots[above, category.recode(known)]
            # A nest that training did not see adds no likeness.
            above = np.where(own == FLAT, above, own)
            levels.append(Level(category.codes, above))
        return Graph(levels)
