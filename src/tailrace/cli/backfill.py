"""`tailrace backfill`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tailrace.sdk.cli import Home, PipelineName, print_rows, progress_bar, say, show_log
from tailrace.sdk.errors import TailraceError, UsageError, shown

if TYPE_CHECKING:
    from tailrace.core.workspace.home import Workspace
    from tailrace.scheduling.backfill_plan import Plan
    from tailrace.scheduling.backfill_record import BackfillRecord
    from tailrace.scheduling.client import AirflowClient


def backfill(
    pipeline: PipelineName,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="The first day, such as 2026-01-01.")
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
    home: Home = None,
) -> None:
    """List the days that are missing, failed, stale or damaged, and have Airflow run just those.

    With no range, it takes every partition that needs a run. Feeds that are chained after this one follow.

    \b
    Example:
      tailrace backfill words --from 2026-01-01 --to 2026-12-31 --wait
    """
    from tailrace.core.workspace.home import open_workspace
    from tailrace.scheduling.backfill_control import start_backfill
    from tailrace.scheduling.backfill_plan import plan_backfill
    from tailrace.scheduling.client import AirflowClient
    from tailrace.scheduling.names import dag_id_of
    from tailrace.sdk.partitions import as_day
    from tailrace.sdk.summary import counted

    show_log()
    workspace = open_workspace(home)
    if cancel:
        if first or last or settings or reset_options or force or dry_run or wait:
            raise UsageError("--cancel takes a feed, and no other flag but --home.")
        _cancel(workspace, workspace.feed(pipeline).name)
        return
    for flag, text in (("--from", first), ("--to", last)):
        if text is not None and not as_day(text):
            raise UsageError(f"{flag} {shown(text)} is not a date such as 2026-01-31.")
    if first and last and first > last:
        raise UsageError(f"--from {first} is after --to {last}.")
    options = parse_settings(settings)
    plan = plan_backfill(workspace, pipeline, first, last, options, force=force, reset_options=reset_options)
    _show(plan)
    if dry_run or not (plan.days if wait else plan.needed):
        return
    client = AirflowClient.of(workspace)
    record = start_backfill(client, workspace, plan)
    dags = ", ".join(dict.fromkeys(dag_id_of(day.feed) for day in record.days))
    say(f"Airflow is running {counted(len(record.days), 'days')} in {dags}.")
    if wait:
        _conclude(_wait(client, workspace, record))


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    """The options that `--set` flags give."""
    for setting in (setting for setting in settings or [] if "=" not in setting):
        raise UsageError(f"--set {shown(setting)}: write it as KEY=VALUE.")
    pairs = (setting.split("=", 1) for setting in settings or [])
    return {key.strip().replace("-", "_"): value for key, value in pairs}


def _show(plan: "Plan") -> None:
    say(plan.overview)
    for day in (day for day in plan.left if day.state != "running" or plan.choices):
        why = day.detail.rstrip(".") or "run it afterwards"
        say(f"{day.feed} {day.partition} is {day.state}, and is left: {why}.")
    if plan.needed:
        is_chain = any(day.feed != plan.feed for day in plan.needed)
        columns = [*(["feed"] if is_chain else []), "partition", "state", "detail"]
        print_rows(columns, [[getattr(day, column) for column in columns] for day in plan.needed])


def _wait(client: "AirflowClient", workspace: "Workspace", record: "BackfillRecord") -> "BackfillRecord":
    from tailrace.scheduling.backfill_control import wait_for_backfill

    with progress_bar() as meter:
        meter.start(len(record.days), "days", record.feed)

        def show(now: "BackfillRecord") -> None:
            news = now.days_over - meter.done
            meter.advance(news)
            if news and not sys.stderr.isatty():
                say(str(meter))

        return wait_for_backfill(client, workspace, record, show)


def _conclude(record: "BackfillRecord") -> None:
    faults = [
        f"{day.feed + ' ' if day.feed != record.feed else ''}{day.partition}: "
        + (day.detail if day.state == "failed" else ": ".join(filter(None, [day.state, day.detail])))
        for day in record.days
        if day.state != "done"
    ]
    total = len(record.days)
    if faults:
        raise TailraceError("\n  ".join([f"{len(faults):,} of {total:,} days failed:", *faults]))
    say("The day is published." if total == 1 else f"All {total:,} days are published.")
    if warned := [f"{day.feed} {day.partition}" for day in record.days if day.has_warnings]:
        say(f"With warnings, which `tailrace status` lists: {', '.join(warned)}.")


def _cancel(workspace: "Workspace", feed: str) -> None:
    from tailrace.scheduling.backfill_control import cancel_backfill
    from tailrace.scheduling.backfill_record import recent_backfills
    from tailrace.scheduling.client import AirflowClient

    going = [record for record in recent_backfills(workspace) if record.feed == feed and not record.ended]
    after = [cancel_backfill(AirflowClient.of(workspace), workspace, record) for record in going]
    if any(record.cancelled_by for record in after):
        say("Cancelled. The days that are at work will finish, and no others start.")
    else:
        say(f"No backfill of {feed} is going on.")
