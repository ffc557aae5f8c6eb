"""Tell from a file's header and first reads what kind of reads it holds."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xxhash

from tailrace.genomics.delivery.read_names import fingerprints_of, platform_of
from tailrace.genomics.delivery.traits import LONG_READ_PRESETS, Traits
from tailrace.genomics.duplicates.barcodes import describe_barcodes
from tailrace.genomics.readers.files import open_reads
from tailrace.genomics.readers.names import kind_of
from tailrace.genomics.readers.qualities import is_phred64
from tailrace.genomics.readers.streams import leading
from tailrace.genomics.records.batches import PAIRED, Reads, Records
from tailrace.genomics.records.header import Header, value_of
from tailrace.genomics.records.parts import Parts
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location

_FINGERPRINTS = 64
#: Reads are long if a tenth of them have more bases than any short-read sequencer gives.
_LONGEST_SHORT_READ, _LONG_SHARE = 1000, 0.1
_HIFI_ERROR_RATE = 0.005
_SUBREAD = re.compile(r"m\d\w+/\d+/\d+_\d+$")
#: The starts of the adapters of TruSeq, Nextera, Illumina's small RNA kit, MGI (for each mate) and Element.
_ADAPTERS = (
    *("AGATCGGAAGAGC", "CTGTCTCTTATACACATCT", "TGGAATTCTCGGGTGCCAAGG"),
    *("AAGTCGGAGGCCAAGCGGTCTTAGG", "AAGTCGGATCGTAGCCATGTCGTTC", "ATGTCGGAAGGTGT"),
)
_PROBE_BASES, _OVERLAP_BASES, _POLY_G = 13, 20, "G" * 10
#: The share of the first reads that must show something for it to be trimmed.
_SHOWING_SHARE = 0.001
_COMPLEMENTS = str.maketrans("ACGT", "TGCA")


def read_traits(files: Sequence[Location], runtime: Runtime) -> Traits:
    """Of one file, or of two of mates."""
    runtime = replace(runtime, quality_offset="33", reference=None)
    try:
        with open_reads(files, runtime, detail="labels") as reads:
            if reads.header.contigs or kind_of(files[0].name) != "cram":
                return with_traits(reads).traits
        with open_reads(files, runtime) as reads:  # Unaligned CRAM needs no reference.
            return with_traits(reads).traits
    except InputError:
        return Traits()


def with_traits(reads: Reads) -> Reads:
    first, batches = leading(reads.batches)
    return replace(reads, batches=batches, traits=_traits_of(reads.header, first.primary(), reads.is_bare))


def _traits_of(header: Header, records: Records, is_bare: bool) -> Traits:
    groups = header.of_kind("RG")
    digest = xxhash.xxh3_64_hexdigest(ascii(list(header.contigs)).encode()) if header.contigs else ""
    traits = Traits(groups, header.contigs, digest)
    if not records:
        return traits
    parts = Parts.of(records).turned()
    names = [records.name(row) for row in range(min(len(records), _FINGERPRINTS))]
    # A CRAM file is looked at without its bases. Positions tell its reads apart as well.
    starts = [parts.bases.text(row) or str(parts.fields["position"][row]) for row in range(len(names))]
    stated = {(value_of(line, "PL") or "").upper() for line in groups} - {""}
    platform = platform_of(names[0]) or (stated.pop() if len(stated) == 1 else "")
    traits = replace(
        traits,
        first_name=names[0],
        fingerprints=fingerprints_of(names, starts),
        platform=platform,
        preset=_preset(parts, platform, names[0], groups),
        is_phred64=is_bare and is_phred64(records),
        barcodes=describe_barcodes(records),
    )
    return traits if traits.preset or header.contigs else _with_trimming(traits, parts)


def _preset(parts: Parts, platform: str, name: str, groups: Sequence[str]) -> str:
    if (parts.fields["flag"] & PAIRED).any():
        return ""
    if _SUBREAD.match(name) or any("READTYPE=SUBREAD" in line for line in groups):
        return "map-pb"
    if platform not in LONG_READ_PRESETS and (parts.bases.sizes > _LONGEST_SHORT_READ).mean() < _LONG_SHARE:
        return ""
    scores = parts.qualities.joined().astype(np.float32) - ord("!")
    if not scores.any() and LONG_READ_PRESETS.get(platform) != "map-ont":  # Subreads' qualities are all 0.
        return "map-pb"
    if platform in LONG_READ_PRESETS:
        return LONG_READ_PRESETS[platform]
    return "map-hifi" if (10 ** (-scores / 10)).mean() < _HIFI_ERROR_RATE else "map-ont"


def _with_trimming(traits: Traits, parts: Parts) -> Traits:
    text, bounds = parts.bases.joined().tobytes().decode(), [0, *np.cumsum(parts.bases.sizes).tolist()]
    reads = [text[start:end] for start, end in itertools.pairwise(bounds)]
    least = max(2, _SHOWING_SHARE * len(reads))
    counts = {adapter: text.count(adapter[:_PROBE_BASES]) for adapter in _ADAPTERS}
    adapter = max(counts, key=counts.__getitem__)
    has_adapters = is_known = counts[adapter] >= least
    if (parts.fields["flag"] & PAIRED).all():
        # A genome may hold an adapter's first bases too, but only a short insert makes mates overlap so.
        through = sum(map(_read_through, reads[::2], reads[1::2]))
        has_adapters = 2 * through >= max(least, 4) or counts[adapter] >= max(least, 0.05 * len(reads))
    return replace(
        traits,
        has_adapters=has_adapters,
        adapter=adapter if has_adapters and is_known else "",
        has_poly_g=sum(read.endswith(_POLY_G) for read in reads) >= least,
    )


def _read_through(first: str, second: str) -> bool:
    """Whether each mate passes the start of the other, which shows an adapter of any kind."""
    place = first.find(second[:_OVERLAP_BASES].translate(_COMPLEMENTS)[::-1])
    other = second.find(first[:_OVERLAP_BASES].translate(_COMPLEMENTS)[::-1])
    return 0 <= place == other < max(len(first), len(second)) - _OVERLAP_BASES
