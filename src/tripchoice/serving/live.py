"""The model being served, and how it follows a registry."""

import logging
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tripchoice.atomic import atomic_path
from tripchoice.errors import TripchoiceError
from tripchoice.lifecycle.registry import Registry
from tripchoice.models.protocol import Model, load_model
from tripchoice.remote import Url, as_path
from tripchoice.serving.board import Board, Seat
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

    def __init__(
        self, path: str | Path, settings: ServingSettings, number: int | None = None
    ) -> None:
        path = as_path(path)
        self.settings = settings
        self.poll_seconds = settings.poll_seconds or (2 if isinstance(path, Url) else 0.25)
        self.registry = Registry(path).require() if path.is_dir() else None
        self.fault: str | None = None
        """Why the registry's live version is not the one being served."""
        self.switches = self.failures = 0
        self._failed: tuple[int | None, float] = (None, 0.0)
        if self.registry:
            number = number or self.registry.live()
            path = self.registry.model_path(number)
        self.latest = self._open(path, number)

    @property
    def ranker(self) -> Ranker:
        return self.latest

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
            if number != self.latest.number:
                if number == self._failed[0] and time.monotonic() < self._failed[1]:
                    return
                self.latest = self._open(self.registry.model_path(number), number)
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
            while self.registry and not stop.wait(self.poll_seconds):
                self.refresh()

        thread = threading.Thread(target=follow, name="registry", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def counts(self) -> tuple[int, int]:
        """The versions that were taken up, and those that would not load."""
        return self.switches, self.failures

    def health(self) -> dict[str, Any]:
        ranker = self.ranker
        return {
            "status": "stale" if self.fault else "ok",
            "model": ranker.version,
            "family": ranker.family,
            "registry_version": ranker.number,
        }


class SharedModel(LiveModel):
    """One worker's model. It loads a new version as a lone server does, but answers with the board's version.

    A worker that replaces another starts from what the others serve, whatever the file or the registry now holds.
    """

    def __init__(
        self, path: str | Path, settings: ServingSettings, board: Board, seat: Seat
    ) -> None:
        self.board, self.seat = board, seat
        copy = board.folder / "served.model"
        super().__init__(copy if copy.exists() else path, settings, board.whole.serving or None)
        if not (self.registry or copy.exists()):
            with atomic_path(copy) as draft:
                draft.write_bytes(as_path(path).read_bytes())
        self._held: dict[int, Ranker] = {}
        self._announce()

    @property
    def ranker(self) -> Ranker:
        return self._held.get(self.board.whole.serving, self._announced)

    def refresh(self) -> None:
        super().refresh()
        self._announce()

    def _announce(self) -> None:
        loaded = self.latest.number or 0
        wanted = (self.board.whole.serving, self.seat.loaded)
        held = {number: ranker for number, ranker in self._held.items() if number in wanted}
        self._held, self._announced = held | {loaded: self.latest}, self.latest
        self.seat.loaded = loaded
        self.seat.fault = zlib.crc32(ascii(self.fault).encode()) if self.fault else 0

    def counts(self) -> tuple[int, int]:
        return self.board.whole.switches, self.board.whole.failures

    def health(self) -> dict[str, Any]:
        seats = self.board.at_work().values()
        status = "degraded" if len(seats) < self.settings.workers else "ok"
        if any(seat.fault for seat in seats):
            status = "stale"
        return super().health() | {"status": status, "workers": len(seats)}
