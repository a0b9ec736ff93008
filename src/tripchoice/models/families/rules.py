"""The rules of thumb that every model should beat."""

from typing import ClassVar

import numpy as np

from tripchoice.choice.formulas.formula import Formula
from tripchoice.choice.operations import Trait, derive
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term
from tripchoice.errors import InputError, NotApplicableError, suggest
from tripchoice.models.base import ChoiceModel
from tripchoice.models.calibration import fit_weights
from tripchoice.models.catalogue import register
from tripchoice.models.settings import ModelSettings

_LEAST_STEEPNESS = 0.05  # the rule keeps its order even where travellers do not follow it


class RuleSettings(ModelSettings):
    column: str | None = None
    """The column to sort by, in place of the layout's price or duration."""


class _Rule(ChoiceModel):
    """Ranks by one column, lowest first. P(k) is proportional to place ** -steepness, the one number it learns."""

    settings: RuleSettings
    calibrated_by_fit = True
    order_sensitive = False
    learns_tastes = False
    scores_in_threads = True
    role: ClassVar[str]

    @property
    def needs_context(self) -> bool:
        return False

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        if self.settings.formula:
            self.term_ = self._only_term(sets)
        else:
            self.column_ = self._find_column(sets)
        fitted = fit_weights([(sets, self._scores(sets)[None])], np.ones(1)).parameters[0]
        self.steepness_ = max(float(fitted), _LEAST_STEEPNESS)

    def _only_term(self, sets: ChoiceSets) -> Term:
        term, *others = Formula(str(self.settings.formula)).terms(sets)
        if others or term.has(Trait.CATEGORICAL):
            raise InputError(
                f"'{self.name}' sorts by one number, so its formula is one term, as I(price + 0.5 * time)."
            )
        return term

    def _find_column(self, sets: ChoiceSets) -> str:
        column = self.settings.column or role_column(sets, self.role)
        if column is None:
            raise NotApplicableError(
                f"'{self.name}' needs to know which feature is the {self.role}: give it as `{self.role}` in the layout "
                f"or with --{self.role}."
            )
        if column not in sets.features:
            raise InputError(
                f"'{self.name}' cannot sort by '{column}', which is no feature. {suggest(column, sets.features)}"
            )
        return column

    def _scores(self, sets: ChoiceSets) -> np.ndarray:
        call = self.term_.call if self.settings.formula else ("number", self.column_)
        values = np.nan_to_num(derive(sets, *call), nan=np.inf)
        return -np.log1p(sets.groups.lower_and_tied(values)[0])

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self.steepness_ * self._scores(sets)


@register("cheapest")
class Cheapest(_Rule):
    """Ranks offers by their price, lowest first. Settings: see `RuleSettings`."""

    role = "price"


@register("shortest")
class Shortest(_Rule):
    """Ranks offers by their duration, lowest first. Settings: see `RuleSettings`."""

    role = "duration"
