"""Aligning, sorting and marking reads, beside bwa and samtools. The usual size is six million reads."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pysam
import xxhash
from isal import igzip

from benchmarks import harness
from benchmarks.generators.genomics import write_long_reads, write_reads
from tailrace import genomics
from tailrace.genomics.measures.flagstat import flagstat_text

USUAL_READS, ALIGNED_READS, SMALL_READS, LONG_READS = 6_000_000, 1_000_000, 20_000, 25_000
THREADS = 2
#: Our libraries need up to 1 GiB beside -m, so the peers get that for sorting.
OUR_MEMORY, PEER_MEMORY_A_THREAD = "2G", f"{2900 // THREADS}M"
PEERS = Path(__file__).parent / "peers"
#: A read is placed right if it starts this near its origin, which leaves room for clipping.
TOLERANCE = 60


def prepare(folder: Path, scale: float) -> None:
    """Above the usual size, the input is the usual one several times over: making it anew takes too long."""
    if scale > 1:
        usual = folder.with_name("x1")
        usual.mkdir(exist_ok=True)
        prepare(usual, 1)
        if not (folder / "binned.bam").exists():
            copies = [usual / "binned.bam"] * round(scale)
            subprocess.run(["samtools", "cat", "-o", folder / "new.bam", *copies], check=True)
            (folder / "new.bam").rename(folder / "binned.bam")
        return
    sizes = {"binned": USUAL_READS * scale, "small": SMALL_READS, "truth": ALIGNED_READS * scale}
    for name, count in sizes.items():
        if not (folder / f"{name}.bam").exists():
            genome = write_reads(folder / "new.bam", round(count))
            if name == "truth":
                genome.write_fasta(folder / "genome.fa")
            (folder / "new.bam").rename(folder / f"{name}.bam")
    if not (folder / "long.bam").exists():
        write_long_reads(folder / "new.bam", round(LONG_READS * scale))
        (folder / "new.bam").rename(folder / "long.bam")
    first, second = mates_in(folder)
    if not first.exists():
        options = genomics.GenomicsOptions(level=1)
        genomics.convert(folder / "truth.bam", first, options, mate_output=second)
    if not (folder / "genome.fa.sa").exists():
        subprocess.run(["bwa", "index", folder / "genome.fa"], check=True, capture_output=True)


def mates_in(folder: Path) -> list[Path]:
    return [folder / "fastq" / f"sample_R{mate}.fastq.gz" for mate in (1, 2)]


def records_digest(path: Path) -> str:
    """Of all that follows the header's text."""
    digest = xxhash.xxh3_128()
    with igzip.open(path) as file:
        file.read(int.from_bytes(file.read(8)[4:], "little"))
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()


def ours(command: str, source: Path, output: Path, threads: int = THREADS) -> list[object]:
    return [*harness.TAILRACE, "genomics", command, source, "-o", output, "-@", threads, "-m", OUR_MEMORY]


def print_table(title: str, rows: list[harness.Measurement], outputs: list[Path]) -> None:
    notes = (
        f"{row.cpu_seconds:.1f} s of CPU, {output.stat().st_size / 1e6:,.1f} MB out"
        for row, output in zip(rows, outputs, strict=True)
    )
    harness.print_table(title, [replace(row, note=note) for row, note in zip(rows, notes, strict=True)])


def compare_sorts(title: str, source: Path, out: Path, rounds: int) -> None:
    """At level 5, samtools' output has the size of ours."""
    outputs = [out / "ours.bam", out / "theirs.bam"]
    peer = ["samtools", "sort", "-@", THREADS, "-m", PEER_MEMORY_A_THREAD, "-l5", "-o", outputs[1], source]
    rows = harness.in_turns(
        rounds, {"tailrace genomics sort": ours("sort", source, outputs[0]), "samtools sort -l5": peer}
    )
    harness.check_same("the records", *map(records_digest, outputs))
    print_table(title, rows, outputs)


def compare_marking(title: str, source: Path, out: Path) -> None:
    outputs = [out / "ours.bam", out / "theirs.bam"]
    peer = ["bash", PEERS / "genomics_samtools.sh", source, outputs[1], THREADS, PEER_MEMORY_A_THREAD]
    commands = {
        "tailrace genomics markdup": ours("markdup", source, outputs[0]),
        "samtools fixmate, sort, markdup --write-index, flagstat": peer,
    }
    rows = harness.in_turns(1, commands)
    harness.check_same("the flagstats", *(output.with_suffix(".flagstat").read_text() for output in outputs))
    print_table(title, rows, outputs)


def compare_small_sort(source: Path, out: Path) -> None:
    commands = {
        "tailrace genomics sort": ours("sort", source, out / "ours.bam"),
        "importing TensorFlow": [sys.executable, "-c", "import tensorflow"],
        "samtools sort": ["samtools", "sort", "-@", THREADS, "-o", out / "theirs.bam", source],
    }
    rows = harness.in_turns(1, commands)
    harness.check_same("the records", records_digest(out / "ours.bam"), records_digest(out / "theirs.bam"))
    harness.print_table(f"Sorting {SMALL_READS:,} reads", rows)


def beside_samtools(
    arguments: list[object], peer: list[object], rounds: int = 2
) -> list[harness.Measurement]:
    commands = {
        "tailrace": [*harness.TAILRACE, "genomics", *arguments, "-@", THREADS],
        "samtools": ["samtools", peer[0], "-@", THREADS, *peer[1:]],
    }
    return harness.in_turns(rounds, commands)


def compare_indexing(title: str, bam: Path, out: Path) -> None:
    indexes = [out / "ours.index", out / "theirs.index"]
    rows = beside_samtools(["index", bam, "-o", indexes[0]], ["index", bam, indexes[1]])
    regions = [pysam.view("-X", str(bam), str(index), "chr2:16000-17000") for index in indexes]
    harness.check_same("the reads in a region", *regions)
    harness.print_table(title, rows)


