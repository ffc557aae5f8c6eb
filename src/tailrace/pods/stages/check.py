"""The first stage: read, check, shape and measure each list, and leave its pods or nodes in `work`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from tailrace.pods.batches.columns import Batch, length
from tailrace.pods.batches.files import BatchFile, Scratch
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.inputs import Inputs
from tailrace.pods.readers.layouts import Kind
from tailrace.pods.readers.lists import CheckedList, read_list
from tailrace.pods.readers.names import clusters_of
from tailrace.pods.readers.stored import store_rows
from tailrace.pods.workload.cautions import Cautions, UnfitPods, check_slurm_export
from tailrace.pods.workload.figures import Figures, capacity
from tailrace.pods.workload.matching import Matcher, in_their_clusters
from tailrace.pods.workload.nodes import completed_nodes, simulated_clusters
from tailrace.pods.workload.shaping import Shaper
from tailrace.pods.workload.workers import as_pods
from tailrace.sdk import Job
from tailrace.sdk.contract import Json
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.lazy import lazy
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.atomic import copy_file
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.sdk.tables.files import Problems
from tailrace.sdk.threads import in_background

#: Takes a task, and does it beside the checks, which use one core.
_Meanwhile = Callable[[Callable[[], None]], object]


@dataclass
class _Outcome:
    """What the later steps need to know of one list."""

    position: int
    record: Json  #: Its entry in the manifest.
    warnings: list[str]
    doubts: list[Doubt] = field(default_factory=list)
    files: list[Json] = field(default_factory=list)  #: The YAML files to write in its folder.
    charts: Json | None = None


def check_lists(job: Job[PodsOptions], shard: Json) -> Json:
    checker = _Checker(job)
    sizes = [checker.inputs.sizes[task["position"]] for task in shard["lists"]]
    job.meter.start(sum(sizes), "bytes")
    outcomes = []
    for task, size in zip(shard["lists"], sizes, strict=True):
        with scratch_folder() as folder, in_background(_call, job.threads) as meanwhile:
            scratch = Scratch(folder, job.memory)
            own = checker.read(task["position"], scratch)
            cluster = None if task["nodes"] is None else checker.read(task["nodes"], scratch)
            if not checker.problems.total:  # After a bad row, lists are only searched for more of them.
                outcomes.append(asdict(checker.prepare(task, own, cluster, scratch, meanwhile)))
        job.meter.advance(size)
    checker.problems.raise_if_any()
    return {"lists": outcomes}


def _call(task: Callable[[], None]) -> None:
    task()


class _Checker:
    def __init__(self, job: Job[PodsOptions]) -> None:
        self.job, self.options = job, job.options
        self.inputs, self.problems = Inputs(job), Problems()
        self._node_lists: dict[int, CheckedList] = {}

    def read(self, position: int, scratch: Scratch) -> CheckedList:
        """A node list is read once and kept for the whole shard, however many pod lists use it."""
        if position in self._node_lists:
            return self._node_lists[position]
        file = self.inputs.open(position)
        if file.layout.kind == "pods":
            return read_list(file, self.options, scratch, self.problems, self.job.threads)
        nodes = read_list(file, self.options, Scratch(self.job.scratch, self.job.memory), self.problems)
        return self._node_lists.setdefault(position, nodes)

    def prepare(
        self,
        task: Json,
        own: CheckedList,
        cluster: CheckedList | None,
        scratch: Scratch,
        meanwhile: _Meanwhile,
    ) -> _Outcome:
        stem, kind = own.file.stem, own.file.layout.kind
        record = {"name": stem, "layout": own.file.layout.title, "rows": own.tally.rows}
        outcome = _Outcome(task["position"], record, list(task["warnings"]))
        if kind == "pods":
            objects = self._prepare_pods(outcome, own, cluster, scratch, meanwhile)
        else:
            self._store(own, [completed_nodes(own, [], self.options, [])], None)
            nodes = completed_nodes(own, ["memory"], self.options, outcome.warnings)
            record |= {"nodes": length(nodes), "capacity": capacity(nodes)}
            objects = scratch.store([Matcher(nodes, own.file.layout.is_log).nodes(nodes)])
            self._write_table(own, objects)
        if kind == "pods" or own.tally.set_aside:
            record["set_aside"] = dict(own.tally.set_aside)
        outcome.warnings += (f"{stem}: {warning}" for warning in own.tally.all_warnings())
        outcome.doubts += (Doubt(doubt.kind, f"{stem}: {doubt.message}") for doubt in own.tally.doubts)
        self._leave(outcome, stem, kind, objects, task["pieces"])
        return outcome

    def _write_table(self, own: CheckedList, objects: BatchFile) -> None:
        if self.job.partition:  # A direct command has no SQL to serve.
            lazy("tailrace.pods.tables:write_table")(self.job, own.file.stem, own.file.layout.kind, objects)

    def _store(self, own: CheckedList, rows: Iterable[Batch], cluster: CheckedList | None) -> None:
        if self.job.partition:  # Only a dataset can be rolled up.
            store_rows(self.job, own.file, rows, cluster.file.stem if cluster else None)

    def _prepare_pods(
        self,
        outcome: _Outcome,
        own: CheckedList,
        cluster: CheckedList | None,
        scratch: Scratch,
        meanwhile: _Meanwhile,
    ) -> BatchFile:
        options, warnings = self.options, own.tally.warnings
        sizes = ["memory", "disk"] if "disk" in own.rows.columns else ["memory"]
        nodes = completed_nodes(cluster, sizes, options, outcome.warnings) if cluster else None
        cluster_gpus = float(nodes["gpus"].sum()) if nodes else 0
        check_slurm_export(own, cluster)
        shaper = Shaper(own, options, scratch)
        shaper.filter()
        filtered = shaper.jobs
        meanwhile(partial(self._store, own, filtered.read(), cluster))
        shaper.scale(cluster_gpus)
        jobs = shaper.jobs
        # A real cluster has nodes of its own, with their own labels.
        matcher = Matcher(nodes if options.target != "kubernetes" else None, own.file.layout.is_log)
        unfit = UnfitPods(nodes, jobs.columns) if nodes else None
        figures, cautions = Figures(), Cautions(own.tally, options)

        def measured() -> Iterator[Batch]:
            batches = as_pods(jobs, own.file.layout, options)
            for batch in map(
                matcher.pods, in_their_clusters(batches, clusters_of(jobs), nodes) if nodes else batches
            ):
                figures.add(batch)
                cautions.add(batch)
                if unfit:
                    unfit.add(batch)
                yield batch

        pods = scratch.store(measured())
        meanwhile(partial(self._write_table, own, pods))
        warnings += cautions.warnings(pods.columns)
        outcome.record |= {
            "pods": len(pods),
            "rows_copied": shaper.rows_copied,
            "requested": figures.requested(),
        }
        outcome.charts = figures.chart_points(pods, scratch.most_keys, self.job.threads)
        if cluster and nodes and unfit:
            stem = cluster.file.stem
            unfit.report(own, stem)
            outcome.record |= {"node_list": stem, "capacity": capacity(nodes), "fit_no_node": unfit.count}
            if options.target != "kubernetes":
                self._leave(outcome, stem, "nodes", scratch.store([matcher.nodes(nodes)]))
            if options.gang and "workers" in jobs.columns:
                for batch in jobs.read("gpus", "gpu_milli", "slices", "workers"):
                    too_large = shaper.demand(batch) > cluster_gpus * 1000
                    own.tally.count(too_large, "gangs that need more GPUs than the whole cluster has: {}.")
        elif options.target != "kubernetes":
            warnings.append(
                "it has no node list, so its folder holds only pods. The cluster option gives it one."
            )
        if options.simulate and len(filtered):
            from tailrace.pods.simulating.experiment import named_policies, simulate_list

            clusters = simulated_clusters(own, cluster, options, scratch, outcome.warnings)
            folder = self.job.output / own.file.stem / "simulation"
            outcome.record["simulation"], outcome.charts["simulation"] = simulate_list(
                replace(self.job, meter=Meter()), own, filtered, clusters, named_policies(self.job), folder
            )
        return pods

    def _leave(self, outcome: _Outcome, stem: str, kind: Kind, objects: BatchFile, count: int = 1) -> None:
        """Hand the objects to the next stage, as `count` pieces that can be written apart."""
        target, total = f"{outcome.record['name']}/{stem}.yaml", len(objects)
        copy_file(objects.path, self.job.work / f"{target}.batches")
        count = max(1, min(count, total))
        bounds = itertools.pairwise(total * number // count for number in range(count + 1))
        pieces = [
            {"name": f"{target}.{number}", "first": first, "objects": end - first}
            for number, (first, end) in enumerate(bounds)
        ]
        outcome.files.append({"target": target, "kind": kind, "pieces": pieces})
