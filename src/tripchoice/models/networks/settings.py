"""The settings of the networks. Light to import, so that params.yaml is checked quickly."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.config import Settings
from tripchoice.models.settings import Features


class NetworkSettings(Settings):
    width: PositiveInt = 32
    """The size of embeddings and hidden states."""
    max_epochs: PositiveInt | None = None
    """Unset: set by the number of sessions, as are the next four."""
    batch_size: PositiveInt | None = None
    """Sessions of average size in a batch."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The chance that training hides an input."""
    shrinkage: NonNegativeFloat | None = None
    """The squared penalty on the embeddings of categories."""
    learning_rate: PositiveFloat | None = None
    patience: PositiveInt = 4
    """Stop after this many epochs in a row that do clearly worse than the best on validation data."""
    features: Features = "relative"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where to train. Prediction runs on the CPU."""
    seed: NonNegativeInt = 0


class PointerSettings(NetworkSettings):
    pass


class AttentionSettings(NetworkSettings):
    features: Features = "curves"
    classes: PositiveInt = 3
    """The output is a mixture of this many softmaxes, one for each kind of traveller."""
    start_from_logit: bool = True
