"""`tripchoice serve`."""

import os
from typing import Annotated

import typer

from tripchoice.cli import plugins
from tripchoice.cli.options import Rates, parse_rates

app = typer.Typer()


@app.command()
def serve(
    model: Annotated[
        str,
        typer.Argument(help="A saved model, or a registry to follow.", metavar="MODEL"),
    ],
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.", metavar="N")] = 8000,
    workers: Annotated[
        int, typer.Option(help="Processes that answer, each on about one core.", metavar="N")
    ] = 1,
    token: Annotated[
        str | None,
        typer.Option(
            help="The bearer token to require. Prefer the variable: others can see a command line.",
            envvar="TRIPCHOICE_API_TOKEN",
        ),
    ] = None,
    max_offers: Annotated[
        int, typer.Option(help="The most offers in a request.", metavar="N")
    ] = 5_000,
    max_body_mb: Annotated[
        float, typer.Option(help="The largest request body.", metavar="MB")
    ] = 32,
    currency: Annotated[
        str | None,
        typer.Option(help="The currency of a model that does not record its own.", metavar="CODE"),
    ] = None,
    rate: Rates = None,
    plugin: Annotated[list[str] | None, typer.Option(help=plugins.HELP, metavar="MODULE")] = None,
) -> None:
    """Rank offers over HTTP, with a page at / and API docs at /docs."""
    from tripchoice.serving.settings import ServingSettings

    given = {
        "host": host,
        "port": port,
        "workers": workers,
        "token": token,
        "max_offers": max_offers,
        "max_body_mb": max_body_mb,
        "currency": currency,
        "rates": parse_rates(rate),
    }
    settings = ServingSettings.parse(given, "tripchoice serve")
    # Read when the numerical libraries load. One search is too small to share out, and idle threads spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from tripchoice.serving import server

    server.serve(model, settings, plugin or ())
