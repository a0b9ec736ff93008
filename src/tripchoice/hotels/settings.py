"""The settings of the simulator and of each hotel model. Light to import."""

from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.config import Settings
from tripchoice.models.settings import Share


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Grid = Annotated[tuple[PositiveFloat, ...], BeforeValidator(_listed), Field(min_length=1)]
"""One value, or several for the k-fold sweep to choose from."""


class SimulatorSettings(Settings):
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


class PopularitySettings(Settings):
    click_weight: Share = 0.15
    """What a click counts for, where a booking counts 1."""
    smoothing: PositiveFloat = 8
    """How many bookings the wider area's rates count for."""


class StudySettings(Settings):
    rows: PositiveInt = 100_000
    """Downsample to this many rows, keeping the clusters' priors."""
    components: PositiveInt = 12
    seed: NonNegativeInt = 0


class SoftmaxSettings(StudySettings):
    C: PositiveFloat = 1
    max_iterations: PositiveInt = 500


class LinearSvmSettings(StudySettings):
    rows: PositiveInt = 20_000
    C: Grid = (0.01, 1)
    folds: int = Field(default=3, ge=2)
    sweep_rows: PositiveInt = 2_000


class RbfSvmSettings(LinearSvmSettings):
    C: Grid = (0.1, 1)
    gamma: Grid = (0.01, 0.05, 0.25)
    landmarks: PositiveInt = 100
    """The rank of Nystroem's approximation. With as many landmarks as rows, the kernel is exact."""


class PolynomialSvmSettings(RbfSvmSettings):
    C: Grid = (0.01, 0.1)
    gamma: Grid = (0.02, 0.08)
    degree: Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed), Field(min_length=1)] = (2, 3, 4)


class SimilaritySettings(Settings):
    neighbours: PositiveInt = 50
    tau: PositiveFloat = 50


class BoostedSettings(Settings):
    candidates: int = Field(default=25, ge=5)
    click_weight: Share = 0.5
    """What a click counts for in the rates, where a booking counts 1."""
    folds: int = Field(default=10, ge=2, le=100)
    max_bookings: PositiveInt = 100_000
    """The most that the ranker learns from. The rates and the users' histories count every row."""
    networks: NonNegativeInt | None = None
    """How many networks are averaged for the trees to start from. Unset: 4, or 2 where bookings are plenty."""
    max_trees: PositiveInt | None = None
    """Unset: 50, or 150 where bookings are plenty."""
    learning_rate: PositiveFloat | None = None
    """Unset: 0.05, or 0.2 where bookings are plenty."""
    max_depth: PositiveInt = 5
    min_child_weight: NonNegativeFloat = 10
    l2: NonNegativeFloat = 50
    feature_share: Share = 0.25
    patience: PositiveInt = 15
    """Stop after this many trees with no gain on validation users."""
    seed: NonNegativeInt = 0


MODEL_SETTINGS: dict[str, type[Settings]] = {
    "popularity": PopularitySettings,
    "naive-bayes": StudySettings,
    "softmax": SoftmaxSettings,
    "svm-linear": LinearSvmSettings,
    "svm-poly": PolynomialSvmSettings,
    "svm-rbf": RbfSvmSettings,
    "cosine": SimilaritySettings,
    "jaccard": SimilaritySettings,
    "boosted": BoostedSettings,
}
