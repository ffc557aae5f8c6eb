"""Kernels that fit a pod to one node, and score the node by each policy.

The policies are those of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023). As in that paper's
simulator, scores are cut to whole numbers, which changes the results.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types as numba_types
from numba.extending import intrinsic

from tailrace.pods.simulating.state import (
    ANY_CLUSTER,
    BEST_FIT,
    CLUSTERING,
    DOT_PRODUCT,
    FGD,
    OWN_POLICY,
    PACKING,
    RANDOM,
    WHOLE,
    Free,
    Policy,
    Types,
    Typical,
)
from tailrace.sdk.arrays import NONE, Array
from tailrace.sdk.kernels import inline_kernel, lean_kernel

_UNLIMITED = 1 << 30


@intrinsic
def _call(_: Any, address: Any, node: Any, request: Any) -> Any:
    """Call a C function by its address, so that a user's policy needs no kernel to be compiled again."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba_types.float64(*[numba_types.int64] * 3), generate


@inline_kernel
def lot(seed: int, pod: int, choice: int) -> float:
    """A random number that is the same whenever it is asked for."""
    mixed = np.uint64(seed) + np.uint64(pod) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(choice)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(mixed >> np.uint64(11)))


@inline_kernel
def _suits(free: Free, types: Types, gpu: int, request: Any) -> bool:
    return free.gpus[gpu] >= request.milli and types.allowed[request.spec, types.of_gpu[gpu]]


@inline_kernel
def fits_but_for_memory(free: Free, types: Types, number: int, request: Any) -> bool:
    node = free.nodes[number]
    if node.cpu < request.cpu or node.gpu_milli + 1 < request.demand:
        return False
    if request.cluster != node.cluster and min(request.cluster, node.cluster) != ANY_CLUSTER:
        return False
    missing = request.gpus
    for gpu in range(node.first_gpu, node.first_gpu + node.gpus):
        if missing == 0:
            break
        missing -= _suits(free, types, gpu, request)
    return missing == 0


