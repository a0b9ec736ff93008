"""Commands that turn raw logs into sessions."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tripchoice.cli.options import Encoding, Master, overridden
from tripchoice.cli.startup import lean_imports

if TYPE_CHECKING:
    from tripchoice.flights.logs.settings import LogSettings

app = typer.Typer()

_HEADLINES = ("bookings", "matched", "searches", "booked", "walked_away")

Searches = Annotated[
    str, typer.Argument(help="A row per offer shown: a file, a folder or a quoted glob.")
]
Bookings = Annotated[
    str, typer.Argument(help="Bookings and cancellations: a file, a folder or a quoted glob.")
]
Engine = Annotated[
    Literal["duckdb", "spark"] | None, typer.Option(help="Where the SQL runs.  [default: duckdb]")
]
SearchLayout = Annotated[
    str | None, typer.Option(help="standard, amadeus or FILE.yaml.  [default: by the content]")
]
BookingLayout = Annotated[
    str | None, typer.Option(help="standard, midt or FILE.yaml.  [default: by the header]")
]
DateOrder = Annotated[
    Literal["day-first", "month-first", "year-first"] | None,
    typer.Option(help="How to read 03/04/2026."),
]
RejectShare = Annotated[
    float | None, typer.Option(help="Fail past this share of bad rows.  [default: 0.05]")
]
Window = Annotated[
    float | None, typer.Option(help="Longest time from search to booking.  [default: 24]")
]
Confidence = Annotated[
    float | None, typer.Option(help="Least chance that the search is right.  [default: 0.5]")
]
Unbooked = Annotated[
    float | None,
    typer.Option(
        help="Also keep this share of the shopping trips that ended without a booking.  [default: 0]",
        metavar="SHARE",
    ),
]
SettingsFile = Annotated[
    str | None,
    typer.Option(
        help="YAML with `extract` and `match` sections, for rates and more.", metavar="FILE"
    ),
]


@app.command()
def match(
    context: typer.Context,
    searches: Searches,
    bookings: Bookings,
    out: Annotated[
        str,
        typer.Option(
            help="Folder for matches, unmatched, sessions, the funnel and the rejects.",
            metavar="DIR",
        ),
    ],
    engine: Engine = None,
    spark_master: Master = None,
    search_layout: SearchLayout = None,
    booking_layout: BookingLayout = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    max_reject_share: RejectShare = None,
    window_hours: Window = None,
    min_confidence: Confidence = None,
    unbooked: Unbooked = None,
    settings: SettingsFile = None,
) -> None:
    """Match each booking to the search and offer that it came from, and write the sessions."""
    with lean_imports():
        from tripchoice.flights.logs.match import match_files

    chosen = _settings(settings, context.params)
    _print_funnel(match_files(searches, bookings, out, chosen.extract, chosen.match))


@app.command()
def ingest(
    context: typer.Context,
    searches: Searches,
    bookings: Bookings,
    store: Annotated[
        str, typer.Option(help="The store's folder. Train on its sessions/ folder.", metavar="DIR")
    ],
    day: Annotated[
        str,
        typer.Option(
            help="The day that delivered these files, as 2026-03-02. Fills {day} in paths."
        ),
    ],
    engine: Engine = None,
    spark_master: Master = None,
    search_layout: SearchLayout = None,
    booking_layout: BookingLayout = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    max_reject_share: RejectShare = None,
    window_hours: Window = None,
    min_confidence: Confidence = None,
    unbooked: Unbooked = None,
    settings: SettingsFile = None,
) -> None:
    """Add one day's logs to a store, and correct the earlier days that they bear on."""
    with lean_imports():
        from tripchoice.flights.logs.store import ingest_day

    chosen = _settings(settings, context.params)
    _print_funnel(ingest_day(searches, bookings, store, day, chosen.extract, chosen.match))


def _settings(path: str | None, options: dict[str, Any]) -> "LogSettings":
    """The file's settings, overridden by the options that were given."""
    from tripchoice.flights.logs.settings import LogSettings

    base = LogSettings.from_yaml(path) if path else LogSettings()
    sections = {name: overridden(section, options) for name, section in base}
    return LogSettings.parse(sections, "The options")


def _print_funnel(counts: dict[str, int]) -> None:
    """The bookings by their outcome and then, if they were counted, the searches by theirs."""
    width = 22 if "searches" in counts else 14
    total = 0
    for name, count in counts.items():
        if name in ("bookings", "searches"):
            total = count
        label = name if name in _HEADLINES else f"  {name}"
        if name != "corrected":
            typer.echo(f"{label:<{width}}{count:>12,}{count / max(total, 1):>8.1%}")
