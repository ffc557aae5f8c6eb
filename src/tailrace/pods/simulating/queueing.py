"""Kernels that let jobs arrive, wait in a queue, run and leave."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tailrace.pods.simulating.placing import (
    GIVE_BACK,
    TAKE,
    change,
    change_now,
    change_promised,
    has_room,
    place,
    total_room,
)
from tailrace.pods.simulating.scoring import room
from tailrace.pods.simulating.state import Free, Simulation
from tailrace.sdk.arrays import NONE, Array
from tailrace.sdk.kernels import inline_kernel, lean_kernel

QUEUEING = ("fifo", "skip", "backfill")
_FIFO, _SKIP, _BACKFILL = range(3)
#: How many waiting jobs backfill looks at. It is the default of Slurm's bf_max_job_test.
BACKFILL_DEPTH = 500

_ANYWHERE: Any = np.False_  # As a plain False, it would get its own copy of each kernel.
_NEVER: Any = np.int64(-(1 << 62))
_COUNTS = np.dtype([(name, np.int64) for name in ("arrived", "running", "releases", "lines", "checked_head")])
#: Of a kind of job: the count of releases when it last found no room, and when it last broke the promise.
_KIND = np.dtype([(name, np.int64) for name in ("refused_at", "held_at", "held_by")])


class _Order(NamedTuple):
    """The running jobs by some time of theirs, the soonest last."""

    times: Array
    jobs: Array


class _Queue(NamedTuple):
    """Waiting jobs stand in one line, by arrival. With `skip`, each kind has a line of its own."""

    rule: int
    counts: Array
    heads: Array
    behind: Array  #: For each job, the next one in its line.
    lines: Array  #: Those in which a job waits.
    candidates: Array
    kinds: Array
    releases: Array  #: A ring of the nodes that pods have left.
    endings: _Order
    expected_endings: _Order
    at_best: Free  #: The cluster with only the jobs that never end.
    starts: Array


def run(sim: Simulation, queueing: str) -> Array:
    """Returns each job's start, or NaN. The pods' nodes are left in `sim`."""
    count, kinds = len(sim.jobs), sim.jobs["kind"]
    line_of = kinds if queueing == "skip" else np.zeros(count, np.int32)
    in_lines = np.argsort(line_of, kind="stable")
    is_followed = line_of[in_lines[1:]] == line_of[in_lines[:-1]]
    behind, heads = np.full(count, count), np.full(kinds.max(initial=0) + 1, count)
    behind[in_lines[:-1][is_followed]] = in_lines[1:][is_followed]
    np.minimum.at(heads, line_of, np.arange(count))
    counts = np.zeros(1, _COUNTS)
    counts["checked_head"] = NONE
    queue = _Queue(
        QUEUEING.index(queueing),
        counts,
        heads,
        behind,
        lines=np.zeros_like(heads),
        candidates=np.zeros_like(heads),
        kinds=np.full(len(heads), _NEVER, _KIND),
        releases=np.zeros(len(sim.free.nodes), np.int64),
        endings=_Order(np.zeros(count), np.zeros(count, np.int64)),
        expected_endings=_Order(np.zeros(count), np.zeros(count, np.int64)),
        at_best=Free(sim.free.nodes.copy(), sim.free.gpus.copy()),
        starts=np.full(count, np.nan),
    )
    _run(sim, queue)
    return queue.starts


@inline_kernel
def _insert(order: _Order, count: int, time: float, job: int) -> None:
    while count and order.times[count - 1] <= time:
        order.times[count], order.jobs[count] = order.times[count - 1], order.jobs[count - 1]
        count -= 1
    order.times[count], order.jobs[count] = time, job


@inline_kernel
def _remove(order: _Order, count: int, job: int) -> None:
    position = count - 1
    while order.jobs[position] != job:
        position -= 1
    for later in range(position, count - 1):
        order.times[later], order.jobs[later] = order.times[later + 1], order.jobs[later + 1]


@inline_kernel
def _may_fit_since(sim: Simulation, queue: _Queue, number: int, since: int) -> bool:
    """A job that could not start can do so only if one of its pods fits on a node that was released since."""
    job, now = sim.jobs[number], queue.counts[0].releases
    if now - since > len(queue.releases):
        return True
    smallest = sim.requests[sim.pod_requests[job.first_pod + job.pods - 1]]
    for position in range(since, now):
        if room(sim.free, sim.types, queue.releases[position % len(queue.releases)], smallest, True):
            return True
    return False


@inline_kernel
def _may_fit(sim: Simulation, queue: _Queue, job: int) -> bool:
    kind = queue.kinds[sim.jobs[job].kind]
    if _may_fit_since(sim, queue, job, kind.refused_at):
        return True
    kind.refused_at = queue.counts[0].releases
    return False


@lean_kernel
def _start(sim: Simulation, queue: _Queue, number: int, now: float, minds_promise: bool) -> bool:
    job, counts = sim.jobs[number], queue.counts[0]
    if not place(sim, number, minds_promise):
        kind = queue.kinds[job.kind]
        if minds_promise:
            kind.held_at, kind.held_by = counts.releases, sim.promise[0].version
        else:
            kind.refused_at = counts.releases
        return False
    queue.starts[number] = now
    if job.running == math.inf:
        for pod in range(job.first_pod, job.first_pod + job.pods):
            change(sim, queue.at_best, pod, sim.pod_nodes[pod], TAKE)
        return True
    _insert(queue.endings, counts.running, now + job.running, number)
    if queue.rule == _BACKFILL:
        _insert(queue.expected_endings, counts.running, now + job.estimate, number)
    counts.running += 1
    return True


@inline_kernel
def _end_next(sim: Simulation, queue: _Queue) -> None:
    counts = queue.counts[0]
    number = queue.endings.jobs[counts.running - 1]
    job = sim.jobs[number]
    if queue.rule == _BACKFILL:
        _remove(queue.expected_endings, counts.running, number)
        if job.running < job.estimate:
            sim.promise[0].is_current = False
    counts.running -= 1
    for pod in range(job.first_pod, job.first_pod + job.pods):
        change_now(sim, pod, GIVE_BACK)
        queue.releases[counts.releases % len(queue.releases)] = sim.pod_nodes[pod]
        counts.releases += 1


@lean_kernel
def _start_in_order(sim: Simulation, queue: _Queue, now: float) -> None:
    """A job that will never have room leaves the queue, so that it does not hold up the others for ever."""
    counts = queue.counts[0]
    while queue.heads[0] < counts.arrived:
        head = queue.heads[0]
        has_started = _may_fit(sim, queue, head) and _start(sim, queue, head, now, _ANYWHERE)
        if (
            not has_started
            and counts.running
            and (head == counts.checked_head or has_room(sim, queue.at_best, head))
        ):
            counts.checked_head = head
            return
        queue.heads[0] = queue.behind[head]


@lean_kernel
def _start_any(sim: Simulation, queue: _Queue, now: float) -> None:
    """Start every job that fits, the earliest first. Only the first of each kind need be tried."""
    counts, lines, candidates = queue.counts[0], queue.lines, queue.candidates
    left = counts.lines
    for position in range(left):
        candidates[position] = lines[position]
    has_emptied_a_line = False
    while left:
        kept, earliest = 0, counts.arrived
        for position in range(left):
            head = queue.heads[candidates[position]]
            if head < counts.arrived and _may_fit(sim, queue, head):
                candidates[kept], kept, earliest = candidates[position], kept + 1, min(earliest, head)
        left = kept
        if left and _start(sim, queue, earliest, now, _ANYWHERE):
            queue.heads[sim.jobs[earliest].kind] = queue.behind[earliest]
            has_emptied_a_line |= queue.behind[earliest] >= counts.arrived
    if has_emptied_a_line:
        kept = 0
        for position in range(counts.lines):
            if queue.heads[lines[position]] < counts.arrived:
                lines[kept], kept = lines[position], kept + 1
        counts.lines = kept


@lean_kernel
def _make_promise(sim: Simulation, queue: _Queue, head: int, now: float) -> None:
    """Find when the running jobs, by their estimates, will have left room for the first waiting job."""
    promise, job, order = sim.promise[0], sim.jobs[head], queue.expected_endings
    earlier_job, earlier_time, earlier_spare = promise.job, promise.time, promise.spare
    for number in range(len(sim.free.nodes)):
        sim.promised.nodes[number] = sim.free.nodes[number]
    for gpu in range(len(sim.free.gpus)):
        sim.promised.gpus[gpu] = sim.free.gpus[gpu]
    promise.job, promise.time, promise.is_current = head, now, True
    promise.spare = total_room(sim, sim.promised, job.first_pod, job.needs_own_nodes != 0, -_NEVER) - job.pods
    for position in range(queue.counts[0].running - 1, -1, -1):
        if promise.spare >= 0 and order.times[position] > promise.time:
            break
        ending, promise.time = sim.jobs[order.jobs[position]], order.times[position]
        for pod in range(ending.first_pod, ending.first_pod + ending.pods):
            change_promised(sim, pod, sim.pod_nodes[pod], GIVE_BACK)
    promise.version += head != earlier_job or promise.time != earlier_time or promise.spare > earlier_spare


@lean_kernel
def _backfill(sim: Simulation, queue: _Queue, now: float) -> None:
    """EASY backfill: a job may pass the first one if it ends before that starts, or leaves it its room."""
    promise, head, counts = sim.promise[0], queue.heads[0], queue.counts[0]
    ahead, depth = head, 0
    while ahead < counts.arrived and queue.behind[ahead] < counts.arrived and depth < BACKFILL_DEPTH:
        number = queue.behind[ahead]
        job, has_started, depth = sim.jobs[number], False, depth + 1
        if _may_fit(sim, queue, number):
            if promise.job != head or not promise.is_current or promise.time < now:
                _make_promise(sim, queue, head, now)
            kind, is_long = queue.kinds[job.kind], now + job.estimate > promise.time
            if (
                not is_long
                or kind.held_by != promise.version
                or _may_fit_since(sim, queue, number, kind.held_at)
            ):
                has_started = _start(sim, queue, number, now, is_long)
            else:
                kind.held_at = counts.releases
        if has_started:
            queue.behind[ahead], depth = queue.behind[number], depth - 1
        else:
            ahead = number


@lean_kernel
def _run(sim: Simulation, queue: _Queue) -> None:
    """At each moment jobs first leave, then arrive, and then start."""
    counts, jobs = queue.counts[0], sim.jobs
    while counts.arrived < len(jobs) or counts.running:
        now = jobs[counts.arrived].arrival if counts.arrived < len(jobs) else math.inf
        if counts.running:
            now = min(now, queue.endings.times[counts.running - 1])
        while counts.running and queue.endings.times[counts.running - 1] <= now:
            _end_next(sim, queue)
        while counts.arrived < len(jobs) and jobs[counts.arrived].arrival <= now:
            line = jobs[counts.arrived].kind
            if queue.rule == _SKIP and queue.heads[line] == counts.arrived:
                queue.lines[counts.lines] = line
                counts.lines += 1
            counts.arrived += 1
        if queue.rule == _SKIP:
            _start_any(sim, queue, now)
        else:
            _start_in_order(sim, queue, now)
        if queue.rule == _BACKFILL:
            _backfill(sim, queue, now)
