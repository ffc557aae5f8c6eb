"""What Tailrace's DAGs have in common, as the settings decide it."""

from __future__ import annotations

import pkgutil
from datetime import timedelta
from typing import Any

from airflow.sdk import CronDataIntervalTimetable

from tailrace.airflow.records import fail_dag_run
from tailrace.airflow.workspace import current_settings
from tailrace.sdk.errors import UsageError

# Cleared runs count against this limit, so a low one would make today's run queue behind a year of them.
_MAX_ACTIVE_RUNS = 4096


def daily() -> CronDataIntervalTimetable:
    """A schedule that runs each day when it has ended, in the workspace's time zone."""
    return CronDataIntervalTimetable("0 0 * * *", timezone=current_settings().timezone)


def dag_defaults(*tags: str) -> dict[str, Any]:
    """Keyword arguments for `DAG`: tags, retries, priorities and notifiers."""
    settings = current_settings()
    notifiers = [_notifier(path, arguments or {}) for path, arguments in settings.notifiers.items()]
    return {
        "tags": {"tailrace", *tags},
        "catchup": False,  # Whatever Airflow's `catchup_by_default` says: upkeep finds the missing days.
        "max_active_runs": _MAX_ACTIVE_RUNS,
        "on_failure_callback": [fail_dag_run, *notifiers],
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


def _notifier(path: str, arguments: dict[str, Any]) -> Any:
    try:
        return pkgutil.resolve_name(path)(**arguments)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"the notifiers setting names {path}, which cannot be used: {error}.") from None
