"""How a fitted choice model reads a table, checks it and scores it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from tripchoice.choice.absences import Absence, fill_absences
from tripchoice.choice.alternatives import with_categories
from tripchoice.choice.possible import (
    Rule,
    possible_log_probabilities,
    rules_of,
)
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.errors import FitError, InputError, suggest
from tripchoice.models.control import FirstStage
from tripchoice.models.conversion.conversion import (
    log_expit,
)
from tripchoice.models.conversion.model import BookingModel
from tripchoice.models.ids.effects import IdEffect, with_effects
from tripchoice.models.likeness import Likeness, terms_in
from tripchoice.models.memory import Memory
from tripchoice.models.parallel import in_chunks

Table: TypeAlias = ChoiceSets | pd.DataFrame | Mapping[str, Any]


class PredictingModel(BookingModel):
    """The part of `ChoiceModel` that takes tables to probabilities, with what it has learnt of their columns."""

    learns_tastes: ClassVar[bool] = True
    """Whether there is anything in it that could differ by market."""
    first_stage_: FirstStage | None = None
    """Of the control function, where the layout has an instrument."""
    id_effects_: Sequence[IdEffect] = ()
    """Of the categories that have too many levels for a coefficient each."""
    memory_: Memory | None = None
    """Of earlier choices, where the layout has a `history` and it says something."""
    absences_: Sequence[Absence] = ()
    """The blanks that mean 0."""
    waived_rules_: list[str] | None = None
    """The rules for a possible offer that the training table was let off."""

    @property
    def currency(self) -> str | None:
        """The currency of the prices that the model learnt from, if its training data said."""
        self.require_fitted()
        return self.layout_.priced_in

    @cached_property
    def scoring_layout(self) -> Layout:
        """The layout without what only training reads, so that ranking never trips over those columns."""
        self.require_fitted()
        unread = ["choice", "weight", "search_weight", "copies", "position", "clicks"]
        if self.conversion_ is None or not self.conversion_.reads_dates:
            unread += ["time", "travel_date"]
        changes: dict[str, Any] = dict.fromkeys(unread) | {"history": ()}
        if self.memory_ is not None:
            changes["history"] = tuple(self.memory_.signals_)
            changes |= {"time": self.layout_.time, "earlier_choice": self.layout_.choice}
        return self.layout_.model_copy(update=changes)

    @cached_property
    def offer_rules(self) -> list[Rule]:
        """What an offer must be like for the model to score it."""
        return rules_of(self.layout_, self.waived_rules_, getattr(self, "profile_", None))

    @cached_property
    def used_columns(self) -> set[str]:
        """The columns that its terms are made from. Empty for a family that keeps no terms."""
        tastes = [part for part in self.learnt_state().values() if part is not self.conversion_]
        return {source for term, _ in terms_in(tastes) for source in term.sources}

    @cached_property
    def _likeness(self) -> Likeness | None:
        """None for a part of another model, which has been checked as a whole."""
        if not hasattr(self, "profile_"):
            return None
        return Likeness(self, self.layout_, self.profile_, minds_units=self.learns_tastes)

    def checked_sets(self, table: Table) -> ChoiceSets:
        """A table's sessions, once it is clear that they are like those that the model learnt from.

        Args:
            table: ChoiceSets, or a table to read by the layout that the model was trained on.

        Returns:
            The sessions, in order of first appearance.

        Raises:
            UnlikeTableError: the table has other codes, units or another currency than the model learnt from.
            InputError: the table lacks a column, or holds what its layout does not allow.
        """
        self.require_fitted()
        sets = table if isinstance(table, ChoiceSets) else self.layout_.sets(table)
        self._require_columns(sets)
        sets = with_categories(sets, self.layout_.categorical)
        if self._likeness is not None:
            self._likeness.check(sets)
        return sets

    def sets_from(self, table: Table) -> ChoiceSets:
        """As `checked_sets`, with the values that the model adds, which an analysis must hold while it edits others.

        Args:
            table: ChoiceSets, or a table with the columns that the model was trained on.

        Returns:
            The sessions.

        Raises:
            InputError: as `checked_sets` does.
        """
        return self.with_own_values(self.checked_sets(table))

    def with_own_values(self, sets: ChoiceSets) -> ChoiceSets:
        """As `sets_from`, for sessions that have been checked.

        Args:
            sets: from `checked_sets` or `sets_to_score`.

        Returns:
            The sessions.
        """
        return self.holding(self._prepared(sets))

    def sets_to_score(self, table: Table) -> ChoiceSets:
        """As `checked_sets`, without reading the choice, the weights, the time or the display position.

        Args:
            table: ChoiceSets, or a table with the columns that the model was trained on.

        Returns:
            The sessions.

        Raises:
            InputError: as `checked_sets` does.
        """
        return self.checked_sets(
            table if isinstance(table, ChoiceSets) else self.scoring_layout.sets(table)
        )

    def _require_columns(self, sets: ChoiceSets) -> None:
        needs_context = self.needs_context or self.conversion_ is not None
        for kind, needed, given in [
            ("feature", self.layout_.offer_columns, sets.features),
            ("context column", self.layout_.context if needs_context else (), sets.context),
        ]:
            for name in needed:
                if name not in given and name != self.layout_.instrument:
                    raise InputError(
                        f"The model needs the {kind} '{name}'. {suggest(name, given) if given else ''}"
                    )

    def utilities(self, sets: ChoiceSets, *, as_displayed: bool = False) -> np.ndarray:
        """Each offer's utility. Unlike `predict_proba` it takes any values, as an analysis changes them on purpose.

        Args:
            sets: the sessions to score.
            as_displayed: whether an offer gains from where it was displayed.

        Returns:
            A value per offer, in the order of `sets`.

        Raises:
            InputError: the sets lack a column.
            FitError: the family gave no finite utility for some offer.
        """
        self.require_fitted()
        self._require_columns(sets)
        sets = self._prepared(sets)
        sets = sets if as_displayed else sets.undisplayed()
        if not len(sets):
            return np.empty(0)
        utilities = np.concatenate(
            in_chunks(self._utilities, sets, threads=self.scores_in_threads), dtype=np.float64
        )
        if utilities.shape != (sets.n_offers,):
            raise FitError(
                f"{type(self).__name__}._utilities must give one number for each of the {sets.n_offers:,} offers, "
                f"but gave an array of shape {utilities.shape}."
            )
        if not np.isfinite(utilities).all():
            session = sets.ids[sets.groups.index[np.isfinite(utilities).argmin()]]
            raise FitError(
                f"The model cannot score session {session}. Check it for extreme values."
            )
        return utilities

    def predict_proba(self, table: Table, *, as_displayed: bool = False) -> np.ndarray:
        """The probability that each offer is chosen.

        Args:
            table: ChoiceSets, or a table with the columns that the model was trained on.
            as_displayed: whether an offer gains from where it was displayed.

        Returns:
            A value per row, in the table's order. A session's add up to its chance of a booking.

        Raises:
            InputError: as `checked_sets` does.
        """
        sets = self.checked_sets(table) if as_displayed else self.sets_to_score(table)
        return sets.in_table_order(np.exp(self.log_probabilities(sets, as_displayed=as_displayed)))

    def log_probabilities(self, sets: ChoiceSets, *, as_displayed: bool = False) -> np.ndarray:
        """The log of each offer's probability. An impossible offer gets minus infinity.

        Args:
            sets: as `checked_sets` gives them.
            as_displayed: whether an offer gains from where it was displayed.

        Returns:
            A value per offer, in the order of `sets`.

        Raises:
            FitError: as `utilities` does.
        """
        score = partial(self._log_probabilities, as_displayed=as_displayed)
        return possible_log_probabilities(sets, self.offer_rules, score)

    def _log_probabilities(self, sets: ChoiceSets, *, as_displayed: bool = False) -> np.ndarray:
        among_booked = sets.groups.log_softmax(self.utilities(sets, as_displayed=as_displayed))
        if self.conversion_ is None:
            return among_booked
        return among_booked + sets.groups.spread(log_expit(self.booking_log_odds(sets)))

    def predict_conversion(self, table: Table) -> pd.Series:
        """The probability that each session ends in a booking.

        Args:
            table: ChoiceSets, or a table with the columns that the model was trained on.

        Returns:
            A value for each session's id. It is 1 for a model that knows nothing of booking nothing.

        Raises:
            InputError: as `checked_sets` does.
        """
        sets = self.sets_to_score(table)
        chances = sets.groups.sum(np.exp(self.log_probabilities(sets)))
        return pd.Series(chances, pd.Index(sets.ids, name=sets.layout.session), name="conversion")

    def _prepared(self, sets: ChoiceSets, afresh: bool = False) -> ChoiceSets:
        """With what the model adds to a table before it derives its terms."""
        sets = fill_absences(sets, self.absences_)
        if self.memory_ is not None:
            sets = self.memory_.apply(sets)
        elif afresh and sets.past is not None:
            sets = replace(sets, past=None)
        sets = sets if self.first_stage_ is None else self.first_stage_.apply(sets, afresh)
        return with_effects(sets, self.id_effects_)
