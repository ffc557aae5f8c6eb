"""The tasks of `tailrace_upkeep`: runs for late files, an alert for absent ones, and tidying."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

from airflow.sdk import CronTriggerTimetable, get_current_context, task

from tailrace.airflow.alerts import alert_of_silence
from tailrace.airflow.failures import failing_at_once
from tailrace.airflow.reporting import send_age
from tailrace.airflow.workspace import current_settings, open_workspace
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.resources import format_size

log = logging.getLogger(__name__)


def upkeep_schedule() -> CronTriggerTimetable:
    settings = current_settings()
    return CronTriggerTimetable(settings.upkeep_cron, timezone=settings.timezone)


@contextmanager
def _apart(feed: str) -> Iterator[None]:
    """One feed's storage must not keep the others waiting."""
    try:
        yield
    except (TailraceError, OSError) as error:
        log.warning("%s could not be looked after: %s", feed, error)


@task
def find_late_days() -> None:
    """Ask for a run of each partition that needs one, and that no schedule will run."""
    from tailrace.runner.upkeep import queue_late_partitions

    with failing_at_once():
        workspace = open_workspace()
        for feed in workspace.feeds.values():
            with _apart(feed.name):
                for partition in queue_late_partitions(workspace, feed):
                    log.info("%s %s needs a run.", feed.name, partition)


@task
def check_for_absent_data() -> None:
    """Alerts once when a feed falls silent, and fails while one is past its `max_days_without_data`."""
    from tailrace.runner.upkeep import check_silence

    with failing_at_once():
        workspace, problems = open_workspace(), []
        limited = workspace.settings.max_days_without_data
        for feed in workspace.feeds.values():
            with _apart(feed.name):
                send_age(workspace, feed)
                silence = check_silence(
                    workspace, feed, partial(alert_of_silence, get_current_context(), feed.name)
                )
                problems += [f"{feed.name}: {silence}"] if silence and feed.name in limited else []
        problems += [
            f"{name} cannot be used. `tailrace doctor` says why."
            for name in limited
            if name not in workspace.feeds
        ]
        if problems:
            raise TailraceError("\n".join(problems))


@task
def tidy_up() -> None:
    """Apply the settings' bounds."""
    from tailrace.airflow.local.logs import excess_logs
    from tailrace.runner.housekeeping import find_leftovers

    with failing_at_once():
        workspace = open_workspace()
        leftovers = find_leftovers(workspace, work_days=workspace.settings.keep_failed_work_days)
        for leftover in chain(leftovers, excess_logs(workspace)):
            log.info("Removing %s (%s): %s", leftover.kind, format_size(leftover.size), leftover.location)
            leftover.remove()
