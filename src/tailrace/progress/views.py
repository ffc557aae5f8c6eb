"""A snapshot in words: a block for a terminal, one line for a task's log, and why it failed."""

from __future__ import annotations

import math
import time
from dataclasses import asdict

from tailrace.progress.snapshot import Category, Snapshot
from tailrace.sdk.errors import printable
from tailrace.sdk.summary import counted, format_duration

_NAMED_FAILURES = 10
_CATEGORY_HEADINGS = {"snakemake": "Rules", "nextflow": "Processes"}


def status(snapshot: Snapshot) -> str:
    return "silent" if snapshot.is_silent else snapshot.state


def ended_ago(snapshot: Snapshot) -> str:
    """Such as `3d 04h ago`, so that nobody takes an old log for today's. Empty until the work has ended."""
    return "" if snapshot.ended_at is None else f"{_seconds(max(time.time() - snapshot.ended_at, 0))} ago"


def tally(work: Snapshot | Category, noun: str = "") -> str:
    """Such as `3 of 8 jobs, 2 running`, or `3 jobs complete, 2 running` while the total is unknown."""
    counts = work.counts
    if counts is None:
        return ""
    number = counts.complete if work.share_done is None else counts.total
    jobs = counted(number, noun) if noun else f"{number:,}"
    parts = [f"{jobs} complete" if work.share_done is None else f"{counts.complete:,} of {jobs}"]
    others = {
        "cached": work.cached,
        "running": counts.running,
        "failed": counts.failed - work.ignored,
        "failed and ignored": work.ignored,
        "aborted": counts.aborted,
    }
    return ", ".join(parts + [f"{count:,} {name}" for name, count in others.items() if count])


def outlook(snapshot: Snapshot) -> str:
    """What a page shows beside the bar of work that has not ended, such as `about 5m 10s left`."""
    if not snapshot.is_watched:
        share = snapshot.share_done
        return "Stopped watching" + ("" if share is None else f" at {math.floor(100 * share + 1e-9)} %")
    if snapshot.state != "running":
        return ""
    if snapshot.is_silent:
        return "silent, time left unknown"
    if snapshot.eta_seconds is None:
        return "time left unknown"
    return "almost done" if snapshot.eta_seconds < 1 else f"about {_seconds(snapshot.eta_seconds)} left"


def one_line(snapshot: Snapshot) -> str:
    parts = [status(snapshot)]
    if ago := ended_ago(snapshot):
        parts.append(f"ended {ago}")
    if snapshot.counts:
        share = snapshot.share_done
        parts.append(tally(snapshot) if share is None else f"{_percent(share)} done ({tally(snapshot)})")
    if snapshot.current_per_minute:
        parts.append(f"{_rate(snapshot.current_per_minute)} jobs a minute")
    if snapshot.state == "running":
        parts.append(f"time left: {_seconds(snapshot.eta_seconds)}")
    if snapshot.message:
        parts.append(snapshot.message)
    return printable(f"{snapshot.name}: {', '.join(parts)}")


def failure(snapshot: Snapshot) -> str:
    """Why a run counts as failed or aborted, with its failed jobs."""
    counts, parts = snapshot.counts, []
    message = snapshot.message.rstrip(".")
    if snapshot.kind == "tailrace" and message:  # The cause, such as a check's figure and limit, says it all.
        return printable(f"{snapshot.name}: {message}.")
    if snapshot.state == "aborted":
        total = f" of {counts.total:,}" if counts and snapshot.share_done is not None else ""
        parts.append("aborted" + (f" with {counts.complete:,}{total} jobs done" if counts else ""))
    if counts and counts.failed:
        unstarted = f" and {counts.waiting:,} never started" if counts.waiting else ""
        parts.append(f"{counts.failed:,} of {counts.total:,} jobs failed ({_failed(snapshot)}){unstarted}")
    if message:
        parts.append(message)
    headline = f"{snapshot.name}: {'; '.join(parts) or snapshot.state}."
    return printable("\n  ".join([headline, *failure_details(snapshot)]))


