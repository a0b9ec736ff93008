"""`tripchoice task`, which the DAGs call. What a command returns is its answer."""

import json
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

if TYPE_CHECKING:
    from tripchoice.airflow.runs import Run


class _Answering(TyperGroup):
    def invoke(self, ctx: Any) -> None:
        from tripchoice.airflow.answers import answer

        answer(partial(super().invoke, ctx), ctx.params["mark"])


app = typer.Typer(name="task", cls=_Answering, hidden=True)

Address = Annotated[str, typer.Argument(help="flights/RUN_ID or hotels/RUN_ID.", metavar="RUN")]
Json = Annotated[str, typer.Argument(help="JSON.")]


def run_at(address: str) -> "Run":
    """The run of the current workspace that has this address."""
    from tripchoice.airflow.runs import Run

    pipeline, _, name = address.removeprefix("runs/").rstrip("/").partition("/")
    return Run(Path(), pipeline, name)


@app.callback()
def task(
    mark: Annotated[
        str | None, typer.Option(help="Start the answer with this, and answer errors too.")
    ] = None,
) -> None:
    """The steps of the DAGs. Each runs in a workspace, and ends on a line of JSON."""


@app.command()
def start(run: Address, request: Json = "{}") -> list[str]:
    from tripchoice.airflow.pipelines import Request

    return run_at(run).start(Request.parse(json.loads(request), "The run's request"))


@app.command()
def stage(run: Address, name: str) -> None:
    run_at(run).stage(name)


@app.command()
def challenge(
    run: Address,
    push: Annotated[bool, typer.Option(help="Then push the run, if it names a remote.")] = True,
) -> dict[str, Any]:
    from tripchoice.lifecycle import release

    finished = run_at(run).with_plugins()
    finished.finish()
    test = release.challenge(finished)
    remote = finished.record()["request"]["remote"]
    if push and remote:
        finished.push(remote)
    return test


@app.command()
def push(run: Address, remote: str) -> int:
    return run_at(run).push(remote)


@app.command()
def retest(run: Address) -> Any:
    from tripchoice.lifecycle import release

    return release.current_test(run_at(run).with_plugins())


@app.command()
def promote(run: Address, approver: Annotated[str | None, typer.Argument()] = None) -> Any:
    from tripchoice.lifecycle import release

    return release.promote(run_at(run).with_plugins(), approver)


@app.command()
def ingest(until: Annotated[datetime, typer.Argument(formats=["%Y-%m-%d"])]) -> dict[str, Any]:
    from tripchoice.airflow import daily

    return {"days": daily.ingest(until.date())}


@app.command()
def monitor(name: str, settings: Json = "{}") -> dict[str, Any]:
    from tripchoice.airflow import daily

    check = daily.monitor(name, **json.loads(settings))
    return {
        key: check[key] for key in ("verdict", "reasons", "data_faults", "action", "retraining")
    }
