"""The read groups that aligned reads get."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tailrace.genomics.delivery.read_names import flowcell_lane, lane_prefix, platform_of
from tailrace.genomics.delivery.samples import Lane
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.streams import peeked
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.records.editing import names_of
from tailrace.genomics.records.header import with_values
from tailrace.genomics.runtime import Runtime
from tailrace.sdk.errors import shown

_DEFAULT_PLATFORM = GenomicsOptions().platform


def with_read_groups(
    reads: Reads, sample: str, lane: Lane, options: GenomicsOptions, runtime: Runtime
) -> Reads:
    """Put the @RG lines for the aligned reads in the header. With one line, all reads will be given its id.

    A file's own read groups are kept, unless the user named the lane. Even then, several stay apart.
    """
    own = reads.header.of_kind("RG")
    if own and not lane.is_listed:
        return reads
    if len(own) > 1 and not lane.read_group:
        lines = [with_values(line, SM=sample, LB=lane.library, PL=lane.platform) for line in own]
        return replace(reads, header=reads.header.without("RG").plus(*lines))
    first, batches = peeked(reads.batches, None)
    name = first.name(0) if first else ""
    unit = flowcell_lane(name)
    platform = (options.platform == _DEFAULT_PLATFORM and platform_of(name)) or options.platform
    line = with_values(
        "@RG",
        # bwa and minimap2 read a backslash in the id as an escape.
        ID=(lane.read_group or unit or lane.name).replace("\\", "/"),
        SM=sample,
        LB=lane.library or sample,
        PL=lane.platform or platform,
        PU=unit,
    )
    every = filter(None, batches)
    checked = _in_one_lane(reads.source, every, name, runtime) if unit else every
    return replace(reads, header=reads.header.without("RG").plus(line), batches=checked)


def _in_one_lane(
    source: object, batches: Iterator[Records], first: str, runtime: Runtime
) -> Iterator[Records]:
    prefix = lane_prefix(first).encode()
    for batch in batches:
        yield batch
        if not (alike := names_of(batch).before(len(prefix)).equals(prefix)).all():
            other = batch.name(int(alike.argmin()))
            cause = f"it holds reads of several lanes, such as {shown(first)} and {shown(other)}."
            runtime.warnings.append(f"{source}: {cause} All are in the read group of the first.")
            break
    yield from batches
