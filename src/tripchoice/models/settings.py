"""What the settings of all families share."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.choice.terms import Term
from tripchoice.config import Settings

Depth = Literal["given", "relative", "rivals", "curves"]
Share = Annotated[float, Field(gt=0, le=1)]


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


class TuneSettings(Settings):
    seconds: PositiveFloat = 60
    """No trial starts after this long."""
    trials: PositiveInt = 100
    """The most trials. A search that ends on this limit, not on time, is the same on every run."""
    seed: NonNegativeInt = 0
