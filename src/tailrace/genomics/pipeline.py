"""The genomics pipeline. Each stage has tasks, one for a sample or a piece of it, and a shard does a few.

A small sample is done whole in the `sort` stage. A large one goes through all six: `split` cuts it into
pieces, `sort` aligns and sorts them, `pair` brings mates together, `mark` finds duplicates, `merge` does
ranges of keys, and `join` links those.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tailrace.genomics.aligner.programs import PROGRAMS, install_advice
from tailrace.genomics.delivery.partition import Partition, tasks_done
from tailrace.genomics.delivery.preview import preview
from tailrace.genomics.delivery.samples import is_input, is_side_file
from tailrace.genomics.duplicates import MOST_SHARES
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.names import kind_of
from tailrace.genomics.report import report
from tailrace.genomics.stages.summaries import DOUBTS, finish
from tailrace.sdk import Job, Pipeline, Stage
from tailrace.sdk.contract import Json, Results, share_out
from tailrace.sdk.lazy import lazy

#: A shard's work, as bytes of compressed BAM to sort, and as bytes of records to merge.
_INPUT_BYTES_A_SHARD = 1 << 30
_RECORD_BYTES_A_SHARD = 4 << 30
#: Aligning a byte takes far longer than sorting it.
_FASTQ_WEIGHT = 4

_Job = Job[GenomicsOptions]
_Planner = Callable[[_Job, Results], list[Json]]


def _weights(partition: Partition) -> list[int]:
    return [
        sum(partition.size(lane) * (_FASTQ_WEIGHT if lane.kind == "fastq" else 1) for lane in sample.lanes)
        for sample in partition.samples
    ]


def _plan(plan_tasks: _Planner, job: _Job, results: Results) -> list[Json]:
    """Neighbouring tasks share a shard. A task's `weight` is its work, where 1 fills a shard."""
    tasks = plan_tasks(job, results)
    weights = [task["weight"] for task in tasks]
    count = job.shard_count(math.ceil(sum(weights) - 1e-6), 1)
    return [{"tasks": group} for group in share_out(tasks, weights, count)]


def _plan_split(job: _Job, results: Results) -> list[Json]:
    partition = Partition(job, is_fresh=True)
    partition.check()
    partition.remember()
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
        number: [{key: t[key] for key in ("runs", "ends", "records", "bytes")} for t in tasks]
        for number, tasks in groups
    }


def _plan_pair(job: _Job, results: Results) -> list[Json]:
    tasks = []
    for number, parts in _sorted_pieces(results).items():
        count = min(job.shard_count(sum(part["bytes"] for part in parts), _RECORD_BYTES_A_SHARD), MOST_SHARES)
        ends = [{key: part[key] for key in ("ends", "records")} for part in parts]
        tasks += [{"sample": number, "parts": ends, "share": [n, count], "weight": 1} for n in range(count)]
    return tasks if job.options.marks else []


def _plan_mark(job: _Job, results: Results) -> list[Json]:
    if not (job.options.marks or job.options.counts_alleles):
        return []
    paired = tasks_done(results, "pair")
    return [
        {"sample": n, "parts": parts, "stems": [t["stem"] for t in paired if t["sample"] == n], "weight": 1}
        for n, parts in _sorted_pieces(results).items()
    ]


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
    counts = {task["sample"]: task["counts"] for task in tasks_done(results, "mark")}
    return [
        {"sample": number, "ranges": [t["ranges"] for t in tasks], "counts": counts.get(number), "weight": 1}
        for number, tasks in groups
    ]


def _stage(name: str, plan_tasks: _Planner, if_empty: str = "", *, weight: float) -> Stage[GenomicsOptions]:
    run = lazy("tailrace.genomics.stages.tasks:run_shard")
    return Stage(name, partial(_plan, plan_tasks), partial(run, name), if_empty, weight)


_DELIVERY = Pipeline(
    name="genomics",
    description="Align, sort and merge sequencing reads into a marked, indexed file for each sample.",
    version=2,
    options=GenomicsOptions,
    recognises=is_input,
    is_side_file=is_side_file,
    expects="reads as FASTQ (*.fastq, *.fq, perhaps compressed), BAM, SAM, CRAM or AGD",
    stages=[
        _stage("split", _plan_split, "small enough to sort whole", weight=0.5),
        _stage("sort", _plan_sort, weight=4),
        _stage("pair", _plan_pair, "done within sort", weight=0.7),
        _stage("mark", _plan_mark, "done within sort", weight=0.3),
        _stage("merge", _plan_merge, "done within sort", weight=5),
        _stage("join", _plan_join, "done within sort", weight=0.3),
    ],
    finish=finish,
    report=report,
    doubts=DOUBTS,
    verify=lazy("tailrace.genomics.api:verify_if_reads"),
    preview=preview,
    tables={
        name: lazy(f"tailrace.genomics.datasets:{name}_table") for name in ("samples", "coverage", "identity")
    },
    programs={
        program.executables[0]: f"Only aligning with {name} needs it. {program.advice()}"
        for name, program in PROGRAMS.items()
    }
    | {"fastp": f"Only trimming adapters needs it. {install_advice('fastp')}"},
    commands="tailrace.genomics.cli:app",
)

#: The same stages join each sample's published files, which `Partition` takes for its lanes.
_ROLLUP = replace(
    _DELIVERY,
    description="Join each sample's deliveries, and mark its duplicates again.",
    recognises=lambda name: kind_of(name) in ("bam", "cram"),
    is_side_file=lambda name: True,
    expects="the BAM or CRAM files of genomics datasets",
)
PIPELINE = replace(_DELIVERY, rollup=_ROLLUP)
