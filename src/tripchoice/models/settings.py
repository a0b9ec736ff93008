"""What the settings of all families share."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from tripchoice.choice.terms import Term
from tripchoice.config import Settings

Depth = Literal["given", "relative", "rivals", "curves"]


class ModelSettings(Settings):
    """The settings that every family has. A family's own settings derive from these."""

    formula: str | None = None
    """The terms, in Wilkinson's notation. It replaces the recipe, unless `features` is given too."""
    features: Depth | list[Term] | None = None
    """How much the recipe derives from the columns, or the terms themselves. Unset: the family's usual depth."""
    conversion_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    """For a table of bookings alone: the share of searches that are booked."""
    market_elasticity: Annotated[float, Field(lt=0, allow_inf_nan=False)] | None = None
    """The % change in all bookings when every fare rises by 1%. Unset: learnt from the unbooked searches."""
    demand_controls: bool = True
    """Whether conversion is learnt within markets and dates, since fares are high where demand is."""


class Between(NamedTuple):
    """A range of a setting for tuning to search. It is of whole numbers if its ends are."""

    low: float
    high: float
    log: bool = False
