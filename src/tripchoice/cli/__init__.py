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
    tasks,
)
from tripchoice.console import user_messages

app = typer.Typer(
    help="Learn how travellers choose, and rank what to show them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# In the order of --help.
for commands in (
    choice,
    plugins,
    rank,
    analysis,
    decisions,
    estimates,
    serve,
    simulate,
    logs,
    hotels,
    lifecycle,
    airflow,
    tasks,
):
    app.add_typer(commands.app)


def main() -> None:
    with user_messages():
        app()
