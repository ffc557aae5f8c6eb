"""Recent days whose files came late, and pipelines whose files have stopped coming."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from tailrace.core.contract.partitions import as_day
from tailrace.core.contract.registry import pipeline_names
from tailrace.core.errors import TailraceError
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import Listing, landed_days
from tailrace.core.workspace.publishing import list_current
from tailrace.core.workspace.status import partition_states

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LateDay:
    pipeline: str
    partition: str
    token: str  #: The same until the day has been run again.


def late_days(workspace: Workspace) -> Iterator[LateDay]:
    """The missing and stale ones among the `upkeep_days` before today."""
    today = workspace.today()
    days = (today - timedelta(days=workspace.settings.upkeep_days), today - timedelta(days=1))
    for pipeline in pipeline_names():
        for status in partition_states(workspace, pipeline, days):
            if status.needs_a_run and status.state != "failed":
                log.info("%s %s is %s: %s.", pipeline, status.partition, status.state, status.detail)
                situation = repr([status.detail, status.run and (status.run.id, status.run.started)])
                yield LateDay(pipeline, status.partition, hashlib.sha256(situation.encode()).hexdigest()[:8])


def _latest_day_with_data(workspace: Workspace, pipeline: str) -> date | None:
    today = workspace.today().isoformat()
    published = {name for name in list_current(workspace.published / pipeline) if as_day(name)}
    for name in sorted({*published, *landed_days(workspace, pipeline)}, reverse=True):
        if name <= today and (name in published or Listing(workspace.landing / pipeline / name).data):
            return as_day(name)
    return None


def check_data_arrives(workspace: Workspace) -> None:
    """Raise if a pipeline has gone more whole days without data than `max_days_without_data` allows."""
    faults = []
    for pipeline, limit in workspace.settings.max_days_without_data.items():
        latest, folder = _latest_day_with_data(workspace, pipeline), workspace.landing / pipeline
        if latest is None:
            faults.append(f"{folder}: {pipeline} has never had a day of data.")
        elif (gap := (workspace.today() - latest).days - 1) > limit:
            faults.append(
                f"{folder}: no data since {latest}. That is {gap} whole days; the limit is {limit}."
            )
    if faults:
        raise TailraceError("\n".join(faults))
