"""All that the page of one partition shows."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from tailrace.airflow.scheduling.dag_runs import DagRun
from tailrace.airflow.ui.backfills import read_queues
from tailrace.airflow.ui.calendars import look_of
from tailrace.airflow.ui.files import find_dataset
from tailrace.airflow.ui.runs import RunView, view_run
from tailrace.config.feed import Feed
from tailrace.config.settings import is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.checks import warnings_of
from tailrace.plan.recipes import SET_MANUALLY
from tailrace.plan.sources import source_of
from tailrace.plan.status import PartitionStatus, partition_status
from tailrace.runner.history import History
from tailrace.sdk.errors import InputError, TailraceError, shown
from tailrace.store.catalog import Catalog
from tailrace.store.ledger import Comparison, Review
from tailrace.store.manifest import Manifest
from tailrace.store.partition import StoredPartition, read_comparison
from tailrace.store.run_records import RunRecord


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
    queue = read_queues(workspace, [feed.name])[feed.name]
    status = partition_status(workspace, feed, partition)
    records = Catalog(workspace).runs(feed.name, partition=partition)
    if not (status or records or queue.runs_of(partition)):
        raise HTTPException(404, f"{feed.name} has no partition {shown(partition, 120)}.")
    run = _telling_run(status, records)
    held = view_version(workspace, feed, partition, status.held) if status and status.held else None
    current = view_version(workspace, feed, partition, review=status.review if status else None)
    history = History(workspace, feed.name, partition)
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
    own = [record for record in records if record.dag_run_id == dag_run.run_id and record.action != "cleared"]
    return dag_run.state == "running" and any(not r.is_over or time.time() - r.updated < 60 for r in own)


def _telling_run(status: PartitionStatus | None, records: Sequence[RunRecord]) -> RunRecord | None:
    if status is None:  # Such as after a first run that failed for want of its input.
        return next((record for record in records[:1] if record.state == "failed"), None)
    return status.run if status.state in ("running", "failed") else None


def view_version(
    workspace: Workspace, feed: Feed, partition: str, name: str | None = None, review: Review | None = None
) -> VersionView | None:
    stored = StoredPartition(workspace.published, feed.name, partition)
    try:
        dataset = find_dataset(workspace, feed.name, partition, name)
        comparison = read_comparison(workspace.state, stored, dataset.manifest.version) if dataset else None
    except InputError:  # The status says that it is damaged, and how.
        return None
    version = stored.ledger().versions.get(dataset.manifest.version) if dataset else None
    if dataset is None or version is None:
        return None
    manifest, review = dataset.manifest, review or version.review
    return VersionView(
        manifest, review, comparison, warnings_of(version, manifest, review), _options(feed, manifest)
    )


def _options(feed: Feed, manifest: Manifest) -> list[tuple[str, Any, str]]:
    """Those that are set come first. Release 1.0 noted only which were set manually."""
    defaults = {info.name: info.default for info in feed.pipeline.options.describe()}
    rows = []
    for name, value in manifest.options.items():
        source = manifest.option_sources.get(name)
        if name in manifest.options_set_by_hand:
            source = f"set manually: {source}" if source and source != SET_MANUALLY else "set manually"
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
            return latest.manifest.source if source_of(workspace, feed).listing(partition).data else None
    return None
