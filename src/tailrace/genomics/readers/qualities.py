"""Phred+64, the encoding of qualities that Illumina's software wrote until 2011."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from tailrace.genomics.readers.streams import leading
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.records.columns import byte_set
from tailrace.genomics.records.parts import Parts
from tailrace.sdk import InputError
from tailrace.sdk.errors import shown

#: Solexa's scores, the oldest, start at -5. The highest is 41, with a little room.
_LOWEST, _HIGHEST = ord(";"), ord("k")
#: Read as Phred+33, this is above the best score of any sequencer of short reads.
_BEYOND_PHRED33 = ord("T")
_LONGEST_READ = 400
_TOO_LOW = byte_set(range(_LOWEST))
_FROM_PHRED64 = bytes(33 + max(symbol - 64, 0) for symbol in range(256))
_FROM_SOLEXA = bytes(33 + round(10 * math.log10(10 ** ((symbol - 64) / 10) + 1)) for symbol in range(256))


def is_phred64(first: Records) -> bool:
    """For records that were read as Phred+33."""
    if not 0 < first.fields["length"].max(initial=0) <= _LONGEST_READ:
        return False
    symbols = Parts.of(first).qualities.joined()
    return bool(symbols.min() >= _LOWEST and _BEYOND_PHRED33 <= symbols.max() <= _HIGHEST)


def with_phred_scores(reads: Reads, offset: str) -> Reads:
    """`reads` were parsed as Phred+33, and `offset` is the option `quality_offset`."""
    return reads if offset == "33" else replace(reads, batches=_converted(reads, offset))


def _converted(reads: Reads, offset: str) -> Iterator[Records]:
    first, batches = leading(reads.batches)
    if not first or (offset == "auto" and not is_phred64(first)):
        yield from batches
        return
    is_solexa = Parts.of(first).qualities.joined().min(initial=64) < 64
    for batch in batches:
        parts = Parts.of(batch)
        is_low = parts.qualities.find(_TOO_LOW) < parts.qualities.sizes
        if is_low.any():
            cause = "its qualities are not Phred+64, in which the file is read."
            advice = "If the file joins two encodings, split it. If it is Phred+33, set quality_offset to 33."
            place = f"read {shown(batch.name(int(is_low.argmax())))}"
            raise InputError(reads.source, f"{cause} {advice}", place)
        qualities = parts.qualities.translated(_FROM_SOLEXA if is_solexa else _FROM_PHRED64)
        yield replace(parts, qualities=qualities).records()
