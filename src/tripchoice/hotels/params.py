"""The schema of hotels/params.yaml."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from tripchoice.config import Settings
from tripchoice.hotels.settings import SimulatorSettings, StudySettings
from tripchoice.models.params import PipelineParams


class SourceSettings(Settings):
    kind: Literal["simulator", "events"] = "simulator"
    events: str = "inputs/events"
    destinations: str = "inputs/destinations"
    encoding: str | None = None


class SplitSettings(Settings):
    by: Literal["time", "user"] = "time"
    test_share: float = Field(default=0.2, gt=0, le=0.5)
    fold: NonNegativeInt = 1


class HotelParams(PipelineParams):
    domain = "hotels"

    source: SourceSettings = Field(default_factory=SourceSettings)
    simulator: SimulatorSettings = Field(default_factory=SimulatorSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    study: StudySettings = Field(default_factory=StudySettings)
