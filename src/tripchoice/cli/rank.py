"""`tripchoice rank`."""

from pathlib import Path
from typing import Annotated

import typer

from tripchoice.cli.choice import Model, Sessions

app = typer.Typer()


@app.command()
def rank(
    model: Model,
    sessions: Sessions,
    out: Annotated[Path, typer.Option(help="Its extension picks the format.", metavar="FILE")],
) -> None:
    """Write the input's rows in their order, plus `probability` and `rank`."""
    from tripchoice.models.base import load_choice_model
    from tripchoice.outputs import guard_output
    from tripchoice.ranking import rank_file

    guard_output(out, files=[model])
    rank_file(load_choice_model(model), sessions, out)
