"""Numbered versions of a model, and which one is live.

    registry.json             the live version, those that were live before it, and every change
    versions/N/model.model    never changed once written
    versions/N/version.json   metrics and lineage
    versions/N/sessions.npy   hashes of the training sessions, where those have no times

Writers hold a lock and replace whole files, so readers need no lock and a killed writer changes nothing.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from tripchoice.atomic import atomic_path
from tripchoice.errors import InputError, examples
from tripchoice.lifecycle.records import now, read_record, write_record
from tripchoice.models.storage import load_model


class Registry:
    """A folder of saved models of any kind. It is made by the first `add`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._index = self.folder / "registry.json"
        self._lock = FileLock(self.folder / ".lock")

    def exists(self) -> bool:
        return self._index.is_file()

    def require(self) -> "Registry":
        if not self.exists():
            raise InputError(
                f"{self.folder} is not a registry. Check the path, or start one with `tripchoice registry add`."
            )
        return self

    def live(self) -> int | None:
        """The live version's number. This reads one small file, so it can be polled."""
        return self._state()["live"]

    def history(self) -> list[dict[str, Any]]:
        """Promotions and rollbacks, oldest first."""
        return self._state()["history"]

    def versions(self) -> list[dict[str, Any]]:
        return [self.describe(number) for number in self._numbers()]

    def describe(self, number: int | None = None) -> dict[str, Any]:
        """A version's family, digest, metrics and lineage. Here and below, the default is the live version."""
        return read_record(self.model_path(number).with_name("version.json"), "version", "digest", "metrics", "lineage")

    def model_path(self, number: int | None = None) -> Path:
        if number is None and (number := self.require().live()) is None:
            raise InputError(f"{self.folder} has no live version. Choose one with `tripchoice registry promote`.")
        folder = self.folder / "versions" / str(number)
        if not folder.is_dir():
            raise InputError(f"{self.folder} has no version {number}. It has: {examples(self._numbers()[::-1], 10)}.")
        return folder / "model.model"

    def load(self, number: int | None = None) -> Any:
        return load_model(self.model_path(number))

    def trained_on(self, number: int | None = None) -> np.ndarray | None:
        path = self.model_path(number).with_name("sessions.npy")
        return np.load(path, allow_pickle=False) if path.exists() else None

    def add(
        self,
        model_file: str | Path,
        metrics: Mapping[str, Any] | None = None,
        lineage: Mapping[str, Any] | None = None,
        trained_on: np.ndarray | None = None,
    ) -> int:
        """Keep a copy of a saved model, without making it live. The same model and lineage get the same number."""
        model, lineage = load_model(model_file), dict(lineage or {})
        digest = model.version
        with self.locked():
            if not self.exists():
                write_record(self._index, self._state())
            versions = self.versions()
            for version in versions:
                if (version["digest"], version["lineage"]) == (digest, lineage):
                    return version["version"]
            number = versions[-1]["version"] + 1 if versions else 1
            record = {"version": number, "added_at": now(), "model": getattr(model, "pooled_", model).name}
            record |= {"digest": digest, "metrics": dict(metrics or {}), "lineage": lineage}
            with atomic_path(self.folder / "versions" / str(number)) as draft:
                with atomic_path(draft / "model.model") as copy:
                    shutil.copyfile(model_file, copy)
                write_record(draft / "version.json", record)
                if trained_on is not None:
                    np.save(draft / "sessions.npy", trained_on)
        return number

    def promote(self, number: int, reason: str = "", test: Mapping[str, Any] | None = None) -> None:
        """Make a version live, with no test but that it loads. `promotion.judge` is the test."""
        with self.require().locked():
            self.load(number)
            state = self._state()
            if state["live"] != number:
                earlier = state["earlier"] + ([] if state["live"] is None else [state["live"]])
                self._switch(state, number, earlier, {"action": "promote", "reason": reason, "test": test})

    def rollback(self) -> int:
        """Undo the latest promotion that still stands, and return the version that is live again."""
        with self.require().locked():
            state = self._state()
            if not state["earlier"]:
                raise InputError(f"{self.folder} has no earlier live version to go back to. Nothing was changed.")
            *earlier, number = state["earlier"]
            self.load(number)
            self._switch(state, number, earlier, {"action": "rollback", "reason": "", "test": None})
        return number

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out, so that a decision and the change that follows see the same live version."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock:
            yield

    def _numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("versions/*") if path.name.isdecimal())

    def _state(self) -> dict[str, Any]:
        empty: dict[str, Any] = {"live": None, "earlier": [], "history": []}
        return read_record(self._index, *empty) if self.exists() else empty

    def _switch(self, state: dict[str, Any], number: int, earlier: list[int], why: dict[str, Any]) -> None:
        change = {"at": now(), "version": number, "replaced": state["live"]} | why
        write_record(self._index, {"live": number, "earlier": earlier, "history": [*state["history"], change]})


def open_model(path: str | Path) -> Any:
    """A saved model, or the live version of the registry in that folder."""
    return Registry(path).load() if Path(path).is_dir() else load_model(path)
