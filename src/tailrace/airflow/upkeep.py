"""The tasks of `tailrace_upkeep`: runs for late files, and an alarm for absent ones."""

from __future__ import annotations

from typing import Any

from airflow.sdk import CronTriggerTimetable, task

from tailrace.airflow.faults import reporting_faults
from tailrace.airflow.workspace import current_settings, open_workspace
from tailrace.core.workspace.lateness import check_data_arrives, late_days
from tailrace.scheduling.names import dag_id_of


def hourly() -> CronTriggerTimetable:
    # At half past, when the daily runs have had time to start.
    return CronTriggerTimetable("30 * * * *", timezone=current_settings().timezone)


@task
def find_late_days() -> list[dict[str, Any]]:
    """The arguments that trigger a run for each recent day that is missing or stale."""
    with reporting_faults():
        # The same situation gives the same id, so a paused or busy DAG collects no duplicates.
        return [
            {
                "trigger_dag_id": dag_id_of(day.pipeline),
                "trigger_run_id": f"upkeep__{day.partition}__{day.token}",
                "conf": {"partition": day.partition},
            }
            for day in late_days(open_workspace())
        ]


@task
def check_for_absent_data() -> None:
    with reporting_faults():
        check_data_arrives(open_workspace())
