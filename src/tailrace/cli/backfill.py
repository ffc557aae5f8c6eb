"""`tailrace backfill`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tailrace.sdk.cli import Home, PipelineName, print_rows, progress_bar, say, show_log
from tailrace.sdk.errors import TailraceError, UsageError, shown

if TYPE_CHECKING:
    from tailrace.config.workspace import Workspace
    from tailrace.plan.backfill import Plan
    from tailrace.store.backfill_records import BackfillRecord


def backfill(
    pipeline: PipelineName,
    first: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="DATE", help="The first day, such as 2026-01-01, or an hour, week or month."
        ),
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="The last day, which is included.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set an option. Reruns keep it.")
    ] = None,
    reset_options: Annotated[
        bool, typer.Option("--reset-options", help="Forget the options that earlier runs set.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Recompute the days that are current too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the days. Needs no Airflow.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress, and exit with the result.")] = False,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Cancel the feed's backfills that are going on, and start none.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Roll back every day that the latest backfill changed.")
    ] = False,
    home: Home = None,
) -> None:
    """List the days that are missing, failed, stale or damaged, and have Airflow run just those.

    With no range, it takes every partition that needs a run. Feeds that are chained after this one follow.

    \b
    Example:
      tailrace backfill words --from 2026-01-01 --to 2026-12-31 --wait
    """
    from tailrace.airflow.scheduling.dag_runs import require_airflow
    from tailrace.airflow.scheduling.names import dag_id_of
    from tailrace.config.workspace import open_workspace
    from tailrace.plan.backfill import plan_backfill
    from tailrace.runner.backfills import start_backfill
    from tailrace.sdk.summary import counted

    show_log()
    workspace = open_workspace(home)
    feed = workspace.feed(pipeline)
    if cancel or undo:
        if first or last or settings or reset_options or force or dry_run or wait or (cancel and undo):
            raise UsageError(
                f"--{'cancel' if cancel else 'undo'} takes a feed, and no other flag but --home."
            )
        (_cancel if cancel else _undo)(workspace, feed.name)
        return
    options = parse_settings(settings)
    plan = plan_backfill(workspace, pipeline, first, last, options, force=force, reset_options=reset_options)
    _show(plan)
    if dry_run or not (plan.days if wait else plan.needed):
        return
    require_airflow(workspace, pipeline)
    record = start_backfill(workspace, plan)
    dags = ", ".join(map(dag_id_of, record.feeds))
    say(f"Airflow is running {counted(len(record.days), feed.period.plural)} in {dags}.")
    if wait:
        _conclude(_wait(workspace, record))


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    """The options that `--set` flags give."""
    if malformed := [setting for setting in settings or [] if "=" not in setting]:
        raise UsageError(f"--set {shown(malformed[0])}: write it as KEY=VALUE.")
    pairs = (setting.split("=", 1) for setting in settings or [])
    return {key.strip().replace("-", "_"): value for key, value in pairs}


def _show(plan: "Plan") -> None:
    say(plan.overview)
    for day in plan.left:
        say(f"{day.feed} {day.partition} is {day.state}, and is left: {day.detail.rstrip('.')}.")
    if plan.needed:
        is_chain = any(day.feed != plan.feed for day in plan.needed)
        columns = [*(["feed"] if is_chain else []), "partition", "state", "detail"]
        print_rows(columns, [[getattr(day, column) for column in columns] for day in plan.needed])


def _wait(workspace: "Workspace", record: "BackfillRecord") -> "BackfillRecord":
    from tailrace.runner.backfills import wait_for_backfill

    said: set[str] = set()
    with progress_bar() as meter:
        meter.start(len(record.days), "days", record.feed)

        def show(now: "BackfillRecord") -> None:
            news = now.days_over - meter.done
            meter.advance(news)
            if news and not sys.stderr.isatty():
                say(str(meter))
            for reason in {day.detail for day in now.days if day.state == "queued" and day.detail} - said:
                said.add(reason)
                say(f"Waiting: {reason}")

        return wait_for_backfill(workspace, record, show)


def _conclude(record: "BackfillRecord") -> None:
    problems = [
        f"{day.feed + ' ' if day.feed != record.feed else ''}{day.partition}: "
        + (day.detail if day.state == "failed" else ": ".join(filter(None, [day.state, day.detail])))
        for day in record.days
        if day.state != "done"
    ]
    total = len(record.days)
    if problems:
        raise TailraceError("\n  ".join([f"{len(problems):,} of {total:,} days failed:", *problems]))
    say("The day is published." if total == 1 else f"All {total:,} days are published.")
    if warned := [f"{day.feed} {day.partition}" for day in record.days if day.has_warnings]:
        say(f"With warnings, which `tailrace status` lists: {', '.join(warned)}.")


def _cancel(workspace: "Workspace", feed: str) -> None:
    from tailrace.runner.backfills import cancel_backfill
    from tailrace.store.backfill_records import recent_backfills

    going = [record for record in recent_backfills(workspace) if record.feed == feed and not record.ended]
    if [record for record in going if cancel_backfill(workspace, record).cancelled_by]:
        say("Cancelled. The days that are at work will finish, and no others start.")
    else:
        say(f"No backfill of {feed} is going on.")


def _undo(workspace: "Workspace", feed: str) -> None:
    from tailrace.runner.backfills import latest_to_undo, undo_backfill

    days = undo_backfill(workspace, latest_to_undo(workspace, feed))
    print_rows(["feed", "partition", "detail"], [[day.feed, day.partition, day.detail] for day in days])
    if failed := sum(day.state == "failed" for day in days):
        raise TailraceError(f"{failed:,} of {len(days):,} days could not be rolled back.")
