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
        """A choice model's entry may also say how it is fitted, which is no setting of its family."""
        fitting = self.fitting(name)
        entry = {key: value for key, value in self.models[name].items() if key not in fitting}
        return Variant.parse(name, entry)

    def fitting(self, name: str) -> dict[str, Any]:
        """One model's `tune`, a budget for searching its settings, and `spark`, as far as it has them."""
        entry = self.models[name]
        kinds: dict[str, type[Settings]] = {"tune": TuneSettings, "spark": SparkSettings}
        return {
            key: kind.parse(entry[key], f"{name}.{key}")
            for key, kind in kinds.items()
            if key in entry
        }
