"""A private DVC project, which shares the workspace's cache and remotes and nothing else."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from tripchoice.atomic import write_text
from tripchoice.errors import InputError, TripchoiceError, import_extra, suggest
from tripchoice.remote import Url
from tripchoice.remote.copies import download_all
from tripchoice.workspace import link_package, mark_linked

_LINES_KEPT = 200
_SIGNALLED = re.compile(r"exited with (-\d+|137|143)$")


class StageFailed(TripchoiceError):
    """A stage did not finish. `refused` means that it stopped on its input, so that a retry would not help."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused


class RemoteUnavailable(TripchoiceError):
    """A DVC remote did not take the files. Trying again is safe, and sends only what it still lacks."""


def require_workspace(workspace: Path) -> Path:
    if not ((workspace / "dvc.yaml").is_file() and (workspace / ".dvc").is_dir()):
        raise InputError(
            f"{workspace.resolve()} is not a workspace. Go to one, or make one with `tripchoice init`."
        )
    return workspace.resolve()


def create(folder: Path, workspace: Path, files: Mapping[str, str]) -> None:
    """Write the project's text files, given by their paths within it."""
    for name, text in files.items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"The run names {name}, which lies outside its folder. Restore its run.json from a copy."
            )
        write_text(folder / name, text)
    (folder / ".dvc").mkdir(exist_ok=True)
    theirs = _configuration(workspace)
    with _configuration(folder).edit("repo") as config:
        config["core"] = {"no_scm": True, "analytics": False, "check_update": False}
        # The site cache is SQLite in WAL mode, which hosts cannot share, so it stays where DVC keeps it on each.
        if "site_cache_dir" in theirs["core"]:
            config["core"]["site_cache_dir"] = theirs["core"]["site_cache_dir"]
        cache = theirs["cache"].get("dir") or str(workspace / ".dvc" / "cache")
        config["cache"] = {"dir": cache, "type": "reflink,hardlink,copy"}
    link_package(folder)
    for name in files:
        if Path(name).name == "dvc.yaml":
            mark_linked((folder / name).parent)


def _configuration(folder: Path) -> Any:
    return import_extra("dvc.config", "dvc").Config(str(folder / ".dvc"))


@contextmanager
def opened(folder: Path, workspace: Path) -> Iterator[Any]:
    """The project as DVC's Repo. Remotes are lent in memory, so that no credential is copied into a run."""
    os.environ["DVC_NO_ANALYTICS"] = "1"
    dvc, theirs = import_extra("dvc.repo", "dvc"), _configuration(workspace)
    logging.getLogger("dvc").setLevel(logging.ERROR)
    lent = {
        "remote": theirs["remote"],
        "core": {key: name for key, name in theirs["core"].items() if key == "remote"},
    }
    try:
        with (
            redirect_stdout(sys.stderr),
            dvc.Repo(str(folder), config=lent, _wait_for_lock=True) as repo,
        ):
            yield repo
    except import_extra("dvc.exceptions", "dvc").DvcException as error:
        raise TripchoiceError(f"DVC, in {folder}: {_one_line(error)}") from None


def outside_inputs(repo: Any) -> list[Path]:
    """What the stages read but no stage makes, library code aside, as paths within the project."""
    made = [Path(out.fs_path) for out in repo.index.outs]
    read = {
        Path(dep.fs_path)
        for stage in repo.index.stages
        for dep in stage.deps
        if not hasattr(dep, "params")
    }
    given = [
        path
        for path in read
        if not any(path.is_relative_to(out) or out.is_relative_to(path) for out in made)
    ]
    paths = [Path(os.path.relpath(path, repo.root_dir)) for path in sorted(given)]
    outside = [path for path in paths if path.parts[0] == ".."]
    if outside:
        raise InputError(
            f"dvc.yaml reads {outside[0]}, which a run cannot record. Move it into the workspace."
        )
    return [
        path
        for path in paths
        if not path.is_relative_to("src/tripchoice") and not {*path.parents} & {*paths}
    ]


