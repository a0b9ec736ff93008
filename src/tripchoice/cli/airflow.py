"""`tripchoice airflow`, `reproduce` and `push`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from tripchoice.cli.tasks import Address, run_at
from tripchoice.remote import local_path

app = typer.Typer()

Remote = Annotated[
    str | None, typer.Option(help="A DVC remote.  [default: the workspace's]", metavar="NAME")
]


@app.command()
def airflow(
    workspace: Annotated[Path, typer.Argument(help="The workspace.", metavar="[DIR]")] = Path(),
    port: Annotated[int, typer.Option(min=1, max=65_535, envvar="TRIPCHOICE_AIRFLOW_PORT")] = 8080,
) -> None:
    """Run Airflow with the workspace's DAGs, on this machine only, until Ctrl-C."""
    from tripchoice.airflow.server import serve

    serve(workspace, port, typer.echo)


@app.command()
def reproduce(
    run: Annotated[
        str, typer.Argument(help="flights/RUN_ID, hotels/RUN_ID or a run.json.", metavar="RUN")
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder.  [default: runs/reproduced/TIME]", metavar="DIR"),
    ] = None,
    remote: Remote = None,
) -> None:
    """Compute an Airflow run again from its record, and check that its metrics are the same."""
    from tripchoice.airflow import reproducing
    from tripchoice.errors import TripchoiceError, examples

    record = (
        Path(run)
        if Path(run).is_file() or run.endswith(".json")
        else run_at(run).require().record_path
    )
    out = (
        local_path(out, "a reproduced run")
        if out
        else Path("runs", "reproduced", f"{datetime.now():%Y-%m-%dT%H%M%S.%f}")
    )
    metrics, differences = reproducing.reproduce(record, Path(), out, remote)
    for model, scores in metrics.items():
        typer.echo(f"{model:<12}nll {scores['nll']:.6f}   top-1 {scores['top_1']:.2%}")
    if differences:
        raise TripchoiceError(
            f"The metrics in {out} differ from the run's: {examples(differences)}."
        )
    typer.echo(f"Reproduced in {out}, with the same metrics.")


@app.command()
def push(run: Address, remote: Remote = None) -> None:
    """Copy an Airflow run's data and results to a DVC remote."""
    typer.echo(f"Pushed {run_at(run).push(remote)} files.")
