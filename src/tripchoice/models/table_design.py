"""Features as trees and networks take them: a number or a category code for each term."""

from functools import cached_property
from typing import Self

import numpy as np

from tripchoice.choice.columns import Category, as_category, raw
from tripchoice.choice.operations import Trait
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term
from tripchoice.config import Settings
from tripchoice.saveable import saveable

_MOST_LEVELS = 250
_FEWEST_SESSIONS = 5
_LARGEST = 1e30


def frequent_levels(
    sets: ChoiceSets, column: Category, most: int, fewest_sessions: int
) -> list[str]:
    """The levels of a per-offer category that appear in enough sessions to learn from, most frequent first."""
    once_a_session = sets.groups.by_pieces(
        lambda groups, codes: codes[groups.distinct(codes)], column.codes
    )
    sessions = np.bincount(once_a_session, minlength=len(column.levels))
    ranked = np.argsort(-sessions, kind="stable")[:most]
    return [column.levels[code] for code in ranked if sessions[code] >= fewest_sessions]


def level_codes(term: Term, sets: ChoiceSets, levels: list[str]) -> np.ndarray:
    """Each offer's position in `levels`, or -1, even where the table to score holds the term as numbers."""
    return as_category(term.values(sets)).recode(levels)


@saveable("table_design")
class TableDesign(Settings):
    """Terms as the rows of a matrix: a number or a category's code for each."""

    terms: list[Term]
    levels: dict[str, list[str]]
    """The known levels of each categorical term. Rare and unseen ones count as missing."""

    @classmethod
    def fit(cls, sets: ChoiceSets, terms: list[Term]) -> Self:
        """Learn how to encode some terms.

        Args:
            sets: the training data, which settles the levels.
            terms: what to encode.

        Returns:
            The design, which a model can keep and save.
        """
        levels = {}
        for term in terms:
            column = term.values(sets) if term.has(Trait.CATEGORICAL) else None
            if isinstance(column, Category):
                levels[term.name] = frequent_levels(
                    sets, column, _MOST_LEVELS, min(_FEWEST_SESSIONS, len(sets))
                )
        return cls(terms=terms, levels=levels)

    @cached_property
    def names(self) -> list[str]:
        """The name of each term."""
        return [term.name for term in self.terms]

    def matrix(self, sets: ChoiceSets) -> np.ndarray:
        """The encoded terms.

        Args:
            sets: the sessions to encode.

        Returns:
            An array of shape (terms, offers) in single precision, with NaN for missing.
        """
        matrix = np.empty((len(self.terms), sets.n_offers), dtype=np.float32)
        with np.errstate(over="ignore"):
            for row, term in zip(matrix, self.terms, strict=True):
                if term.name in self.levels:
                    row[:] = level_codes(term, sets, self.levels[term.name])
                    row[row < 0] = np.nan
                else:
                    row[:] = raw(term.values(sets))
        return matrix.clip(-_LARGEST, _LARGEST, out=matrix)
