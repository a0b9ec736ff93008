"""What every choice model answers about booking at all, from its utilities and its `Conversion`."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.conversion.appeal import Appeal
from tripchoice.models.conversion.conversion import INCLUSIVE, OUTSIDE, Conversion, expit
from tripchoice.models.parallel import in_chunks
from tripchoice.models.protocol import Model


class BookingModel(Model):
    """P(offer) = P(booking) * the softmax of the utilities."""

    scores_in_threads: ClassVar[bool] = False
    """Whether `_utilities` is plain NumPy, with no threads of its own."""
    conversion_: Conversion | None = None
    """The chance of a booking. None: every traveller books one of the offers."""

    def probabilities(self, sets: ChoiceSets) -> np.ndarray:
        """The probability that each offer is booked. Like `utilities`, it takes any values.

        Args:
            sets: from `sets_from`, perhaps with other values or fewer offers since.

        Returns:
            A value per offer, in the order of `sets`.

        Raises:
            FitError: as `utilities` does.
        """
        shares = sets.groups.softmax(self.utilities(sets))
        if self.conversion_ is None:
            return shares
        return shares * sets.groups.spread(self.booking_chances(sets))

    def booking_chances(self, sets: ChoiceSets) -> np.ndarray:
        """The probability that each session ends in a booking.

        Args:
            sets: from `sets_from`, perhaps with other values or fewer offers since.

        Returns:
            A value per session.
        """
        return expit(self.booking_log_odds(sets))

    def booking_log_odds(self, sets: ChoiceSets) -> np.ndarray:
        """The dissimilarity times the inclusive value, less the outside utility.

        Args:
            sets: from `sets_from`, perhaps with other values or fewer offers since.

        Returns:
            A value per session, which is infinite for a model without `conversion_`.
        """
        if self.conversion_ is None or not len(sets):
            return np.full(len(sets), np.inf)
        inclusive = self.inclusive_values(sets)
        return self.conversion_.dissimilarity * inclusive - self._outside(sets, inclusive)

    def inclusive_values(self, sets: ChoiceSets) -> np.ndarray:
        """How good each session's offers are together: the expected utility of the best one.

        Args:
            sets: from `sets_from`, perhaps with other values or fewer offers since.

        Returns:
            A value per session.
        """
        self.require_fitted()
        appeal = None if self.conversion_ is None else self.conversion_.appeal
        return self._read_inclusive(sets, appeal)

    def outside_utilities(self, sets: ChoiceSets) -> np.ndarray:
        """The utility of booking nothing.

        Args:
            sets: from `sets_from`. What is changed in their offers since makes no difference.

        Returns:
            A value per session, which is minus infinity for a model without `conversion_`.
        """
        if self.conversion_ is None:
            return np.full(len(sets), -np.inf)
        return self.holding(sets).held[OUTSIDE]

    def holding(self, sets: ChoiceSets) -> ChoiceSets:
        """The sets with their outside utilities, which then stay as they are while an analysis changes the offers.

        Args:
            sets: the offers as they are today. Any outside utilities that they hold already are kept.

        Returns:
            The sessions, unchanged for a model without `conversion_`.
        """
        if self.conversion_ is None or OUTSIDE in sets.held or not len(sets):
            return sets
        inclusive = self.inclusive_values(sets)
        held = {INCLUSIVE: inclusive, OUTSIDE: self._outside(sets, inclusive)}
        return replace(sets, held=held)

    def with_outside_utility(self, utility: float = 0.0, *, dissimilarity: float = 1.0) -> Self:
        """A copy in which the model's own utilities compete with a stated one for booking nothing.

        Args:
            utility: of booking nothing. The family's utilities must have a level that makes sense beside it.
            dissimilarity: of the nest of all offers, above 0 and at most 1.

        Returns:
            The copy, whose log-odds of a booking are `dissimilarity * inclusive value - utility`.

        Raises:
            InputError: a figure is out of range.
        """
        if not (np.isfinite(utility) and 0 < dissimilarity <= 1):
            raise InputError(
                "The outside utility must be finite, and the dissimilarity above 0 and at most 1."
            )
        return self.sharing(Conversion.stated(dissimilarity, -utility))

    def sharing(self, conversion: Conversion | None) -> Self:
        """A shallow copy with another chance of a booking.

        Args:
            conversion: another model's, or None for travellers who all book.

        Returns:
            The copy.
        """
        self.require_fitted()
        changed = copy(self)
        changed._forget()
        vars(changed).update(self.learnt_state(), conversion_=conversion)
        return changed

    def _outside(self, sets: ChoiceSets, inclusive: np.ndarray) -> np.ndarray:
        assert self.conversion_ is not None
        if OUTSIDE in sets.held:
            return sets.held[OUTSIDE]
        prepared = self._prepared(sets)
        return self.conversion_.outside_utilities(prepared, inclusive, self.inclusive_values)

    def _read_inclusive(self, sets: ChoiceSets, appeal: Appeal | None) -> np.ndarray:
        read = self._inclusive_values if appeal is None else appeal.inclusive_values
        in_threads = self.scores_in_threads or appeal is not None
        offers = self._prepared(sets).undisplayed()
        return np.concatenate(in_chunks(read, offers, threads=in_threads), dtype=np.float64)

    def _inclusive_values(self, sets: ChoiceSets) -> np.ndarray:
        return sets.groups.normalise(np.asarray(self._utilities(sets), dtype=np.float64))[1]

    @abstractmethod
    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        """A utility for each offer, in the order of `sets`."""

    @abstractmethod
    def _prepared(self, sets: ChoiceSets) -> ChoiceSets:
        """With what the model adds to a table before it derives its terms."""
