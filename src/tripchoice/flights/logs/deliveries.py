"""Keeping the current workspace's store up to date with the logs that are delivered, and reading its latest days."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from filelock import FileLock

from tripchoice.atomic import write_json, write_text
from tripchoice.errors import InputError
from tripchoice.flights.logs.settings import LogSettings
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.simulated import MARK, is_simulated
from tripchoice.versioned import read_versioned

log = logging.getLogger(__name__)

STORE = Path("store")
SESSIONS = STORE / "sessions"
_LEDGER = STORE / "ingested.json"
_LEDGER_FORMAT = 1
_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_/]?(\d\d)[-_/]?(\d\d)")


class _Delivery(NamedTuple):
    searches: list[Path]
    bookings: list[Path]

    def stamp(self) -> dict[str, list[int]]:
        """What changes when one of its files does."""
        files = [*self.searches, *self.bookings]
        return {str(file): [file.stat().st_size, file.stat().st_mtime_ns] for file in files}


def reading_lock(workspace: Path) -> FileLock:
    """The lock under which the store commits a day, so that a reader who holds it sees whole days only."""
    return FileLock(workspace / STORE / ".locks" / "store")


def ingest_logs(searches: Path, bookings: Path, until: date, settings: LogSettings) -> list[str]:
    """Extract and match each delivery that is new or has changed.

    Args:
        searches: A file or folder of search logs, with the day in each file's path or in none.
        bookings: The same for bookings.
        until: The last day to take.
        settings: How to extract and match.

    Returns:
        The days that were taken.

    Raises:
        InputError: The logs cannot be used, or the store would mix simulated and real ones.
    """
    taken = []
    with _opened_ledger(simulated=is_simulated(searches)) as ledger:
        for day, delivery in _deliveries(searches, bookings, until, ledger):
            stamp = delivery.stamp()
            if ledger.get(day) != stamp:
                _ingest(day, delivery, settings)
                _note(ledger, day, stamp)
                taken.append(day)
    return taken


def ingest_simulated_day(
    day: date, simulator: SimulatorSettings, settings: LogSettings
) -> list[str]:
    """Like `ingest_logs`, for one day of the simulator's logs."""
    from tripchoice.flights.simulator import simulate_logs

    stamp = simulator.model_dump(mode="json")
    one_day = {
        "start": day,
        "days": 1,
        "sessions": -(-simulator.sessions // simulator.days),
        "seed": simulator.seed + day.toordinal(),
    }
    with _opened_ledger(simulated=True) as ledger, TemporaryDirectory() as folder:
        if ledger.get(str(day)) == stamp:
            return []
        paths = simulate_logs(folder, simulator.model_copy(update=one_day), format="parquet")
        _ingest(str(day), _Delivery([paths["searches"]], [paths["bookings"]]), settings)
        _note(ledger, str(day), stamp)
    return [str(day)]


@contextmanager
def latest_days(days: int, until: date | None) -> Iterator[Path | None]:
    """A path with at least the last `days` days of searches, or None. The files go by the day of booking."""
    with reading_lock(Path()):
        last = str(until + timedelta(1)) if until else "9999"
        files = [file for file in sorted(SESSIONS.glob("*.parquet")) if file.stem <= last]
        with TemporaryDirectory() as folder:
            for file in files[-days - 2 :]:
                Path(folder, file.name).symlink_to(file.resolve())
            yield Path(folder) if files else None


@contextmanager
def _opened_ledger(simulated: bool) -> Iterator[dict[str, Any]]:
    """The stamp of each day that has been taken, for one writer at a time."""
    with FileLock(STORE / ".locks" / "ingest"):
        ledger = _read_ledger()
        if ledger and simulated != (STORE / MARK).exists():
            raise InputError(
                f"{STORE.resolve()} would mix simulated and real logs. Move it away to start a new store."
            )
        if simulated:
            write_text(STORE / MARK, "The sessions in this store are simulated.\n")
        else:
            (STORE / MARK).unlink(missing_ok=True)
        yield ledger


def _read_ledger() -> dict[str, Any]:
    if not _LEDGER.exists():
        return {}
    damaged = f"{_LEDGER} is damaged. Delete it, and every day is taken again."
    return read_versioned(_LEDGER, _LEDGER_FORMAT, damaged, needed=["days"])["days"]


def _note(ledger: dict[str, Any], day: str, stamp: Any) -> None:
    ledger[day] = stamp
    write_json(_LEDGER, {"format": _LEDGER_FORMAT, "days": ledger})


def _ingest(day: str, delivery: _Delivery, settings: LogSettings) -> None:
    from tripchoice.flights.logs.store import ingest_files

    ingest_files(
        {"searches": delivery.searches, "bookings": delivery.bookings}, STORE, day, settings
    )


def _deliveries(
    searches: Path, bookings: Path, until: date, ledger: dict[str, Any]
) -> Iterator[tuple[str, _Delivery]]:
    """Each day up to `until` that has both its searches and its bookings."""
    searched = _by_day(searches)
    booked = _by_day(bookings)
    days = searched.keys() | booked.keys()
    if days == {None}:  # undated logs are one delivery, which is read again when it changes
        yield min(ledger, default=str(until)), _Delivery(searched[None], booked[None])
        return
    if None in days:
        undated = searched.get(None) or booked[None]
        raise InputError(
            f"{undated[0]} has no day in its path, though other logs have. Name it like 2026-03-02.csv."
        )
    for day in sorted(day for day in days if day and day <= str(until)):
        if day in searched and day in booked:
            yield day, _Delivery(searched[day], booked[day])
        else:
            log.warning("%s waits for its %s", day, "bookings" if day in searched else "searches")


def _by_day(source: Path) -> dict[str | None, list[Path]]:
    from tripchoice.tables.files import find_files

    groups = defaultdict(list)
    for file in find_files(source):
        groups[_day_in(file.relative_to(source.expanduser().parent))].append(file)
    return dict(groups)


def _day_in(path: Path) -> str | None:
    found = _DAY.search(path.as_posix())
    try:
        return str(date(*map(int, found.groups()))) if found else None
    except ValueError:
        return None
