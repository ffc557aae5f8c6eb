"""The pods pipeline: `check` takes whole lists, and `write` pieces of them."""

from __future__ import annotations

import math

from tailrace.pods.finishing import checked_lists, finish
from tailrace.pods.inputs import Inputs, is_list
from tailrace.pods.options import PodsOptions
from tailrace.pods.report import report
from tailrace.sdk import Job, Pipeline, Stage
from tailrace.sdk.contract import Json, Results, share_out

_BYTES_PER_SHARD = 64 << 20
_OBJECTS_PER_SHARD = 1_000_000


def _plan_check(job: Job[PodsOptions], results: Results) -> list[Json]:
    inputs = Inputs(job)
    lists = inputs.open_all()
    sizes = [file.size for file in inputs.files]
    tasks = []
    for position, file in enumerate(lists):
        nodes, warnings = inputs.nodes_for(file, lists) if file.layout.kind == "pods" else (None, [])
        # Joining pieces moves every byte again, so a list is cut only if the shards option asks for it.
        pieces = math.ceil((job.options.shards or 1) * sizes[position] / sum(sizes))
        tasks.append({"position": position, "nodes": nodes, "pieces": pieces, "warnings": warnings})
    groups = share_out(tasks, sizes, job.shard_count(sum(sizes), _BYTES_PER_SHARD))
    return [{"lists": group} for group in groups]


def _check(job: Job[PodsOptions], shard: Json) -> Json:
    from tailrace.pods.checking import check_lists

    return check_lists(job, shard)


def _plan_write(job: Job[PodsOptions], results: Results) -> list[Json]:
    pieces = [
        piece
        | {"target": file["target"], "kind": file["kind"]}
        | {"is_first": number == 0, "is_whole": len(file["pieces"]) == 1}
        for outcome in checked_lists(results)
        for file in outcome["files"]
        for number, piece in enumerate(file["pieces"])
    ]
    sizes = [piece["objects"] for piece in pieces]
    groups = share_out(pieces, sizes, job.shard_count(sum(sizes), _OBJECTS_PER_SHARD))
    return [{"pieces": group} for group in groups]


def _write(job: Job[PodsOptions], shard: Json) -> Json:
    from tailrace.pods.writing import write_pieces

    return write_pieces(job, shard)


PIPELINE = Pipeline(
    name="pods",
    description="Turn GPU cluster traces into Kubernetes manifests for a simulator, KWOK or a cluster.",
    logic_version=1,
    options=PodsOptions,
    recognises=is_list,
    expects="pod lists or node lists (*.csv, *.tsv or *.parquet)",
    stages=[Stage("check", _plan_check, _check), Stage("write", _plan_write, _write)],
    finish=finish,
    report=report,
)
