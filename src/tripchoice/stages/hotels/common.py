"""Where the hotel pipeline keeps its files, and how a stage starts."""

from collections.abc import Callable
from pathlib import Path

from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.params import HotelParams
from tripchoice.models.storage import load_model
from tripchoice.stages.common import FEATURES, stage_messages

STUDY = Path("work/study")
DESTINATIONS = "destinations.model"


def run_stage(stage: Callable[[HotelParams], None]) -> None:
    with stage_messages():
        stage(HotelParams.from_yaml("params.yaml"))


def prepared_destinations() -> Destinations | None:
    return load_model(FEATURES / DESTINATIONS) if (FEATURES / DESTINATIONS).exists() else None
