"""What a file's name says about its format."""

from __future__ import annotations

import re

from tailrace.sdk.compressed import COMPRESSED_ENDINGS

_COMPRESSED = "|".join(map(re.escape, COMPRESSED_ENDINGS))
_SUFFIX = re.compile(rf"\.(?:(fastq|fq|sam)(?:{_COMPRESSED})?|(u?bam|cram|json|agd))$", re.IGNORECASE)
_KINDS = {"fq": "fastq", "ubam": "bam", "json": "agd"}


def kind_of(name: str) -> str | None:
    """One of fastq, sam, bam, cram and agd."""
    match = _SUFFIX.search(name)
    suffix = (match[1] or match[2]).lower() if match else None
    return _KINDS.get(suffix or "", suffix)


def stem_of(name: str) -> str:
    return _SUFFIX.sub("", name.rpartition("/")[2])
