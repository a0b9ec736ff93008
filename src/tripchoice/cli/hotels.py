"""`tripchoice hotels`."""

import json
from typing import Annotated

import typer

from tripchoice.cli.options import Encoding, Json, Model, Set, parse_settings
from tripchoice.cli.plugins import Plugins
from tripchoice.errors import naming_file

app = typer.Typer(name="hotels", help="Recommend hotel clusters.", no_args_is_help=True)

Events = Annotated[
    str,
    typer.Argument(
        help="Rows in the layout of Expedia's data: file, folder or glob.", metavar="EVENTS"
    ),
]


@app.command()
def train(
    events: Events,
    out: Annotated[str, typer.Option(help="The file to save the model in.", metavar="MODEL")],
    model: Annotated[
        str, typer.Option(help="The family. `tripchoice families` lists them.", metavar="NAME")
    ] = "boosted",
    destinations: Annotated[
        str | None, typer.Option(help="A file like destinations.csv.", metavar="FILE")
    ] = None,
    set_: Set = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Train a hotel model on clicks and bookings, and save it."""
    from tripchoice.hotels import make_hotel_model, read_destinations, read_events
    from tripchoice.outputs import guard_output

    recommender = make_hotel_model(model, **parse_settings(set_))
    guard_output(out, tables=[events, destinations])
    described = read_destinations(destinations, encoding=encoding) if destinations else None
    with naming_file(events):
        recommender.fit(read_events(events, encoding=encoding), described)
    recommender.save(out)
    typer.echo(f"Saved {model} to {out}, version {recommender.version}.")


@app.command()
def recommend(
    model: Model,
    events: Events,
    out: Annotated[str, typer.Option(help="Its extension picks the format.", metavar="FILE")],
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Write id,hotel_cluster: five clusters for each search, best first."""
    from tripchoice.hotels.models.base import HotelModel
    from tripchoice.hotels.recommending import recommend_file
    from tripchoice.outputs import guard_output

    guard_output(out, files=[model])
    searches = recommend_file(HotelModel.load(model), events, out, encoding=encoding)
    typer.echo(f"Wrote five clusters for {searches:,} searches to {out}.")


@app.command()
def evaluate(
    model: Model,
    events: Events,
    as_json: Json = False,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Score a hotel model on bookings that it did not learn from."""
    from tripchoice.hotels import scoring
    from tripchoice.hotels.files import read_events
    from tripchoice.hotels.models.base import HotelModel

    loaded = HotelModel.load(model)
    read = read_events(events, encoding=encoding)
    with naming_file(events):
        result = scoring.evaluate(loaded, read)
    if as_json:
        typer.echo(json.dumps(result | {"census": read.census}, indent=2))
        return
    typer.echo(f"{result['model']} on {result['bookings']:,} bookings, with 95% intervals")
    for metric, label in scoring.LABELS.items():
        ends = result["intervals"].get(metric)
        typer.echo(
            f"{label:16}{result[metric]:6.4f}"
            + (f"   {ends[0]:.4f} to {ends[1]:.4f}" if ends else "")
        )


@app.command()
def simulate(
    out: Annotated[str, typer.Option(help="The folder to write into.", metavar="DIR")],
    rows: Annotated[int, typer.Option(help="Clicks and bookings.")] = 8_000,
    seed: Annotated[int, typer.Option(help="Draws other users from the same world.")] = 0,
    set_: Set = None,
    format: Annotated[str, typer.Option(help="csv, csv.gz or parquet.")] = "csv",
) -> None:
    """Write simulated events, destinations, and later searches to recommend for."""
    from tripchoice.hotels.settings import SimulatorSettings
    from tripchoice.hotels.simulator import write_simulation

    settings = SimulatorSettings.parse(
        {"rows": rows, "seed": seed} | parse_settings(set_), "simulate"
    )
    for path in write_simulation(out, settings, format).values():
        typer.echo(path)
