"""A private DVC project, which shares the workspace's cache and remotes and nothing else."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from tripchoice.atomic import write_text
from tripchoice.errors import InputError, TripchoiceError, import_extra
from tripchoice.workspace import link_package


def require_workspace(workspace: Path) -> Path:
    if not ((workspace / "dvc.yaml").is_file() and (workspace / ".dvc").is_dir()):
        raise InputError(f"{workspace.resolve()} is not a workspace. Go to one, or make one with `tripchoice init`.")
    return workspace.resolve()


def create(folder: Path, workspace: Path, files: Mapping[str, str]) -> None:
    """Write the project's text files, given by their paths within it."""
    for name, text in files.items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The run names {name}, which lies outside its folder. Restore its run.json from a copy.")
        write_text(folder / name, text)
    (folder / ".dvc").mkdir(exist_ok=True)
    with _configuration(folder).edit("repo") as config:
        config["core"] = {"no_scm": True, "analytics": False, "check_update": False}
        config["core"]["site_cache_dir"] = str(folder / ".dvc" / "tmp" / "site")  # deleted along with the run
        cache = _configuration(workspace)["cache"].get("dir") or str(workspace / ".dvc" / "cache")
        config["cache"] = {"dir": cache, "type": "reflink,hardlink,copy"}
    link_package(folder)


def _configuration(folder: Path) -> Any:
    return import_extra("dvc.config", "dvc").Config(str(folder / ".dvc"))


@contextmanager
def opened(folder: Path, workspace: Path) -> Iterator[Any]:
    """The project as DVC's Repo. Remotes are lent in memory, so that no credential is copied into a run."""
    os.environ["DVC_NO_ANALYTICS"] = "1"
    dvc, theirs = import_extra("dvc.repo", "dvc"), _configuration(workspace)
    logging.getLogger("dvc").setLevel(logging.ERROR)
    lent = {"remote": theirs["remote"], "core": {key: name for key, name in theirs["core"].items() if key == "remote"}}
    try:
        with redirect_stdout(sys.stderr), dvc.Repo(str(folder), config=lent, _wait_for_lock=True) as repo:
            yield repo
    except import_extra("dvc.exceptions", "dvc").DvcException as error:
        raise TripchoiceError(f"DVC, in {folder}: {' '.join(str(error).split())}") from None


def outside_inputs(repo: Any) -> list[Path]:
    """What the stages read but no stage makes, library code aside, as paths within the project."""
    made = [Path(out.fs_path) for out in repo.index.outs]
    read = {Path(dep.fs_path) for stage in repo.index.stages for dep in stage.deps if not hasattr(dep, "params")}
    given = [path for path in read if not any(path.is_relative_to(out) or out.is_relative_to(path) for out in made)]
    paths = [Path(os.path.relpath(path, repo.root_dir)) for path in sorted(given)]
    if outside := [path for path in paths if path.parts[0] == ".."]:
        raise InputError(f"dvc.yaml reads {outside[0]}, which a run cannot record. Move it into the workspace.")
    return [path for path in paths if not path.is_relative_to("src/tripchoice") and not {*path.parents} & {*paths}]


def copy(origin: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if origin.is_dir():
        ignore = shutil.ignore_patterns(".partial-*", "__pycache__")
        shutil.copytree(origin, target, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)
    else:
        shutil.copy(origin, target)


def repro(folder: Path, *arguments: str) -> bool:
    """Run `dvc repro`, with this environment's Python as the stages' `python`, and say whether it succeeded."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    command = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", *arguments]
    # Stages run side by side, and threads that spin while they wait would starve each other.
    environment = {"OMP_WAIT_POLICY": "passive", **os.environ, "PATH": path, "DVC_NO_ANALYTICS": "1"}
    return subprocess.run(command, cwd=folder, env=environment, stdout=2, check=False).returncode == 0
