"""`tripchoice drift` and `registry`."""

import json
from typing import Annotated

import typer

from tripchoice.cli.options import Encoding, Json, Rates, Sessions, parse_rates
from tripchoice.cli.plugins import Plugins
from tripchoice.remote import as_path

app = typer.Typer()
registry_app = typer.Typer(
    help="List, add, promote and roll back versions of a model.", no_args_is_help=True
)
app.add_typer(registry_app, name="registry")

Folder = Annotated[
    str, typer.Option("--registry", help="The registry's folder or URL.", metavar="DIR")
]
Version = Annotated[int, typer.Argument(help="Its number.", metavar="VERSION")]
By = Annotated[str | None, typer.Option(help="Who is doing this, for the history.", metavar="NAME")]
_FLIGHTS = "registry/flights"


@app.command()
def drift(
    model: Annotated[
        str, typer.Argument(help="A saved model, or a registry for its live one.", metavar="MODEL")
    ],
    sessions: Sessions,
    as_json: Json = False,
    rate: Rates = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Say whether new sessions call for retraining: stable, retrain, too_little_data or data_fault."""
    from tripchoice.errors import UnlikeTableError, naming_file
    from tripchoice.lifecycle.drift import as_text, check_drift, faulty
    from tripchoice.lifecycle.faults import fault_of
    from tripchoice.lifecycle.registry import open_model

    loaded = open_model(model)
    try:
        with naming_file(sessions):
            report = check_drift(loaded, loaded.read_sets(sessions, parse_rates(rate), encoding))
    except UnlikeTableError as error:
        report = faulty([fault_of(error)])
    typer.echo(json.dumps(report, indent=2) if as_json else as_text(report))


@registry_app.command()
def versions(registry: Folder = _FLIGHTS, as_json: Json = False) -> None:
    """List the versions. With --json, also their metrics and lineage, and every promotion and rollback."""
    from tripchoice.lifecycle.registry import Registry

    found = Registry(registry).require()
    live = found.live()
    if as_json:
        typer.echo(
            json.dumps(
                {"live": live, "versions": found.versions(), "history": found.history()}, indent=2
            )
        )
        return
    typer.echo(f"{'version':<10}{'model':<12}{'added':<18}{'nll':>6}{'top-1':>8}  run")
    for one in found.versions():
        label = f"{one['version']} live" if one["version"] == live else one["version"]
        nll, top = (
            format(one["metrics"][key], style) if key in one["metrics"] else ""
            for key, style in (("nll", ".3f"), ("top_1", ".1%"))
        )
        added = one["added_at"][:16].replace("T", " ")
        typer.echo(
            f"{label:<10}{one['model']:<12}{added:<18}{nll:>6}{top:>8}  {one['lineage'].get('run', '')}".rstrip()
        )


@registry_app.command()
def add(
    model: Annotated[str, typer.Argument(help="A saved model.", metavar="MODEL")],
    registry: Folder = _FLIGHTS,
    plugin: Plugins = None,
) -> None:
    """Keep a saved model as a new version, which is not yet live."""
    from tripchoice.lifecycle.registry import Registry

    typer.echo(
        f"{model} is version {Registry(registry).add(model, lineage={'file': as_path(model).name})} of {registry}."
    )


@registry_app.command()
def promote(
    version: Version,
    sessions: Annotated[
        str | None, typer.Argument(help="Recent sessions to test on.", metavar="[SESSIONS]")
    ] = None,
    registry: Folder = _FLIGHTS,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Vouch that neither model learnt from SESSIONS.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Replace a live model that cannot be compared with it."),
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Promote without a test.")] = False,
    by: By = None,
    plugin: Plugins = None,
) -> None:
    """Make a version live, if it beats the live one in a paired test."""
    from tripchoice.lifecycle.promotion import promote_version
    from tripchoice.lifecycle.registry import Registry

    found = Registry(registry).require()
    typer.echo(
        promote_version(
            found, version, sessions, unseen=unseen, replace=replace, force=force, by=by
        )
    )


@registry_app.command()
def rollback(
    registry: Folder = _FLIGHTS,
    live: Annotated[
        int | None, typer.Option(help="Refuse unless this version is the live one.", metavar="N")
    ] = None,
    by: By = None,
    plugin: Plugins = None,
) -> None:
    """Undo the latest promotion."""
    from tripchoice.lifecycle.registry import Registry

    found = Registry(registry).require()
    number = found.rollback(by, expected=live)
    typer.echo(f"Version {number} is live again. {found.history()[-1]['reason']}")
