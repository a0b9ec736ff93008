"""A training DAG: a task for each stage of a dvc.yaml, between freezing the run and promoting its model."""

import json
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, Context, Param
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from tripchoice_dags.forms import to_request
from tripchoice_dags.stages import read_stages
from tripchoice_dags.tasks import DEFAULT_ARGS, Call, Command, form_values

_UNTIL_THE_REMOTE_IS_BACK = {"retries": 10, "max_retry_delay": timedelta(minutes=30)}


class Approval(Command, ApprovalOperator):
    """Asks the question whose subject and body `work` returns."""

    def execute(self, context: Context) -> Any:
        self.subject, self.body = Command.execute(self, context)
        return ApprovalOperator.execute(self, context)


def training_dag(pipeline: str, folder: Path, form: dict[str, Param], description: str) -> DAG:
    """The DAG PIPELINE_train, for the dvc.yaml in `folder`."""
    stages = read_stages(folder)
    with DAG(
        f"{pipeline}_train",
        description=description,
        params=form,
        schedule=None,
        is_paused_upon_creation=False,
        default_args=DEFAULT_ARGS | {"trigger_rule": "none_failed"},
        tags=["tripchoice"],
    ) as dag:
        start = Command(
            task_id="start", work=partial(_start, form, {stage.name for stage in stages})
        )
        tasks = {
            stage.name: Command(
                task_id=stage.name.replace("@", "_"), work=partial(_stage, stage.name)
            )
            for stage in stages
        }
        for stage in stages:
            tasks[stage.name].set_upstream(
                [tasks[other.name] for other in stages if stage.needs(other)] or start
            )
        last_stages = [task for task in tasks.values() if not task.downstream_task_ids]
        challenge = Command(task_id="challenge", work=_challenge)
        approval = Approval(task_id="approval", work=_question, subject="Make this model live?")
        last_stages >> challenge >> approval >> Command(task_id="promote", work=_promote)
        challenge >> Command(task_id="push", work=_push, **_UNTIL_THE_REMOTE_IS_BACK)
    return dag


def _run(context: Context) -> str:
    return f"{context['ti'].dag_id.removesuffix('_train')}/{context['run_id']}"


def _start(form: dict[str, Param], with_tasks: set[str], call: Call, context: Context) -> list[str]:
    request = to_request(form, form_values(context))
    names = call("start", _run(context), json.dumps(request))
    for name in names:
        if name not in with_tasks:
            raise AirflowFailException(
                f"Stage '{name}' has no task yet. Trigger again once Airflow has read dvc.yaml."
            )
    return names


def _stage(name: str, call: Call, context: Context) -> None:
    if name not in context["ti"].xcom_pull(task_ids="start"):
        raise AirflowSkipException("This run does not train this model.")
    call("stage", _run(context), name)


def _challenge(call: Call, context: Context) -> dict[str, Any]:
    test = call("challenge", "--no-push", _run(context))
    if test["data_fault"]:
        raise AirflowFailException(test["reason"])
    return test


def _push(call: Call, context: Context) -> int:
    remote = form_values(context).get("remote")
    if not remote:
        raise AirflowSkipException("No DVC remote was named.")
    return call("push", "--", _run(context), remote)


def _question(call: Call, context: Context) -> tuple[str, str]:
    _skip_unless_promotable(context)
    if not context["params"]["approval"]:
        raise AirflowSkipException("No approval was asked for.")
    # The page's plugin clears this task when another version goes live.
    test = call("retest", _run(context))
    _skip_unless_passed(test)
    in_place = f" in place of version {test['against']}" if test["against"] else ""
    subject = f"Make version {test['version']} ({test['challenger']}) live{in_place}?"
    proviso = "If another version goes live first, it is tested again, and must beat that one."
    return subject, f"{test['reason']}\n\n{proviso}"


def _promote(call: Call, context: Context) -> dict[str, Any]:
    _skip_unless_promotable(context)
    approver = []
    if context["params"]["approval"]:
        answer = context["ti"].xcom_pull(task_ids="approval") or {}
        if answer.get("chosen_options") != [ApprovalOperator.APPROVE]:
            raise AirflowSkipException("The challenger was not approved.")
        approver = [answer["responded_by_user"]["name"]]
    result = call("promote", "--", _run(context), *approver)
    if not result["promoted"]:
        raise AirflowSkipException(result["reason"])
    return result


def _skip_unless_promotable(context: Context) -> None:
    _skip_unless_passed(context["ti"].xcom_pull(task_ids="challenge"))
    if not context["params"]["promote"]:
        raise AirflowSkipException("Promote was turned off, so the live model stays.")


def _skip_unless_passed(test: dict[str, Any]) -> None:
    if not test["passed"]:
        raise AirflowSkipException(f"The live model stays. {test['reason']}")
