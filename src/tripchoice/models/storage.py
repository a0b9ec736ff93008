"""Saved models: one safetensors file of arrays, with the rest as JSON in its header. Loading runs no code."""

import hashlib
import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors
import safetensors.numpy

from tripchoice.atomic import atomic_path, scratch_folder
from tripchoice.config import Settings
from tripchoice.errors import InputError, TripchoiceError
from tripchoice.models.catalogue import is_ours, saved_class
from tripchoice.models.migrations import from_format_1
from tripchoice.remote import Url, as_path
from tripchoice.saveable import NAMES
from tripchoice.versioned import require_known_format

FORMAT_VERSION = 2
_VERSION_DIGITS = 12


class Stored:
    """An object that is saved as its settings and its learnt state: the attributes whose names end in `_`.

    A subclass names the class of its settings by annotating `settings`. State may hold JSON values, NumPy arrays,
    and objects of the classes that are `saveable`.

    Args:
        **settings: values for the fields of that class.

    Raises:
        InputError: a setting is unknown or out of range.
    """

    settings: Settings
    settings_type: ClassVar[type[Settings]] = Settings
    described_as: ClassVar[str] = ""
    """What `load` calls this kind of object, and the cure, when a file holds another."""
    _saved_version: str | None = None

    def __init_subclass__(cls) -> None:
        if "settings" in inspect.get_annotations(cls):
            cls.settings_type = inspect.get_annotations(cls, eval_str=True)["settings"]

    def __init__(self, **settings: Any) -> None:
        self.settings = self.settings_type.parse(settings, type(self).__name__)

    def __repr__(self) -> str:
        changed = self.settings.model_dump(exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in changed.items())})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as in scikit-learn.

        Args:
            deep: changes nothing, as no setting is an estimator.

        Returns:
            Each setting's value, by its name.
        """
        return dict(self.settings)

    def set_params(self, **changes: Any) -> Self:
        """Change some settings, as in scikit-learn, and forget what was learnt.

        Args:
            changes: the new values, by name.

        Returns:
            The object itself.

        Raises:
            InputError: a setting is unknown or out of range.
        """
        self.settings = self.settings_type.parse(self.get_params() | changes, type(self).__name__)
        self._forget()
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params())

    def _forget(self) -> None:
        """Drop learnt state, and whatever was cached from it."""
        self.__dict__ = {"settings": self.settings}

    @property
    def name(self) -> str:
        """What the class is registered as, or else its own name."""
        return NAMES.get(type(self), type(self).__name__)

    @property
    def version(self) -> str:
        """A short digest of everything that was first saved, which no later format changes."""
        return self._saved_version or _digest(*_pack(self))[:_VERSION_DIGITS]

    def learnt_state(self) -> dict[str, Any]:
        """The attributes that are saved besides the settings."""
        return {key: value for key, value in vars(self).items() if _is_learnt(key)}

    def require_fitted(self) -> None:
        """Check that something has been learnt.

        Raises:
            TripchoiceError: the model is not fitted.
        """
        if not any(map(_is_learnt, vars(self))):
            raise TripchoiceError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def save(self, path: str | Path) -> None:
        """Write the model as one file, whole or not at all.

        Args:
            path: the file, which is replaced if it exists.

        Raises:
            TripchoiceError: it is not fitted, its class is not registered, or its state is not plain data.
        """
        self.require_fitted()
        text, arrays = _pack(self)
        digest = _digest(text, arrays)
        version = self._saved_version or digest[:_VERSION_DIGITS]
        header = json.dumps(
            {"format": FORMAT_VERSION, "digest": digest, "version": version, "model": text}
        )
        with atomic_path(path) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, metadata={"tripchoice": header}))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a saved model of this class or one derived from it, in any earlier format.

        Args:
            path: a file that `save` wrote.

        Returns:
            The fitted model.

        Raises:
            InputError: the file is missing, damaged or of a newer format, or of another or an unregistered family.
        """
        model = _read(path)
        if not isinstance(model, cls):
            raise InputError(f"{path} is not {vars(cls).get('described_as', f'a {cls.__name__}.')}")
        return model


