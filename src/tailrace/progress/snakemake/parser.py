"""A Snakemake log as a snapshot, and whether its run is still going on."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Self

import numpy as np

from tailrace.progress import liveness
from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.log_parser import LogParser
from tailrace.progress.snakemake.errors import Origin
from tailrace.progress.snakemake.jobs import as_jobs, threads_by_rule
from tailrace.progress.snakemake.lines import LineReader
from tailrace.progress.snakemake.run import Job, Run
from tailrace.progress.snapshot import FAILED, MAX_LISTED, MAX_TEXT, Counts, Snapshot, first_few, per_minute
from tailrace.sdk.storage.locations import Location, file_info, list_names

LOG_ENDING = ".snakemake.log"
_TIME_IN_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}(\.\d+)?")
#: Snakemake writes its first line once it has read the Snakefile, which takes less than this many seconds.
_START_UP = 120
#: Seconds within which a Snakemake that outlives an error logs more, and a shared disk shows what it logged.
_SETTLING = 30
_NOTHING_LOGGED = (
    "the log shows no run. "
    "Snakemake 9 logs nothing with --quiet all or --list-rules, or if the Snakefile has an error"
)


class SnakemakeParser(LogParser):
    kind = "snakemake"
    closing_line = re.compile(rb"Complete log(?:\(s\))?: .*\.log$|Nothing to be done.*\.$")

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self._lines = LineReader(path, _time_in_name(path.name))
        # The workflow's `.snakemake`, if the log lies where Snakemake put it.
        self._home = path.parent.parent if path.parts[-3:-1] == (".snakemake", "log") else None
        self._writer = liveness.Writer(self.kind)
        self._last_locked: float | None = None

    @property
    def run(self) -> Run:
        return self._lines.run

    def parse(self, first_line: int, block: bytes) -> None:
        run = self.run
        self._lines.parse(block)
        if self.run is not run:  # The new run may be on another machine.
            self._writer = liveness.Writer(self.kind)

    # Whether the run is going on.

    def look_for_process(self) -> bool | None:
        if self._holds_locks():
            self._last_locked = time.monotonic()
        is_present = self._writer.is_present(self.path)
        if is_present or (is_present is False and (self._writer.was_seen or self._would_be_seen())):
            return is_present
        return False if self._has_lost_locks() else None

    def _would_be_seen(self) -> bool:
        """Whether a Snakemake that was alive would show among this machine's processes."""
        host = self._lines.host
        if self._home is None:
            # Captured output may come through a pipe, but Snakemake always has a log of its own open.
            return liveness.is_this_host(host) and not liveness.is_any_file_open(LOG_ENDING)
        if host:
            return liveness.is_this_host(host)
        # Before version 8 the log names no host. It must not be a copy that was put into a new `.snakemake`.
        file = file_info(self.path)
        is_just_created = not file.size and abs(file.modified - self.run.last_time) < 1
        return (is_just_created or (self._home / "incomplete").is_dir()) and liveness.was_written_here(
            self.path
        )

    def _is_folder_locked(self) -> bool:
        """On its way out, Snakemake empties the folder of locks. Version 9 removes it."""
        return self._home is not None and bool(list_names(self._home / "locks"))

    def _holds_locks(self) -> bool:
        return self.run.has_begun and self._is_folder_locked()

    def _has_lost_locks(self) -> bool:
        """Locks that were never there tell nothing, since a run may use `--nolock`."""
        if self._last_locked is None or self._is_folder_locked():
            return False
        return liveness.is_on_local_disk(self.path) or time.monotonic() - self._last_locked > _SETTLING

    def cause_of_death(self, silent_seconds: float) -> str | None:
        if self._shows_no_run():
            is_over = silent_seconds > _START_UP and not self.is_alive and not self._is_folder_locked()
            return _NOTHING_LOGGED if is_over or self.is_alive is False else None
        error, exit_origin = self._lines.error, self._lines.exit
        origin = exit_origin or (error.origin if error else None)
        if origin is None:
            return super().cause_of_death(silent_seconds)
        if self.is_alive is not False and self._may_outlive(origin):
            return None
        return error.text if error and not exit_origin else ""  # The failed jobs say it all.

    def _may_outlive(self, origin: Origin) -> bool:
        """Whether the run may be going on after the error that its log ends with."""
        if self._holds_locks() or (self.is_alive and self._writer.was_seen and not self._home):
            return True
        is_recent = time.time() - file_info(self.path).modified < _SETTLING
        if origin is Origin.SNAKEMAKE:
            return is_recent and bool(self.is_alive)
        if self.is_alive or (origin is Origin.ONE_JOB and is_recent):
            return True
        return not self._home and self.run.activity.in_use > 0  # With no locks to go by, jobs may be at work.

    def _shows_no_run(self) -> bool:
        lines = self._lines
        return not (self.run.has_begun or lines.is_planning or lines.has_preamble or lines.error)

    # Its place among the folder's other logs.

    @property
    def is_run(self) -> bool:
        return self.run.has_begun

    def is_passed_over_for(self, run: Self) -> bool:
        """Snakemake also writes a log when it is asked about a workflow, or finds the folder locked."""
        lines = self._lines
        if lines.is_chore:
            return True
        if lines.error and "cannot be locked" in lines.error.text:
            is_going_on = run.run.state == "running" and run.is_alive is not False
            return is_going_on or run.run.last_time >= int(self.run.started_at or 0)
        if not lines.is_planning or lines.has_preamble:
            return False
        # With no preamble to go by, `--dag` and the like show by leaving quietly and with no locks.
        has_left_quietly = self.is_alive is False and not lines.error and not self._is_folder_locked()
        return run._lines.has_preamble or has_left_quietly

    @property
    def is_ready_to_learn(self) -> bool:
        return self.run.has_begun

    @property
    def worth_as_history(self) -> float:
        """A rerun does only what was left, so the run that completed the most jobs tells the most."""
        return self.run.complete

    def jobs_as_history(self) -> Jobs | None:
        return super().jobs_as_history() if self.run.has_durations and self.has_job_times else None

    @property
    def has_job_times(self) -> bool:
        return self.run.has_timestamps or not self.run.jobs

    # The snapshot.

    def jobs(self, now: float) -> Jobs | None:
        if self.run.total is None:
            return None
        return as_jobs(self.run, now, threads_by_rule(self.earlier.run) if self.earlier else {})

    def describe(self, snapshot: Snapshot, jobs: Jobs | None) -> Snapshot:
        run = self.run
        snapshot = self._with_failures(replace(snapshot, restarts=run.restarts))
        if jobs is None:
            return replace(snapshot, message=snapshot.message or self._why_no_counts(snapshot))
        counts = Counts(*[*np.bincount(jobs.state, minlength=5).tolist(), len(jobs.state)])
        categories = sorted(jobs.categories(), key=lambda rule: jobs.category_names.index(rule.name))
        return replace(
            snapshot,
            counts=counts,
            share_done=counts.complete / counts.total if counts.total else float(snapshot.has_ended),
            current_per_minute=run.activity.current_rate(),
            average_per_minute=per_minute(counts.complete, snapshot.elapsed_seconds or 0),
            categories=[
                rule if run.has_durations else replace(rule, mean_seconds=None) for rule in categories
            ],
        )

    def _why_no_counts(self, snapshot: Snapshot) -> str:
        if snapshot.has_ended:
            return ""
        if self.run.jobs:
            return "the log has no totals, since Snakemake runs with --quiet"
        return _NOTHING_LOGGED if self._shows_no_run() else "Snakemake is planning its jobs"

    def _with_failures(self, snapshot: Snapshot) -> Snapshot:
        failed_jobs = [job for job in self.run.jobs.values() if job.state == FAILED][:MAX_LISTED]
        failed = {_name_of(job): job.details for job in failed_jobs}

        def detail(key: str) -> Iterator[tuple[str, str]]:
            return ((name, details[key]) for name, details in failed.items() if details.get(key))

        final_error = self._lines.final_error
        message = snapshot.message or (final_error.text if final_error else self.run.cause)
        if snapshot.state == "failed" and not failed and not message:
            message = "a job failed, but the log does not say which, as with --quiet rules"
        return replace(
            snapshot,
            failed_nodes=list(failed),
            failed_commands=dict(detail("shell")),
            failed_outputs={name: first_few(files.split(", ")) for name, files in detail("output")},
            failed_logs={name: list(map(self._located, files.split(", "))) for name, files in detail("log")},
            message=message,
        )

    def _located(self, file: str) -> str:
        """Snakemake names files from the workflow's folder, where the reader may not be."""
        return str(self._home.parent / file) if self._home else file


def _name_of(job: Job) -> str:
    """A rule and its wildcards tell a job from all others, such as `align[sample=b]`."""
    which = job.details.get("wildcards", f"job {job.id}")[:MAX_TEXT]
    return f"{job.rule}[{which}]" if job.rule and which else job.rule or which


def _time_in_name(name: str) -> float | None:
    """Snakemake names a log for the moment at which it began."""
    with suppress(ValueError, OverflowError):
        if match := _TIME_IN_NAME.match(name):
            return datetime.fromisoformat(match[0]).timestamp()
    return None
