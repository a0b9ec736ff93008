"""The schema of hotels/params.yaml."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, field_validator

from tripchoice.config import Settings
from tripchoice.errors import suggest
from tripchoice.hotels.settings import MODEL_SETTINGS, SimulatorSettings, StudySettings


class SourceSettings(Settings):
    kind: Literal["simulator", "events"] = "simulator"
    events: str = "inputs/events"
    destinations: str = "inputs/destinations"
    encoding: str | None = None


class SplitSettings(Settings):
    by: Literal["time", "user"] = "time"
    test_share: float = Field(default=0.2, gt=0, le=0.5)
    fold: NonNegativeInt = 1


class EvaluateSettings(Settings):
    bootstrap_draws: int = Field(default=1000, ge=100)


class HotelParams(Settings):
    source: SourceSettings = Field(default_factory=SourceSettings)
    simulator: SimulatorSettings = Field(default_factory=SimulatorSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    models: dict[str, dict[str, Any] | None] = Field(min_length=1)
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)

    @field_validator("models")
    @classmethod
    def _check_models(cls, models: dict[str, Any]) -> dict[str, Any]:
        for name, settings in models.items():
            if name not in MODEL_SETTINGS:
                raise ValueError(f"unknown model '{name}'. {suggest(name, MODEL_SETTINGS)}")
            MODEL_SETTINGS[name].parse(settings, name)
        return models
