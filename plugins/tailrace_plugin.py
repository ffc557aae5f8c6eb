"""Tailrace's pages in Airflow's UI, its dispatcher, and its priorities and macros."""

from airflow.plugins_manager import AirflowPlugin

from tailrace.airflow.compat import run_notes
from tailrace.airflow.lifespan import Dispatching
from tailrace.airflow.macros import path
from tailrace.airflow.priority import TodayFirst
from tailrace.airflow.ui import ICON, MOUNT, AddSlash, airflow_path, serve


class TailracePlugin(AirflowPlugin):
    name = "tailrace"
    macros = [path]  # noqa: RUF012
    priority_weight_strategies = [TodayFirst]  # noqa: RUF012
    fastapi_apps = [{"name": "Tailrace", "app": serve, "url_prefix": MOUNT}]  # noqa: RUF012
    fastapi_root_middlewares = [  # noqa: RUF012
        {"name": "Tailrace's address", "middleware": AddSlash},
        {"name": "Tailrace's dispatcher", "middleware": Dispatching},
    ]
    listeners = [run_notes]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Tailrace",
            "destination": "nav",
            "nav_top_level": True,
            "url_route": "tailrace",
            "href": airflow_path(f"{MOUNT}/"),
            "icon": ICON,
        },
        {
            "name": "Progress",
            "destination": "dag_run",
            "url_route": "tailrace-progress",
            "href": airflow_path(MOUNT + "/dag-run?dag_id={DAG_ID}&run_id={RUN_ID}"),
            "icon": ICON,
        },
    ]