def _read(path: str | Path) -> Any:
    place = as_path(path)
    if not place.is_file():
        raise InputError(
            f"{path}: there is no such model file. Check the path, or make one with `tripchoice train`."
        )
    damaged = InputError(
        f"{path} is not a tripchoice model, or is damaged. Restore it from a copy, or train it again."
    )
    try:
        with _local(place) as local, safetensors.safe_open(local, "numpy") as file:
            header = json.loads(file.metadata()["tripchoice"])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        require_known_format(path, header["format"], FORMAT_VERSION)
        if header["digest"] != _digest(header["model"], arrays):
            raise damaged
        saved = json.loads(header["model"])
        model = _decode(from_format_1(saved) if header["format"] == 1 else saved, arrays, path)
        model._saved_version = header.get("version", header["digest"][:_VERSION_DIGITS])
        return model
    except InputError:
        raise
    except (
        safetensors.SafetensorError,
        AttributeError,
        KeyError,
        TypeError,
        ValueError,
        RecursionError,
    ):
        raise damaged from None


@contextmanager
def _local(file: Path) -> Iterator[Path]:
    if isinstance(file, Url):
        with scratch_folder(file.parent, file.name) as scratch:
            yield file.download(scratch / file.name)
    else:
        yield file


def _refuse_stray_state(model: Stored) -> None:
    """A user's attribute that would be missing after loading. Cached properties are known to the class."""
    kind = type(model)
    strays = vars(model).keys() - model.learnt_state().keys() - {"settings", *dir(kind)}
    if strays and not is_ours(kind):
        stray = min(strays)
        raise TripchoiceError(
            f"{kind.__name__} keeps self.{stray}, which would not be saved. Call it self.{stray.strip('_')}_: "
            "what a model learns goes in attributes that end in _ and do not begin with one."
        )


def _is_learnt(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("_")


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for key in sorted(arrays):
        digest.update(f"{arrays[key].dtype}{arrays[key].shape}".encode())
        digest.update(arrays[key].data)
    return digest.hexdigest()


def _pack(model: Stored) -> tuple[str, dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            key = str(len(arrays))
            arrays[key] = np.asarray(value, order="C")
            return {"array": key}
        if isinstance(value, Stored):
            _refuse_stray_state(value)
            state = encode(dict(sorted(value.learnt_state().items())))
            return _label("stored", value) | {
                "settings": value.settings.model_dump(mode="json"),
                "state": state,
            }
        if isinstance(value, Settings):
            return _label("part", value) | {"fields": value.model_dump(mode="json")}
        if isinstance(value, dict):
            return {"items": [[encode(key), encode(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, str | int | float | None):
            raise TripchoiceError(
                f"{type(model).__name__} has learnt a {type(value).__name__}, which cannot be saved without running "
                "code to load it. Keep numbers, text, lists, dicts and NumPy arrays of numbers."
            )
        return value

    return json.dumps(encode(model)), arrays


def _label(key: str, value: Stored | Settings) -> dict[str, str]:
    """The name of the value's class and, for a message only, the module of one that is not ours."""
    kind = type(value)
    name = NAMES.get(kind)
    if name is None:
        raise TripchoiceError(
            f'{kind.__name__} cannot be saved until it has a name. Put @register("name") above it.'
        )
    return {key: name} if is_ours(kind) else {key: name, "from": kind.__module__}


def _decode(value: Any, arrays: dict[str, np.ndarray], path: str | Path) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays, path) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "items" in value:
        return dict(_decode(value["items"], arrays, path))
    name = value.get("part") or value["stored"]
    kind = saved_class(name)
    if kind is None:
        raise InputError(
            f"{path} holds a model of the family '{name}', which is not registered. {_cure(value)}"
        )
    if "part" in value:
        return kind.model_validate(value["fields"])
    model = kind(**value["settings"])
    vars(model).update(
        {
            key: item
            for key, item in _decode(value["state"], arrays, path).items()
            if key.endswith("_")
        }
    )
    return model


def _cure(saved: dict[str, Any]) -> str:
    if "from" not in saved:
        return "Upgrade tripchoice."
    module = saved["from"]
    return (
        f"It was defined in the module '{module}'. If you trust that, install the package that has it, or import it "
        f"first: in Python, with --plugin {module}, or under `plugins` in params.yaml."
    )
