"""The protocol that every choice model follows, and how it is fitted. `prediction.py` has how it then scores."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from tripchoice.choice.absences import fill_absences, find_absences
from tripchoice.choice.alternatives import numbered_alternatives, with_categories
from tripchoice.choice.clicks import click_sets, parted_again, with_clicks, without_click_only
from tripchoice.choice.columns import raw
from tripchoice.choice.currency import currencies_in, require_currency
from tripchoice.choice.formulas.formula import Formula
from tripchoice.choice.leaks import refuse_leaks
from tripchoice.choice.possible import (
    waived_rules,
    without_impossible,
)
from tripchoice.choice.profile import outermost_fit, profile
from tripchoice.choice.roles import with_sorted_columns
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import cross_splits, split, thin
from tripchoice.choice.terms import Term
from tripchoice.errors import InputError
from tripchoice.flights.markets import mixed_cities_error
from tripchoice.models.catalogue import family, is_ours
from tripchoice.models.clicks import worthwhile_clicks
from tripchoice.models.control import FirstStage
from tripchoice.models.conversion.appeal import Appeal, falls_with_fares
from tripchoice.models.conversion.conversion import (
    PREFIX,
)
from tripchoice.models.conversion.learning import (
    learn_conversion,
    learns_from_unbooked,
    state_conversion,
)
from tripchoice.models.doubt import resolve_doubt
from tripchoice.models.ids.effects import with_effects
from tripchoice.models.ids.learning import Learnt, learn_id_effects, may_have_ids
from tripchoice.models.logit.likelihood import Limits
from tripchoice.models.memory import Memory
from tripchoice.models.planning import plan_terms, usual_depth
from tripchoice.models.prediction import PredictingModel, Table
from tripchoice.models.sampling import report_sample, sample_within
from tripchoice.models.settings import Depth, ModelSettings

_SESSIONS_FOR_OPTIMISM = 20_000
_PREPARATION = (
    "layout_",
    "waived_rules_",
    "absences_",
    "first_stage_",
    "memory_",
    "id_effects_",
    "conversion_",
)
_ONE_OFFER = (
    " If it is, only `mnl` can learn from who books: with features='given' or a formula, no ridge, and "
    "demand_controls=False."
)
_CROSS_VALIDATE_BELOW = 40_000  # offers


class ChoiceModel(PredictingModel):
    """Gives each offer a utility; the softmax of the utilities within a session is the probability of being chosen.

    A family implements `_fit` and `_utilities`, and keeps what it learns in attributes that end in `_`. Where
    travellers can book nothing, those probabilities are of the ones who book, and `conversion_` says how many do.
    """

    settings: ModelSettings
    described_as = "a choice model. For a hotel model, use `tripchoice hotels`."
    order_sensitive: ClassVar[bool] = True
    """Whether fitting draws random numbers by position, and so needs the sets in canonical order."""
    may_mix_runtimes: ClassVar[bool] = True
    """Whether it could load both XGBoost and PyTorch, whose threads clash on macOS."""
    most_offers: float = 3_000_000
    """Of more offers than this it learns from a sample, since `_fit` may hold all its terms in memory."""
    sample_: dict[str, int] | None = None
    """If it learnt from a sample: how many `sessions` that had, and `of` how many."""
    optimism_: float = 0.0

    def check_settings(self) -> None:
        if self.formula:
            Formula(self.formula)

    def fit(self, sets: ChoiceSets, validation: ChoiceSets | None = None) -> Self:
        """Learn from sessions with known choices.

        Args:
            sets: the sessions to learn from. Under `no_purchase`, the model learns who books, too.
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
        sets = replace(sets, held={}) if sets.held else sets
        searches = without_click_only(sets).observed()
        validation = None if validation is None else validation.with_choices()
        with self._learning(), outermost_fit() as outermost:
            self.layout_ = searches.layout
            if outermost:
                clicked = click_sets(sets) if self.learns_tastes else None
                searches, validation, clicked = self._admit(searches, validation, clicked)
                if searches.past is not None and self.learns_tastes:
                    known = fill_absences(searches, self.absences_).with_choices()
                    self.memory_ = Memory.learn(known, validation, self.formula)
                self._fit_whole(self._sampled(searches), validation, clicked)
            else:  # the parts of a model learn from what the whole has admitted
                self._fit_choices(self._sampled(searches).with_choices(), validation)
        if outermost:
            self._share_preparation()
            booked = searches.with_choices()
            self.profile_ = profile(booked, validation) | {
                "mixes_cities": mixed_cities_error(booked) is not None
            }
            if self.sample_:
                share = self.sample_["sessions"] / self.sample_["of"]
                self.profile_["people"] = round(share * self.profile_["people"])
        return self

    def _offer_limit(self, sets: ChoiceSets) -> float:
        """`most_offers`, for a family whose limit does not depend on the table."""
        return self.most_offers

    def _sampled(self, searches: ChoiceSets) -> ChoiceSets:
        sample = sample_within(searches, self._offer_limit(searches))
        if sample is not searches:
            self.sample_ = report_sample(f"`{self.name}`", sample, searches)
        return sample

    def _fit_whole(
        self, searches: ChoiceSets, validation: ChoiceSets | None, clicked: ChoiceSets | None
    ) -> None:
        """Learn which offer is booked and, where that can be told, whether any is."""
        settings, limits = self._own_settings, self._booking_limits
        has_unbooked = learns_from_unbooked(searches, settings, limits)
        instrument = searches.layout.instrument
        if instrument and self.learns_tastes:
            values = raw(searches.features[instrument])
            if not searches.layout.no_purchase or searches.groups.varies(values).any():
                self.first_stage_ = FirstStage.fit(fill_absences(searches, self.absences_))
        searches = self._prepared(searches, afresh=True)
        if clicked is not None:
            clicked = self._prepared(clicked, afresh=True)
            searches = replace(searches, clicked=worthwhile_clicks(searches, clicked, self.formula))
        effects, searches = self._learn_id_effects(searches)
        booked = self._without_doubt(searches.with_choices())
        is_all_learnt = has_unbooked and settings.market_elasticity is None
        if is_all_learnt and booked.clicked is None and self._fit_jointly(booked, searches):
            return
        held = validation and with_effects(self._prepared(validation, afresh=True), effects)
        held = held and self._without_doubt(held)
        self._fit_choices(booked, held)
        if has_unbooked:
            appeal = self._find_appeal(booked)
            self.conversion_ = learn_conversion(
                searches,
                partial(self._read_inclusive, appeal=appeal),
                controls=settings.demand_controls,
                limits=limits,
                elasticity=settings.market_elasticity,
            )
            self.conversion_.appeal_ = appeal
            self._count_conversion(searches)
        elif settings.conversion_rate and settings.market_elasticity:
            self._state_conversion(booked, settings.conversion_rate, settings.market_elasticity)
        if effects:  # only now, or `_prepared` would have replaced the values from other folds
            self.id_effects_ = effects

    def _shrinks_ids(self, sets: ChoiceSets) -> bool:
        """Whether a category with many levels gets shrunk effects in place of a coefficient for each."""
        return False

    def _learn_id_effects(self, searches: ChoiceSets) -> Learnt:
        if not (self._shrinks_ids(searches) and (self.formula or may_have_ids(searches))):
            return Learnt([], searches)
        usual = usual_depth(searches) if searches.layout.engineered else "given"
        terms = self.terms(searches, usual, with_sorted_columns(thin(searches, 12_000)))
        effects, pooled = learn_id_effects(with_clicks(searches), terms)
        return Learnt(effects, parted_again(searches, pooled))

    def _fit_choices(self, booked: ChoiceSets, held: ChoiceSets | None) -> None:
        if booked.groups.sizes.max() == 1:
            raise InputError(
                f"Every session has one offer. Is '{booked.layout.session}' the right session column?"
                + _ONE_OFFER * booked.layout.no_purchase
            )
        if self.order_sensitive:
            booked, held = self._in_fixed_order(booked), held and self._in_fixed_order(held)
        self._fit(booked, held)
        if not is_ours(type(self)) and not self.calibrated_by_fit:
            self.optimism_ = self._measure_optimism(thin(held or booked, _SESSIONS_FOR_OPTIMISM))

    def _in_fixed_order(self, sets: ChoiceSets) -> ChoiceSets:
        """The same whatever the order of a table's rows and, where the family allows, of its columns."""
        return (with_sorted_columns(sets) if self._reads_columns_by_name else sets).canonical()

    @property
    def _reads_columns_by_name(self) -> bool:
        """A user's family may count on their order."""
        return is_ours(type(self))

    def _fit_jointly(self, booked: ChoiceSets, searches: ChoiceSets) -> bool:
        """Learn the choice and `conversion_` from one likelihood, if the family can, and say whether it did."""
        return False

    def _count_conversion(self, searches: ChoiceSets) -> None:
        """Take `conversion_` into whatever the family records of its fit."""

    @property
    def _own_settings(self) -> ModelSettings:
        """The settings that say how conversion is learnt."""
        return self.settings

    @property
    def _booking_limits(self) -> Limits:
        """What the settings fix or bound of conversion."""
        limits = getattr(self._own_settings, "limits", {})
        return {name: limit for name, limit in limits.items() if name.startswith(PREFIX)}

    def _has_absolute_utilities(self) -> bool:
        """Whether `_inclusive_values` can be compared between sessions, and between fares."""
        return False

    def _find_appeal(self, booked: ChoiceSets) -> Appeal | None:
        """A logit to say how good the offers are, unless the model's own utilities can."""

        def own(sets: ChoiceSets) -> np.ndarray:
            return self._read_inclusive(self._prepared(sets, afresh=True), None)

        if self._has_absolute_utilities() and falls_with_fares(booked, own):
            return None
        return Appeal().fit(booked, self.used_columns if self.formula else booked.features)

    def _state_conversion(self, booked: ChoiceSets, rate: float, elasticity: float) -> None:
        appeal = self._find_appeal(booked)
        read = partial(self._read_inclusive, appeal=appeal)
        self.conversion_ = state_conversion(booked, read, rate, elasticity)
        self.conversion_.appeal_ = appeal

    def with_conversion(self, table: Table, *, rate: float, elasticity: float) -> Self:
        """A copy whose travellers can book nothing, by stated figures in place of unbooked searches.

        Args:
            table: booked sessions with their choices, such as those that the model learnt from.
            rate: the share of searches that are booked.
            elasticity: the % change in all bookings when every fare rises by 1%.

        Returns:
            The copy. It shares the choice among the offers with this model.

        Raises:
            InputError: a figure is out of range, or the model's travellers mind price too little for the elasticity.
        """
        stated = {"conversion_rate": rate, "market_elasticity": elasticity}
        ModelSettings.parse(stated, "with_conversion")
        booked = without_impossible(self.checked_sets(table), self.offer_rules).with_choices()
        changed = self.sharing(None)
        with outermost_fit():
            booked = self._without_doubt(self._prepared(booked))
            changed._state_conversion(booked, rate, elasticity)
        return changed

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
        self, sets: ChoiceSets, validation: ChoiceSets | None, clicked: ChoiceSets | None
    ) -> tuple[ChoiceSets, ChoiceSets | None, ChoiceSets | None]:
        """The one gate that training data passes, whatever the family."""
        sets = with_categories(sets, numbered_alternatives(sets))
        currency = sets.layout.priced_in or next(iter(currencies_in(sets.currency)), None)
        optional = tuple(dict.fromkeys([*sets.layout.optional, *sets.layout.choosers]))
        changes = {"priced_in": currency, "encoding": None, "optional": optional}
        self.layout_ = sets.layout.model_copy(update=changes)
        written = Formula(self.formula).columns if self.formula else []
        unused = [name for name in sets.layout.label_columns if name not in written]
        refuse_leaks(sets.with_choices(), unused=unused)
        self.absences_ = find_absences(sets)
        self.waived_rules_ = waived_rules(fill_absences(sets, self.absences_))

        def admit(part: ChoiceSets) -> ChoiceSets:
            if self.learns_tastes:
                require_currency(part.currency, currency)
            possible = without_impossible(part, self.offer_rules).observed()
            return with_categories(possible, self.layout_.categorical)

        return admit(sets), validation and admit(validation), clicked and admit(clicked)

    def _without_doubt(self, booked: ChoiceSets) -> ChoiceSets:
        return resolve_doubt(booked, self.formula) if self.learns_tastes else booked

    def _share_preparation(self) -> None:
        """So that a pooled model can score on its own."""
        state = self.learnt_state()
        for part in state.values():
            if isinstance(part, ChoiceModel):
                vars(part).update({name: state[name] for name in _PREPARATION if name in state})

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

    @abstractmethod
    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        """Learn from the training data."""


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


def with_validation(
    sets: ChoiceSets, validation: ChoiceSets | None, share: float = 0.15
) -> tuple[ChoiceSets, ChoiceSets]:
    """Training and validation sets: the ones given, or else a split of `sets`."""
    return split(sets, share) if validation is None else (sets, validation)


def validation_folds(
    sets: ChoiceSets,
    validation: ChoiceSets | None,
    folds: int = 4,
    share: float | None = None,
    plenty: int = _CROSS_VALIDATE_BELOW,
) -> list[tuple[ChoiceSets, ChoiceSets]]:
    """Pairs of training and validation sets: one from `plenty` offers up, and else a pair for each fold."""
    if validation is not None or sets.n_offers >= plenty:
        return [with_validation(sets, validation, share or (0.1 if len(sets) > 8_000 else 0.2))]
    return [(sets.take(train), sets.take(held)) for train, held in cross_splits(sets, folds)]
