"""Divide the work into shards: whole lists for `check`, and pieces of them for `write`."""

from __future__ import annotations

import math

from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.inputs import Inputs
from tailrace.pods.stages.finish import checked_lists
from tailrace.sdk import InputError, Job
from tailrace.sdk.contract import Json, Results, share_out

_BYTES_PER_SHARD = 64 << 20
_OBJECTS_PER_SHARD = 1_000_000


def plan_check(job: Job[PodsOptions], results: Results) -> list[Json]:
    inputs = Inputs(job)
    lists = inputs.open_all()
    sizes = inputs.sizes
    tasks = []
    for position, file in enumerate(lists):
        nodes, warnings = inputs.nodes_for(file, lists) if file.layout.kind == "pods" else (None, [])
        # Joining pieces moves every byte again, so a list is cut only if the shards option asks for it.
        pieces = math.ceil((job.options.shards or 1) * sizes[position] / sum(sizes))
        tasks.append({"position": position, "nodes": nodes, "pieces": pieces, "warnings": warnings})
    groups = share_out(tasks, sizes, job.shard_count(sum(sizes), _BYTES_PER_SHARD))
    return [{"lists": group} for group in groups]


def plan_rollup(job: Job[PodsOptions], results: Results) -> list[Json]:
    having_rows = {tuple(file.name.split("/")[:2]) for file in job.inputs}
    for source in job.sources:
        if (source.feed, source.partition) not in having_rows:
            command = f"tailrace run {source.feed} --partition {source.partition}"
            raise InputError(source.folder, f"it keeps no rows for a roll-up. Make it again with: {command}")
    return plan_check(job, results)


def plan_write(job: Job[PodsOptions], results: Results) -> list[Json]:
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
