"""Where the itinerary pipeline keeps its files, and how a stage starts."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tripchoice.choice.layout import Layout
from tripchoice.console import user_messages
from tripchoice.params import Params

if TYPE_CHECKING:
    from tripchoice.choice.sets import ChoiceSets

SOURCE = Path("work/source")
EXTRACTED = Path("work/extracted")
MATCHED = Path("work/matched")
FEATURES = Path("work/features")
MARKETS = Path("work/markets.parquet")
MODELS = Path("work/models")
TRAINING = Path("work/training")
EVALUATION = Path("work/evaluation")


def run_stage(stage: Callable[[Params], None]) -> None:
    with user_messages():
        stage(Params.from_yaml("params.yaml"))


def skip(folder: Path, why: str) -> None:
    """DVC wants a stage's output even where the source leaves the stage nothing to do."""
    from tripchoice.atomic import write_text

    write_text(folder / "SKIPPED.txt", f"{why}\n")


def read_split(part: str) -> "ChoiceSets":
    """The `train` or `test` sessions."""
    from tripchoice.choice.files import read_sets

    return read_sets(FEATURES / f"{part}.parquet", Layout.from_yaml(FEATURES / "layout.json"))
