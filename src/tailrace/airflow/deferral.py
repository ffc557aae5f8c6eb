"""When a task that has been deferred or rescheduled may safely run again."""

from __future__ import annotations

from airflow.sdk import conf


def seconds_to_exit() -> float:
    """Airflow can take a heartbeat to see a task's process end, and fails a task that runs again by then."""
    return conf.getfloat("workers", "min_heartbeat_interval") + 2
