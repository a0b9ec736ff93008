"""The schema of params.yaml."""

from datetime import date
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.config import Settings
from tripchoice.decisions.settings import PricingSettings, ShortlistSettings
from tripchoice.flights.logs.settings import ExtractSettings, MatchSettings
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.models.params import EvaluateSettings, PipelineParams, TuneSettings
from tripchoice.models.variants import Variant
from tripchoice.spark.settings import SparkSettings

if TYPE_CHECKING:
    from tripchoice.choice.sets import Layout


class SourceSettings(Settings):
    kind: Literal["simulator", "logs", "sessions"] = "simulator"
    searches: str = "inputs/searches"
    bookings: str = "inputs/bookings"
    sessions: str = "inputs/sessions"
    layout: str | dict[str, Any] = "flights"
    """Of `sessions`: a name, a YAML file, or the layout itself."""
    instrument: str | None = None
    """A column that moves the price and nothing else, for a control function."""
    history: list[str] = Field(default_factory=list)
    """Columns that say who is choosing, in place of the layout's."""
    clicks: str | None = None
    """The column of clicks, in place of the layout's."""

    def session_layout(self, source: str) -> "Layout":
        """The layout of the sessions that the pipeline learns from. Errors in it are put down to `source`."""
        # These bring pandas, which several stages do without.
        from tripchoice.choice.sets import Layout
        from tripchoice.flights.layouts import find_layout

        given = self.layout if self.kind == "sessions" else "flights"
        layout = find_layout(given) if isinstance(given, str) else Layout.parse(given, source)
        roles = {"instrument": self.instrument, "history": self.history, "clicks": self.clicks}
        changes = {role: named for role, named in roles.items() if named}
        return Layout.parse(layout.model_dump() | changes, source) if changes else layout


class SplitSettings(Settings):
    since: date | None = None
    until: date | None = None
    test_share: float = Field(default=0.2, gt=0, le=0.5)
    fold: NonNegativeInt = 0


class SegmentSettings(Settings):
    enabled: bool = True
    min_sessions: PositiveInt = 20
    shrinkage: PositiveFloat | Literal["auto"] = "auto"


class ReportSettings(EvaluateSettings):
    pricing: PricingSettings = Field(default_factory=PricingSettings)
    shortlist: ShortlistSettings | None = None


class Params(PipelineParams):
    source: SourceSettings = Field(default_factory=SourceSettings)
    simulator: SimulatorSettings = Field(default_factory=SimulatorSettings)
    extract: ExtractSettings = Field(default_factory=ExtractSettings)
    match: MatchSettings = Field(default_factory=MatchSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    segment: SegmentSettings = Field(default_factory=SegmentSettings)
    evaluate: ReportSettings = Field(default_factory=ReportSettings)

    def variant(self, name: str) -> Variant:
        """A choice model may also have `tune` and `spark`, which are no settings of its family."""
        self.tuning(name)
        self.spark(name)
        return Variant.parse(
            name,
            {
                key: value
                for key, value in self.models[name].items()
                if key not in ("tune", "spark")
            },
        )

    def tuning(self, name: str) -> TuneSettings | None:
        """The budget for a search of one model's settings, if it has one."""
        entry = self.models[name]
        return TuneSettings.parse(entry["tune"], f"{name}.tune") if "tune" in entry else None

    def spark(self, name: str) -> SparkSettings | None:
        """The Spark that fits one model, if it names one."""
        entry = self.models[name]
        return SparkSettings.parse(entry["spark"], f"{name}.spark") if "spark" in entry else None
