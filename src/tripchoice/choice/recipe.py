"""The feature recipe: which terms a model sees, chosen on training data and saved with the model."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category, Column, raw
from tripchoice.choice.layout import Layout
from tripchoice.choice.operations import derive
from tripchoice.choice.sets import ChoiceSets
from tripchoice.config import Settings

Depth = Literal["given", "relative", "rivals", "curves"]
RESIDUAL = "unobserved_appeal"
"""The feature that a control function adds."""
_USUAL_NAMES = {
    "price": ("price", "fare", "cost", "total_price", "totalprice"),
    "duration": ("duration", "trip_minutes", "elapsed_time", "travel_time", "time", "minutes"),
}
_MOST_RELATIVE_COLUMNS = 30


class Term(Settings):
    """One feature: an operation and its arguments."""

    name: str
    call: tuple[str | int | float, ...]
    sources: tuple[str, ...] = ()
    """The user's columns that it is made from, the main one first."""
    trend: int = 0
    """-1 if utility may only fall with this term for a higher price never to help, 1 if it may only rise."""
    linear: bool = True
    """Whether a logit uses it. Trees and networks use every term."""
    context: bool = False
    """Whether it is the same for all offers of a session."""

    def values(self, sets: ChoiceSets) -> Column:
        known = sets.memo.get(self.call)
        return derive(sets, str(self.call[0]), *self.call[1:]) if known is None else known


def role_column(sets: ChoiceSets, role: str) -> str | None:
    """The layout's `price` or `duration`, or else a numeric feature with one of the usual names for it."""
    return find_role(sets.layout, sets.features, role)


def find_role(layout: Layout, features: Mapping[str, Column], role: str) -> str | None:
    """As `role_column`, for features that are not yet in sets."""
    if getattr(layout, role):
        return getattr(layout, role)
    numeric = [name for name, column in features.items() if not isinstance(column, Category)]
    named = {name.lower(): name for name in numeric if name != layout.instrument}
    return next((named[name] for name in _USUAL_NAMES[role] if name in named), None)


def plan_terms(sets: ChoiceSets, depth: Depth) -> list[Term]:
    """`given` is the columns as they are, `relative` adds comparisons with the set, `rivals` those with each rival.

    `curves` adds terms with which a logit can bend, as trees and networks do unaided.
    """
    planner = _Planner(sets)
    terms = [*planner.given(plain=depth == "given"), *planner.context()]
    if depth != "given":
        terms += [*planner.relative(), *planner.clocks(fine=depth == "curves")]
    if depth in ("rivals", "curves"):
        terms += planner.rivals()
    if depth == "curves":
        terms += planner.curves()
    if RESIDUAL in sets.features:
        terms.append(_term(RESIDUAL, "number", RESIDUAL, sources=[RESIDUAL]))
    if sets.position is not None:
        terms.append(_term("display_position", "log_position", sources=[sets.layout.position]))
    return terms


def describe_terms(sets: ChoiceSets) -> pd.DataFrame:
    """A row for each term of the fullest recipe, with its sources and its spread."""
    rows = []
    for term in plan_terms(sets, "rivals"):
        values = term.values(sets)
        row: dict[str, Any] = {"feature": term.name, "made_from": " ".join(term.sources)}
        if isinstance(values, Category):
            row |= {"missing": (values.labels() == "").mean(), "levels": np.count_nonzero(values.counts())}
        else:
            row |= {"missing": np.isnan(values).mean(), **pd.Series(values).agg(["mean", "std", "min", "max"])}
        rows.append(row)
    return pd.DataFrame(rows)


def _term(name: str, *call: Any, sources: Any, **traits: Any) -> Term:
    return Term(name=name, call=call, sources=tuple(sources), **traits)


