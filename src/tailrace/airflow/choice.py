"""What a DAG run asks for: which partition, from which input, with which options."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from airflow.sdk import Context

from tailrace.airflow.forms import read_form
from tailrace.airflow.scheduling.dag_runs import scheduled_partition
from tailrace.airflow.scheduling.names import is_started_by_tailrace
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request, name_for_input
from tailrace.plan.sources import source_of
from tailrace.sdk.errors import InputError

if TYPE_CHECKING:
    from tailrace.airflow.base import FirstTask


def read_request(
    task: FirstTask, workspace: Workspace, context: Context, chosen: str
) -> tuple[Request, bool]:
    """`chosen` is the partition of an earlier try. Also returns whether a person typed the partition."""
    feed, dag_run = workspace.feed(task.pipeline), context["dag_run"]
    form = read_form(workspace, feed, context) if task.use_form else {}
    scheduled = scheduled_partition(feed.period, dag_run.run_type, dag_run.logical_date)
    is_automatic = scheduled is not None or is_started_by_tailrace(dag_run.run_id)
    typed, source = form.pop("partition", None), form.pop("input", None)
    if scheduled and (typed or source):
        task.log.warning(
            "A scheduled or backfilled run takes its own period, not the form's partition or input."
        )
        typed = source = None
    partition, source = typed or task.partition, source or task.input
    location = workspace.resolve(source) if source else None
    if partition:
        why = "as named"
    elif location:
        partition, why = name_for_input(workspace, location), "named for the input"
    elif scheduled:
        partition, why = scheduled, f"the {feed.period.unit} that the run covers"
    elif chosen:
        partition, why = chosen, "as this run chose before"
    else:
        partition, why = _default_partition(workspace, feed, dag_run.logical_date)
    origin = f"the configuration of DAG run {dag_run.run_id}" if form else f"the options of {task.task_id}"
    request = Request(
        str(partition),
        location,
        force=form.pop("force", False) or task.force,
        reset_options=form.pop("reset_options", False),
        refetch=form.pop("refetch", False),
        options={**(task.options or {}), **form},
        is_automatic=is_automatic and location is None,
        origin=origin,
    )
    feed.check_keys(request.options, request.origin)
    task.log.info("Partition %s: %s.", request.partition, why)
    return request, bool(typed) and not is_automatic


def _default_partition(workspace: Workspace, feed: Feed, logical_date: datetime | None) -> tuple[str, str]:
    """The partition of a manual run that names none, and why."""
    period = feed.period
    if logical_date and period.at(logical_date) < period.now():
        return period.at(logical_date), "the run's logical date"
    if feed.fetch:
        return period.last_ended(), f"the last {period.unit} that has ended"
    source = source_of(workspace, feed)
    if dated := list(filter(period.has, source.partitions())):
        return dated[-1], f"the latest {period.unit} that has a folder"
    advice = "Add one, or name a partition or an input."
    raise InputError(
        source.root, f"no folder here is named for a date, such as {period.last_ended()}. {advice}"
    )
