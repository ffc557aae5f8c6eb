"""The partitions that no schedule will run, and that must not wait for a person to start a backfill."""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.decide import Cause, Recheck, needs_a_run
from tailrace.plan.sources import source_of
from tailrace.plan.status import FeedStatus, PartitionStatus, partition_states
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.storage.stored import Damaged, Stored

#: These may concern years of partitions at once, so only a backfill takes them.
_LEFT_TO_A_BACKFILL = (Cause.LOGIC_CHANGED, Cause.OPTIONS_CHANGED)


class LastLook(Stored):
    """What upkeep saw of a feed."""

    tokens: dict[str, str] | None = None  #: Of each partition's listing.
    alerted_after: str | None = None  #: The last partition before the silence that it has sent an alert for.

    @staticmethod
    def path(workspace: Workspace, feed: str) -> Location:
        return workspace.own_state("upkeep") / f"{feed}.json"

    @classmethod
    def of(cls, workspace: Workspace, feed: str) -> LastLook | None:
        with suppress(Damaged):
            return cls.read(cls.path(workspace, feed))
        return None


def late_partitions(
    workspace: Workspace, feed: Feed, last: LastLook | None
) -> tuple[list[str], dict[str, str]]:
    """Those that need a run and whose files have changed since the `last` look, or that are recent.

    Also returns the tokens for the next look.
    """
    period, now = feed.period, feed.period.now()
    days = workspace.settings.upkeep_days
    first = period.covering(workspace.today() - timedelta(days=days), now)[0] if days else now
    recent = set(period.between(first, period.last_ended()))
    statuses = FeedStatus(workspace, feed).all(recent if feed.fetch else ())
    takes_names = bool(feed.after) or feed.picks_up_arrivals(workspace.settings)
    late, tokens, seen = [], {}, last.tokens if last else None
    for status in statuses:
        name, decision = status.partition, status.decision
        is_ready = name < now if period.has(name) else takes_names or status.version is not None
        if status.token and is_ready and status.state != "running":
            tokens[name] = status.token
        elif seen and name in seen:
            tokens[name] = seen[name]
        has_changed = seen is not None and seen.get(name) != tokens.get(name)
        if not (is_ready and _can_be_run(status)):
            continue
        is_held = isinstance(decision, Recheck) and decision.cause is Cause.HELD
        is_recent = name in recent and decision.cause not in _LEFT_TO_A_BACKFILL
        if is_held or is_recent or (has_changed and decision.cause is not Cause.LOGIC_CHANGED):
            late.append(name)
    return late, tokens


def arrived_partitions(workspace: Workspace, feed: Feed) -> list[str]:
    """The partitions that a feed picks up by itself, and that are complete and need a run."""
    source = source_of(workspace, feed)

    def is_complete(partition: str) -> bool:
        try:
            return not source.listing(partition).unsettled(feed, workspace.settings.quiet_seconds)
        except (TailraceError, OSError):
            return True  # Its run fails with the cause, which is how people hear of it.

    statuses = partition_states(workspace, feed.name, undated=feed.is_scheduled)
    due = (s.partition for s in statuses if _can_be_run(s) and s.decision.cause not in _LEFT_TO_A_BACKFILL)
    return list(filter(is_complete, due))


def _can_be_run(status: PartitionStatus) -> bool:
    """A failed partition waits until its files or its feed change."""
    return needs_a_run(status.decision) and not status.failure and status.state != "running"
