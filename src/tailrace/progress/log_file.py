"""One workflow log of any kind, read as it grows, and its snapshot."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from tailrace.progress.estimate.forecast import Forecast
from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.log_parser import LogParser
from tailrace.progress.snapshot import COMPLETE, RUNNING, Counts, Snapshot
from tailrace.progress.tail import Tail
from tailrace.sdk.storage.locations import Location, file_info

_ZONE_STEP, MAX_ZONE_GAP = 15 * 60, 26 * 3600
_WRITE_DELAY = 10  # Seconds by which the file's time may differ from the timestamp that was written last.
#: A run is silent after this many times its longest job, and no sooner than the shortest silence.
_SILENCE_FACTOR, _SHORTEST_SILENCE = 10, 30 * 60
_SILENCE_WITHOUT_DURATIONS = 24 * 3600


class LogFile:
    def __init__(self, path: Location, parser_type: type[LogParser], *, is_replay: bool) -> None:
        self._parser_type, self._is_replay = parser_type, is_replay
        self._zone_gap: float | None = None
        self._modified = 0.0
        self._start_over(path)

    def _start_over(self, path: Location) -> None:
        self._tail, self.parser = Tail(path), self._parser_type(path)
        self._forecast: Forecast | None = None
        self._longest_earlier = 0.0
        self._ended: Snapshot | None = None  # Explaining a bad end may read the log again, so it is kept.

    @property
    def path(self) -> Location:
        return self._tail.path

    @property
    def needs_history(self) -> bool:
        return self._forecast is None and self.parser.run.state == "running" and self.parser.is_ready_to_learn

    def learn_from(self, earlier: LogParser | None) -> None:
        self.parser.earlier = earlier
        jobs = earlier.jobs_as_history() if earlier else None
        self._forecast = Forecast(jobs, same_order=self.parser.has_stable_job_order)
        self._longest_earlier = float(jobs.seconds.max(initial=0)) if jobs else 0.0

    def read(self, path: Location) -> None:
        """Read what was added. `path` is where the file is now, since a log may be renamed."""
        self._tail.path = self.parser.path = path
        self._read_new_lines()
        if self.parser.run.state == "running" and not self._is_replay:
            self.parser.is_alive = self.parser.look_for_process()
            if self.parser.is_alive is False:
                self._read_new_lines()  # It may have logged its end just before it went.

    def _read_new_lines(self) -> None:
        try:
            if self._tail.is_stale():
                self._start_over(self.path)
            for first_line, block in self._tail.read():
                self._parse(first_line, block)
            self._modified = file_info(self.path).modified
            if self._has_unended_closing_line() and time.time() - self._modified > _WRITE_DELAY:
                self._parse(*self._tail.end_last_line())
        except BaseException:
            self._start_over(self.path)  # Part of a block may have been applied.
            raise
        if self.parser.has_local_times and self._zone_gap is None:
            self._find_zone_gap()

    def _parse(self, first_line: int, block: bytes) -> None:
        self._ended = None
        self.parser.parse(first_line, block)

    def _has_unended_closing_line(self) -> bool:
        return bool(self.parser.closing_line.search(self._tail.unended_line))

    def _find_zone_gap(self) -> None:
        """The log's times name no zone. The file's own time shows how far its zone is from ours."""
        gap = self._modified - self.parser.run.last_time
        nearest = round(gap / _ZONE_STEP) * _ZONE_STEP
        if abs(gap) < MAX_ZONE_GAP and abs(gap - nearest) < _WRITE_DELAY:
            self._zone_gap = nearest

    def snapshot(self, name: str, now: float) -> Snapshot:
        """At `now`, in Unix seconds. A replay is at the log's last timestamp."""
        parser = self.parser
        if parser.run.state == "waiting":
            return parser.describe(Snapshot(name, kind=parser.kind), None)
        if parser.run.state == "running":
            return self._of_open_log(name, now)
        self._ended = self._ended or self._of_ended_run(self._timed(name, parser.last_progress))
        return self._ended

    def _timed(self, name: str, present: float) -> Snapshot:
        """The state and the times, at a `present` on the log's clock."""
        run = self.parser.run
        if run.started_at is None:  # Until it has a timestamp, a log is as old as its file.
            started_at, elapsed = self._modified, present
        else:
            started_at, elapsed = run.started_at + (self._zone_gap or 0), max(present - run.started_at, 0.0)
        return Snapshot(
            name, run.state, started_at=started_at, elapsed_seconds=elapsed, kind=self.parser.kind
        )

    def _of_ended_run(self, snapshot: Snapshot) -> Snapshot:
        snapshot = self.parser.describe(snapshot, self.parser.jobs(self.parser.run.last_time))
        eta = 0.0 if snapshot.state == "completed" else None
        return replace(snapshot, eta_seconds=eta, current_per_minute=None)

    def _of_open_log(self, name: str, now: float) -> Snapshot:
        parser, run = self.parser, self.parser.run
        last_write = self._modified if run.started_at is None else run.last_time + (self._zone_gap or 0)
        silence = 0.0 if self._is_replay else max(now - last_write, 0.0)  # The log's clock may be ahead.
        if (cause := parser.cause_of_death(silence)) is not None:
            dead = replace(self._timed(name, run.last_time), state="failed", message=cause)
            return _with_running_jobs_aborted(self._of_ended_run(dead))
        present = run.last_time + silence
        jobs = parser.jobs(present)
        timed_jobs = jobs if jobs and len(jobs.state) and parser.has_job_times else None
        running = replace(self._timed(name, present), idle_seconds=present - parser.last_progress)
        snapshot = parser.describe(running, jobs)
        if self._has_unended_closing_line():
            message = "the last line is an end marker, which counts once the line has an ending"
            return replace(snapshot, message=message)
        if not parser.is_alive and silence > self._longest_normal_silence(timed_jobs, silence):
            message = "nothing has been logged for far longer than its jobs have taken, so it may have died"
            return replace(snapshot, is_silent=True, current_per_minute=None, message=message)
        if timed_jobs and self._forecast and snapshot.share_done is not None:
            return replace(snapshot, eta_seconds=self._forecast.seconds_left(timed_jobs, present))
        return snapshot

    def _longest_normal_silence(self, jobs: Jobs | None, silence: float) -> float:
        if jobs is None or not (self._longest_earlier or (jobs.state == COMPLETE).any()):
            return _SILENCE_WITHOUT_DURATIONS
        logged = np.where(jobs.state == RUNNING, jobs.seconds - silence, jobs.seconds)
        return max(_SILENCE_FACTOR * float(logged.max(initial=self._longest_earlier)), _SHORTEST_SILENCE)


def _with_running_jobs_aborted(snapshot: Snapshot) -> Snapshot:
    def stopped(counts: Counts) -> Counts:
        return replace(counts, running=0, aborted=counts.aborted + counts.running)

    return replace(
        snapshot,
        counts=stopped(snapshot.counts) if snapshot.counts else None,
        categories=[replace(category, counts=stopped(category.counts)) for category in snapshot.categories],
    )
