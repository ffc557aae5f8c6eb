"""The routes under `/tailrace/`. All need a login. None is async, so their I/O runs in threads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_authenticated
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from starlette.exceptions import HTTPException as AnyHTTPException

from tailrace.airflow.ui import metadata
from tailrace.airflow.ui.access import CurrentReader, ReadablePipeline
from tailrace.airflow.ui.caching import remembered
from tailrace.airflow.ui.calendars import Calendar, last_weeks, read_calendar
from tailrace.airflow.ui.files import current_dataset, serve_file
from tailrace.airflow.ui.rendering import render
from tailrace.airflow.ui.runs import unfinished_runs, view_run
from tailrace.airflow.workspace import open_workspace
from tailrace.core.contract.partitions import as_day, check_partition
from tailrace.core.errors import UsageError, explain, shown
from tailrace.core.workspace.catalog import Catalog
from tailrace.core.workspace.checks import read_comparison
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.status import partition_states

_STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_OVERVIEW_WEEKS, _YEAR_WEEKS = 26, 53
_MAX_RUNS, _WATCHED_RUNS = 12, 50


def _explaining_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if cause := explain(error):
            raise HTTPException(503, cause) from error
        raise


def _partition(partition: str) -> str:
    try:
        return check_partition(partition)
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


Partition = Annotated[str, Depends(_partition)]

app = FastAPI(
    dependencies=[Depends(requires_authenticated()), Depends(_explaining_faults, scope="function")],
    openapi_url=None,
)


@app.exception_handler(AnyHTTPException)
def _refusal(request: Request, error: AnyHTTPException) -> Response:
    return render("error.html", error.status_code, status=error.status_code, message=error.detail)


@app.exception_handler(RequestValidationError)
def _bad_address(request: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    return render("error.html", 400, status=400, message=f"{fault['loc'][-1]}: {fault['msg']}.")


def _page(template: str, workspace: Workspace, **values: Any) -> Response:
    return render(template, timezone=workspace.settings.timezone, today=workspace.today(), **values)


def _described(workspace: Workspace, feed: str) -> Any:
    return replace(workspace.feed(feed).pipeline, name=feed)


def _calendar(workspace: Workspace, pipeline: str, days: tuple[date, date]) -> Calendar:
    """What runs do shows at once. Only a change in landing has to wait for the next survey."""
    runs = tuple((run.id, run.state) for run in Catalog(workspace).runs(pipeline, limit=_WATCHED_RUNS))
    return remembered((pipeline, days, runs), lambda: read_calendar(workspace, pipeline, *days))


@app.get("/")
def overview(reader: CurrentReader) -> Response:
    workspace, pipelines = open_workspace(), reader.pipelines()
    records = unfinished_runs(workspace, pipelines)
    sensors = [s for s in metadata.waiting_sensors() if reader.may_read(s.dag_id, DagAccessEntity.XCOM)]
    return _page(
        "overview.html",
        workspace,
        pipelines=[_described(workspace, name) for name in pipelines],
        runs=[view_run(workspace, record) for record in records[:_MAX_RUNS]],
        more_runs=len(records[_MAX_RUNS:]),
        sensors=sensors,
    )


@app.get("/pipelines/{pipeline}/summary")
def pipeline_summary(pipeline: ReadablePipeline) -> Response:
    """A pipeline's card. The overview fetches each apart, so that slow storage cannot hold up the bars."""
    workspace = open_workspace()
    calendar = _calendar(workspace, pipeline, last_weeks(workspace.today(), _OVERVIEW_WEEKS))
    return _page("summary.html", workspace, pipeline=_described(workspace, pipeline), calendar=calendar)


@app.get("/pipelines/{pipeline}")
def pipeline_page(
    pipeline: ReadablePipeline, year: Annotated[int | None, Query(ge=1, le=9999)] = None
) -> Response:
    workspace = open_workspace()
    days = (date(year, 1, 1), date(year, 12, 31)) if year else last_weeks(workspace.today(), _YEAR_WEEKS)
    calendar = _calendar(workspace, pipeline, days)
    return _page(
        "pipeline.html", workspace, pipeline=_described(workspace, pipeline), calendar=calendar, year=year
    )


@app.get("/dag-run")
def dag_run_tab(reader: CurrentReader, dag_id: str, run_id: str) -> Response:
    reader.require(dag_id)
    workspace, tasks = open_workspace(), metadata.tasks_of(dag_id, run_id)
    # Someone's own DAG may run a pipeline that this user may not see.
    records = [
        r for name in reader.pipelines() for r in Catalog(workspace).runs(name, dag_run=(dag_id, run_id))
    ]
    if tasks is None and not records:
        raise HTTPException(404, f"{shown(dag_id, 250)} has no run {shown(run_id, 250)}.")
    return _page(
        "dag_run.html",
        workspace,
        dag_id=dag_id,
        run_id=run_id,
        runs=[view_run(workspace, record) for record in records[:_MAX_RUNS]],
        more_runs=len(records[_MAX_RUNS:]),
        sensors=metadata.sensors_of(dag_id, run_id) if reader.may_read(dag_id, DagAccessEntity.XCOM) else [],
        tasks=tasks if reader.may_read(dag_id, DagAccessEntity.TASK_INSTANCE) else None,
        is_over=tasks is None or tasks.has_ended,
    )


@app.get("/datasets/{pipeline}/{partition}")
def dataset_page(pipeline: ReadablePipeline, partition: Partition) -> Response:
    workspace, day = open_workspace(), as_day(partition)
    statuses = partition_states(workspace, pipeline, (day, day) if day else None, undated=not day)
    status = next((status for status in statuses if status.partition == partition), None)
    records = Catalog(workspace).runs(pipeline, partition=partition, limit=_MAX_RUNS)
    if status is None and not records:
        raise HTTPException(404, f"{pipeline} has no partition {shown(partition, 120)}.")
    dataset = current_dataset(workspace, pipeline, partition)
    check = read_comparison(workspace, pipeline, dataset.manifest) if dataset else None
    run = status.run if status and status.state in ("running", "failed") else None
    return _page(
        "dataset.html",
        workspace,
        pipeline=_described(workspace, pipeline),
        partition=partition,
        status=status,
        run=view_run(workspace, run) if run else None,
        records=records,
        manifest=dataset.manifest if dataset else None,
        check=check,
    )


@app.get("/datasets/{pipeline}/{partition}/files/{name:path}")
def dataset_file(pipeline: ReadablePipeline, partition: Partition, name: str) -> Response:
    return serve_file(open_workspace(), pipeline, partition, name)


@app.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404, "No such file.")
    return FileResponse(_STATIC[name], headers={"Cache-Control": "private, max-age=3600"})
