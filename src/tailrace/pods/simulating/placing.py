"""Kernels that start a whole job on the best nodes, or none of it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tailrace.pods.simulating.scoring import choose_gpus, fits_but_for_memory, lot, room, score
from tailrace.pods.simulating.state import RANDOM, Free, Simulation
from tailrace.sdk.arrays import NONE
from tailrace.sdk.kernels import inline_kernel, lean_kernel

# Not plain numbers, for each of which numba would compile its own copy of a kernel.
TAKE: Any = np.int64(-1)
GIVE_BACK: Any = np.int64(1)


@inline_kernel
def _choose_gpus(sim: Simulation, pod: int, number: int) -> None:
    request, chosen = sim.requests[sim.pod_requests[pod]], sim.pod_gpus[sim.first_pod_gpu[pod] :]
    choose_gpus(sim.free, sim.types, sim.policy, number, request, pod, chosen)


@inline_kernel
def change(sim: Simulation, free: Free, pod: int, number: int, sign: int) -> None:
    node, request = free.nodes[number], sim.requests[sim.pod_requests[pod]]
    node.cpu += sign * request.cpu
    node.memory += sign * request.memory
    node.gpu_milli += sign * request.demand
    for position in range(sim.first_pod_gpu[pod], sim.first_pod_gpu[pod + 1]):
        free.gpus[sim.pod_gpus[position]] += sign * request.milli


@lean_kernel
def change_now(sim: Simulation, pod: int, sign: int) -> None:
    number, request, cache = sim.pod_nodes[pod], sim.requests[sim.pod_requests[pod]], sim.cache
    change(sim, sim.free, pod, number, sign)
    if request.gpus:
        sim.free.nodes[number].gpu_pods -= sign
        sim.policy.class_pods[number, request.gpu_class] -= sign
    cache.changes[cache.total[0] % len(cache.changes)] = number
    cache.last_change[number] = cache.total[0]
    cache.total[0] += 1


@lean_kernel
def change_promised(sim: Simulation, pod: int, number: int, sign: int) -> None:
    """Change the cluster at the promise's time, and count what that leaves for the promised job."""
    promise = sim.promise[0]
    job = sim.jobs[promise.job]
    largest, at_most_one = sim.requests[sim.pod_requests[job.first_pod]], job.needs_own_nodes != 0
    promise.spare -= room(sim.promised, sim.types, number, largest, at_most_one)
    change(sim, sim.promised, pod, number, sign)
    promise.spare += room(sim.promised, sim.types, number, largest, at_most_one)


@lean_kernel
def total_room(sim: Simulation, free: Free, pod: int, at_most_one: bool, enough: int) -> int:
    request, total = sim.requests[sim.pod_requests[pod]], 0
    for number in range(len(free.nodes)):
        total += room(free, sim.types, number, request, at_most_one)
        if total >= enough:
            break
    return total


@lean_kernel
def has_room(sim: Simulation, free: Free, number: int) -> bool:
    """Pods come largest first, so the first k of them need room for k pods as large as the k-th."""
    job = sim.jobs[number]
    for count in range(1, job.pods + 1):
        pod = job.first_pod + count - 1
        is_last_of_its_size = count == job.pods or sim.pod_requests[pod] != sim.pod_requests[pod + 1]
        if is_last_of_its_size and total_room(sim, free, pod, job.needs_own_nodes != 0, count) < count:
            return False
    return True


@inline_kernel
def _update_scores(sim: Simulation, asked: int) -> int:
    """Returns the slot of the cache that has them."""
    cache, request = sim.cache, sim.requests[asked]
    slot, now, node_count = request.shape % len(cache.shapes), cache.total[0], len(cache.changes)
    scores = cache.scores[slot]
    is_afresh = cache.shapes[slot] != request.shape or now - cache.seen[slot] > node_count
    first, end = (0, node_count) if is_afresh else (cache.seen[slot], now)
    for position in range(first, end):
        number = position if is_afresh else cache.changes[position % node_count]
        if is_afresh or cache.last_change[number] == position:
            scores[number] = -math.inf
            if fits_but_for_memory(sim.free, sim.types, number, request):
                scores[number] = score(sim.free, sim.types, sim.policy, number, sim.requests, asked)
    cache.shapes[slot], cache.seen[slot] = request.shape, now
    return slot


@lean_kernel
def _keeps_promise(sim: Simulation, pod: int, number: int) -> bool:
    _choose_gpus(sim, pod, number)
    change_promised(sim, pod, number, TAKE)
    is_kept = sim.promise[0].spare >= 0
    change_promised(sim, pod, number, GIVE_BACK)
    return is_kept


@lean_kernel
def _best_node(sim: Simulation, job: int, pod: int, minds_promise: bool) -> int:
    """A tie goes to the first node."""
    asked = sim.pod_requests[pod]
    scores, memory = sim.cache.scores[_update_scores(sim, asked)], sim.requests[asked].memory
    best, highest = NONE, -math.inf
    is_random, needs_own_node = sim.policy.number == RANDOM, sim.jobs[job].needs_own_nodes
    for number in range(len(scores)):
        points = scores[number]
        if is_random and points == 0:
            points = lot(sim.policy.seed, pod, number)
        if points <= highest or sim.free.nodes[number].memory < memory:
            continue
        if needs_own_node and sim.last_job[number] == job:
            continue
        if not minds_promise or _keeps_promise(sim, pod, number):
            best, highest = number, points
    return best


@lean_kernel
def place(sim: Simulation, number: int, minds_promise: bool) -> bool:
    """With `minds_promise`, the job must leave the promised job its room."""
    job = sim.jobs[number]
    if job.pods > 1 and not has_room(sim, sim.free, number):
        return False
    for pod in range(job.first_pod, job.first_pod + job.pods):
        node = _best_node(sim, number, pod, minds_promise)
        if node == NONE:
            for placed in range(job.first_pod, pod):
                change_now(sim, placed, GIVE_BACK)
                if minds_promise:
                    change_promised(sim, placed, sim.pod_nodes[placed], GIVE_BACK)
                sim.last_job[sim.pod_nodes[placed]] = sim.pod_nodes[placed] = NONE
            return False
        _choose_gpus(sim, pod, node)
        sim.pod_nodes[pod], sim.last_job[node] = node, number
        change_now(sim, pod, TAKE)
        if minds_promise:
            change_promised(sim, pod, node, TAKE)
    return True
