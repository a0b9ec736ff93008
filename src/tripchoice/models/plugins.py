"""Users' own modules, which register families. Only the user names them: a saved model or a form never does."""

import sys
import traceback
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from tripchoice.config import read_yaml
from tripchoice.errors import InputError
from tripchoice.models.catalogue import is_ours
from tripchoice.saveable import NAMES


def import_plugins(modules: Iterable[str], home: Path = Path()) -> None:
    """Import modules by name.

    Args:
        modules: their names, as `import` takes them.
        home: a folder to look in before the installed packages. If it lies in a workspace, that is looked in next.

    Raises:
        InputError: a module cannot be found, or fails.
    """
    for module in modules:
        if module.endswith(".py") or not all(part.isidentifier() for part in module.split(".")):
            raise InputError(
                f"The plugin '{module}' is not the name of a module. For my_models.py, write my_models."
            )
        sys.path[:0] = [str(folder) for folder in _folders(home) if str(folder) not in sys.path]
        try:
            import_module(module)
        except Exception as error:
            raise InputError(f"The plugin '{module}' {_fault(module, error, home)}") from error


def import_listed_plugins(home: Path) -> None:
    """Import the `plugins` of the params.yaml in a pipeline's folder."""
    import_plugins(read_yaml(home / "params.yaml").get("plugins") or [], home)


def plugin_files(home: Path, *, installed: bool) -> dict[str, Path]:
    """By module, the imported files that lie in the workspace, and if asked those of installed users' families."""
    packages = {
        kind.__module__.partition(".")[0] for kind in NAMES if installed and not is_ours(kind)
    }
    folders = _folders(home)
    files = {}
    for name, module in sorted(sys.modules.items()):
        package = name.partition(".")[0]
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        is_local = any(
            file.with_name(file.stem).is_relative_to(folder / package)
            for folder in folders
            if file.name
        )
        if file.is_file() and package != "tripchoice" and (is_local or package in packages):
            files[name] = file
    return files


def _folders(home: Path) -> list[Path]:
    home = home.resolve()
    within_workspace = (home.parent / "params.yaml").is_file() and (home.parent / ".dvc").is_dir()
    return [home, home.parent] if within_workspace else [home]


def _fault(module: str, error: Exception, home: Path) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
        return f"is neither in {home.resolve()} nor installed. Check its name."
    package = module.partition(".")[0]
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if package in Path(frame.filename).with_suffix("").parts]
    place = f" at line {own[-1].lineno} of {own[-1].filename}" if own else ""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"failed{place}. {kind}{error}"
