"""What the params.yaml of every pipeline has: its models, the modules that define any, and how they are compared."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from tripchoice.config import Settings, read_yaml
from tripchoice.errors import naming_file
from tripchoice.models.plugins import import_plugins
from tripchoice.models.variants import Variant

Entry = Annotated[dict[str, Any], BeforeValidator(lambda settings: settings or {})]


class EvaluateSettings(Settings):
    bootstrap_draws: int = Field(default=1000, ge=100)


class TuneSettings(Settings):
    seconds: PositiveFloat = 60
    """No trial starts after this long."""
    trials: PositiveInt = 100
    """The most trials. A search that ends on this limit, not on time, is the same on every run."""
    seed: NonNegativeInt = 0


class PipelineParams(Settings):
    domain: ClassVar[str] = ""

    plugins: list[str] | None = None
    """Modules that register families. """
    models: dict[str, Entry] = Field(min_length=1)
    """The settings of each model, with its `family` if that is not its name."""
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)

    @classmethod
    def parse(cls, values: Any, source: object) -> Self:
        """As `Settings.parse`. It also imports the plugins, and checks each model against its family."""
        params = super().parse(values, source)
        with naming_file(source):
            import_plugins(params.plugins or [])
            for name in params.models:
                params.variant(name)
        return params

    @classmethod
    def for_stage(cls) -> Self:
        """The params.yaml of the current folder, with no family imported. The stage `plugins` checks the models."""
        return super().parse(read_yaml("params.yaml"), "params.yaml")

    def variant(self, name: str) -> Variant:
        """The family and settings of one of `models`."""
        return Variant.parse(name, self.models[name], self.domain)

    @field_validator("models", mode="before")
    @classmethod
    def _require_keys(cls, models: Any) -> Any:
        if not isinstance(models, dict):
            raise ValueError("list each model as a key, such as `boosted: {}`")
        if len({str(name).lower() for name in models}) < len(models):
            raise ValueError(
                "two names differ only in case, and would share a file on some systems. Rename one"
            )
        return models
