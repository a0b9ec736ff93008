"""The fares that may change: whose they are, what they cost, and how far they may move."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tripchoice.analysis.offers import price_column, repriced
from tripchoice.choice.columns import raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.base import ChoiceModel
from tripchoice.models.linear_design import Variations
from tripchoice.models.parallel import as_they_come

HELD = -1
"""The owner of an offer whose fare stays as it is."""
_CELLS_AT_ONCE = 25_000


@dataclass(frozen=True)
class Fares:
    """Some sessions, with a value for each offer. Fares are handled as multiples of today's."""

    sets: ChoiceSets
    owners: np.ndarray
    """Each seller is a number from 0, and sets its fares for its own profit."""
    costs: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @cached_property
    def today(self) -> np.ndarray:
        """The fares, with 0 for a blank one."""
        return np.nan_to_num(raw(self.sets.features[price_column(self.sets)]))

    @cached_property
    def moves(self) -> np.ndarray:
        """A mask of the offers that have an owner."""
        return self.owners != HELD

    @cached_property
    def has_rival_owners(self) -> bool:
        """Whether the fares of several sellers move."""
        return bool(np.ptp(self.owners[self.moves]))

    def at(self, multiples: np.ndarray | float) -> ChoiceSets:
        """The offers with other fares, which every term will follow."""
        sets = repriced(self.sets, multiples)
        sets.memo[Variations] = self._variations
        return sets

    @cached_property
    def _variations(self) -> Variations:
        return Variations(price_column(self.sets), {})

    def margins(self, multiples: np.ndarray) -> np.ndarray:
        """What a booking earns its owner."""
        return (self.today * multiples - self.costs) * self.moves

    def profits(self, multiples: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Of each session, for all owners together."""
        return self.sets.groups.sum(probabilities * self.margins(multiples))

    def within_bounds(self, multiples: np.ndarray | float) -> np.ndarray:
        """The nearest multiples that are allowed. A held fare has 1."""
        return np.where(self.moves, np.clip(multiples, self.lowest, self.highest), 1.0)

    def batches(self, classes: int = 1) -> list[np.ndarray]:
        """The sessions in which a fare moves, so few at a time that each class's utilities stay in the cache."""
        groups = self.sets.groups
        sessions = np.flatnonzero(groups.max(self.moves))
        spans = Groups.from_sizes(groups.sizes[sessions]).spans(max(_CELLS_AT_ONCE // classes, 1))
        return [sessions[start:stop] for start, stop in spans]

    def take(self, sessions: np.ndarray) -> tuple["Fares", np.ndarray]:
        """Those of the sessions at some positions, and the rows of their offers."""
        rows = self.sets.groups.rows_of(sessions)[0]
        per_offer = {
            name: getattr(self, name)[rows] for name in ("owners", "costs", "lowest", "highest")
        }
        return replace(self, sets=self.sets.take(sessions), **per_offer), rows


class Scorer:
    """The model's own probabilities, for many sets of fares."""

    def __init__(self, model: ChoiceModel, fares: Fares) -> None:
        self.model = model
        self._each: Callable[..., Iterator[Any]] = as_they_come if model.scores_in_threads else map
        self.parts = [fares.take(sessions) for sessions in fares.batches()]

    def probabilities(self, multiples: np.ndarray) -> np.ndarray:
        """Of each offer, but 0 in the sessions where no fare moves."""
        probabilities = np.zeros(len(multiples))

        def score(part: tuple[Fares, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            fares, rows = part
            return rows, self.model.probabilities(fares.at(multiples[rows]))

        for rows, values in self._each(score, self.parts):
            probabilities[rows] = values
        return probabilities
