"""The settings of the hotel simulator and of the study's preparation. Light to import."""

from datetime import date

from pydantic import Field, NonNegativeInt, PositiveInt

from tripchoice.config import Settings, Share


class SimulatorSettings(Settings):
    """What the hotel simulator draws."""

    rows: PositiveInt = 8_000
    seed: NonNegativeInt = 0
    """Draws other users from the same world."""
    destinations: PositiveInt | None = None
    """Unset: grows with the rows, to 59,000 at 37 million."""
    start: date = date(2013, 1, 1)
    days: PositiveInt = 730
    booking_share: Share = 0.25
    """The real file has 0.08."""
    taste_shift: float = Field(default=0, ge=0, le=1)
    """The share of users who now favour other hotels, for trying the drift check."""


class StudySettings(Settings):
    rows: PositiveInt = 100_000
    """Downsample to this many rows, keeping the clusters' priors."""
    components: PositiveInt = 12
    seed: NonNegativeInt = 0
