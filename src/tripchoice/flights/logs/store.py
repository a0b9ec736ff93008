"""A store that takes logs a day at a time, and always holds what one run over all of them would give.

A day is extracted under a lock of its own, so days run side by side. Under the store's lock, the files that change
are then drafted in one folder, which one rename commits. A run that is killed after that is finished by the next.
At a URL the draft is made on this machine, and committed by `remote.switch`.
"""

import logging
import shutil
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from tripchoice.atomic import scratch_folder, write_json, write_text
from tripchoice.errors import InputError, examples, warn_of_data
from tripchoice.flights.logs.coverage import offers_by_day
from tripchoice.flights.logs.engine import Engine
from tripchoice.flights.logs.extract import (
    FORMAT_VERSION,
    Extracted,
    open_engine,
    plan_table,
    read_manifest,
    run_extraction,
)
from tripchoice.flights.logs.files import EmptyTask, Task, mark_users
from tripchoice.flights.logs.layouts import TABLES, Table
from tripchoice.flights.logs.match import CONVERSION, OUTPUTS, check_sessions
from tripchoice.flights.logs.matcher import Matcher
from tripchoice.flights.logs.output import MANIFEST, SIMULATED_NOTE, move_file
from tripchoice.flights.logs.settings import ExtractSettings, LogSettings, MatchSettings
from tripchoice.flights.logs.shopping_update import ShoppingUpdate
from tripchoice.flights.logs.update import Update
from tripchoice.outputs import guard_output
from tripchoice.remote import Url, as_path
from tripchoice.remote.lease import Lock, lock_at
from tripchoice.remote.switch import files_in, settle_around, switch
from tripchoice.simulated import MARK, is_simulated
from tripchoice.tables.files import files_if_any, find_files

STORE = "store.json"
COMMITTED = ".committed"
_FOLDERS = (*OUTPUTS, "logs", "state", "failed")

log = logging.getLogger(__name__)


def ingest_day(
    searches: str | Path,
    bookings: str | Path,
    store_dir: str | Path,
    day: date | str,
    extract: ExtractSettings | None = None,
    match: MatchSettings | None = None,
) -> dict[str, int]:
    """Put one day's delivery into the store, in place of any earlier one for that day.

    Args:
        searches: A file, a folder or a glob, in which `{day}` stands for the day. The rows may be of any date.
        bookings: Likewise. One of the two may be missing on this day, if its path finds the files of other days.
        store_dir: The store, which is made if need be. One of an older format is rebuilt from the logs that it holds.
        day: The day of the delivery.
        extract: The layouts, and the share of rows that may be rejected.
        match: The settings of matching, which must be those that the store was filled with.

    Returns:
        The funnel of that day's bookings, and the number of bookings of other days that were `corrected`.
        With `unbooked`, also what has so far become of that day's searches.

    Raises:
        InputError: The logs cannot be used, or the folder is not a store. The store is then as it was.
    """
    extract = extract or ExtractSettings()
    match = match or MatchSettings()
    store = as_path(store_dir)
    day = _as_day(day)
    given: dict[Table, str | Path] = {"searches": searches, "bookings": bookings}
    paths = {table: str(path).replace("{day}", str(day)) for table, path in given.items()}
    plan = _plan_delivery(paths, store, day, extract)
    sources = {table: [path] for table, path in paths.items()}
    return _ingest(plan, sources, store, day, extract, match)


def ingest_files(
    files: dict[Table, list[Path]], store: Path, day: str, settings: LogSettings
) -> dict[str, int]:
    """As `ingest_day`, from each table's files in name order."""
    plan = {table: plan_table(files[table], table, settings.extract) for table in TABLES}
    sources = {table: [str(file) for file in files[table]] for table in TABLES}
    return _ingest(plan, sources, store, _as_day(day), settings.extract, settings.match)


def _ingest(
    plan: dict[Table, list[Task]],
    sources: dict[Table, list[str]],
    store: Path,
    day: date,
    extract: ExtractSettings,
    match: MatchSettings,
) -> dict[str, int]:
    """`sources` are the paths that each table was given by."""
    paths = [*sources["searches"], *sources["bookings"]]
    if match.unbooked:
        mark_users(plan["searches"])
    _check_folder(store, day, paths, extract, match)

    (store / ".locks").mkdir(parents=True, exist_ok=True)
    failed = store / "failed" / f"{day}-rejects.csv"
    with lock_at(store / ".locks" / str(day)):
        with (
            scratch_folder(store.resolve() / ".incoming", str(day)) as scratch,
            open_engine(match, scratch, store) as engine,
        ):
            draft = scratch / "draft"
            delivery = run_extraction(
                engine, plan, draft / "logs" / str(day), extract, partial(move_file, target=failed)
            )
            _note_search_days(engine, delivery, examples(sources["searches"]), match)
            # The simulator's note lies beside its folders of days.
            if is_simulated(*paths, *(as_path(path).parent for path in paths if str(day) in path)):
                write_text(draft / MARK, SIMULATED_NOTE)
            lock = lock_at(store / ".locks" / "store")
            with lock:
                matcher = Matcher(engine, match, delivery.manifest)
                counts = _draft_changes(matcher, store, draft, day, delivery)
                _commit(store, draft, lock)
        failed.unlink(missing_ok=True)
    log.info(
        "Ingested %s, and corrected %s bookings of other days", day, f"{counts['corrected']:,}"
    )
    return counts


