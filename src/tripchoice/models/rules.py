"""The rules of thumb that every model should beat."""

from typing import ClassVar

import numpy as np

from tripchoice.choice.operations import derive
from tripchoice.choice.recipe import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, NotApplicableError, suggest
from tripchoice.models.base import ChoiceModel
from tripchoice.models.calibration import fit_weights
from tripchoice.models.settings import RuleSettings

_LEAST_STEEPNESS = 0.05  # the rule keeps its order even where travellers do not follow it


class _Rule(ChoiceModel):
    """Ranks by one column, lowest first. P(k) is proportional to place ** -steepness, the one number it learns."""

    settings_type = RuleSettings
    order_sensitive = False
    learns_tastes = False
    scores_in_threads = True
    role: ClassVar[str]

    @property
    def needs_context(self) -> bool:
        return False

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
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
        self.column_ = column
        fitted = fit_weights([(sets, self._scores(sets)[None])], np.ones(1)).parameters[0]
        self.steepness_ = max(float(fitted), _LEAST_STEEPNESS)

    def _scores(self, sets: ChoiceSets) -> np.ndarray:
        values = np.nan_to_num(derive(sets, "number", self.column_), nan=np.inf)
        return -np.log1p(sets.groups.standing(values)[0])

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self.steepness_ * self._scores(sets)


class Cheapest(_Rule):
    role = "price"


class Shortest(_Rule):
    role = "duration"
