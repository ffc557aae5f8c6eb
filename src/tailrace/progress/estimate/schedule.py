"""Time left: play the unfinished jobs through the slots, in dependency order, and take the median play."""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from tailrace.progress.estimate.durations import Durations
from tailrace.progress.estimate.jobs import Floats, Indexes, Jobs
from tailrace.progress.snapshot import COMPLETE, RUNNING, WAITING

_MAX_PLAYS = 31
_STEPS = 40_000  # Jobs played for one estimate in all. A large workflow varies less, and gets fewer plays.
_LAST_JOBS = 2000  # Of independent jobs, only the last few decide how ragged the end is.
_ASSUMED_SLOTS = 4


def time_left(
    jobs: Jobs, earlier: Floats | None = None, earlier_slots: float = 0, reported: Floats | None = None
) -> float | None:
    """Seconds until the last job that can run has ended, or None while there is nothing to go by.

    `earlier` holds each job's seconds in an earlier run, and `reported` the seconds that a running job still
    needs by its own account. Both have NaN where that is unknown.
    """
    earlier = np.full(len(jobs.state), np.nan) if earlier is None else earlier
    if np.isnan(earlier).all() and not (jobs.state == COMPLETE).any():
        return None
    running, waiting = jobs.having(RUNNING), jobs.having(WAITING)
    if (queued := _time_to_drain_queue(jobs, running)) is not None:
        return queued * (len(running) + len(waiting))
    unfinished = np.concatenate([running, waiting])
    plays = int(np.clip(_STEPS // max(len(unfinished), 1), 1, _MAX_PLAYS))
    draws = Durations(jobs, earlier).draw(unfinished, plays)
    if reported is not None:
        draws = np.where(np.isnan(reported[unfinished]), draws, reported[unfinished])
    if jobs.is_instant is not None:
        draws[:, jobs.is_instant[unfinished]] = 0
    slots = _slots(jobs, earlier_slots)
    # A fraction of a slot cannot be played, so the jobs are stretched to make up for the rounding.
    draws[:, len(running) :] *= round(slots) / slots
    played = len(unfinished) if jobs.gates else len(running) + _LAST_JOBS + 4 * round(slots)
    schedule = _Schedule(jobs, unfinished[:played], len(running), round(slots))
    ends = [schedule.play(row[:played].tolist()) + row[played:].sum() / round(slots) for row in draws]
    return float(np.median(ends))


def _slots(jobs: Jobs, earlier_slots: float) -> float:
    begun = np.unique(jobs.gate[jobs.state != WAITING])
    ever_ready_together = np.bincount(jobs.gate, jobs.cores)[begun].max(initial=0)
    if ever_ready_together > jobs.slots and (jobs.state == COMPLETE).any():
        return jobs.slots
    # No job has had to wait for a slot yet, so there may be more slots than were seen in use.
    return max(jobs.slots, earlier_slots or _ASSUMED_SLOTS)


def _time_to_drain_queue(jobs: Jobs, running: Indexes) -> float | None:
    """Seconds per job, if the "running" jobs are mostly in a cluster's queue and leave it in order.

    A job's age is then mostly its time in the queue, so only the rate at which jobs end can be trusted.
    """
    complete = jobs.having(COMPLETE)
    if len(complete) < 8 or not len(running):
        return None
    starts, ends = jobs.started[complete], jobs.started[complete] + jobs.seconds[complete]
    ahead = starts[starts < ends.min()]
    behind = np.sort(jobs.started[running][jobs.started[running] < ends.min()])
    if len(ahead) < 8 or len(behind) < 8:
        return None
    overtaken = np.searchsorted(behind, ahead).mean() / len(behind)
    if overtaken > 0.1 or len(np.unique(jobs.category[np.append(complete, running)])) > 1:
        return None
    return float(np.ptp(ends)) / (len(complete) - 1)


class _Schedule:
    """The unfinished jobs, numbered anew from 0 with the running ones first, and what each waits for."""

    def __init__(self, jobs: Jobs, unfinished: Indexes, running: int, slots: int) -> None:
        self._running, self._slots = running, slots
        self._cores = [1] * len(unfinished) if jobs.cores is None else jobs.cores[unfinished].tolist()
        self._held_by: dict[int, list[int]] = defaultdict(list)
        for job, gate in enumerate(jobs.gate[unfinished[running:]].tolist(), running):
            self._held_by[gate].append(job)
        number = dict(zip(unfinished.tolist(), range(len(unfinished)), strict=True))
        complete = (jobs.state == COMPLETE).tolist()
        self._opens: dict[int, list[int]] = defaultdict(list)
        self._unmet = dict.fromkeys(self._held_by, 0)
        for gate in self._held_by:
            for parent in jobs.gates[gate] if jobs.gates else ():
                # A failed parent is neither complete nor played, so its gate stays shut.
                if parent < len(complete) and not complete[parent]:
                    self._unmet[gate] += 1
                    self._opens[number.get(parent, -1)].append(gate)
        open_gates = (gate for gate, unmet in self._unmet.items() if not unmet)
        self._ready = sorted(-job for gate in open_gates for job in self._held_by[gate])

    def play(self, seconds: list[float]) -> float:
        unmet, ready = self._unmet.copy(), self._ready.copy()
        ends = sorted(zip(seconds, range(self._running), strict=False))
        cores, now = self._cores, 0.0
        free = self._slots - sum(cores[: self._running])
        while ready or ends:
            while ready and (cores[-ready[0]] <= free or not ends):
                job = -heapq.heappop(ready)
                free -= cores[job]
                heapq.heappush(ends, (now + seconds[job], job))
            now, job = heapq.heappop(ends)
            free += cores[job]
            for gate in self._opens.get(job, ()):
                unmet[gate] -= 1
                if not unmet[gate]:
                    for child in self._held_by[gate]:
                        heapq.heappush(ready, -child)
        return now
