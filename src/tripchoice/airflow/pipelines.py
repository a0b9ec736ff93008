"""The pipelines that a run can follow, and how a request changes their params.yaml."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from tripchoice.airflow import checks, layouts
from tripchoice.config import Settings, read_yaml
from tripchoice.errors import InputError, suggest
from tripchoice.flights.logs import deliveries
from tripchoice.hotels.params import HotelParams
from tripchoice.params import Params
from tripchoice.remote import Url, as_path


class Pipeline(NamedTuple):
    folder: str
    schema: type[Params | HotelParams]
    inputs: dict[str, tuple[str, ...]]
    """For each kind of source, the keys of `source` that name its files."""
    check: Callable[[Any, Mapping[str, Path]], None]


PIPELINES = {
    "flights": Pipeline(
        folder=".",
        schema=Params,
        inputs={"logs": ("searches", "bookings"), "sessions": ("sessions",)},
        check=checks.check_flights,
    ),
    "hotels": Pipeline(
        folder="hotels",
        schema=HotelParams,
        inputs={"events": ("events", "destinations")},
        check=checks.check_hotels,
    ),
}


class Request(Settings):
    """What a run does differently from params.yaml."""

    models: list[str] | None = Field(None, min_length=1)
    """Those of its models to train."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Any part of params.yaml."""
    remote: str | None = None
    """A DVC remote to push the run's data and results to."""
    replace: bool = False
    """Whether its model may replace a live one with which it cannot be compared."""


class Plan(NamedTuple):
    params: dict[str, Any]
    """The run's params.yaml."""
    origins: dict[str, Path | None]
    """For each data path in it, the user's file or folder, or None if the run needs none."""


def find_pipeline(name: str) -> Pipeline:
    if name not in PIPELINES:
        raise InputError(f"There is no pipeline '{name}'. {suggest(name, PIPELINES)}")
    return PIPELINES[name]


def merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merge(base.get(key), value) for key, value in changes.items()}


def plan(workspace: Path, pipeline: Pipeline, request: Request) -> Plan:
    """Work out a run's settings, and check them and its data.

    Raises:
        InputError: The request cannot succeed. The message names the cause and the cure.
    """
    if "plugins" in request.settings:
        raise InputError(
            "A run cannot set `plugins`, since that would run code. List them in params.yaml."
        )
    home = workspace / pipeline.folder
    base = read_yaml(home / "params.yaml")
    usual = pipeline.schema.parse(base, home / "params.yaml")
    asked = _with_store(request.settings, workspace)
    kind = _kind(pipeline, _section(asked, "source"), usual.source.kind)
    params = merge(merge(base, asked), {"source": {"kind": kind}})
    _resolve_layouts(params, asked, workspace)
    parsed = pipeline.schema.parse(params, "The run's settings")
    params["models"] = _chosen_models(params["models"], request.models, usual.models, home)

    given = {
        key: _existing(home, key, getattr(parsed.source, key))
        for key in pipeline.inputs.get(kind, ())
    }
    pipeline.check(parsed, given)
    defaults = type(parsed.source)()
    origins: dict[str, Path | None] = {}
    for keys in pipeline.inputs.values():
        for key in keys:
            place = _place(home, key, given[key]) if key in given else getattr(defaults, key)
            params["source"][key] = place
            origins[place] = given.get(key)
    return Plan(params, origins)


def _section(settings: dict[str, Any], name: str) -> dict[str, Any]:
    section = settings.get(name) or {}
    if not isinstance(section, dict):
        raise InputError(
            f"The run's settings: `{name}` must hold keys and values, as it does in params.yaml."
        )
    return section


def _with_store(settings: dict[str, Any], workspace: Path) -> dict[str, Any]:
    """The kind `ingested` stands for the sessions in the store."""
    source = _section(settings, "source")
    if source.get("kind") != "ingested":
        return settings
    if len(source) > 1:
        raise InputError(
            "The run asks for the ingested sessions, and also describes other data. Leave one out."
        )
    if not (workspace / deliveries.SESSIONS).is_dir():
        raise InputError("Nothing has been ingested yet. Run flights_ingest first.")
    return settings | {
        "source": {"kind": "sessions", "sessions": str(deliveries.SESSIONS), "layout": "flights"}
    }


def _kind(pipeline: Pipeline, asked: dict[str, Any], usual: str) -> str:
    """A path in the request says what kind of data is meant, so that it is never silently ignored."""
    meant = {kind for kind, keys in pipeline.inputs.items() if asked.keys() & set(keys)}
    if asked.get("kind"):
        meant.add(str(asked["kind"]))
    if len(meant) > 1:
        raise InputError(
            f"The run asks for two kinds of data: {' and '.join(sorted(meant))}. Leave one out."
        )
    return meant.pop() if meant else usual


def _resolve_layouts(params: dict[str, Any], asked: dict[str, Any], workspace: Path) -> None:
    """Put each layout that the run uses into `params`, and refuse one that was asked for and would be ignored."""
    kind = params["source"]["kind"]
    for (section, key), described in layouts.KINDS.items():
        requested = _section(asked, section).get(key)
        if requested and kind != described:
            fields = "Sessions" if described == "sessions" else "Search logs and Bookings"
            using = "simulated data" if kind == "simulator" else kind
            raise InputError(
                f"A layout of {described} is given, but the run would train on {using}. "
                f"Fill in {fields} too, or clear the layout."
            )
        # One layout is never merged into another.
        layout = requested or _section(params, section).get(key)
        if layout and kind == described:
            params[section] = params[section] | {key: layouts.resolve(key, layout, workspace)}


def _chosen_models(
    models: dict[str, Any], chosen: list[str] | None, known: Mapping[str, Any], home: Path
) -> dict:
    """Only the models of the workspace's params.yaml have tasks."""
    for name in [*(chosen or ()), *models]:
        if name not in known:
            raise InputError(
                f"{home / 'params.yaml'} has no model '{name}'. Add it there. {suggest(name, known)}"
            )
    return {name: models[name] for name in chosen or known}


def _existing(home: Path, key: str, given: str) -> Path:
    path = as_path(given.strip()).expanduser()
    path = path if isinstance(path, Url) else home / path
    if path.exists():
        return path
    if any(sign in given for sign in "*?["):
        cure = "A run takes a file or a folder, not a pattern."
    else:
        beside = [entry.name for entry in path.parent.glob("[!.]*")] if path.parent.is_dir() else []
        close = suggest(path.name, beside)
        cure = (
            close
            if close.startswith("Did")
            else "Name a file or a folder that Airflow's workers can read."
        )
    raise InputError(f"{key.capitalize()}: {path} does not exist. {cure}")


def _place(home: Path, key: str, origin: Path) -> str:
    """A path under inputs/ stays as it is, because DVC finds earlier results by the paths of their inputs."""
    inside = Path() if isinstance(origin, Url) else Path(os.path.relpath(origin, home))
    if inside.parts[:1] == ("inputs",):
        return str(inside)
    return str(Path("inputs", "given", key, origin.resolve().name))
