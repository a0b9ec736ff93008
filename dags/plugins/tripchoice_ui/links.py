"""Addresses in Airflow, under whatever path prefix it has."""

from urllib.parse import quote, urlsplit

from airflow.configuration import conf

ROOT = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
PAGE = f"{ROOT}/tripchoice"


def dag(dag_id: str) -> str:
    return f"{ROOT}/dags/{dag_id}"


def run(dag_id: str, run_id: str) -> str:
    return f"{dag(dag_id)}/runs/{quote(run_id, safe='')}"


def task(dag_id: str, run_id: str, task_id: str) -> str:
    return f"{run(dag_id, run_id)}/tasks/{task_id}"


def question(dag_id: str, run_id: str) -> str:
    return f"{task(dag_id, run_id, 'approval')}/required_actions"


def report_tab(dag_id: str, run_id: str) -> str:
    return f"{run(dag_id, run_id)}/plugin/report"


def run_file(dag_id: str, run_id: str, name: str) -> str:
    return f"{PAGE}/runs/{dag_id}/{quote(run_id, safe='')}/{name}"
