"""The families of models by name: those that come with tripchoice, and those that users register."""

import pkgutil
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from tripchoice.errors import InputError, suggest
from tripchoice.saveable import CLASSES, Class, saveable

ENTRY_POINTS = "tripchoice.families"
_OUR_FAMILIES = "tripchoice.models.families"
_NAME = re.compile(r"[A-Za-z][\w.-]{0,63}", re.ASCII)
_FAMILIES: dict[str, Any] = {}
_HOTEL_CLASSES = {
    "hotels.popularity": "hotels.models.popularity:Popularity",
    "hotels.naive-bayes": "hotels.models.classifiers:NaiveBayes",
    "hotels.softmax": "hotels.models.classifiers:Softmax",
    "hotels.svm-linear": "hotels.models.svm:LinearSvm",
    "hotels.svm-poly": "hotels.models.svm:PolynomialSvm",
    "hotels.svm-rbf": "hotels.models.svm:RbfSvm",
    "hotels.cosine": "hotels.models.similarity:Cosine",
    "hotels.jaccard": "hotels.models.similarity:Jaccard",
    "hotels.boosted": "hotels.models.boosted:Boosted",
    "hotel_destinations": "hotels.destinations:Destinations",
    "hotel_history": "hotels.history:History",
    "hotel_network": "hotels.network:Network",
    "hotel_preparation": "hotels.preparation:Preparation",
    "hotel_rates": "hotels.rates:Rates",
}


def register(name: str) -> Callable[[Class], Class]:
    """A decorator that makes a model class a family, which can be trained, saved and served under a name.

    Args:
        name: of letters, digits, `-`, `_` and `.`. Saved models hold it, so it should not change.

    Raises:
        InputError: the name is malformed or taken.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f'A family needs a name of letters, digits, - and _, as in @register("mine"), not {name!r}.')

    def add(kind: Class) -> Class:
        if not kind.__module__.startswith("tripchoice."):
            _load_ours()  # so that none of their names can be taken
        _FAMILIES[name] = saveable(name)(kind)
        return kind

    return add


def import_plugins(modules: Iterable[str]) -> None:
    """Import the modules in which a user registers families.

    Raises:
        InputError: a module cannot be found.
    """
    for module in modules:
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(
                f"The plugin '{module}' cannot be imported: {error}. Install it, or check its name."
            ) from None


@cache
def _load_ours() -> None:
    for module in pkgutil.iter_modules(import_module(_OUR_FAMILIES).__path__):
        import_module(f"{_OUR_FAMILIES}.{module.name}")


@cache
def _load_installed() -> None:
    for entry in entry_points(group=ENTRY_POINTS):
        entry.load()


def family_names() -> list[str]:
    """The names of all families, in alphabetical order."""
    _load_ours()
    _load_installed()
    return sorted(_FAMILIES)


def saved_class(name: str) -> Any:
    """The class that saved models hold under a name, or None."""
    if name in _HOTEL_CLASSES:
        module, attribute = _HOTEL_CLASSES[name].split(":")
        return getattr(import_module(f"tripchoice.{module}"), attribute)
    _load_ours()
    if name not in CLASSES:
        _load_installed()
    return CLASSES.get(name)


stored_class = saved_class
HOTEL_NAMES = {f"tripchoice.{home}": name for name, home in _HOTEL_CLASSES.items()}


def family(name: str) -> Any:
    """The class of a family.

    Raises:
        InputError: no family has that name.
    """
    if saved_class(name) is None or name not in _FAMILIES:
        raise InputError(f"There is no model '{name}'. {suggest(name, family_names())}")
    return _FAMILIES[name]


def __getattr__(name: str) -> Any:
    if name == "CHOICE_MODELS":
        return family_names()
    if name == "make_model":
        return import_module("tripchoice.models.base").make_model
    raise AttributeError(name)
