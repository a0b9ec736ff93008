"""The files that only the hotel pipeline has."""

from pathlib import Path

from tripchoice.hotels.destinations import Destinations
from tripchoice.stages.common import FEATURES

STUDY = Path("work/study")
DESTINATIONS = "destinations.model"


def prepared_destinations() -> Destinations | None:
    path = FEATURES / DESTINATIONS
    return Destinations.load(path) if path.exists() else None
