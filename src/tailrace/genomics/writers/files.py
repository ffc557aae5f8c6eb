"""Write reads in any format, in the order in which they come."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tailrace.genomics.agd.datasets import write_agd
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers import bam, bgzf, fastq, htslib
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.records.mates import pairs_and_singles
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.writers.indexes import write_index
from tailrace.genomics.writers.targets import Target
from tailrace.sdk import InputError
from tailrace.sdk.storage.atomic import copy_file

#: htslib's own default is 3.1, which many tools that are in use cannot read.
_CRAM_VERSION = "version=3.0"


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
            _write_cram(file, reads, target.cram_settings, runtime)
        elif target.kind == "sam":
            _write_with_htslib(file, reads, ["-h", "-@", str(runtime.threads - 1)], runtime)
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


def _write_with_htslib(file: BinaryIO, reads: Reads, arguments: Sequence[str], runtime: Runtime) -> None:
    with htslib.view(reads.source, arguments, bam.stored_bam(reads), runtime) as output:
        for chunk in output:
            file.write(chunk)


def _write_cram(file: BinaryIO, reads: Reads, settings: Sequence[str], runtime: Runtime) -> None:
    with htslib.linked_reference(runtime) as linked:
        reference = ["-T", _lasting_name(linked, runtime)] if linked else []
        chosen = ",".join(["cram", _CRAM_VERSION, *([] if linked else ["no_ref=1"]), *settings])
        # With several threads, htslib's choice of codecs depends on their timing. A run's bytes must not.
        threads = 0 if runtime.confined or runtime.threads == 1 else runtime.threads
        _write_with_htslib(file, reads, ["-O", chosen, *reference, "-@", str(threads)], runtime)


def _lasting_name(linked: Path, runtime: Runtime) -> str:
    """A CRAM file's header records the reference's path, which should outlast the run if it can."""
    import pysam

    own = runtime.reference
    if not isinstance(own, Path) or not linked.is_symlink():
        return str(linked)
    if not os.path.exists(f"{own}.fai"):
        if not os.access(own.parent, os.W_OK):
            return str(linked)
        # htslib would write this index in place, where another shard could read half of it.
        try:
            pysam.FastaFile(str(linked)).close()
        except (OSError, ValueError):
            raise InputError(own, "not a FASTA file whose lines are of one length.") from None
        for suffix in (".gzi", ".fai"):
            if os.path.exists(f"{linked}{suffix}"):
                copy_file(Path(f"{linked}{suffix}"), Path(f"{own}{suffix}"))
    return str(own.absolute())
