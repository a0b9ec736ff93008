"""A question that waits for approval quotes a test against the live model, so it is asked anew when that changes."""

from airflow.listeners import hookimpl
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance, clear_task_instances
from sqlalchemy import select
from sqlalchemy.orm import Session, object_session

from tripchoice_ui import records
from tripchoice_ui.dag_runs import WAITING

_TRAINING = ("flights_train", "hotels_train")


def ask_again(session: Session, dag_id: str) -> None:
    """Clear each waiting `approval` task whose test was against another version than the live one."""
    pipeline = dag_id.removesuffix("_train")
    waiting = select(TaskInstance).where(
        TaskInstance.dag_id == dag_id,
        TaskInstance.task_id == "approval",
        TaskInstance.state == WAITING,
    )
    live = records.Registry(pipeline).live
    outdated = [
        task
        for task in session.scalars(waiting)
        if records.run_record(pipeline, task.run_id).get("test", {}).get("against", live) != live
    ]
    if outdated:
        clear_task_instances(outdated, session, dag_run_state=False)


def _after(dag_run: DagRun) -> None:
    # The scheduler's own, whose transaction a second one would wait for.
    session = object_session(dag_run)
    if session is not None and dag_run.dag_id in _TRAINING:
        ask_again(session, dag_run.dag_id)


@hookimpl
def on_dag_run_success(dag_run: DagRun, msg: str) -> None:
    _after(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: DagRun, msg: str) -> None:
    _after(dag_run)  # its model may be live though its push failed