def copy(origin: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(origin, Url):
        download_all(origin, target)
    elif origin.is_dir():
        ignore = shutil.ignore_patterns(".partial-*", "__pycache__")
        shutil.copytree(
            origin, target, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    else:
        shutil.copy(origin, target)


def push(folder: Path, workspace: Path, remote: str | None) -> int:
    """Copy the project's data and results to one of the workspace's remotes.

    Args:
        folder: The project.
        workspace: The workspace that has the remote.
        remote: Its name, or None for the workspace's default.

    Returns:
        How many files the remote lacked.

    Raises:
        InputError: There is no such remote, or DVC lacks the plugin for it.
        RemoteUnavailable: The remote could not be reached, or did not take every file.
    """
    with opened(folder, workspace) as repo:
        name = require_remote(repo, remote)
        try:
            return repo.push(remote=remote)
        except Exception as error:  # each kind of storage has errors of its own
            cause = _one_line(error) or type(error).__name__
            raise RemoteUnavailable(
                f"The DVC remote '{name}' did not take the run: {cause.rstrip('.')}. "
                "Check that it is up and can be written to, then push again."
            ) from error


def require_remote(repo: Any, remote: str | None) -> str:
    """The name of a remote that DVC knows and has the plugin for. It is not contacted."""
    known = list(repo.config["remote"])
    name = remote or repo.config["core"].get("remote")
    if name is None:
        raise InputError(
            "The workspace has no default DVC remote. Name one, or add one with `dvc remote add -d`."
        )
    if name not in known:
        cure = suggest(name, known) if known else "Add it with `dvc remote add`."
        raise InputError(f"The workspace has no DVC remote '{name}'. {cure}")
    try:
        repo.cloud.get_remote(name)
    except (ImportError, import_extra("dvc.exceptions", "dvc").DvcException) as error:
        raise InputError(f"The DVC remote '{name}' cannot be used: {_one_line(error)}") from None
    return name


def run_stage(folder: Path, name: str) -> None:
    """Run one stage of the dvc.yaml in `folder`, or take its outputs from the cache.

    Raises:
        StageFailed: With the stage's own message, or else the likeliest cause.
    """
    status, lines = repro(folder, "--single-item", "--", name)
    if status:
        raise _failure(name, status, lines)


def repro(folder: Path, *arguments: str) -> tuple[int, list[str]]:
    """The exit status and last lines of `dvc repro`, which is repeated while a killed process's lock stops it."""
    from tripchoice.airflow.dvc_locks import clear_stale_locks

    root = next(parent for parent in (folder, *folder.parents) if (parent / ".dvc").is_dir())
    while True:
        status, lines = _repro_once(folder, *arguments)
        if status == 0 or not clear_stale_locks(root, "\n".join(lines)):
            return status, lines


def _repro_once(folder: Path, *arguments: str) -> tuple[int, list[str]]:
    """The exit status and the last lines of `dvc repro`, which are also passed on to standard error."""
    command = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", *arguments]
    environment = {
        "OMP_WAIT_POLICY": "passive",  # stages run side by side, and threads that spin would starve each other
        **os.environ,
        "PATH": os.pathsep.join(
            [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
        ),
        "DVC_NO_ANALYTICS": "1",
    }
    lines: deque[str] = deque(maxlen=_LINES_KEPT)
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", file=sys.stderr, flush=True)
            if line.strip():
                lines.append(line.strip())
    return process.returncode, list(lines)


def _failure(name: str, status: int, lines: list[str]) -> StageFailed:
    """DVC's own `ERROR:` comes last. What the stage said is above it."""
    start = max(
        (at for at, line in enumerate(lines) if line.startswith("ERROR: ")), default=len(lines)
    )
    said = lines[:start]
    from_dvc = " ".join(lines[start:]).removeprefix("ERROR: ")
    if status < 0 or _SIGNALLED.search(from_dvc):
        return StageFailed(
            f"Stage '{name}' was killed. If nobody stopped it, the worker may have run out of memory."
        )
    if "exited with" not in from_dvc:
        return StageFailed(f"DVC could not run stage '{name}': {from_dvc or ' '.join(said[-1:])}")
    refusals = [at for at, line in enumerate(said) if line.startswith("Error: ")]
    if refusals:
        message = " ".join(said[refusals[-1] :]).removeprefix("Error: ")
        return StageFailed(message, refused=from_dvc.endswith("exited with 1"))
    last_words = said[-1] if said and not said[-1].startswith("> ") else from_dvc
    return StageFailed(f"Stage '{name}' failed: {last_words}")


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())
