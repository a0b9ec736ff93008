"""Tables in temporary files give the same sessions, and the same refusals, as tables in memory."""

import errno
import io
import tempfile

import numpy as np
import pandas as pd
import pytest
from choice_data import COLUMNS, logit_choices

from tripchoice import InputError, Layout, MultinomialLogit
from tripchoice.choice import columns
from tripchoice.choice.columns import Category
from tripchoice.choice.files import read_sets
from tripchoice.errors import TooLargeError
from tripchoice.flights.layouts import find_layout
from tripchoice.tables import write_table

LAYOUT = Layout(**COLUMNS, engineered=False)


def contents(sets):
    columns = sets.features | {f"context {name}": column for name, column in sets.context.items()}
    names = ["offsets", "rows", "ids", "chosen", "weight", "time", "market", "currency", "panel"]
    columns |= {name: getattr(sets, name) for name in names} | sets.market_values
    return {
        name: (column.levels, column.codes) if isinstance(column, Category) else column
        for name, column in columns.items()
    } | {"time": str(sets.time), "layout": sets.layout}


def assert_same_when_large(path, layout, as_if_large):
    in_memory = read_sets(path, layout)
    with as_if_large():
        on_disk = read_sets(path, layout)
        canonical = on_disk.canonical()
    assert not on_disk.features["price"].flags.writeable
    np.testing.assert_equal(contents(on_disk), contents(in_memory))
    np.testing.assert_equal(contents(canonical), contents(in_memory.canonical()))
    return on_disk


@pytest.mark.parametrize("name", ["flights.parquet", "flights.csv"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_large_file_gives_the_same_sessions(flights, name, shuffled, tmp_path, as_if_large):
    write_table(flights.sample(frac=1, random_state=0) if shuffled else flights, tmp_path / name)
    assert len(assert_same_when_large(tmp_path / name, find_layout("flights"), as_if_large)) == 300


def test_daily_files_that_number_their_own_sessions_stay_apart(tmp_path, as_if_large):
    for day in range(3):
        write_table(logit_choices(300, seed=day), tmp_path / f"{day}.csv")
    sets = assert_same_when_large(tmp_path, LAYOUT, as_if_large)
    assert (len(sets), sets.ids[-1]) == (900, "3:299")


def test_what_only_the_last_rows_show_counts_for_all(tmp_path, as_if_large):
    frame = logit_choices(1_200)
    late = frame.session >= 1_100
    frame["carrier"] = frame.carrier.mask(late, frame.carrier.replace({"AF": "af", "BA": "ZZ"}))
    frame["stops"] = frame.stops.astype("Int64").mask(late)
    frame["duration"] = frame.duration.mask(late, frame.duration + 0.5)
    frame["grade"] = np.where(late, "best", frame.index % 3)
    frame["weight"] = np.where(late, 9, 1)
    write_table(frame[~late].assign(note=None), tmp_path / "1.csv")
    write_table(frame[late].assign(note="new"), tmp_path / "2.csv")
    features = (*LAYOUT.features, "grade", "note")
    layout = LAYOUT.model_copy(update={"features": features, "weight": "weight"})
    sets = assert_same_when_large(tmp_path, layout, as_if_large)
    assert sets.features["carrier"].levels == ["AF", "BA", "NA", "ZZ"]
    assert sets.features["grade"].levels == ["0", "1", "2", "best"]


def reused(frame):
    return frame.assign(session=frame.session % 600)


def with_a_slip(frame):
    return frame.assign(price=frame.price.astype(str).mask(frame.index == 6_000, "12o"))


def as_ranks(frame):
    return frame.assign(chosen=frame.groupby("session").cumcount() + 1)


def leaking(frame):
    return frame.assign(stops=frame.stops.where(frame.chosen == 1))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(reused, "reuses ids"), (with_a_slip, "row 6001"), (as_ranks, "ranks"), (leaking, "leaks")],
)
def test_the_checks_still_see_the_whole_table(spoil, words, tmp_path, as_if_large):
    write_table(spoil(logit_choices(1_200)), tmp_path / "table.csv")
    with pytest.raises(InputError, match=words) as in_memory:
        MultinomialLogit().fit(read_sets(tmp_path / "table.csv", LAYOUT))
    with as_if_large(), pytest.raises(InputError) as on_disk:
        MultinomialLogit().fit(read_sets(tmp_path / "table.csv", LAYOUT))
    assert str(on_disk.value) == str(in_memory.value)


def test_a_full_disk_is_named_with_the_cure(tmp_path, as_if_large, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    write_table(logit_choices(600), tmp_path / "table.parquet")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    with as_if_large(), pytest.raises(TooLargeError, match="Set TMPDIR"):
        read_sets(tmp_path / "table.parquet", LAYOUT)


def test_the_stages_split_a_large_table_alike(flights, tmp_path, as_if_large, monkeypatch):
    from tripchoice.params import Params
    from tripchoice.stages.features import features

    monkeypatch.chdir(tmp_path)
    write_table(flights, "flights.parquet")
    source = {"kind": "sessions", "sessions": "flights.parquet"}
    params = Params.parse({"source": source, "models": {"mnl": {}}}, "test")
    features(params)
    in_memory = pd.read_parquet("work/features/train.parquet")
    with as_if_large():
        features(params)
    pd.testing.assert_frame_equal(pd.read_parquet("work/features/train.parquet"), in_memory)
    assert in_memory.session_id.nunique() == 240


def test_the_pieces_of_a_table_share_the_work_on_its_levels(monkeypatch):
    hotels = columns.as_category(np.arange(1_000).astype(str))
    looked_up = []
    monkeypatch.setattr(columns, "level_key", lambda level: looked_up.append(level) or level)
    for start in range(0, 1_000, 100):
        piece = columns.picked(hotels, slice(start, start + 100))
        assert (piece.recode(["150"]) == 0).sum() == (start == 100)
        piece.level_hashes()
    assert looked_up.count("999") == 2
