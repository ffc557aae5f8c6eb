"""The workspace functions of the Python API. The commands of the same names call these."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tailrace.core.workspace import manifest, scaffolding
from tailrace.core.workspace.checks import warnings_of
from tailrace.core.workspace.concluding import run_partition
from tailrace.core.workspace.fetching import is_due
from tailrace.core.workspace.history import History
from tailrace.core.workspace.home import Workspace, open_workspace
from tailrace.core.workspace.publishing import open_dataset, require_current
from tailrace.core.workspace.recipes import Request, check_keys, name_for_input
from tailrace.core.workspace.runner import Run, new_record
from tailrace.core.workspace.sources import FeedSource
from tailrace.scheduling.announcing import announce_if_remote
from tailrace.sdk.errors import InputError, UsageError
from tailrace.sdk.meter import Meter
from tailrace.sdk.partitions import check_partition
from tailrace.sdk.registry import Registry
from tailrace.sdk.storage.locations import Location, PathLike, absolute, locate

if TYPE_CHECKING:
    from datetime import date
    from pathlib import Path

    import pandas as pd

log = logging.getLogger(__name__)

Home = str | os.PathLike[str] | None


@dataclass(frozen=True)
class RunResult:
    partition: str
    path: Location  #: The folder of the version that is now current.
    recomputed: bool
    manifest: dict[str, Any]
    warnings: Sequence[str] = ()


def run(
    pipeline: str,
    partition: str | None = None,
    *,
    input: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    force: bool = False,
    reset_options: bool = False,
    refetch: bool = False,
    home: Home = None,
    meter: Meter | None = None,
) -> RunResult:
    """Publish one partition of a feed in this process, unless its dataset is current."""
    workspace = Workspace(home)
    request = make_request(workspace, pipeline, partition, input, options, force, reset_options, refetch)
    feed = workspace.feed(pipeline)
    if request.input or not feed.fetch or not (refetch or is_due(workspace, feed, request.partition)):
        # Before the run has a record, so that a slip of the pen leaves no failed partition behind.
        Run(workspace, new_record(pipeline, request.partition)).require_input(request)
    try:
        done = run_partition(workspace, pipeline, request, meter)
    finally:
        announce_if_remote(workspace)
    if done.record.state == "skipped":
        raise FeedSource(workspace, feed).no_data(request.partition)
    dataset = require_current(workspace.published, pipeline, request.partition)
    warnings = warnings_of(feed, dataset.manifest, done.versions.ledger())
    recomputed = done.record.state == "published" and not done.record.rechecks
    return RunResult(request.partition, dataset.folder, recomputed, dataset.manifest.model_dump(), warnings)


def make_request(
    workspace: Workspace,
    pipeline: str,
    partition: str | None,
    input: PathLike | None,
    options: Mapping[str, Any] | None,
    force: bool = False,
    reset_options: bool = False,
    refetch: bool = False,
) -> Request:
    """Relative paths in the arguments start at the working folder."""
    feed = workspace.feed(pipeline)
    source = absolute(locate(input)) if input else None
    if partition is None:
        if source is None:
            raise UsageError("name a partition, or an input to read.")
        partition = name_for_input(workspace, source)
    if refetch and (source or not feed.fetch):
        raise UsageError("only a feed with a fetch command can fetch again, and not beside an input.")
    paths = {info.name for info in feed.pipeline.options.describe() if info.is_path}
    by_hand = {k: str(absolute(locate(v))) if k in paths and v else v for k, v in (options or {}).items()}
    request = Request(partition, source, force, by_hand, reset_options, refetch)
    check_keys(feed, by_hand, request.origin)
    return request


def status(pipeline: str | None = None, *, home: Home = None) -> list[dict[str, Any]]:
    """One object for each partition, as `tailrace status --json` prints them.

    With no name, a pipeline or feed that cannot be used is logged as a warning, and the others are listed.
    """
    from tailrace.core.workspace.status import partition_states

    workspace = open_workspace(home)
    for fault in () if pipeline else workspace.faults:
        log.warning("%s", fault.message)
    names = [pipeline] if pipeline else list(workspace.feeds)
    return [partition.as_dict() for name in names for partition in partition_states(workspace, name)]


def path(pipeline: str, partition: str, *, home: Home = None) -> Location:
    """The folder of the current version. It does not change, even if the partition is published again."""
    workspace = open_workspace(home)
    return require_current(
        workspace.published, workspace.feed(pipeline).name, check_partition(partition)
    ).folder


def query(sql: str = "", *, home: Home = None) -> pd.DataFrame:
    """Run DuckDB's SQL over the current version of every partition. With no SQL, list the tables."""
    from tailrace.sql.engine import run_query

    with run_query(open_workspace(home), sql) as result:
        return result.frame()


