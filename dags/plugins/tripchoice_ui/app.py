"""The page's routes, each behind Airflow's login and its permissions on the DAG."""

from pathlib import Path
from typing import Annotated, Any, Literal

import jinja2
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import (
    GetUserDep,
    requires_access_dag,
    requires_authenticated,
)
from airflow.models.dag import DagModel
from airflow.models.log import Log
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import FileResponse, HTMLResponse, Response
from fastapi.staticfiles import StaticFiles

from tripchoice_ui import actions, links, notes, questions, records
from tripchoice_ui.checks import MONITOR
from tripchoice_ui.overview import Overview
from tripchoice_ui.pictures import pictures_of
from tripchoice_ui.runs import find_run

Dag = Literal["flights_train", "hotels_train"]
_HERE = Path(__file__).parent
# These pages share Airflow's origin and hold text from users' data, so only our own file may run as a script.
_POLICY = (
    "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
_OWN_FILES = (
    "style-src 'self' 'unsafe-inline'; script-src 'self'; connect-src 'self'; frame-src 'self'"
)
_PAGE_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; {_OWN_FILES}",
    "Cache-Control": "private, no-store",
}
_FILE_HEADERS = _PAGE_HEADERS | {"Content-Security-Policy": f"{_POLICY}; style-src 'unsafe-inline'"}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"links": links, "when": notes.when, "by_whom": notes.by_whom}

app = FastAPI(dependencies=[Depends(requires_authenticated())], openapi_url=None)
app.mount("/static", StaticFiles(directory=_HERE / "static"))


def _from_our_page(
    x_requested_with: Annotated[str | None, Header()] = None,
    sec_fetch_site: Annotated[str, Header()] = "same-origin",
) -> None:
    """Another site's form can send the login's cookie, but no header of its own. The browser says where it is from."""
    if x_requested_with != "tripchoice" or sec_fetch_site != "same-origin":
        raise HTTPException(403, "This request did not come from the tripchoice page.")


_may_read = [Depends(requires_access_dag("GET"))]
_may_edit = [Depends(_from_our_page), Depends(requires_access_dag("PUT"))]


@app.get("/")
def overview(user: GetUserDep) -> Response:
    def may(method: str, dag_id: str) -> bool:
        return _may(user, method, dag_id)

    names = [name for name in ("flights", "hotels") if may("GET", f"{name}_train")]
    if not names:
        return _render(
            "message.html", 403, text="You may read neither flights_train nor hotels_train."
        )
    with create_session(scoped=False) as session:
        pipelines = [Overview(session, name, may) for name in names]
    return _render("overview.html", pipelines=pipelines)


@app.get(
    "/checks/{number}", dependencies=[Depends(requires_access_dag("GET", param_dag_id=MONITOR))]
)
def check(number: int) -> Response:
    record = records.check_record(number)
    if not record:
        raise HTTPException(404, "There is no such check.")
    return _render("check.html", pictures=pictures_of(record))


@app.get("/runs/{dag_id}/{run_id:path}/report", dependencies=_may_read)
def report_tab(dag_id: Dag, run_id: str, user: GetUserDep) -> Response:
    with create_session(scoped=False) as session:
        run = find_run(session, _pipeline(dag_id), run_id)
    if run is None:
        return _render("message.html", 404, text="There is no such run, or it has not started yet.")
    return _render("run.html", run=run, may_edit=_may(user, "PUT", dag_id))


@app.get("/runs/{dag_id}/{run_id:path}/{name}", dependencies=_may_read)
def run_file(dag_id: Dag, run_id: str, name: Literal["report.html", "run.json"]) -> Response:
    path = records.run_file(_pipeline(dag_id), run_id, name)
    if path is None:
        return _render("message.html", 404, text=f"This run has no {name}.")
    return FileResponse(path, filename=name if name == "run.json" else None, headers=_FILE_HEADERS)


@app.post("/{dag_id}/rollback", dependencies=_may_edit, status_code=204)
def roll_back(dag_id: Dag, live: int, user: GetUserDep) -> None:
    _change(dag_id, user, "rollback", f"--live={live}")


@app.post("/{dag_id}/promote", dependencies=_may_edit, status_code=204)
def make_live(dag_id: Dag, version: int, user: GetUserDep) -> None:
    _change(dag_id, user, "promote", str(version), "--force")


def _change(dag_id: str, user: Any, *words: str) -> None:
    try:
        actions.change_registry(_pipeline(dag_id), user.get_name(), *words)
    except actions.RefusedError as error:
        raise HTTPException(409, str(error)) from None
    with create_session(scoped=False) as session:
        session.add(
            Log(
                f"tripchoice_{words[0]}",
                owner=user.get_name(),
                extra=" ".join(words),
                dag_id=dag_id,
            )
        )
        questions.ask_again(session, dag_id)


def _pipeline(dag_id: str) -> str:
    return dag_id.removesuffix("_train")


def _may(user: Any, method: Any, dag_id: str) -> bool:
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    return get_auth_manager().is_authorized_dag(method=method, details=details, user=user)


def _render(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(template).render(values), status, _PAGE_HEADERS)