def block(snapshot: Snapshot, *, by_category: bool = False, bar_width: int = 50) -> str:
    """The lines of `makeflow_monitor`, under the same labels, and a few more."""
    share, is_running = snapshot.share_done, snapshot.state == "running"
    state = status(snapshot) if share is None else f"{_bar(share, bar_width)} {status(snapshot)}"
    title = snapshot.kind.capitalize() or "Workflow"
    rows = [(title, snapshot.name), ("Status", ": ".join(filter(None, [state, snapshot.message])))]
    if snapshot.started_at is not None:
        times = f"start: {time.ctime(snapshot.started_at)}, elapsed: {_seconds(snapshot.elapsed_seconds)}"
        current = f"current: {_rate(snapshot.current_per_minute)}, " if is_running else ""
        rows.append(("Time", times + (f", left: {_seconds(snapshot.eta_seconds)}" if is_running else "")))
        if is_running:
            rows.append(("Last event", f"{_seconds(snapshot.idle_seconds)} ago"))
        elif ago := ended_ago(snapshot):
            rows.append(("Ended", ago))
        rows.append(("Tasks/Minute", f"{current}average: {_rate(snapshot.average_per_minute)}"))
    if snapshot.counts:
        tasks = ", ".join(f"{key}: {value}" for key, value in asdict(snapshot.counts).items())
        rows.append(("Tasks", tasks + (" so far" if share is None and is_running else "")))
    figures = {"Cached": snapshot.cached, "Restarts": snapshot.restarts, "Ignored": snapshot.ignored}
    rows += [(label, f"{figure:,}") for label, figure in figures.items() if figure]
    if snapshot.failed_nodes:
        rows += [("Failed", _failed(snapshot)), *(("", line) for line in failure_details(snapshot))]
    if by_category:
        width = max((len(category.name) for category in snapshot.categories), default=0)
        lines = (_category(category, width) for category in snapshot.categories)
        heading = _CATEGORY_HEADINGS.get(snapshot.kind, "Categories")
        rows += [("" if number else heading, line) for number, line in enumerate(lines)]
    return printable("\n".join(f"{label + ':' if label else '':>13} {text}" for label, text in rows))


def _category(category: Category, width: int) -> str:
    each = "" if category.mean_seconds is None else f", {format_duration(category.mean_seconds)} each"
    bar = "" if category.share_done is None else f"{_bar(category.share_done, 15)} "
    return f"{category.name:<{width}} {bar}{tally(category)}{each}"


def _seconds(seconds: float | None) -> str:
    """A figure that changes at each poll is easier to read without its fraction."""
    return "unknown" if seconds is None else format_duration(round(seconds))


def _failed(snapshot: Snapshot) -> str:
    named = snapshot.failed_nodes[:_NAMED_FAILURES]
    unnamed = (snapshot.counts.failed if snapshot.counts else 0) - len(named)
    noun = "" if not named or isinstance(named[0], str) else "nodes " if len(named) > 1 else "node "
    return noun + ", ".join(map(str, named)) + (f" and {unnamed:,} more" if unnamed > 0 else "")


def failure_details(snapshot: Snapshot) -> list[str]:
    """Lines with what is known of the first few failed jobs: command, outputs, work folder and logs."""
    lines = []
    for node in map(str, snapshot.failed_nodes[:_NAMED_FAILURES]):
        details = snapshot.failed_commands.get(node, "").splitlines()
        if outputs := snapshot.failed_outputs.get(node):
            details.append(f"was to make {outputs}")
        if folder := snapshot.failed_folders.get(node):
            details.append(f"work folder: {folder}")
        details += [f"log: {log}" for log in snapshot.failed_logs.get(node, ())]
        lines += [f"  {detail}" if number else f"{node}: {detail}" for number, detail in enumerate(details)]
    return lines


def _bar(share: float, width: int) -> str:
    filled = int(share * width)
    arrow = "=" * filled if share >= 1 or not filled else "=" * (filled - 1) + ">"
    return f"[{arrow:<{width}}] {_percent(share):>8}"


def _percent(share: float) -> str:
    # One job in a million still to do must not read as 100.00.
    return f"{100 * share if share >= 1 else min(100 * share, 99.99):.2f} %"


def _rate(per_minute: float | None) -> str:
    return "unknown" if per_minute is None else f"{per_minute:.2f}"
