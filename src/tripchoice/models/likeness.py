"""Whether a table to score is like the one that a model learnt from: the same codes, units and currency.

These checks catch a table that means something else by its columns. Gradual change is the drift check's matter.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tripchoice.choice.columns import Category, Column, level_key
from tripchoice.choice.currency import require_currency
from tripchoice.choice.identity import Numbered, Parts, reuse_error
from tripchoice.choice.keys import level_keys
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.choice.terms import Term
from tripchoice.errors import UnlikeTableError, examples
from tripchoice.flights.markets import mixed_cities_error
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.storage import Stored
from tripchoice.models.table_design import TableDesign

_MANY_SESSIONS = 20  # a few searches can be odd in ways that a whole table cannot
_FURTHEST_FOR_MANY = 8.0  # how many times beyond the usual range a column's median may lie
_FURTHEST_FOR_FEW = 30.0
_FEWEST_QUANTILES = 8  # a column with fewer is a count or a flag, which has no unit
_MOST_CLOSED_LEVELS = 12
_MOST_RARE_SHARE = 0.2  # above it, new levels are the rule, as with ids
_SAMPLED_VALUES = 2_000


class Likeness:
    """What a fitted model expects of a table."""

    def __init__(
        self, model: Stored, layout: Layout, profile: dict[str, Any], *, minds_units: bool
    ) -> None:
        self.layout, self.profile, self.minds_units = layout, profile, minds_units
        self.summaries: dict[str, dict[str, Any]] = profile["context"] | profile["features"]
        self.used: set[str] = set()
        self.levels: dict[str, dict[str, str]] = {}
        """For each category that the model uses, the levels that have an effect, by their keys."""
        for term, levels in terms_in(model):
            self.used.update(term.sources)
            is_of_one_column = levels is not None and isinstance(term.call[1], str)
            named = [(term.sources[0], levels or [])] if is_of_one_column else term.named_levels()
            for column, spellings in named:
                known = self.levels.setdefault(column, {})
                known.update((level_key(level), level) for level in spellings if level)

    def check(self, sets: ChoiceSets) -> None:
        """Refuse sessions that the model would misread.

        Raises:
            UnlikeTableError: a column is in other codes, units or another currency, or the price or duration is blank.
            InputError: session ids are reused.
        """
        if not len(sets):
            return
        self._check_ids(sets)
        refusal = None if self.profile.get("mixes_cities") else mixed_cities_error(sets)
        if refusal:
            raise refusal
        if self.minds_units:
            # A model that does not record its currency may have been told it.
            require_currency(sets.currency, self.layout.priced_in or sets.layout.priced_in)
        main = (role_column(sets, "price"), role_column(sets, "duration"))
        for name, column in (sets.context | sets.features).items():
            if name not in self.used or name not in self.summaries:
                continue
            if isinstance(column, Category):
                self._check_levels(name, column, len(sets))
                if name in sets.features and len(sets) >= _MANY_SESSIONS:
                    self._check_alternatives(name, column, sets)
            elif name in main or len(sets) >= _MANY_SESSIONS:
                self._check_unit(name, column, len(sets), is_main=name in main)

    def _check_ids(self, sets: ChoiceSets) -> None:
        """Sessions larger than any in training, made of stretches of the usual size, are several sessions each."""
        largest = self.profile.get("largest_session")
        if largest is None or (sets.rows[1:] > sets.rows[:-1]).all():
            return
        parts = Parts.of_stretches(Numbered(sets.in_table_order(sets.groups.index), sets.ids))
        if not len(parts.ids) or np.median(parts.sizes) < 2:
            return
        if np.median(parts.sizes) <= largest < np.median(np.bincount(parts.session)):
            evidence = "each comes again later in the table, and has more offers in all than any session in training"
            raise reuse_error(sets.layout, parts.ids, evidence)

    def _check_levels(self, name: str, column: Category, sessions: int) -> None:
        known, summary = self.levels.get(name), self.summaries[name]
        if not known or name in self.layout.market or summary.get("rare", 1) > _MOST_RARE_SHARE:
            return
        if level_key(column.levels[column.codes[0]]) in known:
            return
        given = [
            column.levels[code] for code in np.flatnonzero(column.counts()) if column.levels[code]
        ]
        if not given or any(level_key(level) in known for level in given):
            return
        if np.isin(
            level_keys(given), summary["levels"]
        ).any():  # seen in training, though too seldom for an effect
            return
        # One new office, or one search among new airlines, is ordinary.
        is_closed = len(summary["levels"]) <= _MOST_CLOSED_LEVELS and name != self.layout.carrier
        is_recoded = len(given) > 1 and (is_closed or sessions >= _MANY_SESSIONS)
        if is_recoded or set(known) == {"0", "1"}:
            raise UnlikeTableError(
                f"The model knows no value of column '{name}': the table has {examples(given)}, and training had "
                f"{examples(known.values())}. Spell them as in training, or train on data like this."
            )

    def _check_alternatives(self, name: str, column: Category, sets: ChoiceSets) -> None:
        """Where a column names the alternatives, one that goes as a new one comes has been renamed."""
        known = self.levels.get(name, {})
        if (
            len(self.summaries[name].get("levels", ())) != len(known)
            or len(known) > _MOST_CLOSED_LEVELS
        ):
            return
        counts = dict(zip(map(level_key, column.levels), column.counts().tolist(), strict=True))
        gone = [level for key, level in known.items() if not counts.get(key)]
        new = [
            key
            for key, count in counts.items()
            if key and key not in known and count >= len(sets) / 4
        ]
        if gone and new and sets.groups.lower_and_tied(column.codes)[1].max() == 1:
            raise UnlikeTableError(
                f"Column '{name}' has {examples(new)}, which the model does not know, in place of {examples(gone)}. "
                "Spell them as in training, or train on data like this."
            )

    def _check_unit(self, name: str, column: Column, sessions: int, *, is_main: bool) -> None:
        summary = self.summaries[name]
        quantiles = summary.get("edges", ())
        if len(quantiles) < _FEWEST_QUANTILES:
            return
        values = np.abs(np.asarray(column)[:: max(1, len(column) // _SAMPLED_VALUES)])
        if (
            is_main
            and sessions >= _MANY_SESSIONS
            and np.isnan(values).all()
            and summary["missing"] < 0.5
        ):
            raise UnlikeTableError(
                f"Column '{name}' is blank throughout, but was filled in training. Fill it in."
            )
        values = np.sort(values[values > 0])
        if not len(values):
            return
        median = values[len(values) // 2]
        furthest = _FURTHEST_FOR_MANY if sessions >= _MANY_SESSIONS else _FURTHEST_FOR_FEW
        lowest = 0 if quantiles[0] < 0 else quantiles[int(quantiles[0] == 0)]
        highest = max(-quantiles[0], quantiles[-1])
        if not lowest / furthest <= median <= highest * furthest:
            raise UnlikeTableError(
                f"Column '{name}' seems to be in another unit or currency: it is typically {median:,.6g} here, and "
                f"was mostly {quantiles[0]:,.6g} to {quantiles[-1]:,.6g} in training. Convert it, or train on data "
                "like this."
            )


def terms_in(state: Any) -> Iterator[tuple[Term, list[str] | None]]:
    """Every term anywhere in a model, with its levels if it is a category."""
    if isinstance(state, Stored):
        state = list(state.learnt_state().values())
    if isinstance(state, list):
        for item in state:
            yield from terms_in(item)
    elif isinstance(state, Term):
        yield state, None
    elif isinstance(state, TableDesign):
        for term in state.terms:
            yield term, state.levels.get(term.name)
    elif isinstance(state, LinearDesign):
        for part in [*state.parts, *(factor for pair in state.products for factor in pair)]:
            reference = [] if part.reference is None else [part.reference]
            yield part.term, None if part.levels is None else [*part.levels, *reference]
