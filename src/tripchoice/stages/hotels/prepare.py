"""Stage: clean the events and split them. Each model derives its own features from the training part."""

from pathlib import Path

from tripchoice.atomic import atomic_path, write_json
from tripchoice.errors import InputError, naming_file
from tripchoice.hotels.destinations import read_destinations
from tripchoice.hotels.files import read_events
from tripchoice.hotels.params import HotelParams, SourceSettings
from tripchoice.hotels.splits import split_events
from tripchoice.remote import Url, as_path
from tripchoice.simulated import is_simulated
from tripchoice.stages.common import FEATURES, SOURCE, log, run_stage
from tripchoice.stages.hotels.common import DESTINATIONS
from tripchoice.tables import write_table


def prepare(params: HotelParams) -> None:
    path, destinations = _paths(params.source)
    events = read_events(path, encoding=params.source.encoding)
    with naming_file(path):
        train, test, unused = split_events(events, params.split)
    log.info(
        "%s events to train on and %s bookings to test on", f"{len(train):,}", f"{len(test):,}"
    )
    data = {
        "description": "events from the simulator"
        if path.parent == SOURCE
        else f"the events in {path}",
        "simulated": is_simulated(path),
        "split": params.split.by,
        **events.census,
        **unused,
        "train_rows": len(train),
        "test_bookings": len(test),
    }
    with atomic_path(FEATURES) as folder:
        for name, part in {"train": train, "test": test}.items():
            write_table(
                (chunk.to_frame() for chunk in part.chunks(500_000)), folder / f"{name}.parquet"
            )
        if _has_data(destinations):
            read_destinations(destinations, encoding=params.source.encoding).save(
                folder / DESTINATIONS
            )
        write_json(folder / "data.json", data)


def _paths(source: SourceSettings) -> tuple[Path, Path]:
    if source.kind == "events":
        return as_path(source.events), as_path(source.destinations)
    if source.events != SourceSettings().events:
        raise InputError(
            f"params.yaml names {source.events}, but source.kind is simulator. Set source.kind to events."
        )
    return SOURCE / "events.parquet", SOURCE / "destinations.parquet"


def _has_data(path: Path) -> bool:
    if isinstance(path, Url):
        return True
    return not path.is_dir() or any(not file.name.startswith(".") for file in path.iterdir())


if __name__ == "__main__":
    run_stage(prepare, HotelParams.for_stage)
