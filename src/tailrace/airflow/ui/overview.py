"""The overview: what is running, what cannot be used, and a card for each feed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fastapi import APIRouter
from fastapi.responses import Response

from tailrace.airflow.alerts import make_notifier
from tailrace.airflow.compat.page_queries import has_deferred_tasks_outside
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.airflow.ui import metadata
from tailrace.airflow.ui.access import CurrentUser, CurrentWorkspace, ReadableFeed
from tailrace.airflow.ui.backfills import Queue, backfills_of, read_queues
from tailrace.airflow.ui.caching import remembered
from tailrace.airflow.ui.calendars import View, look_of, recent_calendar
from tailrace.airflow.ui.rendering import page
from tailrace.airflow.ui.runs import MAX_RUNS, feeds_with_work, unfinished_runs, view_run
from tailrace.config.workspace import Workspace
from tailrace.plan.sources import source_of
from tailrace.sdk.errors import UsageError
from tailrace.sdk.storage.locations import list_folders
from tailrace.store.backfill_records import BackfillRecord
from tailrace.store.catalog import Catalog
from tailrace.store.run_records import RunRecord

router = APIRouter()


@router.get("/")
def overview(user: CurrentUser, workspace: CurrentWorkspace) -> Response:
    feeds = user.feeds(workspace)
    names = [feed.name for feed in feeds]
    # A run that waits for its files has no work folder yet, and may belong to a DAG of someone's own.
    is_waiting = has_deferred_tasks_outside([dag_id_of(name) for name in [*workspace.feeds, "progress"]])
    queues, at_work = read_queues(workspace, names), feeds_with_work(workspace)
    records = unfinished_runs(
        workspace, names if is_waiting else [n for n in names if n in at_work or queues[n].runs]
    )
    backfills = backfills_of(workspace, names, only_going=True)
    others = {name: _other_runs(queue, records, backfills) for name, queue in queues.items()}
    unused = remembered(("unused", workspace.home), lambda: _never_used(workspace))
    return page(
        "overview.html",
        workspace,
        feeds=[feed for feed in feeds if feed.name not in unused],
        unused=[feed for feed in feeds if feed.name in unused],
        runnable=[feed.name for feed in feeds if not feed.after and user.may_run(feed.name)],
        landing=workspace.landing,
        problems=[problem for problem in workspace.problems if user.may_read(dag_id_of(problem.name))],
        notifier_errors=list(_notifier_errors(workspace)) if feeds else [],
        without_dag=[name for name, queue in queues.items() if not queue.has_dag],
        backfills=backfills,
        queues=[(queues[name], count) for name, count in others.items() if count],
        runs=[view_run(workspace, record) for record in records[:MAX_RUNS]],
        more_runs=len(records[MAX_RUNS:]),
        sensors=[s for s in metadata.waiting_sensors() if user.may_read(s.dag_id, "XCOM")],
    )


def _never_used(workspace: Workspace) -> set[str]:
    """The feeds with no settings, files, datasets or runs, other than those that the schedule skipped."""
    return {
        name
        for name in set(workspace.feeds) - {*workspace.settings.feeds, *list_folders(workspace.published)}
        if not list_folders(workspace.landing / name)
        and not any(
            run.source for run in Catalog(workspace).runs(name, states=["running", "failed"], limit=1)
        )
    }


def _notifier_errors(workspace: Workspace) -> Iterator[str]:
    for path, arguments in workspace.settings.notifiers.items():
        try:
            make_notifier(path, arguments)
        except UsageError as error:
            yield str(error)


def _other_runs(queue: Queue, records: Sequence[RunRecord], backfills: Sequence[BackfillRecord]) -> int:
    """How many of a feed's runs have no line of their own, such as those of Airflow's own backfill."""
    shown_runs = {record.dag_run_id for record in records if record.pipeline == queue.feed}
    days = [day for backfill in backfills for day in backfill.days if day.feed == queue.feed]
    shown_runs |= {day.dag_run_id for day in days}
    # A backfill's record learns the name of a day's run a moment after that has started.
    starting = {day.partition for day in days if not (day.dag_run_id or day.is_over)}
    started = sum(
        not run.is_stuck and run.run_id not in shown_runs and partition not in starting
        for partition, run in queue.runs
    )
    return started + sum(not run.backfill for run in queue.pending)


@router.get("/pipelines/{pipeline}/summary")
def summary(feed: ReadableFeed, workspace: CurrentWorkspace) -> Response:
    """A feed's card. The overview fetches each apart, so that slow storage cannot hold up the bars."""
    return page(
        "summary.html",
        workspace,
        feed=feed,
        source=workspace.portable(source_of(workspace, feed).root),
        calendar=recent_calendar(workspace, feed, View(is_card=True)),
        queue=read_queues(workspace, [feed.name])[feed.name],
        look_of=look_of,
    )
