"""Index a finished BAM or CRAM file. The sort indexes its own BAM files as it writes them."""

from __future__ import annotations

from collections.abc import Iterator

from tailrace.genomics.measures.index import Index, measure_index
from tailrace.genomics.readers import bam, bgzf, htslib
from tailrace.genomics.readers.files import is_bam
from tailrace.genomics.readers.streams import FIRST_CHUNK_BYTES, chunks_of
from tailrace.genomics.records.batches import Records
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.keys import checked_order
from tailrace.sdk import InputError, local_copy
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location, file_info, read_range

_LONGEST_FOR_BAI = 1 << 29
_END_BYTES = 64


def index_suffix(path: Location, *, csi: bool = False) -> str:
    """Refuses a file that is cut short, for which htslib would only warn."""
    size = file_info(path).size
    head, tail = (
        read_range(path, 0, min(size, FIRST_CHUNK_BYTES)),
        read_range(path, max(0, size - _END_BYTES), size),
    )
    if head.startswith(b"CRAM"):
        list(htslib.checked_cram_end(path, iter([head[:6], tail])))
        return ".crai"
    if not is_bam(head):
        raise InputError(path, "only a BAM or CRAM file can have an index.")
    if not tail.endswith(bgzf.END_BLOCK[-8:]):
        raise InputError(path, bgzf.NO_END_BLOCK)
    contigs = bam.read_bam(path, chunks_of(path), 1).header.contigs
    return ".csi" if csi or any(length > _LONGEST_FOR_BAI for _, length in contigs) else ".bai"


def write_index(
    path: Location,
    runtime: Runtime,
    output: Location | None = None,
    *,
    csi: bool = False,
    durable: bool = True,
) -> Location:
    suffix = index_suffix(path, csi=csi)
    if suffix == ".crai":
        with (
            local_copy(path) as local,
            htslib.samtools(path, ["index", str(local.absolute())], iter(()), runtime) as index,
        ):
            content = b"".join(index)
    else:
        suffix, content = _bam_index(path, runtime, csi=csi)
    output = output or path.with_name(path.name + suffix)
    write_bytes(output, content, durable=durable)
    return output


def _bam_index(path: Location, runtime: Runtime, *, csi: bool) -> tuple[str, bytes]:
    reads, block_map = bam.read_mapped(path, runtime.threads)
    index, place = Index(reads.header), 0

    def placed() -> Iterator[tuple[Records, int]]:
        nonlocal place
        for records in checked_order(reads, "coordinate", "Sort it first."):
            yield records, place
            place += records.nbytes

    for found in runtime.map(lambda at: measure_index(*at), placed()):
        index.add(found)
    return index.encode(block_map(place), csi=csi)