class _Planner:
    def __init__(self, sets: ChoiceSets) -> None:
        self.sets, self.layout = sets, sets.layout
        self.features = {name: x for name, x in sets.features.items() if name not in (sets.layout.instrument, RESIDUAL)}
        self.price = role_column(sets, "price")
        self.times = [self.layout.departure, self.layout.arrival, self.layout.return_departure]

    def _trend(self, column: str, direction: int = -1) -> int:
        return direction if column == self.price else 0

    def _known(self, column: str | None) -> bool:
        return column is not None and not np.isnan(raw(self.sets.features[column])).all()

    def _floor(self, column: str) -> float:
        """A hundredth of a typical value, so that ratios do not depend on the unit."""
        values = raw(self.sets.features[column])
        return float(np.median(values[values > 0])) / 100 if (values > 0).any() else 1.0

    def given(self, plain: bool) -> Iterator[Term]:
        for name, column in self.features.items():
            if isinstance(column, Category):
                yield _term(name, "category", name, sources=[name])
            elif plain or (name not in self.times and self._known(name)):
                # Beside relative terms, a logit takes the price as the amount above the cheapest: see `relative`.
                linear = plain or name != self.price
                yield _term(name, "number", name, sources=[name], trend=self._trend(name), linear=linear)

    def context(self) -> Iterator[Term]:
        for name, column in self.sets.context.items():
            operation = "context_category" if isinstance(column, Category) else "context_number"
            label = f"{name} (session)" if name in self.sets.features else name
            yield _term(label, operation, name, sources=[name], linear=False, context=True)

    def _graded(self) -> list[str]:
        """Numeric features with more than two values, which it makes sense to compare within the set."""
        graded = []
        for name, column in self.features.items():
            if not isinstance(column, Category) and name not in self.times and self._known(name):
                between = (column > np.nanmin(column)) & (column < np.nanmax(column))
                if name == self.price or between.any():
                    graded.append(name)
        return sorted(graded, key=lambda name: name != self.price)[:_MOST_RELATIVE_COLUMNS]

    def relative(self) -> Iterator[Term]:
        yield _term("log_offers", "set_size", sources=[], linear=False, context=True)
        has_roles = self.layout.duration is not None
        for name in self._graded():
            falls: dict[str, Any] = {"sources": [name], "trend": self._trend(name)}
            yield _term(f"{name}_above_min", "above_min", name, linear=name == self.price, **falls)
            if has_roles and name not in (self.price, self.layout.duration, self.layout.stay):
                continue
            yield _term(f"{name}_above_mean", "above_mean", name, linear=False, **falls)
            yield _term(f"{name}_log_rank", "log_rank", name, **falls)
            if name == self.layout.stay:
                continue
            yield _term(f"{name}_is_min", "is_min", name, sources=[name], trend=self._trend(name, 1))
            if name in (self.price, self.layout.duration) or np.nanmin(raw(self.sets.features[name])) > 0:
                yield _term(f"{name}_log_over_min", "log_over_min", name, self._floor(name), **falls)

    def clocks(self, fine: bool) -> Iterator[Term]:
        layout, day = self.layout, self.layout.day_length
        clocks: dict[str, tuple[Any, ...]] = {name: (name, day) for name in self.times if name and self._known(name)}
        if not self._known(layout.return_departure) and self._known(layout.arrival) and self._known(layout.stay):
            clocks["return_time"] = (layout.arrival, day, layout.stay)
        for name, clock in clocks.items():
            sources = clock[::2][::-1]
            yield _term(name, "day_share", *clock, sources=sources, linear=False)
            for cycles in range(1, (3 if name == layout.departure else 2) + 2 * fine + 1):
                for wave in ("sin", "cos"):
                    yield _term(f"{name}_{wave}{cycles}", "harmonic", wave, cycles, *clock, sources=sources)

    def rivals(self) -> Iterator[Term]:
        layout, price = self.layout, self.price if self._known(self.price) else None
        if price and self._known(layout.duration):
            axes = [price, layout.duration]
            yield _term("dominated_by", "dominance", 1, *axes, sources=axes, trend=-1)
            yield _term("dominates", "dominance", -1, *axes, sources=axes, trend=1)
        if layout.carrier and self._known(layout.departure):
            alike = [layout.departure, layout.carrier]
            yield _term("near_duplicates", "near_duplicates", *alike[::-1], layout.day_length, sources=alike)
        categories = [name for name, column in self.sets.features.items() if isinstance(column, Category)]
        for shared in [*categories[:3], *(name for name in self.times if name and self._known(name))]:
            if not derive(self.sets, "log_peer_count", shared).any():
                continue
            yield _term(f"same_{shared}_offers", "log_peer_count", shared, sources=[shared])
            if price:
                call = ("log_over_peer_min", price, self._floor(price), shared)
                yield _term(f"{price}_over_{shared}_min", *call, sources=[price, shared], trend=-1)

    def curves(self) -> Iterator[Term]:
        layout = self.layout
        for name in self._graded():
            falls: dict[str, Any] = {"sources": [name], "trend": self._trend(name)}
            if name == self.price:
                yield _term(f"{name}_premium", "saturated_over_min", name, self._floor(name), 0.2, **falls)
                if layout.carrier:
                    call = ("is_peer_min", name, self._floor(name), layout.carrier)
                    yield _term(f"{name}_is_{layout.carrier}_min", *call, sources=[name, layout.carrier], trend=1)
            elif name == layout.stops and layout.duration:
                yield _term(f"{name}_is_min", "is_min", name, sources=[name])
            elif name == layout.stay:
                yield _term(f"{name}_log_over_min", "log_over_min", name, 10 * self._floor(name), **falls)
        for name, column in self.sets.context.items():
            if not isinstance(column, Category) and len(np.unique(column)) > 10 and not (column < 0).any():
                floor = float(np.nanmean(column)) / 30
                yield _term(f"{name}_log", "context_log", name, floor, sources=[name], linear=False, context=True)
