"""A training DAG: a task for each stage of a dvc.yaml, between freezing the run and promoting its model."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, Context, Param
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from tripchoice_dags.forms import to_request
from tripchoice_dags.stages import read_stages
from tripchoice_dags.tasks import DEFAULT_ARGS, Command, form_values

Call = Callable[..., Any]


def training_dag(pipeline: str, folder: Path, form: dict[str, Param], description: str) -> DAG:
    def run(context: Context) -> str:
        return f"{pipeline}/{context['run_id']}"

    def start(call: Call, context: Context) -> list[str]:
        names = call("start", run(context), json.dumps(to_request(form, form_values(context))))
        if lacking := set(names) - set(tasks):
            raise AirflowFailException(f"Stage '{lacking.pop()}' has no task. Trigger again once Airflow has reparsed.")
        return names

    def stage(name: str, call: Call, context: Context) -> None:
        if name not in context["ti"].xcom_pull(task_ids="start"):
            raise AirflowSkipException("This run does not train this model.")
        call("stage", run(context), name)

    def challenge(call: Call, context: Context) -> dict[str, Any]:
        test = call("challenge", run(context))
        if test["data_fault"]:
            raise AirflowFailException(test["reason"])
        return test

    def promote(call: Call, context: Context) -> dict[str, Any]:
        _skip_unless_promotable(context)
        answer = context["ti"].xcom_pull(task_ids="approval") or {}
        if context["params"]["approval"] and answer.get("chosen_options") != [ApprovalOperator.APPROVE]:
            raise AirflowSkipException("The challenger was not approved.")
        if not (result := call("promote", run(context)))["promoted"]:
            raise AirflowSkipException(result["reason"])
        return result

    with DAG(
        f"{pipeline}_train",
        description=description,
        params=form,
        schedule=None,
        is_paused_upon_creation=False,
        default_args=DEFAULT_ARGS | {"trigger_rule": "none_failed"},
        tags=["tripchoice"],
    ) as dag:
        stages = read_stages(folder)
        first, last = Command(task_id="start", work=start), Command(task_id="challenge", work=challenge)
        tasks = {one.name: Command(task_id=one.name.replace("@", "_"), work=partial(stage, one.name)) for one in stages}
        for one in stages:
            tasks[one.name].set_upstream([tasks[other.name] for other in stages if one.needs(other)] or first)
        [task for task in tasks.values() if not task.downstream_task_ids] >> last
        approval = ApprovalOperator(
            task_id="approval",
            subject="Make this model live?",
            body="{% set test = ti.xcom_pull(task_ids='challenge') %}"
            "Version {{ test.version }}, {{ test.challenger }}. {{ test.reason }}",
            pre_execute=_skip_unless_asked,
        )
        last >> approval >> Command(task_id="promote", work=promote)
    return dag


def _skip_unless_promotable(context: Context) -> None:
    test = context["ti"].xcom_pull(task_ids="challenge")
    if not (test["passed"] and context["params"]["promote"]):
        raise AirflowSkipException(f"The live model stays. {test['reason']}")


def _skip_unless_asked(context: Context) -> None:
    _skip_unless_promotable(context)
    if not context["params"]["approval"]:
        raise AirflowSkipException("No approval was asked for.")
