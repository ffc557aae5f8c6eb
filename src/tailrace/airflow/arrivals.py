"""Runs that start when input arrives: another feed's new version, or a new named partition."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import Asset, AssetWatcher, Context, get_current_context, task
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from tailrace.airflow.faults import reporting_faults
from tailrace.airflow.workspace import open_workspace
from tailrace.core.workspace.expecting import expect_runs, expected_runs, owed_runs
from tailrace.core.workspace.sources import digest
from tailrace.scheduling.names import CATCH_UP, asset_uri_of, dag_id_of, run_id_of
from tailrace.sdk.errors import TailraceError

_POLL_SECONDS = 10


class ArrivalTrigger(BaseEventTrigger):
    """Fires for each partition that a feed picks up by itself, once its files are complete."""

    def __init__(self, feed: str) -> None:
        super().__init__()
        self.feed = feed

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"feed": self.feed}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        fired: set[tuple[str, str]] = set()
        while True:
            due = await asyncio.to_thread(self._due)
            for partition, _ in sorted(due - fired):
                yield TriggerEvent({"partition": partition})
            fired = due
            await asyncio.sleep(_POLL_SECONDS)

    def _due(self) -> set[tuple[str, str]]:
        from tailrace.core.workspace.lateness import arrivals

        try:
            workspace = open_workspace()
            return {(day.partition, day.token) for day in arrivals(workspace, workspace.feed(self.feed))}
        except (TailraceError, OSError) as error:
            self.log.warning("Could not look for new partitions of %s: %s", self.feed, error)
            return set()


def arrivals_asset(feed: str) -> Asset:
    watcher = AssetWatcher(name=f"tailrace_{feed}_watcher", trigger=ArrivalTrigger(feed))
    return Asset(name=f"tailrace_{feed}.arrivals", uri=_arrivals_uri(feed), group="input", watchers=[watcher])


def _arrivals_uri(feed: str) -> str:
    return f"tailrace://arrivals/{feed}"


def arrived_partitions(context: Context, feed: str, after: str | None) -> list[str]:
    """The partitions that started this DAG run. Airflow gives one run all the events that were waiting."""
    uri = asset_uri_of(after) if after else _arrivals_uri(feed)
    events = [
        e
        for a, its in context["triggering_asset_events"].items()
        if getattr(a, "uri", "") == uri
        for e in its
    ]
    named = ((event.extra.get("payload") or event.extra).get("partition") for event in events)
    return sorted({str(partition) for partition in named if partition})


@task
def find_other_partitions(feed: str, after: str | None) -> list[dict[str, Any]]:
    """The arguments that start a run for each partition but the first, which this DAG run takes itself."""
    from tailrace.core.workspace.lateness import arrivals

    context = get_current_context()
    arrived = arrived_partitions(context, feed, after)
    with reporting_faults():
        workspace = open_workspace()
        # Airflow starts no run for an event that comes just while it creates one, so those are
        # looked for too.
        missed = owed_runs(workspace, feed) | {
            day.partition for day in arrivals(workspace, workspace.feed(feed))
        }
        is_from_event = context["dag_run"].run_type == "asset_triggered"
        missed = missed - expected_runs(workspace, feed) if is_from_event else set()
        others = sorted({*arrived, *missed} - set(arrived[:1]))
        expect_runs(workspace, workspace.feed(feed), others)
    return [
        {
            "trigger_dag_id": dag_id_of(feed),
            "trigger_run_id": run_id_of(CATCH_UP, partition, digest([context["run_id"], partition])[:8]),
            "conf": {"partition": partition},
        }
        for partition in others
    ]


class TriggerPartition(TriggerDagRunOperator):
    """A partition's name is a folder's, which must not be rendered as a template."""

    template_fields = ()


def trigger_runs(task_id: str, arguments: Any) -> None:
    """Add a mapped task that starts a DAG run for each item of `arguments`."""
    trigger = TriggerPartition.partial(task_id=task_id, logical_date=None, skip_when_already_exists=True)
    trigger.expand_kwargs(arguments)
