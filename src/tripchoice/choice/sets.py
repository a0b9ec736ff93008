"""ChoiceSets, the offers of many sessions as flat arrays, and Layout, which reads a table into them."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tripchoice import scratch
from tripchoice.choice.building import read_arrays
from tripchoice.choice.columns import Category, Column, picked, raw
from tripchoice.choice.history.record import Past
from tripchoice.choice.schema import Schema
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, examples
from tripchoice.saveable import saveable

_PER_OFFER = ("features", "rows", "chosen", "position", "clicks")
_PER_SESSION = (
    "ids",
    "context",
    "weight",
    "panel",
    "time",
    "market",
    "market_values",
    "copies",
    "currency",
    "travel_date",
    "held",
    "past",
)
_ROUNDING = 1e-3  # of shares that add up to one choice


@saveable("layout")
class Layout(Schema):
    """The columns of a long choice table, with a row per offer. `Schema` lists the fields."""

    def sets(self, table: pd.DataFrame | Mapping[str, Any]) -> "ChoiceSets":
        """Read a table into choice sets.

        Args:
            table: a row per offer, as a table of pandas, polars or Arrow, or a mapping of names to arrays or lists.

        Returns:
            The sessions, in order of first appearance.

        Raises:
            InputError: a column is missing or holds what it cannot, or session ids are reused.
        """
        return ChoiceSets(**read_arrays(table, self))


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceSets:
    """Sessions and their offers. The offers of a session are adjacent; `rows` leads back to the table's order."""

    layout: Layout
    groups: Groups
    # One value per offer.
    features: dict[str, Column]
    rows: np.ndarray
    chosen: np.ndarray | None
    position: np.ndarray | None
    # One value per session.
    ids: np.ndarray
    context: dict[str, Column]
    weight: np.ndarray
    """The number of copies, times the sampling weight on a scale where its mean is 1."""
    panel: np.ndarray | None
    time: np.ndarray | None
    market: Category | None
    copies: np.ndarray | None = None
    currency: Category | None = None
    market_values: dict[str, Category] = field(default_factory=dict)
    """For each market column that differs within some session, all of each session's values, with spaces between."""
    travel_date: np.ndarray | None = None
    held: dict[str, np.ndarray] = field(default_factory=dict)
    """What a model has read from each session's offers as they are, and keeps while an analysis changes them."""
    past: Past | None = None
    """For `history`: who chose what in the whole table, so that a part has the same features as in the whole."""
    clicks: np.ndarray | None = None
    """For each offer, whether it was clicked."""
    clicked: Any = None
    """While a model is fitted, what the clicks of all its sessions say. Every part of the sets shares it."""
    memo: dict[Any, Any] = field(default_factory=dict, init=False)
    """Derived features, shared by the models that ask for the same ones."""
    on_disk: dict[Any, Column] = field(default_factory=dict, init=False)
    """Those of large sets, which every `span` shares."""

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame | Mapping[str, Any],
        *,
        session: str,
        features: Sequence[str] = (),
        choice: str | None = None,
        context: Sequence[str] = (),
        weight: str | None = None,
        panel: str | None = None,
        **layout: Any,
    ) -> "ChoiceSets":
        """Choice sets from a long table.

        Args:
            frame: a row per offer, as a table of pandas, polars or Arrow, or a mapping of names to arrays or lists.
            session: the column whose rows of equal value are one choice set.
            features: the columns that describe an offer.
            choice: the column that says how often each offer was chosen. Scoring needs none.
            context: the columns that describe the traveller or the search.
            weight: the column with each session's sampling weight.
            panel: the column that says who is choosing.
            layout: the other fields of `Layout`, such as `history` and `clicks`.

        Returns:
            The sessions, in order of first appearance.

        Raises:
            InputError: a keyword is unknown, a column is missing or holds what it cannot, or session ids are reused.
        """
        roles = {"session": session, "choice": choice, "weight": weight, "panel": panel}
        columns = {"features": features, "context": () if context is None else context}
        fields = {"engineered": False, **roles, **columns, **layout}
        return Layout.parse(fields, "ChoiceSets.from_frame").sets(frame)

    def __len__(self) -> int:
        return len(self.groups)

    def __repr__(self) -> str:
        return f"<ChoiceSets: {len(self):,} sessions, {self.n_offers:,} offers>"

    @property
    def n_offers(self) -> int:
        """The number of offers in all sessions."""
        return self.groups.n_rows

    @property
    def offsets(self) -> np.ndarray:
        """Where each session's offers begin, and then where the last one's end."""
        return self.groups.offsets

    @property
    def choices(self) -> np.ndarray:
        """How often each offer was chosen.

        Raises:
            InputError: the table had no choice column.
        """
        if self.chosen is None:
            column = f"column '{self.layout.choice}'" if self.layout.choice else "choice column"
            raise InputError(
                f"The table has no {column}. Training and evaluation need to know what was chosen."
            )
        return self.chosen

    @cached_property
    def weighted_choices(self) -> np.ndarray:
        """What each offer's log-probability counts for in the likelihood."""
        return scratch.spilled(self.choices * self.groups.spread(self.weight))

    @cached_property
    def choice_weight(self) -> np.ndarray:
        """The weighted number of choices in each session."""
        return self.groups.sum(self.choices) * self.weight

    @cached_property
    def unbooked_weight(self) -> np.ndarray:
        """The weighted number of travellers in each session who booked nothing: 0 without `no_purchase`.

        Where a session's choices are shares that add up to less than 1, the rest booked nothing.
        """
        if not self.layout.no_purchase:
            return np.zeros(len(self))
        booked = self.groups.sum(self.choices)
        if self.layout.fractions == "doubt":
            return self.weight * (booked == 0)
        return self.weight * np.where(booked < 1 - _ROUNDING, 1 - booked, 0)

    @property
    def search_weight(self) -> np.ndarray:
        """The weighted number of travellers in each session, whether they booked or not."""
        return self.choice_weight + self.unbooked_weight

    @property
    def n_copies(self) -> np.ndarray:
        """How many identical sessions each one stands for: 1 where the table does not say."""
        return np.ones(len(self)) if self.copies is None else self.copies

    @property
    def sampling_weight(self) -> np.ndarray:
        """The weight of one copy of each session."""
        if self.copies is None:
            return self.weight
        return np.divide(self.weight, self.copies, out=np.zeros(len(self)), where=self.copies > 0)

    @cached_property
    def people(self) -> np.ndarray:
        """Who made each session's choice, numbered from 0 in the order of the panel's ids, or else the sessions'."""
        return pd.factorize(self.ids if self.panel is None else self.panel, sort=True)[0]

    def in_table_order(self, per_offer: np.ndarray) -> np.ndarray:
        """Put values in the order in which the table had their offers.

        Args:
            per_offer: a value for each offer of these sets.

        Returns:
            The same values, by row of the table.
        """
        if (self.rows[1:] > self.rows[:-1]).all():
            return per_offer
        return per_offer[np.argsort(self.rows)]

    def take(self, sessions: np.ndarray) -> "ChoiceSets":
        """Some of the sessions.

        Args:
            sessions: their positions, or a mask.

        Returns:
            Those sessions, in the order asked for.
        """
        sessions = np.flatnonzero(sessions) if sessions.dtype == bool else sessions
        return self._select(sessions, *self.groups.rows_of(sessions))

    def span(self, start: int, stop: int) -> "ChoiceSets":
        """A range of sessions, without copying.

        Args:
            start: the position of the first.
            stop: the position after the last.

        Returns:
            Sets that share their arrays with these.
        """
        offers, groups = self.groups.span(start, stop)
        part = self._select(slice(start, stop), offers, groups)
        part.memo.update((call, column[offers]) for call, column in self.on_disk.copy().items())
        return part

    def by_pieces(self, work: Callable[["ChoiceSets"], np.ndarray]) -> np.ndarray:
        """Apply a function in bounded memory.

        Args:
            work: gives a value for each offer or each session, and treats each session on its own.

        Returns:
            Its values for all the sessions. Those of large sets are on disk, and read-only.
        """
        if not self.groups.is_large:
            return work(self)
        return scratch.joined_on_disk(work(self.span(*piece)) for piece in self.groups.pieces())

    def followed_by(self, other: "ChoiceSets") -> "ChoiceSets":
        """These sessions and some more.

        Args:
            other: sessions of the same table, with the same columns.

        Returns:
            Both, these first.
        """
        parts = {
            name: _joined(getattr(self, name), getattr(other, name))
            for name in (*_PER_OFFER, *_PER_SESSION)
        }
        sizes = np.concatenate([self.groups.sizes, other.groups.sizes])
        return ChoiceSets(self.layout, Groups.from_sizes(sizes), **parts)

    def first_offers(self) -> "ChoiceSets":
        """Each session with one offer, which is enough to read its context."""
        return self._select(slice(None), self.groups.starts, Groups(np.arange(len(self) + 1)))

    def canonical(self) -> "ChoiceSets":
        """An order that depends on the content alone, for methods that draw random numbers by position."""
        if self.memo.get("canonical"):
            return self
        sessions = np.argsort(self.ids, kind="stable")
        offers, groups = self.groups.rows_of(sessions)
        offers = scratch.spilled(offers + self.by_pieces(ChoiceSets._canonical_moves)[offers])
        ordered = self._select(sessions, offers, groups)
        ordered.memo["canonical"] = True
        return ordered

    def _canonical_moves(self) -> np.ndarray:
        """For each row, how many rows further on the offer stands that belongs there."""
        fingerprint = np.zeros(self.n_offers, dtype=np.uint64)
        for column in [*self.features.values(), self.position, self.chosen]:
            if column is not None:
                fingerprint = pd.util.hash_array(fingerprint) ^ pd.util.hash_array(raw(column))
        return self.groups.argsort(fingerprint) - np.arange(self.n_offers)

    def undisplayed(self) -> "ChoiceSets":
        """The same offers with no display position, so that none gains from where it stood."""
        return self if self.position is None else replace(self, position=None)

    @property
    def markets(self) -> Category:
        """Each session's market.

        Raises:
            InputError: the layout names no market.
        """
        if self.market is None:
            raise InputError(
                "This needs to know the market: name its columns as `market` in the layout, or --market."
            )
        return self.market

    def market_sizes(self) -> pd.Series:
        """The number of sessions in each market, largest first."""
        names = pd.Index(self.markets.levels, name="market")
        sizes = pd.Series(self.markets.counts(), index=names, name="sessions")
        return sizes[sizes > 0].sort_values(ascending=False, kind="stable")

    def census(self) -> dict[str, int]:
        """Counts of sessions, and of those that the rules for odd sessions apply to."""
        offers_chosen = self.groups.sum(self.choices > 0)
        several = offers_chosen > 1
        if self.layout.fractions == "doubt":
            several &= ~self.doubtful()
        return {
            "sessions": len(self),
            "offers": self.n_offers,
            "sessions_with_no_choice": int((offers_chosen == 0).sum()),
            "sessions_with_several_choices": int(several.sum()),
            "sessions_with_one_offer": int((self.groups.sizes == 1).sum()),
        }

    def doubtful(self) -> np.ndarray:
        """Which sessions have one choice that is split between several offers."""
        return (self.groups.max(self.choices) < 1) & np.isclose(
            self.groups.sum(self.choices), 1, atol=_ROUNDING
        )

    def observed(self) -> "ChoiceSets":
        """The sessions that a model can learn from or be judged on: those with a weight and an outcome.

        Under `no_purchase`, booking nothing is an outcome. A DataWarning counts the sessions that are left out.

        Raises:
            InputError: no session has a choice.
        """
        if not self.choice_weight.any():
            raise InputError(
                f"No session has a choice in column '{self.layout.choice}'. Mark chosen offers with 1."
            )
        kept = self.search_weight > 0
        if kept.all():
            return self
        lack = "no weight" if self.layout.no_purchase else "no choice, or no weight,"
        message = f"{(~kept).sum():,} of {len(self):,} sessions have {lack} and are left out"
        warnings.warn(f"{message}: {examples(self.ids[~kept])}.", DataWarning, stacklevel=3)
        return self.take(kept)

    def with_choices(self) -> "ChoiceSets":
        """Those of the `observed` sessions that were booked, as a table of bookings alone would give them.

        Raises:
            InputError: no session has a choice.
        """
        observed = self.observed()
        is_booked = observed.choice_weight > 0
        if is_booked.all():
            return observed
        booked = observed.take(is_booked)
        # Beside a sample of unbooked searches, bookings weigh little. Penalties count on a mean of 1.
        mean_weight = np.average(booked.sampling_weight, weights=booked.copies)
        return replace(booked, weight=booked.weight / mean_weight)

    def _select(
        self, sessions: np.ndarray | slice, offers: np.ndarray | slice, groups: Groups
    ) -> "ChoiceSets":
        def pick(values: Any, where: np.ndarray | slice) -> Any:
            if isinstance(values, dict):
                return {name: picked(column, where) for name, column in values.items()}
            return None if values is None else picked(values, where)

        parts = {name: pick(getattr(self, name), offers) for name in _PER_OFFER}
        parts |= {name: pick(getattr(self, name), sessions) for name in _PER_SESSION}
        return ChoiceSets(self.layout, groups, clicked=self.clicked, **parts)


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        return {name: _joined(column, second[name]) for name, column in first.items()}
    if isinstance(first, Category):
        codes = np.concatenate([first.codes, second.codes + np.int32(len(first.levels))])
        return Category.from_labels(codes, first.levels + second.levels)
    if isinstance(first, Past):
        return replace(first, at=np.concatenate([first.at, second.at]))
    return None if first is None else np.concatenate([first, second])
