"""The tasks of `tailrace_upkeep`: runs for late files, an alarm for absent ones, events that are
owed, and tidying.
"""

from __future__ import annotations

import logging
from typing import Any

from airflow.sdk import AssetAlias, CronTriggerTimetable, task

from tailrace.airflow.assets import asset_of
from tailrace.airflow.faults import reporting_faults
from tailrace.airflow.reporting import send_age
from tailrace.airflow.workspace import current_settings, open_workspace
from tailrace.core.workspace.announcements import pending
from tailrace.core.workspace.expecting import expect_runs
from tailrace.scheduling.names import UPKEEP, dag_id_of, run_id_of
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.resources import format_size

log = logging.getLogger(__name__)

_CHANGES = AssetAlias("tailrace_changes")
#: Until then, whoever made a change may still be announcing it.
_OWED_AFTER_SECONDS = 30


def hourly() -> CronTriggerTimetable:
    # At half past, when the daily runs have had time to start.
    return CronTriggerTimetable("30 * * * *", timezone=current_settings().timezone)


@task
def find_late_days() -> list[dict[str, Any]]:
    """The arguments that trigger a run for each partition that needs one and that no schedule will run."""
    from tailrace.core.workspace.lateness import late_days

    with reporting_faults():
        workspace = open_workspace()
        days = list(late_days(workspace))
        for day in days:
            log.info("%s %s needs a run.", day.pipeline, day.partition)
            expect_runs(workspace, workspace.feed(day.pipeline), [day.partition])
    # The same situation gives the same id, so a paused or busy DAG collects no duplicates.
    return [
        {
            "trigger_dag_id": dag_id_of(day.pipeline),
            "trigger_run_id": run_id_of(UPKEEP, day.partition, day.token),
            "conf": {"partition": day.partition},
        }
        for day in days
    ]


@task
def check_for_absent_data() -> None:
    from tailrace.core.workspace.lateness import check_data_arrives

    with reporting_faults():
        workspace = open_workspace()
        for feed in workspace.feeds:
            send_age(workspace, feed)
        check_data_arrives(workspace)


@task(outlets=[_CHANGES])
def tidy_up(outlet_events: Any = None) -> None:
    """Apply the settings' bounds, and send the Asset events of changes that were made while Airflow
    was away.
    """
    from tailrace.core.workspace.housekeeping import find_leftovers

    with reporting_faults():
        workspace = open_workspace()
        try:
            for leftover in find_leftovers(workspace, work_days=workspace.settings.keep_failed_work_days):
                log.info("Removing %s (%s): %s", leftover.kind, format_size(leftover.size), leftover.location)
                leftover.remove()
        except (TailraceError, OSError) as error:  # A task that fails sends no events.
            log.warning("Could not tidy up: %s", error)
        for change in pending(workspace):
            if change.age_seconds > _OWED_AFTER_SECONDS:
                outlet_events[_CHANGES].add(asset_of(change.feed), extra=change.event)
                change.note.unlink(missing_ok=True)
