"""The Airflow DAG that extracts and matches each day's logs."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Context, Param
from airflow.sdk.exceptions import AirflowSkipException
from airflow.timetables.interval import CronDataIntervalTimetable

sys.path.append(str(Path(__file__).parent))  # Airflow adds only the top of its DAG folder

from tripchoice_dags.tasks import DEFAULT_ARGS, SESSIONS, Call, Command, form_values


def ingest(call: Call, context: Context) -> dict[str, Any]:
    own_day = (context.get("logical_date") or context["dag_run"].run_after).date()
    result = call("ingest", form_values(context).get("until", str(own_day)))
    if not result["days"]:
        raise AirflowSkipException("No logs are new.")
    context["outlet_events"][SESSIONS].extra = result
    return result


with DAG(
    "flights_ingest",
    description="Extract and match the logs that are new",
    # A run covers the day that has just ended, and has that day as its logical date.
    schedule=CronDataIntervalTimetable("0 0 * * *", "UTC"),
    start_date=datetime(2000, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    params={
        "until": Param(
            None,
            "The last day of logs to take. Leave it blank for the run's logical date.",
            type=["string", "null"],
            format="date",
            title="Until",
        )
    },
    tags=["tripchoice"],
) as dag:
    Command(task_id="ingest", work=ingest, outlets=[SESSIONS])
