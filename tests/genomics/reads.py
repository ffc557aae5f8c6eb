"""Makes awkward reads, and reads results back with code that is not ours."""

import gzip
import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pysam
import pytest

CASES = Path(__file__).parent / "cases"
ORDERS = {"coordinate": [], "natural": ["-n"], "lexicographical": ["-N"]}
CONTIGS = {"one": 3000, "two": 100_000, "empty": 500}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, **options).stdout.decode()


def split_bam(path):
    """The header's bytes and each record's."""
    data = gzip.decompress(path.read_bytes())
    at = 12 + struct.unpack_from("<i", data, 4)[0]
    for _ in range(struct.unpack_from("<i", data, at - 4)[0]):
        at += 8 + struct.unpack_from("<i", data, at)[0]
    header, records = data[:at], []
    while at < len(data):
        records.append(data[at : at + 4 + struct.unpack_from("<i", data, at)[0]])
        at += len(records[-1])
    return header, records


def raw_records(path):
    return split_bam(path)[1]


def write_blocks(path, data):
    with pysam.BGZFile(str(path), "wb") as file:
        file.write(data)
    return path


def sam_lines(path):
    with pysam.AlignmentFile(str(path), check_sq=False) as file:
        return [read.to_string() for read in file.fetch(until_eof=True)]


def header_lines(path):
    return pysam.view("-H", "--no-PG", str(path)).splitlines()


def write_bam(path, lines, contigs=CONTIGS, header=()):
    text = "".join(
        f"{line}\n" for line in [*(f"@SQ\tSN:{n}\tLN:{size}" for n, size in contigs.items()), *header]
    )
    parsed = pysam.AlignmentHeader.from_text(text)
    with pysam.AlignmentFile(str(path), "wb", header=parsed) as out:
        for line in lines:
            out.write(pysam.AlignedSegment.fromstring(line, parsed))
    return path


def line(name, flag=0, contig="one", position=1, cigar="4M", bases="ACGT", qualities="*", *tags, mapq=30):
    return "\t".join(
        map(str, [name, flag, contig, position, mapq, cigar, "*", 0, 0, bases, qualities, *tags])
    )


def sorted_by_pysam(path, out, order="coordinate"):
    return ordered_by_pysam("sort", [path], out, order)


def ordered_by_pysam(command, paths, out, order):
    arguments = [*ORDERS[order], "--no-PG", "-O", "bam", "-o", str(out), *map(str, paths)]
    if order == "lexicographical":  # pysam remembers -N, and would apply it to every later -n.
        run(sys.executable, "-c", f"import sys, pysam; pysam.{command}(*sys.argv[1:])", *arguments)
    else:
        in_pysam(command, *arguments)
    return out


def awkward_name(rng):
    pieces = ["r", "R", ":", "0", "00", "1", "2", "9", "10", "/", "~", "!", "123456789012345678901234567890"]
    return "".join(rng.choices(pieces, k=rng.randint(1, 5)))


def awkward_lines(seed, count=600):
    """Any flags, many ties, unplaced reads, and a few reads longer than a block."""
    rng = random.Random(seed)
    for _ in range(count):
        length = rng.choice([70_000, 140_000]) if rng.random() < 0.004 else rng.randint(1, 40)
        bases = "".join(rng.choices("ACGT" if rng.random() < 0.9 else "ACGTN=RY", k=length))
        qualities = "*" if rng.random() < 0.1 else "".join(rng.choices("#5I~", k=length))
        flag, contig = rng.getrandbits(12), rng.choice(["one", "two", "*"])
        position, cigar = rng.choice([1, 2, 2500, rng.randint(1, 2000)]), f"{length}M"
        if contig == "*":
            flag, position, cigar = flag | 4, 0, "*"
        tags = rng.sample(
            ["NM:i:3", "XA:Z:a b", "XB:B:s,1,-2", "CO:Z:a comment", "XF:f:1.5"], rng.randint(0, 3)
        )
        yield line(
            awkward_name(rng), flag, contig, position, cigar, bases, qualities, *tags, mapq=rng.randint(0, 9)
        )


def crowded_pairs(seed, count=1500):
    """Mates side by side, in every orientation, on so few places that each rule of markdup decides often."""
    rng = random.Random(seed)
    cigars = ["20M", "20M", "2S18M", "18M2S", "1H1S19M", "10M2D10M", "9M2I9M", "19M1S1H", "10M2N10M"]
    for number in rng.sample(range(10 * count), count):
        name, is_single = f"r{number}" + "x" * (number % 11), rng.random() < 0.2
        failed = 0x200 * (rng.random() < 0.03)
        for flag in [0] if is_single else rng.sample([0x41, 0x81], 2):
            flag |= failed | 16 * rng.getrandbits(1) | 0x400 * (rng.random() < 0.01)
            contig = "one" if rng.random() < 0.9 else "two"
            position = rng.choice([400, 401, 402, 419, 421] if rng.random() < 0.9 else range(500, 530))
            qualities = rng.choice("/0II") + "I" * 19
            if rng.random() < 0.05:
                yield line(name, flag | 4, "*", 0, "*", "A" * 20, qualities)
                continue
            yield line(name, flag, contig, position, rng.choice(cigars), "A" * 20, qualities)
            if rng.random() < 0.05:
                yield line(name, flag | rng.choice([0x100, 0x800]), "one", 400, "20M", "A" * 20, qualities)


def duplicate_flags(path):
    with pysam.AlignmentFile(str(path)) as file:
        return {
            (r.query_name, r.flag & 0x9C0, r.reference_start * (not r.is_unmapped)): r.is_duplicate
            for r in file
        }


def marked_by(samtools, path, folder, *flags):
    """`samtools` takes a command's words. The input has mates side by side."""
    fixed, ordered, marked = (str(folder / f"{name}.bam") for name in ("fixed", "ordered", "marked"))
    samtools("fixmate", "-m", str(path), fixed)
    samtools("sort", "-o", ordered, fixed)
    samtools("markdup", "-c", *flags, ordered, marked)
    return folder / "marked.bam"


def in_pysam(command, *arguments):
    return getattr(pysam.samtools, command)(*arguments)


def in_samtools(*words):
    return run("samtools", *words)


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
