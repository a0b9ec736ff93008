"""A folder loses only what we wrote, and its files change together."""

import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from tripchoice.atomic import atomic_path, write_text
from tripchoice.errors import InputError
from tripchoice.outputs import OutputFolder

OLD = {"a.csv": "old a", "b.json": "old b", "days/1.csv": "old 1", "gone/2.csv": "old 2"}
NEW = {"a.csv": "new a", "c.csv": "new c", "days/1.csv": "new 1", "days/3.csv": "new 3"}
THEIRS = {"notes.txt": "mine", "days/README": "mine too"}
STEPS = ("rename", "replace", "link", "symlink", "unlink", "rmdir", "mkdir")


def write(folder, files, writer="test", **inputs):
    with OutputFolder(
        folder, writer, {name.split("/")[0] for name in files}, **inputs
    ).draft() as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def shown(folder):
    """What a reader can open."""
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    return {name: (folder / name).read_text() for name in names if not name.startswith(".")}


def is_tidy(folder):
    return not any(
        path.is_symlink() or path.name.startswith(".partial") for path in folder.rglob("*")
    )


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "out", OLD)
    for name, text in THEIRS.items():
        write_text(tmp_path / "out" / name, text)
    return tmp_path / "out"


def before_each_step(patch, action):
    def watched(step):
        def call(*args, **kwargs):
            action()
            return step(*args, **kwargs)

        return call

    for name in STEPS:
        patch.setattr(os, name, watched(getattr(os, name)))


def states_during(monkeypatch, folder, work):
    """Copies of the folder as a kill before each change to the file system would leave it."""
    copies, copying = [], []

    def copy():
        if not copying:
            copying.append(True)
            copies.append(
                shutil.copytree(folder, folder.with_name(f"killed-{len(copies)}"), symlinks=True)
            )
            copying.clear()

    with monkeypatch.context() as patch:
        before_each_step(patch, copy)
        work()
    return copies


def interrupted(monkeypatch, step, work):
    """Press Ctrl-C before that change to the file system, and say whether the work got so far."""
    steps = itertools.count()

    def interrupt():
        if next(steps) == step:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        before_each_step(patch, interrupt)
        work()
    return next(steps) > step


def test_a_run_replaces_the_earlier_set_and_nothing_else(folder):
    write(folder, NEW)
    assert shown(folder) == NEW | THEIRS
    assert is_tidy(folder) and not (folder / "gone").exists()


@pytest.mark.parametrize("name", ["c.csv", "a.csv", "days/1.csv", "days/theirs.csv"])
def test_a_file_that_the_user_made_or_changed_is_kept(folder, name):
    (folder / name).write_text("real!")
    before = shown(folder)
    with pytest.raises(InputError, match=f"{name} was not written by this command"):
        write(folder, NEW)
    assert shown(folder) == before


def test_a_changed_file_that_is_not_in_the_way_stays(folder):
    (folder / "b.json").write_text("edited")
    write(folder, NEW)
    assert shown(folder) == NEW | THEIRS | {"b.json": "edited"}


def test_a_file_that_appears_during_the_run_is_kept(folder):
    with (
        pytest.raises(InputError, match="was not written"),
        OutputFolder(folder, "test", ["c.csv"]).draft() as draft,
    ):
        (draft / "c.csv").write_text("ours")
        (folder / "c.csv").write_text("theirs")
    assert shown(folder) == OLD | THEIRS | {"c.csv": "theirs"}


@pytest.mark.parametrize("source", ["a.csv", "b.json", "days", ".", "*.csv"])
def test_our_own_files_are_kept_when_they_are_the_input(folder, source):
    with pytest.raises(InputError, match="one of the inputs"):
        write(folder, NEW, tables=[folder / source])
    assert shown(folder) == OLD | THEIRS


def test_two_writers_share_a_folder_but_no_file(folder):
    write(folder, {"other.csv": "x"}, writer="other")
    write(folder, NEW)
    assert shown(folder) == NEW | THEIRS | {"other.csv": "x"}
    with pytest.raises(InputError, match="was not written"):
        write(folder, {"a.csv": "x"}, writer="third", unrecorded=lambda _: True)


def test_an_added_file_joins_the_set_until_the_next_run(folder, tmp_path):
    (tmp_path / "why").write_text("bad rows")
    OutputFolder(folder, "test", []).add(tmp_path / "why", "failed.csv")
    assert shown(folder) == OLD | THEIRS | {"failed.csv": "bad rows"}
    write(folder, NEW)
    assert shown(folder) == NEW | THEIRS


def test_a_record_cannot_claim_files_outside_its_folder(folder):
    write(folder.parent / "elsewhere", {"x.csv": "kept"})
    record = (folder.parent / "elsewhere/.tripchoice-test").read_text()
    (folder / ".tripchoice-test").write_text(record.replace("x.csv", "../elsewhere/x.csv"))
    write(folder, {"z.csv": "z"})
    assert (folder.parent / "elsewhere/x.csv").exists()


def test_equal_outputs_make_equal_folders(tmp_path):
    write(tmp_path / "one", OLD)
    for name in ("one", "two"):
        write(tmp_path / name, NEW)
    assert (tmp_path / "one/.tripchoice-test").read_bytes() == (
        tmp_path / "two/.tripchoice-test"
    ).read_bytes()


def test_a_failure_leaves_no_folder(tmp_path):
    with pytest.raises(RuntimeError), OutputFolder(tmp_path / "new", "test", ["a.csv"]).draft():
        raise RuntimeError
    assert not list(tmp_path.iterdir())


def test_a_kill_at_any_point_leaves_the_old_or_the_new(folder, monkeypatch):
    states = states_during(monkeypatch, folder, lambda: write(folder, NEW))
    assert shown(states[0]) == OLD | THEIRS and shown(states[-1]) == NEW | THEIRS
    for state in states:
        assert shown(state) in (OLD | THEIRS, NEW | THEIRS)
        write(state, NEW)
        assert shown(state) == NEW | THEIRS
        assert not any(path.is_symlink() for path in state.rglob("*"))


def test_without_links_a_kill_never_mixes_the_sets_and_the_next_run_restores_one(
    folder, monkeypatch
):
    def unsupported(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "link", unsupported)
    for state in states_during(monkeypatch, folder, lambda: write(folder, NEW)):
        assert any(shown(state).items() <= (whole | THEIRS).items() for whole in (OLD, NEW))
        OutputFolder(state, "test", [])
        assert shown(state) in (OLD | THEIRS, NEW | THEIRS)


def test_an_interrupt_at_any_point_leaves_the_old_or_the_new(folder, monkeypatch):
    for step in itertools.count():
        copy = shutil.copytree(folder, folder.with_name(str(step)))
        if not interrupted(monkeypatch, step, lambda copy=copy: write(copy, NEW)):
            break
        assert shown(copy) in (OLD | THEIRS, NEW | THEIRS)
        assert not any((copy / name).is_symlink() for name in OLD | NEW)
    assert step > 20


def test_an_interrupt_never_loses_a_folder_that_is_replaced_whole(tmp_path, monkeypatch):
    def replace(text):
        with atomic_path(tmp_path / "own") as draft:
            write_text(draft / "file", text)

    for step in itertools.count():
        replace("old")
        if not interrupted(monkeypatch, step, lambda: replace("new")):
            break
        assert Path(tmp_path, "own/file").read_text() in ("old", "new")
