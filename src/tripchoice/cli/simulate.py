"""`tripchoice simulate`."""

from typing import Annotated

import typer

from tripchoice.cli.options import overridden

app = typer.Typer()


@app.command()
def simulate(
    context: typer.Context,
    out: Annotated[str, typer.Option(help="The folder to write into.", metavar="DIR")],
    sessions: Annotated[int | None, typer.Option(help="Booked searches.  [default: 3000]")] = None,
    seed: Annotated[
        int | None, typer.Option(help="Draws other travellers from the same world.  [default: 0]")
    ] = None,
    start: Annotated[
        str | None, typer.Option(help="The first day.  [default: 2026-03-02]", metavar="DATE")
    ] = None,
    days: Annotated[int | None, typer.Option(help="Days of searches.  [default: 28]")] = None,
    markets: Annotated[
        int | None, typer.Option(help="Origin and destination pairs.  [default: 100]")
    ] = None,
    price_sensitivity: Annotated[
        float | None, typer.Option(help="Multiplies tastes for price.  [default: 1]")
    ] = None,
    walk_away: Annotated[
        bool | None, typer.Option(help="Travellers may book nothing.  [default: no-walk-away]")
    ] = None,
    noise: Annotated[
        bool | None, typer.Option(help="Logs as hard to match as real ones.  [default: noise]")
    ] = None,
    bookings: Annotated[
        str | None, typer.Option(help="full, midt or midt_dates.  [default: full]")
    ] = None,
    settings: Annotated[
        str | None,
        typer.Option(help="A YAML file with any of the simulator's settings.", metavar="FILE"),
    ] = None,
    format: Annotated[
        str, typer.Option(help="Of the searches: csv.gz, csv or parquet.")
    ] = "csv.gz",
    by_day: Annotated[
        bool, typer.Option("--by-day", help="Write searches and bookings as a file a day.")
    ] = False,
) -> None:
    """Write simulated searches and bookings, and the truth about them."""
    from tripchoice.flights.simulator.logs import simulate_logs
    from tripchoice.flights.simulator.settings import SimulatorSettings

    base = SimulatorSettings.from_yaml(settings) if settings else SimulatorSettings()
    chosen = SimulatorSettings.parse(overridden(base, context.params), "simulate")
    for path in simulate_logs(out, chosen, format, by_day).values():
        typer.echo(path)
