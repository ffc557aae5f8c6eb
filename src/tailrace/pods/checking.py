"""The first stage: read, check, shape and measure whole lists, and leave them in `work` as Arrow files."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from tailrace.core.atomic import atomic_write
from tailrace.core.errors import shown
from tailrace.core.pipeline import Job, Json
from tailrace.core.resources import parse_size
from tailrace.core.tables import Problems
from tailrace.pods import figures
from tailrace.pods.fitting import fit_no_node
from tailrace.pods.inputs import Inputs, ListFile
from tailrace.pods.layouts import Kind
from tailrace.pods.options import ASSUMED_SIZES, GPU_MILLI, PodsOptions
from tailrace.pods.reading import read_list
from tailrace.pods.shaping import one_row_per_object, pod_counts, shape

BATCH_ROWS = 8192

#: Columns that no manifest holds, and that need not travel to the next stage.
_NOT_WRITTEN = ["line", "qos", "phase", "scheduled", "workers"]


def check_lists(job: Job[PodsOptions], shard: Json) -> Json:
    checker = _Checker(job, shard["pieces"])
    sizes = [checker.inputs.files[task["position"]].size for task in shard["lists"]]
    job.meter.start(sum(sizes), "bytes")
    outcomes = []
    for task, size in zip(shard["lists"], sizes, strict=True):
        outcomes.append(checker.check(task))
        job.meter.advance(size)
    checker.problems.raise_if_any()
    return {"lists": outcomes}


class _Checker:
    def __init__(self, job: Job[PodsOptions], pieces: int) -> None:
        self.job, self.options, self.pieces = job, job.options, pieces
        self.inputs, self.problems = Inputs(job), Problems()
        self._node_lists: dict[int, tuple[ListFile, pd.DataFrame]] = {}

    def check(self, task: Json) -> Json | None:
        """A list's outcome. After a bad row anywhere, lists are only searched for more of them."""
        file, frame = self._read(task["position"])
        nodes = None if task["nodes"] is None else self._read(task["nodes"])
        if self.problems.total:
            return None
        found = self._nodes(file, frame) if file.layout.kind == "nodes" else self._pods(file, frame, nodes)
        found["record"] = {
            "name": file.stem,
            "layout": file.layout.title,
            "rows": len(frame),
            **found["record"],
        }
        warnings = [*task["warnings"], *file.misspelt_columns(), *found["warnings"]]
        if frame.empty:
            warnings.append("the list has no rows.")
        return found | {"position": task["position"], "warnings": [f"{file.stem}: {w}" for w in warnings]}

    def _read(self, position: int) -> tuple[ListFile, pd.DataFrame]:
        if position in self._node_lists:
            return self._node_lists[position]
        file = self.inputs.open(position)
        read = file, read_list(file, self.options, self.problems)
        if file.layout.kind == "nodes":
            self._node_lists[position] = read
        return read

    def _nodes(self, file: ListFile, nodes: pd.DataFrame) -> Json:
        completed, warnings = self._complete(nodes, ["memory"])
        return {
            "record": {"nodes": len(nodes), "capacity": figures.capacity(completed)},
            "files": [self._store(f"{file.stem}/{file.stem}.yaml", "nodes", completed)],
            "warnings": warnings,
        }

    def _complete(self, nodes: pd.DataFrame, needed: list[str]) -> tuple[pd.DataFrame, list[str]]:
        """Give nodes the sizes that their list lacks, with a warning for each that had to be assumed."""
        warnings = []
        for name, assumed in ASSUMED_SIZES.items():
            given = getattr(self.options, f"node_{name}")
            if name not in nodes and (given or name in needed):
                nodes = nodes.assign(**{name: float(parse_size(given or assumed) >> 20)})
                if not given:
                    warnings.append(f"its nodes state no {name}, so each gets {assumed}. Set node_{name}.")
        return nodes, warnings

    def _pods(
        self, file: ListFile, rows: pd.DataFrame, cluster: tuple[ListFile, pd.DataFrame] | None
    ) -> Json:
        workload = shape(file, rows, cluster[1] if cluster else None, self.options)
        pods, warnings = workload.pods, workload.warnings
        record = {
            "pods": int(pod_counts(pods).sum()),
            "set_aside": workload.set_aside,
            "rows_copied": workload.rows_copied,
            "requested": figures.requested(pods),
        }
        files = [self._store(f"{file.stem}/{file.stem}.yaml", "pods", pods)]
        if cluster:
            nodes_file, (nodes, _) = cluster[0], self._complete(cluster[1], ["memory"])
            nodes, assumed = self._complete(nodes, ["disk"] if "disk" in pods else [])
            unfit = pods[fit_no_node(pods, nodes)]
            record |= {
                "node_list": nodes_file.stem,
                "capacity": figures.capacity(nodes),
                "fit_no_node": int(pod_counts(unfit).sum()),
            }
            warnings += [*assumed, *_unfit_warning(unfit, nodes_file)]
            if self.options.target != "kubernetes":  # A real cluster has nodes of its own.
                files.append(self._store(f"{file.stem}/{nodes_file.stem}.yaml", "nodes", nodes))
        elif self.options.target != "kubernetes":
            warnings.append("it has no node list, so its folder holds only pods.")
        warnings += self._rounding_warning(pods)
        if pods.empty and not rows.empty:
            warnings.append("the options leave no pod.")
        return {"record": record, "files": files, "warnings": warnings, "charts": figures.chart_points(pods)}

    def _rounding_warning(self, pods: pd.DataFrame) -> Iterator[str]:
        sharers = pod_counts(pods)[(pods["gpus"] > 0) & (pods["gpu_milli"] < 1000)].sum()
        if sharers and self.options.target != "simulator" and self.options.gpu_resource != GPU_MILLI:
            yield (
                f"pods that share a GPU request a whole one: {sharers:,.0f}. "
                f"To keep their shares, set gpu_resource to {GPU_MILLI}."
            )

    def _store(self, target: str, kind: Kind, frame: pd.DataFrame) -> Json:
        """Write a frame in pieces that can be rendered apart, and describe the YAML file to make of them."""
        total = int(pod_counts(frame).sum())
        count = max(1, min(self.pieces, total))
        bounds = [total * number // count for number in range(count + 1)]
        pieces = []
        for number, (first, end) in enumerate(itertools.pairwise(bounds)):
            pieces.append({"name": f"{target}.{number}", "objects": end - first})
            self._write_arrow(pieces[-1]["name"], one_row_per_object(frame, first, end, BATCH_ROWS))
        return {"target": target, "kind": kind, "pieces": pieces}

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


def _unfit_warning(unfit: pd.DataFrame, nodes: ListFile) -> Iterator[str]:
    if not unfit.empty:
        first = unfit.head(3)
        examples = ", ".join(
            f"{shown(n)} (line {line})" for n, line in zip(first["name"], first["line"], strict=True)
        )
        yield f"pods that fit no node of {nodes.stem}: {pod_counts(unfit).sum():,.0f}, such as {examples}."
