"""The stages of a dvc.yaml as plain nodes, read without importing DVC."""

import posixpath
import re
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

_PLACEHOLDER = re.compile(r"\$\{\s*([^}]+?)\s*\}")


class Stage(NamedTuple):
    name: str
    deps: list[PurePosixPath]
    outs: list[PurePosixPath]

    def needs(self, other: "Stage") -> bool:
        return any(
            dep.is_relative_to(out) or out.is_relative_to(dep)
            for dep in self.deps
            for out in other.outs
        )


def read_params(folder: Path) -> dict[str, Any]:
    return yaml.safe_load((folder / "params.yaml").read_bytes())


def read_stages(folder: Path) -> list[Stage]:
    """Those that a run needs, with `foreach` expanded, and named as DVC names them."""
    params, stages = read_params(folder), []
    for name, body in yaml.safe_load((folder / "dvc.yaml").read_bytes())["stages"].items():
        if (body.get("meta") or {}).get("local_only"):
            continue
        if "matrix" in body:
            raise ValueError(
                f"{folder / 'dvc.yaml'}: stage '{name}' uses `matrix`. Write it with `foreach`."
            )
        if "foreach" not in body:
            stages.append(_stage(name, body, params))
            continue
        items = body["foreach"]
        items = (
            _look_up(_PLACEHOLDER.findall(items)[0], params) if isinstance(items, str) else items
        )
        if isinstance(items, list):
            items = {at if isinstance(item, dict) else item: item for at, item in enumerate(items)}
        stages += [
            _stage(f"{name}@{key}", body["do"], params | {"key": key, "item": item})
            for key, item in items.items()
        ]
    return stages


def _look_up(dotted: str, values: dict[str, Any]) -> Any:
    try:
        return reduce(lambda section, key: section[key], dotted.split("."), values)
    except (KeyError, TypeError):
        raise ValueError(
            f"dvc.yaml uses ${{{dotted}}}, which params.yaml lacks. Add it there."
        ) from None


def _stage(name: str, body: dict[str, Any], values: dict[str, Any]) -> Stage:
    def paths(*kinds: str) -> list[PurePosixPath]:
        # An output with options is a mapping from its path.
        texts = [
            next(iter(entry)) if isinstance(entry, dict) else entry
            for kind in kinds
            for entry in body.get(kind, ())
        ]
        filled = [
            _PLACEHOLDER.sub(lambda found: str(_look_up(found[1], values)), text) for text in texts
        ]
        return [
            PurePosixPath(posixpath.normpath(posixpath.join(body.get("wdir", "."), path)))
            for path in filled
        ]

    # A run copies its data into inputs/, so a data path never leads to another stage's output.
    given = {
        PurePosixPath(path) for path in values.get("source", {}).values() if isinstance(path, str)
    }
    return Stage(
        name,
        [path for path in paths("deps") if path not in given],
        paths("outs", "metrics", "plots"),
    )
