"""`tailrace backfill`."""

import sys
from collections import Counter
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from tailrace.core.errors import TailraceError, UsageError, shown
from tailrace.core.terminal import Home, PipelineName, print_rows, progress_bar, say, show_log

if TYPE_CHECKING:
    from tailrace.core.workspace.status import PartitionStatus
    from tailrace.scheduling.backfill import Backfill


def backfill(
    pipeline: PipelineName,
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day, such as 2026-01-01.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last day, which is included.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the days. Needs no Airflow.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress, and exit with the result.")] = False,
    home: Home = None,
) -> None:
    """List the days of a range that are missing, failed or stale, and have Airflow run just those.

    \b
    Example:
      tailrace backfill words --from 2026-01-01 --to 2026-12-31 --wait
    """
    from tailrace.core.workspace.home import open_workspace
    from tailrace.core.workspace.lateness import states_with_unfetched
    from tailrace.core.workspace.status import partition_states
    from tailrace.scheduling.backfill import Backfill
    from tailrace.scheduling.client import AirflowClient

    show_log()
    workspace, days = open_workspace(home), (_day("--from", first), _day("--to", last))
    if days[0] > days[1]:
        raise UsageError(f"--from {first} is after --to {last}.")
    states = states_with_unfetched(workspace, workspace.feed(pipeline), days)
    needed = [status for status in states if status.needs_a_run]
    say(_overview(states, (days[1] - days[0]).days + 1))
    for status in states:
        if status.state == "stale" and not status.needs_a_run:
            say(f"{status.partition} was made from an input named by hand, and is left: {status.detail}.")
    if needed:
        print_rows(["partition", "state", "detail"], [[s.partition, s.state, s.detail] for s in needed])
    running = [s for s in states if wait and s.state == "running" and s.run and s.run.dag_id]
    if dry_run or not (needed or running):
        return
    runs = Backfill(AirflowClient.of(workspace), workspace, pipeline)
    runs.submit(sorted(date.fromisoformat(status.partition) for status in needed + running))
    say(f"Airflow is running {len(runs.runs):,} days in {runs.dag_id}.")
    if wait:
        ended = _wait(runs)
        after = {status.partition: status for status in partition_states(workspace, pipeline, days)}
        _conclude(ended, after)


def _day(flag: str, text: str) -> date:
    from tailrace.core.contract.partitions import as_day

    if day := as_day(text):
        return day
    raise UsageError(f"{flag} {shown(text)} is not a date such as 2026-01-31.")


def _overview(states: "list[PartitionStatus]", days: int) -> str:
    counts: dict[str, int] = {
        **Counter(status.state for status in states),
        "with no data": days - len(states),
    }
    return (
        f"{days:,} days: " + ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) + "."
    )


def _wait(runs: "Backfill") -> dict[date, str]:
    with progress_bar() as meter:
        meter.start(len(runs.runs), "days", runs.dag_id)

        def show(done: int) -> None:
            news = done - meter.done
            meter.advance(news)
            if news and not sys.stderr.isatty():
                say(str(meter))

        return runs.wait(show)


def _conclude(ended: dict[date, str], after: "dict[str, PartitionStatus]") -> None:
    faults = []
    for day, run_state in sorted(ended.items()):
        status = after.get(day.isoformat())
        if status is None or status.state != "published":
            faults.append(f"{day}: {status.detail if status else 'its data is gone'}")
        elif run_state != "success":
            faults.append(f"{day}: published, but a task of its DAG run failed. Its log says why.")
    if faults:
        raise TailraceError("\n  ".join([f"{len(faults):,} of {len(ended):,} days failed:", *faults]))
    say(f"All {len(ended):,} days are published.")
