"""The genomics pipeline. Each stage has tasks, one for a sample or a piece of it, and a shard does a few.

A small sample is done whole in the `sort` stage. A large one goes through all five: `split` cuts it into
pieces, `sort` aligns and sorts them, `mark` finds duplicates, `merge` does ranges of keys, and `join`
links those.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.partition import Partition, tasks_done
from tailrace.genomics.report import report
from tailrace.genomics.samples import is_input
from tailrace.genomics.summaries import finish
from tailrace.sdk import Job, Pipeline, Stage
from tailrace.sdk.contract import Json, Results

#: A shard's work, as bytes of compressed BAM to sort, and as bytes of records to merge.
_INPUT_BYTES_A_SHARD = 1 << 30
_RECORD_BYTES_A_SHARD = 4 << 30
#: Aligning a byte takes far longer than sorting it.
_FASTQ_WEIGHT = 4

_Job = Job[GenomicsOptions]


def _weights(partition: Partition) -> list[int]:
    return [
        sum(partition.size(lane) * (_FASTQ_WEIGHT if lane.kind == "fastq" else 1) for lane in sample.lanes)
        for sample in partition.samples
    ]


def _in_shards(job: _Job, tasks: Sequence[Json]) -> list[Json]:
    """Neighbouring tasks share a shard, as far as their `weight`, in shards' worth of work, allows."""
    ends = list(itertools.accumulate(max(task["weight"], 1e-9) for task in tasks))
    if not tasks or len(tasks) <= (job.options.shards or 0):
        return [{"tasks": [task]} for task in tasks]
    count = job.shard_count(math.ceil(ends[-1] - 1e-6), 1)
    numbers = [int((start + end) / 2 / ends[-1] * count) for start, end in itertools.pairwise([0, *ends])]
    groups = itertools.groupby(zip(numbers, tasks, strict=True), key=lambda pair: pair[0])
    return [{"tasks": [task for _, task in group]} for _, group in groups]


def _plan_split(job: _Job, results: Results) -> list[Json]:
    partition = Partition(job)
    partition.check()
    counts = [job.shard_count(weight, _INPUT_BYTES_A_SHARD) for weight in _weights(partition)]
    return [
        {"sample": number, "pieces": count, "weight": 1} for number, count in enumerate(counts) if count > 1
    ]


def _plan_sort(job: _Job, results: Results) -> list[Json]:
    pieces = {done["sample"]: done["pieces"] for done in tasks_done(results, "split")}
    tasks: list[Json] = []
    for number, weight in enumerate(_weights(Partition(job))):
        whole = [{"weight": weight / _INPUT_BYTES_A_SHARD}]
        parts = [{"piece": piece, "weight": 1} for piece in range(pieces.get(number, 0))]
        tasks += ({"sample": number} | task for task in parts or whole)
    return tasks


def _sorted_pieces(results: Results) -> dict[int, list[Json]]:
    """For each sample that was split, what its pieces left."""
    done = [task for task in tasks_done(results, "sort") if "runs" in task]
    groups = itertools.groupby(done, key=lambda task: task["sample"])
    return {
        number: [{key: t[key] for key in ("runs", "ends", "bytes")} for t in tasks]
        for number, tasks in groups
    }


def _plan_mark(job: _Job, results: Results) -> list[Json]:
    samples = _sorted_pieces(results).items()
    return [{"sample": number, "parts": parts, "weight": 1} for number, parts in samples if parts[0]["ends"]]


def _plan_merge(job: _Job, results: Results) -> list[Json]:
    tasks = []
    for number, parts in _sorted_pieces(results).items():
        count = job.shard_count(sum(part["bytes"] for part in parts), _RECORD_BYTES_A_SHARD)
        runs = [name for part in parts for name in part["runs"]]
        common = {"sample": number, "runs": runs, "marked": bool(parts[0]["ends"]), "weight": 1}
        tasks += [common | {"share": [share, count]} for share in range(count)]
    return tasks


def _plan_join(job: _Job, results: Results) -> list[Json]:
    groups = itertools.groupby(tasks_done(results, "merge"), key=lambda task: task["sample"])
    return [
        {"sample": number, "ranges": [t["ranges"] for t in tasks], "weight": 1} for number, tasks in groups
    ]


def _run(stage: str, job: _Job, shard: Json) -> Json:
    from tailrace.genomics.tasks import run_tasks

    return {"tasks": run_tasks(stage, job, shard["tasks"])}


def _stage(name: str, plan_tasks: Callable[[_Job, Results], list[Json]]) -> Stage[GenomicsOptions]:
    return Stage(name, lambda job, results: _in_shards(job, plan_tasks(job, results)), partial(_run, name))


PIPELINE = Pipeline(
    name="genomics",
    description="Align, sort and merge sequencing reads into a marked, indexed BAM file for each sample.",
    logic_version=1,
    options=GenomicsOptions,
    recognises=is_input,
    expects="reads as FASTQ (*.fastq, *.fq, perhaps *.gz), BAM, SAM, CRAM or AGD",
    stages=[
        _stage("split", _plan_split),
        _stage("sort", _plan_sort),
        _stage("mark", _plan_mark),
        _stage("merge", _plan_merge),
        _stage("join", _plan_join),
    ],
    finish=finish,
    report=report,
)
