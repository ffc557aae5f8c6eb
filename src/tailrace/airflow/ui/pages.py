"""The pages. None is async, so their I/O runs in threads."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import FileResponse, Response

from tailrace.airflow.compat.page_queries import has_deferred_tasks_outside
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.airflow.ui import metadata
from tailrace.airflow.ui.access import CurrentUser, CurrentWorkspace, Partition, ReadableFeed
from tailrace.airflow.ui.backfills import Queue, backfills_of, read_queues, require_backfill
from tailrace.airflow.ui.calendars import last_weeks, look_of, recent_calendar
from tailrace.airflow.ui.days import VersionView, read_day, view_version
from tailrace.airflow.ui.files import serve_file
from tailrace.airflow.ui.rendering import page
from tailrace.airflow.ui.runs import feeds_with_work, log_addresses, unfinished_runs, view_run
from tailrace.config.workspace import Workspace
from tailrace.plan.sources import source_of
from tailrace.runner.backfills import follow
from tailrace.runner.history import History
from tailrace.sdk.errors import InputError, UsageError, shown
from tailrace.sdk.storage.locations import list_folders
from tailrace.store.backfill_records import BackfillRecord
from tailrace.store.catalog import Catalog
from tailrace.store.run_records import RunRecord

router = APIRouter()

_STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_OVERVIEW_WEEKS, _YEAR_WEEKS = 26, 53
_MAX_RUNS, _MAX_BACKFILLS, _MAX_LOG_LINKS = 12, 8, 200


@router.get("/")
def overview(user: CurrentUser, workspace: CurrentWorkspace) -> Response:
    in_use = set(list_folders(workspace.published))
    feeds = sorted(user.feeds(workspace), key=lambda feed: feed.name not in in_use)
    names = [feed.name for feed in feeds]
    # A run that waits for its files has no work folder yet, and may belong to a DAG of someone's own.
    is_waiting = has_deferred_tasks_outside([dag_id_of(name) for name in [*workspace.feeds, "progress"]])
    queues, at_work = read_queues(workspace, names), feeds_with_work(workspace)
    records = unfinished_runs(
        workspace, names if is_waiting else [n for n in names if n in at_work or queues[n].runs]
    )
    backfills = backfills_of(workspace, names, only_going=True)
    others = {name: _other_runs(queue, records, backfills) for name, queue in queues.items()}
    return page(
        "overview.html",
        workspace,
        feeds=feeds,
        faults=[fault for fault in workspace.faults if user.may_read(dag_id_of(fault.name))],
        backfills=backfills,
        queues=[(queues[name], count) for name, count in others.items() if count],
        runs=[view_run(workspace, record) for record in records[:_MAX_RUNS]],
        more_runs=len(records[_MAX_RUNS:]),
        sensors=[s for s in metadata.waiting_sensors() if user.may_read(s.dag_id, "XCOM")],
    )


def _other_runs(queue: Queue, records: Sequence[RunRecord], backfills: Sequence[BackfillRecord]) -> int:
    """How many of a feed's DAG runs have no line of their own, such as those of Airflow's own backfill."""
    shown_runs = {record.dag_run_id for record in records if record.pipeline == queue.feed}
    shown_runs |= {day.dag_run_id for b in backfills for day in b.days if day.feed == queue.feed}
    return sum(not run.is_stuck and run.run_id not in shown_runs for _, run in queue.runs)


@router.get("/pipelines/{pipeline}/summary")
def summary(feed: ReadableFeed, workspace: CurrentWorkspace) -> Response:
    """A feed's card. The overview fetches each apart, so that slow storage cannot hold up the bars."""
    days = last_weeks(workspace.today(), _OVERVIEW_WEEKS)
    return page(
        "summary.html",
        workspace,
        feed=feed,
        source=workspace.portable(source_of(workspace, feed).root),
        calendar=recent_calendar(workspace, feed, days, is_card=True),
        queue=read_queues(workspace, [feed.name])[feed.name],
        look_of=look_of,
    )


@router.get("/pipelines/{pipeline}")
def feed_page(
    feed: ReadableFeed,
    user: CurrentUser,
    workspace: CurrentWorkspace,
    year: Annotated[int | None, Query(ge=1, le=9999)] = None,
) -> Response:
    days = (date(year, 1, 1), date(year, 12, 31)) if year else last_weeks(workspace.today(), _YEAR_WEEKS)
    return page(
        "pipeline.html",
        workspace,
        feed=feed,
        readers=[reader.name for reader in workspace.feeds.readers_of(feed.name)],
        may_run=user.may_run(feed.name),
        queue=read_queues(workspace, [feed.name])[feed.name],
        calendar=recent_calendar(workspace, feed, days),
        backfills=backfills_of(workspace, [feed.name])[:_MAX_BACKFILLS],
        year=year,
        look_of=look_of,
    )


