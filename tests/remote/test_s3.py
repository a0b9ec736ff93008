"""Inputs, outputs, the store and the registry on a real S3 server. What they give in a folder is the answer."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pandas as pd
import pytest
from choice_data import as_sets, logit_choices
from fastapi.testclient import TestClient
from s3_server import SECRET, free_ports
from serving_support import until
from support import ENVIRONMENT, run
from typer.testing import CliRunner

from tripchoice import MultinomialLogit
from tripchoice.cli import app
from tripchoice.errors import InputError, MissingExtraError, StorageError
from tripchoice.lifecycle.registry import Registry
from tripchoice.outputs import OutputFolder, guard_output
from tripchoice.remote import Url, as_path, lease, url
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings
from tripchoice.tables import read_table, write_table

pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")


@pytest.fixture
def here(s3, request):
    return f"{s3}/{request.node.originalname}"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for number in range(4):
        sets = as_sets(logit_choices(100 + number), context=[])
        MultinomialLogit().fit(sets).save(folder / f"{number}.model")
    return sorted(folder.iterdir())


def tripchoice(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def contents(folder):
    """The files that another program sees, by fsspec alone."""
    system, root = fsspec.url_to_fs(str(folder), use_listings_cache=False)
    names = [name.removeprefix(f"{root}/") for name in system.find(root)]
    return {name: system.cat_file(f"{root}/{name}") for name in names if name[0] != "."}


def test_commands_give_the_same_at_a_url_as_in_a_folder(here, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = {}
    for root in ("local", here):
        lines = [
            "simulate --out {0}/logs --sessions 60 --days 2 --markets 2 --by-day",
            "match {0}/logs/searches {0}/logs/bookings/*.csv --out {0}/matched",
            *(
                "ingest {0}/logs/searches/{{day}}* {0}/logs/bookings/{{day}}* --store {0}/store --day "
                + day
                for day in ("2026-03-02", "2026-03-03", "2026-03-02")
            ),
            "train {0}/store/sessions --model mnl --formula price+trip_minutes --out {0}/mnl.model",
            "evaluate {0}/mnl.model {0}/matched/sessions.parquet",
            "rank {0}/mnl.model {0}/matched/sessions.parquet --out {0}/ranked.csv.gz",
            "estimates {0}/mnl.model --out {0}/estimates.md",
        ]
        said[root] = [tripchoice(line.format(root)).replace(root, "") for line in lines]
    assert said[here] == said["local"]
    remote, local = contents(here), contents(tmp_path / "local")
    assert "store/sessions/2026-03-03.parquet" in remote
    assert remote.items() >= {name: local[name] for name in local if "/." not in name}.items()
    assert [entry.name for entry in tmp_path.iterdir()] == ["local"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.zst", "a.csv.xz", "a.jsonl", "a.xlsx", "a.pq"])
def test_every_format_comes_back(name, here):
    frame = pd.DataFrame({"city": ["Zürich", "Nice"], "fare": [10.5, 20.0]})
    write_table(frame, f"{here}/{name} [1]/day=2/{name}")
    pd.testing.assert_frame_equal(read_table(f"{here}/{name} [1]"), frame.assign(day=2))
    assert len(read_table(Path(f"{here}/{name}*/*/a.*"))) == 2  # Path drops a slash


def test_an_output_is_never_an_input(here):
    write_table(pd.DataFrame({"a": [1]}), f"{here}/days/1.csv")
    alias = here.replace("s3:", "s3a:")
    for out, source in [
        (f"{alias}/days/../days/1.csv", f"{here}/days/1.csv"),
        (f"{here}/days/2.csv", f"{here}/days/"),
        (f"{here}/days/2.csv", f"{alias}/d*/*.csv"),
    ]:
        with pytest.raises(InputError, match="one of the inputs"):
            guard_output(out, tables=[source])
    guard_output(f"{here}/days.csv", tables=[f"{here}/days"])
    with pytest.raises(InputError, match="was not written by this command"):
        OutputFolder(f"{here}/days", "test", ["1.csv"])


@pytest.mark.parametrize(("step", "survivor"), [("upload", "old"), ("take", "new")])
def test_a_folder_is_the_old_or_the_new(step, survivor, here, monkeypatch):
    folder = f"{here}/{step}"
    sets = {"old": ["a.csv", "b.csv", "c.csv"], "new": ["a.csv", "b.csv", "d.csv"]}

    def write(which):
        with OutputFolder(folder, "test", sets[which]).draft() as draft:
            for name in sets[which]:
                (draft / name).write_text(f"run\n{which}\n")

    write("old")
    real = getattr(Url, step)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(
            Url, step, lambda to, source: sys.exit() if to.name == "b.csv" else real(to, source)
        )
        write("new")
    assert set(contents(folder).values()) == {f"run\n{survivor}\n".encode()}
    assert read_table(folder)["run"].tolist() == [survivor] * 3
    assert sorted(contents(folder)) == sets[survivor]


def test_promoters_at_once_lose_nothing_and_a_server_follows(here, models):
    def release(model):
        registry = Registry(here)
        registry.promote(registry.add(model))

    with ThreadPoolExecutor(len(models)) as pool:
        list(pool.map(release, models))
    registry = Registry(here)
    history = registry.history()
    assert len({version["digest"] for version in registry.versions()}) == len(history) == 4
    assert [change["replaced"] for change in history[1:]] == [c["version"] for c in history[:-1]]

    with TestClient(create_app(here, ServingSettings(poll_seconds=0.05))) as client:
        assert client.get("/health").json()["registry_version"] == history[-1]["version"]
        tripchoice(f"registry rollback --registry {here}")
        until(lambda: client.get("/health").json()["registry_version"] == history[-2]["version"])


@pytest.mark.parametrize("is_paused_last", [False, True], ids=["in its test", "before its write"])
def test_a_promoter_that_lost_its_lock_changes_nothing(is_paused_last, here, models, monkeypatch):
    slow, quick = Registry(f"{here}/{is_paused_last}"), Registry(f"{here}/{is_paused_last}")
    for model in models[:2]:
        slow.add(model)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(lease.Lease, "_beat", lambda _: None)
    step = "confirm" if is_paused_last else "_acquire"
    real = getattr(slow.locked(), step)
    overtaking = threading.Thread(target=quick.promote, args=(2,))
    setattr(slow.locked(), step, lambda: (real(), overtaking.start(), overtaking.join()))
    with pytest.raises(StorageError, match="another writer"):
        slow.promote(1)
    assert [change["version"] for change in quick.history()] == [2]


def test_faults_get_one_line_with_the_cure(here, s3, monkeypatch):
    with pytest.raises(StorageError, match="no such bucket"):
        read_table("s3://absent/a.csv")
    with pytest.raises(InputError, match="no such file"):
        read_table(f"{here}/a.csv")
    with pytest.raises(StorageError, match="may not hold a password") as refusal:
        as_path(f"s3://key:{SECRET}@trips/a.csv")
    assert SECRET not in str(refusal.value)

    closed = f"http://me:{SECRET}@127.0.0.1:{free_ports(1)[0]}"
    for cure, changes in {
        "access is denied": {"AWS_SECRET_ACCESS_KEY": f"not-{SECRET}"},
        "no credentials were found": {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
        "cannot be reached": {"AWS_ENDPOINT_URL": closed, "AWS_MAX_ATTEMPTS": "1"},
    }.items():
        with monkeypatch.context() as patch:
            for name, value in changes.items():
                patch.setitem(ENVIRONMENT, name, value)
            line = "from tripchoice.console import user_messages; from tripchoice.config import read_yaml\n"
            line += f"with user_messages(): read_yaml('{s3}/a.yaml')"
            said = run(sys.executable, "-c", line, ok=False).stderr
        assert cure in said and said.count("\n") == 1 and SECRET not in said

    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(MissingExtraError, match=r"tripchoice\[s3\]"):
        url._file_system.__wrapped__("s3", "trips", 0)


def test_another_file_system_holds_a_registry(models):
    registry = Registry("memory://shelf/registry")
    for model in models[:2]:
        registry.promote(registry.add(model))
    assert registry.rollback() == 1
    assert registry.load().version == MultinomialLogit.load(models[0]).version
