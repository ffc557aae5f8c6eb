"""The source that follows the tasks of an Airflow DAG run.

Airflow tells a trigger the tasks' states, but no times or dependencies. So the rate is that of the
completions seen while watching, and the time left follows from it.
"""

from __future__ import annotations

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

from tailrace.progress.snapshot import (
    COMPLETE,
    FAILED,
    MAX_LISTED,
    RUNNING,
    WAITING,
    Category,
    Counts,
    Memory,
    Snapshot,
    State,
    idle_seconds,
    per_minute,
)
from tailrace.sdk.errors import UsageError, shown

#: The run's state (None if there is no such run), and its tasks' states by name.
Fetch: TypeAlias = Callable[[], tuple[str | None, Mapping[str, str | None]]]

_JOB_STATES: dict[str | None, int] = {
    **dict.fromkeys(["success", "skipped", "removed"], COMPLETE),
    **dict.fromkeys(["running", "deferred", "restarting", "up_for_reschedule"], RUNNING),
    "failed": FAILED,
}


class DagRunTasks:
    """Follow the tasks in `only`, or else all but those in `without`."""

    def __init__(
        self,
        name: str,
        fetch: Fetch,
        memory: Memory,
        only: Collection[str] = (),
        without: Collection[str] = (),
    ) -> None:
        self._name, self._fetch, self._memory, self._only, self._without = name, fetch, memory, only, without

    def poll(self, now: float | None = None) -> Snapshot:
        run_state, all_tasks = self._fetch()
        if run_state is None or run_state == "queued":
            return Snapshot(self._name, message="the DAG run has not started", kind="airflow")
        tasks = self._chosen(all_tasks)
        counts, now = _count(tasks.values()), time.time() if now is None else now
        state = self._state(run_state, tasks.values(), counts)
        # The rate is measured from the first look, and again from the moment when tasks were cleared.
        if counts.complete < self._memory.get("complete_at_first", math.inf):
            self._memory.update(first_seen=now, complete_at_first=counts.complete)
        idle = idle_seconds(self._memory, sorted(tasks.items()), now)
        watched = now - self._memory["first_seen"]
        rate = per_minute(counts.complete - self._memory["complete_at_first"], watched)
        left = 60 * (counts.waiting + counts.running) / rate if rate and state == "running" else None
        return Snapshot(
            self._name,
            state,
            counts,
            share_done=counts.complete / counts.total if counts.total else None,
            elapsed_seconds=watched,
            idle_seconds=idle if state == "running" else None,
            eta_seconds=0.0 if state == "completed" else left,
            average_per_minute=rate,
            categories=_by_task(tasks),
            failed_nodes=sorted(name for name, task in tasks.items() if task == "failed")[:MAX_LISTED],
            message=_cause(run_state) if state == "failed" and not counts.failed else "",
            kind="airflow",
        )

    def _chosen(self, tasks: Mapping[str, str | None]) -> dict[str, str | None]:
        known = {*tasks, *map(_task_id, tasks)}
        if unknown := [name for name in self._only if name not in known]:
            raise UsageError(f"{self._name} has no task {shown(unknown[0])}.")
        named = set(self._only or self._without)
        return {
            name: state
            for name, state in tasks.items()
            if (name in named or (_task_id(name) in named and _task_id(name) not in tasks))
            == bool(self._only)
        }

    def _state(self, run_state: str, tasks: Collection[str | None], counts: Counts) -> State:
        blocked = sum(state == "upstream_failed" for state in tasks)
        tasks_ended = counts.complete + counts.failed + blocked == counts.total
        is_part = bool(self._only or self._without)
        if run_state == "running" and not (is_part and tasks_ended):
            return "running"
        # Airflow marks the unfinished tasks of a failed run as skipped, so there a skip is not a success.
        went_well = all(state == "success" for state in tasks) and is_part
        has_failed = counts.failed or blocked or (run_state == "failed" and not went_well)
        return "failed" if has_failed else "completed"


def _cause(run_state: str) -> str:
    return "the DAG run failed" if run_state == "failed" else "a task upstream failed"


def _task_id(name: str) -> str:
    """Airflow names the instances of a mapped task `<task>_<index>`."""
    return re.sub(r"_\d+$", "", name)


def _count(tasks: Collection[str | None]) -> Counts:
    return Counts.of(_JOB_STATES.get(state, WAITING) for state in tasks)


def _by_task(tasks: Mapping[str, str | None]) -> list[Category]:
    instances = defaultdict(list)
    for name, state in sorted(tasks.items()):
        instances[_task_id(name)].append(state)
    counted = ((task, _count(states)) for task, states in instances.items())
    return [Category(task, counts, counts.complete / counts.total) for task, counts in counted][:MAX_LISTED]
