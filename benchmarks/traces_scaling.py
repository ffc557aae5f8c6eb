"""How well one large partition of traces uses threads and shards. The usual size is ten million spans."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv

from benchmarks import harness
from benchmarks.generators.traces import make_spans
from tailrace.sdk.direct import find_inputs, run_direct
from tailrace.sdk.storage.atomic import local_output
from tailrace.sdk.storage.locations import checksum
from tailrace.traces import TraceOptions
from tailrace.traces.pipeline import PIPELINE

USUAL_SPANS, PARTS, SHARDS = 10_000_000, 10, 8


def prepare(folder: Path, scale: float) -> None:
    if (folder / "spans.csv").exists():
        return
    with local_output(folder / "spans.csv") as path, path.open("wb") as file:
        for seed in range(PARTS):
            frame = make_spans(round(USUAL_SPANS * scale) // PARTS, seed).astype(
                {"startTime": "datetime64[s]"}
            )
            table = pa.Table.from_pandas(frame, preserve_index=False)
            csv.write_csv(table, file, csv.WriteOptions(include_header=not seed))


def run_threads(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        command = [*harness.TAILRACE, "traces", "preprocess", "-i", folder / "spans.csv", "--accept", "all"]
        outputs = {"Two threads": Path(temporary, "2"), "One thread": Path(temporary, "1")}
        rows = [
            harness.measure(name, [*command, "-o", out, "--threads", out.name])
            for name, out in outputs.items()
        ]
        stores = [checksum(out / "processed/train/_bytes.db") for out in outputs.values()]
        harness.check_same("the stores", *stores)
    harness.print_table(f"{round(USUAL_SPANS * scale):,} spans from one CSV file", rows)


def run_shards(folder: Path, scale: float) -> None:
    """The CPU seconds of every step, with one thread. A store's writer is the longest of its stage."""
    seconds: dict[str, list[float]] = {}

    def timed(name: str, step: Callable[..., Any]) -> Callable[..., Any]:
        def run_step(*arguments: Any) -> Any:
            start = time.process_time()
            result = step(*arguments)
            seconds.setdefault(name, []).append(time.process_time() - start)
            return result

        return run_step

    stages = [
        replace(stage, plan=timed("plans", stage.plan), run=timed(stage.name, stage.run))
        for stage in PIPELINE.stages
    ]
    pipeline = replace(PIPELINE, stages=stages, finish=timed("finish", PIPELINE.finish))
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        options = TraceOptions(threads=1, shards=SHARDS, accept=["all"])
        run_direct(pipeline, options, find_inputs(pipeline, folder / "spans.csv")[0], temporary)
    print(f"\n**{round(USUAL_SPANS * scale):,} spans in one CSV file, in shards**\n")
    print("| Step | Runs | CPU seconds | The longest |\n|---|--:|--:|--:|")
    for name, times in seconds.items():
        print(f"| {name} | {len(times)} | {sum(times):.2f} | {max(times):.2f} |")
    serial = sum(seconds["plans"]) + max(seconds["store"]) + sum(seconds["finish"])
    total = sum(map(sum, seconds.values()))
    print(f"\nThe serial share is {serial / total:.1%} ({serial:.2f} of {total:.2f} s).")


def run(folder: Path, scale: float) -> None:
    run_threads(folder, scale)
    run_shards(folder, scale)


if __name__ == "__main__":
    harness.main("traces-scaling", prepare, run, scales=(1,))
