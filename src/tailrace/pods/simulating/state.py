"""The arrays that the simulation's kernels work on. CPU is in millicores, and memory in MiB."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tailrace.sdk.arrays import Array

#: In the order of `options.POLICIES`.
RANDOM, DOT_PRODUCT, BEST_FIT, CLUSTERING, PACKING, FGD, OWN_POLICY = range(7)
WHOLE = 1000
ANY_CLUSTER = -1

#: What is free on a node. Its GPUs are `gpus` neighbours from `first_gpu`, and a MIG slice is one of them.
NODE = np.dtype(
    [
        *((name, np.int64) for name in ("cpu", "memory")),
        ("gpu_milli", np.float64),
        *((name, np.int32) for name in ("first_gpu", "gpus", "cluster", "gpu_pods")),
    ]
)
#: What a pod asks for: `milli` of each of `gpus` GPUs, which is `demand` thousandths of a card in all.
#: `spec` is its row of `allowed`. Requests with the same `shape` get the same score.
REQUEST = np.dtype(
    [
        *((name, np.int64) for name in ("cpu", "memory")),
        ("demand", np.float64),
        *((name, np.int32) for name in ("gpus", "milli", "spec", "cluster", "gpu_class", "shape")),
    ]
)
#: A job's pods are neighbours, the largest first. Jobs of one `kind` ask for just the same.
JOB = np.dtype(
    [
        *((name, np.float64) for name in ("arrival", "running", "estimate")),
        *((name, np.int64) for name in ("first_pod", "pods", "kind", "needs_own_nodes")),
    ]
)


class Free(NamedTuple):
    """What is free in the cluster, now or at some later time."""

    nodes: Array
    gpus: Array  #: Thousandths of each GPU.


class Types(NamedTuple):
    of_gpu: Array  #: The number of each GPU's type.
    allowed: Array  #: By spec and type.


class Typical(NamedTuple):
    """How many of the typical pods could use a GPU, by its type and the rank of its node's free CPU."""

    cpus: Array  #: Their distinct requests, in order.
    milli_ranks: Array  #: For each number of free thousandths, its place in `single`.
    single: Array  #: Pods of one GPU, also by the rank of the GPU's free thousandths.
    multiple: Array  #: Pods of several, also by the number of the node's idle GPUs.
    pods: int


class Policy(NamedTuple):
    number: int
    largest_cpu: float
    largest_gpu_milli: float
    typical: Typical
    class_pods: Array  #: By node and GPU class, the pods that run there.
    seed: int
    callback: int  #: The address of a function that scores a node and a request, for OWN_POLICY.


class ScoreCache(NamedTuple):
    """Each slot has every node's score for one shape. Only nodes that changed since are scored again."""

    scores: Array
    shapes: Array
    seen: Array  #: For each slot, the number of changes that it knows of.
    changes: Array  #: A ring of the latest changed nodes.
    last_change: Array
    total: Array  #: One number: the changes so far.


#: The promise to the first waiting job: at `time`, the cluster has room for `spare` more pods than it needs.
#: `version` rises whenever a job that broke the promise might now keep it.
PROMISE = np.dtype(
    [("time", np.float64), *((name, np.int64) for name in ("job", "spare", "version", "is_current"))]
)


class Simulation(NamedTuple):
    free: Free
    types: Types
    policy: Policy
    cache: ScoreCache
    requests: Array
    jobs: Array
    pod_requests: Array
    pod_nodes: Array  #: The result: each pod's node, or NONE.
    pod_gpus: Array  #: The GPUs of all pods, each pod's from its `first_pod_gpu`.
    first_pod_gpu: Array
    last_job: Array  #: For each node, the job of the latest pod that was put there.
    promise: Array  #: One PROMISE.
    promised: Free  #: The cluster at the promise's time.
