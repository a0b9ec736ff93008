import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import REPOSITORY
from typer.testing import CliRunner

from tripchoice import InputError
from tripchoice.cli import app
from tripchoice.lifecycle.registry import Registry, open_model
from tripchoice.tables import read_table, write_table

FIXTURE = REPOSITORY / "tests" / "fixtures" / "registry"


@pytest.fixture
def registry(tmp_path, model):
    """Three versions, none of them live."""
    model.save(tmp_path / "m.model")
    made = Registry(tmp_path / "registry")
    assert [made.add(tmp_path / "m.model", {"nll": 2.5}, {"run": run}) for run in "abca"] == [
        1,
        2,
        3,
        1,
    ]
    return made


def test_rollbacks_undo_promotions_one_at_a_time(registry, model):
    for number in (1, 3, 3, 2):
        registry.promote(number)
    assert [registry.rollback(), registry.rollback()] == [3, 1]
    with pytest.raises(InputError, match="no earlier live version"):
        registry.rollback()
    assert [change["version"] for change in registry.history()] == [1, 3, 2, 3, 1]
    assert open_model(registry.folder).version == model.version


def test_a_rollback_that_is_asked_for_twice_happens_once(registry):
    for number in (1, 2, 3):
        registry.promote(number)
    assert registry.rollback(by="ana", expected=3) == 2
    with pytest.raises(InputError, match="Version 3 is no longer live; version 2 is"):
        registry.rollback(by="ana", expected=3)
    last = registry.history()[-1]
    assert (registry.live(), last["by"], last["reason"]) == (2, "ana", "Version 3 was rolled back.")


def test_a_damaged_version_never_goes_live(registry):
    registry.promote(1)
    registry.model_path(2).write_bytes(registry.model_path(2).read_bytes()[:-9])
    for number, message in [(2, "damaged"), (7, "no version 7")]:
        with pytest.raises(InputError, match=message):
            registry.promote(number)
    assert registry.live() == 1


def test_a_write_that_fails_changes_nothing(registry, monkeypatch):
    registry.promote(1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", Mock(side_effect=OSError("No space left on device")))
        for change in (lambda: registry.promote(2), lambda: registry.add(registry.model_path(1))):
            with pytest.raises(OSError, match="No space"):
                change()
    assert (registry.live(), len(registry.versions())) == (1, 3)
    assert registry.add(registry.model_path(1)) == 4


def test_writers_at_once_lose_nothing(registry):
    def add_and_promote(run):
        own = Registry(registry.folder)
        own.promote(own.add(own.model_path(1), lineage={"run": run}))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_and_promote, range(6)))
    assert sorted(change["version"] for change in registry.history()) == [4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 2}', "newer"), ('{"format": 1}', "damaged"), ("", "damaged")]
)
def test_a_newer_or_damaged_registry_is_refused(registry, text, message):
    (registry.folder / "registry.json").write_text(text)
    with pytest.raises(InputError, match=message):
        registry.live()


def test_a_registry_of_format_1_still_opens(tmp_path):
    registry = Registry(shutil.copytree(FIXTURE, tmp_path / "old"))
    expected = read_table(FIXTURE / "expected.csv")
    np.testing.assert_allclose(
        registry.load().predict_proba(expected), expected.version_2, rtol=1e-9
    )
    assert (registry.live(), registry.rollback(), registry.describe()["model"]) == (
        2,
        1,
        "cheapest",
    )
    np.testing.assert_allclose(
        registry.load().predict_proba(expected), expected.version_1, rtol=1e-9
    )


def test_the_commands(tmp_path, monkeypatch, model, week, fit):
    monkeypatch.chdir(tmp_path)
    fit(week(0), "cheapest").save("old.model")
    model.save("new.model")
    write_table(week(1, sessions=300), "recent.parquet")

    def say(words):
        result = CliRunner().invoke(app, ["registry", *words.split()])
        return result.stdout + str(result.exception or "")

    assert "is not a registry" in say("rollback")
    assert "version 1" in say("add old.model") and "version 2" in say("add new.model")
    assert "Version 1 is live" in say("promote 1")
    assert "--force" in say("promote 2")
    assert "Version 2 is live" in say("promote 2 recent.parquet")
    assert "not promoted" in say("promote 1 recent.parquet")
    assert "2 live" in say("versions")
    assert "Version 1 is live again" in say("rollback")
    assert json.loads(say("versions --json"))["live"] == 1
