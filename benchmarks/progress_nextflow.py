"""The error of the share done and the time left on Nextflow logs, which both come from an earlier run."""

import os
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from benchmarks.generators.nextflow import nextflow_log
from benchmarks.generators.progress import SHAPES, START, Node, Workflow, chains, rerun
from benchmarks.progress_errors import Cut, by_current_rate, median_error
from tailrace.progress import NextflowLog

DAY = 24 * 3600


def samples(rng: random.Random, count: int = 40) -> Workflow:
    """The usual shape of a pipeline: three steps for each sample, and two that gather all."""
    nodes = list(chains(rng, count, 3, 6).nodes)
    nodes += [Node("merge", 200, range(2, len(nodes), 3)), Node("report", 60, [len(nodes)])]
    return Workflow(nodes, 6)


def replay(today: Workflow, earlier: Workflow) -> Iterator[Cut]:
    """Cut today's log at each tenth of its run, in a folder that also has yesterday's log."""
    records = [
        (datetime.strptime(f"2026 {record[:19]}", "%Y %b-%d %H:%M:%S.%f").timestamp(), record)
        for record in nextflow_log(today, START + DAY)
    ]
    start, end = records[0][0], records[-1][0]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".nextflow.log.1").write_text("".join(nextflow_log(earlier)))
        path, log = Path(folder, ".nextflow.log"), NextflowLog(folder)
        for tenth in range(1, 10):
            now = start + (end - start) * tenth / 10
            path.write_text("".join(record for time, record in records if time <= now))
            os.utime(path, (now, now))
            yield log.poll(now), end - now, end - start


def _errors(today: Workflow, earlier: Workflow) -> list[float]:
    cuts = list(replay(today, earlier))
    totals = (abs(snapshot.counts.total / len(today.nodes) - 1) for snapshot, _, _ in cuts)
    return [statistics.median(totals), median_error(cuts, by_current_rate), median_error(cuts)]


def _cases() -> Iterator[tuple[str, Callable[[random.Random], Sequence[Workflow]]]]:
    """Each gives today's workflow and the earlier one."""
    for name, shape in {**SHAPES, "samples": samples}.items():
        if name != "restart":  # Nextflow begins a new log at each start.
            yield name, lambda rng, shape=shape: (today := shape(rng), rerun(today, rng))
    yield (
        "samples, on a machine half as fast",
        lambda rng: (today := samples(rng), rerun(today, rng, speed=2)),
    )
    yield "samples, with half the slots", lambda rng: (replace(samples(rng), slots=3), samples(rng))
    yield "samples, a quarter more", lambda rng: (samples(rng, 50), samples(rng))
    yield "samples, a quarter fewer", lambda rng: (samples(rng, 30), samples(rng))


def print_generated(seeds: range) -> None:
    print(f"\n**Errors on generated Nextflow logs with an earlier run, mean of {len(seeds)} seeds**\n")
    print("| Shape | Total | Time left: current rate | Time left: Tailrace |\n|---|--:|--:|--:|")
    for name, make in _cases():
        rows = [_errors(*make(random.Random(seed))) for seed in seeds]
        print(f"| {name} |", *(f"{statistics.mean(column):.1%} |" for column in zip(*rows, strict=True)))
