"""The recipe: the terms that a table of itineraries gets without a formula.

It reads the layout's roles. A table that lacks some, such as one of hotels, gets the terms that do not need them.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.operations import derive
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term

_MOST_RELATIVE_COLUMNS = 30
_MOST_PEER_CATEGORIES = 3
_PREMIUM_WIDTH = (
    0.2  # the log of the ratio to the cheapest fare at which the dislike of paying more levels off
)
_FEWEST_VALUES_FOR_LOG = 10


def _term(name: str, *call: Any, sources: Any, **traits: Any) -> Term:
    return Term(name=name, call=call, sources=tuple(sources), **traits)


class Recipe:
    """Chooses terms by what some training data has."""

    def __init__(self, sets: ChoiceSets) -> None:
        self.sets, self.layout = sets, sets.layout
        unused = {*self.layout.label_columns, self.layout.instrument, RESIDUAL}
        self.features = {
            name: column for name, column in sets.features.items() if name not in unused
        }
        self.price = role_column(sets, "price")
        self.clock_columns = [
            self.layout.departure,
            self.layout.arrival,
            self.layout.return_departure,
        ]

    def terms(self, depth: str) -> list[Term]:
        """The terms of one depth, each of which includes the one before.

        `given` is the columns alone, `relative` adds comparisons with the set, and `rivals` those with each rival.
        `curves` adds terms with which a logit can bend, as trees and networks do unaided.
        """
        terms = [*self._given(plain=depth == "given"), *self.context()]
        if depth != "given":
            terms += self._relative()
            terms += self._clocks(fine=depth == "curves")
        if depth in ("rivals", "curves"):
            terms += self._rivals()
            terms += self._peers()
        if depth == "curves":
            terms += self._curves()
            terms += self.context_curves()
        return terms

    def absolute(self) -> list[Term]:
        """The terms of a logit whose utilities say how good an offer is, whatever else its session holds.

        The dates of the trip are left out: they are the traveller's own, and no reason to think more of a session.
        """
        of_trip = (self.layout.stay, *self.sets.context)
        terms = [term.model_copy(update={"linear": True}) for term in self._given(plain=False)]
        for name in (self.price, self.layout.duration):
            if name in self.features and self._has_values(name):
                call = ("logarithm", name, self._floor(name))
                terms.append(_term(f"{name}_log", *call, sources=[name], trend=-1))
        terms += [term for term in self._clocks(fine=False) if term.linear]
        return [term for term in terms if term.sources[0] not in of_trip]

    def context(self) -> Iterator[Term]:
        for name, column in self.sets.context.items():
            operation = "context_category" if isinstance(column, Category) else "context_number"
            label = f"{name} (session)" if name in self.sets.features else name
            yield _term(label, operation, name, sources=[name], linear=False, context=True)

    def context_curves(self) -> Iterator[Term]:
        for name, column in self.sets.context.items():
            if isinstance(column, Category) or (column < 0).any():
                continue
            if len(np.unique(column)) > _FEWEST_VALUES_FOR_LOG:
                floor = float(np.nanmean(column)) / 30
                yield _term(
                    f"{name}_log",
                    "context_log",
                    name,
                    floor,
                    sources=[name],
                    linear=False,
                    context=True,
                )

    def _trend(self, column: str, direction: int = -1) -> int:
        # A duration must be declared: a column that is only called "time" may be a time of day.
        return direction if column in (self.price, self.layout.duration) else 0

    def _has_values(self, column: str | None) -> bool:
        return column is not None and not np.isnan(raw(self.sets.features[column])).all()

    def _floor(self, column: str) -> float:
        """A hundredth of a typical value, so that ratios do not depend on the unit."""
        values = raw(self.sets.features[column])
        positive = values[values > 0]
        return float(np.median(positive)) / 100 if len(positive) else 1.0

    def _given(self, plain: bool) -> Iterator[Term]:
        for name, column in self.features.items():
            if isinstance(column, Category):
                yield _term(name, "category", name, sources=[name], main=True)
            elif plain or (name not in self.clock_columns and self._has_values(name)):
                # Beside relative terms, a logit takes the price as the amount above the cheapest.
                linear = plain or name != self.price
                main = plain or name != self.layout.duration
                yield _term(
                    name,
                    "number",
                    name,
                    sources=[name],
                    trend=self._trend(name),
                    linear=linear,
                    main=main,
                )

    @cached_property
    def _graded(self) -> list[str]:
        """Numeric features with more than two values, which it makes sense to compare within the set."""
        graded = []
        for name, column in self.features.items():
            if (
                isinstance(column, Category)
                or name in self.clock_columns
                or not self._has_values(name)
            ):
                continue
            between = (column > np.nanmin(column)) & (column < np.nanmax(column))
            if name == self.price or between.any():
                graded.append(name)
        price_first = sorted(graded, key=lambda name: name != self.price)
        return price_first[:_MOST_RELATIVE_COLUMNS]

    def _relative(self) -> Iterator[Term]:
        yield _term("log_offers", "set_size", sources=[], linear=False, context=True)
        has_roles = self.layout.duration is not None
        for name in self._graded:
            falls: dict[str, Any] = {"sources": [name], "trend": self._trend(name)}
            is_main = name in (self.price, self.layout.duration)
            yield _term(f"{name}_above_min", "above_min", name, linear=name == self.price, **falls)
            if has_roles and not is_main and name != self.layout.stay:
                continue
            yield _term(f"{name}_above_mean", "above_mean", name, linear=False, **falls)
            yield _term(f"{name}_log_rank", "log_rank", name, **falls)
            if name == self.layout.stay:
                continue
            yield _term(
                f"{name}_is_min", "is_min", name, sources=[name], trend=self._trend(name, 1)
            )
            if is_main or np.nanmin(raw(self.sets.features[name])) > 0:
                yield _term(
                    f"{name}_log_over_min",
                    "log_over_min",
                    name,
                    self._floor(name),
                    main=is_main,
                    **falls,
                )

    def _clocks(self, fine: bool) -> Iterator[Term]:
        layout, day = self.layout, self.layout.day_length
        for name in self.clock_columns:
            if name and self._has_values(name):
                harmonics = (3 if name == layout.departure else 2) + 2 * fine
                yield from _time_of_day(name, (name, day), [name], harmonics)
        can_tell_return = self._has_values(layout.arrival) and self._has_values(layout.stay)
        if can_tell_return and not self._has_values(layout.return_departure):
            clock = (layout.arrival, day, layout.stay)
            yield from _time_of_day(
                "return_time", clock, [layout.stay, layout.arrival], 2 + 2 * fine
            )

    def _rivals(self) -> Iterator[Term]:
        layout = self.layout
        if self._has_values(self.price) and self._has_values(layout.duration):
            axes = [self.price, layout.duration]
            yield _term("dominated_by", "dominance", 1, *axes, sources=axes, trend=-1)
            yield _term("dominates", "dominance", -1, *axes, sources=axes, trend=1)
        if layout.carrier and self._has_values(layout.departure):
            call = ("near_duplicates", layout.carrier, layout.departure, layout.day_length)
            yield _term("near_duplicates", *call, sources=[layout.departure, layout.carrier])

    def _peers(self) -> Iterator[Term]:
        """Comparisons with the offers that share a carrier, another category, or a time."""
        categories = [
            name for name, column in self.features.items() if isinstance(column, Category)
        ]
        clocks = [name for name in self.clock_columns if name and self._has_values(name)]
        for shared in [*categories[:_MOST_PEER_CATEGORIES], *clocks]:
            if not derive(self.sets, "log_peer_count", shared).any():
                continue
            yield _term(f"same_{shared}_offers", "log_peer_count", shared, sources=[shared])
            if self.price and self._has_values(self.price):
                call = ("log_over_peer_min", self.price, self._floor(self.price), shared)
                yield _term(
                    f"{self.price}_over_{shared}_min", *call, sources=[self.price, shared], trend=-1
                )

    def _curves(self) -> Iterator[Term]:
        layout = self.layout
        for name in self._graded:
            if name == self.price:
                call = ("saturated_over_min", name, self._floor(name), _PREMIUM_WIDTH)
                yield _term(f"{name}_premium", *call, sources=[name], trend=-1)
                if layout.carrier:
                    peers = ("is_peer_min", name, self._floor(name), layout.carrier)
                    yield _term(
                        f"{name}_is_{layout.carrier}_min",
                        *peers,
                        sources=[name, layout.carrier],
                        trend=1,
                    )
            elif name == layout.stops and layout.duration:
                yield _term(f"{name}_is_min", "is_min", name, sources=[name])
            elif name == layout.stay:
                yield _term(
                    f"{name}_log_over_min",
                    "log_over_min",
                    name,
                    10 * self._floor(name),
                    sources=[name],
                )


def _time_of_day(
    name: str, clock: tuple[Any, ...], sources: list[Any], harmonics: int
) -> Iterator[Term]:
    yield _term(name, "day_share", *clock, sources=sources, linear=False)
    for cycles in range(1, harmonics + 1):
        group = "time of day" if cycles <= 2 else "fine time of day"
        for wave in ("sin", "cos"):
            yield _term(
                f"{name}_{wave}{cycles}",
                "harmonic",
                wave,
                cycles,
                *clock,
                sources=sources,
                group=group,
            )
