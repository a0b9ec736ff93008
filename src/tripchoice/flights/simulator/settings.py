"""What the simulator can be asked for. This module is light: it imports no numerical library."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, model_validator

from tripchoice.config import Settings


class SimulatorSettings(Settings):
    """`world_seed` fixes markets, schedules and tastes; `seed` and the dates draw travellers from that world."""

    sessions: int = Field(default=3000, ge=1)
    """Searches that end in a booking which is not cancelled."""
    seed: int = Field(default=0, ge=0)
    start: date = Field(default=date(2026, 3, 2), ge=date(1990, 1, 1), le=date(2080, 1, 1))
    """The first day of searches, in UTC. The default four weeks hold the American and European clock changes."""
    days: int = Field(default=28, ge=1, le=3660)

    world_seed: int = Field(default=0, ge=0)
    markets: int = Field(default=100, ge=1, le=10_000)
    """Origin and destination pairs, of skewed size. A larger world holds the markets of a smaller one."""
    offices: int = Field(default=40, ge=2, le=100_000)
    largest_office_share: float = Field(default=0.15, ge=0, le=1)

    travellers: Literal["realistic", "two_classes", "logit"] = "realistic"
    """`two_classes` follow a latent class logit and `logit` a plain one, both linear, so that answers are exact."""
    price_sensitivity: float = Field(default=1.0, ge=0)
    """Multiplies every taste for price. The offers stay the same."""
    price_sensitivity_from: date | None = None
    """The day on which `price_sensitivity` takes effect; it is 1 before."""
    demand_pricing: bool = False
    """Fares rise with an appeal that the logs do not show, and with the instrument `cost_shifter`, which they do."""
    position_effect: float = Field(default=0.0, ge=0)
    """Utility lost per unit of log(position). Above 0, offers are shown in a shuffled order, which is logged."""
    walk_away: bool = False
    """Travellers weigh the offers against booking nothing, and fares are high where demand is.

    `sessions` and `browsing` then hold on average, and `browsing` counts those who walk away.
    """
    robots: float = Field(default=0.3, ge=0, le=100)
    """With `walk_away` and `noise`, the searches that robots make for each traveller."""

    browsing: float = Field(default=1.5, ge=0, le=1000)
    """Searches that are never booked, for each one that is."""
    noise: bool = True
    """Make the logs as hard to match as real ones. The travellers and their choices stay the same."""
    fare_drift: float = Field(default=0.028, ge=0, le=0.5)
    """With `noise`, the standard deviation of the log fare by which each offer of an unbooked search is moved."""
    local_currencies: bool = False
    """Offices quote in their own currency, not all in euros."""
    bookings: Literal["full", "midt", "midt_dates"] = "full"
    """`midt` has a row per direction and no price, flight number or time of booking; `midt_dates` no times at all."""

    @model_validator(mode="after")
    def _let_some_walk_away(self) -> Self:
        if self.walk_away and self.browsing < 0.01:
            raise ValueError("with walk_away, browsing must be at least 0.01, or nobody walks away")
        return self