@router.get("/pipelines/{pipeline}/backfills/{backfill_id}")
def backfill_page(
    feed: ReadableFeed, backfill_id: str, user: CurrentUser, workspace: CurrentWorkspace
) -> Response:
    record = follow(workspace, require_backfill(workspace, feed, backfill_id))
    feeds = [name for name in dict.fromkeys(d.feed for d in record.days) if user.may_read(dag_id_of(name))]
    begun = sorted((d for d in record.days if d.state != "queued"), key=lambda day: day.state == "done")
    return page(
        "backfill.html",
        workspace,
        feed=feed,
        record=record,
        feeds=feeds,
        paused=[name for name, queue in read_queues(workspace, feeds).items() if queue.is_paused],
        may_run=user.may_run(feed.name),
        logs=log_addresses((dag_id_of(day.feed), day.dag_run_id) for day in begun[:_MAX_LOG_LINKS]),
    )


@router.get("/dag-run")
def dag_run_tab(user: CurrentUser, workspace: CurrentWorkspace, dag_id: str, run_id: str) -> Response:
    user.require_reading(dag_id)
    tasks = metadata.tasks_of(dag_id, run_id)
    # Someone's own DAG may run any feeds, also ones that this user may not see.
    feeds = [feed.name for feed in user.feeds(workspace)]
    own = [name for name in feeds if dag_id_of(name) == dag_id]
    found = [r for name in own or feeds for r in Catalog(workspace).runs(name, dag_run=(dag_id, run_id))]
    if tasks is None and not found:
        raise HTTPException(404, f"{shown(dag_id, 250)} has no run {shown(run_id, 250)}.")
    records = [record for record in found if record.action != "cleared"]
    queues = read_queues(workspace, own).values()
    return page(
        "dag_run.html",
        workspace,
        dag_id=dag_id,
        run_id=run_id,
        runs=[
            (view_run(workspace, record), _version_of(workspace, record)) for record in records[:_MAX_RUNS]
        ],
        more_runs=len(records[_MAX_RUNS:]),
        attempts=[record for record in found if record.action == "cleared"],
        stuck=[(q.feed, day) for q in queues for day, run in q.runs if run.run_id == run_id and run.is_stuck],
        sensors=metadata.sensors_of(dag_id, run_id) if user.may_read(dag_id, "XCOM") else [],
        tasks=tasks if user.may_read(dag_id, "TASK_INSTANCE") else None,
        is_over=tasks is None or tasks.has_ended,
        logs=log_addresses([(dag_id, run_id)]),
    )


def _version_of(workspace: Workspace, record: RunRecord) -> VersionView | None:
    feed = workspace.feed(record.pipeline)
    return view_version(workspace, feed, record.partition, record.version) if record.version else None


@router.get("/datasets/{pipeline}/{partition}")
def day_page(
    feed: ReadableFeed, partition: Partition, user: CurrentUser, workspace: CurrentWorkspace
) -> Response:
    day = read_day(workspace, feed, partition)
    return page(
        "dataset.html",
        workspace,
        feed=feed,
        partition=partition,
        day=day,
        may_run=user.may_run(feed.name),
        logs=log_addresses((record.dag_id, record.dag_run_id) for record in day.records),
    )


@router.get("/datasets/{pipeline}/{partition}/diff")
def diff_page(
    feed: ReadableFeed,
    partition: Partition,
    workspace: CurrentWorkspace,
    a: str | None = None,
    b: str | None = None,
) -> Response:
    history = History(workspace, feed.name, partition)
    try:
        versions, difference = history.describe(), history.diff(a, b)
    except (UsageError, InputError) as error:
        raise HTTPException(404, str(error)) from None
    return page(
        "diff.html", workspace, feed=feed, partition=partition, history=versions, difference=difference
    )


@router.get("/datasets/{pipeline}/{partition}/files/{name:path}")
def dataset_file(
    feed: ReadableFeed,
    partition: Partition,
    name: str,
    workspace: CurrentWorkspace,
    version: str | None = None,
) -> Response:
    return serve_file(workspace, feed.name, partition, name, version)


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404, "No such file.")
    return FileResponse(_STATIC[name], headers={"Cache-Control": "private, max-age=3600"})
