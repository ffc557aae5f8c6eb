"""A Nextflow run as jobs for the estimator.

Tasks arise as data flows, so the log has no total and no dependencies. Both are taken from an earlier run:
its counts by process, and the order in which its tasks started and ended.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tailrace.progress.estimate.jobs import Floats, Indexes, Jobs
from tailrace.progress.nextflow.run import Process, Run
from tailrace.progress.snapshot import RUNNING, WAITING

#: A job with parents of its own waits for only so many jobs of a barrier, or the gates would grow as m * n.
_MAX_SHARED_PARENTS = 32
_PAUSE_FACTOR = 10


@dataclass(frozen=True)
class Step:
    """A process as it ran in the earlier run."""

    size: int
    after: tuple[str, ...] = ()  #: The processes that had ended before it began.
    follows: str | None = None  #: The process whose Nth task ended before its own Nth task began.
    limit: int | None = None  #: How many of its tasks ran at once, if others ran in greater numbers.
    longest_pause: float = math.inf  #: Seconds between two of its tasks in which none ran.


def steps_of(run: Run) -> dict[str, Step]:
    """In the order in which the processes began."""
    starts = {name: np.sort([task.first_started for task in p.tasks]) for name, p in run.processes.items()}
    ends = {name: np.sort([task.ended for task in p.tasks]) for name, p in run.processes.items()}
    steps = {name: Step(process.size) for name, process in run.processes.items() if not process.tasks}
    before: list[str] = []
    for name in sorted((name for name in starts if len(starts[name])), key=lambda name: starts[name][0]):
        began = starts[name]
        after = tuple(other for other in before if ends[other][-1] <= began[0])
        alike = (other for other in before if other not in after and len(ends[other]) == len(began))
        lags = {other: lag.mean() for other in alike if ((lag := began - ends[other]) >= 0).all()}
        peak = int(_peaks(began, ends[name])[-1])
        is_limited = peak < min(len(began), 0.75 * run.activity.peak)
        follows = min(lags, key=lags.__getitem__, default=None)
        pause = float((began[1:] - ends[name][:-1]).max(initial=0))
        steps[name] = Step(run.processes[name].size, after, follows, peak if is_limited else None, pause)
        before.append(name)
    return steps


def _peaks(starts: Floats, ends: Floats) -> Indexes:
    """The most tasks that had run at once, at each start. Both times are sorted."""
    at_once = np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts, "right")
    return np.maximum.accumulate(np.maximum(at_once, 1))


def slots_of(run: Run, earlier: Run | None) -> int:
    """The earlier run's peak, scaled down if that run had reached a higher one after as many tasks."""
    peak, begun, tasks = (
        max(run.activity.peak, 1),
        len(run.all_tasks()),
        earlier.all_tasks() if earlier else [],
    )
    if not tasks:
        return peak
    peaks = _peaks(np.sort([task.first_started for task in tasks]), np.sort([task.ended for task in tasks]))
    scale = min(peak / peaks[min(begun, len(peaks)) - 1], 1) if begun > 2 * peak else 1
    return max(round(float(scale * peaks[-1])), peak)


def unstarted(run: Run, steps: Mapping[str, Step]) -> dict[str, int]:
    """How many tasks each process has still to get, going by the earlier run."""
    shared = [name for name in steps if name in run.processes]
    # Processes that had equally many tasks, such as one for each sample, grow and shrink together.
    sizes = {}
    for size in {steps[name].size for name in shared}:
        alike = [name for name in shared if steps[name].size == size]
        seen = max(run.processes[name].size for name in alike)
        has_shrunk = _has_run_dry(run.processes[alike[0]], steps[alike[0]], run.last_progress)
        sizes[size] = size if size <= 1 else seen if has_shrunk else max(seen, size)
    return {name: max(sizes[steps[name].size] - run.processes[name].size, 0) for name in shared}


def _has_run_dry(process: Process, step: Step, now: float) -> bool:
    """Whether the run has gone on for far longer without this process than it ever did before."""
    if not process.tasks or any(task.state in (WAITING, RUNNING) for task in process.tasks):
        return False
    return now - max(task.ended for task in process.tasks) > _PAUSE_FACTOR * max(step.longest_pause, 1)


def as_jobs(run: Run, now: float, steps: Mapping[str, Step], slots: int) -> Jobs:
    """Cached tasks are left out, since they tell nothing about durations."""
    to_come = unstarted(run, steps)
    names = list(dict.fromkeys([*to_come, *run.processes]))
    rows: list[tuple[int, float, float, int]] = []
    numbers: dict[str, range] = {}
    for code, name in enumerate(names):
        first = len(rows)
        for task in run.processes[name].tasks:
            age = max(now - task.started, 0) if task.state == RUNNING else 0
            rows.append((task.state, task.seconds + age, task.first_started, code))
        rows += [(WAITING, 0, 0, code)] * to_come.get(name, 0)
        numbers[name] = range(first, len(rows))
    gate, gates = _gates(run, steps, numbers, [row[0] for row in rows])
    # Nextflow starts the task that has waited longest, and the estimator the last one, so all is reversed.
    state, seconds, started, category = np.array(rows[::-1], float).reshape(-1, 4).T
    return Jobs(
        state=state.astype(np.int8),
        seconds=seconds,
        started=started,
        category=category.astype(np.int32),
        category_names=names,
        gate=np.array(gate[::-1], np.int32),
        gates=[[len(rows) - 1 - parent for parent in parents] for parents in gates],
        slots=slots,
    )


def _gates(
    run: Run, steps: Mapping[str, Step], numbers: Mapping[str, range], states: list[int]
) -> tuple[list[int], list[list[int]]]:
    unfinished = {
        name: [job for job in jobs if states[job] in (WAITING, RUNNING)] for name, jobs in numbers.items()
    }
    gate: list[int] = [0] * len(states)
    gates: list[list[int]] = [[]]

    def skipped(name: str) -> int:
        return run.processes[name].cached + run.processes[name].stored

    for name, jobs in numbers.items():
        if name not in steps:
            continue
        step, begun = steps[name], len(run.processes[name].tasks)
        # A process that has begun was not waiting for the others after all.
        barrier = [] if begun else [job for other in step.after for job in unfinished.get(other, ())]
        gates.append(barrier)
        barrier_gate, lane = len(gates) - 1, unfinished[name]
        for job in jobs[begun:]:
            own = []
            if step.follows and step.follows in numbers:
                position = job - jobs.start + skipped(name) - skipped(step.follows)
                if 0 <= position < len(numbers[step.follows]):
                    own.append(numbers[step.follows][position])
            if step.limit and (ahead := len(lane) - (jobs.stop - job) - step.limit) >= 0:
                own.append(lane[ahead])
            if own := [parent for parent in own if states[parent] in (WAITING, RUNNING)]:
                gates.append(own + barrier[-_MAX_SHARED_PARENTS:])
            gate[job] = len(gates) - 1 if own else barrier_gate
    return gate, gates
