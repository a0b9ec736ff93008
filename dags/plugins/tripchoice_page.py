"""An Airflow plugin: the live versions, the drift history and each run's report, behind Airflow's login.

It reads the workspace's JSON records, and so needs no tripchoice in Airflow's environment.
"""

import json
import os
from pathlib import Path
from typing import Any, ClassVar, Literal
from urllib.parse import quote

import jinja2
from airflow.api_fastapi.core_api.security import requires_access_dag, requires_authenticated
from airflow.plugins_manager import AirflowPlugin
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import FileResponse, HTMLResponse, Response

WORKSPACE = Path(os.environ.get("TRIPCHOICE_WORKSPACE") or Path(__file__).resolve().parents[2])
Dag = Literal["flights_train", "hotels_train"]
# These pages share Airflow's origin and hold text from users' data, so no script may run in them.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'",
    "Cache-Control": "private, no-store",
}
PAGE = jinja2.Environment(autoescape=True).from_string("""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>tripchoice</title>
<style>
body { font: 14px/1.45 system-ui, sans-serif; margin: 0; padding: 8px 28px 28px; color: #1a202c; background: #fff }
h2 { margin: 22px 0 4px } h3 { margin: 18px 0 4px } p { margin: 4px 0 } a { color: #1560b5 }
table { border-collapse: collapse; width: 100% } th { color: #596579; font-weight: 600 }
th, td { text-align: left; vertical-align: top; padding: 5px 14px 5px 0; border-bottom: 1px solid #e2e8f0 }
td:not(:last-child) { white-space: nowrap }
b { padding: 1px 8px; border-radius: 9px; background: #edf2f7; font-weight: 600 }
.stable, .live { background: #d3f2dd } .retrain { background: #ffe6b8 } .fault { background: #ffd2d2 }
</style>
{% macro time(text) %}{{ text[:16] | replace("T", " ") }}{% endmacro %}
{% macro number(value, style="{:.3f}") %}{{ style.format(value) if value is number }}{% endmacro %}
{% for name, it in pipelines.items() %}
<h2>{{ name | capitalize }}</h2>
{% if it.live %}<p id="{{ name }}-live"><b class="live">Version {{ it.live.version }} is live</b> {{ it.live.model }}
  {{- ", trained on simulated data" if it.live.lineage.simulated }}
  {%- if it.live.lineage.learnt_until %}, up to {{ time(it.live.lineage.learnt_until) }}{% endif %}</p>
{% else %}<p>No model is live yet. Trigger {{ name }}_train.</p>{% endif %}
{% if it.runs %}<h3>Runs</h3><table id="{{ name }}-runs">
<tr><th>Started (UTC)<th>Run<th>Challenger<th>NLL<th>Top-1<th>Outcome
{% for run in it.runs %}{% set link = "runs/" ~ name ~ "_train/" ~ quote(run.run, safe="") %}
<tr><td>{{ time(run.started_at) }}<td title="{{ run.run }}">{{ run.run | truncate(36, true) }}<br>
  {% if run.metrics %}<a href="{{ link }}/report">Report</a> · {% endif %}<a href="{{ link }}/run.json">run.json</a>
{% if run.test %}{% set scores = run.metrics[run.test.challenger] %}
  <td>{{ run.test.challenger }}, version {{ run.test.version }}
  <td>{{ number(scores.nll) }}<td>{{ number(scores.top_1, "{:.1%}") }}
  <td>{{ "Promoted" if run.promoted else "Passed, not promoted" if run.test.passed else "Not promoted" }}.
  {{ run.test.reason }}
{% else %}<td><td><td><td>Not finished{% endif %}
{% endfor %}</table>{% endif %}
{% if it.checks %}<h3>Drift</h3><table id="{{ name }}-drift">
<tr><th>Checked (UTC)<th>Searches<th>Sessions<th>Version<th>NLL<th>Expected<th>Verdict<th>Why
{% for check in it.checks %}
<tr><td>{{ time(check.checked_at) }}<td>{% if check.first_day %}{{ check.first_day }} to {{ check.last_day }}{% endif %}
  <td>{{ number(check.sessions, "{:,}") }}<td>{{ check.version or "" }}
  <td>{{ number((check.performance or {}).nll) }}<td>{{ number((check.performance or {}).expected_nll) }}
  <td>{% if check.data_faults %}<b class="fault">data fault</b>
  {% else %}<b class="{{ check.verdict }}">{{ check.verdict | replace("_", " ") }}</b>{% endif %}
  <td>{{ check.reasons | join(" ") }} {{ check.action }}
{% endfor %}</table>{% endif %}
{% if it.changes %}<h3>Promotions and rollbacks</h3><table><tr><th>When (UTC)<th>Change
{% for change in it.changes %}<tr><td>{{ time(change.at) }}
  <td>{{ "Rolled back to" if change.action == "rollback" else "Promoted" }} version {{ change.version }}
  {%- if change.replaced %}, in place of {{ change.replaced }}{% endif %}
{% endfor %}</table>{% endif %}
{% endfor %}</html>""")

