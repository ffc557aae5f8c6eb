"""What Tailrace's DAGs have in common, as the settings decide it."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from airflow.sdk import CronDataIntervalTimetable

from tailrace.airflow.alerts import on_dag_failure
from tailrace.airflow.workspace import current_settings

# Cleared runs count against this limit, so a low one would make today's run queue behind a year of them.
_MAX_ACTIVE_RUNS = 4096


def daily() -> CronDataIntervalTimetable:
    """A schedule that runs each day when it has ended, in the workspace's time zone."""
    return CronDataIntervalTimetable("0 0 * * *", timezone=current_settings().timezone)


def dag_defaults(*tags: str) -> dict[str, Any]:
    """Keyword arguments for `DAG`: tags, retries, priorities and notifiers."""
    settings = current_settings()
    return {
        "tags": {"tailrace", *tags},
        "catchup": False,  # Whatever Airflow's `catchup_by_default` says: upkeep finds the missing days.
        "max_active_runs": _MAX_ACTIVE_RUNS,
        "on_failure_callback": [on_dag_failure],
        "default_args": {
            "owner": "tailrace",
            "retries": settings.retries,
            "retry_delay": timedelta(seconds=settings.retry_seconds),
            "retry_exponential_backoff": 2.0,
            "max_retry_delay": timedelta(minutes=30),
            # By name: on a mapped task, Airflow stores an instance as its repr and then crashes.
            "weight_rule": "tailrace.airflow.priority.TodayFirst",
        },
    }
