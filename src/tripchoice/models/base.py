"""The protocol that every choice model follows."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from tripchoice.choice.absences import Absence, fill_absences, find_absences
from tripchoice.choice.alternatives import numbered_alternatives, with_categories
from tripchoice.choice.currency import currencies_in, require_currency
from tripchoice.choice.formulas.formula import Formula
from tripchoice.choice.leaks import refuse_leaks
from tripchoice.choice.possible import (
    Rule,
    possible_log_probabilities,
    rules_of,
    waived_rules,
    without_impossible,
)
from tripchoice.choice.profile import outermost_fit, profile
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.choice.splits import cross_splits, split, thin
from tripchoice.choice.terms import Term
from tripchoice.errors import FitError, InputError, suggest
from tripchoice.flights.markets import mixed_cities_error
from tripchoice.models.catalogue import family, is_ours
from tripchoice.models.control import FirstStage
from tripchoice.models.doubt import resolve_doubt
from tripchoice.models.likeness import Likeness, terms_in
from tripchoice.models.parallel import in_chunks
from tripchoice.models.planning import plan_terms
from tripchoice.models.protocol import Model
from tripchoice.models.settings import Depth, ModelSettings

Table: TypeAlias = ChoiceSets | pd.DataFrame | Mapping[str, Any]
_SESSIONS_FOR_OPTIMISM = 20_000
_CROSS_VALIDATE_BELOW = 40_000  # offers


class ChoiceModel(Model):
    """Gives each offer a utility; the softmax of the utilities within a session is the probability of being chosen.

    A family implements `_fit` and `_utilities`, and keeps what it learns in attributes that end in `_`.
    """

    settings: ModelSettings
    required_methods = ("_fit", "_utilities")
    described_as = "a choice model. For a hotel model, use `tripchoice hotels`."
    order_sensitive: ClassVar[bool] = True
    """Whether fitting draws random numbers by position, and so needs the sets in canonical order."""
    learns_tastes: ClassVar[bool] = True
    """Whether there is anything in it that could differ by market."""
    scores_in_threads: ClassVar[bool] = False
    """Whether `_utilities` is plain NumPy, with no threads of its own."""
    may_mix_runtimes: ClassVar[bool] = True
    """Whether it could load both XGBoost and PyTorch, whose threads clash on macOS."""
    optimism_: float = 0.0
    first_stage_: FirstStage | None = None
    """Of the control function, where the layout has an instrument."""
    absences_: Sequence[Absence] = ()
    """The blanks that mean 0."""
    waived_rules_: list[str] | None = None
    """The rules for a possible offer that the training table was let off."""

    def check_settings(self) -> None:
        if self.formula:
            Formula(self.formula)

    def fit(self, sets: ChoiceSets, validation: ChoiceSets | None = None) -> Self:
        """Learn from sessions with known choices.

        Args:
            sets: the sessions to learn from.
            validation: for a family that stops early or selects. Without it, such a family holds some of `sets` out.

        Returns:
            The model itself.

        Raises:
            InputError: no session has a choice, a feature leaks it, or prices are in several currencies.
            FitError: estimation gave no usable model.
        """
        if not isinstance(sets, ChoiceSets):
            raise InputError(
                "fit takes ChoiceSets. Make them with ChoiceSets.from_frame(frame, session=..., ...)."
            )
        sets = sets.with_choices()
        if sets.groups.sizes.max() == 1:
            raise InputError(
                f"Every session has one offer. Is '{sets.layout.session}' the right session column?"
            )
        validation = None if validation is None else validation.with_choices()
        self._forget()
        try:
            with outermost_fit() as outermost:
                self.layout_ = sets.layout
                train, held = sets, validation
                if outermost:  # the parts of a model learn from what the whole has admitted
                    sets, validation = self._admit(sets, validation)
                    train, held = self._prepare_to_learn(sets, validation)
                if self.order_sensitive:
                    train, held = train.canonical(), held and held.canonical()
                self._fit(train, held)
                if not is_ours(type(self)) and not self.calibrated_by_fit:
                    self.optimism_ = self._measure_optimism(
                        thin(held or train, _SESSIONS_FOR_OPTIMISM)
                    )
        except BaseException:
            self._forget()
            raise
        if outermost:
            self._share_preparation()
            self.profile_ = profile(sets, validation) | {
                "mixes_cities": mixed_cities_error(sets) is not None
            }
        return self

    @property
    def optimism(self) -> float:
        return self.optimism_

    def _measure_optimism(self, sets: ChoiceSets) -> float:
        """The NLL less the entropy. A user's family need not be calibrated, and drift must not take that for change."""
        log_probabilities = sets.groups.log_softmax(self.utilities(sets, as_displayed=True))
        expected = sets.groups.spread(sets.choice_weight) * np.exp(log_probabilities)
        return float(
            (expected - sets.weighted_choices) @ log_probabilities / sets.choice_weight.sum()
        )

    def _admit(
        self, sets: ChoiceSets, validation: ChoiceSets | None
    ) -> tuple[ChoiceSets, ChoiceSets | None]:
        """The one gate that training data passes, whatever the family."""
        sets = with_categories(sets, numbered_alternatives(sets))
        currency = sets.layout.priced_in or next(iter(currencies_in(sets.currency)), None)
        self.layout_ = sets.layout.model_copy(update={"priced_in": currency, "encoding": None})
        written = Formula(self.formula).columns if self.formula else []
        refuse_leaks(
            sets, unused=[name for name in sets.layout.label_columns if name not in written]
        )
        self.absences_ = find_absences(sets)
        self.waived_rules_ = waived_rules(fill_absences(sets, self.absences_))

        def admit(part: ChoiceSets) -> ChoiceSets:
            if self.learns_tastes:
                require_currency(part.currency, currency)
            possible = without_impossible(part, self.offer_rules).with_choices()
            return with_categories(possible, self.layout_.categorical)

        return admit(sets), validation and admit(validation)

    def _prepare_to_learn(
        self, sets: ChoiceSets, validation: ChoiceSets | None
    ) -> tuple[ChoiceSets, ChoiceSets | None]:
        if sets.layout.instrument and self.learns_tastes:
            self.first_stage_ = FirstStage.fit(fill_absences(sets, self.absences_))

        def prepare(part: ChoiceSets) -> ChoiceSets:
            prepared = self._prepared(part, afresh=True)
            return resolve_doubt(prepared, self.formula) if self.learns_tastes else prepared

        return prepare(sets), validation and prepare(validation)

    def _prepared(self, sets: ChoiceSets, afresh: bool = False) -> ChoiceSets:
        """With what the model adds to a table before it derives its terms."""
        sets = fill_absences(sets, self.absences_)
        return sets if self.first_stage_ is None else self.first_stage_.apply(sets, afresh)

    def _share_preparation(self) -> None:
        """So that a pooled model can score on its own."""
        for part in self.learnt_state().values():
            if isinstance(part, ChoiceModel):
                part.layout_, part.waived_rules_ = self.layout_, self.waived_rules_
                part.absences_, part.first_stage_ = self.absences_, self.first_stage_

    @property
    def formula(self) -> str | None:
        """The formula that the model's terms come from, if there is one."""
        return self.settings.formula

    def terms(
        self, sets: ChoiceSets, usual: Depth = "given", sample: ChoiceSets | None = None
    ) -> list[Term]:
        """The terms that the settings ask for, for a family to call while it fits.

        Args:
            sets: the training data.
            usual: the depth of the recipe if the settings name neither a depth nor a formula.
            sample: a part of `sets` that is enough for the recipe. A formula needs every level.

        Returns:
            The terms, to make a `LinearDesign` or a `TableDesign` from.

        Raises:
            InputError: the formula is malformed, or names what the sets lack.
        """
        if self.formula:
            return plan_terms(sets, self.settings.features, self.formula)
        return plan_terms(sample or sets, self.settings.features or usual)

    @property
    def currency(self) -> str | None:
        """The currency of the prices that the model learnt from, if its training data said."""
        self.require_fitted()
        return self.layout_.priced_in

    @cached_property
    def scoring_layout(self) -> Layout:
        """The layout without what only training reads, so that ranking never trips over those columns."""
        self.require_fitted()
        return self.layout_.model_copy(
            update=dict.fromkeys(["choice", "weight", "copies", "time", "position"])
        )

    @cached_property
    def offer_rules(self) -> list[Rule]:
        """What an offer must be like for the model to score it."""
        return rules_of(self.layout_, self.waived_rules_, getattr(self, "profile_", None))

    @cached_property
    def used_columns(self) -> set[str]:
        """The columns that its terms are made from. Empty for a family that keeps no terms."""
        return {source for term, _ in terms_in(self) for source in term.sources}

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
        return self._prepared(self.checked_sets(table))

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
        for kind, needed, given in [
            ("feature", self.layout_.offer_columns, sets.features),
            ("context column", self.layout_.context if self.needs_context else (), sets.context),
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
            A value per row, in the table's order.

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
        return possible_log_probabilities(
            sets, self.offer_rules, partial(self.utilities, as_displayed=as_displayed)
        )

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        raise NotImplementedError

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        raise NotImplementedError


def make_model(name: str, /, **settings: Any) -> ChoiceModel:
    """An unfitted choice model.

    Args:
        name: of its family, as the command line has it.
        **settings: of that family.

    Returns:
        The model, ready for `fit`.

    Raises:
        InputError: there is no such family, a setting is unknown or out of range, or the formula is malformed.
    """
    model = family(name)(**settings)
    model.check_settings()
    return model


load_choice_model = ChoiceModel.load


def with_validation(
    sets: ChoiceSets, validation: ChoiceSets | None, share: float = 0.15
) -> tuple[ChoiceSets, ChoiceSets]:
    """Training and validation sets: the ones given, or else a split of `sets`."""
    return split(sets, share) if validation is None else (sets, validation)


def validation_folds(
    sets: ChoiceSets, validation: ChoiceSets | None, folds: int = 4, share: float | None = None
) -> list[tuple[ChoiceSets, ChoiceSets]]:
    """Pairs of training and validation sets: one where sessions are plenty, and else a pair for each fold."""
    if validation is not None or sets.n_offers >= _CROSS_VALIDATE_BELOW:
        return [with_validation(sets, validation, share or (0.1 if len(sets) > 8_000 else 0.2))]
    return [(sets.take(train), sets.take(held)) for train, held in cross_splits(sets, folds)]
