"""Stage: split the sessions, and describe the features that the recipe derives from the training part.

Each model fits its own recipe on that part and saves it, so that scoring needs nothing from here.
"""

import numpy as np
import pandas as pd

from tripchoice.atomic import atomic_path, write_json
from tripchoice.choice.clicks import split_with_clicks
from tripchoice.choice.files import column_types, read_sessions
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.errors import InputError, naming_file
from tripchoice.models.planning import describe_terms
from tripchoice.params import Params, SourceSettings, SplitSettings
from tripchoice.remote import as_path
from tripchoice.simulated import is_simulated
from tripchoice.stages.common import FEATURES, MATCHED, log, run_stage
from tripchoice.tables import write_table
from tripchoice.tables.large import rows_in_pieces


def features(params: Params) -> None:
    source = params.source
    path = source.sessions if source.kind == "sessions" else MATCHED / "sessions.parquet"
    mapping = source.session_layout("params.yaml: source.layout")
    frame = read_sessions(path, mapping, also=["search_id", "offer_id"])
    with naming_file(path):
        every = mapping.sets(frame)
        wanted = _within_dates(every, params.split)
        train, test = split_with_clicks(wanted, params.split.test_share, params.split.fold)
    counts = wanted.census() | {"sessions_outside_dates": len(every) - len(wanted)}
    counts |= {"train_sessions": len(train), "test_sessions": len(test)}
    log.info("%s sessions to train on and %s to test on", f"{len(train):,}", f"{len(test):,}")
    with atomic_path(FEATURES) as folder:
        for name, part in {"train": train, "test": test}.items():
            pieces = rows_in_pieces(frame, np.sort(part.rows), column_types(mapping)["text"])
            write_table(pieces, folder / f"{name}.parquet")
        write_table(describe_terms(thin(train, 5_000)), folder / "features.csv")
        write_json(folder / "layout.json", every.layout.model_dump(mode="json"))
        write_json(folder / "data.json", _provenance(source) | _period(wanted) | counts)


def _within_dates(sets: ChoiceSets, limits: SplitSettings) -> ChoiceSets:
    if not (limits.since or limits.until):
        return sets
    if sets.time is None:
        raise InputError(
            "split.since and split.until need the time of each search. Name it as `time` in the layout."
        )
    day = sets.time.astype("datetime64[D]")
    inside = (day >= np.datetime64(limits.since or "0001-01-01")) & (
        day <= np.datetime64(limits.until or "9999-01-01")
    )
    if not inside.any():
        raise InputError(
            f"No search lies between split.since and split.until; they run {day.min()} to {day.max()}."
        )
    return sets.take(inside)


def _provenance(source: SourceSettings) -> dict[str, object]:
    if source.kind == "simulator":
        return {"description": "searches and bookings from the simulator", "simulated": True}
    paths = [
        as_path(path)
        for path in (
            [source.sessions] if source.kind == "sessions" else [source.searches, source.bookings]
        )
    ]
    places = [f"the {'folder' if path.is_dir() else 'file'} '{path.name}'" for path in paths]
    return {"description": " and ".join(places), "simulated": is_simulated(*paths)}


def _period(sets: ChoiceSets) -> dict[str, str]:
    if sets.time is None:
        return {}
    times = pd.Series(sets.time)
    return {"first_search": times.min().isoformat(), "last_search": times.max().isoformat()}


if __name__ == "__main__":
    run_stage(features)
