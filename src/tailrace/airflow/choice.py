"""Which data a DAG run takes."""

from __future__ import annotations

from datetime import date, datetime
from zoneinfo import ZoneInfo

from tailrace.core.errors import InputError
from tailrace.core.landing import landed_days
from tailrace.core.workspace import Workspace


def logical_day(workspace: Workspace, logical_date: datetime | None) -> date | None:
    # Not the data interval's start: that is a day early for a manual run, even after a backfill reran it.
    return logical_date.astimezone(ZoneInfo(workspace.settings.timezone)).date() if logical_date else None


def default_partition(workspace: Workspace, pipeline: str, day: date | None) -> tuple[str, str]:
    """The partition of a manual run that names none, and why."""
    if day and day < workspace.today():
        return day.isoformat(), "the run's logical date"
    if days := landed_days(workspace, pipeline):
        return days[-1], "the latest dated landing folder"
    raise InputError(
        workspace.landing / pipeline,
        "no folder here is named for a date, such as 2026-01-31. Add one, or name a partition or an input.",
    )
