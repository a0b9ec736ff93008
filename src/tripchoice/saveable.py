"""The classes that a saved model may hold, by the names that it holds them under. A file can name no other."""

from collections.abc import Callable
from typing import Any, TypeVar

from tripchoice.errors import InputError

Class = TypeVar("Class", bound=type)
CLASSES: dict[str, Any] = {}
NAMES: dict[type, str] = {}


def saveable(name: str) -> Callable[[Class], Class]:
    """A decorator that lets a `Stored` or `Settings` class be part of a saved model.

    Args:
        name: what saved models call the class, for good.

    Raises:
        InputError: another class has that name.
    """

    def add(kind: Class) -> Class:
        earlier = CLASSES.get(name, kind)
        # A cell may run twice.
        if (earlier.__module__, earlier.__qualname__) != (
            kind.__module__,
            kind.__qualname__,
        ):
            raise InputError(
                f"The name '{name}' belongs to {earlier.__module__}.{earlier.__name__}. Choose another."
            )
        CLASSES[name], NAMES[kind] = kind, name
        return kind

    return add
