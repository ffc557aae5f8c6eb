"""Align, sort, merge and mark sequencing reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tailrace.genomics.options import GenomicsOptions
from tailrace.sdk.lazy import lazy_exports

if TYPE_CHECKING:
    from tailrace.genomics.api import (
        align,
        convert,
        flagstat,
        idxstats,
        index,
        markdup,
        merge,
        sort,
        stats,
        verify,
    )

__all__ = [
    "GenomicsOptions",
    "align",
    "convert",
    "flagstat",
    "idxstats",
    "index",
    "markdup",
    "merge",
    "sort",
    "stats",
    "verify",
]

# The commands bring in NumPy and numba, which DAG files and --help must not pay for.
__getattr__ = lazy_exports("tailrace.genomics.api", __all__)