def _draft_changes(
    matcher: Matcher, store: Path, draft: Path, day: date, delivery: Extracted
) -> dict[str, int]:
    """Draft all that the delivery changes. The caller holds the store's lock."""
    _apply_commit(store)
    description = _description(matcher.settings, delivery)
    held = read_manifest(store / STORE, "a store") if (store / STORE).exists() else description
    before = {"unbooked": 0} | held
    now = {"unbooked": 0} | description
    for key in now:
        if key != "format_version" and before.get(key) != now[key]:
            raise InputError(
                f"{store} was filled with {key} = {before.get(key)}, and this run has {now[key]}. "
                "Use the store's settings, or fill a new store."
            )
    outdated = held["format_version"] < FORMAT_VERSION
    if outdated:
        log.info(
            "%s has format %s, so all its days are matched again", store, held["format_version"]
        )
    write_json(draft / STORE, description)
    if matcher.settings.unbooked:
        counts = ShoppingUpdate(matcher, store, draft, day, delivery).run()
        # The day's own searches are still pending, so the new sessions are those of earlier days.
        check_sessions(matcher.engine, sorted(draft.glob("sessions/*.parquet")))
    else:
        counts = Update(matcher, store, draft, day, delivery, rebuild=outdated).run()
        check_sessions(matcher.engine, [draft / "sessions" / f"{day}.parquet"])
    return counts


def _commit(store: Path, draft: Path, lock: Lock) -> None:
    if isinstance(store, Url):
        replaced = [store / "logs" / delivery.name for delivery in draft.glob("logs/*")]
        removed = [file.relative_to(store) for folder in replaced for file in folder.files()]
        switch(store, draft, map(Path.as_posix, removed), lock)
    else:
        draft.rename(store / COMMITTED)
        _apply_commit(store)


def _plan_delivery(
    paths: dict[Table, str], store: Path, day: date, settings: ExtractSettings
) -> dict[Table, list[Task]]:
    """A day may lack one of its two logs. A path that finds nothing on any day is mistyped."""
    absent = [table for table in TABLES if not files_if_any(paths[table])]
    plan: dict[Table, list[Task]] = {}
    for table in TABLES:
        other_days = (
            files_if_any(paths[table].replace(str(day), "????-??-??")) if absent == [table] else []
        )
        if not other_days:
            plan[table] = plan_table(find_files(paths[table]), table, settings)
            continue
        earlier = store / "logs" / str(day)
        if earlier.exists() and Extracted.open(earlier).rows[table]["read"]:
            raise InputError(
                f"{paths[table]}: no such file, though the store has {table} from {day}, which would be lost. "
                "Put the file back, or give one with only a header."
            )
        warn_of_data(
            f"{paths[table]} does not exist, so {day} has no {table}. If they come later, give the day again."
        )
        plan[table] = [EmptyTask(0, plan_table(other_days[-1:], table, settings)[0].file, None)]
    return plan


def _check_folder(
    store: Path, day: date, paths: list[str], settings: ExtractSettings, match: MatchSettings
) -> None:
    """Refuse a folder in which the store would replace the user's files, or the logs themselves."""
    folders = (*_FOLDERS, CONVERSION) if match.unbooked else _FOLDERS
    is_store = (store / ".locks").exists()
    if not is_store and (store / STORE).exists():
        is_store = "window_hours" in read_manifest(store / STORE, "a store")
    taken = [name for name in (STORE, *folders) if (store / name).exists()]
    if taken and not is_store:
        raise InputError(
            f"{store} is not a store, but has a '{taken[0]}' of its own. Choose another folder."
        )
    guard_output(store / "sessions" / f"{day}.parquet", tables=paths, files=settings.layout_files)
    ours = [(store / name).resolve() for name in folders]
    for file in (file for path in paths for file in files_if_any(path)):
        if any(file.resolve().is_relative_to(folder) for folder in ours):
            raise InputError(
                f"{file} lies among the store's own files, which this run replaces. Move it out of {store}."
            )


def _as_day(day: date | str) -> date:
    try:
        return date.fromisoformat(day.isoformat()[:10] if isinstance(day, date) else day)
    except ValueError:
        raise InputError(f"'{day}' is not a day. Write it like 2026-03-02.") from None


def _note_search_days(
    engine: Engine, delivery: Extracted, source: object, settings: MatchSettings
) -> None:
    """Record the days that the searches fall on, so that later updates know whether to open them."""
    engine.read("searches", delivery.files("searches"))
    offers = offers_by_day(
        engine, f"{source}: a store needs to know when each search was made. Add searched_at."
    )
    delivery.manifest["search_days"] = list(offers)
    if settings.unbooked:
        delivery.manifest["offers_by_day"] = offers
    write_json(delivery.folder / MANIFEST, delivery.manifest)


def _description(settings: MatchSettings, delivery: Extracted) -> dict[str, Any]:
    """What all of a store's days must have in common."""
    description = {"format_version": FORMAT_VERSION}
    description |= settings.model_dump(
        include={"window_hours", "min_confidence", "currency", "rates"}
    )
    if settings.unbooked:
        description |= settings.model_dump(include={"unbooked", "repeat_hours", "robot_searches"})
    return description | {key: delivery.manifest[key] for key in ("kept_columns", "with_office")}


def _apply_commit(store: Path) -> None:
    """Move the committed files into place. This may be cut short and repeated any number of times."""
    if isinstance(store, Url):
        settle_around(store)
        return
    committed = store / COMMITTED
    for delivery in committed.glob("logs/*"):
        shutil.rmtree(store / "logs" / delivery.name, ignore_errors=True)
        (store / "logs").mkdir(exist_ok=True)
        delivery.rename(store / "logs" / delivery.name)
    for name in files_in(committed):
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (committed / name).replace(store / name)
    shutil.rmtree(committed, ignore_errors=True)
