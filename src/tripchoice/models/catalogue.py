"""The families of models by name: those that come with tripchoice, and those that users register.

Each family belongs to a domain, which is "" for choice models. Saved models call a family DOMAIN.NAME, or just NAME.
"""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from tripchoice.errors import InputError, suggest
from tripchoice.saveable import CLASSES, Class, saveable

ENTRY_POINTS = "tripchoice.families"
PACKAGES = {"": "tripchoice.models.families", "hotels": "tripchoice.hotels.models"}
"""For each domain, where our own families are."""
NAME = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)
"""Of a family or a variant. It is safe in a command, a path, a key of params.yaml and the id of a task."""
_FAMILIES: dict[str, dict[str, Any]] = {domain: {} for domain in PACKAGES}


def register(name: str) -> Callable[[Class], Class]:
    """A decorator that makes a model class a family, which can be trained, saved and served under a name.

    Args:
        name: of letters, digits, `-` and `_`. Saved models hold it, so it should not change.

    Returns:
        The decorator, which gives the class back.

    Raises:
        InputError: the name is malformed or taken, or the class is not a whole model.
    """
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise InputError(
            f'A family needs a name of letters, digits, - and _, as in @register("mine"), not {name!r}.'
        )

    def add(kind: Any) -> Any:
        if not hasattr(kind, "check_definition"):
            raise InputError(
                f"{kind.__name__} is not a model. Write class {kind.__name__}(ChoiceModel)."
            )
        kind.check_definition()
        if not is_ours(kind):
            _load_ours(kind.domain)  # so that none of their names can be taken
        saved_as = f"{kind.domain}.{name}" if kind.domain else name
        _FAMILIES[kind.domain][name] = saveable(saved_as)(kind)
        return kind

    return add


def is_ours(kind: type) -> bool:
    """Whether the class comes with tripchoice."""
    return kind.__module__.startswith("tripchoice.")


def family_names(domain: str = "") -> list[str]:
    """The names of a domain's families, in alphabetical order."""
    _load_ours(domain)
    _load_installed()
    return sorted(_FAMILIES[domain])


def is_family(name: str, domain: str = "") -> bool:
    """Whether a family has this name. The others are imported only if none of ours has."""
    _load_ours(domain, name)
    return name in _FAMILIES[domain] or name in family_names(domain)


def family(name: str, domain: str = "") -> Any:
    """The class of a family.

    Raises:
        InputError: no family of the domain has that name.
    """
    if not is_family(name, domain):
        raise InputError(no_such_family(name, domain))
    return _FAMILIES[domain][name]


def no_such_family(name: str, domain: str) -> str:
    """What to tell a user who asked for it."""
    return (
        f"There is no model '{name}'. {suggest(name, family_names(domain))} "
        "A family of your own needs @register, and its module named with --plugin or under `plugins`."
    )


def saved_class(name: str) -> Any:
    """The class that saved models hold under a name, or None."""
    domain, _, family_name = name.rpartition(".")
    if name not in CLASSES and domain in PACKAGES:
        _load_ours(domain, family_name)
    if name not in CLASSES:
        family_names(domain if domain in PACKAGES else "")  # which imports them all
    return CLASSES.get(name)


@cache
def _load_ours(domain: str, only: str | None = None) -> None:
    """Import our families, or `only` the file that registers one name, which keeps a command's start short."""
    package = import_module(PACKAGES[domain])
    for file in sorted(Path(package.__path__[0]).glob("[!_]*.py")):
        if only is None or f'("{only}")' in file.read_text(encoding="utf-8"):
            import_module(f"{package.__name__}.{file.stem}")


@cache
def _load_installed() -> None:
    for entry in entry_points(group=ENTRY_POINTS):
        entry.load()
