"""Watch several logs until each has a result: what `tailrace monitor` does between two screens."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

from tailrace.progress.goal import Goal, WorkFailed
from tailrace.progress.snapshot import Snapshot
from tailrace.progress.workflow_log import WorkflowLog
from tailrace.sdk.errors import InputError, TailraceError
from tailrace.sdk.summary import format_duration


class Watch:
    """A log that cannot be read does not hide the others: it is reported at once, and dropped."""

    def __init__(
        self,
        logs: Sequence[WorkflowLog],
        goal: Goal,
        *,
        min_tasks: int,
        wait_for_log: float,
        report: Callable[[TailraceError], None],
    ) -> None:
        self._goal, self._min_tasks, self._wait_for_log, self._report = goal, min_tasks, wait_for_log, report
        self._last_existed = dict.fromkeys(logs, time.monotonic())
        self._unreadable: list[TailraceError] = []
        self._failures: list[TailraceError] = []
        self.is_over = False

    def poll(self) -> list[Snapshot]:
        snapshots = [snapshot for log in list(self._last_existed) if (snapshot := self._read(log))]
        # Every log is judged again at each poll, since a failed run may be restarted while the others go on.
        self._failures, self.is_over = [], True
        for snapshot in snapshots:
            try:
                self.is_over &= self._goal.is_met(snapshot)
            except WorkFailed as failure:
                self._failures.append(failure)
        return snapshots

    def conclude(self) -> int:
        """Report the runs that failed, and return the exit status."""
        for failure in self._failures:
            self._report(failure)
        return max((error.exit_status for error in self._unreadable + self._failures), default=0)

    def _read(self, log: WorkflowLog) -> Snapshot | None:
        try:
            self._check_presence(log)
            snapshot = self._goal.without_earlier_run(log.poll())
        except InputError as error:
            del self._last_existed[log]
            self._unreadable.append(error)
            self._report(error)
            return None
        # With no share done, the total is only that of the tasks seen so far.
        total = snapshot.counts.total if snapshot.counts and snapshot.share_done is not None else math.inf
        return None if total < self._min_tasks else snapshot

    def _check_presence(self, log: WorkflowLog) -> None:
        if log.exists():
            self._last_existed[log] = time.monotonic()
        elif time.monotonic() - self._last_existed[log] >= self._wait_for_log:
            waited = f" after {format_duration(self._wait_for_log)}" if self._wait_for_log else ""
            missing = (
                "no makeflow log, no Nextflow log and no Snakemake log in this folder"
                if log.path.is_dir()
                else "no such file"
            )
            raise InputError(log.path, f"{missing}{waited}.")
