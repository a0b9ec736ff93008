"""What the settings of all families share."""

from typing import Literal, NamedTuple

from tripchoice.choice.terms import Term
from tripchoice.config import Settings

Depth = Literal["given", "relative", "rivals", "curves"]


class ModelSettings(Settings):
    """The settings that every family has. A family's own settings derive from these."""

    formula: str | None = None
    """The terms, in Wilkinson's notation. It replaces the recipe, unless `features` is given too."""
    features: Depth | list[Term] | None = None
    """How much the recipe derives from the columns, or the terms themselves. Unset: the family's usual depth."""


class Between(NamedTuple):
    """A range of a setting for tuning to search. It is of whole numbers if its ends are."""

    low: float
    high: float
    log: bool = False
