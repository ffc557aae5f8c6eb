"""One Snakemake log, read as it grows, and its snapshot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import numpy as np

from tailrace.progress.estimate.forecast import Forecast
from tailrace.progress.snakemake.jobs import as_jobs, threads_by_rule
from tailrace.progress.snakemake.parser import Parser
from tailrace.progress.snakemake.run import Job, Run
from tailrace.progress.snapshot import (
    COMPLETE,
    FAILED,
    MAX_LISTED,
    MAX_TEXT,
    RATE_EVENTS,
    Counts,
    Snapshot,
    first_few,
    per_minute,
)
from tailrace.progress.tail import Tail
from tailrace.sdk.storage.locations import Location, file_info

_TIME_IN_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}(\.\d+)?")
_ZONE_STEP, _MAX_ZONE_GAP = 15 * 60, 26 * 3600
_WRITE_DELAY = 10  # Seconds by which the file's time may differ from the timestamp that was written last.
#: Snakemake writes its first line once it has read the Snakefile, which takes less than this many seconds.
_START_UP = 120
_NOTHING_LOGGED = (
    "Snakemake 9 logs nothing with --quiet all or --list-rules, or if the Snakefile has an error"
)


class LogFile:
    def __init__(self, path: Location) -> None:
        self.path = path
        # The workflow's folder, if the log lies where Snakemake put it.
        self._folder = path.parent.parent.parent if path.parts[-3:-1] == (".snakemake", "log") else None
        self._zone_gap: float | None = None
        self._modified = 0.0
        self.learn_from(None)
        self._start_over()

    def _start_over(self) -> None:
        self._tail, self.parser = Tail(self.path), Parser(self.path, _time_in_name(self.path.name))

    @property
    def run(self) -> Run:
        return self.parser.run

    def learn_from(self, earlier: Run | None) -> None:
        """Take the durations and threads of the rules from an earlier run."""
        earlier = earlier if earlier and earlier.has_durations else None
        self._threads_earlier = threads_by_rule(earlier) if earlier else {}
        jobs = as_jobs(earlier, earlier.last_time, {}) if earlier else None
        self._forecast = Forecast(jobs, same_order=False)

    def read(self) -> None:
        # After an error of its own in mid-run, Snakemake logs no end, but it does give up its locks.
        # They are checked before the read, so that the log is known to be whole if they are gone.
        was_unlocked = self.run.state == "running" and self._locks() == []
        try:
            if self._tail.is_stale():
                self._start_over()
            for _, block in self._tail.read():
                self.parser.parse(block)
        except BaseException:
            self._start_over()  # Part of a block may have been applied.
            raise
        self._modified = file_info(self.path).modified
        self._find_zone_gap()
        if self.parser.error and (was_unlocked or not self._has_work_in_hand()):
            self.run.end("failed", self.parser.error)

    def _has_work_in_hand(self) -> bool:
        """An error before the first job or after the last one is Snakemake's own, and ends the run."""
        complete = sum(job.state == COMPLETE for job in self.run.jobs.values())
        return self.run.state == "running" and self.run.has_begun and complete != self.run.total

    def _locks(self) -> list[Location] | None:
        """The files by which a running Snakemake locks its folder. None if that cannot be told."""
        folder = self._folder / ".snakemake" / "locks" if self._folder else None
        return list(folder.iterdir()) if folder and folder.is_dir() else None

    def _find_zone_gap(self) -> None:
        """The log's times name no zone. The file's own time shows how far its zone is from ours."""
        gap = self._modified - self.run.last_time
        nearest = round(gap / _ZONE_STEP) * _ZONE_STEP
        if self._zone_gap is None and abs(gap) < _MAX_ZONE_GAP and abs(gap - nearest) < _WRITE_DELAY:
            self._zone_gap = nearest

    def snapshot(self, name: str, now: float | None) -> Snapshot:
        """At `now`, in Unix seconds, or else at the log's last timestamp."""
        run, gap = self.run, self._zone_gap or 0
        is_running = run.state == "running"
        # Until it has a timestamp, a log is as old as its file.
        started_at, last_time = run.started_at or self._modified, run.last_time or self._modified
        present = max(now - gap, last_time) if is_running and now is not None else last_time
        snapshot = Snapshot(
            name,
            run.state,
            started_at=started_at + gap,
            elapsed_seconds=present - started_at,
            idle_seconds=present - last_time if is_running else None,
            message=run.cause,
            kind="snakemake",
            restarts=run.restarts,
        )
        snapshot = self._with_failures(snapshot)
        if run.total is not None:
            return self._with_counts(snapshot, present)
        return self._without_counts(snapshot) if is_running else snapshot

    def _without_counts(self, snapshot: Snapshot) -> Snapshot:
        if self.run.jobs:
            return replace(snapshot, message="the log has no totals, since Snakemake runs with --quiet")
        if self.parser.is_planning or self.parser.has_preamble:
            return replace(snapshot, message="Snakemake is planning its jobs")
        message = f"the log shows no run. {_NOTHING_LOGGED}"
        if (snapshot.idle_seconds or 0) > _START_UP and not self._locks():
            return replace(snapshot, state="failed", idle_seconds=None, message=message)
        return replace(snapshot, message=message)

    def _with_counts(self, snapshot: Snapshot, now: float) -> Snapshot:
        jobs, is_running = as_jobs(self.run, now, self._threads_earlier), snapshot.state == "running"
        counts = Counts(*[*np.bincount(jobs.state, minlength=5).tolist(), len(jobs.state)])
        left = self._forecast.seconds_left(jobs, now) if is_running and counts.total else None
        categories = sorted(jobs.categories(), key=lambda rule: jobs.category_names.index(rule.name))
        return replace(
            snapshot,
            counts=counts,
            share_done=counts.complete / counts.total if counts.total else float(not is_running),
            eta_seconds=0.0 if snapshot.state == "completed" else left,
            current_per_minute=self._current_rate() if is_running else None,
            average_per_minute=per_minute(counts.complete, snapshot.elapsed_seconds or 0),
            categories=[c if self.run.has_durations else replace(c, mean_seconds=None) for c in categories],
        )

    def _current_rate(self) -> float | None:
        window = list(self.run.recent)[-RATE_EVENTS:]
        completions = sum(is_completion for _, _, is_completion in window[1:])
        return per_minute(completions, window[-1][0] - window[0][0]) if window else None

    def _with_failures(self, snapshot: Snapshot) -> Snapshot:
        failed = {_name_of(job): job.details for job in self._failed_jobs()}

        def detail(key: str) -> Iterator[tuple[str, str]]:
            return ((name, details[key]) for name, details in failed.items() if details.get(key))

        message = snapshot.message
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

    def _failed_jobs(self) -> list[Job]:
        return [job for job in self.run.jobs.values() if job.state == FAILED][:MAX_LISTED]

    def _located(self, file: str) -> str:
        """Snakemake names files from the workflow's folder, where the reader may not be."""
        return str(self._folder / file) if self._folder else file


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
