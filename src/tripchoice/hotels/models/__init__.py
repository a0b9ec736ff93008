"""The nine recommenders."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tripchoice.errors import InputError, suggest
from tripchoice.hotels.settings import MODEL_SETTINGS
from tripchoice.models.catalogue import stored_class

if TYPE_CHECKING:
    from tripchoice.hotels.models.base import HotelModel


def make_hotel_model(name: str, /, **settings: Any) -> "HotelModel":
    """An unfitted hotel model, by the name that the command line uses."""
    if name not in MODEL_SETTINGS:
        raise InputError(f"There is no hotel model '{name}'. {suggest(name, MODEL_SETTINGS)}")
    return stored_class(f"hotels.{name}")(**settings)


def load_hotel_model(path: str | Path) -> "HotelModel":
    from tripchoice.models.storage import load_model

    if not (model := load_model(path)).name.startswith("hotels."):
        raise InputError(f"{path} is not a hotel model. Make one with `tripchoice hotels train`.")
    return model
