"""Where either pipeline keeps its files, and how a stage starts."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tripchoice.console import user_messages
from tripchoice.errors import InputError, suggest
from tripchoice.models.params import PipelineParams
from tripchoice.params import Params
from tripchoice.workspace import LAYOUTS

if TYPE_CHECKING:
    from tripchoice.choice.sets import ChoiceSets

log = logging.getLogger("tripchoice.stages")  # a stage's own name is __main__

SOURCE = Path("work/source")
EXTRACTED = Path("work/extracted")
MATCHED = Path("work/matched")
FEATURES = Path("work/features")
MARKETS = Path("work/markets.parquet")
MODELS = Path("work/models")
TRAINING = Path("work/training")
EVALUATION = Path("work/evaluation")

_LAYOUT_KEYS = {"source": ["layout"], "extract": ["search_layout", "booking_layout"]}
_WORTH_RETRYING = 75  # EX_TEMPFAIL


def run_stage(stage: Callable[..., None], read: Callable[[], PipelineParams] | None = None) -> None:
    """Call a stage with its pipeline's params, which by default are the itineraries', and the command's arguments."""
    with stage_messages():
        stage((read or read_params)(), *sys.argv[1:])


@contextmanager
def stage_messages() -> Iterator[None]:
    """Messages as in a command. A failing disk has a status of its own, since another try may pass."""
    try:
        with user_messages():
            yield
    except SystemExit as stop:
        if not isinstance(stop.__context__, OSError):
            raise
        print(stop.code, file=sys.stderr)
        sys.exit(_WORTH_RETRYING)


def read_params() -> Params:
    """params.yaml, with each layout file named by its place in inputs/layouts."""
    params = Params.for_stage()
    sections = {}
    for section, keys in _LAYOUT_KEYS.items():
        settings = getattr(params, section)
        layouts = {key: _tracked(getattr(settings, key), f"{section}.{key}") for key in keys}
        sections[section] = settings.model_copy(update=layouts)
    return params.model_copy(update=sections)


def _tracked(layout: Any, key: str) -> Any:
    """DVC would miss an edit to a layout file anywhere else, and keep stale results."""
    if not isinstance(layout, str) or Path(layout).suffix.lower() not in (".yaml", ".yml"):
        return layout
    given = Path(layout).expanduser()
    # An experiment has its own copy of the workspace, which DVC_ROOT names.
    originals = Path(os.environ.get("DVC_ROOT", "."), LAYOUTS)
    for file in sorted(LAYOUTS.rglob("*")):
        name = file.relative_to(LAYOUTS)
        if given == name or given.resolve() in (file.resolve(), (originals / name).resolve()):
            return str(file)
    if not given.exists():
        known = [file.name for file in LAYOUTS.glob("*.y*ml")]
        cure = suggest(given.name, known) if known else f"Put it in {LAYOUTS}/."
        raise InputError(f"params.yaml: {key}: there is no file {layout}. {cure}")
    raise InputError(
        f"params.yaml: {key}: DVC cannot see changes to {layout}. Move or link it into {LAYOUTS}/."
    )


def skip(folder: Path, why: str) -> None:
    """DVC wants a stage's output even where the source leaves the stage nothing to do."""
    from tripchoice.atomic import write_text

    write_text(folder / "SKIPPED.txt", f"{why}\n")


def read_split(part: str) -> "ChoiceSets":
    """The `train` or `test` sessions."""
    from tripchoice.choice.files import read_sets
    from tripchoice.choice.sets import Layout

    return read_sets(FEATURES / f"{part}.parquet", Layout.from_yaml(FEATURES / "layout.json"))
