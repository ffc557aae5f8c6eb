"""All that the page of one partition shows."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from tailrace.airflow.scheduling.dag_runs import DagRun
from tailrace.airflow.ui.access import User
from tailrace.airflow.ui.backfills import Queue, read_queues
from tailrace.airflow.ui.caching import remembered
from tailrace.airflow.ui.calendars import look_of
from tailrace.airflow.ui.files import find_dataset
from tailrace.airflow.ui.runs import RunView, view_run
from tailrace.config.feed import Feed
from tailrace.config.settings import is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.checks import warnings_of
from tailrace.plan.decide import Cause, NeedsPerson
from tailrace.plan.observe import Survey
from tailrace.plan.recipes import SET_MANUALLY, Request
from tailrace.plan.sources import DatasetSource, source_of
from tailrace.plan.status import PartitionStatus, partition_status
from tailrace.runner.erase import Erasure, plan_erasure
from tailrace.runner.history import History
from tailrace.sdk.errors import InputError, TailraceError, UsageError, shown
from tailrace.store.catalog import Catalog
from tailrace.store.ledger import Change, Comparison, Ledger, Review
from tailrace.store.manifest import Manifest
from tailrace.store.partition import StoredPartition, read_comparison
from tailrace.store.pending_runs import PendingRun
from tailrace.store.run_records import RunRecord

_NO_CHOICES: dict[str, Any] = {"input": None, "options": {}, "force": False, "reset_options": False}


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
    pending: Sequence[PendingRun]  #: The runs that Airflow has not been given yet.
    queue: Queue
    current: VersionView | None
    held: VersionView | None
    history: Sequence[dict[str, Any]]
    difference: dict[str, Any] | None  #: From the current version to the held one.
    #: What "Run again" asks for: the choices of a run that failed, and the manual input.
    again: dict[str, Any]
    removal: Change | None
    has_input: bool
    neighbours: tuple[str | None, str | None]  #: The period before, and the one after.

    @property
    def is_busy(self) -> bool:
        """A run that waits in line, as behind a year of other days, does not keep a person from acting."""
        is_running = bool(self.status and self.status.state == "running")
        return is_running or any(not run.is_stuck for run in self.queued)

    @property
    def look(self) -> str:
        is_waiting = self.is_busy or (self.pending and (not self.status or self.status.needs_a_run))
        if is_waiting and not (self.status and self.status.state == "running"):
            return "queued"
        if self.status:
            return look_of(self.status)
        return self.removal.action if self.removal else "failed" if self.run else "no_data"

    @property
    def latest(self) -> VersionView | None:
        return self.held or self.current

    @property
    def is_beyond_repair(self) -> bool:
        """Whether its current version is damaged, and no run can make that one again."""
        decision = self.status.decision if self.status else None
        return isinstance(decision, NeedsPerson) and decision.cause is Cause.DAMAGED

    @property
    def is_mistyped(self) -> bool:
        """Whether it is listed only because of runs that found nothing."""
        return bool(self.records) and not (self.history or self.has_input or self.is_busy)


def read_day(workspace: Workspace, feed: Feed, partition: str) -> DayView:
    # Airflow first, so that a run that ends in between is not taken for one that has yet to begin.
    queue = read_queues(workspace, [feed.name])[feed.name]
    status = partition_status(workspace, feed, partition)
    records = Catalog(workspace).runs(feed.name, partition=partition)
    ledger, period = StoredPartition(workspace.published, feed.name, partition).ledger(), feed.period
    is_period = period.has(partition)
    if not (status or records or partition in queue.partitions or ledger.removal or is_period):
        raise HTTPException(404, f"{feed.name} has no partition {shown(partition, 120)}.")
    run = _telling_run(status, records)
    held = view_version(workspace, feed, partition, status.held) if status and status.held else None
    current = view_version(workspace, feed, partition, review=status.review if status else None)
    history = History(workspace, feed.name, partition)
    versions, difference = [], None
    with suppress(TailraceError):  # It has no version, or one was replaced just now.
        versions = history.describe()
        difference = history.diff("current", "held") if current and held else None
    following = period.at(period.end(partition)) if is_period and partition < period.now() else None
    return DayView(
        partition=partition,
        status=status,
        records=records,
        run=view_run(workspace, run) if run else None,
        queued=[dag_run for dag_run in queue.runs_of(partition) if not _has_begun(dag_run, records)],
        pending=[run for run in queue.pending if run.partition == partition],
        queue=queue,
        current=current,
        held=held,
        history=versions,
        difference=difference,
        again=_NO_CHOICES | _own_input(workspace, feed, partition, ledger) | _failed_choices(records, ledger),
        removal=ledger.removal,
        has_input=_has_input(workspace, feed, partition),
        neighbours=(period.back(partition) if is_period else None, following),
    )


def readers_of(workspace: Workspace, feed: Feed, partition: str) -> list[tuple[str, list[str]]]:
    """Each feed that reads this partition, with its partitions that do."""

    def read() -> list[tuple[str, list[str]]]:
        return [
            (reader.name, sorted(DatasetSource(workspace, reader).reading([(feed.name, partition)])))
            for reader in workspace.feeds.readers_of(feed.name)
        ]

    return remembered(("readers", feed.name, partition), read, times=100)


def allowed_erasure(workspace: Workspace, user: User, feed: Feed, partition: str) -> Erasure:
    user.require_erasing(feed.name)
    try:
        erasure = plan_erasure(workspace, feed.name, partition)
    except UsageError as error:
        raise HTTPException(404, str(error)) from None
    for name in {one.feed for one in erasure.partitions}:
        user.require_erasing(name)
    return erasure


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


def _failed_choices(records: Sequence[RunRecord], ledger: Ledger) -> dict[str, Any]:
    """What the last failed run was asked, also after its files were fixed, until the partition changes."""
    since = ledger.changes[-1].seconds if ledger.changes else 0
    for record in records:
        if record.started < since or record.state in ("published", "held"):
            break
        asked = {key: record.request.get(key) for key in _NO_CHOICES}
        if record.state == "failed" and any(asked.values()):
            return {key: value for key, value in asked.items() if value}
        if record.is_over and record.state != "skipped" and not record.request.get("is_automatic"):
            break  # A person has run it without them since.
    return {}


def _own_input(workspace: Workspace, feed: Feed, partition: str, ledger: Ledger) -> dict[str, Any]:
    """The manual input that the next run should read too. Left unsaid, the feed's own files would win."""
    if ledger.latest and ledger.latest.manual_input:
        with suppress(TailraceError, OSError):
            # With no files of the feed's own, the run finds that input by itself, wherever it lies.
            if source_of(workspace, feed).listing(partition).data:
                return {"input": ledger.latest.manual_input}
    return {}


def _has_input(workspace: Workspace, feed: Feed, partition: str) -> bool:
    try:
        found = Survey(workspace, feed).find_input(Request(partition))
        return found.is_fetch_due or bool(found.listing.files)
    except (TailraceError, OSError):  # Something is there, and its run says what is wrong with it.
        return True
