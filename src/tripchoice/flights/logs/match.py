"""Each booking to the search and offer that it came from."""

import logging
import warnings
from pathlib import Path

from tripchoice.atomic import write_json
from tripchoice.errors import DataWarning, examples
from tripchoice.flights.logs.engine import SCRATCH, Engine
from tripchoice.flights.logs.extract import (
    Extracted,
    open_engine,
    plan_extraction,
    read_logs,
    run_extraction,
)
from tripchoice.flights.logs.layouts import TABLES
from tripchoice.flights.logs.matcher import Matcher
from tripchoice.flights.logs.migration import up_to_date
from tripchoice.flights.logs.output import FUNNEL, MANIFEST, REJECTS, LogOutput
from tripchoice.flights.logs.settings import ExtractSettings, MatchSettings

OUTPUTS = ("matches", "unmatched", "funnel", "sessions")
_NAMES = (*(f"{name}.parquet" for name in OUTPUTS), FUNNEL)

log = logging.getLogger(__name__)


def match_logs(
    extracted_dir: str | Path, out_dir: str | Path, settings: MatchSettings | None = None
) -> dict[str, int]:
    """Match the bookings of extracted logs to their searches.

    Args:
        extracted_dir: A folder that `extract_logs` wrote.
        out_dir: It gets matches, unmatched, sessions and funnel, in place of an earlier run's.
        settings: The window, the least confidence, the exchange rates and the engine.

    Returns:
        The counts of funnel.json: the bookings, those lost for each reason, and those matched.

    Raises:
        InputError: The logs are on different clocks, or an output would replace an input or a file of the user's.
    """
    settings = settings or MatchSettings()
    extracted = Extracted.open(extracted_dir)
    output = LogOutput(out_dir, "match", _NAMES, [extracted.folder / table for table in TABLES])
    with output.draft() as draft, open_engine(settings, draft.with_name(SCRATCH)) as engine:
        extracted = up_to_date(extracted, engine.scratch / "extracted")
        return _match(engine, extracted, draft, settings)


def match_files(
    searches: str | Path,
    bookings: str | Path,
    out_dir: str | Path,
    extract: ExtractSettings | None = None,
    match: MatchSettings | None = None,
) -> dict[str, int]:
    """`extract_logs` and `match_logs` in one go.

    Args:
        searches: A row per offer shown: a file, a folder or a glob.
        bookings: Sales and cancellations: a file, a folder or a glob.
        out_dir: It gets the outputs of `match_logs`, and of the extraction only rejects.csv and extract.json.
        extract: The layouts, and the share of rows that may be rejected.
        match: The settings of matching, whose engine does both steps.

    Returns:
        The counts of funnel.json.

    Raises:
        InputError: As either step does.
    """
    extract = extract or ExtractSettings()
    match = match or MatchSettings()
    output = LogOutput(
        out_dir, "match", [*_NAMES, REJECTS, MANIFEST], [searches, bookings], extract
    )
    plan = plan_extraction(searches, bookings, extract)
    with output.draft() as draft, open_engine(match, draft.with_name(SCRATCH)) as engine:
        extracted = run_extraction(
            engine, plan, engine.scratch / "extracted", extract, output.keep_rejects
        )
        for name in (REJECTS, MANIFEST):
            (extracted.folder / name).replace(draft / name)
        return _match(engine, extracted, draft, match)


def _match(
    engine: Engine, extracted: Extracted, draft: Path, settings: MatchSettings
) -> dict[str, int]:
    for table in TABLES:
        read_logs(engine, table, table, [extracted])
    matcher = Matcher(engine, settings, extracted.manifest)
    matcher.find_trips("trips")
    matcher.find_candidates()
    matcher.check_clocks()
    matcher.decide()
    counts = matcher.funnel("outcomes")
    log.info("Matched %s of %s bookings", f"{counts['matched']:,}", f"{counts['bookings']:,}")

    paths = {name: draft / f"{name}.parquet" for name in OUTPUTS}
    matcher.write_outcomes("outcomes", paths)
    matcher.write_sessions("outcomes", paths["sessions"])
    check_sessions(engine, paths["sessions"])
    write_json(draft / FUNNEL, counts)
    return counts


def check_sessions(engine: Engine, path: Path) -> None:
    """Warn of what will weaken a model: prices that cannot be compared, and gaps."""
    engine.read("written", [path])
    gaps = "count(*) - count(price), count(*) - count(trip_minutes)"
    found = engine.summary(f"SELECT currency, {gaps} FROM written GROUP BY currency")
    currencies = sorted(currency for currency, _, _ in found if currency)
    no_price = sum(count for _, count, _ in found)
    no_duration = sum(count for _, _, count in found)
    notes = []
    if len(currencies) > 1:
        notes.append(
            f"The sessions are priced in {examples(currencies, 5)}. Give `rates` to have them in one."
        )
    if no_price:
        notes.append(
            f"{no_price:,} offers have no price, or one in another currency than their session's with no rate."
        )
    if no_duration:
        notes.append(
            f"{no_duration:,} offers have no duration, as an airport's zone or a time of day is unknown."
        )
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
