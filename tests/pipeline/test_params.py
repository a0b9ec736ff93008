"""params.yaml: what it lists, and what it refuses."""

import sys

import pytest
import yaml
from support import REPOSITORY, run

from tripchoice import InputError
from tripchoice.hotels.params import HotelParams
from tripchoice.models.catalogue import family, family_names
from tripchoice.params import Params
from tripchoice.stages.common import read_params, stage_messages
from tripchoice.workspace import init_workspace

MODEL_SETTINGS = {name: family(name).settings_type for name in family_names()}
HOTEL_SETTINGS = {name: family(name, "hotels").settings_type for name in family_names("hotels")}


def shipped(name="params.yaml"):
    return yaml.safe_load((REPOSITORY / name).read_text())


@pytest.mark.parametrize(
    ("name", "families"),
    [("params.yaml", MODEL_SETTINGS), ("hotels/params.yaml", HOTEL_SETTINGS)],
    ids=["flights", "hotels"],
)
def test_every_family_is_listed_with_its_defaults(name, families):
    models = shipped(name)["models"]
    # Those are trained when asked for.
    assert set(models) == set(families) - {
        "cross-nested",
        "ordered-nested",
    }
    for model, settings in models.items():
        assert families[model].parse(settings, model) == families[model](), model


def test_the_other_sections_hold_their_defaults_too():
    for schema, name in [(Params, "params.yaml"), (HotelParams, "hotels/params.yaml")]:
        params = schema.parse(shipped(name), name)
        changed = params.model_dump(exclude_defaults=True, exclude={"models", "plugins"})
        assert changed in ({}, {"simulator": {"sessions": 3000}})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"splt": {}}, "unknown key 'splt'. Did you mean 'split'"),
        (
            {"simulator": {"sesions": 5}},
            "simulator: unknown key 'sesions'. Did you mean 'sessions'",
        ),
        ({"models": {"rf": {"tres": 5}}}, "rf: unknown key 'tres'. Did you mean 'trees'"),
        ({"models": {"boostd": {}}}, "Did you mean 'boosted'"),
        ({"split": {"test_share": 2}}, "split.test_share"),
    ],
)
def test_a_mistake_in_params_is_named(change, message):
    with pytest.raises(InputError, match=message):
        Params.parse(shipped() | change, "params.yaml")


@pytest.mark.parametrize(
    ("folder", "program"),
    [
        (
            ".",
            "from tripchoice.stages.source import *; from tripchoice.stages.common import *; read_params()",
        ),
        ("hotels", "from tripchoice.hotels.params import *; HotelParams.for_stage()"),
    ],
)
def test_a_stage_reads_its_params_without_importing_a_family_or_pandas(folder, program):
    listing = "import sys; print(*sys.modules)"
    loaded = run(
        sys.executable, "-c", f"{program}; {listing}", cwd=REPOSITORY / folder
    ).stdout.split()
    assert not {"pandas", "tripchoice.models.protocol"} & set(loaded)


def test_a_family_is_found_without_importing_the_others():
    program = "import sys; from tripchoice.models.catalogue import family; family('mnl'); print(*sys.modules)"
    loaded = run(sys.executable, "-c", program, cwd=REPOSITORY).stdout.split()
    assert [name for name in loaded if ".families." in name] == [
        "tripchoice.models.families.multinomial"
    ]


def test_a_mistake_in_a_model_stops_the_pipeline_before_any_work(tmp_path):
    init_workspace(tmp_path)
    (tmp_path / "params.yaml").write_text(
        yaml.safe_dump(shipped() | {"models": {"rf": {"tres": 5}}})
    )
    stopped = run(sys.executable, "-m", "dvc", "repro", cwd=tmp_path, ok=False)
    assert "params.yaml: rf: unknown key 'tres'" in stopped.stderr
    assert not (tmp_path / "work" / "source").exists()


def test_a_layout_file_is_found_by_any_name_if_dvc_can_see_it_change(tmp_path, monkeypatch):
    def layout_read(given):
        (tmp_path / "params.yaml").write_text(
            yaml.safe_dump(shipped() | {"source": {"layout": str(given)}})
        )
        return read_params().source.layout

    monkeypatch.chdir(tmp_path)
    layouts = tmp_path / "inputs/layouts"
    layouts.mkdir(parents=True)
    for file in (layouts / "own.yaml", tmp_path / "linked.yaml", tmp_path / "outside.yaml"):
        file.touch()
    (layouts / "link.yaml").symlink_to(tmp_path / "linked.yaml")
    for given in ("own.yaml", "inputs/layouts/own.yaml", layouts / "own.yaml"):
        assert layout_read(given) == "inputs/layouts/own.yaml"
    assert layout_read("linked.yaml") == "inputs/layouts/link.yaml"
    for given, message in [
        ("outside.yaml", "Move or link it into"),
        ("onw.yaml", "Did you mean 'own.yaml'"),
    ]:
        with pytest.raises(InputError, match=message):
            layout_read(given)


def test_a_failing_disk_is_told_from_bad_input(capsys):
    with pytest.raises(SystemExit) as stop, stage_messages():
        raise OSError(28, "No space left on device")
    assert (stop.value.code, "No space left" in capsys.readouterr().err) == (75, True)
    with pytest.raises(SystemExit, match="Error: Bad"), stage_messages():
        raise InputError("Bad")
