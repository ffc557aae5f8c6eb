"""The workspace functions of the Python API. The commands of the same names call these."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from tailrace.config import scaffolding
from tailrace.config.workspace import Workspace, open_workspace, this_user
from tailrace.plan.broken_feeds import feed_to_read
from tailrace.plan.checks import warnings_of
from tailrace.plan.decide import Cause
from tailrace.plan.observe import Survey
from tailrace.plan.preview import require_input
from tailrace.plan.recipes import Request, name_for_input
from tailrace.runner.advance import run_partition
from tailrace.runner.follow_up import due_rechecks
from tailrace.runner.history import History
from tailrace.runner.publish import Held
from tailrace.sdk.errors import InputError, TailraceError, UsageError, explain
from tailrace.sdk.meter import Meter
from tailrace.sdk.partitions import check_partition
from tailrace.sdk.registry import Registry
from tailrace.sdk.storage.locations import Location, PathLike, absolute, locate
from tailrace.store import manifest
from tailrace.store.partition import open_dataset, require_current
from tailrace.store.versions import PartitionVersions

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
    # Before the run has a record, so that a mistyped name leaves no failed partition behind.
    require_input(Survey(workspace, feed), request)
    done = run_partition(workspace, pipeline, request, meter)
    record = done.record
    if record.state == "skipped" and record.cause == Cause.NO_DATA.name:
        raise done.survey().source.no_data(request.partition)
    if record.state == "skipped":
        raise TailraceError(f"{pipeline} {request.partition} was not run: {record.message}")
    dataset = require_current(workspace.published, pipeline, request.partition)
    warnings = warnings_of(done.versions.ledger().versions[dataset.manifest.version], dataset.manifest)
    if record.state == "published":
        _check_later_partitions(workspace, pipeline, request.partition)
    recomputed = record.state == "published" and record.action == "build"
    return RunResult(request.partition, dataset.folder, recomputed, dataset.manifest.model_dump(), warnings)


def _check_later_partitions(workspace: Workspace, name: str, partition: str) -> None:
    """Make the checks again that went by a partition which has changed. With Airflow, its dispatcher does."""
    feed = workspace.feed(name)
    for later in () if workspace.has_airflow else due_rechecks(workspace, feed, {partition}):
        try:
            with suppress(Held):
                run_partition(workspace, name, Request(later, is_automatic=True))
        except (TailraceError, OSError) as error:
            log.warning("%s %s could not be checked again: %s", name, later, explain(error))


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
    manual = {k: str(absolute(locate(v))) if k in paths and v else v for k, v in (options or {}).items()}
    request = Request(partition, source, force, manual, reset_options, refetch)
    feed.check_keys(manual, request.origin)
    return request


def status(pipeline: str | None = None, *, home: Home = None) -> list[dict[str, Any]]:
    """One object for each partition, as `tailrace status --json` prints them.

    With no name, a pipeline or feed that cannot be used is logged as a warning, and the others are listed.
    """
    from tailrace.plan.report import survey_workspace

    found = survey_workspace(open_workspace(home), pipeline)
    for problem in found.problems:
        log.warning("%s", problem)
    return [status.as_dict() for status in found.statuses]


def problems(feed: str | None = None, *, home: Home = None) -> list[str]:
    """A line for each thing that needs a person. `tailrace status --check` fails if there is any."""
    from tailrace.plan.report import survey_workspace

    return survey_workspace(open_workspace(home), feed).for_a_person()


def path(pipeline: str, partition: str, *, home: Home = None) -> Location:
    """The folder of the current version. It does not change, even if the partition is published again."""
    workspace = open_workspace(home)
    feed_to_read(workspace, pipeline)
    PartitionVersions(workspace, pipeline, check_partition(partition)).repair()
    return require_current(workspace.published, pipeline, partition).folder


def query(sql: str = "", *, partial: bool = False, home: Home = None) -> pd.DataFrame:
    """Run DuckDB's SQL over the current version of every partition. With no SQL, list the tables.

    Without `partial`, it refuses to leave out a failed or held partition that has no current version.
    """
    from tailrace.sql.engine import run_query

    with run_query(open_workspace(home), sql, partial=partial) as result:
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
    return _made_current(workspace, feed, partition, History(workspace, feed, partition).approve(by, version))


def reject(
    feed: str, partition: str, *, version: str | None = None, by: str | None = None, home: Home = None
) -> str:
    """Drop the held version and its options, and return its name."""
    return History(open_workspace(home), feed, partition).reject(by, version)


def rollback(
    feed: str, partition: str, to: str | None = None, *, by: str | None = None, home: Home = None
) -> dict[str, Any]:
    """Make an earlier version current, and return it as `history` does."""
    workspace = open_workspace(home)
    return _made_current(workspace, feed, partition, History(workspace, feed, partition).rollback(to, by))


def _made_current(workspace: Workspace, feed: str, partition: str, version: str) -> dict[str, Any]:
    described = next(
        one for one in History(workspace, feed, partition).describe() if one["version"] == version
    )
    _check_later_partitions(workspace, feed, partition)
    return described


def erase(
    feed: str, partition: str | None = None, *, yes: bool = False, by: str | None = None, home: Home = None
) -> dict[str, Any]:
    """Remove a partition or a whole feed for good, with all that was made from it. Inputs stay.

    Returns the `partitions` that go, and where the `inputs` are. Without `yes`, it removes nothing.
    """
    from tailrace.airflow.local.logs import remove_logs_of
    from tailrace.runner import erase as erasing

    workspace = open_workspace(home)
    erasure = erasing.plan_erasure(workspace, feed, partition)
    if yes:
        remove_logs_of(workspace, erasing.erase(workspace, erasure, by or this_user()))
    return asdict(erasure)


def rename(old: str, new: str, *, home: Home = None) -> int:
    """Move a feed's datasets, history and state to another name. Returns how many partitions moved."""
    from tailrace.runner.rename import rename_feed

    return rename_feed(open_workspace(home), old, new)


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
    undo: bool = False,
    home: Home = None,
) -> list[dict[str, Any]]:
    """Have Airflow run the partitions that need it, in this feed and in those chained after it.

    Returns `feed`, `partition`, `state` and `detail` for each: why it needs a run, or with `wait`, how
    that ended. A failed day raises nothing. With `undo`, it rolls back what the latest backfill changed.
    """
    from tailrace.airflow.scheduling.dag_runs import require_airflow
    from tailrace.plan.backfill import plan_backfill
    from tailrace.runner import backfills

    workspace = open_workspace(home)
    days: Sequence[Any]
    if undo:
        if first or last or options or force or reset_options or dry_run or wait:
            raise UsageError("undo takes a feed, and no range or options.")
        days = backfills.undo_backfill(
            workspace, backfills.latest_to_undo(workspace, workspace.feed(feed).name)
        )
    else:
        plan = plan_backfill(workspace, feed, first, last, options, force=force, reset_options=reset_options)
        days = plan.needed
        if not dry_run and (plan.days if wait else plan.needed):
            require_airflow(workspace, feed)
            record = backfills.start_backfill(workspace, plan)
            days = backfills.wait_for_backfill(workspace, record).days if wait else days
    return [{key: getattr(day, key) for key in ("feed", "partition", "state", "detail")} for day in days]


def new(name: str, *, home: Home = None) -> Path:
    """Write a working pipeline into the workspace, with a sample input. Returns the pipeline's file."""
    return scaffolding.write_pipeline(Workspace(home), name)
