"""The protocol that every choice model follows."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from tripchoice.choice.layout import Layout
from tripchoice.choice.profile import outermost_fit, profile
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import cross_splits, split
from tripchoice.errors import FitError, InputError, suggest
from tripchoice.models.control import FirstStage
from tripchoice.models.parallel import in_chunks
from tripchoice.models.storage import Stored, load_model

Table: TypeAlias = ChoiceSets | pd.DataFrame | Mapping[str, Any]
_CROSS_VALIDATE_BELOW = 40_000  # offers


class ChoiceModel(Stored):
    """Gives each offer a utility; the softmax of the utilities within a session is the probability of being chosen.

    A family implements `_fit` and `_utilities`, and keeps what it learns in attributes that end in `_`.
    """

    order_sensitive: ClassVar[bool] = True
    """Whether fitting draws random numbers by position, and so needs the sets in canonical order."""
    learns_tastes: ClassVar[bool] = True
    """Whether there is anything in it that could differ by market."""
    scores_in_threads: ClassVar[bool] = False
    """Whether `_utilities` is plain NumPy, with no threads of its own."""
    first_stage_: FirstStage | None = None
    """Of the control function, where the layout has an instrument."""

    def fit(self, sets: ChoiceSets, validation: ChoiceSets | None = None) -> Self:
        """Learn from `sets`. A family that stops early or selects uses `validation`, or else holds some out."""
        if not isinstance(sets, ChoiceSets):
            raise InputError("fit takes ChoiceSets. Make them with ChoiceSets.from_frame(frame, session=..., ...).")
        sets = sets.with_choices()
        if sets.groups.sizes.max() == 1:
            raise InputError(f"Every session has one offer. Is '{sets.layout.session}' the right session column?")
        if validation is not None:
            validation = validation.with_choices()
        self._forget()
        try:
            with outermost_fit() as outermost:
                if outermost and sets.layout.instrument and self.learns_tastes:
                    self.first_stage_ = FirstStage.fit(sets)
                train, held = self._controlled(sets, True), validation and self._controlled(validation, True)
                if self.order_sensitive:
                    train, held = train.canonical(), held and held.canonical()
                self._fit(train, held)
        except BaseException:
            self._forget()
            raise
        self.layout_: Layout = sets.layout
        for part in self.learnt_state().values() if self.first_stage_ else ():
            if isinstance(part, ChoiceModel):  # so that a pooled model can score on its own
                part.first_stage_ = self.first_stage_
        if outermost:
            self.profile_ = profile(sets, validation)
        return self

    def _controlled(self, sets: ChoiceSets, afresh: bool = False) -> ChoiceSets:
        return sets if self.first_stage_ is None else self.first_stage_.apply(sets, afresh)

    def _forget(self) -> None:
        """Drop learnt state, and whatever was cached from it."""
        self.__dict__ = {"settings": self.settings}

    @cached_property
    def scoring_layout(self) -> Layout:
        """The layout without what only training reads, so that ranking never trips over those columns."""
        self.require_fitted()
        return self.layout_.model_copy(update=dict.fromkeys(["choice", "weight", "panel", "time", "position"]))

    def sets_from(self, table: Table) -> ChoiceSets:
        """ChoiceSets as they are, or a table read by the layout that the model was trained on."""
        self.require_fitted()
        if not isinstance(table, ChoiceSets):
            return self._controlled(self.layout_.sets(table))
        for kind, needed, given in [
            ("feature", self.layout_.offer_columns, table.features),
            ("context column", self.layout_.context if self.needs_context else (), table.context),
        ]:
            for name in needed:
                if name not in given and name != self.layout_.instrument:
                    raise InputError(f"The model needs the {kind} '{name}'. {suggest(name, given) if given else ''}")
        return self._controlled(table)

    @property
    def needs_context(self) -> bool:
        return True

    def utilities(self, sets: ChoiceSets, *, as_displayed: bool = False) -> np.ndarray:
        """A utility per offer, in the order of `sets`. Display position counts only if `as_displayed`."""
        sets = self.sets_from(sets)
        sets = sets if as_displayed else sets.undisplayed()
        if not len(sets):
            return np.empty(0)
        utilities = np.concatenate(in_chunks(self._utilities, sets, threads=self.scores_in_threads), dtype=np.float64)
        if not np.isfinite(utilities).all():
            session = sets.ids[sets.groups.index[np.isfinite(utilities).argmin()]]
            raise FitError(f"The model cannot score session {session}. Check it for extreme values.")
        return utilities

    def predict_proba(self, table: Table, *, as_displayed: bool = False) -> np.ndarray:
        """The probability that each offer is chosen, in the order of the table's rows."""
        if not (as_displayed or isinstance(table, ChoiceSets)):
            table = self.scoring_layout.sets(table)
        sets = self.sets_from(table)
        return sets.in_table_order(sets.groups.softmax(self.utilities(sets, as_displayed=as_displayed)))

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        raise NotImplementedError

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        raise NotImplementedError


def load_choice_model(path: str | Path) -> ChoiceModel:
    if not isinstance(model := load_model(path), ChoiceModel):
        raise InputError(f"{path} is not a choice model. For a hotel model, use `tripchoice hotels`.")
    return model


def with_validation(
    sets: ChoiceSets, validation: ChoiceSets | None, share: float = 0.15
) -> tuple[ChoiceSets, ChoiceSets]:
    """Training and validation sets: the ones given, or else a split of `sets`."""
    return split(sets, share) if validation is None else (sets, validation)


def validation_folds(
    sets: ChoiceSets, validation: ChoiceSets | None, folds: int = 4
) -> list[tuple[ChoiceSets, ChoiceSets]]:
    """Pairs of training and validation sets: one where sessions are plenty, and else a pair for each fold."""
    if validation is not None or sets.n_offers >= _CROSS_VALIDATE_BELOW:
        return [with_validation(sets, validation, share=0.1 if len(sets) > 8_000 else 0.2)]
    return [(sets.take(train), sets.take(held)) for train, held in cross_splits(sets, folds)]
