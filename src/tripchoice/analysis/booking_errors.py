"""How the errors of a model's estimates carry over to the chance of a booking.

The constant, the context and the markets were fitted to the offers as they are, and would make up for an error in
the tastes or the dissimilarity there. So those errors bear only on how the chance responds to a change in the offers,
and today's level has errors of its own.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from tripchoice.analysis.intervals import square_root
from tripchoice.analysis.offers import chunks, draw_sessions, repriced
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel
from tripchoice.models.conversion.conversion import INCLUSIVE

_SESSIONS_FOR_SLOPE = 1_000
_FARE_STEP = 0.01


class BookingErrors:
    """Loadings, as `Uncertainty` explains them, on the errors of the choice and then on those of conversion alone.

    Args:
        model: one that has `conversion_`.
        today: sessions from its `sets_from`, before any change.
        root: of the covariance of the logit's estimates, with a row for each error.
        choice_errors: how many errors the choice among the offers has: those of `root`, then any others.
        loadings: gives those of anything that is read from the logit, on the errors of `root`.
    """

    def __init__(
        self,
        model: ChoiceModel,
        today: ChoiceSets,
        root: np.ndarray,
        choice_errors: int,
        loadings: Callable[[Callable[..., np.ndarray]], np.ndarray],
    ) -> None:
        assert model.conversion_ is not None
        self.model, self.conversion, self.today = model, model.conversion_, today
        self._root, self._loadings = root, loadings
        self._places = pd.Index(today.ids)
        levels = len(self.conversion.level_loadings(today.span(0, 1)))
        self._of_dissimilarity = choice_errors
        self._of_levels = slice(choice_errors + 1, choice_errors + 1 + levels)
        appeal = self.conversion.appeal
        self._appeal_root = np.zeros((0, 0)) if appeal is None else square_root(appeal.covariance_)
        self.count = self._of_levels.stop + len(self._appeal_root)
        """Of all the errors."""

    @cached_property
    def of_dissimilarity(self) -> np.ndarray:
        """A loading on each error."""
        conversion = self.conversion
        # A stated elasticity makes up for any error in the taste for price.
        if conversion.stated_elasticity_ is not None:
            return -conversion.dissimilarity * self._of_fare_response()
        loadings = np.zeros(self.count)
        if conversion.with_tastes_ is not None and conversion.appeal is None and len(self._root):
            shared = np.linalg.lstsq(self._root.T, conversion.with_tastes_)[0]
            loadings[: len(shared)] = shared
        unshared = conversion.dissimilarity_variance - float(loadings @ loadings)
        loadings[self._of_dissimilarity] = np.sqrt(max(unshared, 0))
        return loadings

    def _of_fare_response(self) -> np.ndarray:
        """Of the log of the fall in inclusive values when all fares rise."""
        sample = self.today.take(draw_sessions(self.today, _SESSIONS_FOR_SLOPE))
        dearer = repriced(sample, 1 + _FARE_STEP)
        weight = sample.weight * self.model.booking_chances(sample)
        change = (self.model.inclusive_values(dearer) - sample.held[INCLUSIVE]) @ weight
        loadings = (self.of_inclusive_values(dearer) - self.of_inclusive_values(sample)) @ weight
        return loadings / change if change else loadings

    def of_inclusive_values(self, sets: ChoiceSets) -> np.ndarray:
        """(errors, sessions)."""
        loadings = np.zeros((self.count, len(sets)))
        appeal = self.conversion.appeal
        if appeal is None:
            loadings[: len(self._root)] = self._loadings(lambda logit: logit.inclusive_values(sets))
        elif len(self._appeal_root):
            gradients = np.hstack([appeal.gradients(chunk) for chunk, _ in chunks(sets)])
            loadings[self._of_levels.stop :] = self._appeal_root @ gradients
        return loadings

    def of_log_odds(self, sets: ChoiceSets) -> np.ndarray:
        """(errors, sessions), for some of today's sessions with their offers changed or not."""
        today = self.today.take(self._places.get_indexer(sets.ids))
        change = self.model.inclusive_values(sets) - today.held[INCLUSIVE]
        loadings = np.outer(self.of_dissimilarity, change)
        loadings[self._of_levels] += self.conversion.level_loadings(sets)
        if not np.allclose(change, 0, atol=1e-9):
            of_change = self.of_inclusive_values(sets) - self.of_inclusive_values(today)
            loadings += self.conversion.dissimilarity * of_change
        return loadings
