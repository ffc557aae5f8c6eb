"""`tailrace monitor`: follow makeflow, Snakemake and Nextflow workflows."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import typer

from tailrace.sdk.cli import say

if TYPE_CHECKING:
    from tailrace.progress import Snapshot

Show: TypeAlias = Callable[[Sequence["Snapshot"]], None]

_COLOURS = {"waiting": "yellow", "running": "cyan", "completed": "green", "failed": "red", "aborted": "red"}


def _print_help(context: typer.Context, wanted: bool) -> None:
    if wanted:
        print(context.get_help())
        raise typer.Exit


def monitor(
    logs: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="The workflows' folders or logs: paths or URLs."),
    ],
    output_format: Annotated[
        Literal["text", "json"],
        typer.Option("--format", "-f", help="json prints one object per log and line."),
    ] = "text",
    interval: Annotated[
        float,
        typer.Option("--interval", "-t", metavar="SECONDS", min=0, max=86400, help="Time between polls."),
    ] = 1.0,
    min_tasks: Annotated[
        int, typer.Option("--min-tasks", "-m", metavar="N", help="Leave out workflows of fewer tasks.")
    ] = 0,
    sort: Annotated[bool, typer.Option("--sort", "-S", help="Show the least complete first.")] = False,
    categories: Annotated[
        bool, typer.Option("--categories", "-P", help="Show progress by category, rule or process.")
    ] = False,
    hide_finished: Annotated[
        bool, typer.Option("--hide-finished", "-H", help="Hide workflows that have ended.")
    ] = False,
    once: Annotated[bool, typer.Option("--once", help="Read once, and do not wait for the end.")] = False,
    at_last_event: Annotated[
        bool, typer.Option("--at-last-event", help="Read once, as of the log's last timestamp.")
    ] = False,
    history: Annotated[
        str | None, typer.Option(metavar="LOG", help="An earlier run's log, for a better time left.")
    ] = None,
    started_after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Ignore runs that began before this (ISO 8601).")
    ] = None,
    stall: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Fail a workflow that is silent for this long.")
    ] = None,
    wait_for_log: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long a log may take to appear.")
    ] = 60,
    _help: Annotated[bool, typer.Option("-h", callback=_print_help, is_eager=True, hidden=True)] = False,
) -> None:
    """Follow makeflow, Snakemake and Nextflow workflows until each has ended.

    Exit status: 0 if none failed, 1 if one failed, was aborted or stalled, 2 if a log cannot be read.

    \b
    Example:
      tailrace monitor -P --history yesterday.makeflowlog align.mf.makeflowlog
      tailrace monitor -P ~/rnaseq
    """
    from tailrace.progress.goal import Goal, unix_time
    from tailrace.progress.watch import Watch
    from tailrace.progress.workflow_log import WorkflowLog

    once = once or at_last_event
    watch = Watch(
        [WorkflowLog(log, history=history, at_last_event=at_last_event) for log in dict.fromkeys(logs)],
        Goal(stall_seconds=stall, started_after=unix_time(started_after)),
        min_tasks=min_tasks,
        wait_for_log=0 if once else wait_for_log,
        report=lambda error: say(f"tailrace: {error}"),
    )
    is_live = output_format == "text" and sys.stdout.isatty() and not once
    with _live_view(categories) if is_live else _printed_view(output_format, categories) as show:
        while True:
            snapshots = [snapshot for snapshot in watch.poll() if not (hide_finished and snapshot.has_ended)]
            show(sorted(snapshots, key=lambda snapshot: snapshot.share_done or 0) if sort else snapshots)
            if once or watch.is_over:
                break
            time.sleep(interval)
    status = watch.conclude()
    if not snapshots and not status:
        say("No logs are left to show.")
    raise typer.Exit(status)


@contextmanager
def _printed_view(output_format: str, by_category: bool) -> Iterator[Show]:
    """Append each poll to the output. A workflow that has ended is printed once."""
    from tailrace.progress.views import block

    previous: list[Snapshot] = []

    def show(snapshots: Sequence[Snapshot]) -> None:
        for snapshot in snapshots:
            if snapshot.has_ended and snapshot in previous:
                continue
            if output_format == "json":
                print(json.dumps(snapshot.to_json()), flush=True)
            else:
                print(block(snapshot, by_category=by_category), end="\n\n", flush=True)
        previous[:] = snapshots

    yield show


@contextmanager
def _live_view(by_category: bool) -> Iterator[Show]:
    from rich.live import Live
    from rich.text import Text

    from tailrace.progress.views import block

    def draw(snapshot: Snapshot) -> Text:
        text = Text(
            block(snapshot, by_category=by_category, bar_width=max(10, min(live.console.width - 36, 55)))
        )
        text.highlight_regex(r"(?m)^[ \w/]{12}:", "bold")
        text.highlight_regex(
            r"(?<=\[)[=>]+(?= *\])", "yellow" if snapshot.is_silent else _COLOURS[snapshot.state]
        )
        return text

    with Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty()) as live:
        yield lambda snapshots: live.update(Text("\n\n").join(map(draw, snapshots)), refresh=True)
