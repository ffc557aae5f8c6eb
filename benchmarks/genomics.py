"""Sorting and marking reads, beside samtools and sambamba. The usual size is six million reads."""

import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
import xxhash
from isal import igzip

from benchmarks import harness
from benchmarks.generators.genomics import write_reads
from tailrace.core.contract.direct import direct_job, run_stages
from tailrace.core.storage.locations import find_files
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.pipeline import PIPELINE

USUAL_READS, SMALL_READS, SHARDED_READS, SHARDS = 6_000_000, 20_000, 1_000_000, 4
THREADS, ROUNDS = 2, 2
#: Our libraries need up to 1 GiB beside -m, so the peers get that for sorting.
OUR_MEMORY, PEER_MEMORY_MIB = "2G", 2900
MARKING_PEER = Path(__file__).parent / "peers" / "genomics_samtools.sh"


def prepare(folder: Path, scale: float) -> None:
    """Above the usual size, the input is the usual one several times over: making it anew takes too long."""
    reads = round(USUAL_READS * min(scale, 1))
    if scale > 1:
        usual = folder.with_name("x1")
        usual.mkdir(exist_ok=True)
        prepare(usual, 1)
        if not (folder / "binned.bam").exists():
            copies = [usual / "binned.bam"] * round(scale)
            subprocess.run(["samtools", "cat", "-o", folder / "new.bam", *copies], check=True)
            (folder / "new.bam").rename(folder / "binned.bam")
        return
    for name, count in {
        "binned": reads,
        "full": reads,
        "small": SMALL_READS,
        "sharded": SHARDED_READS,
    }.items():
        if not (folder / f"{name}.bam").exists():
            write_reads(folder / "new.bam", count, binned=name != "full")
            (folder / "new.bam").rename(folder / f"{name}.bam")


def records_digest(path: Path) -> str:
    """Of all that follows the header's text."""
    digest = xxhash.xxh3_128()
    with igzip.open(path) as file:
        file.read(int.from_bytes(file.read(8)[4:], "little"))
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()


def ours(command: str, source: Path, output: Path) -> list[object]:
    return [*harness.TAILRACE, "genomics", command, source, "-o", output, "-@", THREADS, "-m", OUR_MEMORY]


def print_table(title: str, rows: list[harness.Measurement], outputs: list[Path]) -> None:
    notes = (
        f"{row.cpu_seconds:.1f} s of CPU, {output.stat().st_size / 1e6:,.1f} MB out"
        for row, output in zip(rows, outputs, strict=True)
    )
    harness.print_table(title, [replace(row, note=note) for row, note in zip(rows, notes, strict=True)])


def compare_sorts(title: str, source: Path, out: Path, peers: list[str], rounds: int) -> None:
    samtools = ["samtools", "sort", "-@", THREADS, "-m", f"{PEER_MEMORY_MIB // THREADS}M"]
    known = {
        "samtools sort": samtools,
        "samtools sort -l5": [*samtools, "-l5"],
        "sambamba sort": ["sambamba", "sort", "-t", THREADS, "-m", f"{PEER_MEMORY_MIB}M", "--tmpdir", out],
    }
    theirs = {name: out / f"{name}.bam" for name in peers if shutil.which(name.split()[0])}
    commands = {name: [*known[name], "-o", output, source] for name, output in theirs.items()}
    rows = harness.in_turns(
        rounds, {"tailrace genomics sort": ours("sort", source, out / "ours.bam")} | commands
    )
    digest = records_digest(out / "ours.bam")
    for name, output in theirs.items():
        if name.startswith("samtools"):  # sambamba orders unplaced reads in another way.
            harness.check_same("the records", digest, records_digest(output))
    print_table(title, rows, [out / "ours.bam", *theirs.values()])


def compare_marking(title: str, source: Path, out: Path) -> None:
    outputs = [out / "ours.bam", out / "theirs.bam"]
    peer = ["bash", MARKING_PEER, source, outputs[1], THREADS, f"{PEER_MEMORY_MIB // THREADS}M"]
    commands = {
        "tailrace genomics markdup": ours("markdup", source, outputs[0]),
        "samtools fixmate, sort, markdup, index, flagstat": peer,
    }
    rows = harness.in_turns(ROUNDS, commands)
    harness.check_same("the flagstats", *(output.with_suffix(".flagstat").read_text() for output in outputs))
    print_table(title, rows, outputs)


def show_stages(folder: Path, out: Path) -> None:
    """Time and bytes by stage, with the libraries already loaded."""
    options, process, results = GenomicsOptions(threads=THREADS, shards=SHARDS), psutil.Process(), {}
    with direct_job(options, find_files([folder / "small.bam"]), out) as job:
        run_stages(PIPELINE, job)
    size = (folder / "sharded.bam").stat().st_size / 1e6
    print(f"\n**{SHARDED_READS:,} reads ({size:.0f} MB) in {SHARDS} shards**\n")
    print("| Stage | Shards | Seconds | MB read | MB written |\n|---|--:|--:|--:|--:|")
    with direct_job(options, find_files([folder / "sharded.bam"]), out) as job:
        for stage in PIPELINE.stages:
            start, before = time.perf_counter(), process.io_counters()
            results[stage.name] = [stage.run(job, shard) for shard in stage.plan(job, results)]
            seconds, after = time.perf_counter() - start, process.io_counters()
            read, written = after.read_chars - before.read_chars, after.write_chars - before.write_chars
            shards = len(results[stage.name])
            print(f"| {stage.name} | {shards} | {seconds:.2f} | {read / 1e6:.0f} | {written / 1e6:.0f} |")


def run(folder: Path, scale: float) -> None:
    reads, source = f"{round(USUAL_READS * scale):,} reads", folder / "binned.bam"
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        if scale > 1:
            compare_sorts(f"Sorting {reads}", source, out, ["samtools sort"], 1)
            return
        show_stages(folder, out)  # First, since it also compiles the kernels.
        peers = ["samtools sort", "samtools sort -l5", "sambamba sort"]
        compare_sorts(f"Sorting {reads}", source, out, peers, ROUNDS)
        compare_marking(f"Sorting, marking, indexing and counting {reads}", source, out)
        others = {f"{reads} with full-range qualities": "full.bam", f"{SMALL_READS:,} reads": "small.bam"}
        for what, name in others.items():
            compare_sorts(f"Sorting {what}", folder / name, out, peers[:1], ROUNDS)


if __name__ == "__main__":
    harness.main("genomics", prepare, run)
