"""A snapshot in words: a block for a terminal, one line for a task's log, and why it failed."""

from __future__ import annotations

import math
import time
from dataclasses import asdict

from tailrace.progress.snapshot import Category, Counts, Snapshot
from tailrace.sdk.errors import printable

_NAMED_FAILURES = 10


def duration(seconds: float | None) -> str:
    """The two largest units, such as `2h 05m`."""
    if seconds is None:
        return "unknown"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d {hours:02}h" if days else f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def outlook(snapshot: Snapshot) -> str:
    """What a page shows beside the bar of work that has not ended, such as `about 5m 10s left`."""
    if not snapshot.is_watched:
        share = snapshot.share_done
        return "Stopped watching" + ("" if share is None else f" at {math.floor(100 * share + 1e-9)} %")
    if snapshot.state != "running":
        return ""
    if snapshot.eta_seconds is None:
        return "time left unknown"
    return "almost done" if snapshot.eta_seconds < 1 else f"about {duration(snapshot.eta_seconds)} left"


def one_line(snapshot: Snapshot) -> str:
    parts: list[str] = [snapshot.state]
    if snapshot.counts and snapshot.share_done is not None:
        parts.append(f"{_percent(snapshot.share_done)} done ({_counts(snapshot.counts)})")
    if snapshot.current_per_minute:
        parts.append(f"{_rate(snapshot.current_per_minute)} jobs a minute")
    if snapshot.state == "running":
        parts.append(f"time left: {duration(snapshot.eta_seconds)}")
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
        parts.append(
            "aborted" + (f" with {counts.complete:,} of {counts.total:,} jobs done" if counts else "")
        )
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
    status = snapshot.state if share is None else f"{_bar(share, bar_width)} {snapshot.state}"
    title = "Snakemake" if snapshot.kind == "snakemake" else "Makeflow"
    rows = [(title, snapshot.name), ("Status", ": ".join(filter(None, [status, snapshot.message])))]
    if snapshot.started_at is not None:
        times = f"start: {time.ctime(snapshot.started_at)}, elapsed: {duration(snapshot.elapsed_seconds)}"
        current = f"current: {_rate(snapshot.current_per_minute)}, " if is_running else ""
        rows.append(("Time", times + (f", left: {duration(snapshot.eta_seconds)}" if is_running else "")))
        if is_running:
            rows.append(("Last event", f"{duration(snapshot.idle_seconds)} ago"))
        rows.append(("Tasks/Minute", f"{current}average: {_rate(snapshot.average_per_minute)}"))
    if snapshot.counts:
        rows.append(("Tasks", ", ".join(f"{key}: {value}" for key, value in asdict(snapshot.counts).items())))
    if snapshot.restarts:
        rows.append(("Restarts", f"{snapshot.restarts:,}"))
    if snapshot.failed_nodes:
        rows += [("Failed", _failed(snapshot)), *(("", line) for line in failure_details(snapshot))]
    if by_category:
        width = max((len(category.name) for category in snapshot.categories), default=0)
        lines = (_category(category, width) for category in snapshot.categories)
        heading = "Rules" if snapshot.kind == "snakemake" else "Categories"
        rows += [("" if number else heading, line) for number, line in enumerate(lines)]
    return printable("\n".join(f"{label + ':' if label else '':>13} {text}" for label, text in rows))


def _category(category: Category, width: int) -> str:
    each = "" if category.mean_seconds is None else f", {_mean(category.mean_seconds)} each"
    return f"{category.name:<{width}} {_bar(category.share_done, 15)} {_counts(category.counts)}{each}"


def _mean(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 10 else duration(seconds)


def _failed(snapshot: Snapshot) -> str:
    named = snapshot.failed_nodes[:_NAMED_FAILURES]
    unnamed = (snapshot.counts.failed if snapshot.counts else 0) - len(named)
    noun = "" if not named or isinstance(named[0], str) else "nodes " if len(named) > 1 else "node "
    return noun + ", ".join(map(str, named)) + (f" and {unnamed:,} more" if unnamed > 0 else "")


def failure_details(snapshot: Snapshot) -> list[str]:
    """Lines with the command, outputs and logs of the first few failed jobs, where those are known."""
    lines = []
    for node in map(str, snapshot.failed_nodes[:_NAMED_FAILURES]):
        details = snapshot.failed_commands.get(node, "").splitlines()
        if outputs := snapshot.failed_outputs.get(node):
            details.append(f"was to make {outputs}")
        details += [f"log: {log}" for log in snapshot.failed_logs.get(node, ())]
        lines += [f"  {detail}" if number else f"{node}: {detail}" for number, detail in enumerate(details)]
    return lines


def _counts(counts: Counts) -> str:
    others = {"running": counts.running, "failed": counts.failed, "aborted": counts.aborted}
    rest = (f"{count:,} {name}" for name, count in others.items() if count)
    return ", ".join([f"{counts.complete:,} of {counts.total:,}", *rest])


def _bar(share: float, width: int) -> str:
    filled = int(share * width)
    arrow = "=" * filled if share >= 1 or not filled else "=" * (filled - 1) + ">"
    return f"[{arrow:<{width}}] {_percent(share):>8}"


def _percent(share: float) -> str:
    # One job in a million still to do must not read as 100.00.
    return f"{100 * share if share >= 1 else min(100 * share, 99.99):.2f} %"


def _rate(per_minute: float | None) -> str:
    return "unknown" if per_minute is None else f"{per_minute:.2f}"
