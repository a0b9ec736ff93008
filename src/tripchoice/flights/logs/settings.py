"""What extraction and matching can be asked for. This module is light: it imports no numerical library."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from tripchoice.config import Settings
from tripchoice.flights.logs.layouts import LogLayout

Currency = Annotated[str, StringConstraints(to_upper=True, pattern="^[A-Za-z]{3}$")]


class EngineSettings(Settings):
    engine: Literal["duckdb", "spark"] = "duckdb"
    spark_master: str = "local[*]"
    """A master URL, or sc://HOST:PORT for Spark Connect. The executors must have tripchoice installed."""
    spark_options: dict[str, str | int | bool] = Field(default_factory=dict)
    """More Spark configuration, such as `spark.executor.memory`."""
    memory_mb: int = Field(default=600, ge=200)
    """DuckDB's working memory. What does not fit goes to scratch files beside the output."""


class ExtractSettings(EngineSettings):
    """How raw logs are read."""

    search_layout: str | LogLayout = "auto"
    """`standard`, `amadeus`, a YAML file or the layout itself. `auto` picks among the first two."""
    booking_layout: str | LogLayout = "auto"
    """`standard`, `midt`, a YAML file or the layout itself. `auto` picks among the first two."""
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    """How to read 03/04/2026 in a file whose other dates do not tell."""
    encoding: str | None = None
    """Of text files that are not in UTF-8, such as `cp1251`."""
    max_reject_share: float = Field(default=0.05, ge=0, le=1)
    """Extraction fails when more than this share of the searches' or the bookings' rows is rejected."""

    @property
    def layout_files(self) -> list[str]:
        """The layouts that are given by a name or a path."""
        return [
            layout
            for layout in (self.search_layout, self.booking_layout)
            if isinstance(layout, str)
        ]


class MatchSettings(EngineSettings):
    """How bookings are matched to searches."""

    window_hours: float = Field(default=24, gt=0, le=24 * 31)
    """The longest time from a search to its booking."""
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    """A booking whose best search is less likely than this stays unmatched, as `ambiguous`."""
    check_clocks: bool = True
    """Stop when the delays from search to booking show that the two logs are on different clocks."""
    unbooked: float = Field(default=0, ge=0, le=1)
    """The share of the shopping trips without a booking that become sessions too. At 0, none does."""
    repeat_hours: float | None = Field(default=None, gt=0, le=24 * 31)
    """With `unbooked`, the longest pause within one shopping trip. By default, `window_hours`."""
    robot_searches: int = Field(default=50, ge=1)
    """With `unbooked`, no one traveller makes more searches than this in a day."""
    currency: Currency = "EUR"
    """The currency that `rates` convert to."""
    rates: dict[Currency, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(
        default_factory=dict
    )
    """What one unit of each other currency is worth in `currency`, as in `{USD: 0.92}`."""

    @property
    def all_rates(self) -> dict[str, float]:
        """The rates, with 1 for the currency that they convert to."""
        return {**self.rates, self.currency: 1.0}


class LogSettings(Settings):
    """The file behind `--settings`: the two sections as they stand in params.yaml."""

    extract: ExtractSettings = Field(default_factory=ExtractSettings)
    match: MatchSettings = Field(default_factory=MatchSettings)
