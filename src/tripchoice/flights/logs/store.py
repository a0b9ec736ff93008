"""A store that takes logs a day at a time, and always holds what one run over all of them would give.

A day is extracted under a lock of its own, so days run side by side. Under the store's lock, the files that change
are then drafted in one folder, which one rename commits. A run that is killed after that is finished by the next.
"""

import logging
import shutil
from datetime import date
from pathlib import Path
from typing import Any

from filelock import FileLock

from tripchoice.atomic import write_json
from tripchoice.errors import InputError
from tripchoice.flights.logs.engine import Engine, open_engine
from tripchoice.flights.logs.extract import (
    FORMAT_VERSION,
    MANIFEST,
    Extracted,
    plan_extraction,
    read_manifest,
    run_extraction,
)
from tripchoice.flights.logs.match import OUTPUTS
from tripchoice.flights.logs.matcher import Matcher
from tripchoice.flights.logs.settings import ExtractSettings, MatchSettings
from tripchoice.flights.logs.update import Update

STORE = "store.json"
COMMITTED = ".committed"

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

    The files may hold rows of any date, and `{day}` in a path stands for the day. Returns the funnel of that day's
    bookings, and the number of bookings of other days that were `corrected`.
    """
    extract, match, store, day = extract or ExtractSettings(), match or MatchSettings(), Path(store_dir), _as_day(day)
    searches, bookings = (str(path).replace("{day}", str(day)) for path in (searches, bookings))
    plan = plan_extraction(searches, bookings, extract)
    taken = [name for name in (*OUTPUTS, "logs", "state") if (store / name).exists()]
    if taken and not (store / ".locks").exists() and not (store / STORE).exists():
        raise InputError(f"{store} is not a store, but has a '{taken[0]}' of its own. Choose another folder.")
    (store / ".locks").mkdir(parents=True, exist_ok=True)
    scratch = store.resolve() / ".incoming" / str(day)
    with FileLock(store / ".locks" / str(day)):
        shutil.rmtree(scratch, ignore_errors=True)
        draft, failed = scratch / "draft", store / "failed" / f"{day}-rejects.csv"
        draft.mkdir(parents=True)
        try:
            with open_engine(match, scratch) as engine:
                delivery = run_extraction(engine, plan, draft / "logs" / str(day), extract, failed)
                _note_search_days(engine, delivery, searches)
                with FileLock(store / ".locks" / "store"):
                    _apply_commit(store)
                    write_json(draft / STORE, _description(store, match, delivery))
                    counts = Update(Matcher(engine, match, delivery.manifest), store, draft, day, delivery).run()
                    draft.rename(store / COMMITTED)
                    _apply_commit(store)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        failed.unlink(missing_ok=True)
    log.info("Ingested %s, and corrected %s bookings of other days", day, f"{counts['corrected']:,}")
    return counts


def _as_day(day: date | str) -> date:
    try:
        return date.fromisoformat(day.isoformat()[:10] if isinstance(day, date) else day)
    except ValueError:
        raise InputError(f"'{day}' is not a day. Write it like 2026-03-02.") from None


def _note_search_days(engine: Engine, delivery: Extracted, source: object) -> None:
    """Record the days that the searches fall on, so that later updates know whether to open them."""
    engine.read("searches", delivery.files("searches"))
    days = [day for (day,) in engine.summary("SELECT DISTINCT CAST(searched_at AS DATE) FROM searches")]
    if None in days:
        raise InputError(f"{source}: a store needs to know when each search was made. Add searched_at.")
    delivery.manifest["search_days"] = sorted(map(str, days))
    write_json(delivery.folder / MANIFEST, delivery.manifest)


def _description(store: Path, settings: MatchSettings, delivery: Extracted) -> dict[str, Any]:
    """What all of a store's days must have in common."""
    wanted = settings.model_dump(include={"window_hours", "min_confidence", "currency", "rates"})
    wanted |= {key: delivery.manifest[key] for key in ("kept_columns", "with_office")}
    held = read_manifest(store / STORE, "a store") if (store / STORE).exists() else wanted
    for key, value in wanted.items():
        if held.get(key) != value:
            raise InputError(
                f"{store} was filled with {key} = {held.get(key)}, and this run has {value}. "
                "Use the store's settings, or fill a new store."
            )
    return {"format_version": FORMAT_VERSION, **wanted}


def _apply_commit(store: Path) -> None:
    """Move the committed files into place. This may be cut short and repeated any number of times."""
    committed = store / COMMITTED
    for delivery in committed.glob("logs/*"):
        shutil.rmtree(store / "logs" / delivery.name, ignore_errors=True)
        (store / "logs").mkdir(exist_ok=True)
        delivery.rename(store / "logs" / delivery.name)
    for file in sorted(path for path in committed.rglob("*") if path.is_file()):
        target = store / file.relative_to(committed)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    shutil.rmtree(committed, ignore_errors=True)
