"""What the params.yaml of every pipeline has: its models, the modules that define any, and how they are compared."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tripchoice.config import Settings
from tripchoice.models.plugins import import_plugins
from tripchoice.models.variants import Variant

Entry = Annotated[dict[str, Any], BeforeValidator(lambda settings: settings or {})]


class EvaluateSettings(Settings):
    bootstrap_draws: int = Field(default=1000, ge=100)


class PipelineParams(Settings):
    domain: ClassVar[str] = ""

    plugins: list[str] | None = None
    """Modules that register families. They are imported when these settings are read."""
    models: dict[str, Entry] = Field(min_length=1)
    """The settings of each model, with its `family` if that is not its name."""
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)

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

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        import_plugins(self.plugins or [])
        for name in self.models:
            self.variant(name)
        return self
