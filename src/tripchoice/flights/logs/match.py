"""Each booking to the search and offer that it came from."""

import logging
from pathlib import Path

from tripchoice.atomic import write_json
from tripchoice.errors import InputError, examples, warn_of_data
from tripchoice.flights.logs.engine import SCRATCH, Engine
from tripchoice.flights.logs.extract import (
    Extracted,
    open_engine,
    plan_extraction,
    read_logs,
    run_extraction,
)
from tripchoice.flights.logs.files import mark_users
from tripchoice.flights.logs.layouts import TABLES
from tripchoice.flights.logs.matcher import Matcher
from tripchoice.flights.logs.migration import up_to_date
from tripchoice.flights.logs.output import FUNNEL, MANIFEST, REJECTS, LogOutput
from tripchoice.flights.logs.settings import ExtractSettings, MatchSettings
from tripchoice.remote import as_path
from tripchoice.remote.switch import settle_around

OUTPUTS = ("matches", "unmatched", "funnel", "sessions")
CONVERSION = "conversion"
"""The further output of a run that keeps unbooked searches."""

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
        The counts of funnel.json: the bookings, those lost for each reason, and those matched. With
        `unbooked`, those of conversion.json follow: the searches, and what became of them.

    Raises:
        InputError: The logs are on different clocks, or too short to tell who walked away, or an output would
            replace an input or a file of the user's.
    """
    settings = settings or MatchSettings()
    settle_around(as_path(extracted_dir))
    extracted = Extracted.open(extracted_dir)
    inputs = [extracted.folder / table for table in TABLES]
    output = LogOutput(out_dir, "match", _names(settings), inputs)
    with (
        output.draft() as draft,
        open_engine(settings, draft.with_name(SCRATCH), output.folder) as engine,
    ):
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
        The counts, as `match_logs` gives them.

    Raises:
        InputError: As either step does.
    """
    extract = extract or ExtractSettings()
    match = match or MatchSettings()
    output = LogOutput(
        out_dir, "match", [*_names(match), REJECTS, MANIFEST], [searches, bookings], extract
    )
    plan = plan_extraction(searches, bookings, extract)
    if match.unbooked:
        mark_users(plan["searches"])
    with (
        output.draft() as draft,
        open_engine(match, draft.with_name(SCRATCH), output.folder) as engine,
    ):
        extracted = run_extraction(
            engine, plan, engine.scratch / "extracted", extract, output.keep_rejects
        )
        for name in (REJECTS, MANIFEST):
            (extracted.folder / name).replace(draft / name)
        return _match(engine, extracted, draft, match)


def _names(settings: MatchSettings) -> list[str]:
    names = [*(f"{name}.parquet" for name in OUTPUTS), FUNNEL]
    if settings.unbooked:
        names += [f"{CONVERSION}.parquet", f"{CONVERSION}.json"]
    return names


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
    write_json(draft / FUNNEL, counts)
    if settings.unbooked:
        counts |= _write_shopping_trips(matcher, counts, draft)
    else:
        matcher.write_sessions("outcomes", paths["sessions"])
    check_sessions(engine, [paths["sessions"]])
    return counts


def _write_shopping_trips(matcher: Matcher, funnel: dict[str, int], draft: Path) -> dict[str, int]:
    """Write the sessions of bookings and walk-aways alike, and count what became of the searches."""
    from tripchoice.flights.logs.coverage import offers_by_day, pending_from
    from tripchoice.flights.logs.shopping import WEIGHT, Shopping

    shopping = Shopping(matcher)
    offers = offers_by_day(
        matcher.engine,
        if_undated="Unbooked searches can only be kept if the log says when each search was made. "
        "Add searched_at, or set `unbooked` to 0.",
    )
    pending = pending_from(matcher.engine, "trips", offers, shopping.wait)
    shopping.find_asked("asked")
    shopping.find_sample(pending)
    counts = shopping.counts()
    if counts["pending"] == counts["searches"]:
        raise InputError(
            f"No search is followed by {shopping.wait / 3600:g} hours of bookings, so any of them may "
            "yet be booked. Give bookings that run on for longer, or lower `window_hours` "
            "(and `repeat_hours`, if it is set)."
        )
    shopping.report(funnel)
    matcher.write_sessions("sample", draft / "sessions.parquet", WEIGHT)
    shopping.write_counts(draft / f"{CONVERSION}.parquet")
    write_json(draft / f"{CONVERSION}.json", counts)
    return counts


def check_sessions(engine: Engine, paths: list[Path]) -> None:
    """Warn of what will weaken a model: prices that cannot be compared, and gaps."""
    engine.read("written", paths)
    gaps = "count(*) - count(price), count(*) - count(trip_minutes)"
    found = engine.summary(f"SELECT currency, {gaps} FROM written GROUP BY currency")
    currencies = sorted(currency for currency, _, _ in found if currency)
    no_price = sum(count for _, count, _ in found)
    no_duration = sum(count for _, _, count in found)
    if len(currencies) > 1:
        warn_of_data(
            f"The sessions are priced in {examples(currencies, 5)}. Give `rates` to have them in one."
        )
    if no_price:
        warn_of_data(
            f"{no_price:,} offers have no price, or one in another currency than their session's with no rate."
        )
    if no_duration:
        warn_of_data(
            f"{no_duration:,} offers have no duration, as an airport's zone or a time of day is unknown."
        )
