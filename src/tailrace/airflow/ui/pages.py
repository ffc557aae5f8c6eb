"""The pages. None is async, so their I/O runs in threads."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import FileResponse, Response

from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.airflow.ui import metadata
from tailrace.airflow.ui.access import CurrentUser, CurrentWorkspace, Partition, ReadableFeed
from tailrace.airflow.ui.backfills import backfills_of, read_queues, require_backfill, undone_days
from tailrace.airflow.ui.calendars import Calendar, View, look_of, recent_calendar
from tailrace.airflow.ui.days import VersionView, allowed_erasure, read_day, readers_of, view_version
from tailrace.airflow.ui.files import serve_file
from tailrace.airflow.ui.rendering import page
from tailrace.airflow.ui.runs import MAX_RUNS, task_logs, view_run
from tailrace.airflow.ui.trends import table_of
from tailrace.config.workspace import Workspace
from tailrace.runner.backfills import follow
from tailrace.runner.history import History
from tailrace.sdk.errors import InputError, UsageError, shown
from tailrace.store.catalog import Catalog
from tailrace.store.run_records import RunRecord

router = APIRouter()

_STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_MAX_BACKFILLS, _MAX_LOG_LINKS = 8, 200


def _calendar(
    feed: ReadableFeed,
    workspace: CurrentWorkspace,
    year: Annotated[int | None, Query(ge=1001, le=9000)] = None,
    month: Annotated[int | None, Query(ge=1, le=12)] = None,
) -> Calendar:
    return recent_calendar(workspace, feed, View(year, month if year else None))


ChosenCalendar = Annotated[Calendar, Depends(_calendar)]


@router.get("/pipelines/{pipeline}")
def feed_page(calendar: ChosenCalendar, user: CurrentUser, workspace: CurrentWorkspace) -> Response:
    feed = calendar.feed
    return page(
        "pipeline.html",
        workspace,
        feed=feed,
        readers=[reader.name for reader in workspace.feeds.readers_of(feed.name)],
        may_run=user.may_run(feed.name),
        queue=read_queues(workspace, [feed.name])[feed.name],
        calendar=calendar,
        backfills=backfills_of(workspace, [feed.name])[:_MAX_BACKFILLS],
        look_of=look_of,
    )


@router.get("/pipelines/{pipeline}/values")
def values_page(calendar: ChosenCalendar, workspace: CurrentWorkspace) -> Response:
    return page(
        "values.html", workspace, feed=calendar.feed, calendar=calendar, rows=table_of(calendar.trends)
    )


@router.get("/pipelines/{pipeline}/values.csv")
def values_file(calendar: ChosenCalendar) -> Response:
    text = io.StringIO()
    # An apostrophe keeps a spreadsheet from running a figure's name as a formula.
    header = ["partition", *(re.sub(r"^(?=\s*[-+=@])", "'", trend.figure) for trend in calendar.trends)]
    csv.writer(text).writerows([header, *([name, *row] for name, row in table_of(calendar.trends).items())])
    headers = {"Content-Disposition": f'attachment; filename="{calendar.feed.name}.csv"'}
    return Response(text.getvalue(), media_type="text/csv", headers=headers)


@router.get("/pipelines/{pipeline}/backfills/{backfill_id}")
def backfill_page(
    feed: ReadableFeed, backfill_id: str, user: CurrentUser, workspace: CurrentWorkspace
) -> Response:
    record = follow(workspace, require_backfill(workspace, feed, backfill_id))
    feeds = [name for name in record.feeds if user.may_read(dag_id_of(name))]
    begun = sorted((d for d in record.days if d.state != "queued"), key=lambda day: day.state == "done")
    return page(
        "backfill.html",
        workspace,
        feed=feed,
        record=record,
        feeds=feeds,
        undone=undone_days(workspace, record),
        may_run=user.may_run(feed.name),
        logs=task_logs((dag_id_of(day.feed), day.dag_run_id) for day in begun[:_MAX_LOG_LINKS]),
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
        runs=[(view_run(workspace, record), _version_of(workspace, record)) for record in records[:MAX_RUNS]],
        more_runs=len(records[MAX_RUNS:]),
        attempts=[record for record in found if record.action == "cleared"],
        stuck=[(q.feed, day) for q in queues for day, run in q.runs if run.run_id == run_id and run.is_stuck],
        sensors=metadata.sensors_of(dag_id, run_id) if user.may_read(dag_id, "XCOM") else [],
        tasks=tasks if user.may_read(dag_id, "TASK_INSTANCE") else None,
        is_over=tasks is None or tasks.has_ended,
        logs=task_logs([(dag_id, run_id)]),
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
        readers=[one for one in readers_of(workspace, feed, partition) if user.may_read(dag_id_of(one[0]))],
        may_run=user.may_run(feed.name),
        may_erase=user.may_erase(feed.name),
        logs=task_logs((record.dag_id, record.dag_run_id) for record in day.records),
    )


@router.get("/datasets/{pipeline}/{partition}/erasure")
def erasure_page(
    feed: ReadableFeed, partition: Partition, user: CurrentUser, workspace: CurrentWorkspace
) -> Response:
    erasure = allowed_erasure(workspace, user, feed, partition)
    return page("erasure.html", workspace, feed=feed, partition=partition, erasure=erasure)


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
