"""Cut reads into chunks, each of which is one run of the aligner. No thread count or shard moves a cut."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.streams import peeked
from tailrace.genomics.records.batches import FLAG, PAIRED, Reads, Records
from tailrace.genomics.records.mates import pairs_and_singles
from tailrace.genomics.runtime import Runtime


def in_chunks(reads: Reads, options: GenomicsOptions, runtime: Runtime) -> Iterator[Iterator[Records]]:
    """The primary records, in at least one chunk. A chunk has only whole pairs, or only single reads.

    The kind that the file starts with comes first. Reads of the other kind wait in a scratch file.
    """
    first, batches = peeked(filter(None, (batch.primary() for batch in reads.batches)), None)
    if first is None:
        yield iter(())
        return
    starts_paired = bool(first.fields["flag"][0] & PAIRED)
    waiting_sizes: list[int] = []

    def first_kind() -> Iterator[Records]:
        paired = single = 0
        for pairs, singles in pairs_and_singles(reads.source, filter(None, batches)):
            paired, single = paired + len(pairs), single + len(singles)
            singles.data[singles.starts + FLAG] &= 0xFF ^ PAIRED
            now, later = (pairs, singles[:]) if starts_paired else (singles[:], pairs)
            if later:
                waiting_sizes.append(waiting.write(later.bytes.data))
            if now:
                yield now
        if single and (paired or starts_paired):
            counts = f"{single:,} of its {single + paired:,} reads"
            runtime.warnings.append(
                f"{reads.source}: {counts} have no mate, and were aligned as single reads."
            )

    def second_kind() -> Iterator[Records]:
        waiting.seek(0)
        for size in waiting_sizes:
            yield Records.of(np.frombuffer(bytearray(waiting.read(size)), np.uint8))

    with tempfile.TemporaryFile(dir=runtime.scratch) as waiting:
        for kind in (first_kind(), second_kind()):
            for _, pieces in itertools.groupby(_numbered(kind, options), key=lambda piece: piece[0]):
                yield (records for _, records in pieces)


def _numbered(batches: Iterable[Records], options: GenomicsOptions) -> Iterator[tuple[int, Records]]:
    """Each stretch of reads with its chunk's number. Chunks end where one of bwa's batches does.

    bwa ends a batch at the first even count of reads that holds enough bases.
    """
    full_batches, missing, count = 0, options.batch_bases, 0
    for batch in batches:
        bases = np.append(0, np.cumsum(batch.fields["length"], dtype=np.int64))
        start = 0
        while start < len(batch):
            end = max(start + 1, int(np.searchsorted(bases, bases[start] + missing)))
            end = min(end + (count + end - start) % 2, len(batch))
            yield full_batches // options.chunk_batches, batch[start:end]
            missing, count, start = missing - int(bases[end] - bases[start]), count + end - start, end
            if missing <= 0 and count % 2 == 0:
                full_batches, missing, count = full_batches + 1, options.batch_bases, 0
