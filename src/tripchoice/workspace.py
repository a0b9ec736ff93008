"""A workspace: a folder with the pipelines, their settings and the DAGs, which runs on the installed package."""

from pathlib import Path

from tripchoice.atomic import write_text
from tripchoice.errors import InputError

PACKAGE = Path(__file__).resolve().parent
# A wheel carries a copy of the repository's pipeline files; a checkout has the originals.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
_FILES = ("dvc.yaml", "params.yaml", "hotels/dvc.yaml", "hotels/params.yaml", "dags/**/*")
_INPUTS = [f"inputs/{name}" for name in ("searches", "bookings", "sessions", "layouts")]
_INPUTS += ["hotels/inputs/events", "hotels/inputs/destinations"]
_UNVERSIONED = ["__pycache__/", "/src/tripchoice", "work/", "/registry/", "/runs/", "/store/", "/drift/", "/.airflow/"]
_UNVERSIONED += ["/inputs/*/*", "/hotels/inputs/*/*", "!/inputs/layouts/*", "!.gitkeep"]
_MADE = {
    ".dvcignore": "__pycache__/\n.venv/\n.partial-*/\n",
    ".gitignore": "\n".join(_UNVERSIONED) + "\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    **{f"{folder}/.gitkeep": "" for folder in _INPUTS},
}


def init_workspace(folder: str | Path) -> list[Path]:
    """Add whatever a workspace lacks, and return those files. No existing file is changed."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the workspace.")
    found = [path for pattern in _FILES for path in sorted(TEMPLATE.glob(pattern))]
    copied = [path for path in found if path.is_file() and path.parent.name != "__pycache__"]
    texts = {str(path.relative_to(TEMPLATE)): path.read_text(encoding="utf-8") for path in copied} | _MADE
    # DVC needs Git unless told otherwise.
    outside_git = "" if (folder / ".git").exists() else "    no_scm = true\n"
    texts[".dvc/config"] = f"[core]\n    analytics = false\n    check_update = false\n{outside_git}"
    added = [folder / name for name in texts if not (folder / name).exists()]
    for path in added:
        write_text(path, texts[str(path.relative_to(folder))])
    link_package(folder)
    return added


def link_package(folder: Path) -> None:
    """dvc.yaml names library code as src/tripchoice, so that an upgrade reruns the stages that it touches."""
    link = folder / "src" / "tripchoice"
    if link.is_symlink():
        link.unlink()
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(PACKAGE, target_is_directory=True)
