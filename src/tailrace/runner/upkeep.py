"""Ask for the runs that no schedule makes, and notice the feeds that have fallen silent."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.gaps import find_gaps
from tailrace.plan.upkeep import LastLook, arrived_partitions, late_partitions
from tailrace.store.locks import update_shared
from tailrace.store.pending_runs import PendingRun, ask_for_runs, read_pending


def queue_late_partitions(workspace: Workspace, feed: Feed) -> list[str]:
    pending = _pending(workspace, feed)
    late, tokens = late_partitions(workspace, feed, LastLook.of(workspace, feed.name))
    queued = _ask(workspace, feed, late, pending)
    # One that was passed over may have changed after its run began, so it is looked at again.
    _remember(
        workspace,
        feed,
        lambda look: setattr(
            look, "tokens", {p: t for p, t in tokens.items() if p not in {*late} - {*queued}}
        ),
    )
    return queued


def queue_arrivals(workspace: Workspace, feed: Feed) -> list[str]:
    pending = _pending(workspace, feed)
    return _ask(workspace, feed, arrived_partitions(workspace, feed), pending)


def _pending(workspace: Workspace, feed: Feed) -> set[str]:
    """Read before the partitions' states, so that a run that ends in between is not asked for again."""
    return {run.partition for run in read_pending(workspace, feed.name) if run.not_before == 0 or run.run}


def _ask(workspace: Workspace, feed: Feed, partitions: Sequence[str], pending: set[str]) -> list[str]:
    new = [partition for partition in partitions if partition not in pending]
    ask_for_runs(workspace, feed.name, [PendingRun(partition=partition) for partition in new])
    return new


def check_silence(workspace: Workspace, feed: Feed, alert: Callable[[str], object]) -> str | None:
    """Say why a feed is overdue, if it is. `alert` gets that once for each silence."""
    gaps = find_gaps(workspace, feed)
    silence = gaps.silence() if gaps.is_overdue else None
    look = LastLook.of(workspace, feed.name)
    if silence and (look is None or look.alerted_after != str(gaps.last)):
        alert(silence)
        _remember(workspace, feed, lambda look: setattr(look, "alerted_after", str(gaps.last)))
    return silence


def _remember(workspace: Workspace, feed: Feed, edit: Callable[[LastLook], object]) -> None:
    def change(_: bytes | None) -> bytes:
        look = LastLook.of(workspace, feed.name) or LastLook()
        edit(look)
        return look.to_json().encode()

    update_shared(workspace, LastLook.path(workspace, feed.name), change)