@inline_kernel
def room(free: Free, types: Types, number: int, request: Any, at_most_one: bool) -> int:
    """How many such pods the node has room for."""
    node = free.nodes[number]
    if node.memory < request.memory or not fits_but_for_memory(free, types, number, request):
        return 0
    if at_most_one:
        return 1
    pods = _UNLIMITED
    if request.gpus and request.milli:
        parts = 0
        for gpu in range(node.first_gpu, node.first_gpu + node.gpus):
            if _suits(free, types, gpu, request):
                parts += free.gpus[gpu] // request.milli
        pods = parts // request.gpus
    if request.cpu:
        pods = min(pods, node.cpu // request.cpu)
    return min(pods, node.memory // request.memory) if request.memory else pods


@inline_kernel
def _idle_gpus(free: Free, node: Any) -> int:
    idle = 0
    for gpu in range(node.first_gpu, node.first_gpu + node.gpus):
        idle += free.gpus[gpu] == WHOLE
    return idle


@inline_kernel
def _fullest_gpu(free: Free, types: Types, node: Any, request: Any) -> int:
    best = NONE
    for gpu in range(node.first_gpu, node.first_gpu + node.gpus):
        if _suits(free, types, gpu, request) and (best == NONE or free.gpus[gpu] < free.gpus[best]):
            best = gpu
    return best


@inline_kernel
def _usable(
    free: Free, types: Types, typical: Typical, node: Any, cpu_rank: int, request: Any, first: int, count: int
) -> int:
    """The free thousandths that the typical pods could use, summed over them.

    The request is first given `count` GPUs that suit it, from `first` on.
    """
    usable = idle = 0
    last_taken = NONE
    for gpu in range(node.first_gpu, node.first_gpu + node.gpus):
        milli = free.gpus[gpu]
        if count and gpu >= first and _suits(free, types, gpu, request):
            milli, count, last_taken = milli - request.milli, count - 1, gpu
        usable += milli * typical.single[types.of_gpu[gpu], cpu_rank, typical.milli_ranks[milli]]
        idle += milli == WHOLE
    if idle > 1:
        idle = min(idle, typical.multiple.shape[2] - 1)
        for gpu in range(node.first_gpu, node.first_gpu + node.gpus):
            if free.gpus[gpu] == WHOLE and not (
                first <= gpu <= last_taken and _suits(free, types, gpu, request)
            ):
                usable += WHOLE * typical.multiple[types.of_gpu[gpu], cpu_rank, idle]
    return usable


@inline_kernel
def _rank(values: Array, limit: int) -> int:
    """How many of the sorted values are at most `limit`."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] <= limit else (low, middle)
    return low


@lean_kernel
def _fgd(free: Free, types: Types, typical: Typical, number: int, request: Any) -> tuple[int, int]:
    """The score for the fall in the node's fragmentation, and the first GPU to take."""
    node = free.nodes[number]
    before = _usable(free, types, typical, node, _rank(typical.cpus, node.cpu), request, 0, 0)
    cpu_rank = _rank(typical.cpus, node.cpu - request.cpu)
    best, best_gpu, has_choice = -1, NONE, request.gpus == 1
    for gpu in range(node.first_gpu, node.first_gpu + (node.gpus if has_choice else 1)):
        if has_choice:
            is_like_the_best = best_gpu != NONE and free.gpus[gpu] == free.gpus[best_gpu]
            if is_like_the_best and types.of_gpu[gpu] == types.of_gpu[best_gpu]:
                continue
            if not _suits(free, types, gpu, request):
                continue
        after = _usable(free, types, typical, node, cpu_rank, request, gpu, request.gpus)
        fall = request.gpus * request.milli - (before - after) / typical.pods
        points = int(100 / (1 + math.exp(-fall / WHOLE)))
        if points > best:
            best, best_gpu = points, gpu
    return best, best_gpu


@inline_kernel
def _packing(free: Free, types: Types, node: Any, request: Any) -> int:
    idle = _idle_gpus(free, node)
    if idle == node.gpus:
        return max(33 - idle, idle)
    left = free.gpus[_fullest_gpu(free, types, node, request)]
    return max(50 - request.gpus, 33) if left == WHOLE else 100 - left // 100


@inline_kernel
def score(free: Free, types: Types, policy: Policy, number: int, requests: Array, asked: int) -> float:
    """For a node that the pod fits. The highest score wins."""
    node, request = free.nodes[number], requests[asked]
    if policy.number == FGD:
        return _fgd(free, types, policy.typical, number, request)[0]
    if policy.number == OWN_POLICY:
        return _call(policy.callback, number, asked) if node.memory >= request.memory else -math.inf
    cpu, gpu = node.cpu / policy.largest_cpu, node.gpu_milli / policy.largest_gpu_milli
    pod_cpu, pod_gpu = request.cpu / policy.largest_cpu, request.demand / policy.largest_gpu_milli
    if policy.number == DOT_PRODUCT:
        return int(100 * (1 - (cpu * pod_cpu + gpu * pod_gpu) / 2))
    if policy.number == BEST_FIT:
        return int(100 * (1 - (cpu - pod_cpu) / 2 - (gpu - pod_gpu) / 2))
    if policy.number == PACKING and request.gpus:
        return _packing(free, types, node, request)
    if policy.number == CLUSTERING and request.gpus:
        alike = policy.class_pods[number, request.gpu_class]
        bonus = (75 if alike == node.gpu_pods else 50) if alike else (0 if node.gpu_pods else 25)
        return int(25 * (1 - gpu)) + bonus
    return 0


@lean_kernel
def choose_gpus(
    free: Free, types: Types, policy: Policy, number: int, request: Any, pod: int, chosen: Array
) -> None:
    """Fill `chosen` with GPUs of a node that the pod fits."""
    node = free.nodes[number]
    if request.gpus == 1 and policy.number == FGD:
        chosen[0] = _fgd(free, types, policy.typical, number, request)[1]
    elif request.gpus == 1 and policy.number != RANDOM:
        chosen[0] = _fullest_gpu(free, types, node, request)
    else:
        count, best = 0, -1.0
        for gpu in range(node.first_gpu, node.first_gpu + node.gpus):
            if not _suits(free, types, gpu, request):
                continue
            if request.gpus == 1:
                drawn = lot(policy.seed, pod, len(free.nodes) + gpu)
                if drawn > best:
                    chosen[0], best = gpu, drawn
            elif count < request.gpus:
                chosen[count] = gpu
                count += 1
