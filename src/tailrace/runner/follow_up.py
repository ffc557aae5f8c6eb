"""The runs that a change of one partition calls for: of the feeds that read it, and of later checks."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.checks import limits_of, look_back
from tailrace.plan.decide import Cause, Recheck, decide, needs_a_run
from tailrace.plan.observe import Survey
from tailrace.plan.recipes import Request
from tailrace.plan.sources import DatasetSource
from tailrace.plan.status import partition_status
from tailrace.runner.waiting import find_delay
from tailrace.store.pending_runs import PendingRun, ask_for_runs, read_pending


def mark_downstream_pending(workspace: Workspace, feed: str, partitions: set[str]) -> None:
    for reader in workspace.feeds.readers_of(feed):
        survey, runs = Survey(workspace, reader), []
        assert isinstance(survey.source, DatasetSource)
        busy = {
            run.partition for run in read_pending(workspace, reader.name) if run.state in ("started", "begun")
        }
        for name in survey.source.reading((feed, partition) for partition in partitions):
            request = Request(name, is_automatic=True)
            seen = survey.observe(request)
            decision = decide(seen.state, request)
            if seen.found and decision.cause is Cause.SOURCES_PENDING:
                runs.append(PendingRun(partition=name, not_before=seen.found.listing.waits_until))
            # A run that is at work may have read the version before.
            elif name in busy or (needs_a_run(decision) and decision.cause is not Cause.LOGIC_CHANGED):
                runs.append(PendingRun(partition=name))
        ask_for_runs(workspace, reader.name, runs)


def due_rechecks(workspace: Workspace, feed: Feed, partitions: set[str]) -> Iterator[str]:
    """The partitions, from these on, whose checks can and must be made again. Oldest first."""
    reach = max(look_back(feed, limits_of(feed, feed.options()[0])), bool(feed.pipeline.check))
    if not reach:
        return
    survey, pending = Survey(workspace, feed), {run.partition for run in read_pending(workspace, feed.name)}
    stored, near = survey.stored, set[str]()
    for partition in filter(feed.period.has, partitions):
        good = 0
        for name in islice(stored.periods, bisect_left(stored.periods, partition), None):
            near.add(name)
            if (good := good + (name != partition and bool(stored.ledger(name).current))) == reach:
                break
    for name in sorted(near - pending):
        request = Request(name, is_automatic=True)
        seen = Survey(workspace, feed).observe(request)  # Afresh, since the caller may have run the last one.
        is_due = seen.checker and isinstance(decide(seen.state, request), Recheck)
        if seen.checker and is_due and not find_delay(workspace, feed, name, seen.checker.wanted):
            # A failed one waits until its files or its feed change, or each failure would ask for the next.
            status = partition_status(workspace, feed, name)
            if not (status and status.failure):
                yield name
