"""Calibration for the families that stop early, which leaves them somewhat too sure of themselves."""

from collections.abc import Sequence

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel
from tripchoice.models.calibration import choice_unit, fit_weights

# The right scale is usually within 0.1 of 1, which matters where sessions are few.
_PRIOR_PRECISION = 100.0
_UNCALIBRATED_OPTIMISM = 0.05


class EarlyStopped(ChoiceModel):
    """A family calls `_calibrate` when it has stopped, and passes its utilities through `_scaled`."""

    scale_: float | None = None
    """The factor on the utilities that suits the validation sessions best. Models of format 1 have none."""

    @property
    def optimism(self) -> float:
        return _UNCALIBRATED_OPTIMISM if self.scale_ is None else 0.0

    def _calibrate(
        self, held_out: Sequence[tuple[ChoiceSets, np.ndarray]], expected: float = 1.0
    ) -> None:
        """From validation sessions and their utilities, near the `expected` scale. The scale changes no ranking."""
        folds = [(sets, utilities[None]) for sets, utilities in held_out]
        penalty = np.array([[_PRIOR_PRECISION * choice_unit(sets for sets, _ in held_out)]])
        self.scale_ = max(
            float(fit_weights(folds, np.array([expected]), penalty).parameters[0]), 0.01
        )

    def _scaled(self, utilities: np.ndarray) -> np.ndarray:
        return (self.scale_ or 1) * utilities
