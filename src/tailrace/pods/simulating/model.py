"""Turn pods and nodes into the arrays of a simulation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import (
    CLUSTER_LABEL,
    LABEL,
    Batch,
    each_distinct,
    is_given,
    length,
    numbers,
    select,
    texts,
)
from tailrace.pods.gpu_types import parse_counts, slice_resource
from tailrace.pods.simulating import state
from tailrace.pods.simulating.state import WHOLE
from tailrace.pods.workload.matching import allowed_types, gpus_by_type
from tailrace.sdk.arrays import NONE, Array, offsets_of, owners, ranges, records, scramble

#: The commonest requests that together make up this share of the pods are the typical ones.
_TYPICAL_SHARE = 0.95
_MAX_TYPICAL = 1000
_CACHED_SCORES = 1 << 22


def _codes(*columns: Array) -> Array:
    """A number for each distinct row, in the order in which they first come."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        own = pa.array(column).dictionary_encode()
        combined = codes * len(own.dictionary) + own.indices.to_numpy()
        codes = pa.array(combined).dictionary_encode().indices.to_numpy().astype(np.int64)
    return codes


def _shuffled(generator: np.random.PCG64, count: int) -> Array:
    # NumPy promises the same raw bits in every release. It promises no such thing for its shuffles.
    return np.argsort(generator.random_raw(count), kind="stable")


@dataclass(frozen=True)
class Arrivals:
    """The jobs of one run, in the order in which they come."""

    jobs: Array
    rows: Array  #: For each of their pods, its row in the model's `pods`.