def compare_cram(folder: Path, out: Path, scale: float) -> None:
    """On two copies of the reads that are aligned too, since CRAM needs their reference."""
    fasta, bam, outputs = folder / "genome.fa", out / "sorted.bam", [out / "ours.cram", out / "theirs.cram"]
    subprocess.run(["samtools", "cat", "-o", out / "copies.bam", *[folder / "truth.bam"] * 2], check=True)
    subprocess.run(list(map(str, ours("sort", out / "copies.bam", bam))), check=True, capture_output=True)
    rows = beside_samtools(
        ["convert", bam, "-T", fasta, "-o", outputs[0]], ["view", "-C", "-T", fasta, "-o", outputs[1], bam], 1
    )
    decoded = [output.with_suffix(".bam") for output in outputs]
    for cram, path in zip(outputs, decoded, strict=True):
        subprocess.run(["samtools", "view", "-@2", "-u", "-T", fasta, "-o", path, cram], check=True)
    harness.check_same("the records", *map(records_digest, decoded))
    print_table(f"BAM to CRAM, {round(2 * ALIGNED_READS * scale):,} reads", rows, outputs)
    cram, copies = out / "copies.cram", 6
    subprocess.run(["samtools", "cat", "-o", cram, *[outputs[1]] * copies], check=True)
    rows, summary = beside_samtools(["flagstat", cram], ["flagstat", cram]), genomics.flagstat(cram)
    counts = flagstat_text(summary.details["samples"][0]["flagstat"])
    harness.check_same("the flagstats", counts, pysam.flagstat("-@2", str(cram)))
    harness.print_table(f"flagstat of CRAM, {summary.rows_in:,} reads", rows)


def places_in(path: Path) -> dict[tuple[str, bool], tuple[str | None, bool, int]]:
    with pysam.AlignmentFile(str(path)) as file:
        reads = (read for read in file if not read.flag & 0x904)
        return {
            (r.query_name, r.is_read2): (r.reference_name, r.is_reverse, r.reference_start) for r in reads
        }


def compare_aligning(folder: Path, out: Path) -> None:
    """Both sides have their index. The aligners differ, so each is checked against the reads' origins."""
    fasta, mates, truth = folder / "genome.fa", mates_in(folder), places_in(folder / "truth.bam")
    settings = {"reference": fasta, "aligner": "snap", "threads": THREADS, "memory": OUR_MEMORY}
    command = [*harness.TAILRACE, "run", "genomics", "--home", out / "home"]
    command += [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    (out / "first").mkdir()
    (out / "first" / "read.fq").write_text("@read\nACGT\n+\nIIII\n")
    harness.measure(
        "building snap's index",
        [*command, "--partition", "first", "--input", out / "first", "--set", "accept=all"],
    )
    outputs = [out / "home/published/genomics/plain/sample.bam", out / "theirs.bam"]
    plain = ["--set", "check_identity=no", "--set", "trim=no", "--input", mates[0].parent]
    commands = {
        "tailrace run, with snap and no trimming or identity check": [
            *command,
            "--partition",
            "plain",
            *plain,
        ],
        "bwa mem, piped through samtools": [
            "bash",
            PEERS / "genomics_bwa.sh",
            fasta,
            *mates,
            outputs[-1],
            THREADS,
            PEER_MEMORY_A_THREAD,
        ],
    }
    rows = []
    for row, output in zip(harness.in_turns(1, commands), outputs, strict=True):
        found = places_in(output)
        right = sum(
            key in found and found[key][:2] == place[:2] and abs(found[key][2] - place[2]) <= TOLERANCE
            for key, place in truth.items()
        )
        harness.check_same(f"{row.name}: the reads and their origins", right >= 0.99 * len(truth), True)
        rows.append(
            replace(row, note=f"{row.cpu_seconds:.1f} s of CPU, {right / len(truth):.2%} placed right")
        )
    index = next(out.glob("home/cache/genomics/snap-*/Genome")).parent
    snap = ["snap-aligner", "paired", index, *mates, "-o", "-sam", "-", "-t", THREADS, "-b-", "-q"]
    floor = harness.measure("snap alone, with its SAM thrown away", snap)
    rows.append(replace(floor, note=f"{floor.cpu_seconds:.1f} s of CPU"))
    harness.print_table(f"FASTQ to marked BAM, {genomics.flagstat(outputs[0]).rows_in:,} reads", rows)


def run(folder: Path, scale: float) -> None:
    reads, source = f"{round(USUAL_READS * scale):,} reads", folder / "binned.bam"
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        if scale > 1:  # At this size, marking is there to show its memory.
            compare_sorts(f"Sorting {reads}", source, out, 1)
            row = harness.measure("tailrace genomics markdup", ours("markdup", source, out / "ours.bam"))
            print_table(f"Marking {reads} with -m {OUR_MEMORY}", [row], [out / "ours.bam"])
            return
        harness.measure("compiling the kernels", ours("markdup", folder / "small.bam", out / "ours.bam"))
        compare_small_sort(folder / "small.bam", out)
        compare_sorts(f"Sorting {reads}", source, out, 1)
        compare_indexing(f"Indexing {reads}", out / "theirs.bam", out)
        compare_sorts(f"Sorting {round(LONG_READS * scale):,} long reads", folder / "long.bam", out, 1)
        compare_marking(f"Sorting, marking, indexing and counting {reads}", source, out)
        compare_cram(folder, out, scale)
        compare_aligning(folder, out)


if __name__ == "__main__":
    harness.main("genomics", prepare, run)
