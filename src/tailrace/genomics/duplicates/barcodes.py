"""UMIs and cell barcodes: in tags, at the end of a read's name, or in a FASTQ file of their own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tailrace.genomics.records.batches import NAME, READ2, Reads, Records, byte_at
from tailrace.genomics.records.columns import byte_set
from tailrace.genomics.records.editing import names_of, rebuilt, tag_set, tags_among, tags_of, without_tags
from tailrace.genomics.records.mates import are_one_read
from tailrace.genomics.records.parts import Parts
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array, Bytes
from tailrace.sdk.errors import shown
from tailrace.sdk.kernels import lean_kernel

_USUAL_TAGS = ("RX", "UB", "CB")
_UMI_TAG = tag_set(["RX"])
_COLON, _UNDERSCORE = b":_"
_BASES = byte_set(b"ACGTN")
#: Between two UMIs, or a barcode and a UMI. BCL Convert puts an r before one that it reversed.
_JOINERS = byte_set(b"+-_r")
_COLONS_BEFORE_UMI = 7
_FEWEST_BASES, _FEWEST_BASES_AFTER_UNDERSCORE = 3, 6


def barcode_tags(option: str | None) -> Array:
    """The `tag_set` that the option `barcode_tag` stands for."""
    return tag_set([] if option == "none" else [option] if option else _USUAL_TAGS)


def describe_barcodes(records: Records) -> str:
    present = tags_among(tags_of(records))
    places = [tag for tag in _USUAL_TAGS if (present & tag_set([tag])).any()]
    name = records.data[records.starts[0] + NAME :][: names_of(records).sizes[0]]
    return ", ".join(places + ["names"] * (umi_start(name) < len(name)))


def with_barcode_reads(reads: Reads, barcodes: Reads) -> Reads:
    """Give each read or pair the bases of its read in another file, as the tag RX."""
    return replace(reads, batches=_tagged(reads, barcodes))


def _tagged(reads: Reads, barcodes: Reads) -> Iterator[Records]:
    held, done = Records.of(np.zeros(0, np.uint8)), 0
    for batch in filter(None, reads.batches):
        rows = np.cumsum(batch.fields["flag"] & READ2 == 0) - 1
        while len(held) <= rows[-1]:
            if (more := next(barcodes.batches, None)) is None:
                cause = f"it ends after {done + len(held):,} reads, but {reads.source} has more."
                raise InputError(barcodes.source, cause)
            held = Records.join([held, more])
        own = Parts.of(held[: rows[-1] + 1]).take(rows)
        if not (alike := are_one_read(names_of(batch), own.names)).all():
            row = int(alike.argmin())
            cause = f"{shown(own.names.text(row))} stands opposite {shown(batch.name(row))} of {reads.source}"
            place = f"read {done + rows[row] + 1:,}"
            raise InputError(barcodes.source, f"{cause}, so the UMIs are out of step.", place)
        yield rebuilt(batch, tags=[without_tags(tags_of(batch), _UMI_TAG), b"RXZ", own.bases, b"\0"])
        held, done = held[rows[-1] + 1 :], done + int(rows[-1]) + 1
    if held or any(barcodes.batches):
        raise InputError(barcodes.source, f"it has more than the {done:,} reads of {reads.source}.")


@lean_kernel
def umi_start(name: Bytes) -> int:
    """Where the UMI starts, or the name's length: Illumina's eighth field, or what UMI-tools appends."""
    start, bases = len(name), 0
    while start and (_BASES[name[start - 1]] or _JOINERS[name[start - 1]]):
        start, bases = start - 1, bases + _BASES[name[start - 1]]
    if bases < _FEWEST_BASES or not start:
        return len(name)
    if name[start - 1] == _COLON:
        colons = 0
        for at in range(start):
            colons += byte_at(name, at) == _COLON
        return start if colons == _COLONS_BEFORE_UMI else len(name)
    while start < len(name) and name[start] != _UNDERSCORE:
        start += 1
    return start + 1 if len(name) - start > _FEWEST_BASES_AFTER_UNDERSCORE else len(name)
