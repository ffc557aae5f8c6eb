"""All that `tailrace status` says of a workspace: the partitions, the gaps, and what cannot be used."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from tailrace.config.workspace import Workspace
from tailrace.plan.decide import Cause
from tailrace.plan.gaps import Gaps, find_gaps, unowned_data
from tailrace.plan.status import PartitionStatus, partition_states
from tailrace.sdk.errors import TailraceError, TransientError, explain
from tailrace.store.pending_runs import read_pending


@dataclass
class WorkspaceReport:
    workspace: Workspace
    statuses: list[PartitionStatus] = field(default_factory=list)
    gaps: dict[str, Gaps] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  #: Feeds that cannot be used, and data without a feed.

    def notes(self) -> list[str]:
        return [f"{feed}: {note}" for feed, gaps in self.gaps.items() for note in gaps.notes()]

    def for_a_person(self) -> list[str]:
        pending = {
            (feed, run.partition)
            for feed in self.gaps
            for run in read_pending(self.workspace, feed)
            if not run.blocked_by
        }
        partitions = [s for s in self.statuses if (s.feed, s.partition) not in pending and self._is_stuck(s)]
        return [
            *self.problems,
            *(f"{feed}: {gaps.silence()}" for feed, gaps in self.gaps.items() if gaps.is_overdue),
            *(f"{s.feed} {s.partition} is {s.state}: {s.detail}" for s in partitions),
        ]

    def _is_stuck(self, status: PartitionStatus) -> bool:
        if status.state != "missing":
            return status.state in ("failed", "held", "damaged", "stale")
        if status.decision.cause in (Cause.REJECTED, Cause.ROLLED_BACK, Cause.SOURCES_PENDING):
            return False
        period, patience = self.gaps[status.feed].period, self.workspace.settings.wait_minutes * 60
        return (
            period.has(status.partition)
            and period.bounds(status.partition)[1].timestamp() + patience < time.time()
        )


def survey_workspace(workspace: Workspace, only: str | None = None) -> WorkspaceReport:
    """With no feed named, one that cannot be used or read is listed as a problem, and hides no other."""
    report = WorkspaceReport(workspace)
    if only is None:
        report.problems += [*(problem.message for problem in workspace.problems), *unowned_data(workspace)]
    for feed in [workspace.feed(only)] if only else workspace.feeds.values():
        try:
            statuses = partition_states(workspace, feed.name)
            report.gaps[feed.name] = find_gaps(workspace, feed, [s.partition for s in statuses])
            report.statuses += statuses
        except (TailraceError, OSError) as error:
            if only or isinstance(error, TransientError):
                raise
            report.problems.append(f"{feed.name}: {explain(error)}")
    return report