app = FastAPI(dependencies=[Depends(requires_authenticated())], openapi_url=None)
may_read_dag = [Depends(requires_access_dag("GET"))]


def read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def state_of(pipeline: str) -> dict[str, Any]:
    registry = WORKSPACE / "registry" / pipeline
    index = read(registry / "registry.json")
    runs = sorted(WORKSPACE.glob(f"runs/{pipeline}/*/run.json"), key=lambda path: path.stat().st_mtime)[-30:]
    return {
        "live": read(registry / "versions" / str(index.get("live")) / "version.json"),
        "changes": index.get("history", [])[::-1][:30],
        "runs": sorted(map(read, runs), key=lambda run: run["started_at"], reverse=True),
        "checks": [read(path) for path in sorted(WORKSPACE.glob(f"drift/{pipeline}/*.json"), reverse=True)[:90]],
    }


def run_folder(dag_id: Dag, run_id: str) -> Path:
    folder = WORKSPACE / "runs" / dag_id.removesuffix("_train") / quote(run_id, safe=":+@")
    if run_id.startswith(".") or not (folder / "run.json").is_file():
        raise HTTPException(404, "This run has not started.")
    return folder


@app.get("/", dependencies=[Depends(requires_access_dag("GET", param_dag_id="flights_train"))])
def overview() -> Response:
    pipelines = {name: state_of(name) for name in ("flights", "hotels")}
    return HTMLResponse(PAGE.render(pipelines=pipelines, quote=quote), headers=HEADERS)


@app.get("/runs/{dag_id}/{run_id}/report", dependencies=may_read_dag)
def report(dag_id: Dag, run_id: str) -> Response:
    folder = run_folder(dag_id, run_id) / ("hotels" if dag_id == "hotels_train" else "")
    if not (path := folder / "work" / "evaluation" / "report.html").is_file():
        return HTMLResponse("<p>The report appears once the task <code>evaluate</code> has run.", 404, HEADERS)
    return FileResponse(path, headers=HEADERS)


@app.get("/runs/{dag_id}/{run_id}/run.json", dependencies=may_read_dag)
def record(dag_id: Dag, run_id: str) -> Response:
    return FileResponse(run_folder(dag_id, run_id) / "run.json", filename="run.json", headers=HEADERS)


class TripchoicePlugin(AirflowPlugin):
    name = "tripchoice"
    fastapi_apps: ClassVar = [{"name": "tripchoice", "app": app, "url_prefix": "/tripchoice"}]
    external_views: ClassVar = [
        {
            "name": "tripchoice",
            "href": "/tripchoice/",
            "destination": "nav",
            "url_route": "tripchoice",
            "nav_top_level": True,
        },
        {
            "name": "Report",
            "href": "/tripchoice/runs/{DAG_ID}/{RUN_ID}/report",
            "destination": "dag_run",
            "url_route": "report",
            "applies_to": {"dag_id": ["flights_train", "hotels_train"]},
        },
    ]
