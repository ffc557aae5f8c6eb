"""Write reads in any format, in the order in which they come."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from tailrace.genomics.agd.datasets import write_agd
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers import bam, bgzf, fastq, htslib
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.records.mates import pairs_and_singles
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.writers.cram import write_cram
from tailrace.genomics.writers.indexes import write_index
from tailrace.genomics.writers.targets import Target


def write_reads(target: Target, reads: Reads, options: GenomicsOptions, runtime: Runtime) -> None:
    path = target.path
    if target.kind == "agd":
        metadata = path / f"{path.stem}.json" if path.suffix.lower() == ".agd" else path
        write_agd(metadata, reads, options.chunk_rows, target.level, runtime)
        return
    with target.open() as file:
        if target.kind == "bam":
            bam.write_bam(file, reads, target.level, runtime)
        elif target.kind == "cram":
            write_cram(file, reads, target.cram_settings, runtime)
        elif target.kind == "sam":
            htslib.write(file, reads, ["-h", "-@", str(runtime.threads - 1)], runtime)
        elif _is_gzip(target):
            texts = runtime.map(fastq.to_fastq, reads.batches)
            bgzf.BlockWriter(file, target.level).write_all(texts, runtime.threads)
        else:
            for text in runtime.map(fastq.to_fastq, reads.batches):
                file.write(text.data)
    if target.index:
        write_index(path, runtime, durable=target.durable)


def write_mates(targets: Sequence[Target], singles: Target | None, reads: Reads, runtime: Runtime) -> int:
    """Write the pairs to the first two FASTQ files, and return the count of the other reads.

    Those go to `singles`, which is made only if there are any, unless it is among the `targets`.
    """
    every = [*targets[:2], *filter(None, [singles])]

    def encode(batches: tuple[Records, Records]) -> tuple[list[bytes], int]:
        pairs, others = batches
        parts = [pairs.take(np.arange(mate, len(pairs), 2)) for mate in (0, 1)]
        texts = [
            fastq.to_fastq(part, numbered=part is others).tobytes() if part else b""
            for part in (*parts, others)
        ]
        encoded = zip(texts, every, strict=False)
        return [bgzf.compress_whole(text, to.level) if _is_gzip(to) else text for text, to in encoded], len(
            others
        )

    count = 0
    with ExitStack() as stack:
        files = {target.path: stack.enter_context(target.open()) for target in targets}
        for texts, others in runtime.map(encode, pairs_and_singles(reads.source, reads.batches)):
            count += others
            if singles and others and singles.path not in files:
                files[singles.path] = stack.enter_context(singles.open())
            for file, text in zip(files.values(), texts, strict=False):
                file.write(text)
        for file, target in zip(files.values(), every, strict=False):
            file.write(bgzf.END_BLOCK * _is_gzip(target))
    return count


def _is_gzip(target: Target) -> bool:
    return target.path.suffix.lower() == ".gz"
