"""The first stage: read, check, shape and measure whole lists, and leave them in `work` as Arrow files."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import pandas as pd
import pyarrow as pa

from tailrace.pods.manifests import rules
from tailrace.pods.options import ASSUMED_SIZES, GPU_MILLI, PodsOptions
from tailrace.pods.readers.inputs import Inputs, ListFile
from tailrace.pods.readers.layouts import Kind
from tailrace.pods.readers.lists import LABEL, read_list
from tailrace.pods.workload import figures
from tailrace.pods.workload.fitting import fit_no_node
from tailrace.pods.workload.shaping import GANG_LABEL, one_row_per_object, pod_counts, shape
from tailrace.sdk import Job, atomic_write
from tailrace.sdk.contract import Json, shown
from tailrace.sdk.tables import Problems
from tailrace.sdk.threads import parse_size

BATCH_ROWS = 16384

#: Columns that no manifest holds, and that need not travel to the next stage.
_NOT_WRITTEN = ["line", "qos", "phase", "scheduled", "workers"]


@dataclass
class _Outcome:
    """What the later steps need of one list."""

    position: int
    record: Json  #: Its entry in the manifest.
    warnings: list[str]
    files: list[Json] = field(default_factory=list)  #: The YAML files to write in its folder.
    charts: Json | None = None

    def warn(self, warning: str) -> None:
        self.warnings.append(f"{self.record['name']}: {warning}")


@dataclass(frozen=True)
class _List:
    file: ListFile
    frame: pd.DataFrame


def check_lists(job: Job[PodsOptions], shard: Json) -> Json:
    checker = _Checker(job)
    sizes = [checker.inputs.files[task["position"]].size for task in shard["lists"]]
    job.meter.start(sum(sizes), "bytes")
    outcomes = []
    for task, size in zip(shard["lists"], sizes, strict=True):
        own = checker.read(task["position"])
        cluster = None if task["nodes"] is None else checker.read(task["nodes"])
        if not checker.problems.total:  # After a bad row, lists are only searched for more of them.
            outcomes.append(asdict(checker.prepare(task, own, cluster)))
        job.meter.advance(size)
    checker.problems.raise_if_any()
    return {"lists": outcomes}


def _surprises(pods: pd.DataFrame, options: PodsOptions) -> Iterator[str]:
    """Where the manifests will not do what the list and the options suggest."""
    counts = pod_counts(pods)
    sharers = counts[(pods["gpus"] > 0) & (pods["gpu_milli"] < 1000)].sum()
    if sharers and options.target != "simulator" and options.gpu_resource != GPU_MILLI:
        advice = f"To keep their shares, set gpu_resource to {GPU_MILLI}."
        yield f"pods that share a GPU now request a whole one: {sharers:,.0f}. {advice}"
    endless = counts[pods["lifetime"].isna()].sum() if "lifetime" in pods else counts.sum()
    if endless and options.target == "kwok":
        yield f"pods with no deletion time, which KWOK will never finish: {endless:,.0f}."
    specs = pods["gpu_models"].dropna().unique() if "gpu_models" in pods else []
    models = (model for spec in specs for model in spec.split("|"))
    if odd := next(itertools.filterfalse(rules.LABEL_VALUE.allows, models), None):
        yield f"no node can have the GPU model {shown(odd)}, which is not a valid label value."
    for key in options.labels:
        if LABEL + key in pods or (key == GANG_LABEL and "workers" in pods):
            yield f"the list has its own values for the label {key}, so the labels option does not set it."


class _Checker:
    def __init__(self, job: Job[PodsOptions]) -> None:
        self.job, self.options = job, job.options
        self.inputs, self.problems = Inputs(job), Problems()
        self._node_lists: dict[int, _List] = {}

    def read(self, position: int) -> _List:
        """A node list is read once, however many pod lists use it."""
        if position in self._node_lists:
            return self._node_lists[position]
        file = self.inputs.open(position)
        read = _List(file, read_list(file, self.options, self.problems))
        if file.layout.kind == "nodes":
            self._node_lists[position] = read
        return read

    def prepare(self, task: Json, own: _List, cluster: _List | None) -> _Outcome:
        record = {"name": own.file.stem, "layout": own.file.layout.title, "rows": len(own.frame)}
        outcome = _Outcome(task["position"], record, list(task["warnings"]))
        for warning in own.file.misspelt_columns():
            outcome.warn(warning)
        if own.frame.empty:
            outcome.warn("the list has no rows.")
        if own.file.layout.kind == "pods":
            self._prepare_pods(outcome, own, cluster, task["pieces"])
        else:
            nodes = self._completed(outcome, own, ["memory"])
            outcome.record |= {"nodes": len(nodes), "capacity": figures.capacity(nodes)}
            self._store(outcome, own.file.stem, "nodes", nodes, task["pieces"])
        return outcome

    def _prepare_pods(self, outcome: _Outcome, own: _List, cluster: _List | None, pieces: int) -> None:
        workload = shape(own.file, own.frame, cluster.frame if cluster else None, self.options)
        pods = workload.pods
        for warning in (*workload.warnings, *_surprises(pods, self.options)):
            outcome.warn(warning)
        outcome.record |= {
            "pods": int(pod_counts(pods).sum()),
            "set_aside": workload.set_aside,
            "rows_copied": workload.rows_copied,
            "requested": figures.requested(pods),
        }
        outcome.charts = figures.chart_points(pods)
        self._store(outcome, own.file.stem, "pods", pods, pieces)
        if cluster:
            self._add_cluster(outcome, _List(own.file, pods), cluster)
        elif self.options.target != "kubernetes":
            outcome.warn("it has no node list, so its folder holds only pods.")

    def _add_cluster(self, outcome: _Outcome, shaped: _List, cluster: _List) -> None:
        pods, stem, line = shaped.frame, cluster.file.stem, shaped.file.line_word
        nodes = self._completed(outcome, cluster, ["memory", "disk"] if "disk" in pods else ["memory"])
        unfit = pods[fit_no_node(pods, nodes)]
        count = int(pod_counts(unfit).sum())
        outcome.record |= {"node_list": stem, "capacity": figures.capacity(nodes), "fit_no_node": count}
        if count:
            examples = (f"{shown(pod.name)} ({line} {pod.line!s})" for pod in unfit.head(3).itertuples())
            outcome.warn(f"pods that fit no node of {stem}: {count:,}, such as {', '.join(examples)}.")
        if self.options.target != "kubernetes":  # A real cluster has nodes of its own.
            self._store(outcome, stem, "nodes", nodes)

    def _completed(self, outcome: _Outcome, cluster: _List, needed: list[str]) -> pd.DataFrame:
        """The nodes, with the sizes that their list lacks."""
        nodes = cluster.frame
        for name, assumed in ASSUMED_SIZES.items():
            given = getattr(self.options, f"node_{name}")
            if name not in nodes and (given or name in needed):
                nodes = nodes.assign(**{name: float(parse_size(given or assumed) >> 20)})
                if not given:
                    advice = f"so each node gets {assumed}. The node_{name} option sets it."
                    outcome.warnings.append(f"{cluster.file.stem}: it states no {name}, {advice}")
        return nodes

    def _store(self, outcome: _Outcome, stem: str, kind: Kind, frame: pd.DataFrame, count: int = 1) -> None:
        """Write a frame in `count` pieces that can be rendered apart, and note the file to make of them."""
        target, total = f"{outcome.record['name']}/{stem}.yaml", int(pod_counts(frame).sum())
        count = max(1, min(count, total))
        bounds = [total * number // count for number in range(count + 1)]
        pieces = []
        for number, (first, end) in enumerate(itertools.pairwise(bounds)):
            name = f"{target}.{number}"
            self._write_arrow(name, one_row_per_object(frame, first, end, BATCH_ROWS))
            pieces.append({"name": name, "objects": end - first})
        outcome.files.append({"target": target, "kind": kind, "pieces": pieces})

    def _write_arrow(self, name: str, frames: Iterator[pd.DataFrame]) -> None:
        written = (frame.drop(columns=_NOT_WRITTEN, errors="ignore") for frame in frames)
        tables = (pa.Table.from_pandas(frame, preserve_index=False, nthreads=1) for frame in written)
        first = next(tables, pa.table({}))
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            atomic_write(self.job.work / f"{name}.arrow", durable=False) as file,
            pa.ipc.new_stream(file, first.schema, options=options) as writer,
        ):
            for table in itertools.chain([first], tables):
                writer.write_table(table.combine_chunks())
