"""The state of one Snakemake run, kept up to date from what its log says."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tailrace.progress.estimate.activity import Activity
from tailrace.progress.snapshot import ABORTED, COMPLETE, FAILED, RUNNING, WAITING, State


@dataclass(slots=True)
class Job:
    id: int
    rule: str | None = None  #: The log leaves it out when it starts a job whose rule has a `message`.
    state: int = WAITING
    started: float = 0
    seconds: float = 0  #: Of its tries that have ended.
    threads: int = 1
    first_word: str = ""  #: Of its message.
    #: The log's `wildcards`, `output`, `log` and `shell`. They are dropped once the job has completed.
    details: dict[str, str] = field(default_factory=dict)


class Run:
    """Times are the log's own, read in this machine's time zone."""

    def __init__(self, started_at: float | None) -> None:
        self.started_at, self.last_time = started_at, started_at or 0.0
        self.jobs: dict[int, Job] = {}
        self.plan: dict[str, int] = {}  #: Jobs by rule, from the table "Job stats".
        self.total: int | None = None  #: A checkpoint changes it during the run.
        self.has_checkpoints = False
        self.is_on_cluster = False
        self.has_durations = True  #: False if the log does not say when jobs start (`--quiet rules`).
        self.has_timestamps = False  #: Early versions write none unless they are asked to.
        self.restarts = 0
        self.rule_by_first_word: dict[str, str] = {}
        self.activity = Activity()
        self.state: State = "running"
        self.cause = ""  #: Why it ended as it did, where its jobs do not show that.
        self._was_told_to_stop = False

    @property
    def has_begun(self) -> bool:
        """Whether Snakemake has got past planning."""
        return self.total is not None or bool(self.jobs)

    @property
    def complete(self) -> int:
        return sum(job.state == COMPLETE for job in self.jobs.values())

    def set_time(self, time: float) -> None:
        self.has_timestamps = True
        # Clocks go back when summer time ends.
        self.last_time = max(self.last_time, time)
        if self.started_at is None:
            self.started_at = time

    def job(self, job_id: int) -> Job:
        return self.jobs.get(job_id) or self.jobs.setdefault(job_id, Job(job_id))

    def start(self, job: Job) -> None:
        self._leave_running(job, WAITING)
        job.state, job.started, job.threads = RUNNING, self.last_time, 1
        self.activity.add(self.last_time, 1)

    def set_threads(self, job: Job, threads: int) -> None:
        """A cluster's limit is on jobs, so threads matter only on one machine."""
        if job.state == RUNNING and not self.is_on_cluster:
            self.activity.widen_last_start(threads - job.threads)
            job.threads = threads

    def finish(self, job: Job, rule: str | None) -> None:
        if job.state == WAITING and not job.started:
            # With no start in the log, the time since the last event still tells the pace.
            self.has_durations = False
            job.started = self.activity.last_time or self.started_at or 0
            job.state, job.seconds = COMPLETE, self.last_time - job.started
            self.activity.add(self.last_time, 0, is_completion=True)
        self._leave_running(job, COMPLETE)
        job.rule, job.details = rule or job.rule, {}
        if job.first_word and job.rule:
            self.rule_by_first_word[job.first_word] = job.rule

    def fail(self, job: Job) -> None:
        # Interrupting Snakemake kills its jobs, and it reports those as errors too.
        self._leave_running(job, ABORTED if self.state == "aborted" else FAILED)

    def restart(self, jobs: Iterable[Job]) -> None:
        """One job, or the jobs of a group."""
        for job in jobs:
            self._leave_running(job, WAITING)
        self.restarts += 1

    def _leave_running(self, job: Job, state: int) -> None:
        if job.state == RUNNING:
            job.seconds += self.last_time - job.started
            self.activity.add(self.last_time, -job.threads, is_completion=state == COMPLETE)
        job.state = state

    def wind_down(self) -> None:
        """After SIGTERM, Snakemake lets the running jobs end and starts no more."""
        self._was_told_to_stop = True

    def end(self, state: State, cause: str = "", *, running_jobs: int = ABORTED) -> None:
        """The first bad end stands. A good end may still turn bad, since `onsuccess` can run after it."""
        if self.state in ("failed", "aborted"):
            return
        self.state, self.cause = state, cause
        # With `--quiet progress` the log has no total, and does not say which jobs have finished.
        if self.total is not None or state == "completed":
            for job in self.jobs.values():
                if job.state == RUNNING:
                    self._leave_running(job, running_jobs)

    def close(self) -> None:
        """Snakemake writes "Complete log" whether it went well or not, so the jobs decide."""
        states = [job.state for job in self.jobs.values()]
        unfinished = (self.total or 0) - states.count(COMPLETE)
        if FAILED in states:
            self.end("failed")
        elif self._was_told_to_stop and (unfinished > 0 or self.total is None):
            self.end("aborted")
        elif unfinished > 0 and not self.has_checkpoints:  # A checkpoint may drop jobs without a new total.
            self.end("failed", f"Snakemake ended with {unfinished:,} of {self.total:,} jobs unfinished")
        else:
            self.end("completed", self.cause, running_jobs=COMPLETE)
            self.total = len(self.jobs)
