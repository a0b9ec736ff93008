"""The Airflow DAG that checks new sessions for drift, and triggers flights_train when it lasts."""

import json
import sys
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Context, Param
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

sys.path.append(str(Path(__file__).parent))  # Airflow adds only the top of its DAG folder

from tripchoice_dags.tasks import DEFAULT_ARGS, SESSIONS, Call, Command, form_values

FORM = {
    "sessions": Param(
        None,
        "A file or folder of sessions. Leave it blank for what flights_ingest announced.",
        type=["string", "null"],
        title="Sessions",
    ),
    "days": Param(
        7, "How many of the latest days to judge.", type="integer", minimum=1, title="Window"
    ),
    "until": Param(
        None,
        "The window's last day. Leave it blank for the latest.",
        type=["string", "null"],
        format="date",
        title="Until",
    ),
    "least_sessions": Param(
        1000,
        "Where the change began within the window, retraining waits until this many sessions have followed it.",
        type="integer",
        minimum=0,
        title="Sessions to retrain on",
    ),
    "retry_days": Param(
        14,
        "If a retraining did not replace the live model, the same drift triggers no other for this many days.",
        type="integer",
        minimum=1,
        title="Days between retrainings",
    ),
}


def check(call: Call, context: Context) -> dict[str, Any] | None:
    result = call("monitor", "--", context["run_id"], json.dumps(form_values(context)))
    context["ti"].xcom_push("verdict", result["verdict"])
    if result["data_faults"]:  # a failed task is what Airflow alerts on
        raise AirflowFailException(" ".join(result["reasons"]))
    return result["retraining"]


def skip_unless_needed(context: Context) -> None:
    if not context["ti"].xcom_pull(task_ids="check"):
        raise AirflowSkipException("No retraining is needed now.")


with DAG(
    "flights_monitor",
    description="Compare new sessions with what the live model was trained on",
    schedule=[SESSIONS],
    is_paused_upon_creation=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    params=FORM,
    tags=["tripchoice"],
) as dag:
    TriggerDagRunOperator(
        task_id="retrain",
        trigger_dag_id="flights_train",
        trigger_run_id="drift__{{ run_id }}",
        conf=Command(task_id="check", work=check).output,
        logical_date=None,
        skip_when_already_exists=True,
        pre_execute=skip_unless_needed,
    )
