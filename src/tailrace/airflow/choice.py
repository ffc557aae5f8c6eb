"""Which data a DAG run takes."""

from __future__ import annotations

from datetime import date, timedelta

from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.sources import FeedSource
from tailrace.sdk.errors import InputError
from tailrace.sdk.partitions import as_day


def default_partition(workspace: Workspace, feed: Feed, day: date | None) -> tuple[str, str]:
    """The partition of a manual run that names none, and why."""
    if day and day < workspace.today():
        return day.isoformat(), "the run's logical date"
    if feed.fetch:
        return (workspace.today() - timedelta(days=1)).isoformat(), "the last day that has ended"
    source = FeedSource(workspace, feed)
    if days := list(filter(as_day, source.partitions())):
        return days[-1], "the latest day that has a folder"
    advice = "Add one, or name a partition or an input."
    raise InputError(source.root, f"no folder here is named for a date, such as 2026-01-31. {advice}")
