"""Stage: link in what Git does not carry, which is the installed package and the user's data.

`dvc exp run --temp` and `--queue` work in a Git checkout of their own, and name the original workspace in DVC_ROOT.
This stage's output is neither cached nor versioned, so it runs once in each checkout, before any other.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import yaml

from tripchoice.console import user_messages
from tripchoice.errors import InputError
from tripchoice.remote import Url, as_path
from tripchoice.simulated import MARK
from tripchoice.workspace import LAYOUTS, link_package, mark_linked

_DATA_KEYS = ("searches", "bookings", "sessions", "events", "destinations")


def link(home: Path) -> None:
    """Prepare the checkout in which `home` is the pipeline's folder."""
    root = next(folder for folder in (home, *home.parents) if (folder / ".dvc").is_dir())
    original = Path(os.environ.get("DVC_ROOT", root)).resolve()
    link_package(root)
    if root.is_relative_to(original / ".dvc" / "tmp"):
        original_home = original / home.relative_to(root)
        params = yaml.safe_load((home / "params.yaml").read_bytes())
        modules = _plugin_paths(params.get("plugins") or [])
        _copy_uncommitted(original_home, home, [LAYOUTS, *modules])
        _copy_uncommitted(original, root, modules)
        links = [
            *_link_data(params.get("source") or {}, original_home, home, root),
            *_link_own_code(home, root),
        ]
        _keep_out_of_git(links)
    mark_linked(home)


def _plugin_paths(plugins: list[object]) -> list[Path]:
    packages = [str(module).partition(".")[0] for module in plugins]
    return [
        Path(package + suffix)
        for package in packages
        if package.isidentifier()
        for suffix in ("", ".py")
    ]


def _copy_uncommitted(original: Path, home: Path, paths: list[Path]) -> None:
    """A layout or a plugin that is not committed yet becomes part of the experiment."""
    for path in paths:
        for file in _lacking(original, home, path):
            shutil.copyfile(original / file, home / file)


def _link_data(source: dict[str, object], original: Path, home: Path, root: Path) -> Iterator[Path]:
    """File by file, since DVC does not look into a linked folder within a folder."""
    for key in _DATA_KEYS:
        path = as_path(str(source.get(key, "/")))
        if isinstance(path, Url) or path.is_absolute():
            continue
        if not (home / path).resolve().is_relative_to(root):
            raise InputError(
                f"source.{key}: an experiment runs in another folder, so give {path} as a full path."
            )
        for wanted in (path, path.parent / MARK):
            for file in _lacking(original, home, wanted):
                (home / file).symlink_to(original / file)
                yield home / file


def _lacking(original: Path, home: Path, path: Path) -> Iterator[Path]:
    """The files at or under `path` that only the original has, each with its folder made in `home`.

    What `dvc add` tracks is as the experiment has it.
    """
    if (home / f"{path}.dvc").exists():
        return
    if (original / path).is_dir():
        for entry in sorted((original / path).iterdir()):
            yield from _lacking(original, home, path / entry.name)
    elif (original / path).exists() and path.suffix != ".dvc" and not (home / path).exists():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        yield path


def _link_own_code(home: Path, root: Path) -> Iterator[Path]:
    """Where Git carries the library, an experiment runs it as it was when queued: `python -m` looks here first."""
    code = root / "src" / "tripchoice"
    if not code.is_symlink() and not (home / "tripchoice").exists():
        (home / "tripchoice").symlink_to(code, target_is_directory=True)
        yield home / "tripchoice"


def _keep_out_of_git(links: list[Path]) -> None:
    """A link in the experiment's commit would take the place of the user's file on `dvc exp apply`."""
    if not links:
        return
    top = next(folder for folder in links[0].parents if (folder / ".git").is_dir())
    patterns = [re.sub(r"([\\*?\[ ])", r"\\\1", link.relative_to(top).as_posix()) for link in links]
    (top / ".git" / "info").mkdir(exist_ok=True)
    with (top / ".git" / "info" / "exclude").open("a", encoding="utf-8") as excluded:
        excluded.writelines(f"/{pattern}\n" for pattern in patterns)


if __name__ == "__main__":
    with user_messages():
        link(Path.cwd())