class Model:
    """One workload on one cluster. It is only read, so that runs on several threads can share it."""

    def __init__(self, pods: Batch, nodes: Batch, counts_whole_gpus: bool) -> None:
        self.nodes, self.gpus = nodes, float(nodes["gpus"].sum())
        job_of = np.cumsum(numbers(pods, "worker", 0) == 0)
        sizes = (-np.nan_to_num(numbers(pods, name)) for name in ("memory", "cpu", "gpu_demand"))
        self.pods = select(pods, np.lexsort([*sizes, job_of])) if "worker" in pods else pods
        clusters = texts(nodes, LABEL + CLUSTER_LABEL), texts(self.pods, "cluster_selector")
        encoded = (
            pa.concat_arrays(clusters).dictionary_encode().indices.fill_null(state.ANY_CLUSTER).to_numpy()
        )
        specs = texts(self.pods, "gpu_models").dictionary_encode(null_encoding="encode")
        self.specs: list[str | None] = specs.dictionary.to_pylist()
        self._add_nodes(encoded[: length(nodes)])
        self._add_requests(specs.indices.to_numpy(), encoded[length(nodes) :], counts_whole_gpus)
        self._add_jobs()

    def _add_nodes(self, clusters: Array) -> None:
        by_type = gpus_by_type(self.nodes)
        names = list(dict.fromkeys(name for counts in by_type for name in counts))
        pairs = np.array(
            [(names.index(name), n) for counts in by_type for name, n in counts.items()], np.int64
        )
        self._gpu_types = pairs[:, 0].repeat(pairs[:, 1]).astype(np.int32)
        counts = np.array([sum(counts.values()) for counts in by_type])
        self._node_records = records(
            state.NODE,
            len(counts),
            cpu=self.nodes["cpu"],
            memory=self.nodes["memory"],
            gpu_milli=self.nodes["gpus"] * WHOLE,
            first_gpu=offsets_of(counts)[:-1],
            gpus=counts,
            cluster=clusters,
        )
        rows = [
            [name in allowed if allowed else not slice_resource(name) for name in names]
            for allowed in map(allowed_types, self.specs)
        ]
        self._allowed = np.array(rows, bool).reshape(len(rows), len(names))

    def _add_requests(self, specs: Array, clusters: Array, counts_whole_gpus: bool) -> None:
        pods, slices = self.pods, texts(self.pods, "slices")
        slice_counts = each_distinct(slices, lambda text: sum(parse_counts(text).values()), pa.int64())
        gpus = pods["gpus"] + pc.fill_null(slice_counts, 0).to_numpy()
        milli = np.where(is_given(slices) | counts_whole_gpus, WHOLE, pods["gpu_milli"]) * (gpus > 0)
        columns = {"cpu": pods["cpu"], "gpus": gpus, "milli": milli, "spec": specs, "cluster": clusters}
        columns |= {"demand": pods["gpu_demand"]}
        shapes, memory = _codes(*columns.values()), np.nan_to_num(numbers(pods, "memory"))
        self.pod_requests = _codes(shapes, memory).astype(np.int32)
        first = np.unique(self.pod_requests, return_index=True)[1]
        distinct = {
            name: column[first] for name, column in (columns | {"memory": memory, "shape": shapes}).items()
        }
        classes = _codes(np.where(distinct["milli"] < WHOLE, 0, distinct["gpus"]))
        self.requests = records(state.REQUEST, len(first), gpu_class=classes, **distinct)

    def _add_jobs(self) -> None:
        first = np.flatnonzero(numbers(self.pods, "worker", 0) == 0)
        counts, created = np.diff(first, append=length(self.pods)), numbers(self.pods, "created")[first]
        running = np.nan_to_num(numbers(self.pods, "lifetime")[first], nan=np.inf)
        self._jobs = records(
            state.JOB,
            len(first),
            arrival=np.nan_to_num(created - np.fmin.reduce(created)),
            running=running,
            estimate=np.fmax(running, numbers(self.pods, "time_limit")[first]),
            first_pod=first,
            pods=counts,
            needs_own_nodes=numbers(self.pods, "needs_own_node", 0)[first],
        )
        self._jobs["kind"] = _codes(np.add.reduceat(scramble(self.pod_requests), first))

    def _arrivals(self, order: Array) -> Arrivals:
        jobs = self._jobs.take(order)
        rows = ranges(jobs["first_pod"], jobs["pods"])
        jobs["first_pod"] = offsets_of(jobs["pods"])[:-1]
        return Arrivals(jobs, rows)

    @cached_property
    def timed_arrivals(self) -> Arrivals:
        return self._arrivals(np.argsort(self._jobs["arrival"], kind="stable"))

    def arrivals_up_to(self, load: float, seed: int) -> Arrivals:
        """The jobs shuffled, and then drawn with replacement, while they request no more than the load."""
        generator, limit = np.random.PCG64([seed, 0]), load * self.gpus * WHOLE
        demands = np.add.reduceat(self.pods["gpu_demand"], self._jobs["first_pod"])
        order = _shuffled(generator, len(demands))
        while (missing := limit - demands[order].sum()) >= 0:
            drawn = generator.random_raw(int(1.1 * missing / demands.mean()) + 16) % np.uint64(len(demands))
            order = np.concatenate([order, drawn.astype(np.int64)])
        arrivals = self._arrivals(order[: np.searchsorted(demands[order].cumsum(), limit + 1e-6, "right")])
        arrivals.jobs["arrival"] = np.arange(len(arrivals.jobs))
        arrivals.jobs["running"] = arrivals.jobs["estimate"] = np.inf
        return arrivals

    @cached_property
    def _typical(self) -> state.Typical:
        requests = self.requests
        shapes = _codes(*(requests[name].copy() for name in ("cpu", "gpus", "milli", "spec")))
        counts = np.bincount(shapes[self.pod_requests])
        commonest = np.argsort(-counts, kind="stable")
        enough = np.searchsorted(counts[commonest].cumsum(), _TYPICAL_SHARE * counts.sum()) + 1
        commonest = commonest[: min(enough, _MAX_TYPICAL)]
        typical, counts = requests[np.unique(shapes, return_index=True)[1][commonest]], counts[commonest]
        cpus, millis = np.unique(typical["cpu"]), np.unique(typical["milli"])
        size = self._allowed.shape[1], len(cpus) + 1
        single = np.zeros((*size, len(millis) + 1), np.int32)
        multiple = np.zeros((*size, typical["gpus"].max() + 1), np.int32)
        for request, count in zip(typical, counts, strict=True):
            place = self._allowed[request["spec"]], cpus.searchsorted(request["cpu"]) + 1
            if request["gpus"] == 1:
                single[*place, millis.searchsorted(request["milli"]) + 1] += count
            elif request["gpus"]:
                multiple[*place, request["gpus"]] += count
        single, multiple = (table.cumsum(1, np.int32).cumsum(2, np.int32) for table in (single, multiple))
        ranks = millis.searchsorted(np.arange(WHOLE + 1), "right")
        return state.Typical(cpus, ranks, single, multiple, int(counts.sum()))

    def simulation(self, arrivals: Arrivals, policy: int, seed: int) -> tuple[state.Simulation, Array]:
        """An empty cluster, and for each of its nodes the row in `nodes`. The seed shuffles them."""
        generator = np.random.PCG64([seed, 1])
        order = _shuffled(generator, len(self._node_records))
        nodes, requests = self._node_records.take(order), self.requests.copy()
        if policy == state.OWN_POLICY:  # Unlike ours, it may look at memory.
            requests["shape"] = np.arange(len(requests))
        slots = max(1, min(requests["shape"].max() + 1, _CACHED_SCORES // len(nodes)))
        pod_requests = self.pod_requests[arrivals.rows]
        first_pod_gpu = offsets_of(requests["gpus"][pod_requests])

        def free() -> state.Free:
            return state.Free(nodes.copy(), np.full(len(self._gpu_types), WHOLE, np.int32))

        def unset(count: int) -> Array:
            return np.full(count, NONE)

        return state.Simulation(
            free=free(),
            types=state.Types(self._gpu_types, self._allowed),
            policy=state.Policy(
                policy,
                largest_cpu=max(1.0, float(nodes["cpu"].max())),
                largest_gpu_milli=max(1.0, float(nodes["gpu_milli"].max())),
                typical=self._typical,
                class_pods=np.zeros((len(nodes), requests["gpu_class"].max() + 1), np.int32),
                seed=int(generator.random_raw()) >> 1,
                callback=0,
            ),
            cache=state.ScoreCache(
                np.zeros((slots, len(nodes))),
                shapes=unset(slots),
                seen=unset(slots),
                changes=unset(len(nodes)),
                last_change=unset(len(nodes)),
                total=np.zeros(1, np.int64),
            ),
            requests=requests,
            jobs=arrivals.jobs,
            pod_requests=pod_requests,
            pod_nodes=unset(len(pod_requests)),
            pod_gpus=np.zeros(first_pod_gpu[-1], np.int32),
            first_pod_gpu=first_pod_gpu,
            last_job=unset(len(nodes)),
            promise=records(state.PROMISE, 1, job=NONE),
            promised=free(),
        ), order


def of_each_pod(arrivals: Arrivals, values: Array) -> Array:
    return values[owners(arrivals.jobs["pods"])]
