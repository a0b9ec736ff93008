"""Numbered versions of a model, and which one is live.

    registry.json             the live version, those that were live before it, and every change
    versions/N/model.model    never changed once written
    versions/N/version.json   metrics and lineage
    versions/N/sessions.npy   hashes of the training sessions, where those have no times
    versions/N/held_out.npy   hashes of the sessions that its run held out

Writers hold a lock and replace whole files, so readers need no lock and a killed writer changes nothing. At a URL
the lock can run out, so registry.json is also written on condition that it is as it was read.
"""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from tripchoice.atomic import atomic_path
from tripchoice.errors import InputError, StorageError, examples
from tripchoice.lifecycle.records import now, read_record, write_record
from tripchoice.lifecycle.unseen import KnownSessions
from tripchoice.models.protocol import Model, load_model
from tripchoice.remote import Url, as_path
from tripchoice.remote.lease import Lock, confirm, lock_at

_SESSION_FILES = ("sessions.npy", "held_out.npy")


class Registry:
    """A folder or URL with saved models of any kind. It is made by the first `add`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = as_path(folder)
        self._index = self.folder / "registry.json"
        self._lock = lock_at(self.folder / ".lock")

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
        return read_record(
            self.model_path(number).with_name("version.json"),
            "version",
            "digest",
            "metrics",
            "lineage",
        )

    def model_path(self, number: int | None = None) -> Path:
        if number is None:
            number = self.require().live()
        if number is None:
            raise InputError(
                f"{self.folder} has no live version. Choose one with `tripchoice registry promote`."
            )
        folder = self.folder / "versions" / str(number)
        if not _is_whole(folder):
            raise InputError(
                f"{self.folder} has no version {number}. It has: {examples(self._numbers()[::-1], 10)}."
            )
        return folder / "model.model"

    def load(self, number: int | None = None) -> Model:
        return load_model(self.model_path(number))

    def is_simulated(self, number: int | None = None) -> bool:
        """Whether a version is marked as having learnt from simulated data."""
        return bool(self.describe(number)["lineage"].get("simulated"))

    def known_sessions(self, number: int | None = None) -> KnownSessions:
        folder = self.model_path(number).parent
        paths = [folder / name for name in _SESSION_FILES]
        return KnownSessions(
            *(
                np.load(BytesIO(path.read_bytes()), allow_pickle=False) if path.exists() else None
                for path in paths
            )
        )

    def add(
        self,
        model_file: str | Path,
        metrics: Mapping[str, Any] | None = None,
        lineage: Mapping[str, Any] | None = None,
        trained_on: np.ndarray | None = None,
        held_out: np.ndarray | None = None,
    ) -> int:
        """Keep a copy of a saved model, without making it live.

        Args:
            model_file: The saved model.
            metrics: Its scores.
            lineage: How it was made. `simulated` says whether its data was.
            trained_on: See `KnownSessions`, as for `held_out`.

        Returns:
            Its version. The same model and lineage get the same number.

        Raises:
            InputError: The file is not a saved model.
        """
        model = load_model(model_file)
        digest = model.version
        lineage = dict(lineage or {})
        with self.locked():
            if not self.exists():
                write_record(self._index, self._state(), if_tag="")
            versions = self.versions()
            for version in versions:
                if (version["digest"], version["lineage"]) == (digest, lineage):
                    return version["version"]
            number = versions[-1]["version"] + 1 if versions else 1
            record = {
                "version": number,
                "added_at": now(),
                "model": lineage.get("variant", model.pooled.name),
                "family": model.pooled.name,
                "digest": digest,
                "metrics": dict(metrics or {}),
                "lineage": lineage,
            }
            with atomic_path(self.folder / "versions" / str(number), last="version.json") as draft:
                with atomic_path(draft / "model.model") as copy:
                    copy.write_bytes(as_path(model_file).read_bytes())
                write_record(draft / "version.json", record)
                for name, hashes in zip(_SESSION_FILES, (trained_on, held_out), strict=True):
                    if hashes is not None:
                        np.save(draft / name, hashes)
                confirm(self._lock)
        return number

    def promote(
        self,
        number: int,
        reason: str = "",
        test: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> None:
        """Make a version live, with no test but that it loads. `judge` is the test.

        Args:
            number: The version.
            reason: Why, for the history.
            test: What `judge` found.
            by: Who asked.

        Raises:
            InputError: There is no such version, or it is damaged.
        """
        with self.require().locked():
            self.load(number)
            state = self._state_to_change()
            if state["live"] == number:
                return
            earlier = state["earlier"] + ([] if state["live"] is None else [state["live"]])
            self._switch(
                state,
                number,
                earlier,
                {"action": "promote", "reason": reason, "test": test, "by": by},
            )

    def rollback(self, by: str | None = None, expected: int | None = None) -> int:
        """Undo the latest promotion that still stands.

        Args:
            by: Who asked, for the history.
            expected: The version that they believe to be live, so that asking twice does not undo two promotions.

        Returns:
            The version that is live again.

        Raises:
            InputError: No version was live before, or the live one is not the expected one.
        """
        with self.require().locked():
            state = self._state_to_change()
            live = state["live"]
            if expected is not None and expected != live:
                raise InputError(
                    f"Version {expected} is no longer live; version {live} is. Nothing was changed."
                )
            if not state["earlier"]:
                raise InputError(
                    f"{self.folder} has no earlier live version to go back to. Nothing was changed."
                )
            *earlier, number = state["earlier"]
            self.load(number)
            reason = f"Version {live} was rolled back."
            self._switch(
                state,
                number,
                earlier,
                {"action": "rollback", "reason": reason, "test": None, "by": by},
            )
        return number

    def locked(self) -> Lock:
        """Keep other writers out, so that a decision and the change that follows see the same live version."""
        return self._lock

    def _numbers(self) -> list[int]:
        folders = self.folder.glob("versions/*")
        return sorted(int(one.name) for one in folders if one.name.isdecimal() and _is_whole(one))

    def _state(self) -> dict[str, Any]:
        empty: dict[str, Any] = {"live": None, "earlier": [], "history": []}
        return read_record(self._index, *empty) if self.exists() else empty

    def _state_to_change(self) -> dict[str, Any]:
        """The tag is taken first, so that it cannot be newer than the state."""
        tag = self._index.tag() if isinstance(self._index, Url) else None
        return self._state() | {"tag": tag}

    def _switch(
        self, state: dict[str, Any], number: int, earlier: list[int], why: dict[str, Any]
    ) -> None:
        replaced = state["live"]
        change = {"at": now(), "version": number, "replaced": replaced} | why
        if replaced is not None and self.is_simulated(number) and not self._was_simulated(replaced):
            warning = f"Version {number} learnt from SIMULATED data, unlike version {replaced}, which it replaces."
            change["reason"] = f"{why['reason']} {warning}".strip()
        changed = {"live": number, "earlier": earlier, "history": [*state["history"], change]}
        confirm(self._lock)
        try:
            write_record(self._index, changed, if_tag=state["tag"])
        except FileExistsError:
            raise StorageError(
                f"{self.folder} was changed by another writer meanwhile. Check which version is live, and try again."
            ) from None

    def _was_simulated(self, number: int) -> bool:
        """A version that is damaged or deleted must not stop the change that replaces it."""
        try:
            return self.is_simulated(number)
        except (InputError, OSError):
            return False


def _is_whole(version: Path) -> bool:
    """A folder appears at once, but at a URL its files come one by one."""
    return (version / "version.json").is_file() if isinstance(version, Url) else version.is_dir()


def open_model(path: str | Path) -> Model:
    """A saved model, or the live version of the registry in that folder."""
    return Registry(path).load() if as_path(path).is_dir() else load_model(path)
