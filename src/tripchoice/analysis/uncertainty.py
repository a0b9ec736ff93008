"""How the errors of a model's estimates carry over to its answers, by the delta method.

The errors are written as independent standard normal ones. An answer's `loadings` are its derivatives in those, so
its standard error is their norm, and the loadings of a sum or a difference are the sum or the difference of theirs.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from tripchoice.analysis.booking_errors import BookingErrors
from tripchoice.analysis.intervals import square_root
from tripchoice.analysis.offers import chunks, draw_sessions
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.base import ChoiceModel
from tripchoice.models.families.segmented import Segmented
from tripchoice.models.linear_design import LinearDesign

_STEP = 1e-4  # of a standard error
_CELLS_PER_CHUNK = 3_000_000
_SESSIONS_FOR_INFORMATION = 500
_SLOWER_BY_DIFFERENCES = 5


@runtime_checkable
class Parametric(Protocol):
    """What a family needs in order to have intervals of its own.

    It may also have `utility_gradients(sets)`, of shape (estimates, offers), which saves taking differences. One with
    several classes has a row of `coefficients_` for each, and `class_shares(sets)`, of shape (classes, sessions).
    """

    design_: LinearDesign
    coefficients_: np.ndarray
    """The mean taste for each column of the design."""
    estimates_: np.ndarray

    @property
    def covariance(self) -> np.ndarray:
        """Of the estimates: clustered in a panel, and robust under weights."""
        ...

    def with_estimates(self, estimates: np.ndarray) -> Self:
        """A copy that scores with other estimates."""
        ...

    def utilities(self, sets: ChoiceSets) -> np.ndarray:
        """A utility for each offer."""
        ...

    def inclusive_values(self, sets: ChoiceSets) -> np.ndarray:
        """How good each session's offers are together."""
        ...


class Uncertainty:
    """Of a parametric model, pooled or by market. `sets` are sessions like those that it learnt from."""

    def __init__(self, model: ChoiceModel, logit: Parametric, sets: ChoiceSets) -> None:
        self.model, self.logit, self.sets = model, logit, sets
        self.root = square_root(logit.covariance)
        self.by_market = model if isinstance(model, Segmented) and model.deviations_.any() else None
        of_markets = 0 if self.by_market is None else len(self.by_market.design_.parameters)
        self._choice_errors = len(self.root) + of_markets

    @cached_property
    def booking(self) -> BookingErrors | None:
        """The errors of the chance of a booking, for a model whose travellers can book nothing."""
        if self.model.conversion_ is None:
            return None

        today = self.model.holding(self.sets)
        return BookingErrors(self.model, today, self.root, self._choice_errors, self.loadings)

    def affordable(self, offers: int) -> int:
        """How many offers to take gradients on, given the number that is affordable where they are exact."""
        return (
            offers if hasattr(self.logit, "utility_gradients") else offers // _SLOWER_BY_DIFFERENCES
        )

    @cached_property
    def _nudged(self) -> list[Parametric]:
        return [
            self.logit.with_estimates(self.logit.estimates_ + _STEP * error) for error in self.root
        ]

    def loadings(self, read: Callable[[Parametric], np.ndarray]) -> np.ndarray:
        """Of any array that can be read from the pooled model, with the errors along a new first axis."""
        values = read(self.logit)
        differences = [read(model) - values for model in self._nudged]
        return np.reshape(differences, (len(self.root), *values.shape)) / _STEP

    def market_loadings(
        self, terms: np.ndarray, sets: ChoiceSets, sessions: np.ndarray
    ) -> np.ndarray:
        """Of utilities with these (design columns, cases), on the errors of each market's own coefficients.

        Markets share the rows, each with random signs, so that their errors add up as independent ones do.
        """
        if self.by_market is None:
            return np.zeros((0, len(sessions)))
        directions, information = self._market_directions
        number = sets.markets.recode(self.by_market.markets_)
        learnt_from = np.append(self.by_market.market_mass_, 0)[number]
        spread = 1 / np.sqrt(1 + np.outer(information, learnt_from))
        keys = pd.util.hash_array(np.array(sets.markets.levels, dtype=object))[sets.markets.codes]
        bits = (
            pd.util.hash_array(
                (keys + np.arange(len(directions), dtype=np.uint64)[:, None]).ravel()
            )
            % 2
        )
        spread *= np.where(bits.reshape(spread.shape), 1, -1)
        return directions @ terms[: len(directions)] * spread[:, sessions]

    @cached_property
    def _market_directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Independent directions in which a market may differ, and what one choice tells of each."""
        assert self.by_market is not None
        sets = self.sets.take(draw_sessions(self.sets, _SESSIONS_FOR_INFORMATION)).canonical()
        shares = sets.groups.softmax(self.model.utilities(sets))
        prior = 1 / np.sqrt(self.by_market.prior_precision_)
        x = self.by_market.design_.matrix(sets) * prior[:, None]
        x -= sets.groups.spread(sets.groups.sum(x * shares))
        information, directions = np.linalg.eigh((x * shares) @ x.T / len(sets))
        return directions.T * prior, information.clip(0)

    def of_totals(
        self, sets: ChoiceSets, amounts: np.ndarray, cells: np.ndarray, count: int
    ) -> np.ndarray:
        """The loadings of sum(amount * probability) over the offers of each cell.

        Args:
            sets: the offers. Where travellers can book nothing, they are of this study's sessions.
            amounts: (kinds, offers), such as the bookings and the revenue that each offer would bring if chosen.
            cells: a number for each offer.
            count: the number of cells.

        Returns:
            An array of shape (kinds, errors, cells).
        """
        errors = self._choice_errors if self.booking is None else self.booking.count
        totals = np.zeros((len(amounts), errors, count))
        for chunk, rows in chunks(sets, _CELLS_PER_CHUNK // (1 + errors)):
            order = np.argsort(cells[rows], kind="stable")
            runs = Groups.from_runs(cells[rows][order])
            loadings = self._of_probabilities(chunk).take(order, axis=1)
            for total, amount in zip(totals, amounts[:, rows], strict=True):
                total[:, cells[rows][order][runs.starts]] += runs.sum(loadings * amount[order])
        return totals

    def of_totals_by_sample(
        self,
        sets: ChoiceSets,
        stands_for: np.ndarray,
        amounts: np.ndarray,
        cells: np.ndarray,
        count: int,
    ) -> np.ndarray:
        """As `of_totals`, from a sample in which each session `stands_for` so many, or else 0."""
        scale = sets.groups.spread(stands_for)
        drawn = scale > 0
        sample = sets.take(stands_for > 0)
        return self.of_totals(sample, amounts[:, drawn] * scale[drawn], cells[drawn], count)

    def _of_probabilities(self, sets: ChoiceSets) -> np.ndarray:
        if hasattr(self.logit, "utility_gradients"):
            loadings = self.root @ self.logit.utility_gradients(sets)
        else:
            loadings = self.loadings(lambda model: model.utilities(sets))
        if self.by_market is not None:
            terms = self.by_market.design_.matrix(sets)
            loadings = np.vstack([loadings, self.market_loadings(terms, sets, sets.groups.index)])
        shares = sets.groups.softmax(self.model.utilities(sets))
        loadings -= sets.groups.spread(sets.groups.sum(loadings * shares))
        if self.booking is None:
            return loadings * shares
        chances = self.model.booking_chances(sets)
        of_logs = sets.groups.spread(self.booking.of_log_odds(sets) * (1 - chances))
        of_logs[: len(loadings)] += loadings
        return of_logs * (shares * sets.groups.spread(chances))
