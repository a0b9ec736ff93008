"""A workspace: a folder with the pipelines, their settings and the DAGs, which runs on the installed package."""

import shutil
import subprocess
from pathlib import Path

from tripchoice.atomic import write_text
from tripchoice.errors import InputError
from tripchoice.remote import local_path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries a copy of the repository's pipeline files; a checkout has the originals.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
LAYOUTS = Path("inputs/layouts")

_COPIED = ("dvc.yaml", "params.yaml", "hotels/dvc.yaml", "hotels/params.yaml", "dags/**/*")
_INPUTS = (
    "inputs/searches",
    "inputs/bookings",
    "inputs/sessions",
    "inputs/layouts",
    "hotels/inputs/events",
    "hotels/inputs/destinations",
)
_PLOTS = (
    "plots/top_n",
    "plots/calibration",
    "plots/figures",
    "hotels/plots/map_5",
    "hotels/plots/figures",
)
_GITIGNORE = """\
__pycache__/
.venv/
/src/tripchoice
work/
/registry/
/runs/
/store/
/drift/
/.airflow/
dvc_plots/
/inputs/*/*
/hotels/inputs/*/*
!/inputs/layouts/*
!.gitkeep
!*.dvc
"""
_MADE = {
    ".dvcignore": "__pycache__/\n.venv/\n.partial-*/\n**/plots/*/.gitkeep\n",
    ".gitignore": _GITIGNORE,
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    **{f"{folder}/.gitkeep": "" for folder in (*_INPUTS, *_PLOTS)},
}
_DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
_WITHOUT_GIT = "    no_scm = true\n"
_AS_TRIPCHOICE = (
    "-c",
    "user.name=tripchoice",
    "-c",
    "user.email=tripchoice@localhost",
    "-c",
    "commit.gpgsign=false",
)


def init_workspace(folder: str | Path) -> list[Path]:
    """Add whatever a workspace lacks. No existing file is changed.

    DVC's experiments need a Git commit to start from, so a new or empty folder outside Git becomes a repository.

    Args:
        folder: The workspace, which is made if need be.

    Returns:
        The files that were added.

    Raises:
        InputError: The folder is a file.
    """
    folder = local_path(folder, "a workspace")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the workspace.")
    folder.mkdir(parents=True, exist_ok=True)
    under_git = _is_under_git(folder)
    new_repository = not under_git and not any(folder.iterdir()) and _git(folder, "init") == 0
    config = _DVC_CONFIG if under_git or new_repository else _DVC_CONFIG + _WITHOUT_GIT
    texts = _template_texts() | _MADE | {".dvc/config": config}
    added = [name for name in texts if not (folder / name).exists()]
    for name in added:
        write_text(folder / name, texts[name])
    link_package(folder)
    if new_repository:
        _git(folder, "add", "--all")
        _git(
            folder,
            *_AS_TRIPCHOICE,
            "commit",
            "--no-verify",
            "--message",
            "Start a tripchoice workspace",
        )
    return [folder / name for name in added]


def link_package(folder: Path) -> None:
    """dvc.yaml names library code as src/tripchoice, so that an upgrade reruns the stages that it touches."""
    link = folder / "src" / "tripchoice"
    if link.is_symlink() and link.resolve() != PACKAGE:
        link.unlink()
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(PACKAGE, target_is_directory=True)


def mark_linked(home: Path) -> None:
    """Write the output of the stage `link`, for the pipeline in `home`."""
    write_text(home / "work" / "linked.txt", "The library and the data are in place.\n")


def _template_texts() -> dict[str, str]:
    found = [path for pattern in _COPIED for path in sorted(TEMPLATE.glob(pattern))]
    files = [path for path in found if path.is_file() and path.parent.name != "__pycache__"]
    origins = {str(path.relative_to(TEMPLATE)): path for path in files}
    origins[".dvc/plots/lines_by_model.json"] = PACKAGE / "analysis" / "lines_by_model.json"
    return {name: path.read_text(encoding="utf-8") for name, path in origins.items()}


def _is_under_git(folder: Path) -> bool:
    """Whether it is a repository, or lies in one that does not ignore it."""
    not_ignored = 1
    return (folder / ".git").exists() or _git(folder, "check-ignore", "dvc.yaml") == not_ignored


def _git(folder: Path, *words: str) -> int | None:
    """Git's exit status, or None where Git is not installed."""
    if not shutil.which("git"):
        return None
    return subprocess.run(["git", *words], cwd=folder, capture_output=True, check=False).returncode
