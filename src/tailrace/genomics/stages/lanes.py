"""Open a lane's reads as they will be in the output, but for aligning."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from tailrace.genomics.aligner.read_groups import in_new_group, relabelled, with_read_groups
from tailrace.genomics.delivery.samples import Lane, Sample
from tailrace.genomics.duplicates.barcodes import with_barcode_reads
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.files import open_reads
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.stages.flow import unmarked


def needs_aligning(reads: Reads, runtime: Runtime) -> bool:
    return bool(runtime.reference) and not reads.header.contigs


@contextmanager
def open_lane(sample: Sample, lane: Lane, options: GenomicsOptions, runtime: Runtime) -> Iterator[Reads]:
    def later_parts() -> Generator[Records]:
        for part in lane.parts[1:]:
            with open_reads([file.path for file in part], runtime, label=part[0].name) as reads:
                yield from reads.batches

    files = lane.parts[0]
    with ExitStack() as stack:
        reads = stack.enter_context(open_reads([file.path for file in files], runtime, label=files[0].name))
        reads = replace(
            reads, batches=itertools.chain(reads.batches, stack.enter_context(closing(later_parts())))
        )
        if lane.barcodes:
            reads = with_barcode_reads(reads, stack.enter_context(open_reads([lane.barcodes.path], runtime)))
        if needs_aligning(reads, runtime):
            reads = replace(reads, library=lane.library, traits=lane.traits)
            yield with_read_groups(reads, sample.name, lane, files[0].path, runtime)
        else:
            yield as_lane(reads, sample, lane, options)


def as_lane(reads: Reads, sample: Sample, lane: Lane, options: GenomicsOptions) -> Reads:
    """For any part of a lane that is not aligned here."""
    batches = map(unmarked, reads.batches) if options.marks else reads.batches
    reads = replace(reads, batches=batches, library=lane.library, traits=lane.traits)
    if reads.header.of_kind("RG"):
        return relabelled(reads, sample.name, lane)
    # Without a read group, a sheet's name would reach no caller, and lanes could not be told apart.
    return in_new_group(reads, sample.name, lane) if lane.is_listed or sample.lanes[1:] else reads
