"""The settings of the networks. Light to import, so that params.yaml is checked quickly."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tripchoice.config import Settings
from tripchoice.models.settings import Features


class NetworkSettings(Settings):
    width: PositiveInt = 32
    """The size of embeddings and hidden states."""
    max_epochs: PositiveInt | None = None
    """Unset: set by the number of sessions, as are `batch_size` and `dropout`."""
    batch_size: PositiveInt | None = None
    """Sessions of average size in a batch."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The chance that training hides an input."""
    learning_rate: PositiveFloat = 0.005
    weight_decay: NonNegativeFloat = 0.1
    patience: PositiveInt = 6
    """Stop after this many epochs with no gain on validation data."""
    features: Features = "relative"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where to train. Prediction runs on the CPU."""
    seed: NonNegativeInt = 0


class PointerSettings(NetworkSettings):
    pass


class AttentionSettings(NetworkSettings):
    features: Features = "rivals"
    layers: NonNegativeInt = 1
    heads: PositiveInt = 2
    classes: PositiveInt = 3
    """The output is a mixture of this many softmaxes, one for each kind of traveller."""
    start_from_logit: bool = True

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self
