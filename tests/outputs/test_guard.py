"""An output is never an input."""

import os
import stat
from itertools import product
from pathlib import Path

import pytest

from tripchoice.atomic import write_text
from tripchoice.errors import InputError
from tripchoice.outputs import guard_output
from tripchoice.tables.files import find_files


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("in.csv", "days/1.csv", "days/march/2.csv", "archive/3.csv", "odd[1]/4.csv"):
        write_text(name, "a\n1\n")
    Path("link.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    Path("shortcut").symlink_to("days")
    Path("days/older").symlink_to("../archive")
    return tmp_path


@pytest.mark.parametrize(
    "out", ["in.csv", "./days/../in.csv", "new/../in.csv", "link.csv", "hard.csv", "{}/in.csv"]
)
@pytest.mark.parametrize("source", ["in.csv", "link.csv", "~/in.csv"])
@pytest.mark.parametrize("role", ["tables", "files"])
def test_an_input_is_known_by_any_spelling(here, out, source, role):
    with pytest.raises(InputError, match=r"one of the inputs, and would be overwritten"):
        guard_output(out.format(here), **{role: [source]})


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("days", "days/ranked.csv"),
        ("days", "days/new/deeper/ranked.parquet"),
        ("days", "shortcut/ranked.csv"),
        ("shortcut", "days/ranked.csv.gz"),
        ("days", "archive/ranked.csv"),
        (".", "ranked.xlsx"),
        ("*.csv", "ranked.csv"),
        ("days/*.csv", "shortcut/ranked.csv"),
        ("d*", "drafts/ranked.csv"),
        ("days/**/*.csv", "days/april/ranked.csv"),
        ("odd[1]", "odd[1]/ranked.csv"),
    ],
)
def test_an_output_that_the_next_run_would_read_is_refused(here, source, out):
    with pytest.raises(InputError, match="the next run would read it"):
        guard_output(out, tables=[source])


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("days", "days/mnl.model"),
        ("days", "days-ranked.csv"),
        ("days/*.csv", "days/out/ranked.csv"),
        ("in.csv", "o.csv"),
    ],
)
def test_an_output_beside_the_inputs_is_allowed(here, source, out):
    guard_output(out, tables=[source, None, "missing.csv"], files=["flights", "days", None])
    before = find_files(source)
    write_text(out, "a\n1\n")
    assert find_files(source) == before


@pytest.mark.parametrize(
    "source", ["days", "days/*", "*/*.csv", "**/*.csv", "days/**", "da?s", "days/[0-9]*"]
)
def test_the_guard_refuses_whatever_the_reader_would_find(tmp_path, source):
    write_text(tmp_path / "days/1.csv", "a\n1\n")
    folders = [".", "days", "days/sub", "days/_own", "days/.hidden", "other"]
    for folder, name in product(
        folders, ["2.csv", "x.csv", "x.parquet", "x.model", "_x.csv", ".x.csv"]
    ):
        out = tmp_path / folder / name
        write_text(out, "a\n1\n")
        is_read = out in find_files(tmp_path / source)
        out.unlink()
        if is_read:
            with pytest.raises(InputError, match="the next run would read it"):
                guard_output(out, tables=[tmp_path / source])


@pytest.mark.parametrize(
    ("out", "cause"), [("days", "is a folder"), ("in.csv/x", "is a file"), ("pipe", "a pipe")]
)
def test_a_path_that_is_no_place_for_a_file_is_refused(here, out, cause):
    os.mkfifo("pipe")
    with pytest.raises(InputError, match=cause):
        guard_output(out)


def test_a_private_file_stays_private(here):
    Path("in.csv").chmod(0o600)
    write_text("in.csv", "new")
    assert stat.S_IMODE(Path("in.csv").stat().st_mode) == 0o600