def verify(path: PathLike) -> str:
    """Check a dataset against its manifest, or read a file that a pipeline knows.

    Returns a line, or raises.
    """
    location = locate(path)
    location = location.parent if location.name == manifest.MANIFEST else location
    if dataset := open_dataset(location):
        manifest.verify(dataset.folder, dataset.manifest)
        return f"{len(dataset.manifest.outputs)} files match the manifest"
    if not location.exists():
        raise InputError(location, "no such file or folder.")
    registry = Registry()
    for pipeline in filter(None, map(registry.get, registry.names())):
        if pipeline.verify and (found := pipeline.verify(location)):
            return found
    if location.is_dir():
        raise InputError(location, f"no {manifest.MANIFEST} here, so this is not a published dataset.")
    raise InputError(
        location, "no pipeline can check a file of this kind. Name a dataset, or a file of reads."
    )


def history(feed: str, partition: str, *, home: Home = None) -> list[dict[str, Any]]:
    """The stored versions of a partition, newest first."""
    return History(open_workspace(home), feed, partition).describe()


def diff(
    feed: str, partition: str, a: str | None = None, b: str | None = None, *, home: Home = None
) -> dict[str, Any]:
    """The inputs, options, figures and files that differ between two versions."""
    return History(open_workspace(home), feed, partition).diff(a, b)


def approve(
    feed: str, partition: str, *, version: str | None = None, by: str | None = None, home: Home = None
) -> dict[str, Any]:
    """Make the held version current, and return it as `history` does."""
    workspace = open_workspace(home)
    versions = History(workspace, feed, partition)
    return _announced(workspace, versions, versions.approve(by, version).manifest.version)


def rollback(
    feed: str, partition: str, to: str | None = None, *, by: str | None = None, home: Home = None
) -> dict[str, Any]:
    """Make an earlier version current, and return it as `history` does."""
    workspace = open_workspace(home)
    versions = History(workspace, feed, partition)
    return _announced(workspace, versions, versions.rollback(to, by).manifest.version)


def _announced(workspace: Workspace, versions: History, version: str) -> dict[str, Any]:
    announce_if_remote(workspace)
    return next(entry for entry in versions.describe() if entry["version"] == version)


def backfill(
    feed: str,
    first: date | str | None = None,
    last: date | str | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    force: bool = False,
    reset_options: bool = False,
    dry_run: bool = False,
    wait: bool = False,
    home: Home = None,
) -> list[dict[str, Any]]:
    """Have Airflow run the partitions that need it, in this feed and in those chained after it.

    Returns `feed`, `partition`, `state` and `detail` for each: why it needs a run, or with `wait`, how
    that ended. A failed day raises nothing.
    """
    from tailrace.scheduling.backfill_control import start_backfill, wait_for_backfill
    from tailrace.scheduling.backfill_plan import plan_backfill
    from tailrace.scheduling.client import AirflowClient

    workspace = open_workspace(home)
    plan = plan_backfill(workspace, feed, first, last, options, force=force, reset_options=reset_options)
    days: Sequence[Any] = plan.needed
    if not dry_run and (plan.days if wait else plan.needed):
        client = AirflowClient.of(workspace)
        record = start_backfill(client, workspace, plan)
        days = wait_for_backfill(client, workspace, record).days if wait else days
    return [{key: getattr(day, key) for key in ("feed", "partition", "state", "detail")} for day in days]


def new(name: str, *, home: Home = None) -> Path:
    """Write a working pipeline into the workspace, with a sample input. Returns the pipeline's file."""
    return scaffolding.write_pipeline(Workspace(home), name)
