"""`tripchoice estimates`."""

from typing import Annotated

import typer

from tripchoice.cli.plugins import Plugins
from tripchoice.errors import InputError
from tripchoice.remote import as_path

app = typer.Typer()


@app.command()
def estimates(
    models: Annotated[list[str], typer.Argument(help="Saved logits.", metavar="MODEL...")],
    test: Annotated[
        bool, typer.Option("--test", help="Test each model against the one before it.")
    ] = False,
    out: Annotated[
        str | None, typer.Option(help="Also write .txt, .md, .tex, .xlsx or .csv.", metavar="FILE")
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Show logits side by side, with their standard errors and fit statistics."""
    from itertools import pairwise

    from tripchoice.analysis.estimates import compare_estimates
    from tripchoice.models.base import ChoiceModel
    from tripchoice.models.logit.statistics import likelihood_ratio_test
    from tripchoice.outputs import guard_output

    if test and len(models) < 2:
        raise InputError(
            "--test needs two models or more, the one with the fewest parameters first."
        )
    guard_output(out, files=models)
    stems_differ = len({as_path(path).stem for path in models}) == len(models)
    loaded = {
        as_path(path).stem if stems_differ else str(path): ChoiceModel.load(path) for path in models
    }
    table = compare_estimates(loaded)
    typer.echo(repr(table))
    if out:
        table.save(out)
    for restricted, full in pairwise(loaded) if test else ():
        typer.echo(
            f"{full} against {restricted}. {likelihood_ratio_test(loaded[restricted], loaded[full])}"
        )
