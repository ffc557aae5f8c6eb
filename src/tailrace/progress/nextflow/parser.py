"""A Nextflow log as a snapshot, and whether its run is still going on."""

from __future__ import annotations

import re
import statistics
from collections import Counter
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tailrace.progress import liveness
from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.follower import ROTATION
from tailrace.progress.log_parser import LogParser
from tailrace.progress.nextflow.jobs import Step, as_jobs, slots_of, steps_of, unstarted
from tailrace.progress.nextflow.records import RecordReader
from tailrace.progress.nextflow.run import Process, Run, Task
from tailrace.progress.snapshot import (
    COMPLETE,
    FAILED,
    MAX_LISTED,
    MAX_TEXT,
    WAITING,
    Category,
    Counts,
    Snapshot,
    per_minute,
)
from tailrace.sdk.storage.locations import Location, file_info

_FINAL_COUNTS = {"succeeded", "cached", "failed", "ignored", "retries", "aborted"}


class NextflowParser(LogParser):
    kind = "nextflow"
    closing_line = re.compile(rb"Execution complete -- Goodbye$")

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self._records = RecordReader(lambda: file_info(self.path).modified)

    @property
    def run(self) -> Run:
        return self._records.run

    @property
    def last_progress(self) -> float:
        return self.run.last_progress

    def parse(self, first_line: int, block: bytes) -> None:
        self._records.parse(block)

    # Whether the run is going on.

    def look_for_process(self) -> bool | None:
        records, is_locked = self._records, self._is_cache_locked()
        # A resumed run takes the same lock, and rotates the log of the run that it resumes.
        if is_locked and not ROTATION.search(self.path.name):
            return True
        if records.pid and liveness.is_this_host(records.host):
            return liveness.is_process_alive(records.pid, file_info(self.path).modified)
        return False if is_locked is False else None

    def _is_cache_locked(self) -> bool | None:
        """Nextflow holds the lock from before it starts its processes until after its final counts."""
        session = self._records.session
        if not (isinstance(self.path, Path) and session and self.run.processes) or self.run.statistics:
            return None
        return liveness.is_locked(self.path.parent / ".nextflow" / "cache" / session / "db" / "LOCK")

    def cause_of_death(self, silent_seconds: float) -> str | None:
        cause, error = super().cause_of_death(silent_seconds), self._records.last_error
        return cause and f"{cause} or the script calls exit" + (
            f". Its last error was: {error}" if error else ""
        )

    # Its place among the folder's other logs.

    @property
    def is_run(self) -> bool:
        return self.run.state != "waiting" and not self._was_locked_out()

    def _was_locked_out(self) -> bool:
        return self.run.state == "failed" and "Unable to acquire lock on session" in self._records.cause

    def is_passed_over_for(self, run: Self) -> bool:
        if not self._was_locked_out():
            return True
        return run.run.state == "running" or run.run.last_time >= (self.run.started_at or 0)

    @property
    def is_ready_to_learn(self) -> bool:
        return bool(self.run.processes)

    def can_learn_from(self, earlier: Self) -> bool:
        """One folder may launch several pipelines, which often share a few processes."""
        return 2 * len(self.run.processes.keys() & earlier.run.processes.keys()) > len(self.run.processes)

    @property
    def worth_as_history(self) -> float:
        """Only a run that completed has the total. One that was mostly cached has few durations."""
        size = sum(process.size for process in self.run.processes.values())
        if self.run.state != "completed" or not size:
            return 0
        return 2 if 2 * len(self.run.all_tasks()) >= size else 1

    @cached_property
    def _steps(self) -> dict[str, Step]:
        """For the runs that learn from this one."""
        return steps_of(self.run)

    # The snapshot.

    def jobs(self, now: float) -> Jobs:
        if self.earlier is None or self.run.state != "running":
            return as_jobs(self.run, now, {}, slots_of(self.run, None))
        return as_jobs(self.run, now, self.earlier._steps, slots_of(self.run, self.earlier.run))

    def describe(self, snapshot: Snapshot, jobs: Jobs | None) -> Snapshot:
        run = self.run
        if run.state == "waiting":
            command = self._records.other_command
            message = (
                f"no run yet: this is the log of `{command}`" if command else "the log has no events yet"
            )
            return replace(snapshot, message=message)
        to_come = unstarted(run, self.earlier._steps) if self.earlier and not snapshot.has_ended else {}
        # A run that stopped early never got its later tasks, so its total stays unknown.
        has_total = bool(to_come) or snapshot.state == "completed"
        categories = [
            category
            for name, process in run.processes.items()
            if (category := _category(name, process, to_come.get(name, 0), has_total))
        ]
        snapshot = self._with_counts(snapshot, categories)
        assert snapshot.counts
        done, total = snapshot.counts.complete + snapshot.ignored, snapshot.counts.total
        return replace(
            self._with_failures(snapshot),
            share_done=1.0
            if snapshot.state == "completed"
            else done / total
            if has_total and total
            else None,
            current_per_minute=run.activity.current_rate(),
            average_per_minute=per_minute(
                snapshot.counts.complete - snapshot.cached, snapshot.elapsed_seconds or 0
            ),
            categories=categories[:MAX_LISTED],
            message=snapshot.message or self._message(has_total),
        )

    def _with_counts(self, snapshot: Snapshot, categories: list[Category]) -> Snapshot:
        final = self.run.statistics
        if not (snapshot.has_ended and final.keys() >= _FINAL_COUNTS):
            sums = [sum(astuple(category.counts)[field] for category in categories) for field in range(6)]
            cached, ignored = sum(c.cached for c in categories), sum(c.ignored for c in categories)
            return replace(
                snapshot, counts=Counts(*sums), cached=cached, ignored=ignored, restarts=self.run.retries
            )
        # Nextflow counts attempts, so its failures include those that were retried.
        complete, failed = final["succeeded"] + final["cached"], max(final["failed"] - final["retries"], 0)
        waiting = 0 if snapshot.state == "completed" else final.get("pending", 0)
        states = (waiting, 0, complete, failed, final["aborted"])
        return replace(
            snapshot,
            counts=Counts(*states, sum(states)),
            cached=final["cached"],
            ignored=min(final["ignored"], failed),
            restarts=final["retries"],
        )

    def _message(self, has_total: bool) -> str:
        if self.run.state != "running":
            return self._records.cause
        if not self.run.processes:
            return "Nextflow is starting"
        return "the total is that of an earlier run" if has_total else "no earlier run tells the total"

    def _with_failures(self, snapshot: Snapshot) -> Snapshot:
        tasks = sorted((t for t in self.run.all_tasks() if t.state == FAILED), key=lambda t: t.is_ignored)
        failed: dict[str, Task] = {}
        repeats: Counter[str] = Counter()
        for task in tasks[:MAX_LISTED]:
            repeats[name := task.name[:MAX_TEXT]] += 1
            failed[name if repeats[name] == 1 else f"{name} #{repeats[name]}"] = task
        commands = {name: task.command or self._command_in(task.folder) for name, task in failed.items()}
        return replace(
            snapshot,
            failed_nodes=list(failed),
            failed_commands={name: command for name, command in commands.items() if command},
            failed_folders={name: task.folder for name, task in failed.items() if task.folder},
        )

    def _command_in(self, folder: str) -> str:
        """Only the first fatal error quotes its command. A log cannot lead us out of its own folder."""
        if folder and isinstance(self.path, Path):
            with suppress(OSError, ValueError):
                script = Path(folder, ".command.sh").resolve()
                if script.is_relative_to(self.path.parent.resolve()) and script.is_file():
                    with script.open(errors="replace") as file:
                        return re.sub(r"\A#!.*\n", "", file.read(5 * MAX_TEXT)).strip()[:MAX_TEXT]
        return ""


def _category(name: str, process: Process, to_come: int, has_total: bool) -> Category | None:
    """None for a process with no tasks, of which a pipeline may have hundreds."""
    counts = Counts.of(
        [task.state for task in process.tasks] + [COMPLETE] * process.cached + [WAITING] * to_come
    )
    if not counts.total:
        return None
    ignored = sum(task.is_ignored and task.state == FAILED for task in process.tasks)
    seconds = [task.seconds for task in process.tasks if task.state == COMPLETE]
    share = (counts.complete + ignored) / counts.total if has_total else None
    mean = statistics.fmean(seconds) if seconds else None
    return Category(name[:MAX_TEXT], counts, share, mean, cached=process.cached, ignored=ignored)
