"""The schema of params.yaml."""

from datetime import date
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from tripchoice.config import Settings
from tripchoice.errors import suggest
from tripchoice.flights.logs.settings import ExtractSettings, MatchSettings
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.models.catalogue import family, family_names
from tripchoice.models.settings import TuneSettings


class SourceSettings(Settings):
    kind: Literal["simulator", "logs", "sessions"] = "simulator"
    searches: str = "inputs/searches"
    bookings: str = "inputs/bookings"
    sessions: str = "inputs/sessions"
    layout: str | dict[str, Any] = "flights"
    """Of `sessions`: a name, a YAML file, or the layout itself."""
    instrument: str | None = None
    """A column that moves the price and nothing else, for a control function."""


class SplitSettings(Settings):
    since: date | None = None
    until: date | None = None
    test_share: float = Field(default=0.2, gt=0, le=0.5)
    fold: NonNegativeInt = 0


class SegmentSettings(Settings):
    enabled: bool = True
    min_sessions: PositiveInt = 20
    shrinkage: PositiveFloat | Literal["auto"] = "auto"


class EvaluateSettings(Settings):
    bootstrap_draws: int = Field(default=1000, ge=100)


class Params(Settings):
    source: SourceSettings = Field(default_factory=SourceSettings)
    simulator: SimulatorSettings = Field(default_factory=SimulatorSettings)
    extract: ExtractSettings = Field(default_factory=ExtractSettings)
    match: MatchSettings = Field(default_factory=MatchSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    segment: SegmentSettings = Field(default_factory=SegmentSettings)
    models: dict[str, dict[str, Any]] = Field(min_length=1)
    """Each model's settings, and optionally `tune`."""
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)

    @field_validator("models", mode="before")
    @classmethod
    def _check_models(cls, models: Any) -> Any:
        if not isinstance(models, dict):
            raise ValueError("list each model as a key, such as `mnl: {}`")
        models = {name: settings or {} for name, settings in models.items()}
        for name, settings in models.items():
            if name not in family_names():
                raise ValueError(f"unknown model '{name}'. {suggest(str(name), family_names())}")
            if isinstance(settings, dict):
                family(name).settings_type.parse({key: value for key, value in settings.items() if key != "tune"}, name)
                TuneSettings.parse(settings.get("tune"), f"{name}.tune")
        return models
