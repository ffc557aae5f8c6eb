"""Feed mutated files to every parser and kernel: python -m tests.genomics.fuzz FOLDER ROUNDS [SEED]"""

import random
import sys
from collections import Counter
from pathlib import Path

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.readers import bgzf
from tailrace.sdk.errors import InputError
from tests.genomics.reads import awkward_lines, crowded_pairs, split_bam, write_bam

PLAIN = GenomicsOptions(level=0, threads=1, accept=["all"])
LAB = PLAIN.model_copy(update={"optical_distance": 9, "barcode_tag": "RX", "mark_supplementary": True})
TAGS = "1:N:0\tRX:Z:AC\tqs:f:1.5e1\tML:B:I,1,2\tnb:i:-7"


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, value = (
            rng.randrange(len(data) + 1),
            rng.choice([b"\0", b"\xff", b"\x7f", b"\n", rng.randbytes(1)]),
        )
        size = rng.choice([1, 1, 1, 4])
        data[at : at + rng.choice([size] * 8 + [0, 9])] = value * size
    return bytes(data)


def use(path, folder):
    genomics.convert(path, folder / "out.agd", PLAIN)
    genomics.convert(folder / "out.agd", folder / "out.fq", PLAIN)
    genomics.markdup(path, folder / "out.bam", PLAIN)
    genomics.markdup(path, folder / "lab.bam", LAB, remove=True)
    genomics.sort(path, folder / "named.bam", GenomicsOptions(order="natural"))
    genomics.merge([folder / "other.bam", folder / "out.bam"], folder / "merged.bam", PLAIN)
    genomics.verify(path)
    genomics.convert(folder / "named.bam", folder / "1.fq", PLAIN, mate_output=folder / "2.fq")


def main(folder, rounds, seed):
    rng, outcomes = random.Random(seed), Counter()
    lines = [
        *(row for row in awkward_lines(1, 5) if len(row) < 999),
        *(f"{r}\tRG:Z:g" for r in crowded_pairs(1, 3)),
    ]
    source = write_bam(folder / "clean.bam", lines, header=["@RG\tID:g\tSM:a"])
    write_bam(folder / "other.bam", [], header=["@RG\tID:g\tSM:b"])
    header, records = split_bam(source)
    reads = (f"@r:1:2:{n // 2}/{n % 2 + 1} {TAGS}\n{'ACGTN' * n}\n+\n{'#5I~@' * n}\n" for n in range(8))
    (folder / "clean.fq").write_text("".join(reads))
    genomics.convert(source, folder / "set.agd", PLAIN)
    for number in range(rounds):
        kind = ["blocks", "records", "records", "fastq", "agd", "agd"][number % 6]
        path = {"fastq": folder / "clean.fq", "agd": folder / "set.agd"}.get(kind, source)
        file = rng.choice(sorted(path.iterdir())) if kind == "agd" else path
        clean = file.read_bytes()
        is_control = number < 6  # Unchanged, to show that each kind reaches every kernel.
        if kind == "records" and not is_control:
            content = mutated(rng, header + b"".join(records))
            file.write_bytes(bgzf.compress_whole(content, 1) + bgzf.END_BLOCK)
        elif not is_control:
            file.write_bytes(mutated(rng, clean))
        try:
            use(path, folder)
            outcomes[kind, "read"] += 1
        except InputError:
            if is_control:
                raise
            outcomes[kind, "refused"] += 1
        file.write_bytes(clean)
    for (kind, outcome), count in sorted(outcomes.items()):
        print(kind, outcome, count)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 1)
