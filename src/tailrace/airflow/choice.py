"""Which data a DAG run takes."""

from __future__ import annotations

from datetime import date

from tailrace.core.errors import InputError
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import landed_days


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
