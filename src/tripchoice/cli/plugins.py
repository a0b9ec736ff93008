"""The option --plugin, and `tripchoice families`."""

from typing import Annotated

import typer

app = typer.Typer()

HELP = "A module that registers families of your own, installed or in this folder. May be repeated."


def import_given(modules: list[str] | None) -> None:
    if modules:
        from tripchoice.models.plugins import import_plugins

        import_plugins(modules)


Plugins = Annotated[
    list[str] | None, typer.Option("--plugin", help=HELP, metavar="MODULE", callback=import_given)
]
"""A command that has this parameter finds the modules imported by the time that it runs."""


@app.command()
def families(plugin: Plugins = None) -> None:
    """List the families that `train` and `hotels train` know."""
    from tripchoice.models.catalogue import PACKAGES, family, family_names

    for domain in PACKAGES:
        command = " ".join(["tripchoice", *domain.split(), "train --model NAME"])
        typer.echo(command)
        for name in family_names(domain):
            typer.echo(f"  {name:<15} {family(name, domain).__name__}")
