"""Saved models: one safetensors file of arrays, with the rest as JSON in its header. Loading runs no code."""

import hashlib
import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors
import safetensors.numpy

from tripchoice.atomic import atomic_path
from tripchoice.config import Settings
from tripchoice.errors import InputError, TripchoiceError
from tripchoice.models.catalogue import name_of, stored_class
from tripchoice.models.migrations import from_format_1

FORMAT_VERSION = 2
_VERSION_DIGITS = 12


class Stored:
    """An object that is saved as its settings and its learnt state: the attributes whose names end in `_`.

    State may hold JSON values, NumPy arrays, and the Stored and Settings classes that the catalogue lists.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    _saved_version: str | None = None

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = self.settings_type.parse(settings, type(self).__name__)

    def __repr__(self) -> str:
        changed = self.settings.model_dump(exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in changed.items())})"

    @property
    def name(self) -> str:
        return name_of(type(self))

    @property
    def version(self) -> str:
        """A short digest of everything that was first saved, which no later format changes."""
        return self._saved_version or _digest(*_pack(self))[:_VERSION_DIGITS]

    def learnt_state(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key.endswith("_") and not key.startswith("_")}

    def require_fitted(self) -> None:
        if not self.learnt_state():
            raise TripchoiceError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def save(self, path: str | Path) -> None:
        self.require_fitted()
        text, arrays = _pack(self)
        digest = _digest(text, arrays)
        version = self._saved_version or digest[:_VERSION_DIGITS]
        header = json.dumps({"format": FORMAT_VERSION, "digest": digest, "version": version, "model": text})
        with atomic_path(path) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, metadata={"tripchoice": header}))


def load_model(path: str | Path) -> Any:
    """Open a saved model of any family."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such model file. Check the path, or make one with `tripchoice train`.")
    damaged = InputError(f"{path} is not a tripchoice model, or is damaged. Restore it from a copy, or train it again.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["tripchoice"])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if header["format"] > FORMAT_VERSION:
            raise InputError(f"{path} has model format {header['format']}, which is newer. Upgrade tripchoice.")
        if header["digest"] != _digest(header["model"], arrays):
            raise damaged
        saved = json.loads(header["model"])
        model = _decode(from_format_1(saved) if header["format"] == 1 else saved, arrays)
        model._saved_version = header.get("version", header["digest"][:_VERSION_DIGITS])
        return model
    except InputError:
        raise
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise damaged from None


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for key in sorted(arrays):
        digest.update(f"{arrays[key].dtype}{arrays[key].shape}".encode())
        digest.update(arrays[key].data)
    return digest.hexdigest()


def _pack(model: Stored) -> tuple[str, dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = np.asarray(value, order="C")
            return {"array": key}
        if isinstance(value, Stored):
            state = encode(dict(sorted(value.learnt_state().items())))
            return {"stored": value.name, "settings": value.settings.model_dump(mode="json"), "state": state}
        if isinstance(value, Settings):
            return {"part": name_of(type(value)), "fields": value.model_dump(mode="json")}
        if isinstance(value, dict):
            return {"items": [[encode(key), encode(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    return json.dumps(encode(model)), arrays


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "items" in value:
        return dict(_decode(value["items"], arrays))
    if "part" in value:
        return stored_class(value["part"]).model_validate(value["fields"])
    model = stored_class(value["stored"])(**value["settings"])
    vars(model).update({key: item for key, item in _decode(value["state"], arrays).items() if key.endswith("_")})
    return model
