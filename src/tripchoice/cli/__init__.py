"""The `tripchoice` command. Modules here import the library inside their commands, so that --help is quick."""

import typer

from tripchoice.cli import (
    airflow,
    analysis,
    choice,
    decisions,
    estimates,
    hotels,
    lifecycle,
    logs,
    plugins,
    rank,
    serve,
    simulate,
)
from tripchoice.console import user_messages

app = typer.Typer(
    help="Learn how travellers choose, and rank what to show them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(choice.app)
app.add_typer(plugins.app)
app.add_typer(rank.app)
app.add_typer(analysis.app)
app.add_typer(decisions.app)
app.add_typer(estimates.app)
app.add_typer(serve.app)
app.add_typer(simulate.app)
app.add_typer(logs.app)
app.add_typer(hotels.app)
app.add_typer(lifecycle.app)
app.add_typer(airflow.app)


def main() -> None:
    with user_messages():
        app()
