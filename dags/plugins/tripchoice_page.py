"""An Airflow plugin: the page from which the pipelines are operated, and each run's Report tab."""

from typing import ClassVar

from airflow.plugins_manager import AirflowPlugin
from tripchoice_ui import links, questions
from tripchoice_ui.app import app


class TripchoicePlugin(AirflowPlugin):
    name = "tripchoice"
    fastapi_apps: ClassVar = [{"name": "tripchoice", "app": app, "url_prefix": "/tripchoice"}]
    listeners: ClassVar = [questions]
    external_views: ClassVar = [
        {
            "name": "tripchoice",
            "href": f"{links.PAGE}/",
            "destination": "nav",
            "url_route": "tripchoice",
            "nav_top_level": True,
        },
        {
            "name": "Report",
            "href": links.PAGE + "/runs/{DAG_ID}/{RUN_ID}/report",
            "destination": "dag_run",
            "url_route": "report",
            "applies_to": {"dag_id": ["flights_train", "hotels_train"]},
        },
    ]
