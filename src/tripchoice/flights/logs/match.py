"""Each booking to the search and offer that it came from."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tripchoice.atomic import atomic_path, write_json
from tripchoice.errors import DataWarning, examples
from tripchoice.flights.logs.engine import SCRATCH, Engine, open_engine
from tripchoice.flights.logs.extract import MANIFEST, REJECTS, Extracted, plan_extraction, run_extraction
from tripchoice.flights.logs.layouts import TABLES
from tripchoice.flights.logs.matcher import Matcher
from tripchoice.flights.logs.settings import ExtractSettings, MatchSettings

OUTPUTS = ("matches", "unmatched", "funnel", "sessions")

log = logging.getLogger(__name__)


def match_logs(extracted_dir: str | Path, out_dir: str | Path, settings: MatchSettings | None = None) -> dict[str, int]:
    """Write matches, unmatched, sessions and funnel as Parquet into `out_dir`. Return the counts of funnel.json."""
    settings, extracted = settings or MatchSettings(), Extracted.open(extracted_dir)
    with _engine_in(Path(out_dir), settings) as (engine, funnel):
        return _match(engine, extracted, Path(out_dir), funnel, settings)


def match_files(
    searches: str | Path,
    bookings: str | Path,
    out_dir: str | Path,
    extract: ExtractSettings | None = None,
    match: MatchSettings | None = None,
) -> dict[str, int]:
    """Extract and match in one go, on the engine that `match` names. Of the extraction, rejects and counts are kept."""
    extract, match, out_dir = extract or ExtractSettings(), match or MatchSettings(), Path(out_dir)
    plan = plan_extraction(searches, bookings, extract)
    with _engine_in(out_dir, match) as (engine, funnel):
        extracted = run_extraction(engine, plan, engine.scratch / "extracted", extract, out_dir / REJECTS)
        counts = _match(engine, extracted, out_dir, funnel, match)
        for name in (REJECTS, MANIFEST):
            (extracted.folder / name).replace(out_dir / name)
    return counts


@contextmanager
def _engine_in(out_dir: Path, settings: MatchSettings) -> Iterator[tuple[Engine, Path]]:
    """An engine, and the draft of funnel.json. That file appears last, and its draft's folder holds the scratch."""
    with (
        atomic_path(out_dir.resolve() / "funnel.json") as funnel,
        open_engine(settings, funnel.with_name(SCRATCH)) as engine,
    ):
        yield engine, funnel


def _match(
    engine: Engine, extracted: Extracted, out_dir: Path, funnel: Path, settings: MatchSettings
) -> dict[str, int]:
    for table in TABLES:
        engine.read(table, extracted.files(table))
    matcher = Matcher(engine, settings, extracted.manifest)
    matcher.find_trips("trips")
    matcher.find_candidates()
    matcher.decide()
    counts = matcher.funnel("outcomes")
    log.info("Matched %s of %s bookings", f"{counts['matched']:,}", f"{counts['bookings']:,}")

    drafts = {name: engine.scratch / f"{name}.parquet" for name in OUTPUTS}
    matcher.write_outcomes("outcomes", drafts)
    matcher.write_sessions("outcomes", drafts["sessions"])
    check_sessions(engine, drafts["sessions"])
    write_json(funnel, counts)
    for draft in drafts.values():
        with atomic_path(out_dir / draft.name) as final:
            draft.replace(final)
    return counts


def check_sessions(engine: Engine, path: Path) -> None:
    """Warn of what will weaken a model: prices that cannot be compared, and gaps."""
    engine.read("written", [path])
    gaps = "count(*) - count(price), count(*) - count(trip_minutes)"
    found = engine.summary(f"SELECT currency, {gaps} FROM written GROUP BY currency")
    currencies = sorted(row[0] for row in found if row[0])
    no_price, no_duration = (sum(row[place] for row in found) for place in (1, 2))
    notes = {
        f"The sessions are priced in {examples(currencies, 5)}. Give `rates` to have them in one.": len(currencies) > 1,
        f"{no_price:,} offers have no price, or one in another currency than their session's with no rate.": no_price,
        f"{no_duration:,} offers have no duration: an airport is unknown, or they land before they leave.": no_duration,
    }
    for note in filter(notes.get, notes):
        warnings.warn(note, DataWarning, stacklevel=2)
