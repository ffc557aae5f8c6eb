"""How far one sample can scale: two threads beside one, the GIL's share, and the serial stages' share."""

import shutil
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks import harness
from benchmarks.genomics import USUAL_READS, ours, prepare, records_digest
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.pipeline import PIPELINE
from tailrace.sdk.direct import direct_job
from tailrace.sdk.storage.locations import find_files

SHARDS, SAMPLES_A_SECOND = 4, 100


def compare_threads(title: str, source: Path, out: Path) -> None:
    """With py-spy on PATH, it samples the run on one thread from the other core."""
    outputs, stacks = [out / "two.bam", out / "one.bam"], out / "gil.txt"
    spy = [
        "py-spy",
        "record",
        "--gil",
        "--nonblocking",
        "-r",
        SAMPLES_A_SECOND,
        "-f",
        "raw",
        "-o",
        stacks,
        "--",
    ]
    commands = {
        "two threads": ours("markdup", source, outputs[0]),
        "one thread": [
            *(spy if shutil.which("py-spy") else []),
            *ours("markdup", source, outputs[1], threads=1),
        ],
    }
    two, one = harness.in_turns(1, commands)
    harness.check_same("the records", *map(records_digest, outputs))
    if stacks.exists():
        held = (
            sum(int(line.rpartition(" ")[2]) for line in stacks.read_text().splitlines()) / SAMPLES_A_SECOND
        )
        one = replace(one, note=f"the GIL is held for {held:.1f} s, {held / one.seconds:.1%}")
    harness.print_table(title, [two, one])


def time_stages(source: Path, out: Path) -> tuple[Counter[str], dict[str, list[object]]]:
    """The seconds of each stage and of planning and finishing, and the results of each stage's shards."""
    seconds, results = Counter[str](), {}
    options = GenomicsOptions(shards=SHARDS, threads=2)
    with direct_job(options, find_files([source]), Path(tempfile.mkdtemp(dir=out))) as job:
        start = time.perf_counter()
        for stage in PIPELINE.stages:
            shards, planned = stage.plan(job, results), time.perf_counter()
            results[stage.name] = [stage.run(job, shard) for shard in shards]
            seconds[stage.name] = time.perf_counter() - planned
        PIPELINE.finish(job, results)
        seconds["planning and finishing"] = time.perf_counter() - start - seconds.total()
    return seconds, results


def print_serial_share(title: str, source: Path, out: Path) -> None:
    seconds, results = time_stages(source, out)
    print(f"\n**{title}**\n\n| Stage | Shards | Seconds | Share |\n|---|--:|--:|--:|")
    for name, spent in seconds.items():
        print(f"| {name} | {len(results.get(name, [0]))} | {spent:.2f} | {spent / seconds.total():.1%} |")
    serial = sum(spent for name, spent in seconds.items() if len(results.get(name, [])) <= 1)
    print(f"| all that is serial | | {serial:.2f} | {serial / seconds.total():.1%} |", flush=True)


def run(folder: Path, scale: float) -> None:
    reads, source = f"{round(USUAL_READS * scale):,} reads", folder / "binned.bam"
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        time_stages(folder.with_name(f"x{min(scale, 1):g}") / "small.bam", out)  # Imports, and the kernels.
        compare_threads(f"Marking {reads}", source, out)
        print_serial_share(f"The stages of a sample of {reads}", source, out)


if __name__ == "__main__":
    harness.main("genomics", prepare, run, scales=[2])
