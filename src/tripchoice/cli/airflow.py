"""`tripchoice airflow`, `reproduce` and `push`, and `task`, which the DAGs call."""

import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tripchoice.remote import local_path

if TYPE_CHECKING:
    from tripchoice.airflow.runs import Run

app = typer.Typer()
task_app = typer.Typer(
    help="The steps of the DAGs. Each runs in a workspace, and ends on a line of JSON."
)
app.add_typer(task_app, name="task", hidden=True)

Address = Annotated[str, typer.Argument(help="flights/RUN_ID or hotels/RUN_ID.", metavar="RUN")]
Remote = Annotated[
    str | None, typer.Option(help="A DVC remote.  [default: the workspace's]", metavar="NAME")
]
Json = Annotated[str, typer.Argument(help="JSON.")]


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
        else _run(run).require().record_path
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
    typer.echo(f"Pushed {_run(run).push(remote)} files.")


def _run(address: str) -> "Run":
    from tripchoice.airflow.runs import Run

    pipeline, _, name = address.removeprefix("runs/").rstrip("/").partition("/")
    return Run(Path(), pipeline, name)


@task_app.callback()
def task(
    context: typer.Context,
    mark: Annotated[
        str | None, typer.Option(help="Start the answer with this, and answer errors too.")
    ] = None,
) -> None:
    context.obj = mark


def _answer(context: typer.Context, work: Callable[[], Any]) -> None:
    from tripchoice.airflow.answers import answer

    answer(work, mark=context.obj)


@task_app.command()
def start(context: typer.Context, run: Address, request: Json = "{}") -> None:
    from tripchoice.airflow.pipelines import Request

    _answer(
        context, lambda: _run(run).start(Request.parse(json.loads(request), "The run's request"))
    )


@task_app.command()
def stage(context: typer.Context, run: Address, name: str) -> None:
    _answer(context, lambda: _run(run).stage(name))


@task_app.command()
def challenge(
    context: typer.Context,
    run: Address,
    push: Annotated[bool, typer.Option(help="Then push the run, if it names a remote.")] = True,
) -> None:
    from tripchoice.lifecycle import release

    def work() -> dict[str, Any]:
        finished = _run(run).with_plugins()
        finished.finish()
        test = release.challenge(finished)
        remote = finished.record()["request"]["remote"]
        if push and remote:
            finished.push(remote)
        return test

    _answer(context, work)


@task_app.command("push")
def push_task(context: typer.Context, run: Address, remote: str) -> None:
    _answer(context, lambda: _run(run).push(remote))


@task_app.command()
def retest(context: typer.Context, run: Address) -> None:
    from tripchoice.lifecycle import release

    _answer(context, lambda: release.current_test(_run(run).with_plugins()))


@task_app.command()
def promote(
    context: typer.Context, run: Address, approver: Annotated[str | None, typer.Argument()] = None
) -> None:
    from tripchoice.lifecycle import release

    _answer(context, lambda: release.promote(_run(run).with_plugins(), approver))


@task_app.command()
def ingest(
    context: typer.Context, until: Annotated[datetime, typer.Argument(formats=["%Y-%m-%d"])]
) -> None:
    from tripchoice.airflow import daily

    _answer(context, lambda: {"days": daily.ingest(until.date())})


@task_app.command()
def monitor(context: typer.Context, name: str, settings: Json = "{}") -> None:
    from tripchoice.airflow import daily

    def work() -> dict[str, Any]:
        check = daily.monitor(name, **json.loads(settings))
        return {
            key: check[key] for key in ("verdict", "reasons", "data_faults", "action", "retraining")
        }

    _answer(context, work)
