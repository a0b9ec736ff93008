"""The workspace's store of matched sessions: bringing it up to date, and reading its latest days."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from tripchoice.atomic import write_text
from tripchoice.errors import InputError
from tripchoice.lifecycle.records import read_record, write_record
from tripchoice.params import Params

log = logging.getLogger(__name__)

STORE = Path("store")
SESSIONS = STORE / "sessions"
SIMULATED = "SIMULATED.txt"
_LEDGER = STORE / "ingested.json"
_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_/]?(\d\d)[-_/]?(\d\d)")
Delivery = tuple[list[Path], list[Path]]


def reading_lock(workspace: Path) -> FileLock:
    """The lock under which the store commits a day, so that a reader who holds it sees whole days only."""
    return FileLock(workspace / STORE / ".locks" / "store")


def ingest(until: date) -> dict[str, Any]:
    """Extract and match each delivery up to that day which is new or has changed, in the current workspace."""
    params = Params.from_yaml("params.yaml")
    if params.source.kind == "sessions":
        return {"days": [params.source.sessions]}
    from tripchoice.flights.logs import ingest_day

    with FileLock(STORE / ".locks" / "ingest"):
        ledger = read_record(_LEDGER, "days")["days"] if _LEDGER.exists() else {}
        _mark_simulated(params, has_days=bool(ledger))
        days = []
        for day, delivery in _new_deliveries(params, until, ledger):
            stamp = _stamp(params, delivery)
            with _gathered(delivery[0]) as searches, _gathered(delivery[1]) as bookings:
                ingest_day(searches, bookings, STORE, day, params.extract, params.match)
            ledger[day] = stamp
            days.append(day)
            write_record(_LEDGER, {"days": ledger})
    return {"days": days}


def _mark_simulated(params: Params, has_days: bool) -> None:
    searches = Path(params.source.searches)
    simulated = params.source.kind == "simulator" or any(
        (at / SIMULATED).exists() for at in (searches, searches.parent)
    )
    if has_days and simulated != (STORE / SIMULATED).exists():
        raise InputError(f"{STORE.resolve()} would mix simulated and real logs. Move it away to start a new store.")
    if simulated:
        write_text(STORE / SIMULATED, "The sessions in this store are simulated.\n")
    else:
        (STORE / SIMULATED).unlink(missing_ok=True)


def _stamp(params: Params, delivery: Delivery) -> Any:
    if params.source.kind == "simulator":
        return params.simulator.model_dump(mode="json")
    return {str(file): [file.stat().st_size, file.stat().st_mtime_ns] for files in delivery for file in files}


def _new_deliveries(params: Params, until: date, ledger: dict[str, Any]) -> Iterator[tuple[str, Delivery]]:
    if params.source.kind == "simulator":
        if ledger.get(str(until)) != _stamp(params, ([], [])):
            with _simulated_day(params, until) as delivery:
                yield str(until), delivery
        return
    searches, bookings = (_by_day(Path(path)) for path in (params.source.searches, params.source.bookings))
    if None in searches or None in bookings:
        if len(searches | bookings) > 1:
            undated = searches.get(None) or bookings[None]
            raise InputError(
                f"{undated[0]} has no day in its path, though other logs have. Name it like 2026-03-02.csv."
            )
        only = min(ledger, default=str(until))  # undated logs are one delivery, which is read again when it changes
        searches, bookings = {only: searches[None]}, {only: bookings[None]}
    for day in sorted(day for day in searches | bookings if day and day <= str(until)):
        if day not in searches or day not in bookings:
            log.warning("%s waits for its %s", day, "bookings" if day in searches else "searches")
        elif ledger.get(day) != _stamp(params, delivery := (searches[day], bookings[day])):
            yield day, delivery


def _by_day(source: Path) -> dict[str | None, list[Path]]:
    from tripchoice.tables.files import find_files

    groups = defaultdict(list)
    for file in find_files(source):
        day = None
        if found := _DAY.search(file.relative_to(source.expanduser().parent).as_posix()):
            with suppress(ValueError):
                day = str(date(*map(int, found.groups())))
        groups[day].append(file)
    return dict(groups)


@contextmanager
def _simulated_day(params: Params, day: date) -> Iterator[Delivery]:
    from tripchoice.flights.simulator import simulate_logs

    whole = params.simulator
    settings = {
        "start": day,
        "days": 1,
        "sessions": -(-whole.sessions // whole.days),
        "seed": whole.seed + day.toordinal(),
    }
    with TemporaryDirectory() as folder:
        paths = simulate_logs(folder, whole.model_copy(update=settings), format="parquet")
        yield [paths["searches"]], [paths["bookings"]]


@contextmanager
def _gathered(files: list[Path]) -> Iterator[Path]:
    """One path for a list of files."""
    with TemporaryDirectory() as folder:
        for number, file in enumerate(files):
            Path(folder, f"{number:04}-{file.name}").symlink_to(file.resolve())
        yield files[0] if len(files) == 1 else Path(folder)


@contextmanager
def latest_days(days: int, until: date | None) -> Iterator[Path | None]:
    """A path with at least the last `days` days of searches, or None. The files go by the day of booking."""
    with reading_lock(Path()):
        last = str(until + timedelta(1)) if until else "9999"
        files = [file for file in sorted(SESSIONS.glob("*.parquet")) if file.stem <= last]
        with _gathered(files[-days - 2 :]) as path:
            yield path if files else None
