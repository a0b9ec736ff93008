"""The cross-nested logit, in which an offer is shared out between several nests."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from tripchoice.choice.columns import as_category, level_key, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.errors import InputError, NotApplicableError, suggest
from tripchoice.models.catalogue import register
from tripchoice.models.logit.base import LogitSettings
from tripchoice.models.logit.nest_base import GraphLogit
from tripchoice.models.logit.nest_columns import find_column, likeliest_groupings
from tripchoice.models.logit.nest_graph import (
    FLAT,
    Allocation,
    Graph,
    Level,
    successive_shares,
)
from tripchoice.models.logit.nest_search import GraphParameter
from tripchoice.models.logit.newton import diagonal_blocks

_Members = Annotated[list[str | bool | int | float], Field(min_length=1)]


class CrossNestedSettings(LogitSettings):
    nest: str | list[str] | None = None
    """With `nests`, the column whose values they list. Without, several columns: an offer is in a nest of each.

    Unset: the first two of the carrier, the time of day, the stops and the categories.
    """
    nests: Annotated[dict[str, _Members], Field(min_length=1)] | None = None
    """The values in each nest, by its name. A value that is in none stands alone."""
    shared: bool = False
    """Whether there is one dissimilarity, and not one for each named nest or each column."""

    @model_validator(mode="after")
    def _check_nests(self) -> Self:
        if self.nests and not isinstance(self.nest, str):
            raise ValueError("with nests, set nest to the one column whose values they list")
        if (
            not self.nests
            and self.nest is not None
            and (isinstance(self.nest, str) or len(set(self.nest)) < 2)
        ):
            raise ValueError(
                "set nests to the values in each nest, or else set nest to two or more columns"
            )
        return self


@register("cross-nested")
class CrossNestedLogit(GraphLogit):
    """A nested logit in which offer k enters nest m with utility b'x + log a_km, and its allocations a sum to 1.

    `allocation(k, m)` is the share that m takes of what the nests before it leave. Settings: see `CrossNestedSettings`.
    """

    settings: CrossNestedSettings
    nest_columns_: list[str]
    nest_names_: list[str]
    members_: list[str]
    """The values that the named nests list."""
    membership_: np.ndarray
    """(members, nests): whether each is in each. Under nests by columns, its one row stands for every offer."""

    def _plan_graph(self, sets: ChoiceSets) -> list[GraphParameter]:
        layout, nest, nests = sets.layout, self.settings.nest, self.settings.nests
        names = (
            [nest] if isinstance(nest, str) else list(dict.fromkeys(nest or _usual_columns(sets)))
        )
        self.nest_columns_ = [find_column(sets, name) for name in names]
        self.day_length_ = layout.day_length if layout.departure in self.nest_columns_ else 0
        self.nest_names_ = list(nests or names)
        self.members_, self.membership_ = [], np.ones((1, len(names)), dtype=bool)
        if nests:
            self._find_members(sets, nests)
        parameters = [GraphParameter(f"dissimilarity({name})") for name in self.nest_names_]
        parameters = [GraphParameter("dissimilarity")] if self.settings.shared else parameters
        for row, is_in in enumerate(self.membership_):
            own = np.array(self.nest_names_)[is_in]
            for place, name in enumerate(own[:-1]):
                label = f"{self.members_[row]}, {name}" if nests else name
                parameters.append(
                    GraphParameter(f"allocation({label})", share=1 / (len(own) - place))
                )
        return parameters

    def _find_members(self, sets: ChoiceSets, nests: dict[str, _Members]) -> None:
        category = as_category(self._nest_values(sets, self.nest_columns_[0]))
        present = [
            level for level, count in zip(category.levels, category.counts(), strict=True) if count
        ]
        membership = np.zeros((len(present), len(nests)), dtype=bool)
        for number, (name, values) in enumerate(nests.items()):
            rows = as_category(values).recode(present)
            if rows.min() < 0:
                value = str(values[rows.argmin()])
                raise InputError(
                    f"The nest '{name}' lists '{value}', which no offer has as its '{self.nest_columns_[0]}'. "
                    + suggest(level_key(value), present)
                )
            membership[rows, number] = True
        listed = membership.any(axis=1)
        self.members_, self.membership_ = np.array(present)[listed].tolist(), membership[listed]

    def _named_values(self) -> dict[str, list[str]]:
        return {self.nest_columns_[0]: self.members_} if self.members_ else {}

    @cached_property
    def _allocation(self) -> np.ndarray:
        """The graph's, for a leaf of each member in each of its nests, and then one of an offer that is in none."""
        dissimilarities = np.zeros((1 if self.settings.shared else len(self.nest_names_), 0))
        counts = [*self.membership_.sum(axis=1), 1]
        return diagonal_blocks(dissimilarities, *map(successive_shares, counts)).astype(np.int8)

    def _graph(self, sets: ChoiceSets) -> Graph:
        columns = [self._nest_values(sets, column) for column in self.nest_columns_]
        if self.settings.nests:
            member = as_category(columns[0]).recode(self.members_)
        else:
            member = np.zeros(sets.n_offers, dtype=np.int64)
        leaves_of_members = Groups.from_sizes(np.append(self.membership_.sum(axis=1), 1))
        kind, leaves = leaves_of_members.rows_of(member)
        nest = np.append(self.membership_.nonzero()[1], FLAT)[kind]
        label = nest
        if not self.settings.nests:
            codes = [np.unique(raw(column), return_inverse=True)[1] for column in columns]
            label = np.column_stack(codes).ravel() * len(columns) + nest
        slot = nest.clip(max=0) if self.settings.shared else nest
        return Graph([Level(label, slot)], leaves.index, self._allocation[:, kind])

    def allocations(self) -> pd.DataFrame:
        """A row for each value that the nests list, or one for all offers, with its allocation to each nest."""
        self.require_fitted()
        shares = np.zeros(self.membership_.shape)
        logs = Allocation.of(self._allocation).logs(self._graph_estimates)
        shares[self.membership_] = np.exp(logs[:-1])
        return pd.DataFrame(shares, self.members_ or ["all"], self.nest_names_)


def _usual_columns(sets: ChoiceSets) -> list[str]:
    layout = sets.layout
    columns = [
        name for name in (layout.carrier, layout.departure, layout.stops) if name in sets.features
    ]
    if len(columns) < 2:
        columns += [name for name in likeliest_groupings(sets) if name not in columns]
    if len(columns) < 2:
        raise NotApplicableError("Cross-nesting needs two columns to nest by. Set nest and nests.")
    return [str(name) for name in columns[:2]]
