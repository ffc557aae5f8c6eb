"""Simulate one pod list under every policy, cluster and seed, and write the results side by side."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tailrace.pods.batches.columns import JOB_LABEL, LABEL, Batch, concatenate, length
from tailrace.pods.batches.files import BatchFile
from tailrace.pods.options import POLICIES, PodsOptions
from tailrace.pods.readers.inputs import side_input
from tailrace.pods.readers.lists import CheckedList
from tailrace.pods.readers.names import clusters_of
from tailrace.pods.replaying.results import Simulations
from tailrace.pods.simulating.figures import SCHEMA, summarise
from tailrace.pods.simulating.model import Model
from tailrace.pods.simulating.own_policy import ScoringFunction, load_functions
from tailrace.pods.simulating.runs import Run
from tailrace.pods.workload.cautions import UnfitPods, check_never_placed
from tailrace.pods.workload.matching import in_their_clusters
from tailrace.pods.workload.workers import as_pods
from tailrace.sdk import InputError, Job, atomic_write
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import map_ordered

MAX_PODS = 5_000_000

Policies = Mapping[str, str | ScoringFunction]

_BYTES_PER_POD = 700
_COLUMNS = {
    *("name", "line", "cpu", "memory", "gpus", "gpu_milli", "gpu_demand", "gpu_models", "slices"),
    *("worker", "workers", "needs_own_node", "cluster_selector", "created", "lifetime", "time_limit"),
    LABEL + JOB_LABEL,
}


def named_policies(job: Job[PodsOptions]) -> Policies:
    file, names = side_input(job, "policy_file"), job.options.simulate
    own = load_functions(file.path, [name for name in names if name not in POLICIES]) if file else {}
    return {name: own.get(name, name) for name in names}


@dataclass(frozen=True)
class _Variant:
    policy: str
    cluster: str
    folder: str
    model: Model


def simulate_list(
    job: Job[PodsOptions],
    source: CheckedList,
    jobs: BatchFile,
    clusters: Mapping[str, Batch],
    policies: Policies,
    output: Location,
) -> tuple[list[Json], list[Json]]:
    """`jobs` are the list's rows after the filters. Returns each variant's figures, and its chart points."""
    options = job.options
    models = {name: _model(source, jobs, name, nodes, options) for name, nodes in clusters.items()}
    variants = [
        _Variant(policy, cluster, policy if len(models) == 1 else f"{policy}-on-cluster-{number}", model)
        for number, (cluster, model) in enumerate(models.items(), 1)
        for policy in policies
    ]
    seeds = range(options.seed, options.seed + (options.seeds or (10 if options.load else 1)))
    loads = np.unique(
        np.linspace(0, 100 * (options.load or 0), min(round(100 * (options.load or 0)), 400) + 1).round(6)
    )

    def run(task: tuple[_Variant, int]) -> tuple[Json, Json]:
        variant, seed = task
        done = Run.simulate(variant.model, policies[variant.policy], seed, options)
        row = {"list": source.file.stem, "policy": variant.policy, "cluster": variant.cluster, "seed": seed}
        row |= {"load": options.load, "queueing": None if options.load else options.queueing}
        row |= {"nodes": length(variant.model.nodes), "gpus": variant.model.gpus}
        placed = int(np.count_nonzero(~np.isnan(done.starts)))
        row |= {"allocated_percent": done.allocated_percent, "pods_placed": placed}
        row |= {"pods_never_placed": len(done.starts) - placed}
        points: Json = {"allocation": done.allocation_at(loads)} if options.load else {}
        if seed == seeds[0] or not options.load:
            results = done.results(variant.policy, source.file.stem)
            if not options.load:
                row |= results.description.figures
                points = results.chart_points()
            if seed == seeds[0]:
                results.write(output / variant.folder)
        job.meter.advance()
        return row, points

    job.meter.start(len(variants) * len(seeds), "runs", "simulate")
    threads = max(1, min(job.threads, job.memory // (_BYTES_PER_POD * length(variants[0].model.pods))))
    rows, points = zip(*map_ordered(run, itertools.product(variants, seeds), threads), strict=True)
    _write_table(output / "simulation.parquet", pa.Table.from_pylist(rows, SCHEMA))
    if options.load:
        _write_table(output / "allocation.parquet", _allocation_table(rows, points, loads))
    groups = [slice(first, first + len(seeds)) for first in range(0, len(rows), len(seeds))]
    figures = [
        summarise(rows[group]) | {"folder": v.folder} for group, v in zip(groups, variants, strict=True)
    ]
    if not options.load:
        check_never_placed(source.tally, figures)
    Simulations(variants=figures).write(output / "simulation.json")
    if not options.load:
        return figures, [points[group.start] for group in groups]
    means = (np.mean([run["allocation"] for run in points[group]], axis=0) for group in groups)
    return figures, [{"loads": loads.tolist(), "allocation": mean.round(3).tolist()} for mean in means]


def _model(source: CheckedList, jobs: BatchFile, cluster: str, nodes: Batch, options: PodsOptions) -> Model:
    def refuse(cause: str) -> InputError:
        return InputError(source.file.path, f"it cannot be simulated: {cause}")

    if not options.load and not {"created", "deleted"} <= set(jobs.columns):
        raise refuse("it has no creation and deletion times. Set the load option, which needs none.")
    if not length(nodes) or (options.load and not nodes["gpus"].any()):
        raise refuse(f"{cluster} has no {'GPUs, which the load option needs' if length(nodes) else 'nodes'}.")
    batches = as_pods(jobs, source.file.layout, options.model_copy(update={"speedup": 1}))
    kept, count = [], 0
    for batch in in_their_clusters(batches, clusters_of(jobs), nodes):
        kept.append({name: column for name, column in batch.items() if name in _COLUMNS})
        if (count := count + length(batch)) > MAX_PODS:
            raise refuse(f"it has over {MAX_PODS:,} pods. Take a part of it, with start and end.")
    pods = concatenate(kept)
    if options.load and not pods["gpu_demand"].any():
        raise refuse("the load option needs pods that request GPUs.")
    if options.load and options.load * nodes["gpus"].sum() * 1000 > MAX_PODS * pods["gpu_demand"].mean():
        raise refuse(f"this load would take over {MAX_PODS:,} pods.")
    unfit = UnfitPods(nodes, list(pods))
    unfit.add(pods)
    unfit.report(source, cluster)
    return Model(pods, nodes, options.counts_whole_gpus)


def _allocation_table(rows: tuple[Json, ...], points: tuple[Json, ...], loads: np.ndarray) -> pa.Table:
    runs = pa.Table.from_pylist(rows, SCHEMA).select(["policy", "cluster", "seed"])
    table = runs.take(np.arange(len(rows)).repeat(len(loads)))
    table = table.append_column("load_percent", pa.array(np.tile(loads, len(rows))))
    return table.append_column(
        "allocated_percent", pa.array(np.concatenate([run["allocation"] for run in points]))
    )


def _write_table(path: Location, table: pa.Table) -> None:
    with atomic_write(path, durable=False) as file:
        pq.write_table(table, file)
