"""The state of one Nextflow run, kept up to date from what its log says."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from tailrace.progress.estimate.activity import Activity
from tailrace.progress.snapshot import ABORTED, COMPLETE, FAILED, RUNNING, WAITING, State


@dataclass(slots=True)
class Task:
    """A task with all of its attempts. It is running from its submission, so also in a cluster's queue."""

    name: str
    first_started: float
    state: int = WAITING
    started: float = 0
    ended: float = 0
    seconds: float = 0  #: Of its attempts that have ended.
    folder: str = ""
    command: str = ""
    is_ignored: bool = False


@dataclass
class Process:
    tasks: list[Task] = field(default_factory=list)  #: Those that this run has submitted, or tried to.
    cached: int = 0
    stored: int = 0  #: Skipped through `storeDir`. Nextflow counts them neither as cached nor as run.

    @property
    def size(self) -> int:
        return len(self.tasks) + self.cached + self.stored


class Run:
    def __init__(self) -> None:
        self.started_at: float | None = None
        self.last_time = self.last_progress = 0.0
        self.state: State = "waiting"
        self.cause = ""
        self.processes: defaultdict[str, Process] = defaultdict(Process)
        self.activity = Activity()
        self.retries = 0
        #: Nextflow's own final counts, such as `succeeded`. They decide, since killed tasks log no end.
        self.statistics: dict[str, int] = {}
        self._by_hash: dict[str, Task] = {}  # Names repeat, and each attempt has a hash of its own.
        self._by_name: dict[str, Task] = {}
        self._to_retry: defaultdict[str, list[Task]] = defaultdict(list)

    def set_time(self, time: float) -> None:
        self.last_time = max(self.last_time, time)  # Clocks go back when summer time ends.
        if self.started_at is None:
            self.started_at = self.last_progress = time

    def process_of(self, task_name: str) -> Process:
        return self.processes[task_name.partition(" (")[0]]

    def all_tasks(self) -> list[Task]:
        return [task for process in self.processes.values() for task in process.tasks]

    def submit(self, task_hash: str, name: str, *, is_retry: bool) -> None:
        known = self._by_hash.get(task_hash)
        if known and known.name == name and not known.started:
            known.started = self.last_time  # Another thread has already logged its end.
            return
        task = self._to_retry[name].pop() if is_retry and self._to_retry[name] else self._new_task(name)
        self._by_hash[task_hash] = self._by_name[name] = task
        task.state, task.started = RUNNING, self.last_time
        self.activity.add(self.last_time, 1)

    def task(self, task_hash: str, name: str) -> Task:
        """A task that failed before its submission has had no line of its own, and may have no hash."""
        if task := self._by_hash.get(task_hash):
            return task
        task = self._by_name.get(name)
        if task_hash or task is None or task.state not in (RUNNING, FAILED):
            task = self._to_retry[name].pop() if self._to_retry.get(name) else self._new_task(name)
        if task_hash:
            self._by_hash[task_hash] = task
        return task

    def _new_task(self, name: str) -> Task:
        task = Task(name, self.last_time)
        self.process_of(name).tasks.append(task)
        return task

    def end_attempt(self, task: Task, state: int) -> None:
        if task.state == RUNNING:
            task.seconds += self.last_time - task.started
            self.activity.add(self.last_time, -1, is_completion=state == COMPLETE)
        task.state, task.ended = state, self.last_time

    def retry(self, task: Task) -> None:
        self.end_attempt(task, WAITING)
        self._to_retry[task.name].append(task)
        self.retries += 1

    def end(self, state: State, cause: str = "") -> None:
        """The first bad end stands, with the first cause that says anything."""
        if self.state not in ("failed", "aborted"):
            self.state = state
        if state == self.state:
            self.cause = self.cause or cause

    def abort_running_tasks(self) -> None:
        for task in self.all_tasks():
            if task.state == RUNNING:
                self.end_attempt(task, ABORTED)
