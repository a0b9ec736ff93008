"""The model being served, and how it follows a registry."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tripchoice.errors import TripchoiceError
from tripchoice.lifecycle.registry import Registry
from tripchoice.models.protocol import Model, load_model
from tripchoice.serving.ranker import Ranker
from tripchoice.serving.settings import ServingSettings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_RANKERS = {
    "": "tripchoice.serving.choices:ChoiceRanker",
    "hotels": "tripchoice.serving.hotels:HotelRanker",
}


def ranker_for(model: Model, number: int | None, settings: ServingSettings) -> Ranker:
    """The ranker for a model's kind. Only that kind's code is loaded."""
    return resolve_name(_RANKERS[model.domain])(model, number, settings)


class LiveModel:
    """A new version is loaded and tried beside the old one, then takes over in one assignment.

    A request reads `ranker` once, so it is answered wholly by the version that it names.
    """

    def __init__(self, path: Path, settings: ServingSettings) -> None:
        self.settings = settings
        self.registry = Registry(path).require() if path.is_dir() else None
        self.fault: str | None = None
        """Why the registry's live version is not the one being served."""
        self.switches = self.failures = 0
        self._failed: tuple[int | None, float] = (None, 0.0)
        number = self.registry.live() if self.registry else None
        self.ranker = self._open(
            self.registry.model_path(number) if self.registry else path, number
        )

    def _open(self, file: Path, number: int | None) -> Ranker:
        ranker = ranker_for(load_model(file), number, self.settings)
        ranker.warm_up()
        log.info(
            "Serving %s %s%s",
            ranker.family,
            ranker.version,
            f", version {number}" if number else "",
        )
        return ranker

    def refresh(self) -> None:
        """Take up the registry's live version, or keep the present one if that fails."""
        if self.registry is None:
            return
        number = None
        try:
            number = self.registry.require().live()
            if number != self.ranker.number:
                if number == self._failed[0] and time.monotonic() < self._failed[1]:
                    return
                self.ranker = self._open(self.registry.model_path(number), number)
                self.switches += 1
            self.fault, self._failed = None, (None, 0.0)
        except Exception as error:  # whatever is wrong with a new version, the old one must go on
            fault = str(error) if isinstance(error, TripchoiceError) else repr(error)
            if fault != self.fault:
                self.failures += 1
                log.warning("Keeping model %s: %s", self.ranker.version, fault)
            self.fault, self._failed = fault, (number, time.monotonic() + _RETRY_SECONDS)

    @contextmanager
    def following(self) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while self.registry and not stop.wait(self.settings.poll_seconds):
                self.refresh()

        thread = threading.Thread(target=follow, name="registry", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def health(self) -> dict[str, Any]:
        ranker = self.ranker
        return {
            "status": "stale" if self.fault else "ok",
            "model": ranker.version,
            "family": ranker.family,
            "registry_version": ranker.number,
        }
