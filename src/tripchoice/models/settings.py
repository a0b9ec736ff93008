"""The settings of each model family. Light to import, so that params.yaml is checked quickly."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.config import Settings

Features = Literal["given", "relative", "rivals", "curves"]
Share = Annotated[float, Field(gt=0, le=1)]


class RuleSettings(Settings):
    column: str | None = None
    """The column to sort by, in place of the layout's price or duration."""


class LogitSettings(Settings):
    ridge: NonNegativeFloat | Literal["auto"] | None = None
    """The L2 penalty on standardised coefficients. Unset: `auto` under an engineered layout, and else 0."""
    features: Features | None = None
    """Unset: `relative` under an engineered layout, and else `given`."""
    max_iterations: PositiveInt = 100


class MultinomialSettings(LogitSettings):
    interactions: bool = False
    """Let tastes vary with the context."""


class NestedSettings(LogitSettings):
    nest: str | None = None
    """`carrier`, `time_of_day`, `stops` or a feature's name. Unset: the carrier, or else the first category."""


class LatentClassSettings(LogitSettings):
    n_classes: PositiveInt | Literal["auto"] = "auto"
    max_classes: PositiveInt = 4
    """The most that `auto` tries."""
    n_starts: PositiveInt | None = None
    """Unset: random starts go on until the best optimum has been reached twice."""
    seed: NonNegativeInt = 0


class ForestSettings(Settings):
    trees: PositiveInt = 100
    max_depth: PositiveInt = 12
    min_leaf: PositiveInt = 20
    """The fewest offers in a leaf."""
    feature_share: Share = 0.25
    """The share of features that a split chooses from."""
    features: Features = "relative"
    seed: NonNegativeInt = 0


class BoostedSettings(Settings):
    max_trees: PositiveInt = 1000
    learning_rate: PositiveFloat | None = None
    """Unset: set by the number of sessions, as is `max_depth`."""
    max_depth: PositiveInt | None = None
    min_child_weight: NonNegativeFloat = 3
    l2: NonNegativeFloat = 20
    feature_share: Share = 0.4
    patience: PositiveInt = 15
    """Stop after this many trees with no gain on validation data."""
    monotone_price: bool = True
    features: Features = "rivals"
    seed: NonNegativeInt = 0


class EnsembleSettings(Settings):
    members: dict[str, dict[str, Any]] | None = None
    """Model names and their settings. Unset: lcm, boosted and attention, and on small tables also mnl and rf."""
    folds: Annotated[int, Field(ge=2)] = 4
    seed: NonNegativeInt = 0


class SegmentedSettings(Settings):
    model: str = "mnl"
    settings: dict[str, Any] = Field(default_factory=dict)
    """The settings of the pooled model."""
    min_sessions: PositiveInt = 20
    """Markets with fewer sessions are served by the pooled model."""
    shrinkage: PositiveFloat | Literal["auto"] = "auto"
    """The precision of the prior that pulls a market's standardised coefficients to the pooled ones."""


class TuneSettings(Settings):
    seconds: PositiveFloat = 60
    """No trial starts after this long."""
    trials: PositiveInt = 100
    """The most trials. A search that ends on this limit, not on time, is the same on every run."""
    seed: NonNegativeInt = 0
