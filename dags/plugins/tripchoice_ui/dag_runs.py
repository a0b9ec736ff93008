"""What Airflow knows of runs: their states, their tasks' failures, and the answers to their questions."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.hitl import HITLDetail
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import select
from sqlalchemy.orm import Session

from tripchoice_ui import records

WAITING = "awaiting_input"
_UNFINISHED = ("queued", "running")


class Failure(NamedTuple):
    task: str
    cause: str | None
    """None if the task had no chance to say."""
    final: bool
    """Whether Airflow has given up on it."""


@dataclass
class AirflowRun:
    id: str
    state: str
    started_at: datetime
    conf: dict[str, Any]
    tasks: dict[str, str | None] = field(default_factory=dict)
    """The state of each."""
    failures: list[Failure] = field(default_factory=list)
    rejected_by: str | None = None

    @property
    def unfinished(self) -> bool:
        return self.state in _UNFINISHED

    @property
    def waiting(self) -> bool:
        return self.unfinished and self.tasks.get("approval") == WAITING


def is_paused(session: Session, dag_id: str) -> bool:
    return bool(session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == dag_id)))


def latest_runs(session: Session, dag_id: str, count: int) -> dict[str, AirflowRun]:
    """The newest runs of a DAG by their ids, and any older one that has not ended."""
    ids = (
        select(DagRun.run_id).where(DagRun.dag_id == dag_id).order_by(DagRun.id.desc()).limit(count)
    )
    newest = session.scalars(ids).all()
    unfinished = session.scalars(ids.where(DagRun.state.in_(_UNFINISHED))).all()
    return runs_by_id(session, dag_id, [*newest, *unfinished])


def runs_by_id(session: Session, dag_id: str, ids: list[str]) -> dict[str, AirflowRun]:
    """Those of the runs that Airflow has."""
    found = (
        select(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id.in_(ids)).order_by(DagRun.id)
    )
    runs = {
        run.run_id: AirflowRun(
            run.run_id, run.state, run.start_date or run.run_after, run.conf or {}
        )
        for run in session.scalars(found)
    }
    of_these_runs = (TaskInstance.dag_id == dag_id, TaskInstance.run_id.in_(ids))
    tasks = select(
        TaskInstance.run_id, TaskInstance.task_id, TaskInstance.state, TaskInstance.try_number
    )
    for run_id, task_id, state, attempt in session.execute(
        tasks.where(*of_these_runs).order_by(TaskInstance.task_id)
    ):
        runs[run_id].tasks[task_id] = state
        if state in ("failed", "up_for_retry"):
            final = state == "failed"
            # A task that waits for its retry may already bear the next try's number.
            cause = records.cause_of_failure(
                dag_id, run_id, task_id, attempt if final else attempt - 1
            )
            runs[run_id].failures.append(Failure(task_id, cause, final))
    answers = select(TaskInstance.run_id, HITLDetail.chosen_options, HITLDetail.responded_by)
    answers = answers.join(HITLDetail, HITLDetail.ti_id == TaskInstance.id)
    for run_id, chosen, user in session.execute(answers.where(*of_these_runs)):
        if chosen == ["Reject"]:
            runs[run_id].rejected_by = (user or {}).get("name", "someone")
    return runs
