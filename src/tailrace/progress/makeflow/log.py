"""The source that follows a makeflow log."""

from __future__ import annotations

import time
from dataclasses import replace

from tailrace.progress.estimate.forecast import Forecast
from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.makeflow.commands import LINE_BREAK
from tailrace.progress.makeflow.files import cleaned_outputs, targets_of
from tailrace.progress.makeflow.records import Parser
from tailrace.progress.makeflow.workflow import Workflow
from tailrace.progress.snapshot import (
    END_STATES,
    FAILED,
    MAX_LISTED,
    MAX_TEXT,
    Snapshot,
    first_few,
    per_minute,
)
from tailrace.progress.tail import Tail
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import PathLike, locate


class MakeflowLog:
    """Follow one log. Each poll reads only what was added, unless the file was truncated or replaced.

    `history` is the log of an earlier run of the same workflow, which sharpens the time left. With
    `at_last_event`, the present is the log's last timestamp, for replays.
    """

    def __init__(
        self, path: PathLike, *, history: PathLike | None = None, at_last_event: bool = False
    ) -> None:
        self.path = locate(path)
        self._at_last_event = at_last_event
        self._history: Jobs | None = None
        if history is not None:
            earlier = MakeflowLog(history)
            earlier._read()
            self._history = earlier._workflow.jobs(earlier._workflow.last_time)
        self._start_over()

    def poll(self, now: float | None = None) -> Snapshot:
        """The workflow's progress at `now` (Unix seconds). A log that does not exist yet is `waiting`."""
        try:
            self._read()
            return self._ended_snapshot() if self._has_ended() else self._snapshot(self._present(now))
        except (InputError, FileNotFoundError):
            # `makeflow --clean` may delete the log during a read, so this is not checked beforehand.
            if self.path.exists():
                raise
            self._start_over()
            return Snapshot(str(self.path), message="the log does not exist yet", kind="makeflow")

    def exists(self) -> bool:
        return self.path.exists()

    def _present(self, now: float | None) -> float:
        if self._at_last_event:
            return self._workflow.last_time
        # The log's clock may be ahead of ours.
        return max(time.time() if now is None else now, self._workflow.last_time)

    def _start_over(self) -> None:
        self._tail, self._parser, self._workflow = Tail(self.path), Parser(self.path), Workflow()
        self._forecast = Forecast(self._history, same_order=True)
        self._ended: Snapshot | None = None

    def _read(self) -> None:
        if not self.path.is_file():
            cause = "expected a log file, not a folder or a pipe." if self.path.exists() else "no such file."
            raise InputError(self.path, cause)
        try:
            if self._tail.is_stale():
                self._start_over()
            for first_line, block in self._tail.read():
                self._ended = None
                for section in self._parser.parse(first_line, block):
                    self._workflow.apply(section)
        except BaseException:
            self._start_over()  # Part of a block may have been applied.
            raise

    def _has_ended(self) -> bool:
        return self._workflow.state in END_STATES

    def _ended_snapshot(self) -> Snapshot:
        """Explaining a bad end reads the log a second time, so the result is kept until the log grows."""
        if self._ended is None:
            end = self._workflow.end
            self._ended = self._explained(self._snapshot(end.time if end else self._workflow.last_time))
        return self._ended

    def _explained(self, snapshot: Snapshot) -> Snapshot:
        if snapshot.failed_nodes:
            targets = targets_of(self.path, [int(node) for node in snapshot.failed_nodes])
            named = {str(node): first_few(names) for node, names in sorted(targets.items()) if names}
            return replace(snapshot, failed_outputs=named)
        if self._workflow.was_cleaned:
            deleted = cleaned_outputs(self.path) if snapshot.state == "completed" else None
            if deleted == []:  # Only intermediate files are gone, and the results stand.
                return snapshot
            which = f", which deleted {first_few(deleted)}" if deleted else ""
            message = f"the workflow was cleaned with makeflow --clean{which}, and no job has run since"
            state = "failed" if snapshot.state == "completed" else snapshot.state
            return replace(snapshot, state=state, eta_seconds=None, message=message)
        return replace(snapshot, message=self._why_it_failed()) if snapshot.state == "failed" else snapshot

    def _why_it_failed(self) -> str:
        """For a run that failed although none of its jobs did."""
        end, counts = self._workflow.end, self._workflow.counts
        if end is None or end.name == "FAILED":
            return "makeflow itself gave up; its output says why"
        unrun = (
            f"{counts.total - counts.complete:,} of {counts.total:,} jobs never ran"
            if counts
            else "no job ran"
        )
        return (
            f"{unrun}, although makeflow wrote COMPLETED. "
            "It does so when jobs ask for more cores, memory or disk than it may use"
        )

    def _snapshot(self, now: float) -> Snapshot:
        workflow, name = self._workflow, str(self.path)
        state, counts, started_at = workflow.state, workflow.counts, workflow.started_at
        if started_at is None:
            return Snapshot(name, counts=counts, message="the log has no events yet", kind="makeflow")
        is_running = state == "running"
        jobs, elapsed = workflow.jobs(now), max(now - started_at, 0.0)
        failed = jobs.having(FAILED)[:MAX_LISTED].tolist()
        left = self._forecast.seconds_left(jobs, now) if is_running else None
        message = ""
        if is_running and self._tail.unended_line.startswith((b"# COMPLETED", b"# FAILED", b"# ABORTED")):
            message = "the last line is an end marker, which counts once the line has an ending"
        return Snapshot(
            name,
            state,
            counts,
            share_done=counts.complete / counts.total if counts else None,
            started_at=started_at,
            elapsed_seconds=elapsed,
            idle_seconds=now - workflow.last_time if is_running else None,
            eta_seconds=0.0 if state == "completed" else left,
            current_per_minute=workflow.current_rate() if is_running else None,
            average_per_minute=per_minute(workflow.completions, elapsed),
            categories=jobs.categories(),
            failed_nodes=failed,
            failed_commands={
                str(node): command[:MAX_TEXT].strip().replace(LINE_BREAK, b"\n").decode(errors="replace")
                for node in failed
                if (command := workflow.commands.get(node))
            },
            message=message,
            kind="makeflow",
            restarts=workflow.restarts,
        )
