"""The errors and warnings that tripchoice raises on purpose. Commands print them without a traceback."""

import importlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from types import ModuleType


class TripchoiceError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(TripchoiceError, ValueError):
    """A file, table or setting cannot be used. The message names the place and the cure."""


class UnlikeTableError(InputError):
    """A table is so unlike the one that a model learnt from that its scores would mean nothing."""


class CurrencyError(UnlikeTableError):
    """Prices are in another currency than the model's, or in several."""


class NotApplicableError(InputError):
    """This family cannot be fitted on this table, though others can."""


class UnanswerableError(InputError):
    """The model cannot answer a question about fares or shortlists. The message says why."""


class TooLargeError(InputError):
    """The job would not fit in this machine's memory or on its disk."""


class FitError(TripchoiceError):
    """Estimation gave no usable model."""


class StorageError(TripchoiceError):
    """The store behind a URL cannot be used. The message says why, and holds no secret."""


class MissingExtraError(TripchoiceError, ImportError):
    """An optional part of the package is not installed."""


class DataWarning(UserWarning):
    """Odd data was handled by a documented rule."""


class FitWarning(UserWarning):
    """A model was fitted, but some of its estimates need care."""


class SampleWarning(FitWarning):
    """A model learnt from a sample of the sessions."""


class TwinClassesWarning(FitWarning):
    """Some latent classes cannot be told apart. That spoils reading them, but not predicting with them."""


def warn_of_data(message: str) -> None:
    """Give a DataWarning."""
    warnings.warn(message, DataWarning, stacklevel=3)


@contextmanager
def naming_file(path: object) -> Iterator[None]:
    """Name the file in errors about its content."""
    try:
        yield
    except InputError as error:
        if str(path) not in str(error):
            error.args = (f"{path}: {error}",)
        raise


def suggest(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the closest known name, or else lists them."""
    names = {str(candidate).lower(): str(candidate) for candidate in known}
    close = get_close_matches(name.lower(), names, n=1)
    if close:
        return f"Did you mean '{names[close[0]]}'?"
    return f"Choose from: {examples(names.values(), limit=30)}."


def examples(values: Iterable[object], limit: int = 3) -> str:
    """The first few values, for a message."""
    texts = [str(value) for value in values]
    return ", ".join(texts[:limit]) + (
        f" and {len(texts) - limit} more" if len(texts) > limit else ""
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs an optional extra, or say what to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs '{error.name}', which is not installed. Install tripchoice with its '{extra}' extra: "
            f"pip install 'tripchoice[{extra}]', or pip install '.[{extra}]' in a checkout."
        ) from error
