"""All that the page of one partition shows."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from tailrace.airflow.ui.backfills import read_queues
from tailrace.airflow.ui.calendars import look_of
from tailrace.airflow.ui.files import find_dataset
from tailrace.airflow.ui.runs import RunView, view_run
from tailrace.core.workspace.catalog import Catalog
from tailrace.core.workspace.checks import read_comparison, review_of, warnings_of
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.history import History
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.lateness import states_with_unfetched
from tailrace.core.workspace.ledger import Comparison, Review
from tailrace.core.workspace.manifest import Manifest
from tailrace.core.workspace.publishing import PartitionVersions
from tailrace.core.workspace.recipes import SET_BY_HAND
from tailrace.core.workspace.runs import RunRecord
from tailrace.core.workspace.settings import is_set
from tailrace.core.workspace.sources import FeedSource
from tailrace.core.workspace.status import PartitionStatus, partition_states
from tailrace.scheduling.dag_runs import DagRun
from tailrace.sdk.errors import InputError, TailraceError, shown
from tailrace.sdk.partitions import as_day


@dataclass(frozen=True)
class VersionView:
    manifest: Manifest
    review: Review
    comparison: Comparison | None
    warnings: Sequence[str]
    options: Sequence[tuple[str, Any, str]]  #: Each name and value, with where that came from.

    @property
    def unread_files(self) -> list[str]:
        return [*self.manifest.not_recognised, *map(str, self.manifest.details.get("unread_files") or ())]


@dataclass(frozen=True)
class DayView:
    partition: str
    status: PartitionStatus | None
    records: Sequence[RunRecord]  #: Newest first, with the earlier attempts of cleared runs.
    run: RunView | None  #: The run that is going on, or that has failed.
    queued: Sequence[DagRun]  #: The DAG runs that have not begun their work.
    is_paused: bool
    current: VersionView | None
    held: VersionView | None
    history: Sequence[dict[str, Any]]
    difference: dict[str, Any] | None  #: From the current version to the held one.
    #: The input named by hand that the next run should read too. Left unsaid, the feed's files would win.
    own_input: str | None

    @property
    def is_busy(self) -> bool:
        is_running = bool(self.status and self.status.state == "running")
        return is_running or any(not run.is_stuck for run in self.queued)

    @property
    def look(self) -> str:
        if self.is_busy and not (self.status and self.status.state == "running"):
            return "queued"
        if self.status:
            return look_of(self.status)
        return "failed" if self.run else "no_data"

    @property
    def latest(self) -> VersionView | None:
        return self.held or self.current


def read_day(workspace: Workspace, feed: Feed, partition: str) -> DayView:
    # Airflow first, so that a run that ends in between is not taken for one that has yet to begin.
    queue, day = read_queues(workspace, [feed.name])[feed.name], as_day(partition)
    statuses = (
        states_with_unfetched(workspace, feed, (day, day))
        if day
        else partition_states(workspace, feed.name, undated=True)
    )
    status = next((status for status in statuses if status.partition == partition), None)
    records = Catalog(workspace).runs(feed.name, partition=partition)
    if not (status or records or queue.runs_of(partition)):
        raise HTTPException(404, f"{feed.name} has no partition {shown(partition, 120)}.")
    run = _telling_run(status, records)
    held = view_version(workspace, feed, partition, status.held) if status and status.held else None
    current, history = view_version(workspace, feed, partition), History(workspace, feed.name, partition)
    versions, difference = [], None
    with suppress(TailraceError):  # It has no version, or one was replaced just now.
        versions = history.describe()
        difference = history.diff("current", "held") if current and held else None
    return DayView(
        partition,
        status,
        records,
        view_run(workspace, run) if run else None,
        [dag_run for dag_run in queue.runs_of(partition) if not _has_begun(dag_run, records)],
        queue.is_paused,
        current,
        held,
        versions,
        difference,
        _own_input(workspace, feed, partition, run, held or current),
    )


def _has_begun(dag_run: DagRun, records: Sequence[RunRecord]) -> bool:
    """The record of a cleared run stays as it ended, until the run's first task starts again."""
    own = [record for record in records if record.dag_run_id == dag_run.run_id and not record.was_cleared]
    return dag_run.state == "running" and any(not r.is_over or time.time() - r.updated < 60 for r in own)


def _telling_run(status: PartitionStatus | None, records: Sequence[RunRecord]) -> RunRecord | None:
    if status is None:  # Such as after a first run that failed for want of its input.
        return next((record for record in records[:1] if record.state == "failed"), None)
    return status.run if status.state in ("running", "failed") else None


def view_version(
    workspace: Workspace, feed: Feed, partition: str, name: str | None = None
) -> VersionView | None:
    try:
        dataset = find_dataset(workspace, feed.name, partition, name)
        comparison = read_comparison(workspace, feed.name, dataset.manifest) if dataset else None
    except InputError:  # The status says that it is damaged, and how.
        return None
    if dataset is None:
        return None
    manifest, ledger = dataset.manifest, PartitionVersions(workspace.published, feed.name, partition).ledger()
    review, warnings = review_of(feed, manifest, ledger), warnings_of(feed, manifest, ledger)
    return VersionView(manifest, review, comparison, warnings, _options(feed, manifest))


def _options(feed: Feed, manifest: Manifest) -> list[tuple[str, Any, str]]:
    """Those that are set come first. Release 1.0 noted only which were set by hand."""
    defaults = {info.name: info.default for info in feed.pipeline.options.describe()}
    rows = []
    for name, value in manifest.options.items():
        source = manifest.option_sources.get(name)
        if name in manifest.options_set_by_hand:
            source = f"set by hand: {source}" if source and source != SET_BY_HAND else "set by hand"
        elif source is None and value != defaults.get(name):
            source = "the settings or options.yaml" if manifest.format_version == 1 else None
        if source or is_set(value):
            rows.append((name, value, source or "default"))
    return sorted(rows, key=lambda row: row[2] == "default")


def _own_input(
    workspace: Workspace, feed: Feed, partition: str, run: RunRecord | None, latest: VersionView | None
) -> str | None:
    if run and run.request.get("input"):
        return str(run.request["input"])
    if latest and latest.manifest.source_set_by_hand:
        with suppress(TailraceError, OSError):
            # With no files of the feed's own, the run finds that input by itself, wherever it lies.
            return latest.manifest.source if FeedSource(workspace, feed).listing(partition).data else None
    return None
