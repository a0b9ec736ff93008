"""The pipelines that a run can follow, and how a request changes their params.yaml."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import Field

from tripchoice.airflow import store
from tripchoice.config import Settings, read_yaml
from tripchoice.errors import InputError, suggest


class Pipeline(NamedTuple):
    folder: str
    schema: str
    inputs: dict[str, tuple[str, ...]]
    """For each kind of source, the keys of `source` that name its files."""


PIPELINES = {
    "flights": Pipeline(".", "tripchoice.params:Params", {"logs": ("searches", "bookings"), "sessions": ("sessions",)}),
    "hotels": Pipeline("hotels", "tripchoice.hotels.params:HotelParams", {"events": ("events", "destinations")}),
}


class Request(Settings):
    """What a run does differently from params.yaml."""

    models: list[str] | None = Field(None, min_length=1)
    """Those of its models to train."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Any part of params.yaml."""
    remote: str | None = None
    """A DVC remote to push the run's data and results to."""


def find_pipeline(name: str) -> Pipeline:
    if name not in PIPELINES:
        raise InputError(f"There is no pipeline '{name}'. {suggest(name, PIPELINES)}")
    return PIPELINES[name]


def merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merge(base.get(key), value) for key, value in changes.items()}


def plan(workspace: Path, pipeline: Pipeline, request: Request) -> tuple[dict[str, Any], dict[str, Path | None]]:
    """The run's params, and for each data path in them the user's file or folder, or None if the run needs none."""
    home, schema = workspace / pipeline.folder, resolve_name(pipeline.schema)
    base = read_yaml(home / "params.yaml")
    known = schema.parse(base, home / "params.yaml").models
    asked = _with_store(request.settings)
    params = merge(base, asked)
    source = schema.parse(params, "The run's settings").source.model_dump()
    for name in [*(request.models or ()), *params["models"]]:
        if name not in known:
            raise InputError(f"{home / 'params.yaml'} has no model '{name}'. Add it there. {suggest(name, known)}")
    params["models"] = {name: params["models"][name] for name in request.models or known}
    source["kind"] = _kind(pipeline, asked.get("source") or {}, source["kind"])
    unused = schema.model_fields["source"].annotation().model_dump()
    paths, origins = {"kind": source["kind"]}, dict[str, Path | None]()
    for kind, keys in pipeline.inputs.items():
        for key in keys:
            origin = home / Path(source[key]).expanduser() if kind == source["kind"] else None
            if origin and not origin.exists():
                raise InputError(f"source.{key}: {origin} does not exist. Name a file or a folder.")
            paths[key] = _place(home, key, origin) if origin else unused[key]
            origins[paths[key]] = origin
    return merge(params, {"source": paths}), origins


def _with_store(settings: dict[str, Any]) -> dict[str, Any]:
    """The kind `ingested` stands for the sessions in the store."""
    source = settings.get("source")
    if not isinstance(source, dict) or source.get("kind") != "ingested":
        return settings
    if len(source) > 1:
        raise InputError("The run asks for the ingested sessions, and also describes other data. Leave one out.")
    if not store.SESSIONS.is_dir():
        raise InputError("Nothing has been ingested yet. Run flights_ingest first.")
    return settings | {"source": {"kind": "sessions", "sessions": str(store.SESSIONS), "layout": "flights"}}


def _kind(pipeline: Pipeline, asked: dict[str, Any], kind: str) -> str:
    """A path in the request says what kind of data is meant, so that it is never silently ignored."""
    meant = {kind for kind, keys in pipeline.inputs.items() if asked.keys() & {*keys}} | {
        *filter(None, [asked.get("kind")])
    }
    if len(meant) > 1:
        raise InputError(f"The run asks for two kinds of data: {' and '.join(sorted(meant))}. Leave one out.")
    return meant.pop() if meant else kind


def _place(home: Path, key: str, origin: Path) -> str:
    """A path under inputs/ stays as it is, because DVC finds earlier results by the paths of their inputs."""
    inside = Path(os.path.relpath(origin, home))
    return str(inside if inside.parts[:1] == ("inputs",) else Path("inputs", "given", key, origin.resolve().name))
