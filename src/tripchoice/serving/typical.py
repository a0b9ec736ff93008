"""What a saved model knows of the usual values of its columns. It holds no row of its training data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tripchoice.choice.keys import level_keys
from tripchoice.models.base import ChoiceModel
from tripchoice.models.likeness import Likeness

_FEWEST_SESSIONS = 5  # a level that fewer had could point at a person
_FEWEST_QUANTILES = 8  # a column with fewer is a count or a flag
_UNKNOWN = {"edges": [1.0, 2.0, 3.0], "below": [[0, 1 / 3, 2 / 3], [1 / 3, 2 / 3, 1]]}


class Typical:
    """Reads the summary of the training data that a model keeps for drift."""

    def __init__(self, model: ChoiceModel) -> None:
        self.profile: dict[str, Any] = getattr(model, "profile_", {"context": {}, "features": {}})
        expected = Likeness(model, model.layout_, self.profile, minds_units=False)
        self._summaries = expected.summaries
        self._levels = {column: list(levels.values()) for column, levels in expected.levels.items()}

    def is_mostly_blank(self, column: str) -> bool:
        return self._summaries.get(column, {}).get("missing", 0) > 0.5

    def levels(self, column: str, guesses: Iterable[str] = ()) -> list[str]:
        """The common values of a category, commonest first.

        The summary has only hashes of them, so they are found among the model's own levels and the `guesses`.
        """
        known = self._levels.get(column, [])
        summary = self._summaries.get(column, {})
        if "levels" not in summary:
            return known
        candidates = [*known, *guesses]
        by_key = dict(zip(level_keys(candidates).tolist(), candidates, strict=True))
        is_common = np.asarray(summary["shares"]) * self.profile["sampled"] >= _FEWEST_SESSIONS
        return [
            by_key[key]
            for key in np.asarray(summary["levels"])[is_common].tolist()
            if key in by_key
        ]

    def quantiles(self, column: str, shares: np.ndarray | float) -> np.ndarray:
        """The values that these shares of a numeric column lie below, to the decimals that it is written with."""
        values, below, up_to = self._distribution(column)
        if self.is_count(column):
            return values[np.searchsorted(up_to, shares).clip(max=len(values) - 1)]
        return self.rounded(column, np.interp(shares, (below + up_to) / 2, values))

    def median_of(self, offer: dict[str, Any], column: str) -> float | None:
        """Among offers of the same alternative, such as the bus, where the table has a few of those."""
        alternatives = self.profile.get("alternatives")
        if (
            not alternatives
            or column not in alternatives["medians"]
            or offer.get(alternatives["column"]) is None
        ):
            return None
        is_same = alternatives["levels"] == level_keys([offer[alternatives["column"]]])[0]
        medians = alternatives["medians"][column][is_same]
        return float(medians[0]) if np.isfinite(medians).any() else None

    def is_count(self, column: str) -> bool:
        """Whether it has only a few values, as a count or a flag has."""
        return len(self._distribution(column)[0]) < _FEWEST_QUANTILES

    def share_below(self, column: str, value: float) -> float:
        values, below, up_to = self._distribution(column)
        return float(np.interp(value, values, (below + up_to) / 2))

    def rounded(self, column: str, amounts: np.ndarray) -> np.ndarray:
        """Whole numbers for a column of whole numbers, and otherwise hundredths, or finer for a small unit."""
        values = self._distribution(column)[0]
        if not (values % 1).any():
            return np.round(amounts)
        return np.round(amounts, max(2, 2 - int(np.floor(np.log10(np.abs(values).max())))))

    def _distribution(self, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some values in order, and the shares of the column below each and up to each."""
        summary = self._summaries.get(column, {})
        summary = summary if "edges" in summary else _UNKNOWN
        below, up_to = np.asarray(summary["below"])
        return np.asarray(summary["edges"], dtype=np.float64), below, up_to
