"""The source that follows a makeflow log."""

from __future__ import annotations

import time

import numpy as np

from tailrace.core.errors import InputError
from tailrace.core.storage.locations import PathLike, locate
from tailrace.progress.estimate import time_left
from tailrace.progress.jobs import Floats, Jobs
from tailrace.progress.records import parse_block
from tailrace.progress.snapshot import COMPLETE, FAILED, MAX_LISTED, Snapshot, per_minute
from tailrace.progress.tail import Tail
from tailrace.progress.workflow import Workflow

_MAX_COMMAND = 200
#: Above this many jobs an estimate is costly, and changes slowly: it stands until 1 % of it has passed.
_MANY_JOBS = 20_000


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
        except (InputError, FileNotFoundError):
            if self.path.exists():  # Asked only now, since `makeflow --clean` may delete it during a read.
                raise
            self._start_over()
            return Snapshot(str(self.path), message="the log does not exist yet")
        if self._at_last_event:
            now = self._workflow.last_time
        # The log's clock may be ahead of ours.
        return self._snapshot(max(time.time() if now is None else now, self._workflow.last_time))

    def _start_over(self) -> None:
        self._tail, self._workflow = Tail(self.path), Workflow()
        self._estimate: tuple[float, float] | None = None  # When it was made, and the seconds left then.

    def _read(self) -> None:
        if not self.path.is_file():
            cause = "expected a log file, not a folder or a pipe." if self.path.exists() else "no such file."
            raise InputError(self.path, cause)
        try:
            if self._tail.is_stale():
                self._start_over()
            for first_line, block in self._tail.read():
                for section in parse_block(self.path, first_line, block):
                    self._workflow.apply(section)
        except BaseException:
            self._start_over()  # Part of a block may have been applied.
            raise

    def _snapshot(self, now: float) -> Snapshot:
        workflow, name = self._workflow, str(self.path)
        state, counts, started_at = workflow.state, workflow.counts, workflow.started_at
        if started_at is None:
            return Snapshot(name, counts=counts, message="the log has no events yet")
        is_running = state == "running"
        if not is_running:
            now = workflow.end.time if workflow.end else workflow.last_time
        jobs, elapsed = workflow.jobs(now), max(now - started_at, 0.0)
        failed = jobs.having(FAILED)[:MAX_LISTED].tolist()
        message = "makeflow itself gave up; its output says why" if state == "failed" and not failed else ""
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
            eta_seconds=self._time_left(jobs, now) if is_running else 0.0 if state == "completed" else None,
            current_per_minute=workflow.current_rate() if is_running else None,
            average_per_minute=per_minute(workflow.completions, elapsed),
            categories=jobs.categories(),
            failed_nodes=failed,
            failed_commands={
                str(node): command[:_MAX_COMMAND].strip().decode(errors="replace")
                for node in failed
                if (command := workflow.commands.get(node))
            },
            message=message,
        )

    def _time_left(self, jobs: Jobs, now: float) -> float | None:
        if self._estimate and len(jobs.state) > _MANY_JOBS:
            made_at, seconds = self._estimate
            if 0 <= now - made_at < min(seconds / 100, 60):
                return seconds - (now - made_at)
        if self._history and len(jobs.state):
            left = time_left(jobs, _earlier_seconds(jobs, self._history), self._history.slots)
        else:
            left = time_left(jobs)
        self._estimate = None if left is None else (now, left)
        return left


def _earlier_seconds(jobs: Jobs, history: Jobs) -> Floats:
    """Each job's own earlier time if the workflow has the same jobs, or else its category's mean."""
    means = {category.name: category.mean_seconds for category in history.categories()}
    by_category = np.array([means.get(name) for name in jobs.category_names], float)[jobs.category]
    has_categories = len(jobs.category_names) > 1 and len(history.category_names) > 1
    if len(jobs.state) != len(history.state) or (has_categories and _names(jobs) != _names(history)):
        return by_category
    return np.where(history.state == COMPLETE, history.seconds, by_category)


def _names(jobs: Jobs) -> list[str]:
    return [jobs.category_names[code] for code in jobs.category.tolist()]
